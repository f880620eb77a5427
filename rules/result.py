"""A sample's result and its workings. Every page, table and message is rendered from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from pydantic import Field

from generules.rules.arrays import Bools, Floats
from generules.rules.drift import depths, gene_shifts
from generules.rules.evaluation.codes import CALLED, REJECTED, STATUSES, Code
from generules.rules.evaluation.inspector import Outcome, State
from generules.rules.explanation import Explanation, TrunkStep, lead_needed, trunk_paths
from generules.rules.format.schema import Gene, Record, ResultWarning
from generules.rules.margins import Margin
from generules.rules.model import Assessment, Model
from generules.rules.text import warnings
from generules.rules.text.reasons import Reason, Words, with_file_id


class ModelSummary(Record):
    name: str
    fingerprint: str
    classes: list[str]
    genes: list[str]
    """Every gene that the rule file reads."""
    transform: str
    intended_use: str | None


class Result(Record):
    sample: str
    status: Literal["called", "indeterminate", "rejected"]
    call: str | None
    """Null unless the status is called."""
    probability: float | None
    """The probability of the leading class. Null if the sample is rejected."""
    probabilities: dict[str, float] | None
    reasons: Sequence[Reason]
    trunk: str | None
    """The trunk's answer. Null if it has none, or the sample is rejected."""
    damc: str | None
    """DAMC-MC's answer. Null without damc.json or its genes, or if the sample is rejected."""
    fingerprint: str
    checks: dict[str, State]
    """Each check that bears on this model, by the code that its failure gives."""
    warnings: list[ResultWarning]
    """Warnings about the model, the sample's file, its run, its patient and the cross-check."""
    candidates: list[str] | None = Field(None, exclude_if=lambda value: value is None)
    """With no call: two or three classes that together are probable, the likeliest first."""
    explanation: Explanation | None = Field(None, exclude_if=lambda value: value is None)
    """Present if it was asked for, unless the sample is rejected."""


class Classification(Record):
    model: ModelSummary
    results: list[Result]
    warnings: list[str]
    """The results' warnings, each once: with its samples, unless it is about all of them."""
    read: list[str]
    """What was read of each file: its format, its size, the measurement, and what was left out."""


def summary(model: Model) -> ModelSummary:
    rules = model.rules
    return ModelSummary(
        name=model.name,
        fingerprint=rules.fingerprint,
        classes=rules.classes,
        genes=rules.genes,
        transform=rules.file.input.transform,
        intended_use=rules.file.about.intended_use,
    )


def results(model: Model, assessment: Assessment, explain: bool = False) -> list[Result]:
    rules, evaluation, verdict = model.rules, assessment.rules, assessment.rules.verdict
    disputing, n_candidates = assessment.cross_check.disputing, evaluation.candidates.sum(axis=0)
    answers = [*rules.classes, None]  # The index -1 stands for no answer.
    damc = assessment.damc.answer if assessment.damc else np.full(len(assessment.samples), -1)

    def result(s: int) -> Result:
        status, leader = evaluation.status[s], verdict.leader[s]
        called, suitable = status == CALLED, status != REJECTED
        shares = dict(zip(rules.classes, verdict.probabilities[:, s].tolist(), strict=True))
        about = [*assessment.warnings[s], *warnings.of_matching(evaluation.match_warnings[s])]
        if called and disputing[:, s].any():
            about.append(warnings.disputed(rules.file, disputing[:, s]))
        return Result(
            sample=assessment.samples[s],
            status=STATUSES[status],
            call=rules.classes[leader] if called else None,
            probability=shares[rules.classes[leader]] if suitable else None,
            probabilities=shares if suitable else None,
            reasons=rules.reasons.of_sample(evaluation, s),
            trunk=answers[verdict.trunk.answer[s]] if suitable else None,
            damc=answers[damc[s]] if suitable else None,
            fingerprint=rules.fingerprint,
            checks={o.check.name: o.state for o in rules.engine.outcomes(evaluation, s)},
            warnings=warnings.in_order([*model.warnings, *about]),
            candidates=[rules.classes[c] for c in verdict.order(s)[: n_candidates[s]]] or None,
            explanation=model.explainer.explain(evaluation, s) if explain and suitable else None,
        )

    return list(map(result, range(len(assessment.samples))))


def batch_warnings(batch: Sequence[Result]) -> list[str]:
    return warnings.of_batch((result.sample, result.warnings) for result in batch)


def classification(model: Model, assessment: Assessment, explain: bool = False) -> Classification:
    batch = results(model, assessment, explain)
    read = [f"{origin.file}: {origin.summary}" for origin in assessment.files]
    read += {f"{o.subjects}: the table of subjects." for o in assessment.files if o.subjects}
    warned = batch_warnings(batch)
    return Classification(model=summary(model), results=batch, warnings=warned, read=read)


@dataclass(frozen=True)
class Reading:
    """One gene's value in the sample."""

    gene: Gene
    file_id: str
    raw: float
    value: float  # This is in the model's unit.

    @property
    def title(self) -> str:
        """The gene's name, with the id under which the laboratory will find it."""
        return with_file_id(self.gene.label, self.file_id)

    @property
    def missing(self) -> bool:
        return math.isnan(self.value)

    @property
    def absent(self) -> bool:
        """True if no value was given. One that could not be transformed is only `missing`."""
        return math.isnan(self.raw)


class Workings:
    """The numbers behind one sample's result, which its report shows.

    Each is worked out only when it is asked for, since a list of results needs few of them.
    """

    def __init__(self, model: Model, assessment: Assessment, sample: int) -> None:
        self._model, self._assessment, self._s = model, assessment, sample
        self._rules, self._evaluation = model.rules, assessment.rules
        self.origin, self.file_ids = assessment.origins[sample], self._evaluation.file_ids[sample]
        self.control = assessment.controls.get(sample)
        sizes = self._evaluation.library_size
        self.library_size = None if sizes is None else _known(sizes[sample])
        self.raw: Floats = self._evaluation.raw[:, sample]  # Only the rule file's genes are here.

    @cached_property
    def measured(self) -> Floats:
        """Every value that the model read, in the order of its `measured_genes`."""
        if (further := self._assessment.damc_raw) is None:
            return self.raw
        return np.r_[self.raw, further[self._model.damc_only, self._s]]

    def reading(self, gene: str) -> Reading:
        row = self._rules.genes.index(gene)
        raw, value = float(self.raw[row]), float(self._evaluation.values[row, self._s])
        return Reading(self._rules.file.genes[row], self.file_ids.get(gene, gene), raw, value)

    @property
    def n_measured(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.raw)))

    @cached_property
    def unusual(self) -> list[Reading]:
        """The genes that lie outside their expected ranges."""
        layout = self._rules.engine.layout
        values = self._evaluation.values[layout.ranged, self._s : self._s + 1]
        rows = layout.ranged[((values < layout.low) | (values > layout.high))[:, 0]]
        return [self.reading(self._rules.genes[row]) for row in rows]

    @property
    def gene_shifts(self) -> Floats:
        """The sample's column of `drift.gene_shifts`."""
        own = slice(self._s, self._s + 1)
        return gene_shifts(self._rules.engine.layout, self._evaluation, own)

    @cached_property
    def ranked(self) -> list[str]:
        """The classes, from the leader down."""
        return [self._rules.classes[c] for c in self._evaluation.verdict.order(self._s)]

    @cached_property
    def strengths(self) -> dict[str, float | None]:
        """Each fuzzy rule's strength, or None if one of its genes is missing."""
        firing = self._rules.engine.fuzzy.firing(self._values)[:, 0].tolist()
        rules = self._rules.file.fuzzy_rules
        return {rule.id: _known(strength) for rule, strength in zip(rules, firing, strict=True)}

    @cached_property
    def first_line(self) -> dict[str, float]:
        """Each class's score, with a missing gene at its least favourable for the leader."""
        bounds = self._rules.engine.fuzzy.bounds(self._values)
        least, most = (totals[: len(self.ranked), 0] for totals in bounds)
        leads = np.arange(len(least)) == self._evaluation.verdict.fuzzy.leader[self._s]
        # The sheet raises all needs alike until none is negative, so the scores fall as far.
        raised = max(0.0, *self._rules.file.decision.baseline.values())
        return self._by_class(np.where(leads, least, most) - raised)

    @property
    def second_line_rivals(self) -> list[str]:
        """The rivals whose second line with the leader was counted."""
        return self._marked(self._evaluation.verdict.fuzzy.second_line_used)

    @property
    def lead_needed(self) -> float | None:
        return lead_needed(self._rules, self._evaluation, self._s)

    @property
    def trunk_paths(self) -> list[list[TrunkStep]]:
        return trunk_paths(self._rules, self._evaluation, self._s)

    @cached_property
    def damc_support(self) -> dict[str, float] | None:
        damc = self._assessment.damc
        known = damc and not np.isnan(damc.by_class[self._s]).any()
        return self._by_class(damc.by_class[self._s].round(1)) if damc and known else None

    @cached_property
    def backed(self) -> dict[str, list[str]]:
        """The classes that each method backs. The method that makes the call comes first."""
        backed = self._assessment.cross_check.backed
        return {method: self._marked(marks) for method, marks in backed.items()}

    @property
    def checks(self) -> list[Outcome]:
        return self._rules.engine.outcomes(self._evaluation, self._s)

    @property
    def disputing(self) -> list[str]:
        """The classes that a cross-check backs in place of the leader, the closest first."""
        return sorted(self._marked(self._assessment.cross_check.disputing), key=self.ranked.index)

    def explanation(self, against: str) -> Explanation:
        return self._model.explainer.explain(self._evaluation, self._s, against)

    @property
    def depth(self) -> float:
        return float(depths(self._rules.engine.layout, self._evaluation)[self._s])

    def blamed(self, code: Code) -> list[Reading]:
        """List the genes that one of the sample's reasons is about."""
        genes = self._rules.reasons.genes(code, self._evaluation, self._s)
        return [self.reading(gene.id) for gene in genes]

    def words(self, code: Code) -> Words:
        return self._rules.reasons.in_words(code, self._evaluation, self._s)

    def margin(self, code: Code) -> Margin | None:
        return Margin.of(code, self._rules, self._evaluation, self._s)

    @property
    def shown_ids(self) -> dict[str, str]:
        """The file's ids for the genes that a report may name, where they are not the model's."""
        layout = self._rules.engine.layout
        genes = [self._rules.genes[g] for g in (*layout.deciding, *layout.reference)]
        genes += [reading.gene.id for reading in self.unusual]
        return {g: self.file_ids[g] for g in genes if self.file_ids.get(g, g) != g}

    @property
    def _values(self) -> Floats:
        return self._evaluation.values[:, self._s : self._s + 1]

    def _marked(self, marks: Bools) -> list[str]:
        """Name the classes that a (classes, samples) array marks for this sample."""
        return list(compress(self._rules.classes, marks[:, self._s]))

    def _by_class(self, numbers: Floats) -> dict[str, float]:
        return dict(zip(self._rules.classes, numbers.tolist(), strict=True))


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
