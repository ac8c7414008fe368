"""The one covariance function that the definition needs and PyMC lacks."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt


class SameCode(pm.gp.cov.Covariance):
    """One between rows that have the same code in a column. A negative code matches nothing."""

    def full(self, X: Any, Xs: Any = None) -> Any:
        X, Xs = self._slice(X, Xs)
        return (pt.eq(X, (X if Xs is None else Xs).T) & (X >= 0)).astype("float64")

    def diag(self, X: Any) -> Any:
        return (self._slice(X, None)[0][:, 0] >= 0).astype("float64")
