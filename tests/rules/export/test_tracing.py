"""A step that the ONNX export cannot record must stop it, and never give another result."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnxruntime import InferenceSession

from generules.rules.export.tracing import Graph, Tensor


@pytest.mark.parametrize(
    "step",
    [
        lambda x: 1 if (x > 0).any(axis=0) else 0,
        lambda x: x[:, 0],
        lambda x: x[0][:],
        lambda x: x[:, :, None],
        lambda x: len(x[0]),
        lambda x: np.add(x, 1, out=x),
        lambda x: x.max(axis=0),
        lambda x: x.argmax(axis=0),
        lambda x: np.tanh(x),
        lambda x: np.sort(x),
        lambda x: np.fmax.reduce(x),
        lambda x: np.arange(3)[(x > 0).argmax(axis=0)],
    ],
)
def test_a_step_that_cannot_be_recorded_is_an_error(step):
    with pytest.raises((TypeError, KeyError, IndexError)):
        step(Tensor(Graph(), "x", np.full((3, 1), np.nan)))


@pytest.mark.parametrize(
    "step",
    [
        *(lambda x, f=f: f(0.0, x) for f in (np.minimum, np.maximum, np.fmin, np.fmax)),
        *(lambda x, f=f: f(x, x[::-1]) for f in (np.minimum, np.maximum, np.fmin, np.fmax)),
        lambda x: np.clip(x, -1, 1),
        lambda x: x.all(axis=0) * 1.0,
        lambda x: x.any(axis=0) * 1.0,
    ],
)
def test_a_recorded_step_treats_missing_values_as_numpy_does(step):
    values = np.array([[-2, np.nan, 0, 3], [np.nan, np.nan, 0, 1], [0, 2, 0, -1]])
    result = step(Tensor(recording := Graph(), "x", np.full((3, 1), np.nan)))
    graph = recording.ending_in({"y": result})
    x, y = (helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in "xy")
    model = helper.make_model(
        helper.make_graph(graph.nodes, "step", [x], [y], graph.constants),
        opset_imports=[helper.make_opsetid("", 18)],
        ir_version=9,
    )
    (recorded,) = InferenceSession(model.SerializeToString()).run(None, {"x": values})
    np.testing.assert_array_equal(recorded, step(values))
