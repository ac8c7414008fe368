"""The part of a GP that is a few basis functions (Rasmussen and Williams, section 2.7).

A kernel that is nearly constant has an ill-conditioned matrix. So the function is split at the
origin: f(x) = (r + w(x)) a + g(x), where r² is the prior variance at the origin, a is standard
normal, and g, whose covariance B is small, is zero there. With the level β and the groups' offsets,
the basis functions are H = [1, w, group indicators], and the coefficient of 1 is β + r a.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints

_EPSILON = float(np.finfo(float).eps)
_LOG_2PI = float(np.log(2 * np.pi))


@stored("gp_split", "at_origin root")
@dataclass(frozen=True)
class Split:
    #: The kernel at the origin, less its constant.
    at_origin: float
    #: r.
    root: float

    @property
    def inverse_root(self) -> float:
        return 1.0 / self.root if self.root else 0.0

    def w(self, with_origin: Floats) -> Floats:
        """From the kernel, less its constant, between points and the origin."""
        return (with_origin - self.at_origin) * self.inverse_root

    def own(self, diagonal: Floats, w: Floats) -> Floats:
        """The diagonal of B, from the kernel's less its constant."""
        return diagonal - self.at_origin - w * (2.0 * self.root + w)


def basis_functions(w: Floats, groups: Ints | None, n_groups: int) -> Floats:
    """H. A row of a group that was not seen has no indicator."""
    basis = np.zeros((len(w), 2 + n_groups))
    basis[:, 0], basis[:, 1] = 1.0, w
    if groups is not None:
        basis[:, 2:] = groups[:, None] == np.arange(n_groups)
    return basis


@stored("gp_trend", "gram root group_variances level_variance")
@dataclass(frozen=True, eq=False)
class Trend:
    """The coefficients' posterior, for a grid of noise levels and group variances at once.

    It is found for a flat prior on the level (equation 2.42), and the level's normal prior then
    counts as one more observation. Results have the axes (noise level, group variance) first.
    """

    #: [H y]ᵀ(B + noise)⁻¹[H y], for each noise level.
    gram: Floats
    root: float
    group_variances: Floats
    level_variance: float

    @property
    def n_groups(self) -> int:
        return self.gram.shape[-1] - 3

    @cached_property
    def _flat(self) -> tuple[Floats, Floats, Floats]:
        size = self.gram.shape[-1] - 1
        prior = np.zeros((*self.group_variances.shape, size))
        prior[..., 1] = 1.0
        if self.n_groups:
            prior[..., 2:] = 1.0 / self.group_variances[..., None]
        precision = self.gram[:, None, :-1, :-1] + prior[..., None] * np.eye(size)
        mean = np.linalg.solve(precision, self.gram[:, None, :-1, -1:])[..., 0]
        return precision, mean, np.linalg.inv(precision)

    @cached_property
    def _with_level(self) -> Floats:
        """The coefficients' covariance with the level, under the flat prior."""
        covariance = self._flat[2]
        return covariance[..., 0] - np.expand_dims(self.root, -1) * covariance[..., 1]

    @cached_property
    def level(self) -> tuple[Floats, Floats]:
        """The estimate of the level from the data alone, and its variance."""
        mean, shared = self._flat[1], self._with_level
        return mean[..., 0] - self.root * mean[..., 1], shared[..., 0] - self.root * shared[..., 1]

    @cached_property
    def mean(self) -> Floats:
        estimate, variance = self.level
        gain = estimate / (variance + self.level_variance)
        return self._flat[1] - self._with_level * gain[..., None]

    @cached_property
    def covariance(self) -> Floats:
        scaled = self._with_level / np.sqrt(self.level[1] + self.level_variance)[..., None]
        return self._flat[2] - scaled[..., None] * scaled[..., None, :]

    def moments(self, basis: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of (noise level, row, basis function) times the coefficients."""
        columns = basis.mT
        return self.mean @ columns, ((self.covariance @ columns[:, None]) * columns[:, None]).sum(2)

    def summaries(self, log_determinant: Floats) -> Floats:
        """What :func:`log_likelihood` needs, given log|B + noise| at each noise level."""
        precision, mean, _ = self._flat
        log_determinant = log_determinant[:, None] + np.linalg.slogdet(precision)[1]
        if self.n_groups:
            log_determinant += self.n_groups * np.log(self.group_variances)
        whole = self.gram[:, None, -1, -1]
        misfit = np.maximum(whole - np.vecdot(self.gram[:, None, -1, :-1], mean), _EPSILON * whole)
        return np.array([log_determinant, misfit, *self.level])


def log_likelihood(n: int, summaries: Any, level_variance: float, size: Any = 1.0) -> Any:
    """The log marginal likelihood (equation 2.44), if all but the level is scaled by ``size``."""
    log_determinant, misfit, level, variance = summaries
    spread = variance * size + level_variance
    logs = n * _LOG_2PI + (n - 1) * np.log(size) + log_determinant + np.log(spread)
    return -0.5 * (logs + misfit / size + level**2 / spread)
