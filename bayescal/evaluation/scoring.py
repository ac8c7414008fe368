"""Score predictions sample by sample, against references that may be only limits."""

import numpy as np
from scipy import special, stats

from bayescal.core import response as responses
from bayescal.core.censoring import Censoring
from bayescal.core.distribution import Mixture, normal_log_density
from bayescal.core.spectra import Floats
from bayescal.evaluation.metrics import ratio
from bayescal.models.elpd import with_zeros_as_limits

POINTWISE = ("estimate", "sd", "lower", "upper", "pit", "inside", "log_score", "crps")
_LEGENDRE_POINTS = 10
# Beyond this many standard deviations, the squared tail probability in the CRPS is nothing.
_REACH = 10.0
_TAIL = 0.005
_GOLDEN = (np.sqrt(5) - 1) / 2


def pointwise(
    predicted: Mixture | Floats, y: Floats, ci_prob: float, censoring: Censoring | None = None
) -> dict[str, Floats]:
    """The values named in ``POINTWISE``. Point predictions have only an estimate."""
    if not isinstance(predicted, Mixture) and predicted.ndim == 1:
        return {name: np.full(len(y), np.nan) for name in POINTWISE} | {"estimate": predicted}
    sides = np.zeros(len(y), np.int8) if censoring is None else censoring
    scored_sides, tail = with_zeros_as_limits(y, sides), (1 - ci_prob) / 2
    # Only between the limits is it known of every sample which side of a value it lies on.
    window = y[sides < 0].max(initial=-np.inf), y[sides > 0].min(initial=np.inf)
    if isinstance(predicted, Mixture):
        (estimate, sd), (lower, upper) = predicted.moments(), predicted.interval(ci_prob)
        below, log_score = predicted.cdf(y), predicted.log_density(y, scored_sides)
        crps = mixture_crps(predicted, y, window)
        spread_sides = scored_sides if predicted.response == "sqrt" else sides
    else:
        draws = np.sort(predicted, axis=0)
        estimate, sd = draws.mean(axis=0), draws.std(axis=0, ddof=1)
        lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
        below = (np.sum(draws <= y, axis=0) + 0.5) / (len(draws) + 1)
        beyond = np.log(np.where(scored_sides < 0, below, 1 - below))
        log_score = np.where(scored_sides == 0, draws_log_density(draws, y), beyond)
        crps, spread_sides = draws_crps(np.clip(draws, *window), np.clip(y, *window)), sides
    # A limit leaves a range of places in the distribution. It counts as inside the interval by the
    # share of that range which is, and takes an evenly spread place in it (Czado et al. 2009).
    first, last = np.where(spread_sides < 0, 0, below), np.where(spread_sides > 0, 1, below)
    shared = np.maximum(np.minimum(last, 1 - tail) - np.maximum(first, tail), 0)
    inside = np.where(sides == 0, (lower <= y) & (y <= upper), shared / (last - first + 1e-300))
    pit = first + (last - first) * (np.cumsum(spread_sides != 0) * _GOLDEN % 1)
    crps = crps if window[0] < window[1] else np.full(len(y), np.nan)
    values = (estimate, sd, lower, upper, pit, inside, log_score, crps)
    return dict(zip(POINTWISE, values, strict=True))


def mixture_crps(
    mixture: Mixture, y: Floats, window: tuple[float, float] = (-np.inf, np.inf)
) -> Floats:
    """∫ (F(x) − [x ≥ y])² dx over a window, on pieces that end at y and at the centre."""
    mean, variance = mixture.latent_moments()
    sd, response = np.sqrt(variance), mixture.response

    def place(u: Floats) -> Floats:
        return responses.backward(response, mean + sd * np.sinh(u))

    def position(x: Floats | float) -> Floats:
        u = np.arcsinh((responses.forward(response, np.asarray(x)) - mean) / sd)
        return np.clip(u, -np.arcsinh(_REACH), np.arcsinh(_REACH))

    y = np.clip(y, *window)
    start = position(max(window[0], 0.0) if response == "sqrt" else window[0])
    edge = np.maximum(position(window[1]), start)
    at_y = np.clip(position(y), start, edge)
    ends = np.sort([start, at_y, np.clip(0, start, edge), edge], axis=0)
    total = np.abs(y - np.clip(place(at_y), *window))
    for low, high in zip(ends[:-1], ends[1:], strict=True):
        half, above = (high - low) / 2, low >= at_y
        for point, weight in zip(*special.roots_legendre(_LEGENDRE_POINTS), strict=True):
            u = low + half * (1 + point)
            x = place(u)
            stretch = sd * np.cosh(u) / responses.slope(response, x)
            total += weight * half * stretch * (mixture.cdf(x) - above) ** 2
    return total


def draws_crps(ascending: Floats, y: Floats) -> Floats:
    """E|X − y| − ½ E|X − X′|, without the bias of a finite number of draws."""
    n = len(ascending)
    spread = (2 * np.arange(n) - n + 1) @ ascending / (n * (n - 1))
    return np.mean(np.abs(ascending - y), axis=0) - spread


def draws_log_density(draws: Floats, y: Floats) -> Floats:
    """A kernel estimate, with the draws pulled in so that smoothing adds no variance."""
    sd = draws.std(axis=0, ddof=1)
    mean = draws.mean(axis=0)
    z, at = ratio(draws - mean, sd), ratio(y - mean, sd)
    width = 1.06 * len(draws) ** -0.2 * np.clip(stats.iqr(z, axis=0) / 1.349, 0.1, 1)
    kernels = normal_log_density((at - np.sqrt(1 - width**2) * z) / width)
    density = special.logsumexp(kernels, axis=0) - np.log(len(draws) * width)
    # Past the last draws a kernel estimate falls far too fast, and would decide the mean score.
    beyond = np.abs(np.mean(z <= at, axis=0) - 0.5) > 0.5 - _TAIL
    density = np.where(beyond, np.maximum(density, normal_log_density(at)), density)
    return density + np.log(ratio(1.0, sd))
