"""A step that the ONNX export cannot record must stop it, and never give another result."""

import numpy as np
import pytest

from generules.rules.export.tracing import Graph, Tensor


@pytest.mark.parametrize(
    "step",
    [
        lambda x: 1 if (x > 0).any(axis=0) else 0,
        lambda x: x[:, 0],
        lambda x: np.tanh(x),
        lambda x: np.sort(x),
        lambda x: np.fmax.reduce(x),
        lambda x: np.arange(3)[x.argmax(axis=0)],
    ],
)
def test_a_step_that_cannot_be_recorded_is_an_error(step):
    with pytest.raises((TypeError, KeyError, IndexError)):
        step(Tensor(Graph(), "x", np.ones((3, 1))))
