"""Recording NumPy code as an ONNX graph.

A `Tensor` stands in for an array, through NumPy's own protocol for that, and adds a node to its
graph for each step that is taken with it. Its last axis is the samples. A step that is not listed
here raises an error. So does one that a graph would take in another way: an `if` on the values, a
change in place, indexing the samples, and the greatest or least of values that may be missing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import NodeProto, TensorProto, helper, numpy_helper

# Every runtime supports these three types. Each is listed under NumPy's letter for its kind.
_TYPES = {"f": np.float64, "i": np.int64, "b": np.bool_}


@dataclass
class Graph:
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def add(self, operator: str, *inputs: Any, like: Any, **attributes: Any) -> "Tensor":
        """Add a node whose result is `like` an example. An input that is no tensor is constant."""
        names = [x.name if isinstance(x, Tensor) else self._constant(x) for x in inputs]
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return Tensor(self, name, np.asarray(like))

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value), name))
        return name

    def ending_in(self, outputs: dict[str, "Tensor"]) -> "Graph":
        """Name the outputs, and leave out all that they do not depend on."""
        ends = [helper.make_node("Identity", [x.name], [name]) for name, x in outputs.items()]
        needed, kept = set(outputs), []
        for node in reversed(self.nodes + ends):
            if node.output[0] in needed:
                needed.update(node.input)
                kept.append(node)
        return Graph(kept[::-1], [value for value in self.constants if value.name in needed])


@dataclass(eq=False)
class Tensor(NDArrayOperatorsMixin):
    graph: Graph
    name: str
    # This is its value for a sample with every input missing. It shows the type, shape and any NaN.
    example: np.ndarray

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Any:
        like = getattr(ufunc, method)(*map(_example, inputs))
        if (ufunc, method) == (np.add, "accumulate"):
            return self.graph.add("CumSum", self, 0, like=like)
        if method != "__call__":
            return NotImplemented
        common = np.result_type(like, *map(_example, inputs))
        inputs = tuple(_as_type(x, common) for x in inputs)
        if ufunc in _COMPOSED:
            return _COMPOSED[ufunc](*inputs)
        return self.graph.add(_OPERATORS[ufunc], *inputs, like=like)

    def __array_function__(self, function: Callable, _types: Any, inputs: Any, options: Any) -> Any:
        like = function(*map(_example, inputs), **options)
        return _FUNCTIONS[function](self.graph, like, *inputs, **options)

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on a sample's values. Use np.where.")

    def __len__(self) -> int:
        if self.ndim == 1:
            raise TypeError("A graph does not know its number of samples.")
        return len(self.example)

    @property
    def ndim(self) -> int:
        return self.example.ndim

    def __getitem__(self, key: Any) -> Any:
        """Take rows by their numbers, or add axes as in `x[:, None]`."""
        like = self.example[key]
        if not like.size:  # Runtimes differ on sums of nothing, so NumPy works those out.
            return like
        if key is not None and not isinstance(key, tuple):
            return self.graph.add("Gather", self, np.arange(len(self))[key], like=like)
        kept = [part for part in key or () if part is not None]
        if len(kept) >= self.ndim or any(part != slice(None) for part in kept):
            raise TypeError("A graph takes whole rows only. Use `pick` or `look_up`.")
        return self.reshape(*like.shape[:-1], -1)

    def look_up(self, table: np.ndarray) -> "Tensor":
        return self.graph.add("Gather", table, self, like=table[..., self.example], axis=-1)

    def reshape(self, *shape: int) -> "Tensor":
        return self.graph.add("Reshape", self, shape, like=self.example.reshape(shape))

    def transpose(self, *axes: int) -> "Tensor":
        return self.graph.add("Transpose", self, like=self.example.transpose(axes), perm=axes)

    def argmax(self, axis: int) -> "Tensor":
        like = self.example.argmax(axis)
        return self.graph.add("ArgMax", _without_nan(self), like=like, axis=axis, keepdims=0)

    def _reduce(self, operator: str, function: Callable, axis: int) -> "Tensor":
        like = function(self.example, axis)
        numbers = _without_nan(_as_type(self, bool) if like.dtype == bool else self)
        reduced = self.graph.add(operator, numbers, [axis], like=like.astype(float), keepdims=0)
        return _as_type(reduced, like.dtype)

    sum = partialmethod(_reduce, "ReduceSum", np.sum)
    min = partialmethod(_reduce, "ReduceMin", np.min)
    max = partialmethod(_reduce, "ReduceMax", np.max)
    all = partialmethod(_reduce, "ReduceMin", np.all)
    any = partialmethod(_reduce, "ReduceMax", np.any)


def _without_nan(x: Tensor) -> Tensor:
    if np.isnan(x.example).any():
        raise TypeError("Runtimes differ on NaN here. Replace it first, with np.where or np.fmax.")
    return _as_type(x, float)


def _example(x: Any) -> Any:
    return x.example if isinstance(x, Tensor) else x


def _as_type(x: Any, kind: Any) -> Any:
    dtype = np.dtype(_TYPES[np.dtype(kind).kind])
    if not isinstance(x, Tensor):
        return np.asarray(x, dtype)
    if x.example.dtype.kind == dtype.kind:
        return x
    to = helper.np_dtype_to_tensor_dtype(dtype)
    return x.graph.add("Cast", x, like=x.example.astype(dtype), to=to)


def _log2(x: Tensor) -> Any:
    """Give powers of two, which real intensities often are, their exact whole logarithm."""
    rough = np.log(x) / np.log(2)
    whole = np.rint(rough)
    return np.where(2**whole == x, whole, rough)


def _clip(graph: Graph, like: np.ndarray, x: Any, low: float, high: float) -> Any:
    if np.isnan(like).any():
        return np.minimum(np.maximum(x, low), high)
    return graph.add("Clip", _as_type(x, float), float(low), float(high), like=like)


def _where(graph: Graph, like: np.ndarray, condition: Any, *choices: Any) -> Tensor:
    typed = (_as_type(choice, like.dtype) for choice in choices)
    return graph.add("Where", _as_type(condition, bool), *typed, like=like)


def _take_along_axis(graph: Graph, like: np.ndarray, table: Any, index: Any, axis: int) -> Tensor:
    across = list(_example(table).shape)  # NumPy broadcasts the index, and ONNX does not.
    across[axis] = 1
    index = graph.add("Expand", index, across, like=like.astype(bool).astype(int))
    return graph.add("GatherElements", table, index, like=like, axis=axis)


def _full_like(graph: Graph, like: np.ndarray, x: Tensor, value: Any, *_type: Any) -> Tensor:
    shape = graph.add("Shape", x, like=like.shape)
    return graph.add("Expand", _as_type(value, like.dtype), shape, like=like)


_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.absolute: "Abs",
    np.rint: "Round",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.invert: "Not",
}
# Runtimes differ on NaN in ONNX's Min and Max, so these are spelled out. y != y finds NaN.
_COMPOSED: dict[np.ufunc, Callable[..., Any]] = {
    np.minimum: lambda x, y: np.where((x > y) | (y != y), y, x),
    np.maximum: lambda x, y: np.where((x < y) | (y != y), y, x),
    np.fmin: lambda x, y: np.where((x < y) | (y != y), x, y),
    np.fmax: lambda x, y: np.where((x > y) | (y != y), x, y),
    np.not_equal: lambda x, y: ~np.equal(x, y),
    np.log2: _log2,
}
_FUNCTIONS: dict[Callable, Callable[..., Tensor]] = {
    np.where: _where,
    np.clip: _clip,
    np.take_along_axis: _take_along_axis,
    np.full_like: _full_like,
}
