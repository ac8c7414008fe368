"""The exact GP at many ``theta`` at once, for work that each draw needs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats, Ints
from bayescal.core.threads import one_blas_thread
from bayescal.gp.process import GaussianProcess
from bayescal.gp.solution import Solution
from bayescal.gp.solvers import triangles
from bayescal.gp.solvers.base import Factorisation, InverseRows, Scales, Sites, Training
from bayescal.gp.solvers.trend import Split, basis_functions

# A stack has about this many elements in its triangles, so that it stays in the cache.
_ELEMENTS = 140_000
# Smaller matrices leave threads waiting for the GIL.
_SMALLEST_THREADED, _MOST_THREADS = 100, 4
# Beyond this many elements, the distances within each band are not worth keeping.
_MOST_KEPT = 3e7


class _Origins(NamedTuple):
    """What a factorisation needs to know of its solver."""

    training: Training
    split: Split


class _Stack(Factorisation):
    """The grid's first axis is that of ``theta``. It gives likelihoods and leave-out terms."""

    def __init__(
        self, process: GaussianProcess, pairs: triangles.TrianglePairs, theta: Floats, sites: Sites
    ) -> None:
        n, count, values = len(process), len(theta), process.values(theta[:, None])
        kernel = process.covariance(values, pairs)
        rest = kernel.rest
        roots = np.sqrt(kernel.constant + rest[:, :1])
        w = (rest[:, 1 : n + 1] - rest[:, :1]) / np.where(roots > 0, roots, np.inf)
        self._factors = triangles.unpacked(rest, w, roots[:, 0], sites.variances)
        self._targets = np.empty((count, 3 + len(process.group_levels), n))
        basis = basis_functions(w[0], process.group_codes, len(process.group_levels))
        self._targets[:, :-1], self._targets[:, 1], self._targets[:, -1] = basis.T, w, sites.values
        if not triangles.factorise(self._factors, self._targets).all():
            raise np.linalg.LinAlgError("rounding has left a matrix that is not positive definite")
        between = np.broadcast_to(values.get("group_sd", 0.0) ** 2, (count, 1))
        super().__init__(
            _Origins(process.training, Split(rest[:, :1], roots)),  # type: ignore[arg-type]
            Sites(sites.values[:, None], sites.variances[:, None]),
            Scales(np.ones(1), between, process.level_sd**2),
            2.0 * np.log(self._factors.diagonal(0, 1, 2)).sum(axis=1),
            self._targets @ self._targets.mT,
        )

    @cached_property
    def _vectors(self) -> Floats:
        triangles.invert(self._factors)
        return self._factors

    def _inverse_rows(self, rows: slice | Ints) -> InverseRows:
        vectors = self._vectors[:, rows]
        zeros, ones = np.zeros(vectors.shape[:2]), np.ones(self._factors.shape[:2])
        return InverseRows(zeros, vectors, ones, vectors @ self._targets.mT, zeros[0])


class Stacks:
    """Factorisations at many ``theta``, on several threads."""

    def __init__(self, process: GaussianProcess) -> None:
        self._process, n = process, len(process)
        self._pairs = triangles.TrianglePairs(process.anchors, process.anchors)
        bands = sum(process.covariance.sizes.values())
        self._stackable = process.inducing is None and bands * n**2 / 2 <= _MOST_KEPT
        self._size = int(np.clip(2 * _ELEMENTS // n**2, 1 + bands // 4, 256))

    def log_likelihoods(self, theta: Floats) -> Floats:
        """For Gaussian noise."""
        return self._each(lambda each: each.log_likelihood[:, 0], theta, None, "Checking")

    def left_out(self, theta: Floats, folds: Ints | None, sites: Sites | None) -> Floats:
        """(row of ``theta``, mean or variance, sample). ``sites`` has a row for each too."""

        def moments(each: Factorisation) -> Floats:
            return np.concatenate(each.leave_out(folds), axis=1)

        return self._each(moments, theta, sites, "Leaving out")

    def _each(
        self, work: Callable[[Factorisation], Floats], theta: Floats, sites: Sites | None, what: str
    ) -> Floats:
        process = self._process
        if sites is None:
            unknown = process.unknown_variance(process.values(theta[:, None]))
            shape = len(theta), len(process)
            sites = Sites(
                *(
                    np.broadcast_to(v, shape)
                    for v in (process.tamed_y, process.noise.variances(unknown))
                )
            )

        def some(start: int) -> Floats:
            rows = slice(start, start + self._size)
            own = Sites(*(part[rows].copy() for part in sites))
            with np.errstate(all="ignore"):
                if self._stackable:
                    with suppress(np.linalg.LinAlgError):
                        return work(_Stack(process, self._pairs, theta[rows], own))
                singles = zip(theta[rows], zip(*own, strict=True), strict=True)
                solutions = (Solution(process, at, Sites(*s), sweeps=0) for at, s in singles)
                return np.concatenate([work(each.factorisation) for each in solutions])

        starts = range(self._size, len(theta), self._size)
        threads = 1 if len(process) < _SMALLEST_THREADED else min(cpu_count(), _MOST_THREADS)
        with one_blas_thread:
            first = some(0)  # it fills the caches that the threads share
            pool = ThreadPoolExecutor(threads)
            try:
                return np.concatenate([first, *progress(pool.map(some, starts), what, len(starts))])
            finally:
                pool.shutdown(cancel_futures=True)
