"""A small stand-in for a kernel model, on synthetic anchors. It can be traced to ONNX.

Between the embedding and the result, every array is (..., row, column), and a number for each row
is a column. So the same code serves several stand-ins whose arrays are stacked.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bayescal.core.distances import kernel_less_one
from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.spectra import Floats

#: Leverage is summed apart over the principal components up to each of these, which
#: grow in proportion if there are more.
LEVERAGE_BANDS = (4, 12, 25, 50)
_TINY = 1e-9


@stored("embedding", "centre gains columns levels")
@dataclass(frozen=True, eq=False)
class Embedding:
    """Features and covariates as one row of numbers, at distances of about one."""

    centre: Floats
    gains: Floats
    #: The covariates, and the levels of those that are categories.
    columns: tuple[str, ...]
    levels: Mapping[str, np.ndarray]

    def unscaled(self, inputs: Inputs) -> Floats:
        parts = [inputs.values]
        for name in self.columns:
            column = inputs.covariates[name][:, None]
            if name in self.levels:
                parts.append(1.0 * (column == self.levels[name]))
                column = 1.0 - parts[-1].sum(axis=1, keepdims=True)  # a level that was not seen
            parts.append(column)
        return np.hstack(parts) if self.columns else inputs.values

    def __call__(self, inputs: Inputs) -> Floats:
        return (self.unscaled(inputs) - self.centre) * self.gains


@stored("anchors", "counts steps norms axes")
@dataclass(frozen=True, eq=False)
class Anchors:
    """Made-up points, rounded to whole steps so that they take little room."""

    #: (axis, anchor)
    counts: Floats
    steps: Floats
    norms: Floats
    #: (coordinate, axis): the few directions in which the anchors lie. None for the coordinates.
    axes: Floats | None = None

    def __getitem__(self, chosen: Any) -> Anchors:
        return replace(self, counts=self.counts[:, chosen].copy(), norms=self.norms[chosen])

    @property
    def points(self) -> Floats:
        along = self.counts.T * self.steps
        return along if self.axes is None else along @ self.axes.T

    def locate(self, rows: Floats) -> Location:
        along, own = rows if self.axes is None else rows @ self.axes, _dot(rows, rows)
        distances = (along * (-2.0 * self.steps)) @ self.counts
        distances += self.norms
        distances += own
        return Location(rows, own, np.maximum(distances, _TINY))


class Location(NamedTuple):
    rows: Floats
    #: Squared distances, from the centre and from each anchor.
    from_centre: Floats
    distances: Floats


@stored("remoteness", "means directions variances")
@dataclass(frozen=True, eq=False)
class Remoteness:
    """Principal components in the kernel's own space, from the kernel with the first anchors.

    A GP's variance is nearly a weighted sum of a row's squared scores and of what they leave.
    """

    means: Floats
    directions: Floats
    variances: Floats

    def __call__(self, location: Location, kernel: Floats, mean: Floats) -> tuple[Floats, Floats]:
        """The measures that the variance depends on, and each anchor's share by its nearness."""
        first = kernel[..., : self.means.shape[-1]]
        squares = ((first - self.means) @ self.directions) ** 2
        own = self.means.mean(axis=-1, keepdims=True) - 2.0 * first.mean(axis=-1, keepdims=True)
        least = self.variances.min(axis=-1, keepdims=True, where=self.variances > 0, initial=np.inf)
        left = np.abs(own - _dot(squares, self.variances)) + 0.1 * least
        count = squares.shape[-1]
        band = np.digitize(np.arange(count) * min(LEVERAGE_BANDS[-1] / count, 1), LEVERAGE_BANDS)
        leverages = squares @ np.eye(len(LEVERAGE_BANDS))[band] + 1.0
        nearness = ((1.0 / location.distances) ** 2) ** 2
        total = nearness.sum(axis=-1, keepdims=True)
        logs = np.log(np.concatenate([left, leverages, total], axis=-1))
        return np.concatenate([logs, mean], axis=-1), nearness * (1.0 / total)


@stored("anchored_spread", "remoteness centre reach weights local least")
@dataclass(frozen=True, eq=False)
class AnchoredSpread:
    """The log variance: quadratic in a row's remoteness and mean, with a term for each anchor."""

    remoteness: Remoteness
    #: Of those measures, among the spectra that it was fitted to.
    centre: Floats
    reach: Floats
    weights: Floats
    local: Floats
    least: float

    def design(self, measures: Floats) -> Floats:
        near = np.clip((measures - self.centre) / self.reach, -1.0, 1.0)
        first, second = (np.take(near, i, axis=-1) for i in np.triu_indices(near.shape[-1]))
        return np.concatenate([near, first * second], axis=-1)

    def __call__(self, location: Location, kernel: Floats, mean: Floats) -> Floats:
        measures, shares = self.remoteness(location, kernel, mean)
        log_variance = _dot(self.design(measures), self.weights) + _dot(shares, self.local)
        return np.maximum(np.exp(log_variance), self.least)


@stored(
    "anchored_regression",
    "embedding anchors kernel length_scale weights slopes constant spread df",
)
@dataclass(frozen=True, eq=False)
class AnchoredRegression:
    """The mean is linear in the kernel with the anchors, and in the features.

    The second term fades as the kernel does, so that an odd spectrum gets no wilder an estimate
    than the full model gives it.
    """

    embedding: Embedding
    anchors: Anchors
    kernel: str
    length_scale: float
    weights: Floats
    slopes: Floats
    constant: float
    spread: AnchoredSpread
    df: float

    def kernel_at(self, distances: Floats) -> Floats:
        """Less one."""
        return kernel_less_one(self.kernel, distances, self.length_scale)

    def evaluate(self, location: Location) -> tuple[Floats, Floats]:
        """The kernel with the anchors, and the mean."""
        both = self.kernel_at(np.concatenate([location.distances, location.from_centre], axis=-1))
        kernel, fading = both[..., :-1], both[..., -1:]
        linear = (1.0 + fading) * _dot(location.rows, self.slopes)
        return kernel, _dot(kernel, self.weights) + linear + self.constant

    def mean(self, inputs: Inputs) -> Floats:
        return self.evaluate(self.anchors.locate(self.embedding(inputs)))[1][:, 0]

    def moments(self, inputs: Inputs) -> tuple[Floats, Floats]:
        location = self.anchors.locate(self.embedding(inputs))
        kernel, mean = self.evaluate(location)
        return mean[..., 0], self.spread(location, kernel, mean)[..., 0]

    def distribution(self, inputs: Inputs) -> Mixture:
        mean, variance = self.moments(inputs)
        return Mixture.single(mean, np.sqrt(variance * (1.0 - 2.0 / self.df)), self.df)

    def joint_draws(self, inputs: Inputs, rng: np.random.Generator) -> Floats:
        raise ValueError("An exported GP does not know what its errors share. Use the full model.")


def _dot(a: Floats, b: Floats) -> Floats:
    return np.vecdot(a, b, keepdims=True)  # type: ignore[call-overload]
