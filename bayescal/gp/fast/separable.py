"""A covariance of the form s²(R(ℓ) + λD + ρZZᵀ), where one factorisation serves every s, λ and ρ.

R is the kernel's correlation, λ the noise variance over s², D each sample's share of that noise,
and Z the groups' indicators. Everything is then a smooth function of at most four "shape"
coordinates: log ℓ, log λ, log ρ/λ, and the logit of the laboratory's share of the noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayescal.core.spectra import Floats
from bayescal.gp.kernels import RBF
from bayescal.gp.process import GaussianProcess
from bayescal.gp.solvers.base import Factorisation, Scales, Sites, Solver
from bayescal.gp.solvers.trend import Trend

#: The order in which the fast path's compiled code takes the parameters.
NAMES = ["length_scale", "signal_sd", "noise_sd", "group_sd"]
#: The search and the table factorise at multiples of this in log ℓ.
LENGTH_STEP = 0.15
# Every point of a grid inverts a matrix of this order.
_MAX_GROUPS = 60

#: From values of λ and of ρ/λ to the summaries of :class:`Trend` for s = 1, as (summary, λ, ρ/λ).
type Summaries = Callable[[Floats, Floats], Floats]


class Slice(NamedTuple):
    """The points of a grid that share a factorisation."""

    log_length_scale: float
    logit_share: float
    #: The values of λ, and of ρ/λ.
    noise: Floats
    ratios: Floats


def is_separable(process: GaussianProcess, max_groups: float = _MAX_GROUPS) -> bool:
    plain = list(process.layout) == NAMES[: 3 + (process.groups is not None)]
    return plain and process.noise.gaussian and len(process.group_levels) <= max_groups


def suits_a_table(process: GaussianProcess) -> bool:
    """Uneven noise would need a factorisation for each length scale at each noise level."""
    return is_separable(process) and not Separable(process).uneven


class Separable:
    def __init__(self, process: GaussianProcess) -> None:
        self.process, noise = process, process.noise
        self.grouped = process.groups is not None
        known = np.atleast_1d(noise.known / noise.shares)
        #: Whether D changes with ``noise_sd``.
        self.uneven = bool(np.abs(known - noise.mean_laboratory).max() > 1e-9 * known.max())
        #: About how many more length scales it takes to interpolate this kernel than a Matérn.
        self.roughness = 2.2 if isinstance(process.kernel, RBF) else 1.0

    def coordinates(self, theta: Floats) -> Floats:
        values, laboratory = self.process.values(theta), self.process.noise.mean_laboratory
        unknown = self.process.unknown_variance(values)
        shape = [values["length_scale"], (unknown + laboratory) / values["signal_sd"] ** 2]
        if self.grouped:
            shape.append(values["group_sd"] ** 2 / (unknown + laboratory))
        if self.uneven:
            shape.append(laboratory / unknown)
        return np.log(shape).T

    def _at(self, log_length_scale: float, logit_share: float) -> tuple[Solver, Sites]:
        process, noise = self.process, self.process.noise
        profile = np.broadcast_to(noise.shares, len(process))
        if self.uneven:
            share = min(float(expit(logit_share)), 1.0 - 1e-15)
            profile = (1.0 - share) * profile + share * noise.known / noise.mean_laboratory
        values = {"length_scale": float(np.exp(log_length_scale)), "signal_sd": 1.0}
        return process.solver(values), Sites(process.tamed_y, profile)

    def reduced(self, log_length_scale: float) -> Summaries:
        """For even noise. It is kept, since the search and each table ask for the same points."""
        at, known = round(log_length_scale, 9), self.process.reductions
        if at not in known:
            known[at] = self._reduced(at)
        return known[at]

    def _reduced(self, log_length_scale: float) -> Summaries:
        solver, sites = self._at(log_length_scale, 0.0)
        reduction, root = solver.reduce(sites), solver.split.root

        def summaries(noise: Floats, ratios: Floats) -> Floats:
            log_determinant, gram = reduction(noise)
            return Trend(gram, root, np.outer(noise, ratios), 0.0).summaries(log_determinant)

        return summaries

    def factorise(self, at: Slice, level_variance: float) -> Factorisation:
        """For s = 1, so with all variances in units of s²."""
        solver, sites = self._at(at.log_length_scale, at.logit_share)
        scales = Scales(at.noise, np.outer(at.noise, at.ratios), level_variance)
        return solver.factorise(sites, scales)
