"""What the exact and the sparse solver share. Equations are Rasmussen and Williams'."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from bayescal.core.folds import fold_rows, stacked_by_size
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.covariance import Covariance, KernelMatrix
from bayescal.gp.kernels.base import Values
from bayescal.gp.layout import Layout
from bayescal.gp.pairs import OwnPairs, Pairs, Points
from bayescal.gp.solvers.conditional import Conditional
from bayescal.gp.solvers.trend import Split, Trend, basis_functions, log_likelihood

_BLOCK = 1024
_MAX_KEPT_DISTANCES = 110_000_000


class Sites(NamedTuple):
    """Gaussian observations of the function: the references themselves, or stand-ins for them."""

    values: Floats
    variances: Floats


class Scales(NamedTuple):
    """A grid of variances that one factorisation serves."""

    #: Multiples of the sites' variances.
    noise: Floats
    #: The variance between groups, as (multiple, value).
    groups: Floats
    level: float


class Gradient(NamedTuple):
    #: Of the log likelihood, through the kernel only (equation 5.9).
    kernel: Floats
    #: Of the log likelihood, by each site's variance.
    variances: Floats
    #: ½ uⱼᵀC⁻¹uₖ with uⱼ = (∂C/∂θⱼ)α: the average information of REML.
    information: Floats


class InverseRows(NamedTuple):
    """Among some rows, (B + noise)⁻¹ is diag(diagonal) + vectors diag(weights) vectorsᵀ."""

    diagonal: Floats
    #: One matrix for all noise levels, or one for each with weights of one.
    vectors: Floats
    weights: Floats
    #: Those rows of (B + noise)⁻¹[H y].
    solved: Floats
    #: Their prior variance that the solver leaves out.
    missed: Floats

    def own(self) -> Floats:
        """The diagonal of the whole, as (noise level, row)."""
        if self.vectors.ndim == 3:
            return self.diagonal + np.vecdot(self.vectors, self.vectors)
        return self.diagonal + self.weights @ np.square(self.vectors).T


#: From multiples of the noise to log|B + noise| and [H y]ᵀ(B + noise)⁻¹[H y].
type Reduction = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True, eq=False)
class Training:
    """The training inputs, with the pairs that every evaluation of the kernel uses again."""

    covariance: Covariance
    layout: Layout
    points: Points
    anchors: Points
    groups: Ints | None
    n_groups: int

    @cached_property
    def among_anchors(self) -> Pairs:
        """The anchors after the origin."""
        others = self.anchors[1:]
        return Pairs(others, others)

    @cached_property
    def with_origin(self) -> Pairs:
        return Pairs(self.anchors, self.covariance.origin)

    @cached_property
    def blocks(self) -> list[slice]:
        n = len(self.points)
        return [slice(start, min(start + _BLOCK, n)) for start in range(0, n, _BLOCK)]

    @cached_property
    def _kept(self) -> dict[int, tuple[Pairs, Pairs]]:
        return {}

    def pairs(self, rows: slice | Ints) -> tuple[Pairs, Pairs]:
        """Some inputs with the anchors, and with themselves. Blocks are kept if they all fit."""
        if isinstance(rows, slice) and rows.start in self._kept:
            return self._kept[rows.start]
        points = self.points[rows]
        both = Pairs(points, self.anchors), OwnPairs(points, points)
        size = len(self.points) * len(self.anchors) * len(self.covariance.factors)
        if isinstance(rows, slice) and size <= _MAX_KEPT_DISTANCES:
            self._kept[rows.start] = both
        return both

    def targets(self, w: Floats, sites: Sites, rows: slice | Ints = slice(None)) -> Floats:
        """[H y] for some rows."""
        groups = None if self.groups is None else self.groups[rows]
        return np.column_stack([basis_functions(w, groups, self.n_groups), sites.values[rows]])


class Solver:
    """The kernel among the anchors at one setting of its parameters, ready to be factorised."""

    def __init__(self, training: Training, values: Values, jitter: float = 0.0) -> None:
        self.training, self.values, self.jitter = training, values, jitter
        self.kernel: KernelMatrix = training.covariance(values, training.among_anchors)
        self.with_origin = training.covariance(values, training.with_origin).rest[:, 0]
        at_origin = float(self.with_origin[0]) + jitter
        self.split = Split(at_origin, float(np.sqrt(self.kernel.constant + at_origin)))
        self.w = self.split.w(self.with_origin[1:])

    def matrix(self) -> Floats:
        """A new B for the anchors after the origin: its lower triangle, in Fortran order."""
        matrix = (self.kernel.rest - self.split.at_origin).T
        halves = self.split.root + self.w / 2.0
        return blas.dsyr2(-1.0, self.w, halves, lower=1, a=matrix, overwrite_a=1)

    def reduce(self, sites: Sites) -> Reduction:
        """One factorisation, after which each multiple of the noise costs little."""
        raise NotImplementedError

    def factorise(self, sites: Sites, scales: Scales) -> Factorisation:
        raise NotImplementedError


class Factorisation:
    """The GP given Gaussian observations, of covariance C. Results lead with the grid's axes."""

    def __init__(
        self, solver: Solver, sites: Sites, scales: Scales, log_determinant: Floats, gram: Floats
    ) -> None:
        self.solver, self.sites, self.scales = solver, sites, scales
        self.trend = Trend(gram, solver.split.root, scales.groups, scales.level)
        self._log_determinant = log_determinant

    @cached_property
    def log_likelihood(self) -> Floats:
        summaries = self.trend.summaries(self._log_determinant)
        return log_likelihood(self.sites.values.shape[-1], summaries, self.scales.level)

    @property
    def conditional(self) -> Conditional:
        raise NotImplementedError

    def gradient(self, directions: Callable[[Floats, slice], Floats]) -> Gradient:
        """For a grid of one point. ``directions`` gives the part of u that is not the kernel's,
        as (parameter, row), from some rows of α = C⁻¹y.
        """
        raise NotImplementedError

    def _inverse_rows(self, rows: slice | Ints) -> InverseRows:
        raise NotImplementedError

    def _conditional(self, vectors: Floats, inverse: Floats, targets: Floats) -> Conditional:
        solver, split = self.solver, self.solver.split
        through_origin = -(1.0 + solver.w * split.inverse_root) @ vectors
        shift = solver.with_origin[1:] @ vectors + split.at_origin * through_origin
        projection = np.vstack([through_origin, vectors])
        return Conditional(solver.values, split, projection, shift, inverse, targets, self.trend)

    def leave_one_out(self, n_blocks: int | None = None) -> tuple[Floats, Floats]:
        """The function's mean and variance at each input given the others (equation 5.12).

        With ``n_blocks``, only for the first thousands of rows.
        """
        parts = [self._without_each(rows) for rows in self.solver.training.blocks[:n_blocks]]
        mean, variance = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return mean, variance

    def _without_each(self, rows: slice) -> tuple[Floats, Floats]:
        inverse = self._inverse_rows(rows)
        diagonal = inverse.own()[:, None]
        fitted, explained = self.trend.moments(inverse.solved[..., :-1])
        # Its inverse is a conditional variance, which is finite whatever the rounding.
        precision = np.maximum(diagonal - explained, 1e-16 * diagonal)
        residual = (inverse.solved[:, None, :, -1] - fitted) / precision
        return self._of_function(rows, residual, 1.0 / precision, inverse.missed)

    def leave_out(self, folds: Ints | None) -> tuple[Floats, Floats]:
        """As :meth:`leave_one_out`, but the rows of each fold are left out together."""
        if folds is None:
            return self.leave_one_out()
        mean, variance = np.empty((2, *self.scales.groups.shape, len(folds)))
        for same_size in stacked_by_size(fold_rows(folds)):
            for rows in np.array_split(
                same_size, min(same_size.size // _BLOCK + 1, len(same_size))
            ):
                mean[..., rows.ravel()], variance[..., rows.ravel()] = self._without(rows)
        return mean, variance

    def _without(self, folds: Ints) -> tuple[Floats, Floats]:
        """For (fold, row): the residuals are ([C⁻¹]_BB)⁻¹α_B, with covariance ([C⁻¹]_BB)⁻¹."""
        rows, size = folds.ravel(), folds.shape[1]
        inverse = self._inverse_rows(rows)
        each = np.broadcast_to(inverse.vectors, (len(inverse.weights), *inverse.vectors.shape[-2:]))
        residual, variance = np.empty((2, *self.scales.groups.shape, len(rows)))
        for level, weights in enumerate(inverse.weights):
            vectors = each[level].reshape(*folds.shape, -1)
            block = (vectors * weights) @ vectors.mT
            block += inverse.diagonal[level].reshape(*folds.shape, 1) * np.eye(size)
            solved = inverse.solved[level].reshape(*folds.shape, -1)
            basis, trend = solved[..., :-1], self.trend
            covariance = np.linalg.inv(block - basis @ trend.covariance[level, :, None] @ basis.mT)
            alpha = solved[..., -1:] - basis @ trend.mean[level, :, None, :, None]
            residual[level] = (covariance @ alpha).reshape(-1, len(rows))
            variance[level] = np.abs(covariance.diagonal(0, -2, -1)).reshape(-1, len(rows))
        return self._of_function(rows, residual, variance, inverse.missed)

    def _of_function(
        self, rows: slice | Ints, residual: Floats, variance: Floats, missed: Floats
    ) -> tuple[Floats, Floats]:
        noise = self.scales.noise[:, None, None] * self.sites.variances[..., rows]
        return self.sites.values[..., rows] - residual, np.maximum(variance - noise, 0.0) + missed
