"""A sample's result. Every page, saved copy, table and message is rendered from it."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from generules.rules.describing import warnings
from generules.rules.describing.explanation import Explanation
from generules.rules.describing.reasons import Reason
from generules.rules.evaluation.codes import CALLED, INDETERMINATE, REJECTED, STATUSES
from generules.rules.evaluation.cross_check import CrossCheck
from generules.rules.evaluation.inspection import State
from generules.rules.format.schema import Record, ResultWarning
from generules.rules.model import Assessment, Model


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
    """The leading class's. Null if rejected."""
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
    """Of the model, the sample's file, its run, its patient and the cross-check."""
    candidates: list[str] | None = Field(None, exclude_if=lambda found: found is None)
    """With no call: two or three classes that together pass the threshold, the likeliest first."""
    explanation: Explanation | None = Field(None, exclude_if=lambda found: found is None)
    """Present if it was asked for, unless the sample is rejected."""


class Classification(Record):
    model: ModelSummary
    results: list[Result]
    warnings: list[str]
    """Any warning about the run, then the results' own, each once with its samples."""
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


def cross_check(model: Model, assessment: Assessment) -> CrossCheck:
    majority = assessment.damc.majority if assessment.damc else None
    return CrossCheck.of(assessment.rules.verdict, model.rules.file.decision.primary, majority)


def results(model: Model, assessment: Assessment, explain: bool = False) -> list[Result]:
    found, classes = assessment.rules, model.rules.classes
    rivals = cross_check(model, assessment).rivals & (found.status == CALLED)

    def warnings_of(s: int) -> list[ResultWarning]:
        dispute = [warnings.disputed(model.rules.file, rivals[:, s])] if rivals[:, s].any() else []
        matching = warnings.of_matching(found.notes[s])
        return warnings.in_order([*model.warnings, *assessment.warnings[s], *matching, *dispute])

    answers = [*classes, None]  # so that -1 is no answer
    shares, trunk = found.verdict.probabilities.T.tolist(), found.verdict.trunk.answer.tolist()
    damc = assessment.damc.answer.tolist() if assessment.damc else [-1] * len(trunk)
    left = found.candidates.sum(axis=0) if INDETERMINATE in found.status else [0] * len(trunk)
    rows = zip(
        assessment.samples, found.status.tolist(), found.verdict.leader.tolist(), strict=True
    )
    return [
        Result(
            sample=sample,
            status=STATUSES[status],
            call=classes[leader] if status == CALLED else None,
            probability=None if status == REJECTED else shares[s][leader],
            probabilities=None
            if status == REJECTED
            else dict(zip(classes, shares[s], strict=True)),
            reasons=model.rules.reasons(found, s),
            trunk=None if status == REJECTED else answers[trunk[s]],
            damc=None if status == REJECTED else answers[damc[s]],
            fingerprint=model.rules.fingerprint,
            checks={o.check.name: o.state for o in model.rules.engine.outcomes(found, s)},
            warnings=warnings_of(s),
            candidates=[classes[c] for c in found.verdict.order(s)[: left[s]]] if left[s] else None,
            explanation=model.explain(found, s) if explain and status != REJECTED else None,
        )
        for s, (sample, status, leader) in enumerate(rows)
    ]


def batch_warnings(batch: Sequence[Result]) -> list[str]:
    return warnings.of_batch((result.sample, result.warnings) for result in batch)


def classification(model: Model, assessment: Assessment, explain: bool = False) -> Classification:
    batch = results(model, assessment, explain)
    read = [f"{origin.file}: {origin.summary}" for origin in assessment.files]
    return Classification(
        model=summary(model),
        results=batch,
        warnings=[*assessment.run_warnings, *batch_warnings(batch)],
        read=read,
    )
