"""Find the check samples whose reference is a slip, such as a typo."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayescal.core.distribution import Mixture
from bayescal.core.spectra import Floats
from bayescal.routine.adapting.deviation import Deviation, Posterior

#: The prior probability that a reference is a slip, which may then be any value.
_SLIPS = 0.005
#: No slip is sought among errors within this many standard deviations, or robust ones.
_PLAIN, _PLAIN_ROBUST = 3.3, 4.5
_MOST_SLIPS = 12


def find_slips(
    candidates: Sequence[Deviation], log_prior: Floats, y: Floats, spread: float
) -> tuple[np.ndarray, list[Posterior]]:
    """Which references are likelier to be slips than to be explained by any of ``candidates``.

    The worst are dropped one by one, up to a quarter of all, since two slips hide each other. The
    number with the highest posterior probability wins. Each candidate's posterior is without them.
    """
    middle, sides = np.median(y), candidates[0].sides
    width = max(spread, float(np.median(np.abs(y - middle))))
    as_slip = np.log(_SLIPS) + Mixture.single(0 * y + middle, width, df=1.0).log_density(y, sides)
    kept, tried = np.ones(len(y), bool), []
    for _ in range(min(np.sum(sides == 0) - 2, max(1, len(y) // 4), _MOST_SLIPS) + 1):
        rows = np.flatnonzero(kept)
        posteriors = [candidate.subset(rows).posterior() for candidate in candidates]
        evidence = log_prior + [posterior.log_evidence for posterior in posteriors]
        tried.append((np.logaddexp.reduce(evidence) + as_slip[~kept].sum(), ~kept, posteriors))
        left_out = posteriors[evidence.argmax()].left_out()
        errors, variance = left_out.latent_moments()
        errors[sides[rows] * errors > 0] = 0.0  # an estimate beyond a limit agrees with it
        residuals = candidates[int(evidence.argmax())].residuals[kept & (sides == 0)]
        apart = np.abs(residuals - np.median(residuals))
        masked = apart.max() > _PLAIN_ROBUST * np.median(apart) / special.ndtri(0.75)
        if not masked and (errors**2 < _PLAIN**2 * variance).all():
            break
        kept[rows[np.argmin(left_out.log_density(0.0, sides[rows]))]] = False
    return max(tried, key=lambda trial: trial[0])[1:]
