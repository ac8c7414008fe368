"""The exact GP (Rasmussen and Williams, algorithm 2.1)."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from bayescal.core.spectra import Floats, Ints
from bayescal.gp.solvers.base import (
    Factorisation,
    Gradient,
    InverseRows,
    Reduction,
    Scales,
    Sites,
    Solver,
)
from bayescal.gp.solvers.conditional import Conditional

_EPSILON = float(np.finfo(float).eps)


class ExactSolver(Solver):
    def reduce(self, sites: Sites) -> Reduction:
        matrix, weight = self.whitened(sites)
        targets = self.training.targets(self.w, sites) * weight[:, None]
        # Tridiagonal form serves as well as eigenvectors here, at a third of the cost.
        work = 64 * len(matrix)
        reflectors, diagonal, off, tau, _ = lapack.dsytrd(
            matrix, lower=1, lwork=work, overwrite_a=1
        )
        work = 64 * max(len(matrix), targets.shape[1])
        targets[1:] = lapack.dormqr("L", "T", reflectors[1:, :-1], tau, targets[1:], work)[0]
        return partial(_tridiagonal, diagonal, off, targets, float(np.log(sites.variances).sum()))

    def factorise(self, sites: Sites, scales: Scales) -> Factorisation:
        return (_Cholesky if len(scales.noise) == 1 else _Eigenvectors)(self, sites, scales)

    def whitened(self, sites: Sites) -> tuple[Floats, Floats]:
        """B in units in which every site has unit variance, and the factors that give those."""
        matrix, weight = self.matrix(), sites.variances**-0.5
        if (weight != 1.0).any():
            matrix *= weight
            matrix *= weight[:, None]
        return matrix, weight


def _tridiagonal(
    diagonal: Floats, off: Floats, targets: Floats, log_variances: float, noise: Floats
) -> tuple[Floats, Floats]:
    log_determinants, grams = [], []
    for shift in noise:
        while True:
            pivots, _, solved, failed = lapack.dptsv(diagonal + shift, off, targets)
            if not failed:
                break
            shift = _raised(shift, float(np.abs(diagonal).max()))
        log_determinants.append(np.log(pivots).sum() + log_variances)
        grams.append(targets.T @ solved)
    return np.array(log_determinants), np.array(grams)


def _raised(shift: float, size: float) -> float:
    """A larger shift, for when rounding has left B with an eigenvalue below minus the noise."""
    if not shift < 1e3 * size + 1e-290:
        raise np.linalg.LinAlgError("the covariance matrix is not finite")
    return 4.0 * shift + _EPSILON * size + 1e-300


class _Exact(Factorisation):
    vectors: Floats
    inverse: Floats
    targets: Floats

    @cached_property
    def conditional(self) -> Conditional:
        return self._conditional(self.vectors, self.inverse, self.targets)

    def _inverse_rows(self, rows: slice | Ints) -> InverseRows:
        vectors = self.vectors[rows]
        solved = np.tensordot(vectors, self.inverse.T[:, :, None] * self.targets[:, None], 1)
        zeros = np.zeros((len(self.inverse), len(vectors)))
        return InverseRows(zeros, vectors, self.inverse, solved.transpose(1, 0, 2), zeros[0])


class _Eigenvectors(_Exact):
    def __init__(self, solver: ExactSolver, sites: Sites, scales: Scales) -> None:
        matrix, weight = solver.whitened(sites)
        eigenvalues, self.vectors = linalg.eigh(
            matrix, lower=True, driver="evd", overwrite_a=True, check_finite=False
        )
        self.vectors *= weight[:, None]
        self.inverse = 1.0 / (np.maximum(eigenvalues, 0.0) + scales.noise[:, None])
        self.targets = self.vectors.T @ solver.training.targets(solver.w, sites)
        log_determinant = np.log(sites.variances).sum() - np.log(self.inverse).sum(axis=1)
        gram = (self.targets.T * self.inverse[:, None]) @ self.targets
        super().__init__(solver, sites, scales, log_determinant, gram)


class _Cholesky(_Exact):
    def __init__(self, solver: ExactSolver, sites: Sites, scales: Scales) -> None:
        diagonal, extra = scales.noise[0] * sites.variances, 0.0
        while True:
            matrix = solver.matrix()
            matrix.T.reshape(-1)[:: len(matrix) + 1] += diagonal + extra
            self.factor, failed = lapack.dpotrf(matrix, lower=1, clean=1, overwrite_a=1)
            if not failed:
                break
            extra = _raised(extra, float(np.abs(solver.kernel.rest).max()))
        self.inverse = np.ones((1, len(matrix)))
        targets = solver.training.targets(solver.w, sites)
        self.targets = lapack.dtrtrs(self.factor, targets, lower=1)[0]
        log_determinant = 2.0 * np.log(self.factor.diagonal()).sum(keepdims=True)
        gram = (self.targets.T @ self.targets)[None]
        super().__init__(solver, sites, scales, log_determinant, gram)

    @cached_property
    def vectors(self) -> Floats:  # type: ignore[override]
        return lapack.dtrtri(self.factor, lower=1)[0].T

    def gradient(self, directions: Callable[[Floats, slice], Floats]) -> Gradient:
        kernel, layout, trend = self.solver.kernel, self.solver.training.layout, self.trend
        solved = self.vectors @ self.targets
        basis, n = solved[:, :-1], len(solved)
        alpha = solved[:, -1] - basis @ trend.mean[0, 0]
        spread = basis @ trend.covariance[0, 0]
        # The lower triangle of C⁻¹, with half its diagonal, gives half of each symmetric sum.
        half = lapack.dlauum(self.vectors.T, lower=1)[0]
        half = blas.dsyr2k(-0.5, spread, basis, beta=1.0, c=half, lower=1, overwrite_c=1)
        diagonal = half.diagonal().copy()
        np.fill_diagonal(half, diagonal / 2.0)
        traces = 2.0 * layout.stacked(kernel.row_sums(half.T), n).sum(axis=1)
        u = layout.stacked(kernel.row_sums(alpha), n)
        # Summing C⁻¹ and α would cancel, but the trend has both sums to full precision.
        level, variance = (part.item() for part in trend.level)
        precision = 1.0 / (variance + self.scales.level)
        constant = layout.stacked(kernel.constant_gradient)
        gradient = u @ alpha - traces + constant * ((level * precision) ** 2 - precision)
        u += (constant * level * precision)[:, None] + directions(alpha, slice(None))
        whitened = u @ self.vectors
        information = whitened @ whitened.T - (u @ spread) @ (u @ basis).T
        return Gradient(gradient / 2.0, (alpha**2 - diagonal) / 2.0, information / 2.0)
