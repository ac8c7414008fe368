"""Scores of predictions against references, as functions of arrays.

An error is predicted − reference. Samples run along the last axis.
"""

import numpy as np
from numpy.polynomial import Polynomial

from bayescal.core.spectra import Floats


def rmsep(errors: Floats) -> Floats:
    """Root mean square error of prediction."""
    return np.sqrt(np.mean(errors**2, axis=-1))


def bias(errors: Floats) -> Floats:
    return np.mean(errors, axis=-1)


def sep(errors: Floats) -> Floats:
    """Standard error of prediction: the errors' standard deviation, on n − 1."""
    centred = errors - np.mean(errors, axis=-1, keepdims=True)
    return np.sqrt(ratio(np.sum(centred**2, axis=-1), errors.shape[-1] - 1))


def slope(x: Floats, y: Floats) -> Floats:
    """The least-squares slope of ``y`` on ``x``."""
    x, y = (values - np.mean(values, axis=-1, keepdims=True) for values in (x, y))
    return ratio(np.sum(x * y, axis=-1), np.sum(x * x, axis=-1))


def coverage(lower: Floats, upper: Floats, reference: Floats) -> Floats:
    """The share of references inside their intervals."""
    return np.mean((lower <= reference) & (reference <= upper), axis=-1)


def trend(reference: Floats, estimate: Floats, degree: int) -> Floats:
    """Coefficients of a polynomial of predicted on reference, from the constant upwards."""
    if len(np.unique(reference)) <= degree:
        return np.full(degree + 1, np.nan)
    coefficients = Polynomial.fit(reference, estimate, degree).convert().coef
    return np.pad(coefficients, (0, degree + 1 - len(coefficients)))


def standard_error(values: Floats) -> Floats:
    """The standard error of the mean."""
    return sep(values) / np.sqrt(values.shape[-1])


def ratio(numerator: Floats | float, denominator: Floats | float) -> Floats:
    """A quotient that is quietly infinite or NaN where it is not defined."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(numerator, denominator)
