"""Conformance vectors: made-up samples with the results that every evaluator must give."""

import math
from typing import Any

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.evaluation.samples import Profiles
from generules.rules.evaluation.transforms import Housekeeping
from generules.rules.export.vectors.cases import Cases
from generules.rules.format.documents import readable_json
from generules.rules.model import Model
from generules.rules.result import results
from generules.rules.ruleset import RuleSet

PROBABILITY_TOLERANCE = 1e-9  # far above the error of exp, and far under any real fault
BOUNDARY_TOLERANCE = 1e-12  # relative, in the user's unit; only for an inexact transform

Expected = dict[str, Any]


def as_vectors(rules: RuleSet) -> str:
    cases, transform = list(Cases(rules)), rules.engine.transform
    raw = np.column_stack([case.raw for case in cases])
    sizes = np.array([case.library_size for case in cases])
    contents = np.array([case.tumour_content for case in cases])
    tolerance = BOUNDARY_TOLERANCE if transform.inexact else 0.0
    steps = np.full(raw.shape, tolerance)
    if isinstance(transform, Housekeeping):  # Moving all of them would cancel out.
        steps[rules.engine.checks.reference] *= -1
        steps[~transform.detected(raw)] = 0.0
    exact, lower, higher = (
        _expected(rules, raw * (1 + way * steps), sizes, contents) for way in (0, -1, 1)
    )
    listed, ranged = [], {rules.genes[g] for g in rules.engine.checks.ranged}
    for k, case in enumerate(cases):
        entry: dict[str, Any] = {"id": f"V{k + 1}", "note": case.note, "expected": exact[k]}
        if others := [
            near[k] for near in (lower, higher) if _outcome(near[k]) != _outcome(exact[k])
        ]:
            entry["also_permitted"] = others
        if transform.needs_library_size:
            entry["library_size"] = _or_null(case.library_size)
        if rules.file.checks.min_tumour_content:
            entry["tumour_content"] = _or_null(case.tumour_content)
        values = dict(zip(rules.genes, map(_or_null, case.raw.tolist()), strict=True))
        # Cases take turns at the two forms of missing: null, and absent.
        nulls = () if k % 2 and not np.isnan(case.raw).all() else ranged
        kept = {gene: value for gene, value in values.items() if value is not None or gene in nulls}
        listed.append(entry | {"values": kept})
    return readable_json(
        {
            "format": "generules-vectors",
            "format_version": rules.file.format_version,
            "fingerprint": rules.fingerprint,
            "probability_tolerance": PROBABILITY_TOLERANCE,
            "boundary_tolerance": tolerance,
            "cases": listed,
        }
    )


def _expected(rules: RuleSet, raw: Floats, sizes: Floats, contents: Floats) -> list[Expected]:
    # A case without a size may still be a whole profile, if the model was trained on few genes.
    model, table = Model(rules), Profiles([""] * len(sizes), rules.genes, raw.T, sizes)
    return [
        result.model_dump(include={"status", "call", "probabilities", "trunk"})
        | {"reasons": [reason.code for reason in result.reasons]}
        for result in results(model, model.assess([table], contents))
    ]


def _outcome(expected: Expected) -> tuple[Any, ...]:
    shares = (expected["probabilities"] or {}).values()
    return (
        expected["status"],
        expected["call"],
        expected["trunk"],
        expected["reasons"],
        [round(p, 5) for p in shares],
    )


def _or_null(value: float) -> float | None:
    return None if math.isnan(value) else value
