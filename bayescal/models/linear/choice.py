"""A cross-validated factor model with its number of factors chosen."""

from dataclasses import dataclass

import numpy as np

from bayescal.core import response as responses
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats
from bayescal.models.linear.factors import Factors

#: Mean squared errors within this ratio of the least count as comparable, under each rule.
COMPARABLE = {"simplest": 1.05, "minimum": 1.0}


@dataclass(frozen=True)
class FactorChoice:
    factors: Factors
    #: Out-of-fold predictions and leverages, as (2, samples, numbers of factors).
    paths: Floats
    squared_errors: Floats
    k: int

    @property
    def squared_error(self) -> float:
        return float(self.squared_errors[self.k - 1])

    @property
    def estimates(self) -> Floats:
        """Out of fold, on the response scale."""
        return self.paths[0, :, self.k - 1]

    @property
    def coefficients(self) -> Floats:
        return self.factors.coefficients()[self.k - 1].copy()


def mean_squared_errors(predicted: Floats, samples: Samples) -> Floats:
    """In the units of the references, from predictions of shape (..., samples, models)."""
    errors = responses.backward(samples.response, predicted) - samples.references[:, None]
    if (tiny := samples.in_tiny_group).any():
        errors = errors[..., ~tiny, :]
    return np.einsum("...ij,...ij->...j", errors, errors) / errors.shape[-2]


def choose_factors(
    factors: Factors, paths: Floats, samples: Samples, n_components: int | None, selection: str
) -> FactorChoice:
    """``n_components`` as far as the rank allows, or else the number that ``selection`` prefers."""
    if not len(factors):
        raise ValueError(
            "The spectra are all the same after preprocessing, or have nothing in common with "
            "the references, so there is no factor. Check the file and the preprocessing steps."
        )
    errors = mean_squared_errors(paths[0, :, : len(factors)], samples)
    if n_components is not None:
        return FactorChoice(factors, paths, errors, min(int(n_components), len(errors)))
    rounding = 1e-20 * np.var(samples.references)
    comparable = errors <= COMPARABLE[selection] * errors.min() + rounding
    return FactorChoice(factors, paths, errors, 1 + int(np.argmax(comparable)))
