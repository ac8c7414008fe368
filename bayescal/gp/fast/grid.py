"""Grids over the shape coordinates, on which everything about the GP is smooth."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev

from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.gp.fast.separable import Separable, Slice


@dataclass(frozen=True, eq=False)
class Box(ABC):
    """A box, sheared so that it follows the posterior's ridge: its second axis is
    log λ − slope · log ℓ. Along the ridge little changes, so few length scales are needed.
    """

    slope: float
    low: Floats
    high: Floats
    sizes: tuple[int, ...]

    @abstractmethod
    def nodes(self, size: int) -> Floats:
        """The points along an axis, within [−1, 1]."""

    @abstractmethod
    def to_coefficients(self, size: int) -> Floats:
        """The matrix that takes values at the nodes to the coefficients that interpolate them."""

    @property
    def scaling(self) -> tuple[Floats, Floats]:
        """The matrix and shift that take coordinates to [−1, 1]."""
        half = (self.high - self.low) / 2
        return shear(self.slope, len(half)) / half, (self.high + self.low) / 2 / half

    def standardised(self, coordinates: Floats) -> Floats:
        matrix, shift = self.scaling
        return coordinates @ matrix - shift

    def slices(self, model: Separable) -> list[Slice]:
        axes = [
            (low + high) / 2 + (high - low) / 2 * self.nodes(size)
            for low, high, size in zip(self.low, self.high, self.sizes, strict=True)
        ]
        ratios = np.exp(axes[2]) if model.grouped else np.zeros(1)
        return [
            Slice(length, share, np.exp(axes[1] + self.slope * length), ratios)
            for length in axes[0]
            for share in (axes[-1] if model.uneven else [0.0])
        ]

    def _order(self, model: Separable) -> list[int]:
        """The axes in the order in which :meth:`slices` runs through them."""
        axes = list(range(len(self.sizes)))
        return [0, axes[-1], *axes[1:-1]] if model.uneven else axes

    def coefficients(self, model: Separable, values: Floats) -> Floats:
        """The coefficients, with an axis per coordinate, of rows of values in grid order."""
        order = self._order(model)
        table = values.reshape(len(values), *(self.sizes[axis] for axis in order))
        table = table.transpose(0, *(1 + np.argsort(order)))
        for size in self.sizes:
            table = np.tensordot(table, self.to_coefficients(size), axes=(1, 1))
        return table


@stored("gp_grid", "slope low high sizes")
@dataclass(frozen=True, eq=False)
class Grid(Box):
    """With Chebyshev's points, of which a small box needs the fewest."""

    def nodes(self, size: int) -> Floats:
        return np.asarray(chebyshev.chebpts1(size), float)

    def to_coefficients(self, size: int) -> Floats:
        matrix = chebyshev.chebvander(self.nodes(size), size - 1).T * (2.0 / size)
        matrix[0] /= 2.0
        return np.asarray(matrix, float)

    def refined(self, magnitudes: Floats, tolerance: float, limit: int) -> Grid:
        """A grid on which coefficients that decay as these do would end below the tolerance."""
        sizes = []
        for axis, size in enumerate(self.sizes):
            envelope = _envelope(magnitudes, axis) + 1e-300
            middle = max(size // 2 - 1, 1)
            rate = np.clip(np.log(envelope[middle] / envelope[-1]) / (size - 1 - middle), 0.15, 2.5)
            lacking = np.log(envelope[-1] / tolerance) / rate - 1
            sizes.append(size + int(np.clip(np.ceil(1.2 * lacking), 0, size)))
        return replace(self, sizes=tuple(min(size, limit) for size in sizes))

    def basis(self, model: Separable, coordinates: Floats) -> Floats:
        """(point, grid point) weights that interpolate values given in grid order."""
        standard = self.standardised(coordinates)
        basis = np.ones((len(standard), 1))
        for axis in self._order(model):
            size = self.sizes[axis]
            factor = chebyshev.chebvander(standard[:, axis], size - 1) @ self.to_coefficients(size)
            basis = (basis[:, :, None] * factor[:, None, :]).reshape(len(standard), -1)
        return basis


def _envelope(magnitudes: Floats, axis: int) -> Floats:
    """For each degree along an axis, the largest coefficient of that degree or a higher one."""
    largest = np.moveaxis(magnitudes, axis, 0).reshape(magnitudes.shape[axis], -1).max(axis=1)
    return np.maximum.accumulate(largest[::-1])[::-1]


def shear(slope: float, n_axes: int) -> Floats:
    matrix = np.eye(n_axes)
    matrix[0, 1] = -slope
    return matrix


def along_ridge(coordinates: Floats) -> tuple[float, Floats]:
    """The slope of log λ on log ℓ in a cloud of points, and the points with it taken out."""
    centred = coordinates - coordinates.mean(axis=0)
    fitted = centred[:, 0] @ centred[:, 1] / (centred[:, 0] @ centred[:, 0] + 1e-12)
    # Steeper than any polynomial term of the kernel decays, it would only roughen the functions.
    slope = float(np.clip(fitted, -5.0, 0.0))
    return slope, coordinates @ shear(slope, coordinates.shape[1])
