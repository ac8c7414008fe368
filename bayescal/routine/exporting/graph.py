"""An ONNX graph under construction, in which nothing is computed or stored twice."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bayescal.storage.netcdf import narrowest

# The first in which text can be compared, and its version of the file format.
_OPSET, _IR_VERSION = 19, 9


class Graph:
    """Values are known by their names."""

    def __init__(self) -> None:
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._names: dict[Any, str] = {}
        self._widened: dict[str, str] = {}

    def argument(self, name: str, like: np.ndarray) -> str:
        self._inputs.append(_described(name, like))
        return name

    @property
    def first_argument(self) -> str:
        return self._inputs[0].name

    def operation(self, kind: str, *inputs: str, **attributes: Any) -> str:
        key = (kind, inputs, repr(attributes))
        if key not in self._names:
            name = self._names[key] = f"_{len(self._names)}"
            self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return self._names[key]

    def cast(self, name: str, dtype: np.dtype) -> str:
        if dtype == np.float32 and name in self._widened:
            return self._widened[name]
        return self.operation("Cast", name, to=helper.np_dtype_to_tensor_dtype(dtype))

    def widened(self, name: str) -> str:
        """From single precision to double, so that the way back takes no operation."""
        self._widened[wide := self.cast(name, np.dtype(float))] = name
        return wide

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        """It is stored in its smallest form, which ONNX Runtime expands once, as it loads."""
        value = np.asarray(value, dtype)
        if value.size < 256 or value.dtype == object:
            return self._stored(value)
        if value.ndim == 2 and np.isfortran(value):
            return self.operation("Transpose", self.constant(value.T, dtype))
        if value.ndim >= 2 and (short := self._without_repeats(value) or self._from_runs(value)):
            return short
        narrow = narrowest(value)
        stored = self._stored(narrow)
        return stored if narrow.dtype == value.dtype else self.cast(stored, value.dtype)

    def _without_repeats(self, value: np.ndarray) -> str | None:
        """From its different parts, if they are few, as in a filter that slides along the axis."""
        parts, places = np.unique(value, axis=0, return_inverse=True)
        if 2 * len(parts) >= len(value):
            return None
        return self.operation("Gather", self.constant(parts, value.dtype), self.constant(places))

    def _from_runs(self, value: np.ndarray) -> str | None:
        """From what lies between the zeros at the ends of each row, if most of it is those."""
        nonzero, column = value != 0, np.arange(value.shape[-1])
        first = nonzero.argmax(axis=-1, keepdims=True)
        end = (nonzero * (column + 1)).max(axis=-1, keepdims=True)
        inside = (column >= first) & (column < end)
        if inside.sum() + 3 * first.size > 0.8 * value.size:
            return None
        # The runs are stored one after another, behind one zero for all the rest.
        offsets = 1 + np.cumsum(end - first).reshape(end.shape) - end
        columns, firsts, ends, zero = map(self.constant, (column, first, end, 0))
        limits = (
            self.operation("GreaterOrEqual", columns, firsts),
            self.operation("Less", columns, ends),
        )
        places = self.operation("Add", self.constant(offsets), columns)
        places = self.operation("Where", self.operation("And", *limits), places, zero)
        return self.operation(
            "Gather", self.constant(np.append(0, value[inside]), value.dtype), places
        )

    def _stored(self, value: np.ndarray) -> str:
        content = repr(value.tolist()) if value.dtype == object else value.tobytes()
        key = (value.dtype, value.shape, content)
        if key not in self._names:
            name = self._names[key] = f"_{len(self._names)}"
            self._constants.append(numpy_helper.from_array(value, name))
        return self._names[key]

    def model(self, outputs: Mapping[str, tuple[str, np.ndarray]], **about: Any) -> Any:
        """A checked ``ModelProto``. Each output is a value's name and an array like it."""
        nodes = [helper.make_node("Identity", [own], [name]) for name, (own, _) in outputs.items()]
        needed = {own for own, _ in outputs.values()}
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                nodes.append(node)
                needed.update(node.input)
        graph = helper.make_graph(
            nodes[::-1],
            "calibration",
            self._inputs,
            [_described(name, like) for name, (_, like) in outputs.items()],
            [constant for constant in self._constants if constant.name in needed],
        )
        opset = helper.make_opsetid("", _OPSET)
        model = helper.make_model(graph, opset_imports=[opset], ir_version=_IR_VERSION, **about)
        onnx.checker.check_model(model, full_check=True)
        return model


def _described(name: str, like: np.ndarray) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(like.dtype)
    return helper.make_tensor_value_info(name, kind, ["rows", *like.shape[1:]])
