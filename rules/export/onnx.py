"""A rule file as an ONNX graph, which is recorded while the Python engine evaluates a sample."""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper

from generules.rules.evaluation.arithmetic import ordered_sum
from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.codes import CALLED, REJECTED
from generules.rules.evaluation.samples import MOST_READS, WHOLE_LIBRARY
from generules.rules.export.tracing import Graph, Tensor
from generules.rules.ruleset import RuleSet

OPSET, IR_VERSION = 18, 9  # The onnx package's defaults are too new for onnxruntime to load.


def as_onnx(rules: RuleSet) -> bytes:
    inputs: dict[str, list[str | int]] = {"expression": ["samples", len(rules.genes)]}
    if rules.engine.transform.needs_library_size:
        inputs["library_size"] = ["samples"]
    if rules.file.checks.min_tumour_content:
        inputs["tumour_content"] = ["samples"]
    outputs = _results(rules, recording := Graph())
    graph, info = recording.ending_in(outputs), helper.make_tensor_value_info
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "generules",
            [info(name, TensorProto.DOUBLE, shape) for name, shape in inputs.items()],
            [info("probabilities", TensorProto.DOUBLE, ["samples", len(rules.classes)])]
            + [info(name, TensorProto.INT64, ["samples"]) for name in list(outputs)[1:]],
            graph.constants,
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


def _results(rules: RuleSet, graph: Graph) -> dict[str, Any]:
    expression = Tensor(graph, "expression", np.full((1, len(rules.genes)), np.nan))
    # Without the copy by [:], onnxruntime repeats the transposition in each step that follows.
    raw = expression.transpose(1, 0)[:]
    library_size: Any = Tensor(graph, "library_size", np.full(1, np.nan))
    tumour_content: Any = Tensor(graph, "tumour_content", np.full(1, np.nan))
    # As in `Engine.library_sizes`, a whole profile with no stated size gets the sum of its counts.
    if (whole := rules.file.input.profile_genes) is not None:
        total = np.maximum(ordered_sum(np.minimum(np.fmax(raw, 0), MOST_READS)), 1)
        summed = np.isnan(library_size) & ((~np.isnan(raw)).sum(axis=0) >= whole)
        if (library := rules.file.input.library_genes) is not None:
            listed = {gene.id: gene.per_mille for gene in library}
            per_mille = np.array([[listed.get(gene, 0)] for gene in rules.genes])
            summed = summed & ((~np.isnan(raw) * per_mille).sum(axis=0) >= WHOLE_LIBRARY)
        library_size = np.where(summed, total, library_size)
    evaluation = rules.engine.evaluate(raw, library_size, tumour_content=tumour_content)
    verdict, rejected = evaluation.verdict, evaluation.status == REJECTED
    return {
        "probabilities": np.where(rejected, np.nan, verdict.probabilities).transpose(1, 0),
        "call": np.where(evaluation.status == CALLED, verdict.leader, -1),
        "status": evaluation.status,
        "trunk": np.where(rejected, -1, verdict.trunk.answer),
        "reasons": evaluation.codes,
    }
