"""The marginal likelihood of the user's GP, and its leave-out terms.

Equations are those of Rasmussen and Williams (2006).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.linalg import blas, lapack

from bayescal.core.spectra import Floats, Ints

if TYPE_CHECKING:
    from bayescal.models.custom.graphs import Graphs


@dataclass(frozen=True, eq=False)
class Conditioned:
    """The GP at one value of its parameters, given the calibration's references."""

    #: L, where L Lᵀ is the references' covariance.
    factor: Floats
    #: The covariance's inverse times the references less their prior mean.
    weights: Floats
    log_likelihood: float
    log_prior: float

    @classmethod
    def at(cls, graphs: Graphs, z: Floats) -> Self:
        """Raises ``LinAlgError`` where the covariance is not positive definite."""
        mean, signal, noise, log_prior = graphs.calibration(z)
        factor, failed = lapack.dpotrf((signal + noise).T, lower=True, overwrite_a=True)
        log_root = np.nan if failed else np.log(np.diag(factor)).sum()
        if not np.isfinite(log_root + mean.sum()):
            raise np.linalg.LinAlgError("the covariance is not finite and positive definite")
        centred = graphs.definition.y - mean
        weights = lapack.dpotrs(factor, centred, lower=True)[0]
        value = -0.5 * (centred @ weights + len(mean) * np.log(2 * np.pi)) - log_root  # eq. 2.30
        return cls(factor, weights, float(value), float(log_prior))

    def whitened(self, columns: Floats) -> Floats:
        return blas.dtrsm(1.0, self.factor, columns, lower=True)

    def precision(self) -> Floats:
        lower = lapack.dpotri(self.factor, lower=True)[0]
        return lower + np.tril(lower, -1).T

    def leave_out(self, blocks: list[Ints]) -> tuple[Floats, Floats]:
        """Each reference less its mean given the other blocks, and the sd of that (eq. 5.12).

        Blocks of one size come together, as an array of (block, row in the block).
        """
        residual, variance = np.empty((2, len(self.weights)))
        whitener = lapack.dtrtri(self.factor, lower=True)[0]
        for rows in blocks:
            columns = whitener.T[rows]
            if rows.shape[1] == 1:
                covariance = 1 / np.vecdot(columns, columns)[..., None]
            else:
                covariance = np.linalg.inv(columns @ columns.mT)
            residual[rows] = np.vecdot(covariance, self.weights[rows][:, None])
            variance[rows] = np.diagonal(covariance, axis1=1, axis2=2)
        return residual, np.sqrt(variance)


def log_density(graphs: Graphs, z: Floats) -> float:
    """As :func:`log_posterior`, without the gradient."""
    try:
        fit = Conditioned.at(graphs, z)
    except np.linalg.LinAlgError:
        return -np.inf
    return fit.log_likelihood + fit.log_prior


def log_posterior(graphs: Graphs, z: Floats) -> tuple[float, Floats]:
    """The density of ``z``, up to a constant, and its gradient (eq. 5.9)."""
    try:
        fit = Conditioned.at(graphs, z)
    except np.linalg.LinAlgError:
        return -np.inf, np.zeros(len(z))
    slope = np.outer(fit.weights, fit.weights / 2) - fit.precision() / 2
    gradient = graphs.gradient(z, fit.weights, slope)[0]
    value = fit.log_likelihood + fit.log_prior
    return (value, gradient) if np.isfinite(value + gradient.sum()) else (-np.inf, np.zeros(len(z)))
