"""Student's t. Importing SciPy's quantiles would add a quarter to the time of a prediction."""

import math
from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np
import scipy

from bayescal.core.spectra import Floats

#: Beyond these, the integral below is a difference of nearly equal numbers.
_LEAST_TAIL, _MOST_DF = 1e-5, 1e4


def log_density(z: Floats, df: Floats | float) -> Floats:
    constant = -scipy.special.betaln(df / 2, 0.5) - 0.5 * np.log(df)
    return constant - (df + 1) / 2 * np.log1p(z**2 / df)


def log_cdf(z: Floats, df: Floats | float) -> Floats:
    """Where the probability underflows, from the first term of the tail's expansion."""
    probability = scipy.special.stdtr(df, z)
    with np.errstate(divide="ignore", invalid="ignore"):
        tail = log_density(z, df) + np.log(np.abs(1.0 / z + z / df))
        return np.where((probability < 1e-300) & np.isfinite(z), tail, np.log(probability))


@lru_cache(maxsize=256)
def quantile(df: float, probability: float) -> float:
    """``df`` may be infinite, for the normal distribution."""
    if not _LEAST_TAIL < probability < 1 - _LEAST_TAIL or _MOST_DF < df < np.inf or df < 1:
        return float(scipy.special.stdtrit(df, probability))
    normal = NormalDist().inv_cdf(probability)
    if df == np.inf:
        return normal
    # With t = √df sinh(u), the density of u is a constant over cosh(u) ** df.
    constant = math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2)) / math.sqrt(math.pi)
    (points, weights), u = _gauss_legendre(), math.asinh(normal / math.sqrt(df))
    # The normal quantile is nearer to zero, and from that side Newton's method never overshoots.
    for _ in range(25):
        mass = u / 2 * weights @ np.cosh(u / 2 * (points + 1)) ** -df
        u += ((probability - 0.5) / constant - mass) * math.cosh(u) ** df
    return math.sqrt(df) * math.sinh(u)


@cache
def _gauss_legendre() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(40)
