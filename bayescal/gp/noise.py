"""What lies between the function and a reference: laboratory error, heavy tails and limits."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from bayescal.core.distribution import Mixture, normal_log_density
from bayescal.core.records import stored
from bayescal.core.spectra import Floats

#: The degrees of freedom of ``noise="student_t"``.
STUDENT_DF = 4.0


class Tilted(NamedTuple):
    """The log density of each reference given a normal belief about its function value."""

    log_density: Floats
    #: Its first and second derivatives by that belief's mean.
    slope: Floats
    curvature: Floats
    #: Its derivative by the unknown noise variance.
    by_variance: Floats


@stored("gp_noise", "laboratory scale df censoring")
@dataclass(frozen=True, eq=False)
class Noise:
    """A reference is its function value, plus the laboratory's known error, plus unknown noise.

    The unknown noise is normal, or Student's t if ``df`` is finite. That is a normal whose variance
    is multiplied by an inverse gamma variable.
    """

    #: The known variance of each reference.
    laboratory: Floats | None = None
    #: Each sample's unknown variance, relative to that of a new one.
    scale: Floats | None = None
    df: float = np.inf
    #: −1 or +1 where the reference is only known to be below or above its stated value.
    censoring: np.ndarray | None = None

    @property
    def gaussian(self) -> bool:
        return self.df == np.inf and self.censoring is None

    @property
    def mean_laboratory(self) -> float:
        """The known variance that a new reference is taken to have."""
        return 0.0 if self.laboratory is None else float(self.laboratory.mean())

    @property
    def shares(self) -> Any:
        return 1.0 if self.scale is None else self.scale

    @property
    def known(self) -> Any:
        return 0.0 if self.laboratory is None else self.laboratory

    def __getitem__(self, rows: Any) -> Self:
        columns = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **columns)

    def variances(self, unknown: Any) -> Any:
        """Of each sample, or for Student's t its squared scale."""
        return unknown * self.shares + self.known

    def new_variance(self, unknown: Any) -> Any:
        """The variance of a new reference about its function value."""
        return unknown / (1.0 - 2.0 / self.df) + self.mean_laboratory

    def tilted(self, y: Floats, mean: Floats, variance: Floats, unknown: float) -> Tilted:
        multiples, weights = _variance_multiples(self.df, 0.6, 30.0)
        stretch = np.multiply.outer(np.broadcast_to(self.shares, y.shape), multiples)
        sd = np.sqrt((variance + self.known)[:, None] + unknown * stretch)
        z = (y - mean)[:, None] / sd
        # For each component: its log density, and its two derivatives over the density itself.
        terms, first, second = normal_log_density(z) - np.log(sd), z / sd, (z * z - 1.0) / sd**2
        if self.censoring is not None:
            rows = np.flatnonzero(self.censoring)
            side = self.censoring[rows, None]
            within = -side * z[rows]
            terms[rows] = special.log_ndtr(within)
            hazard = np.sqrt(2 / np.pi) / special.erfcx(-within / np.sqrt(2))
            first[rows], second[rows] = side * hazard / sd[rows], -within * hazard / sd[rows] ** 2
        top = terms.max(axis=1, keepdims=True)
        shares = weights * np.exp(terms - top)
        total = shares.sum(axis=1, keepdims=True)
        shares /= total
        slope = np.vecdot(shares, first)
        curvature = np.vecdot(shares, second) - slope**2
        # A normal's derivative by its variance is half its second derivative by its mean.
        by_variance = 0.5 * np.vecdot(shares, second * stretch)
        return Tilted((top + np.log(total))[:, 0], slope, curvature, by_variance)

    def log_density(self, y: Floats, mean: Floats, variance: Floats, unknown: Floats) -> Floats:
        """As :meth:`tilted` gives it, for (draw, sample) and an ``unknown`` for each draw."""
        if not self.gaussian:
            draws = zip(mean, variance, unknown, strict=True)
            return np.array([self.tilted(y, *draw).log_density for draw in draws])
        total = variance + self.variances(unknown[:, None])
        return -0.5 * ((y - mean) ** 2 / total + np.log(2 * np.pi * total))

    def distribution(
        self, mean: Floats, variance: Floats, unknown: Any, weights: Floats, *, one_t: bool = False
    ) -> Mixture:
        """Unknown noise added to (row, component) normals, which have all the other variance.

        With ``one_t``, each sum of a normal and a Student's t is taken as the t of its variance.
        """
        if self.df == np.inf or one_t:
            scale = np.sqrt(variance * (1.0 - 2.0 / self.df) + unknown)
            return Mixture(mean, scale, weights, self.df)
        multiples, shares = _variance_multiples(self.df, 0.9, 13.0)
        scale = np.sqrt(variance[..., None] + np.multiply.outer(unknown, multiples))
        joined = np.multiply.outer(weights, shares).reshape(*weights.shape[:-1], -1)
        return Mixture(mean.repeat(len(shares), axis=1), scale.reshape(len(mean), -1), joined)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """The unknown noise, at unit scale."""
        return rng.standard_normal(shape) if self.df == np.inf else rng.standard_t(self.df, shape)


@cache
def _variance_multiples(df: float, step: float, last: float) -> tuple[Floats, Floats]:
    """Student's t as a finite mixture of normals: the trapezoid rule over the log variance."""
    if df == np.inf:
        return np.ones(1), np.ones(1)
    logs = np.arange(-2.5, last, step * min(1.0, 2.0 / np.sqrt(df)))
    weights = special.softmax(-0.5 * df * (logs + np.exp(-logs)))
    return np.exp(logs), weights
