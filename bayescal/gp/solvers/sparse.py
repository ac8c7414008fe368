"""The GP through inducing variables, with the variational bound of Titsias (2009, equation 9).

B is replaced by ΦΦᵀ, of low rank, and the bound subtracts the variance that this misses. The level
and the groups' offsets are inducing variables too, so nothing of them is missed.
"""

import operator
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from bayescal.core.spectra import Floats, Ints
from bayescal.gp.kernels.base import Values
from bayescal.gp.pairs import Pairs
from bayescal.gp.solvers.base import (
    Factorisation,
    Gradient,
    InverseRows,
    Reduction,
    Scales,
    Sites,
    Solver,
    Training,
)
from bayescal.gp.solvers.conditional import Conditional

#: Added to the inducing inputs' kernel matrix, relative to the signal variance. It is in the PyMC
#: model too.
JITTER = 1e-12
# A larger fold is taken out of the moments, which is quicker than inverting its block of C⁻¹.
_MAX_INVERTED = 100


class Moments(NamedTuple):
    """Sums over rows, each weighted by its site's precision."""

    #: ΦᵀΦ (its lower triangle), Φᵀ[H y] and [H y]ᵀ[H y].
    inner: Floats
    cross: Floats
    whole: Floats
    #: The diagonal of B.
    variance: float


class Spectrum:
    """The moments in the eigenvectors of ΦᵀΦ, where each multiple of the noise costs little."""

    def __init__(self, moments: Moments, sites: Sites) -> None:
        sizes, axes = linalg.eigh(moments.inner, lower=True, driver="evd", check_finite=False)
        kept = sizes > 1e-15 * sizes[-1]
        self.eigenvalues, self.axes = sizes[kept], axes[:, kept]
        self.targets = self.axes.T @ moments.cross / np.sqrt(self.eigenvalues)[:, None]
        self.remainder = moments.whole - self.targets.T @ self.targets
        self.missed = max(moments.variance - float(moments.inner.trace()), 0.0)
        self.n, self.log_variances = len(sites.values), float(np.log(sites.variances).sum())

    def __call__(self, noise: Floats) -> tuple[Floats, Floats]:
        """A ``Reduction``, with the bound's trace term added to the log determinant."""
        log_determinant = np.log1p(self.eigenvalues / noise[:, None]).sum(axis=1)
        log_determinant += self.n * np.log(noise) + self.log_variances + self.missed / noise
        inside = self.targets.T / (self.eigenvalues + noise[:, None])[:, None] @ self.targets
        return log_determinant, inside + self.remainder / noise[:, None, None]


class SparseSolver(Solver):
    def __init__(self, training: Training, values: Values) -> None:
        super().__init__(training, values, JITTER * training.covariance.signal_variance(values))
        matrix = self.matrix()
        matrix[np.diag_indices(len(matrix))] += self.jitter
        factor = linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        self.inverse_factor = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]

    def rest(self, rows: slice | Ints) -> tuple[Floats, Floats]:
        """The kernel less its constant: of some inputs with the anchors, and with themselves."""
        cross, own = (self.training.covariance(self.values, p) for p in self.training.pairs(rows))
        return cross.rest, own.rest[:, 0]

    def features(self, kernel: Floats) -> tuple[Floats, Floats]:
        """Φᵀ and w, for the rows of a kernel with the anchors."""
        w = self.split.w(kernel[:, 0])
        # Only SciPy's BLAS here: alternating with NumPy's, the thread pools would contend.
        block = (kernel[:, 1:] - self.with_origin[1:]).T
        block = blas.dger(-1.0, self.split.root + self.w, w, a=block, overwrite_a=1)
        return blas.dtrmm(1.0, self.inverse_factor, block, lower=1, overwrite_b=1), w

    def moments(self, sites: Sites, blocks: Iterable[slice | Ints]) -> Moments:
        """One pass over the data."""
        size, n_targets = len(self.w), 3 + self.training.n_groups
        inner, cross = np.zeros((size, size), order="F"), np.zeros((size, n_targets))
        whole, variance = np.zeros((n_targets, n_targets)), 0.0
        for rows in blocks:
            kernel, diagonal = self.rest(rows)
            (phi, w), weight = self.features(kernel), sites.variances[rows] ** -0.5
            if (weight != 1.0).any():
                phi *= weight
            inner = blas.dsyrk(1.0, phi, beta=1.0, c=inner, lower=1, overwrite_c=1)
            targets = self.training.targets(w, sites, rows) * weight[:, None]
            cross += blas.dgemm(1.0, phi, targets)
            whole += targets.T @ targets
            variance += float(np.sum(self.split.own(diagonal, w) * weight**2))
        return Moments(inner, cross, whole, variance)

    def reduce(self, sites: Sites) -> Reduction:
        return Spectrum(self.moments(sites, self.training.blocks), sites)

    def factorise(self, sites: Sites, scales: Scales) -> Factorisation:
        return _Sparse(self, sites, scales, self.moments(sites, self.training.blocks))


class _Sparse(Factorisation):
    solver: SparseSolver

    def __init__(self, solver: SparseSolver, sites: Sites, scales: Scales, moments: Moments):
        self.moments, self.spectrum = moments, Spectrum(moments, sites)
        super().__init__(solver, sites, scales, *self.spectrum(scales.noise))

    @cached_property
    def conditional(self) -> Conditional:
        spectrum = self.spectrum
        axes = spectrum.axes * np.sqrt(spectrum.eigenvalues)
        vectors = blas.dtrmm(1.0, self.solver.inverse_factor, axes, lower=1, trans_a=1)
        inverse = 1.0 / (spectrum.eigenvalues + self.scales.noise[:, None])
        return self._conditional(vectors, inverse, spectrum.targets)

    def _inverse_rows(self, rows: slice | Ints) -> InverseRows:
        solver, conditional, eigenvalues = self.solver, self.conditional, self.spectrum.eigenvalues
        kernel, diagonal = solver.rest(rows)
        projected, w = conditional.project(kernel), solver.split.w(kernel[:, 0])
        variances, multiples = self.sites.variances[rows], self.scales.noise[:, None]
        precision = 1.0 / (multiples * variances)
        residuals = solver.training.targets(w, self.sites, rows) - conditional.solve(projected)
        missed = solver.split.own(diagonal, w) - np.square(projected) @ (1.0 / eigenvalues)
        return InverseRows(
            precision,
            projected / variances[:, None],
            -conditional.inverse / eigenvalues / multiples,
            residuals * precision[..., None],
            np.maximum(missed, 0.0),
        )

    def _without(self, folds: Ints) -> tuple[Floats, Floats]:
        if folds.shape[1] <= _MAX_INVERTED:
            return super()._without(folds)
        solver, groups, parts = self.solver, self.solver.training.groups, []
        for rows in folds:
            blocks = np.array_split(rows, len(rows) // 1024 + 1)
            own = solver.moments(self.sites, blocks)
            others = Moments(*map(operator.sub, self.moments, own, strict=True))
            conditional = _Sparse(solver, self.sites, self.scales, others).conditional
            for block in blocks:
                codes = None if groups is None else groups[block]
                parts.append(conditional.predict(*solver.rest(block), codes))
        mean, variance = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return mean, variance

    def _weights(self) -> tuple[Floats, Floats]:
        """The posterior mean and covariance of the coefficients of [Φ H]."""
        spectrum, trend = self.spectrum, self.trend
        shrunk = spectrum.axes * (spectrum.eigenvalues / (spectrum.eigenvalues + 1.0))
        own = np.eye(len(shrunk)) - shrunk @ spectrum.axes.T
        fitted = shrunk @ (spectrum.targets / np.sqrt(spectrum.eigenvalues)[:, None])
        with_trend = np.vstack([-fitted[:, :-1], np.eye(len(trend.mean[0, 0]))])
        covariance = with_trend @ trend.covariance[0, 0] @ with_trend.T
        covariance[: len(own), : len(own)] += own
        mean = with_trend @ trend.mean[0, 0]
        mean[: len(own)] += fitted[:, -1]
        return mean, covariance

    def gradient(self, directions: Callable[[Floats, slice], Floats]) -> Gradient:
        """With P = K_fu K_uu⁻¹, the bound's kernel changes by dK_fu Pᵀ + P dK_uf − P dK_uu Pᵀ."""
        solver, training, layout = self.solver, self.solver.training, self.solver.training.layout
        m, (mean, covariance) = len(solver.w), self._weights()
        # From the coefficients of [Φ H] to K_uu⁻¹ times the inducing variables.
        dual = np.zeros((len(mean), m + 1))
        dual[:m, 1:] = solver.inverse_factor
        dual[:m, 0] = -solver.inverse_factor @ (1.0 + solver.w / solver.split.root)
        dual[m + 1, 0] = 1.0 / solver.split.root
        alpha_u, spread = mean @ dual, covariance @ dual
        among = training.covariance(solver.values, Pairs(training.anchors, training.anchors))
        constant = layout.stacked(among.constant_gradient)
        jitter = {name: 2.0 * JITTER * solver.values[name] ** 2 for name in among.constant_gradient}

        def total(kernel, weights: Floats) -> Floats:  # type: ignore[no-untyped-def]
            sums = layout.stacked(kernel.row_sums(weights), len(weights))
            return sums.sum(axis=1) + constant * weights.sum()

        def through_inducing(weights: Floats) -> Floats:
            return total(among, weights) + layout.stacked(jitter) * weights.trace()

        u_inducing = layout.stacked(among.row_sums(alpha_u), m + 1)
        u_inducing += constant[:, None] * alpha_u.sum()
        fit, penalty = np.zeros((2, layout.size))
        fit_weights, penalty_weights = np.zeros((2, m + 1, m + 1))
        squares, shared = np.zeros((layout.size,) * 2), np.zeros((layout.size, len(mean)))
        by_variance = []
        for rows in training.blocks:
            cross, own = (training.covariance(solver.values, p) for p in training.pairs(rows))
            phi, w = solver.features(cross.rest)
            basis = np.hstack([phi.T, training.targets(w, self.sites, rows)[:, :-1]])
            precision = 1.0 / self.sites.variances[rows, None]
            alpha = (self.sites.values[rows] - basis @ mean) * precision[:, 0]
            interpolation = phi.T @ dual[:m]
            interpolation[:, 0] += 1.0 + w / solver.split.root
            weights = np.outer(alpha, alpha_u) - precision * (basis @ spread)
            weighted = precision * interpolation
            fit += total(cross, weights)
            penalty += total(own, precision) / 2.0 - total(cross, weighted)
            fit_weights += interpolation.T @ weights
            penalty_weights += interpolation.T @ weighted
            missed = solver.split.own(own.rest[:, 0], w) - np.square(phi).sum(axis=0)
            doubt = np.vecdot(basis @ covariance, basis) + missed
            by_variance.append((alpha**2 - precision[:, 0] + doubt * precision[:, 0] ** 2) / 2.0)
            u = u_inducing @ interpolation.T + directions(alpha, rows)
            squares += (u * precision.T) @ u.T
            shared += (u * precision.T) @ basis
        fit -= through_inducing(fit_weights) / 2.0
        penalty += through_inducing(penalty_weights) / 2.0
        information = (squares - shared @ covariance @ shared.T) / 2.0
        # The trace term is about a power of each parameter, which gives it this curvature.
        steepness = penalty.copy()
        steepness[layout["noise_sd"]] = -self.spectrum.missed
        information += np.outer(steepness, steepness) / max(self.spectrum.missed / 2.0, 1e-2)
        return Gradient(fit - penalty, np.concatenate(by_variance), information)
