"""A rule file as an ONNX graph. It follows the Python engine, one column per sample."""

import json
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, checker, helper

from generules.rules.evaluation.arithmetic import MIN_EXPONENT, VALUE_LIMIT
from generules.rules.evaluation.checks import CODES, needs, runnable
from generules.rules.evaluation.codes import (
    CALLED,
    INDETERMINATE,
    MISSING_GENES,
    NO_MARKERS,
    REJECTED,
    WEAK_EVIDENCE,
)
from generules.rules.export.onnx import checks
from generules.rules.export.onnx.checks import TRANSFORMS, read_inputs
from generules.rules.export.onnx.graph import Graph, Tensor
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
    if rules.file.checks.min_tumour_content:
        inputs["tumour_content"] = ["samples"]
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
    decision, layout = rules.file.decision, rules.engine.layout
    inputs = read_inputs(layout, graph)
    sample = Sample(TRANSFORMS[rules.file.input.transform](layout, inputs), inputs.known)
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
    measures = checks.Measures(layout, inputs, sample.values, leaning)
    rejected = graph.constant([False])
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
    sums = [
        (known.choose(degree, if_missing).min()[fuzzy.members] * fuzzy.weights).ordered_sum()
        + fuzzy.starts
        for if_missing in (0.0, 1.0)
    ]
    least, most = (totals[np.arange(len(rules.classes))] for totals in sums)
    leader, worst, best = (least + most).argmax(), most, least
    if fuzzy.min_lead:
        complete = (~sample.known[np.unique(fuzzy.rows)]).count() < 0.5
        low, high = (
            totals[fuzzy.lines] * (fuzzy.lines >= 0)[..., None].astype(float) for totals in sums
        )
        leader, worst, best = _second_lines(rules, least, most, low, high, complete)
    hopeful = _leads(rules, leader).choose(most, best).at_most(most.pick(leader))
    return Lead(leader, worst.at_most(least.pick(leader))), hopeful


def _second_lines(
    rules: RuleSet, least: Tensor, most: Tensor, low: Tensor, high: Tensor, complete: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """`low` and `high` are (class, rival, samples). Returns the leader, and its rivals' bounds."""
    min_lead, middle = rules.engine.fuzzy.min_lead, least + most
    may_remain, others = most > least.max() - min_lead, ~np.eye(len(rules.classes), dtype=bool)
    near = least > most.apply("Unsqueeze", [1]) - min_lead
    remains = ((~near).to_float() * others[..., None].astype(float)).max() < 0.5

    def turned(lines: Tensor) -> Tensor:
        return lines.apply("Transpose", perm=[1, 0, 2])

    both = middle.apply("Unsqueeze", [1]) + (low + high)
    beaten_by = (both > turned(both)) & may_remain.apply("Unsqueeze", [1])
    unbeaten = may_remain & (beaten_by.count() < 0.5)
    leader = (unbeaten.count() > 0.0).choose(unbeaten.to_float().argmax(), middle.argmax())
    leads = _leads(rules, leader)

    def of_leader(lines: Tensor) -> Tensor:
        return leads.apply("Unsqueeze", [1]).choose(lines, -VALUE_LIMIT).max()

    gain, hope = of_leader(turned(high) - low), of_leader(turned(low) - high)
    surely, rivals = remains & (remains.to_float().pick(leader) > 0.5), may_remain & ~leads
    worst = most + (rivals & (surely | (gain > 0.0))).choose(gain, 0.0)
    best = least + (rivals & (surely | (hope < 0.0))).choose(hope, 0.0)
    was, now = (rivals.choose(totals, -VALUE_LIMIT).max() for totals in (most, worst))
    drop = (complete & ~may_remain).choose((was - now).at_least(0.0), 0.0)
    return leader, worst - drop, best - drop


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
    floor = decision.smoothing / len(rules.classes)
    return odds / odds.ordered_sum() * (1 - decision.smoothing) + floor
