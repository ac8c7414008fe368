"""Rough draws from every arm of a posterior.

Any of several kernels on the spectrum may explain the references while the others fade, and a rough
function may take the place of the noise. Each such choice is a narrow arm, which a sampler that
starts in another seldom finds.
"""

from typing import Any

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.process import GaussianProcess
from bayescal.gp.search import Optimum, find_mode_of_z, posterior_of_z

# While an arm is searched, the other terms are held this far down in z, to within this sd.
_FADED, _HELD = 1.5, 0.1
# An arm that is this far below the mode in log density has no mass.
_HOPELESS = 15.0
_TOLERANCE, _DRAWS = 0.1, 500


def rough_draws(modes: list[Optimum], least_information: float, rng: np.random.Generator) -> Floats:
    """The modes, and then normal draws about each in turn."""
    each = []
    for mode in modes:
        sizes, axes = np.linalg.eigh(mode.information)
        spread = axes / np.sqrt(np.maximum(sizes, least_information))
        moves = rng.standard_normal((_DRAWS, len(sizes))) @ spread.T
        each.append(np.vstack([mode.point, mode.point + moves]))
    return np.concatenate(np.stack(each, axis=1))


def other_arms(process: GaussianProcess, mode: Optimum) -> list[Optimum]:
    """For each term, the best ``z`` at which it has no rival; and the best with little noise."""
    covariance, density = process.covariance, process.prior_density
    rivals: list[Any] = [
        process.layout[signal]
        for signal, term in covariance.terms.items()
        if any(not isinstance(covariance.factors[index].kernel.on, str) for index in term)
    ]
    # The priors' modes, on a grid about the posterior's.
    grid = mode.point + np.linspace(-10.0, 10.0, 81)[:, None]
    usual = grid[np.nan_to_num(density.log_density_of_z(grid), nan=-np.inf).argmax(axis=0)]
    low = np.minimum(usual.diagonal(), mode.point) - _FADED
    searches = []
    for own in rivals if len(rivals) > 1 else []:
        start = mode.point.copy()
        start[own] = mode.point[rivals].max()
        searches.append((start, [other for other in rivals if other != own]))
    if process.noise.gaussian and process.inducing is None:  # a sparse GP cannot interpolate
        searches.append((mode.point, [process.layout["noise_sd"]]))
    posterior, arms = posterior_of_z(process), []
    for start, faded in searches:
        held = np.isin(np.arange(len(low)), faded)

        def prior(z: Floats, held: np.ndarray = held) -> Floats:
            return np.where(held, -0.5 * ((z - low) / _HELD) ** 2, density.log_density_of_z(z))

        first = density.theta(np.where(held, low, start))[0]
        point = find_mode_of_z(process, _TOLERANCE, first, prior).point
        there = posterior(point)
        if there.value > mode.value - _HOPELESS:
            arms.append(Optimum(point, there.value, there.information, True))
    return arms
