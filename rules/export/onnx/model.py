"""A rule file as an ONNX graph. It follows the Python engine, one column per sample."""

import json
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, checker, helper

from generules.rules.evaluation.arithmetic import MIN_EXPONENT
from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.codes import (
    CALLED,
    INDETERMINATE,
    MISSING_GENES,
    NO_MARKERS,
    REJECTED,
    WEAK_EVIDENCE,
)
from generules.rules.evaluation.inspection import needs, runnable
from generules.rules.export.onnx import checks
from generules.rules.export.onnx.graph import Graph, Tensor
from generules.rules.export.onnx.transforms import TRANSFORMS, read_inputs
from generules.rules.ruleset import RuleSet

# The onnx package's defaults are newer than onnxruntime loads.
OPSET = 18
IR_VERSION = 9


@dataclass(frozen=True)
class Sample:
    """(genes, samples) tensors. A missing gene's value means nothing."""

    values: Tensor
    known: Tensor


@dataclass(frozen=True)
class Lead:
    leader: Tensor
    points: Tensor


def as_onnx(rules: RuleSet) -> bytes:
    graph, n_classes = Graph(), len(rules.classes)
    inputs: dict[str, list[str | int]] = {"expression": ["samples", len(rules.genes)]}
    if rules.engine.transform.needs_library_size:
        inputs["library_size"] = ["samples"]
    outputs = _results(rules, graph)
    for name, tensor in outputs.items():
        tensor.apply("Identity", name=name)
    info = helper.make_tensor_value_info
    used = {name for node in graph.nodes for name in node.input}  # Runtimes warn of the others.
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "generules",
            [info(name, TensorProto.DOUBLE, shape) for name, shape in inputs.items()],
            [info("probabilities", TensorProto.DOUBLE, ["samples", n_classes])]
            + [info(name, TensorProto.INT64, ["samples"]) for name in list(outputs)[1:]],
            [constant for constant in graph.constants if constant.name in used],
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="generules",
        doc_string=" ".join(["For research use only.", *(w.message for w in rules.warnings)]),
    )
    lists = {
        "genes": rules.genes,
        "classes": rules.classes,
        "reasons": list(CODES),
        "warnings": [warning.model_dump() for warning in rules.warnings],
    }
    helper.set_model_props(
        model, {k: json.dumps(v) for k, v in lists.items()} | {"fingerprint": rules.fingerprint}
    )
    checker.check_model(model, full_check=True)
    return model.SerializeToString()


def _results(rules: RuleSet, graph: Graph) -> dict[str, Tensor]:
    decision, layout = rules.file.decision, rules.engine.checks
    given = read_inputs(layout, graph)
    sample = Sample(TRANSFORMS[rules.file.input.transform](layout, given), given.known)
    fuzzy, hopeful = _tally(rules, sample)
    trunk, blocked = _descend(rules, sample)
    answered = trunk.points.max() > 0.0
    primary = fuzzy if decision.primary == "fuzzy" else trunk
    shares = _probabilities(rules, primary.points)
    threshold = graph.constant(rules.engine.thresholds)[primary.leader]
    weak = shares.pick(primary.leader) < threshold
    if decision.primary == "fuzzy":
        needed = graph.constant(rules.engine.min_points)[fuzzy.leader]
        called = ~weak & (fuzzy.points.pick(fuzzy.leader) >= needed)
        weak = _probabilities(rules, hopeful).pick(fuzzy.leader) < threshold
        no_markers = hopeful.pick(fuzzy.leader) < needed
        missing = (~sample.known[layout.deciding]).count() > 0.0
    else:
        called = ~weak & answered
        weak, no_markers, missing = weak & ~blocked, ~answered & ~blocked, blocked
    reasons = (
        weak.choose(WEAK_EVIDENCE.mask, 0)
        + no_markers.choose(NO_MARKERS.mask, 0)
        + missing.choose(MISSING_GENES.mask, 0)
    )
    leaning = checks.Leaning(called, nearest=called.choose(primary.leader, fuzzy.leader))
    measures, rejected = (
        checks.Measures(layout, given, sample.values, leaning),
        graph.constant([False]),
    )
    failures = {check: checks.CHECKS[check.name](measures) for check in runnable(layout)}
    withheld = [
        (check.mask, failed) for check, failed in failures.items() if check.status != REJECTED
    ]
    for mask, holds in withheld + [(need.mask, measures.unmet(need)) for need in needs(layout)]:
        reasons, called = reasons + holds.choose(mask, 0), called & ~holds
    for check, failed in reversed(failures.items()):
        if check.status == REJECTED:
            reasons, rejected = failed.choose(check.mask, reasons), rejected | failed
    return {
        "probabilities": rejected.choose(np.nan, shares).apply("Transpose"),
        "call": (called & ~rejected).choose(primary.leader, -1),
        "status": rejected.choose(REJECTED, called.choose(CALLED, INDETERMINATE)),
        "trunk": (answered & ~rejected).choose(trunk.leader, -1),
        "reasons": reasons,
    }


def _tally(rules: RuleSet, sample: Sample) -> tuple[Lead, Tensor]:
    fuzzy, graph = rules.engine.fuzzy, sample.values.graph
    x, known = sample.values[fuzzy.rows], sample.known[fuzzy.rows]
    degree = ((x - fuzzy.a) / fuzzy.rise).at_most((graph.constant(fuzzy.d) - x) / fuzzy.fall)
    degree = degree.at_least(0.0).at_most(1.0)
    least, most = (
        (known.choose(degree, if_missing).min()[fuzzy.own] * fuzzy.weights).ordered_sum()
        + fuzzy.baseline
        for if_missing in (0.0, 1.0)
    )
    leader = (least + most).argmax()
    return Lead(leader, most.at_most(least.pick(leader))), _leads(rules, leader).choose(most, least)


def _leads(rules: RuleSet, leader: Tensor) -> Tensor:
    return leader.equals(np.arange(len(rules.classes))[:, None])


def _descend(rules: RuleSet, sample: Sample) -> tuple[Lead, Tensor]:
    trunks, graph = rules.engine.trunks, sample.values.graph
    known = sample.known[trunks.rows]
    stop = (
        (~known | (sample.values[trunks.rows] * trunks.signs >= trunks.bounds)).to_float().argmax()
    )
    inside = stop < trunks.lengths
    blocked = (inside & (known.to_float().pick(stop) < 0.5)).count() > 0.0
    n_trunks = len(trunks.trunks)
    table = graph.constant(trunks.points.reshape(-1, len(rules.classes)))
    points = table[stop * n_trunks + np.arange(n_trunks)[:, None]].ordered_sum().apply("Transpose")
    points = (~blocked & ((~inside).count() < 0.5)).choose(points, 0.0)
    return Lead(points.argmax(), points), blocked


def _probabilities(rules: RuleSet, points: Tensor) -> Tensor:
    decision = rules.file.decision
    odds = ((points - points.max()) * decision.scale).at_least(MIN_EXPONENT).apply("Exp")
    return odds / odds.ordered_sum() * (1 - decision.doubt) + decision.doubt / len(rules.classes)
