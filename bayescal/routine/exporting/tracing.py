"""Run NumPy code on an array that records it as an ONNX graph.

The prediction is written once, in NumPy, and :class:`Traced` takes over through NumPy's dispatch
protocols. It writes one ONNX operation for each. ndonnx can do the same, but it guards every
reduction with a branch, and its graphs run several times slower.

Traced code may use what is listed at the end of this file, indexing, and ``+=`` on a whole array.
A product with a matrix of type ``float32`` is taken in that precision, which is four times as fast.
It may not take the ``len`` of its rows, assign to a slice, or branch on values.
"""

from collections.abc import Callable
from functools import partial, partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayescal.routine.exporting.graph import Graph

#: No more indices than this are taken one by one.
_FEW = 100


class Traced(NDArrayOperatorsMixin):
    """A value of the graph, beside a NumPy array of no rows that tracks its shape and type."""

    def __init__(self, graph: Graph, name: str, empty: Any) -> None:
        self.graph, self.name, self.empty = graph, name, empty
        #: The axis that was just added, and the value without it.
        self.unsqueezed: tuple[int, Traced] | None = None

    @classmethod
    def argument(cls, graph: Graph, name: str, *shape: int, dtype: Any = float) -> Any:
        """An input with any number of rows."""
        empty = np.empty((0, *shape), dtype)
        return cls(graph, graph.argument(name, empty), empty)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows is -1, which ``reshape`` understands."""
        return tuple(size or -1 for size in self.empty.shape)

    @property
    def ndim(self) -> int:
        return self.empty.ndim

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A traced array has no values.")

    def __bool__(self) -> bool:
        raise TypeError("A trace cannot branch on values.")

    def __array_namespace__(self, **_: Any) -> Any:
        return np

    def emit(self, kind: str, empty: np.ndarray, *inputs: str, **attributes: Any) -> Traced:
        return Traced(self.graph, self.graph.operation(kind, *inputs, **attributes), empty)

    def operand(self, value: Any, dtype: Any) -> str:
        if not isinstance(value, Traced):
            return self.graph.constant(value, dtype)
        return value.name if value.empty.dtype == dtype else self.graph.cast(value.name, dtype)

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **more: Any
    ) -> Any:
        name, empties = ufunc.__name__, _empties(inputs)
        if method != "__call__" or name not in {*_COMPOSED, *_OPERATIONS}:
            return NotImplemented
        if name == "power" and np.ndim(empties[1]) == 0 and inputs[1] == 2:
            name, inputs = "square", inputs[:1]
        if name in _COMPOSED:
            result = _COMPOSED[name](*inputs, **more)
        elif name == "matmul" and empties[1].shape[1:] == (1,):  # for which MatMul is slow
            result = _vecdot(inputs[0], inputs[1][:, 0], keepdims=True)
        elif name == "matmul" and empties[1].dtype == np.float32 != empties[0].dtype:
            single = inputs[0].astype(np.float32) @ inputs[1]
            result = Traced(self.graph, self.graph.widened(single.name), single.empty.astype(float))
        elif (same := _unchanged(name, *inputs)) is not None:
            result = same
        else:
            empty = ufunc(*empties, **more)
            common = np.result_type(*empties) if empty.dtype == bool else empty.dtype
            result = self.emit(_OPERATIONS[name], empty, *(self.operand(v, common) for v in inputs))
        if out is None or not isinstance(out[0], Traced):
            return result
        vars(out[0]).update(vars(result))
        return out[0]

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ not in _FUNCTIONS:
            return NotImplemented
        return _FUNCTIONS[function.__name__](*args, **kwargs)

    def __getitem__(self, key: Any) -> Traced:
        key = key if isinstance(key, tuple) else (key,)
        skipped = self.ndim - sum(part is not None and part is not ... for part in key)
        result, axis = self, 0
        for part in key:
            if part is None:
                empty = np.expand_dims(result.empty, axis)
                before = result.copy()
                result = self.emit("Unsqueeze", empty, result.name, self.graph.constant([axis]))
                result.unsqueezed = axis, before
                axis += 1
            elif part is ...:
                axis += skipped
            elif isinstance(part, slice):
                result = result if part == slice(None) else result.sliced(part, axis)
                axis += 1
            else:
                result, axis = result.take(part, axis), axis + np.ndim(part)
        return result

    def sliced(self, part: slice, axis: int) -> Traced:
        kept = range(self.shape[axis])[part]
        if kept == range(self.shape[axis]):
            return self.copy()
        if kept.step != 1:
            return self.take(np.array(kept), axis)
        limits = (self.graph.constant([n]) for n in (kept.start, kept.stop, axis))
        return self.emit("Slice", self.empty.take(kept, axis), self.name, *limits)

    def take(self, indices: Any, axis: int) -> Traced:
        if self.unsqueezed and (np.ndim(indices), self.unsqueezed[0]) == (0, axis):
            return self.unsqueezed[1].copy()
        empty, graph = self.empty.take(indices, axis), self.graph
        if self.shape[0] == -1 and self.ndim == 2 and np.size(indices) > _FEW:
            # Gather copies each number by a call of its own, and this is five times as fast.
            flat = np.ravel(indices) % self.shape[1]
            if np.array_equal(flat, range(self.shape[1])):
                return self.reshape(-1, *empty.shape[1:])
            rows = graph.operation("Shape", graph.first_argument, end=1)
            shape = graph.operation("Concat", rows, graph.constant([1]), axis=0)
            places = graph.operation("Expand", graph.constant(flat[None], np.int32), shape)
            taken = self.emit("GatherElements", self.empty[:, flat], self.name, places, axis=1)
            return taken.reshape(-1, *empty.shape[1:])
        return self.emit("Gather", empty, self.name, self.graph.constant(indices), axis=axis)

    def reshape(self, *shape: Any) -> Traced:
        sizes = np.ravel(shape)
        if tuple(sizes) == self.shape:
            return self.copy()
        return self.emit(
            "Reshape", self.empty.reshape(sizes), self.name, self.graph.constant(sizes)
        )

    def transpose(self, *axes: Any) -> Traced:
        order = np.ravel(axes).tolist() or list(reversed(range(self.ndim)))
        return self.emit("Transpose", self.empty.transpose(order), self.name, perm=order)

    T = property(transpose)

    def astype(self, dtype: Any) -> Traced:
        return Traced(self.graph, self.operand(self, np.dtype(dtype)), self.empty.astype(dtype))

    def copy(self) -> Traced:
        return Traced(self.graph, self.name, self.empty)

    def _reduce(self, kind: str, axis: int, keepdims: bool = False) -> Traced:
        empty = self.empty.sum(axis=axis, keepdims=keepdims)
        inputs = self.operand(self, empty.dtype), self.graph.constant([axis % self.ndim])
        return self.emit(f"Reduce{kind}", empty, *inputs, keepdims=int(keepdims))

    sum, mean = partialmethod(_reduce, "Sum"), partialmethod(_reduce, "Mean")
    max, min = partialmethod(_reduce, "Max"), partialmethod(_reduce, "Min")
    sum_of_squares = partialmethod(_reduce, "SumSquare")


def _empties(values: Any) -> list[Any]:
    return [value.empty if isinstance(value, Traced) else value for value in values]


def _first_traced(values: Any) -> Traced:
    return next(value for value in values if isinstance(value, Traced))


def _concatenate(arrays: Any, axis: int = 0) -> Traced:
    if len(arrays) == 1:
        return arrays[0].copy()
    first, empty = _first_traced(arrays), np.concatenate(_empties(arrays), axis=axis)
    return first.emit("Concat", empty, *(first.operand(a, empty.dtype) for a in arrays), axis=axis)


def _stack(arrays: Any, axis: int = 0) -> Traced:
    before = (slice(None),) * (axis % (arrays[0].ndim + 1))
    return _concatenate([array[*before, None] for array in arrays], axis)


def _where(condition: Any, *choices: Any) -> Traced:
    first, empty = _first_traced([condition, *choices]), np.where(*_empties([condition, *choices]))
    operands = (first.operand(choice, empty.dtype) for choice in choices)
    return first.emit("Where", empty, first.operand(condition, np.dtype(bool)), *operands)


def _clip(values: Any, low: Any = None, high: Any = None) -> Any:
    values = values if low is None else np.maximum(values, low)
    return values if high is None else np.minimum(values, high)


def _pad(values: Traced, widths: Any) -> Traced:
    if not np.any(widths):
        return values.copy()
    pads = values.graph.constant(np.transpose(widths).ravel())
    return values.emit("Pad", np.pad(values.empty, widths), values.name, pads)


def _vecdot(a: Any, b: Any, keepdims: bool = False) -> Any:
    return a.sum_of_squares(-1, keepdims) if a is b else (a * b).sum(-1, keepdims)


def _unchanged(name: str, *inputs: Any) -> Traced | None:
    """The first input, if the operation only adds zero to it or multiplies it by one."""
    first, last = inputs[0], inputs[-1]
    if name in _NEUTRAL and isinstance(first, Traced) and np.isscalar(last):
        return first.copy() if last == _NEUTRAL[name] and first.empty.dtype == float else None
    return None


_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
_OPERATIONS = {
    **{name: name.capitalize() for name in ("add", "exp", "log", "sqrt", "sign", "tanh")},
    **{name: name.capitalize() for name in ("equal", "less", "greater")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "power": "Pow", "matmul": "MatMul"},
    **{"negative": "Neg", "absolute": "Abs", "maximum": "Max", "minimum": "Min"},
    **{"less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual"},
    **{"invert": "Not", "bitwise_or": "Or", "bitwise_and": "And"},
}
#: What ONNX Runtime lacks in double precision, from what it has.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "vecdot": _vecdot,
    "square": lambda x: x * x,
    "not_equal": lambda a, b: ~(a == b),
    "expm1": lambda x: np.exp(x) - 1.0,
    "log1p": lambda x: np.log(1.0 + x),
    "log10": lambda x: np.log(x) / np.log(10.0),
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "arcsinh": lambda x: np.sign(x) * np.log(np.abs(x) + np.sqrt(x * x + 1.0)),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: lambda x, *args, name=name, **kwargs: getattr(x, name)(*args, **kwargs)
        for name in ("sum", "mean", "max", "min", "take", "reshape", "transpose", "astype")
    },
    "any": lambda x, axis: x.sum(axis=axis) > 0,
    "ndim": lambda x: x.ndim,
    "where": _where,
    "clip": _clip,
    "pad": _pad,
    "stack": _stack,
    "concatenate": _concatenate,
    "hstack": partial(_concatenate, axis=1),
    "column_stack": lambda parts: np.hstack([p[:, None] if p.ndim == 1 else p for p in parts]),
}
