"""The priors as tables, for the compiled densities that NUTS calls. A fit compiles nothing."""

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.compiling import compiled
from bayescal.gp.prior_density import PriorDensity

_PRIOR_STEP = 0.01
_PRIOR_REACH = 30.0
# Beyond this, exponentials would overflow.
FAR = 60.0


def prior_table(density: PriorDensity, centre: Floats) -> Floats:
    """For each element of ``z``: its limit, its width, a start, and log densities from there."""
    z = centre + np.arange(-_PRIOR_REACH, _PRIOR_REACH, _PRIOR_STEP)[:, None]
    values = np.nan_to_num(density.log_density_of_z(z), nan=-1e100, neginf=-1e100, posinf=-1e100)
    return np.ascontiguousarray(np.vstack([density.lower, density.width, z[0], values]).T)


@compiled
def log_prior(priors: Floats, z: Floats, gradient: Floats) -> float:
    """By cubics through four entries of each table. The slopes are added to ``gradient``."""
    total = 0.0
    for k in range(len(z)):
        place = (z[k] - priors[k, 2]) / _PRIOR_STEP + 3.0
        if not 4.0 <= place < priors.shape[1] - 2.0:
            return -np.inf
        i = int(place)
        t, before, here, after = place - i, priors[k, i - 1], priors[k, i], priors[k, i + 1]
        square = (before + after) / 2.0 - here
        cube = (priors[k, i + 2] - before) / 6.0 + (here - after) / 2.0
        line = (after - before) / 2.0 - cube
        total += here + t * (line + t * (square + t * cube))
        gradient[k] += (line + t * (2.0 * square + 3.0 * t * cube)) / _PRIOR_STEP
    return total


@compiled
def parameters(priors: Floats, z: Floats) -> tuple[Floats, Floats]:
    """As ``PriorDensity.theta``: the parameters, and the slopes of their logs by ``z``."""
    values, slopes = np.empty(len(z)), np.empty(len(z))
    for k in range(len(z)):
        above = priors[k, 1] / (1.0 + np.exp(-z[k])) if priors[k, 1] < np.inf else np.exp(z[k])
        values[k] = priors[k, 0] + above
        slopes[k] = above * (1.0 - above / priors[k, 1]) / values[k]
    return values, slopes
