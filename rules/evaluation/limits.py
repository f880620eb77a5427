"""The one form that every check takes: a sample's scores, each against a limit.

A check is plain data, so Python, ONNX, SQL and JavaScript each need only this file's few lines
to evaluate all of them.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from generules.rules.arrays import Bools
from generules.rules.evaluation.arithmetic import look_up

# Each score has a name, and one number for each sample. `Layout.scores` works out most of them.
Scores = Mapping[str, np.ndarray]

_RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    ">=": operator.ge,
    ">": operator.gt,
}


@dataclass(frozen=True)
class Limit:
    """A comparison such as `tissue < 0.6`. It never holds of a score that is NaN."""

    score: str
    relation: str
    value: float | list[float]
    """One number, or one for each class, of which a sample gets that of its nearest class."""
    per_gene: bool = False
    """If true, the value is multiplied by the score `n`, the number of genes that were counted."""

    def holds(self, scores: Scores) -> Bools:
        value = self.value
        bound = look_up(np.array(value), scores["nearest"]) if isinstance(value, list) else value
        return _RELATIONS[self.relation](
            scores[self.score], bound * scores["n"] if self.per_gene else bound
        )


# The ways in which a sample can fail a check. It fails in one way if all of that way's limits hold.
# The last limit of a way is the test itself, and those before it say when the test counts.
Ways = Sequence[Sequence[Limit]]


def fails(ways: Ways, scores: Scores) -> Bools:
    each = (reduce(operator.and_, (limit.holds(scores) for limit in way)) for way in ways)
    return reduce(operator.or_, each)
