"""Work on one triangle of symmetric matrices, in place and without the GIL.

SciPy's own wrappers of LAPACK hold the GIL, so these call the functions that it exports for Cython.
A matrix is the upper triangle of a C array, which LAPACK sees as a lower one.
"""

import ctypes
from collections.abc import Sequence
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from bayescal.core.spectra import Floats
from bayescal.gp.compiling import compiled, reordered
from bayescal.gp.pairs import Pairs

# Larger triangles are inverted by halves, since matrix products are several times quicker.
_LARGEST_INVERTED = 48
_DOUBLE = 8


@reordered
def _expm1(x: Floats, out: Floats) -> None:
    """Of numbers up to zero: a series for x / 256, which is then doubled eight times."""
    for i in range(len(x)):
        t = (x[i] if x[i] > -40.0 else -40.0) / 256.0
        tail = 1 / 5040 + t * (1 / 40320 + t * (1 / 362880 + t * (1 / 3628800 + t / 39916800)))
        tail = 1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720 + t * tail)))
        out[i] = t + t * t * (0.5 + t * tail)
    for i in range(len(x)):
        result = out[i]
        for _ in range(8):
            result *= result + 2.0
        out[i] = result


def expm1(x: Floats) -> Floats:
    """The C library takes one number at a time, and so longer than the factorisation."""
    out = np.empty(x.shape)
    _expm1(x.reshape(-1), out.reshape(-1))
    return out


class TrianglePairs(Pairs):
    """Each pair of some points once, row after row. Parameters may be columns of many values."""

    functions = SimpleNamespace(expm1=expm1, log1p=np.log1p)

    def _triangle(self, name: str) -> Floats:
        return getattr(Pairs(self.a, self.a), name)[np.triu_indices(len(self.a))]

    @cached_property
    def products(self) -> Floats:
        return self._triangle("products")

    @cached_property
    def equal(self) -> Floats:
        return self._triangle("equal")

    @cached_property
    def distances(self) -> Floats:
        return self._triangle("distances")

    @cached_property
    def _by_band(self) -> dict[tuple[int, ...], Floats]:
        return {}

    def stretched(self, factors: Floats, widths: Sequence[int]) -> Pairs:
        if (key := tuple(widths)) not in self._by_band:
            ends = np.cumsum([0, *widths])
            bands = (self.a.on(range(*part)) for part in zip(ends[:-1], ends[1:], strict=True))
            self._by_band[key] = np.array([TrianglePairs(a, a).distances for a in bands])
        pairs = TrianglePairs(self.a, self.a)
        vars(pairs)["distances"] = factors.reshape(-1, len(widths)) ** 2 @ self._by_band[key]
        return pairs


@compiled
def unpacked(rest: Floats, w: Floats, roots: Floats, diagonals: Floats) -> Floats:
    """B + noise as ``Solver.matrix`` has it, from kernels whose first point is the origin."""
    count, n = w.shape
    matrices = np.empty((count, n, n))
    for b in range(count):
        at_origin, halves, start = rest[b, 0], roots[b] + w[b] / 2.0, n + 1
        for i in range(n):
            source, target = rest[b, start : start + n - i], matrices[b, i, i:]
            own, half, ws, hs = w[b, i], halves[i], w[b, i:], halves[i:]
            matrices[b, i, :i] = 0.0
            for j in range(n - i):
                target[j] = source[j] - at_origin - (own * hs[j] + half * ws[j])
            target[0] += diagonals[b, i]
            start += n - i
    return matrices


@cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


@cache
def _whole(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))


_ONE, _MINUS_ONE = (ctypes.byref(ctypes.c_double(value)) for value in (1.0, -1.0))


def _addresses(stack: Floats) -> range:
    assert stack.flags.c_contiguous and stack.dtype == float
    return range(stack.ctypes.data, stack.ctypes.data + stack.nbytes, stack[0].nbytes)


def factorise(matrices: Floats, targets: Floats) -> np.ndarray:
    """Each matrix becomes Lᵀ, and each row t of its targets L⁻¹t. It says which succeeded."""
    potrf, trsm = _routine("lapack", "dpotrf", 5), _routine("blas", "dtrsm", 11)
    n, width, failures = _whole(matrices.shape[1]), _whole(targets.shape[1]), []
    failure = ctypes.c_int()
    for matrix, rows in zip(_addresses(matrices), _addresses(targets), strict=True):
        potrf(b"L", n, matrix, n, ctypes.byref(failure))
        trsm(b"L", b"L", b"N", b"N", n, width, _ONE, matrix, n, rows, n)
        failures.append(failure.value)
    return np.array(failures) == 0


def invert(factors: Floats) -> None:
    """Each Lᵀ becomes L⁻ᵀ."""
    for factor in _addresses(factors):
        _invert(factor, factors.shape[1], factors.shape[1])


def _invert(first: int, size: int, order: int) -> None:
    step = _whole(order)
    if size <= _LARGEST_INVERTED:
        unused = ctypes.byref(ctypes.c_int())
        _routine("lapack", "dtrtri", 6)(b"L", b"N", _whole(size), first, step, unused)
        return
    half, trmm = size // 16 * 8, _routine("blas", "dtrmm", 11)
    between, second = first + _DOUBLE * half, first + _DOUBLE * half * (order + 1)
    _invert(first, half, order)
    _invert(second, size - half, order)
    shape = _whole(size - half), _whole(half)
    trmm(b"R", b"L", b"N", b"N", *shape, _ONE, first, step, between, step)
    trmm(b"L", b"L", b"N", b"N", *shape, _MINUS_ONE, second, step, between, step)
