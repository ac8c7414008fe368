"""The predictive distribution that every model returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayescal.core import response as responses
from bayescal.core import student
from bayescal.core.records import stored
from bayescal.core.spectra import Floats

_HERMITE_POINTS = 24


@stored("mixture", "loc scale weights df response")
@dataclass(frozen=True, eq=False)
class Mixture:
    """For each sample, a mixture of normal or Student's t components on the response scale.

    ``loc`` and ``scale`` are (samples, components); ``weights`` is (components,) or the same shape.
    Methods take and return values in the units of the references.
    """

    loc: Floats
    scale: Floats
    weights: Floats
    df: float = np.inf
    response: str = "identity"

    @classmethod
    def single(cls, loc: Floats, scale: Any, df: float = np.inf) -> Self:
        scales = scale if np.ndim(scale) else np.full(loc.shape, scale, dtype=float)
        return cls(loc[:, None], scales[:, None].copy(), np.ones(1), df)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The samples of several mixtures of one form."""
        first = parts[0]
        if len(parts) == 1:
            return first
        fields = ("loc", "scale", "weights") if first.weights.ndim == 2 else ("loc", "scale")
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in fields
        }
        return replace(first, **joined)

    def __len__(self) -> int:
        return len(self.loc)

    def __getitem__(self, rows: Any) -> Self:
        weights = self.weights[rows] if self.weights.ndim == 2 else self.weights
        return replace(self, loc=self.loc[rows], scale=self.scale[rows], weights=weights)

    def widened(self, variance: Any) -> Self:
        """With a variance (one, or one per sample) added on the response scale."""
        added = (variance[:, None] if np.ndim(variance) else variance) / self._unit_variance
        return replace(self, scale=np.sqrt(np.maximum(self.scale**2 + added, 1e-6 * self.scale**2)))

    def latent_moments(self) -> tuple[Floats, Floats]:
        """Mean and variance on the response scale."""
        if self.loc.shape[1] == 1:
            return self.loc[:, 0].copy(), self._unit_variance * self.scale[:, 0] ** 2
        mean = self._average(self.loc)
        spread = (self.loc - mean[:, None]) ** 2 + self._unit_variance * self.scale**2
        return mean, self._average(spread)

    def moments(self) -> tuple[Floats, Floats]:
        """Mean and standard deviation."""
        mean, variance = self.latent_moments()
        if self.response != "identity":
            # A log-t has no moments, so each component counts as the normal of its variance.
            points, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_POINTS)
            sd = self.scale * np.sqrt(self._unit_variance)
            mean, square = 0.0 * variance, 0.0 * variance
            for point, weight in zip(points, weights / weights.sum(), strict=True):
                value = responses.backward(self.response, self.loc + point * sd)
                mean += weight * self._average(value)
                square += weight * self._average(value**2)
            variance = np.maximum(square - mean**2, 0.0)
        return mean, np.sqrt(variance)

    def cdf(self, y: ArrayLike) -> Floats:
        return self._average(self._unit_cdf(self._standardised(y)))

    def log_density(self, y: ArrayLike, censoring: ArrayLike | None = None) -> Floats:
        """The log score of each reference.

        Where ``censoring`` is -1 or +1, ``y`` is a limit, and the score is the log probability of
        a value below or above it. On the square-root scale exactly zero has a probability too.
        """
        y = np.broadcast_to(np.asarray(y, dtype=float), np.broadcast_shapes(np.shape(y), len(self)))
        z = self._standardised(y)
        side = np.broadcast_to(0 if censoring is None else np.asarray(censoring), y.shape)
        if self.response == "sqrt":
            side = np.where((side == 0) & (y == 0), -1, side)
        limited = side != 0
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = self._unit_log_density(z) - np.log(self.scale)
            terms += np.log(responses.slope(self.response, y))[..., None]
            terms[limited] = self._unit_log_cdf(-side[limited, None] * z[limited])
            density = scipy.special.logsumexp(terms, b=self.weights, axis=-1)
        return np.where(np.isnan(density), -np.inf, density)

    def quantile(self, probability: float) -> Floats:
        unit = student.quantile(float(self.df), float(probability))
        if self.loc.shape[1] == 1:
            return responses.backward(self.response, self.loc[:, 0] + unit * self.scale[:, 0])
        each = self.loc + unit * self.scale
        # The components' own quantiles bracket the mixture's, which keeps Newton's method safe.
        low, high, z = each.min(axis=1), each.max(axis=1), self._average(each)
        tolerance = 1e-4 * self._average(self.scale)
        active = np.flatnonzero(high > low)
        for _ in range(100):
            if not active.size:
                break
            part, at = self[active], z[active]
            standard = (at[:, None] - part.loc) / part.scale
            excess = part._average(self._unit_cdf(standard)) - probability
            density = part._average(np.exp(self._unit_log_density(standard)) / part.scale)
            low[active] = below = np.where(excess < 0, at, low[active])
            high[active] = above = np.where(excess > 0, at, high[active])
            newton = at - excess / np.maximum(density, 1e-300)
            z[active] = np.where((newton >= below) & (newton <= above), newton, (below + above) / 2)
            active = active[np.abs(z[active] - at) > tolerance[active]]
        return responses.backward(self.response, z)

    def interval(self, probability: float) -> tuple[Floats, Floats]:
        """The central interval."""
        return self.quantile((1 - probability) / 2), self.quantile((1 + probability) / 2)

    def sample(self, rng: np.random.Generator, n_draws: int) -> Floats:
        """Independent draws, as (draws, samples)."""
        shape, rows = (n_draws, len(self)), np.arange(len(self))
        component: Any = 0
        if self.loc.shape[1] > 1:
            edges = np.cumsum(np.broadcast_to(self.weights, self.loc.shape), axis=1)
            uniform, component = rng.random(shape), np.zeros(shape, dtype=np.intp)
            for edge in edges.T[:-1]:
                component += uniform > edge
        z = rng.standard_t(self.df, shape) if self.df < np.inf else rng.standard_normal(shape)
        z *= self.scale[rows, component]
        z += self.loc[rows, component]
        return responses.backward(self.response, z)

    @property
    def _unit_variance(self) -> float:
        return 1.0 / (1.0 - 2.0 / self.df)

    def _average(self, values: Floats) -> Floats:
        if self.weights.ndim == 1:
            return values @ self.weights
        return np.einsum("ij,ij->i", values, self.weights)

    def _standardised(self, y: ArrayLike) -> Floats:
        z = responses.forward(self.response, np.asarray(y, dtype=float))
        return (z[..., None] - self.loc) / self.scale

    def _unit_cdf(self, z: Floats) -> Floats:
        return scipy.special.stdtr(self.df, z) if self.df < np.inf else scipy.special.ndtr(z)

    def _unit_log_cdf(self, z: Floats) -> Floats:
        return student.log_cdf(z, self.df) if self.df < np.inf else scipy.special.log_ndtr(z)

    def _unit_log_density(self, z: Floats) -> Floats:
        return student.log_density(z, self.df) if self.df < np.inf else normal_log_density(z)


def normal_log_density(z: Floats) -> Floats:
    return -0.5 * (z * z + np.log(2 * np.pi))
