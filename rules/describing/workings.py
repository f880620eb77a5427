"""The workings behind one result, as plain values by name, for a report to lay out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.describing.explanation import TrunkStep, lead_needed, trunk_paths
from generules.rules.describing.warnings import NO_CLASS
from generules.rules.evaluation.checks import CODES, cause
from generules.rules.evaluation.codes import CALLED
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.inspection import Outcome
from generules.rules.evaluation.samples import Origin
from generules.rules.format.schema import Gene
from generules.rules.model import Assessment, Model
from generules.rules.result import cross_check
from generules.rules.ruleset import RuleSet


@dataclass(frozen=True)
class Reading:
    """One gene's value in the sample."""

    gene: Gene
    given: float
    value: float  # in the declared unit

    @property
    def missing(self) -> bool:
        return math.isnan(self.value)

    @property
    def absent(self) -> bool:
        """A value that was given is still missing if it could not be transformed."""
        return math.isnan(self.given)

    @property
    def unusual(self) -> bool:
        expected = self.gene.expected
        return not self.gene.profile_only and (
            self.value < expected.low or self.value > expected.high
        )


@dataclass(frozen=True)
class Workings:
    origin: Origin | None
    measured: dict[str, float | None]  # every value that the model read, under its own ids
    library_size: float | None
    readings: dict[str, Reading]  # of the rule file's genes
    strengths: dict[str, float | None]  # of each fuzzy rule; None if one of its genes is missing
    ranked: list[str]  # the classes, from the leader down
    first_line: dict[str, float]  # each class's total, with a missing gene at its least favourable
    second_lines: dict[str, tuple[float, float]]  # by rival: the leader's total, and the rival's
    trunk_points: dict[str, float]
    lead_needed: float | None
    trunk_paths: list[list[TrunkStep]]
    damc_support: dict[str, float] | None
    backed: dict[str, list[str]]  # by each method; the one that makes the call is first
    checks: list[Outcome]
    blamed: dict[str, list[Gene]]  # by the code of each reason
    cause: str  # completes "No call, because"


def workings(model: Model, assessment: Assessment) -> Iterator[Workings]:
    rules, evaluation, damc = model.rules, assessment.rules, assessment.damc
    verdict, classes, sizes = evaluation.verdict, rules.classes, evaluation.library_size
    firing, backed = (
        rules.engine.fuzzy.firing(evaluation.values),
        cross_check(model, assessment).backed,
    )

    least, most = map(rules.engine.fuzzy.by_line, rules.engine.fuzzy.bounds(evaluation.values))

    def by_class(numbers: Floats) -> dict[str, float]:
        return dict(zip(classes, numbers.tolist(), strict=True))

    for s, origin in enumerate(assessment.origins):
        raw, values = evaluation.raw[:, s].tolist(), evaluation.values[:, s].tolist()
        measured, leader = dict(zip(rules.genes, raw, strict=True)), verdict.fuzzy.leader[s]
        if model.damc and assessment.damc_raw is not None:
            further = zip(model.damc.file.genes, assessment.damc_raw[:, s].tolist(), strict=True)
            measured |= {gene: value for gene, value in further if gene not in measured}
        yield Workings(
            origin=origin,
            measured={gene: _known(value) for gene, value in measured.items()},
            library_size=None if sizes is None else _known(sizes[s]),
            readings={
                row[0].id: Reading(*row) for row in zip(rules.file.genes, raw, values, strict=True)
            },
            strengths={
                rule.id: _known(strength)
                for rule, strength in zip(rules.file.fuzzy_rules, firing[:, s], strict=True)
            },
            ranked=[classes[c] for c in verdict.order(s)],
            first_line=by_class(
                np.where(np.arange(len(classes)) == leader, least[0][:, s], most[0][:, s])
            ),
            second_lines={
                classes[c]: (float(least[1][leader, c, s]), float(most[1][c, leader, s]))
                for c in np.flatnonzero(verdict.fuzzy.parted[:, s])
            },
            trunk_points=by_class(verdict.trunk.points[:, s]),
            lead_needed=lead_needed(rules, evaluation, s),
            trunk_paths=trunk_paths(rules, evaluation, s),
            damc_support=by_class(damc.own[s].round(1)) if damc and damc.answer[s] >= 0 else None,
            backed={
                method: list(compress([*classes, NO_CLASS], marks[:, s]))
                for method, marks in backed.items()
            },
            checks=rules.engine.outcomes(evaluation, s),
            blamed={
                name: rules.describe.genes(code, evaluation, s)
                for name, code in CODES.items()
                if evaluation.codes[s] & code.mask
            },
            cause=_cause(rules, evaluation, s),
        )


def _cause(rules: RuleSet, found: Evaluation, sample: int) -> str:
    if found.status[sample] == CALLED:
        return ""
    code = cause(reason.code for reason in rules.reasons(found, sample))
    return rules.describe.naming(code.headline, code, found, sample)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
