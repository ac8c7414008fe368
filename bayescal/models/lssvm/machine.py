"""An LS-SVM solved at given γ and ℓ."""

from functools import cached_property

import numpy as np
from scipy import linalg

from bayescal.core.distances import kernel_less_one, squared_distances, squared_norms
from bayescal.core.records import stored
from bayescal.core.spectra import Floats
from bayescal.models.lssvm.system import centred_factor


@stored("lssvm_machine", "length_scale ridge centre support kernel_means alpha intercept")
class Machine:
    """Predictions b + Σ αᵢ k(x, xᵢ), and their leverage.

    The leverage of x is γ times the variance that the GP of the same mean gives its prediction.
    With a linear kernel, that would be the leverage of ridge regression.
    """

    def __init__(self, X: Floats, y: Floats, length_scale: float, ridge: float) -> None:
        self.length_scale, self.ridge = length_scale, ridge
        self.centre = X.mean(axis=0)
        self.support = X - self.centre
        kernel = self._kernel(self.support)
        self.kernel_means = kernel.mean(axis=0)
        self.factor = centred_factor(kernel, ridge)
        self.alpha = linalg.cho_solve((self.factor, True), y - y.mean(), check_finite=False)
        self.alpha -= self.alpha.mean()
        self.intercept = float(y.mean() - self.kernel_means @ self.alpha)

    @cached_property
    def factor(self) -> Floats:
        """Left out of a model file, which it would dominate."""
        return centred_factor(self._kernel(self.support), self.ridge)

    @cached_property
    def _norms(self) -> Floats:
        return squared_norms(self.support)

    def _kernel(self, *rows: Floats) -> Floats:
        """k − 1. The α sum to zero, so the constant changes no prediction."""
        return kernel_less_one("rbf", squared_distances(*rows), self.length_scale)

    def _to_support(self, X: Floats) -> Floats:
        return self._kernel(X - self.centre, self.support, self._norms)

    def predict(self, X: Floats) -> Floats:
        return self._to_support(X) @ self.alpha + self.intercept

    def predict_with_leverage(self, X: Floats) -> tuple[Floats, Floats]:
        kernel = self._to_support(X)
        mean = kernel @ self.alpha + self.intercept
        own = 2 * self._relative_to_average(kernel)
        variance = own - squared_norms(self._whitened(kernel))
        return mean, np.maximum(variance / self.ridge, 0.0)

    def leverage_matrix(self, X: Floats) -> Floats:
        """The covariance of the predictions, whose diagonal is their leverage."""
        kernel = self._to_support(X)
        own = self._relative_to_average(kernel)
        covariance = self._kernel(X - self.centre) + own + own[:, None]
        whitened = self._whitened(kernel)
        return (covariance - whitened @ whitened.T) / self.ridge

    def _whitened(self, kernel: Floats) -> Floats:
        """By substitution. At a large γ, an explicit inverse leaves the leverage few digits."""
        return linalg.solve_triangular(self.factor, kernel.T, lower=True, check_finite=False).T

    def _relative_to_average(self, kernel: Floats) -> Floats:
        """Make ``kernel``, in place, the covariance of f(x) − ȳ with the references.

        Returns each row's half of the prior variance of f(x) − ȳ, in which the intercept cancels.
        """
        half = (self.kernel_means.mean() + self.ridge / len(self.alpha)) / 2 - kernel.mean(axis=1)
        kernel -= self.kernel_means
        kernel -= kernel.mean(axis=1, keepdims=True)
        return half
