"""The LS-SVM's linear system, and its cross-validated errors in closed form.

The system is [[0, 1ᵀ], [1, Ω + I/γ]] [b, α] = [0, y]. Write H for the block of its inverse that
gives α = Hy. Leaving out the samples B gives them the residuals (H_BB)⁻¹ α_B.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special
from scipy.linalg import blas, lapack

from bayescal.core.distances import kernel_less_one
from bayescal.core.folds import fold_rows, stacked_by_size
from bayescal.core.spectra import Floats, Ints


def centred_factor(kernel: Floats, ridge: float) -> Floats:
    """L with Hv = (LLᵀ)⁻¹v for any v that sums to zero. The kernel may be less a constant.

    The intercept absorbs whatever is constant in the kernel, so it is centred away. That keeps
    the digits in which a nearly constant kernel differs between samples.
    """
    n = len(kernel)
    means = kernel.mean(axis=0)
    # Any positive eigenvalue will do along the constant vector. One like the others rounds best.
    constant = kernel[0, 0] - means.mean() + ridge
    means -= (means.mean() + constant / n) / 2
    matrix = kernel - means
    matrix -= means[:, None]
    matrix.flat[:: n + 1] += ridge
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The kernel matrix is singular to working precision.")
    return factor


def inverse_block(kernel: Floats, ridge: float) -> Floats:
    """H for a kernel matrix and ridge = 1/γ."""
    return inverse_from(centred_factor(kernel, ridge))


def inverse_from(factor: Floats) -> Floats:
    """H from the :func:`centred_factor`."""
    n = len(factor)
    lower = lapack.dpotri(factor, lower=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: n + 1] /= 2
    sums = inverse.sum(axis=0)
    return blas.dger(-1 / sums.sum(), sums, sums, a=inverse.T, overwrite_a=True).T


class FoldErrors:
    """The cross-validated errors of one calibration set, as a function of ℓ and 1/γ.

    Rows of fold −1 are never left out, and have no error.
    """

    def __init__(self, distances: Floats, y: Floats, folds: Ints) -> None:
        self._distances, self._y, self._folds = distances, y - y.mean(), folds
        self._stacks = stacked_by_size(fold_rows(folds + 1)[1:])

    def subset(self, rows: Ints) -> FoldErrors:
        return FoldErrors(self._distances[np.ix_(rows, rows)], self._y[rows], self._folds[rows])

    def residuals(self, inverse: Floats) -> Floats:
        """Reference minus out-of-fold prediction."""
        return self._solve_blocks(inverse, inverse @ self._y)

    def variances(self, inverse: Floats) -> Floats:
        """The diagonals of (H_BB)⁻¹: each residual's variance, in units of the kernel."""
        result = np.empty(len(inverse))
        for rows in self._stacks:
            blocks = np.linalg.inv(inverse[rows[:, :, None], rows[:, None]])
            result[rows] = np.diagonal(blocks, axis1=1, axis2=2)
        return result

    def cost(self, length_scale: float, ridge: float) -> float:
        """The log of the sum of squared errors."""
        kernel = kernel_less_one("rbf", self._distances, length_scale)
        residuals = self.residuals(inverse_block(kernel, ridge))
        return float(np.log(residuals @ residuals + 1e-300))

    def cost_and_gradient(self, length_scale: float, ridge: float) -> tuple[float, Floats]:
        """The cost, and its derivatives in log ℓ and log ridge."""
        kernel = kernel_less_one("rbf", self._distances, length_scale)
        inverse = inverse_block(kernel, ridge)
        residuals = self.residuals(inverse)
        adjoint = self._solve_blocks(inverse, residuals)
        # With dH = −H dC H, each fold adds (H_B u_B)ᵀ dC (H_B e_B − α) to half the change in cost.
        by_fold = np.zeros((2, int(self._folds.max(initial=0)) + 1, len(inverse)))
        by_fold[:, self._folds, np.arange(len(inverse))] = adjoint, residuals
        left, right = by_fold @ inverse
        right -= inverse @ self._y
        kernel += 1.0
        kernel *= self._distances
        gradient = np.array(
            [np.vdot(left @ kernel, right) / length_scale**2, ridge * np.vdot(left, right)]
        )
        total = residuals @ residuals + 1e-300
        return float(np.log(total)), 2 * gradient / total

    def _solve_blocks(self, inverse: Floats, vector: Floats) -> Floats:
        result = np.zeros(len(vector))
        for rows in self._stacks:
            blocks = inverse[rows[:, :, None], rows[:, None]]
            result[rows] = np.linalg.solve(blocks, vector[rows, None])[..., 0]
        return result


class SummedErrors:
    """The errors of folds that each have distances of their own, from their own preprocessing."""

    def __init__(self, parts: Sequence[FoldErrors]) -> None:
        self._parts = parts

    def cost(self, length_scale: float, ridge: float) -> float:
        return float(np.logaddexp.reduce([part.cost(length_scale, ridge) for part in self._parts]))

    def cost_and_gradient(self, length_scale: float, ridge: float) -> tuple[float, Floats]:
        each = (part.cost_and_gradient(length_scale, ridge) for part in self._parts)
        costs, gradients = map(np.array, zip(*each, strict=True))
        return float(np.logaddexp.reduce(costs)), special.softmax(costs) @ gradients
