"""Partial least-squares and principal component regression."""

from __future__ import annotations

from typing import Any

from bayescal.models.linear.model import FactorModel
from bayescal.models.linear.pca import cross_validate_pcr, fit_pcr
from bayescal.models.linear.pls import cross_validate_pls, fit_pls
from bayescal.serialization import saveable


@saveable
class PLSR(FactorModel):
    """Partial least-squares regression, on centred and not autoscaled spectra."""

    _factors = staticmethod(fit_pls)
    _cross_validate = staticmethod(cross_validate_pls)

    def __init__(
        self,
        *,
        n_components: int | None = None,
        max_components: int = 25,
        selection: str = "simplest",
        cv: int | str = 10,
        form: str = "wold",
        preprocess: Any = None,
        response: str = "identity",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.selection = selection
        self.cv = cv
        self.form = form
        self.preprocess = preprocess
        self.response = response
        self.random_state = random_state


@saveable
class PCR(FactorModel):
    """Principal component regression, on centred and not autoscaled spectra."""

    _factors = staticmethod(fit_pcr)
    _cross_validate = staticmethod(cross_validate_pcr)

    def __init__(
        self,
        *,
        n_components: int | None = None,
        max_components: int = 25,
        selection: str = "simplest",
        cv: int | str = 10,
        preprocess: Any = None,
        response: str = "identity",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.max_components = max_components
        self.selection = selection
        self.cv = cv
        self.preprocess = preprocess
        self.response = response
        self.random_state = random_state
