"""What the references themselves say about the next one, whatever its spectrum."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats

# A new sample is expected within about this many standard deviations of the references' mean.
_BREADTH = 2.0
# No value is ever less than about this share as likely as the GP alone would have it.
_FLOOR = 0.2
_MAX_BUMPS = 200


@stored("plausible", "mean variance usual widest centres heights width")
@dataclass(frozen=True, eq=False)
class Plausible:
    """Two priors for a new reference, which matter only as far as the GPs are unsure of it.

    A GP extrapolates without limit, so a broad normal first draws its estimate towards the mean.
    A GP also takes references to be normal, so its distribution is then multiplied by the ratio of
    their real density to that normal one: 1 + Σ height × N(centre, width²).
    """

    mean: float
    variance: float
    #: The GPs' variance for a usual spectrum. Only what exceeds it draws an estimate in.
    usual: float
    #: The limit of that excess in the result.
    widest: float
    centres: Floats
    heights: Floats
    width: float

    @classmethod
    def of(cls, y: Floats, usual: float, *, bounded: bool) -> Self:
        """``bounded`` is for a log or root scale, where a huge variance would raise the mean."""
        mean, sd = float(y.mean()), float(y.std()) or np.sqrt(usual)
        # Smoothing with this twice, here and by the bumps, is half of Silverman's bandwidth.
        width = max(0.375 * sd * len(y) ** -0.2, (np.ptp(y) + 4 * sd) / _MAX_BUMPS)
        centres = np.arange(y.min() - 2 * sd, y.max() + 2 * sd, width)
        real = _normal(centres[:, None] - y, width**2).mean(axis=1)
        assumed = _normal(centres - mean, sd**2 + width**2)
        # Far out, where neither has any mass, this brings the ratio back to one.
        tails = 0.05 * _normal(centres - mean, (3 * sd) ** 2)
        heights = (real - assumed) / (assumed + tails) * width / (1.0 + _FLOOR)
        return cls(mean, sd**2, usual, sd**2 if bounded else np.inf, centres, heights, width)

    def __call__(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        usual, broad = np.minimum(variance, self.usual), _BREADTH**2 * self.variance
        excess = variance - usual
        trust = broad / (broad + excess)
        drawn_in = self.mean + trust * (mean - self.mean)
        spread = trust * variance
        offsets, total = self.centres - drawn_in[:, None], spread + self.width**2
        # Each bump's mass is this over the root of the total.
        masses = self.heights / np.sqrt(2 * np.pi) * np.exp(offsets**2 * (-0.5 / total)[:, None])
        pull = np.vecdot(masses, offsets) / (np.sqrt(total) + np.sum(masses, axis=1))
        # The GP may be right after all, so the interval still reaches its estimate.
        doubt = excess + (drawn_in - mean) ** 2
        if self.widest < np.inf:
            doubt = doubt / (1 + doubt / self.widest)
        return drawn_in + pull * spread / total, usual + doubt


def _normal(offsets: Floats, variance: Floats | float) -> Floats:
    return np.exp(-0.5 * offsets**2 / variance) / np.sqrt(2 * np.pi * variance)
