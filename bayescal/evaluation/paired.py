"""Intervals for the difference between two models that predicted the same samples.

Each argument holds one value for each physical sample, along its last axis.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from bayescal.core.spectra import Floats, Ints
from bayescal.evaluation.metrics import ratio, standard_error

#: The fewest samples that leave Fearn's interval a degree of freedom.
MIN_SAMPLES = 3
#: Fewer samples than this have too few subsets for an interval, so their errors count as normal.
MIN_FOR_HALVES = 8
_SUBSET_BITS = 13
_MAX_BLOCKS = 256
# Errors that agree this closely differ by rounding, which must not count as evidence.
_ROUNDING = 1e-9


class Interval(NamedTuple):
    value: Floats
    lower: Floats
    upper: Floats


def mean_difference(
    first: Floats, second: Floats, ci_prob: float, blocks: Ints | None = None
) -> Interval:
    """The paired t interval."""
    difference = first - second
    mean, reach = difference.mean(axis=-1), reach_of_mean(difference, ci_prob, blocks)
    return Interval(mean, mean - reach, mean + reach)


def error_of_mean(values: Floats, blocks: Ints | None) -> Floats:
    """The standard error, or if it is larger, that for samples which share errors in blocks."""
    if blocks is None:
        return standard_error(values)
    deviations = values - values.mean(axis=-1, keepdims=True)
    sums = np.add.reduceat(
        deviations[..., np.argsort(blocks, kind="stable")],
        np.append(0, np.cumsum(np.bincount(blocks))[:-1]),
        axis=-1,
    )
    # A large block pulls the mean its own way, which hides that share of its deviation.
    squares = np.sum(sums**2 / (1 - np.bincount(blocks) / len(blocks)), axis=-1)
    return np.maximum(standard_error(values), np.sqrt(squares) / len(blocks))


def reach_of_mean(values: Floats, ci_prob: float, blocks: Ints | None) -> Floats:
    """Half the width of the t interval. Blocks of uneven sizes count as fewer of one size."""
    n = values.shape[-1]
    count = n if blocks is None else max(n**2 / np.sum(np.bincount(blocks) ** 2), 2)
    return _critical(count - 1, ci_prob) * error_of_mean(values, blocks)


def widened(interval: Interval, factor: Floats, margin: float) -> Interval:
    """The interval of a ratio, stretched on the log scale by a factor and then by a margin."""
    value = interval.value
    with np.errstate(all="ignore"):
        lower, upper = (value * (end / value) ** factor for end in interval[1:])
    return Interval(value, lower * np.exp(-margin), upper * np.exp(margin))


def probability_below_one(interval: Interval, ci_prob: float) -> Floats:
    """From the interval of a ratio, as if its logarithm were normal."""
    with np.errstate(all="ignore"):
        value, lower, upper = np.log(interval)
        z = -value / np.where(value < 0, upper - value, value - lower)
    return special.ndtr(np.nan_to_num(z) * special.ndtri((1 + ci_prob) / 2))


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
    interval holds every ρ for which a sign-flip test accepts that first − ρ² second has mean zero.
    Its limits are quantiles of the ratio over random halves of the samples (Hartigan's typical
    values). Unlike Fearn's it survives heavy tails, and unlike a t test it does not lose its power
    to one large error of the worse model.
    """
    n, a, b = first.shape[-1], first.mean(axis=-1), second.mean(axis=-1)
    if n < MIN_FOR_HALVES:
        c = cross.mean(axis=-1)
        value, lower, upper = spread_ratio(a, b, c, n - 1, ci_prob)
        error = 2 * np.sqrt(ratio(np.maximum(a * b - c**2, 0), n - 1))
        probability = special.stdtr(n - 1, ratio(b - a, error))
    else:
        ratios = np.sort(_ratios_of_halves(first, second), axis=-1)
        gaps = ratios.shape[-1] + 1
        beyond = int(gaps * (1 - ci_prob) / 2)
        value = np.sqrt(ratio(a, b))
        lower = np.sqrt(ratios[..., beyond - 1]) if beyond else np.zeros_like(a)
        upper = np.sqrt(ratios[..., -beyond]) if beyond else np.full_like(a, np.inf)
        probability = (np.sum(ratios < 1, axis=-1) + np.sum(ratios == 1, axis=-1) / 2 + 0.5) / gaps
    tied = np.abs(a - b) <= _ROUNDING * (a + b)
    lower, upper = (
        np.where(tied, np.fmin(lower, 1), lower),
        np.where(tied, np.fmax(upper, 1), upper),
    )
    return Interval(value, lower, upper), np.where(tied, 0.5, probability)


def _ratios_of_halves(first: Floats, second: Floats) -> Floats:
    n = first.shape[-1]
    n_blocks = min(n, _MAX_BLOCKS)
    # Sorting makes the result independent of the rows' order. Large sets are dealt into blocks,
    # after a shuffle: dealt in order of size, the blocks would be more alike than chance.
    order = np.argsort(first + second, axis=-1)[..., np.random.default_rng(1).permutation(n)]
    padding = [(0, 0)] * (first.ndim - 1) + [(0, -n % n_blocks)]
    sums = []
    for squares in (first, second):
        dealt = np.pad(np.take_along_axis(squares, order, axis=-1), padding)
        rounds = dealt.reshape(*first.shape[:-1], dealt.shape[-1] // n_blocks, n_blocks)
        sums.append(rounds.sum(axis=-2) @ _halves(n_blocks))
    return np.where(sums[0] == sums[1], 1.0, ratio(*sums))


@lru_cache(maxsize=4)
def _halves(n: int) -> Floats:
    """Columns of ones and zeros: every subset of n but the empty one, or a fixed draw of them."""
    if n <= _SUBSET_BITS:
        return (np.arange(1, 2**n) >> np.arange(n)[:, None] & 1).astype(float)
    return np.random.default_rng(0).integers(2, size=(n, 2**_SUBSET_BITS - 1), dtype=bool) * 1.0


def _critical(df: float, ci_prob: float) -> float:
    return float(special.stdtrit(df, (1 + ci_prob) / 2)) if df > 0 else np.nan
