"""Stand in for references that are only limits, so that their errors can be summarised."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayescal.core.spectra import Floats, Ints


@dataclass(frozen=True)
class Unseen:
    """What is not known of censored references, for which their expected values stand in."""

    #: Each reference's variance about the value that stands for it; zero where it is exact.
    variance: Floats
    #: What each row tells of the bias, as a share of what an exact reference does.
    information: Floats


def fill_censored(
    estimate: Floats, sd: Floats, limits: Floats, censoring: np.ndarray | None, sample: Ints
) -> tuple[Floats, Unseen | None]:
    """References with each limit replaced by its expected value, and what that leaves unknown.

    The errors are taken as normal, in proportion to the predictive ``sd``. Their mean and spread
    are the maximum-likelihood ones (Tobin 1958), found by expectation-maximisation. Dropping the
    censored rows would keep only the references that happened to fall on one side of the limit.
    """
    if censoring is None or not censoring.any():
        return limits, None
    weights, side = scan_weights(sample) / (sample.max() + 1), censoring.astype(float)
    if (exact := side == 0).any():
        # The huge sd of an odd spectrum would otherwise add an error that nobody has seen.
        sd = np.where(exact, sd, np.minimum(sd, np.quantile(sd[exact], 0.9)))
    observed = (limits - estimate) / sd
    mean, scale = 0.0, 1.0
    for _ in range(500):
        inward = side * (observed - mean) / scale
        hazard = np.sqrt(2 / np.pi) / special.erfcx(inward / np.sqrt(2))
        expected = np.where(side == 0, observed, mean + side * scale * hazard)
        information = np.where(side == 0, 1.0, np.clip(hazard * (hazard - inward), 0, 1))
        variance = scale**2 * (1 - information)
        earlier, mean = (mean, scale), float(weights @ expected)
        scale = max(np.sqrt(weights @ ((expected - mean) ** 2 + variance)), 1e-9)
        if abs(mean - earlier[0]) + abs(scale - earlier[1]) < 1e-8 * scale:
            break
    filled = np.where(side == 0, limits, estimate + sd * expected)
    return filled, Unseen(variance * sd**2, information)


def scan_weights(sample: Ints) -> Floats:
    """Weights that add up to one for each sample."""
    return 1.0 / np.bincount(sample)[sample]
