"""The workings behind one result, as plain values by name, for a report to lay out."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.describing.explanation import TrunkStep, lead_needed, trunk_paths
from generules.rules.evaluation.checks import CODES, cause
from generules.rules.evaluation.inspection import Outcome
from generules.rules.format.schema import Gene
from generules.rules.model import Assessment, Model
from generules.rules.result import cross_check


@dataclass(frozen=True)
class Reading:
    """One gene's value in the sample."""

    gene: Gene
    file_id: str
    given: float
    value: float  # in the declared unit

    @property
    def missing(self) -> bool:
        return math.isnan(self.value)

    @property
    def absent(self) -> bool:
        """A value that was given is still missing if it could not be transformed."""
        return math.isnan(self.given)


class Workings:
    """Each part is worked out when it is first asked for, since a list of results needs few."""

    def __init__(self, model: Model, assessment: Assessment, sample: int) -> None:
        self._model, self._assessment, self._s = model, assessment, sample
        self._rules, self._found = model.rules, assessment.rules
        self.origin, self.file_ids = assessment.origins[sample], self._found.file_ids[sample]
        sizes = self._found.library_size
        self.library_size = None if sizes is None else _known(sizes[sample])
        self.raw: Floats = self._found.raw[:, sample]  # of the rule file's genes

    @cached_property
    def measured(self) -> Floats:
        """Every value that the model read, in the order of its `measured_genes`."""
        further = self._assessment.damc_raw
        return (
            self.raw
            if further is None
            else np.r_[self.raw, further[self._model.damc_only, self._s]]
        )

    def reading(self, gene: str) -> Reading:
        row = self._rules.genes.index(gene)
        given, value = float(self.raw[row]), float(self._found.values[row, self._s])
        return Reading(self._rules.file.genes[row], self.file_ids.get(gene, gene), given, value)

    @property
    def n_measured(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.raw)))

    @cached_property
    def unusual(self) -> list[Reading]:
        """The genes that lie outside their expected ranges."""
        model = self._rules.engine.checks
        values = self._found.values[model.ranged, self._s : self._s + 1]
        rows = model.ranged[((values < model.low) | (values > model.high))[:, 0]]
        return [self.reading(self._rules.genes[row]) for row in rows]

    @cached_property
    def ranked(self) -> list[str]:
        """The classes, from the leader down."""
        return [self._rules.classes[c] for c in self._found.verdict.order(self._s)]

    @cached_property
    def strengths(self) -> dict[str, float | None]:
        """Of each fuzzy rule; None if one of its genes is missing."""
        firing = self._rules.engine.fuzzy.firing(self._values)[:, 0].tolist()
        rules = self._rules.file.fuzzy_rules
        return {rule.id: _known(strength) for rule, strength in zip(rules, firing, strict=True)}

    @cached_property
    def first_line(self) -> dict[str, float]:
        """Each class's total, with a missing gene at its least favourable for the leader."""
        least, most = (
            own[: len(self.ranked), 0] for own in self._rules.engine.fuzzy.bounds(self._values)
        )
        leads = np.arange(len(least)) == self._found.verdict.fuzzy.leader[self._s]
        return self._by_class(np.where(leads, least, most))

    @property
    def parted(self) -> list[str]:
        """The rivals whose second line with the leader was counted."""
        return list(compress(self._rules.classes, self._found.verdict.fuzzy.parted[:, self._s]))

    @property
    def lead_needed(self) -> float | None:
        return lead_needed(self._rules, self._found, self._s)

    @property
    def trunk_paths(self) -> list[list[TrunkStep]]:
        return trunk_paths(self._rules, self._found, self._s)

    @cached_property
    def damc_support(self) -> dict[str, float] | None:
        damc = self._assessment.damc
        known = damc and not np.isnan(damc.own[self._s]).any()
        return self._by_class(damc.own[self._s].round(1)) if damc and known else None

    @cached_property
    def backed(self) -> dict[str, list[str]]:
        """By each method; the one that makes the call is first."""
        marks = cross_check(self._model, self._assessment).backed
        return {
            key: list(compress(self._rules.classes, own[:, self._s])) for key, own in marks.items()
        }

    @property
    def checks(self) -> list[Outcome]:
        return self._rules.engine.outcomes(self._found, self._s)

    def blamed(self, code: str) -> list[Gene]:
        """The genes that one of its reasons is about."""
        return self._rules.describe.genes(CODES[code], self._found, self._s)

    @property
    def cause(self) -> str:
        """Completes "No call, because"."""
        code = cause(reason.code for reason in self._rules.reasons(self._found, self._s))
        return self._rules.describe.in_words(code, self._found, self._s)[0]

    @property
    def _values(self) -> Floats:
        return self._found.values[:, self._s : self._s + 1]

    def _by_class(self, numbers: Floats) -> dict[str, float]:
        return dict(zip(self._rules.classes, numbers.tolist(), strict=True))


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
