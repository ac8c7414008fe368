"""Intervals for the difference between two models that predicted the same samples.

Each argument holds one value for each physical sample, along its last axis.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from bayescal.evaluation.metrics import ratio, standard_error
from bayescal.spectra import Floats

#: The fewest samples that leave Fearn's interval a degree of freedom.
MIN_SAMPLES = 3
#: Fewer samples than this say too little about their errors' tails, which are then taken as normal.
MIN_FOR_FIELLER = 20
# Errors that agree this closely differ by rounding, which must not count as evidence.
_ROUNDING = 1e-9


class Interval(NamedTuple):
    value: Floats
    lower: Floats
    upper: Floats


def mean_difference(first: Floats, second: Floats, ci_prob: float) -> Interval:
    """The paired t interval."""
    difference = first - second
    mean = difference.mean(axis=-1)
    reach = _critical(difference.shape[-1] - 1, ci_prob) * standard_error(difference)
    return Interval(mean, mean - reach, mean + reach)


def spread_ratio(first: Floats, second: Floats, cross: Floats, df: int, ci_prob: float) -> Interval:
    """Fearn's (1996) form of the Pitman-Morgan interval, from two variances and their covariance.

    It is exact for normal errors, with ``df`` = n − 2 about the means and n − 1 about zero.
    """
    unshared = np.clip(1 - ratio(cross**2, first * second), 0, 1)
    k = 1 + 2 * unshared * _critical(df, ci_prob) ** 2 / max(df, 1)
    factor = np.sqrt(k + np.sqrt(k**2 - 1))
    value = np.sqrt(ratio(first, second))
    return Interval(value, value / factor, value * factor)


def rmsep_ratio(
    first: Floats, second: Floats, cross: Floats, ci_prob: float
) -> tuple[Interval, Floats]:
    """The ratio of RMSEPs, and the probability that it is below one.

    ``first`` and ``second`` are squared errors, and ``cross`` the products of the errors. The
    interval is Fieller's: every ρ for which a t test accepts that first − ρ² second has mean
    zero. Unlike Fearn's, it holds for biased and heavy-tailed errors. The probability comes from
    the same statistic at ρ = 1, so the two never disagree.
    """
    n = first.shape[-1]
    a, b = first.mean(axis=-1), second.mean(axis=-1)
    if n < MIN_FOR_FIELLER:
        c = cross.mean(axis=-1)
        interval = spread_ratio(a, b, c, n - 1, ci_prob)
        error = 2 * np.sqrt(ratio(np.maximum(a * b - c**2, 0), n - 1))
    else:
        interval = _fieller(first, second, _critical(n - 1, ci_prob))
        error = standard_error(first - second)
    tied = np.abs(a - b) <= _ROUNDING * (a + b)
    return interval, special.stdtr(n - 1, np.where(tied, 0.0, ratio(b - a, error)))


def _fieller(first: Floats, second: Floats, critical: float) -> Interval:
    n = first.shape[-1]
    a, b = first.mean(axis=-1, keepdims=True), second.mean(axis=-1, keepdims=True)
    # In units of their own means, the limits of ρ² are the roots of p x² − 2 q x + r.
    u, v = ratio(first, a) - 1, ratio(second, b) - 1
    r, q, p = (1 - critical**2 * np.sum(w, axis=-1) / (n * (n - 1)) for w in (u * u, u * v, v * v))
    far = q + np.sqrt(np.maximum(q**2 - p * r, 0))
    lower = np.where(r <= 0, 0.0, ratio(r, far))
    upper = np.where(p <= 0, np.inf, ratio(far, p))
    value = np.sqrt(ratio(a, b))[..., 0]
    with np.errstate(invalid="ignore"):
        return Interval(value, value * np.sqrt(lower), value * np.sqrt(upper))


def _critical(df: int, ci_prob: float) -> float:
    return float(special.stdtrit(df, (1 + ci_prob) / 2)) if df > 0 else np.nan
