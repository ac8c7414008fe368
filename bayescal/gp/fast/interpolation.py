"""Predictions that are computed on a small grid around the draws, and interpolated from there."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.cubature import matching_moments
from bayescal.gp.fast.grid import Grid, along_ridge
from bayescal.gp.fast.separable import Separable, is_separable
from bayescal.gp.pairs import Pairs
from bayescal.gp.prediction import Moments, Posterior, joined
from bayescal.gp.process import GaussianProcess
from bayescal.gp.solvers.base import Factorisation

# The interpolation error to aim for, in predictive standard deviations.
_TOLERANCE = 2e-3
_MAX_REFINEMENTS = 2
_MAX_SIZE = 40
# The most factorisations, for a set of this size or more. A smaller set can afford more.
_MAX_SLICES, _SMALL_SET = 80, 300
_MAX_DEGREE = 26
_CHECKED_BLOCKS = 2
# Up to this many kernel values, the overhead of a call for each length scale would dominate.
_MAX_STACKED = 2**15


@stored("gp_interpolated", "grid")
class InterpolatedPosterior(Posterior):
    """No draw needs a factorisation of its own. Conditionals are in units of ``signal_sd``."""

    def __init__(self, process: GaussianProcess, theta: Floats) -> None:
        self.process, self.theta = process, theta
        coordinates = self._model.coordinates(theta)
        self.grid = _grid_around(self._model, coordinates)
        for _ in range(_MAX_REFINEMENTS):
            finer = self._refined()
            if finer.sizes == self.grid.sizes:
                break
            self.grid = finer
            for name in ("conditionals", "_noise_levels", "_left_out"):
                vars(self).pop(name, None)
        self.rows, self.weights = self._stand_ins(coordinates)

    @cached_property
    def _model(self) -> Separable:
        return Separable(self.process)

    def _noise(self, theta: Floats) -> Any:
        process = self.process
        return process.noise.new_variance(process.unknown_variance(process.values(theta)))

    def _stand_ins(self, coordinates: Floats) -> tuple[Ints, Floats]:
        """Weighted draws with the moments of all, to higher powers where the grid is finer."""
        sizes, spread = self.grid.sizes, np.sqrt(self._noise(self.theta))
        if self._model.grouped:
            spread *= np.sqrt(1.0 + np.exp(coordinates[:, 2]))
        highest = 8 - len(sizes)  # the number of moments grows as a power of the axes
        others = np.clip(np.array(sizes[1:]) // 2, 3, highest)
        degrees = np.array([min(sizes[0], _MAX_DEGREE), *others, 4])
        points = np.column_stack([self.grid.standardised(coordinates), spread])
        return matching_moments(points, degrees)

    def _refined(self) -> Grid:
        """A larger grid, unless the leave-one-out terms show that this one interpolates well."""
        both = self._each(lambda each: (each.conditional, each.leave_one_out(_CHECKED_BLOCKS)))
        self.conditionals, parts = [c for c, _ in both], [moments for _, moments in both]
        mean, log_variance = (part.T for part in self._smooth(parts))
        if len(mean) == len(self.process):
            self._left_out[None] = parts
        residual = self.process.tamed_y[: len(mean), None] - mean
        sd = np.sqrt(np.exp(log_variance.mean(axis=1)) * self._noise(self.centre))
        # A gross outlier's term need only be right relative to its own size.
        scale = np.hypot(sd, residual.mean(axis=1))[:, None]
        terms = self.grid.coefficients(self._model, np.vstack([residual / scale, log_variance / 2]))
        return self.grid.refined(np.abs(terms).max(axis=0), _TOLERANCE, _MAX_SIZE)

    def _factorisations(self) -> Iterator[Factorisation]:
        # The level's prior is so wide that its width, relative to the signal, can be held fixed.
        level = (self.process.level_sd / self.process.values(self.centre)["signal_sd"]) ** 2
        return (self._model.factorise(at, level) for at in self.grid.slices(self._model))

    @cached_property
    def _noise_levels(self) -> Floats:
        slices = self.grid.slices(self._model)
        return np.concatenate([at.noise.repeat(len(at.ratios)) for at in slices])[:, None]

    def _smooth(self, parts: list[Moments]) -> Moments:
        """The means, and the logs of the variances with their noise, relative to that noise."""
        mean, variance = (joined(part) for part in zip(*parts, strict=True))
        return mean, np.log1p(variance / self._noise_levels)

    def _basis(self, draws: Ints) -> Floats:
        return self.grid.basis(self._model, self._model.coordinates(self.theta[draws]))

    @cached_property
    def _own_basis(self) -> Floats:
        return self._basis(self.rows)

    def _at_draws(self, parts: list[Moments], draws: Ints | None = None) -> Moments:
        basis = self._own_basis if draws is None else self._basis(draws)
        mean, variance = (basis @ part for part in self._smooth(parts))
        np.exp(variance, out=variance)
        variance -= 1.0
        variance *= self._noise(self.theta[self.rows if draws is None else draws])[:, None]
        return mean, np.maximum(variance, 0.0, out=variance)

    def _draws_for(self, n_draws: int, rng: np.random.Generator) -> Ints:
        return np.arange(n_draws)

    @cached_property
    def _length_scales(self) -> dict[str, Floats]:
        scales = np.array([values["length_scale"] for values in self._mean.values])
        return {"length_scale": scales[:, None, None]}

    def _from_anchors(self, pairs: Pairs) -> Floats:
        weights, covariance = self._mean.weights, self.process.covariance
        if len(pairs.a) * weights.size > _MAX_STACKED:
            return super()._from_anchors(pairs)
        own = pairs.on(covariance.columns[0])
        kernels = covariance.factors[0].kernel.value(self._length_scales, own)
        return np.einsum("sra,sa->r", kernels, weights)

    @cached_property
    def _left_out(self) -> dict[bytes | None, list[Moments]]:
        return {}

    def left_out(self, folds: Ints | None, draws: Ints | None = None) -> Moments:
        if (key := None if folds is None else folds.tobytes()) not in self._left_out:
            self._left_out[key] = self._each(lambda each: each.leave_out(folds))
        mean, variance = self._at_draws(self._left_out[key], draws)
        mean += self.process.offset
        return mean, variance

    def leaving_out_cost(self, n_draws: int) -> float:
        return 0.0

    def release(self, **changes: Any) -> None:
        super().release(**changes)
        del self._model


def suits_a_grid(process: GaussianProcess, theta: Floats) -> bool:
    """Not if uneven noise and a wide posterior would take too many factorisations."""
    if not is_separable(process):
        return False
    model, most = Separable(process), _MAX_SLICES * max(_SMALL_SET / len(process), 1.0) ** 2
    return len(_grid_around(model, model.coordinates(theta)).slices(model)) <= most


def _grid_around(model: Separable, coordinates: Floats) -> Grid:
    slope, points = along_ridge(coordinates)
    low, high = points.min(axis=0) - 1e-3, points.max(axis=0) + 1e-3
    least, per_unit = np.array([[2.5, 5.0, 4.0, 4.0], [1.8, 1.2, 0.7, 0.6]])[:, : len(low)]
    per_unit[0] *= model.roughness
    sizes = np.minimum(np.ceil(least + per_unit * (high - low)), _MAX_SIZE)
    return Grid(slope, low, high, tuple(int(size) for size in sizes))
