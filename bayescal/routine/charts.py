"""The arithmetic of control charts: rules for errors, and a moving average for spectra."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from bayescal.core.distribution import Mixture, normal_log_density
from bayescal.core.spectra import Floats, Ints
from bayescal.models.domain import Domain

WARNING, ACTION = 2.0, 3.0
RULES = ("beyond the action limit", "two of three beyond a warning limit", "nine on one side")
#: The weight of the newest spectrum in the moving average.
SMOOTHING = 0.1
#: The largest t over all places for a step is beyond this about once in a hundred steady records.
_STEP = 3.6


def normal_scores(
    distribution: Mixture, references: Floats, censoring: np.ndarray | None = None
) -> Floats:
    """Where each reference lies in its distribution, as a standard normal value.

    For a limit, and for zero on the square-root scale, it is the mean of what lies beyond.
    """
    z = special.ndtri(np.clip(distribution.cdf(references), 1e-15, 1 - 1e-15))
    side = np.zeros(len(z)) if censoring is None else censoring.astype(float)
    if distribution.response == "sqrt":
        side = np.where((side == 0) & (references == 0), -1.0, side)
    return np.where(side == 0, z, side * np.exp(normal_log_density(z)) / special.ndtr(-side * z))


def broken_rules(z: Floats, sample: Ints) -> np.ndarray:
    """For each standardised error, the first of ``RULES`` that it breaks, or an empty string.

    Scans of one sample share its error, so a run counts only if its samples all differ.
    """
    sides = (z, -z)
    broken = [
        np.abs(z) > ACTION,
        np.any([_ends_run(side > WARNING, sample, 2, 3) for side in sides], axis=0),
        np.any([_ends_run(side > 0, sample, 9, 9) for side in sides], axis=0),
    ]
    return np.select(broken, RULES, "")


def _ends_run(hit: np.ndarray, sample: Ints, needed: int, length: int) -> np.ndarray:
    """Whether each point is a hit, with ``needed`` samples hit among the last ``length`` points."""
    marks = np.pad(np.where(hit, sample, -1), (length, 0), constant_values=-1)
    windows = np.sort(sliding_window_view(marks, length)[1:], axis=1)
    return hit & (np.count_nonzero(np.diff(windows, prepend=-1), axis=1) >= needed)


def latest_step(z: Floats) -> int:
    """Where the standardised errors last changed their level, or 0 if they did not."""
    n = len(z)
    if n < 3:
        return 0
    before = np.arange(1, n)
    # Successive differences give a scale that a step hardly changes.
    scale = max(float(np.sqrt(np.mean(np.diff(z) ** 2) / 2)), 1.0)
    t = np.abs(np.cumsum(z - z.mean())[:-1]) / (scale * np.sqrt(before * (n - before) / n))
    step = int(before[t.argmax()])
    return step + latest_step(z[step:]) if t.max() > _STEP else 0


def spectral_drift(domain: Domain, features: Floats, sample: Ints) -> Floats:
    """The distances of the spectra's moving average over their limits, as (spectra, distances).

    The average's departure from the calibration's mean is scaled to vary as a single spectrum does.
    The limits for single spectra then apply, and a shift that persists counts several times over.
    """
    space, limits = domain.space, domain.distance_limits
    excess = np.nan_to_num((space.distances(features) / limits).max(axis=1), nan=np.inf)
    # Pulled in to the limit, so that one faulty spectrum does not pass for a drift.
    averages = np.nan_to_num(features - space.mean) * (SMOOTHING / np.maximum(excess, 1.0))[:, None]
    for row in range(1, len(averages)):
        averages[row] += (1 - SMOOTHING) * averages[row - 1]
    averages /= np.sqrt(_average_variance(sample) + 1 / domain.n_independent)[:, None]
    return space.distances(averages + space.mean) / limits


def _average_variance(sample: Ints) -> Floats:
    """The variance of the moving average of unit variables, which scans of one sample share."""
    keep, variance = 1 - SMOOTHING, np.zeros(len(sample) + 1)
    last: dict[int, tuple[int, float]] = {}
    for row, code in enumerate(sample.tolist()):
        seen_at, weight = last.get(code, (row, 0.0))
        weight *= keep ** (row - seen_at)
        variance[row + 1] = keep**2 * variance[row] + SMOOTHING * (2 * weight + SMOOTHING)
        last[code] = (row, weight + SMOOTHING)
    return variance[1:]
