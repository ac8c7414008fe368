"""Coordinates in which a posterior with several arms or modes is close to one standard normal.

A mixture of normals is fitted to the posterior p, and each normal gives a chart z = mean + root u.
With r(z) for that normal's share of the mixture, NUTS samples the sum over the charts of
|root| r(z) p(z) as the density of u. A chart is then drawn in proportion to its term, and its z has
the density p exactly, however poor the mixture is. So every draw may be in another arm. This is the
Warp-U transformation of Wang, Jones and Meng (2022), Statistical Science 37, 90-107.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from bayescal.core.spectra import Floats, Ints

# Each chart costs NUTS an evaluation, and needs draws enough to show its covariance.
_MOST_CHARTS, _CHARTS_TIMES_PARAMETERS = 8, 60
# The variance that every normal has at least, relative to that of all the draws.
_LEAST_VARIANCE = 3e-3
_PROPOSALS, _KEPT, _WIDENING = 8000, 2500, 1.15


class Charts(NamedTuple):
    #: The log of the mixture's term at each normal's mean, up to a constant.
    log_heights: Floats
    means: Floats
    #: Lower triangular.
    roots: Floats
    precisions: Floats

    @classmethod
    def plain(cls, size: int) -> Self:
        """One chart, in which ``u`` is ``z``."""
        return cls(np.zeros(1), np.zeros((1, size)), np.eye(size)[None], np.eye(size)[None])

    @classmethod
    def around(cls, z: Floats, rng: np.random.Generator) -> Self:
        from sklearn.mixture import GaussianMixture

        size, centre = z.shape[1], z.mean(axis=0)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(z.T)) + 1e-12 * np.eye(size))
        mixture = GaussianMixture(
            int(np.clip(_CHARTS_TIMES_PARAMETERS // size, 1, min(_MOST_CHARTS, 2 * size))),
            tol=2e-3 * size,
            reg_covar=_LEAST_VARIANCE,
            max_iter=1000,
            init_params="k-means++",
            random_state=int(rng.integers(2**31)),
        ).fit(np.linalg.solve(root, (z - centre).T).T)
        # A normal on a handful of draws is far too narrow.
        kept = mixture.weights_ * len(z) >= min(3 * size, len(z) * mixture.weights_.max())
        covariances = root @ mixture.covariances_[kept] @ root.T
        return cls(
            np.log(mixture.weights_[kept]) - np.linalg.slogdet(covariances)[1] / 2.0,
            centre + mixture.means_[kept] @ root.T,
            np.linalg.cholesky(covariances),
            np.linalg.inv(covariances),
        )

    def points(self, u: Floats, chosen: Ints) -> Floats:
        """The ``z`` of each ``u`` in its chosen chart."""
        each = self.means + np.tensordot(u, self.roots, (-1, 2))
        return np.take_along_axis(each, chosen[..., None], axis=-2)

    def improved(self, log_density: Callable[[Floats], Floats], rng: np.random.Generator) -> Self:
        """Fitted again to importance-weighted draws from the mixture, if those weights are tame."""
        masses = softmax(self.log_heights + np.linalg.slogdet(self.roots)[1])
        # A small arm gets more than its share of draws, in case it is larger than it seemed.
        shares = (masses + 1.0 / len(masses)) / 2.0
        size = self.means.shape[1]
        u = _WIDENING * rng.standard_normal((_PROPOSALS, size))
        z = self.points(u, rng.choice(len(shares), (_PROPOSALS, 1), p=shares))[:, 0]
        gaps = z - self.means[:, None]
        logs = (self.log_heights + np.log(shares / masses))[:, None]
        logs = logs - np.vecdot(gaps @ self.precisions, gaps) / (2.0 * _WIDENING**2)
        weights = np.minimum(softmax(log_density(z) - logsumexp(logs, axis=0)), 4.0 / _KEPT)
        if weights.sum() < 0.6:
            return self
        return self.around(z[systematic(weights, _KEPT, rng)], rng)


def systematic(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """``count`` positions along the last axis, in order, each as often as its weight has it."""
    edges = np.cumsum(weights, axis=-1)
    edges *= count / edges[..., -1:]
    passed = np.minimum(np.floor(edges + rng.random((*edges.shape[:-1], 1))), count)
    passed[..., -1] = count
    copies = np.diff(passed, axis=-1, prepend=0).astype(int)
    positions = np.broadcast_to(np.arange(weights.shape[-1]), weights.shape)
    return np.repeat(positions.ravel(), copies.ravel()).reshape(*weights.shape[:-1], count)
