"""The function given the data, at one setting of the kernel. It needs no training data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.kernels.base import Values
from bayescal.gp.solvers.trend import Split, Trend, basis_functions


@stored("gp_conditional", "values split projection shift inverse targets trend")
@dataclass(frozen=True, eq=False)
class Conditional:
    """It holds (B + noise)⁻¹ as U diag(d) Uᵀ, with one d for each noise level.

    Its methods take ``kernel``: the kernel less its constant, between new rows and the anchors.
    Those are the origin and then the training inputs, or the inducing inputs of a sparse GP.
    The equations are 2.25, 2.26 and 2.41 of Rasmussen and Williams.
    """

    values: Values
    split: Split
    #: ``kernel @ projection - shift`` is B(x, ·) U.
    projection: Floats
    shift: Floats
    #: d, as (noise level, column of U).
    inverse: Floats
    #: Uᵀ[H y].
    targets: Floats
    trend: Trend

    @cached_property
    def _solved_targets(self) -> Floats:
        return self.inverse.T[:, :, None] * self.targets[:, None, :]

    def solve(self, projected: Floats) -> Floats:
        """``projected`` diag(d) Uᵀ[H y], as (noise level, row, target)."""
        return np.tensordot(projected, self._solved_targets, 1).transpose(1, 0, 2)

    def project(self, kernel: Floats) -> Floats:
        projected = kernel @ self.projection
        projected -= self.shift
        return projected

    def _condition(self, kernel: Floats, groups: Ints | None) -> tuple[Floats, ...]:
        projected, w = self.project(kernel), self.split.w(kernel[:, 0])
        solved = self.solve(projected)
        unexplained = basis_functions(w, groups, self.trend.n_groups) - solved[..., :-1]
        return projected, w, unexplained, solved[..., -1]

    def predict(
        self, kernel: Floats, diagonal: Floats, groups: Ints | None
    ) -> tuple[Floats, Floats]:
        """The mean and variance of the function with its group's offset, as (grid..., row)."""
        projected, w, unexplained, fitted = self._condition(kernel, groups)
        mean, variance = self.trend.moments(unexplained)
        explained = self.inverse @ np.square(projected, out=projected).T
        variance += np.maximum(self.split.own(diagonal, w) - explained, 0.0)[:, None]
        unseen = True if groups is None else groups >= self.trend.n_groups
        variance += self.trend.group_variances[..., None] * unseen
        return mean + fitted[:, None], variance

    def covariance(
        self, kernel: Floats, between: Floats, groups: Ints | None, point: int = 0
    ) -> Floats:
        """Between the rows, at one point of the grid, but without unseen groups' offsets."""
        level, ratio = divmod(point, self.trend.group_variances.shape[1])
        projected, w, unexplained, _ = self._condition(kernel, groups)
        result = between - kernel[:, 0] - np.outer(w, self.split.root + w)
        result -= (projected * self.inverse[level]) @ projected.T
        result += unexplained[level] @ self.trend.covariance[level, ratio] @ unexplained[level].T
        return result

    def mean_weights(self, shares: Floats) -> tuple[Floats, Floats]:
        """For a weighted sum of the grid's means: weights on ``kernel``, and then a constant
        followed by each group's offset.
        """
        shares = shares.reshape(self.trend.group_variances.shape)
        by_level = np.einsum("ab,abk->ak", shares, self.trend.mean)
        combination = np.column_stack([-by_level, shares.sum(axis=1)])
        solved = np.tensordot(self._solved_targets, combination, 2)
        weights, (level, slope, *offsets) = self.projection @ solved, by_level.sum(axis=0)
        slope *= self.split.inverse_root
        weights[0] += slope
        constant = level - slope * self.split.at_origin - self.shift @ solved
        return weights, np.array([constant, *offsets])
