"""Evaluate a PyTensor graph many times without compiling it.

A GP's time goes into a few large arrays, for which NumPy is nearly as quick as compiled code, and
compiling takes longer than a whole fit.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import toposort

from bayescal.core.spectra import Floats
from bayescal.gp.pymc_priors import INTERPRETED, PYTENSOR_LOCK

type Function = Callable[..., list[Floats]]


@node_rewriter([pt.add, pt.mul, pt.clip])
def _two_at_a_time(_graph: Any, node: Any) -> list[Any] | None:
    """The interpreter takes an operation on three or more arrays one element at a time."""
    if len(node.inputs) <= 2:
        return None
    if node.op.scalar_op == pt.clip.scalar_op:
        value, lowest, highest = node.inputs
        result = pt.minimum(pt.maximum(value, lowest), highest)
    else:
        result = reduce(node.op, sorted(node.inputs, key=lambda v: -sum(v.type.broadcastable)))
    return [result.astype(node.outputs[0].dtype)]


_VECTORISED = INTERPRETED.register((in2out(_two_at_a_time), 100))


class Staged:
    """``staged(*data)(*parameters)``, which works out only once what the data alone decide."""

    def __init__(self, outputs: list[Any], parameters: list[Any], data: Sequence[Any] = ()) -> None:
        varying, fixed = set(parameters), {}
        for node in toposort(outputs):
            if not varying.isdisjoint(node.inputs):
                varying.update(node.outputs)
                fixed.update(dict.fromkeys(node.inputs))
        kept = [v for v in {**fixed, **dict.fromkeys(outputs)} if v not in varying and v.owner]
        kept = [v for v in kept if not all(getattr(v.type, "broadcastable", ()))]
        slots = {variable: variable.type() for variable in kept}
        with PYTENSOR_LOCK:
            rest = graph_replace(outputs, slots, strict=False)
            options = {"mode": _VECTORISED, "on_unused_input": "ignore"}
            self._first = pm.compile(list(data), kept, **options)
            self._second = pm.compile([*data, *slots.values(), *parameters], rest, **options)

    def __call__(self, *data: Floats) -> Function:
        return partial(_evaluated, self._second, *data, *_evaluated(self._first, *data))


def _evaluated(function: Any, *arguments: Floats) -> list[Floats]:
    with PYTENSOR_LOCK, np.errstate(all="ignore"):
        return function(*arguments)
