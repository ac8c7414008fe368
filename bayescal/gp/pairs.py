"""Points, and what kernels need to know of their pairs whatever the parameters are.

The values use only the array API, so that a kernel can be traced to another array library.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayescal.core.spectra import Floats


class Points:
    """Centred rows. ``variances`` are those of the columns among the training inputs."""

    def __init__(self, values: Any, variances: Floats) -> None:
        self.values, self.variances = values, variances
        self._parts: dict[range, Points] = {}

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: Any) -> Points:
        return Points(self.values[rows], self.variances)

    def on(self, columns: range) -> Points:
        if len(columns) == len(self.variances):
            return self
        if columns not in self._parts:
            part = slice(columns.start, columns.stop)
            self._parts[columns] = Points(self.values[:, part], self.variances[part])
        return self._parts[columns]

    @cached_property
    def norms(self) -> Any:
        """The squared length of each row."""
        return self.values.__array_namespace__().vecdot(self.values, self.values)


class Pairs:
    """Each row of ``a`` with each row of ``b``. Every matrix is computed once."""

    def __init__(self, a: Points, b: Points) -> None:
        self.a, self.b = a, b
        self._parts: dict[range, Pairs] = {}

    @property
    def functions(self) -> Any:
        """The namespace whose ``expm1`` and ``log1p`` suit these matrices."""
        return self.a.values.__array_namespace__()

    def on(self, columns: range) -> Pairs:
        if len(columns) == len(self.a.variances):
            return self
        if columns not in self._parts:
            self._parts[columns] = type(self)(self.a.on(columns), self.b.on(columns))
        return self._parts[columns]

    @cached_property
    def products(self) -> Any:
        return self.a.values @ self.b.values.T

    @cached_property
    def equal(self) -> Any:
        """One where the two have the same code in their only column, and zero elsewhere."""
        xp = self.a.values.__array_namespace__()
        return xp.astype(self.a.values == self.b.values.T, xp.float64)

    @cached_property
    def distances(self) -> Any:
        """Squared distances."""
        result = self.a.values @ self.b.values.T
        result *= -2.0
        result += self.a.norms[:, None]
        result += self.b.norms
        if self.a is self.b:
            np.fill_diagonal(result, 0.0)
        # Rounding can leave a zero distance slightly negative.
        return abs(result)

    def stretched(self, factors: Floats, widths: Sequence[int]) -> Pairs:
        """With the columns of each band multiplied by its factor."""
        factors = np.repeat(factors, widths)
        a = Points(self.a.values * factors, self.a.variances)
        b = a if self.a is self.b else Points(self.b.values * factors, self.b.variances)
        return type(self)(a, b)

    def band_sums(self, weights: Floats, widths: Sequence[int]) -> Floats:
        """(band, row): the row sums of ``weights`` times the squared distances within each band.

        Expanding the square takes one matrix product, however many bands there are.
        """
        a, b, starts = self.a.values, self.b.values, np.cumsum([0, *widths[:-1]])
        own = a * (a * weights.sum(axis=1, keepdims=True) - 2.0 * (weights @ b))
        return (np.add.reduceat(own, starts, 1) + weights @ np.add.reduceat(b * b, starts, 1)).T


class OwnPairs(Pairs):
    """Each row with itself, as a matrix of one column."""

    @cached_property
    def products(self) -> Any:
        return self.a.norms[:, None]

    @cached_property
    def equal(self) -> Any:
        return self.distances + 1.0

    @cached_property
    def distances(self) -> Any:
        return self.a.values[:, :1] * 0.0

    def stretched(self, factors: Floats, widths: Sequence[int]) -> Pairs:
        return self

    def band_sums(self, weights: Floats, widths: Sequence[int]) -> Floats:
        return np.zeros((len(widths), len(self.a)))
