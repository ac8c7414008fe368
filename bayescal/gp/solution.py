"""The GP at one ``theta``: its marginal likelihood, with derivatives, and its leave-out terms.

Noise that is not Gaussian is replaced by Gaussian sites, which expectation propagation finds
(Rasmussen and Williams, section 3.6). Everything else then works as it does for Gaussian noise.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayescal.core.distribution import normal_log_density
from bayescal.core.spectra import Floats, Ints
from bayescal.gp.noise import Tilted
from bayescal.gp.solvers.base import Scales, Sites

if TYPE_CHECKING:
    from bayescal.gp.process import GaussianProcess

#: The least unknown noise variance, relative to the signal's. It is part of the model, in PyMC too.
#: Less would be lost in PyMC's rounding. More would stand in for the noise of raw spectra, whose
#: signal_sd is huge, and so make a funnel.
NOISE_FLOOR = 1e-13

_MAX_SWEEPS = 80
# Sweeps end when no function value would move by more than this many standard deviations.
_TOLERANCE = 5e-3
# An outlier's site would have a negative variance, so it gets this multiple of its cavity's.
_WIDEST_SITE = 1e3


class Derivatives(NamedTuple):
    value: float
    gradient: Floats
    #: A positive semi-definite stand-in for minus the Hessian.
    information: Floats


class Solution:
    """``start`` gives the sites to begin from, such as those of a nearby ``theta``."""

    def __init__(
        self,
        process: GaussianProcess,
        theta: Floats,
        start: Sites | None = None,
        sweeps: int = _MAX_SWEEPS,
    ) -> None:
        self.process, self.values = process, process.values(theta)
        self.unknown = process.unknown_variance(self.values)
        variances = np.broadcast_to(process.noise.variances(self.unknown), len(process))
        between = np.full((1, 1), self.values.get("group_sd", 0.0) ** 2)
        scales = Scales(np.ones(1), between, process.level_sd**2)
        solver = process.solver(self.values)
        if start is None or process.noise.gaussian:
            start = Sites(process.tamed_y, variances)
        self.factorisation = solver.factorise(Sites(*start), scales)
        #: The largest move that another sweep would make, in standard deviations.
        self.unsettled, damping, before = 0.0, 0.9, 0.0
        for _ in range(0 if process.noise.gaussian else sweeps):
            matched, moves = self._matched(variances)
            last, self.unsettled = self.unsettled, float(np.abs(moves).max())
            if self.unsettled < _TOLERANCE:
                break
            # All sites move at once, so they can overshoot together.
            if np.sum(moves * before) < 0 and self.unsettled > 0.5 * last:
                damping = max(0.6 * damping, 0.1)
            before = moves  # type: ignore[assignment]
            self.factorisation = solver.factorise(_blended(self.sites, matched, damping), scales)
            del self._cavity

    @property
    def sites(self) -> Sites:
        """The Gaussian observations that stand for the references, less the process's offset."""
        return self.factorisation.sites

    @cached_property
    def _cavity(self) -> tuple[Floats, Floats, Tilted]:
        """The function at each input given the other sites (3.56), and its own reference's say."""
        mean, variance = (part[0, 0] for part in self.factorisation.leave_one_out())
        y = self.process.y - self.process.offset
        return mean, variance, self.process.noise.tilted(y, mean, variance, self.unknown)

    def _matched(self, variances: Floats) -> tuple[Sites, Floats]:
        """The sites that give the tilted moments (3.59), and how far they are from today's."""
        mean, variance, tilted = self._cavity
        widest = _WIDEST_SITE * (variance + variances)
        own = np.maximum(
            1.0 / np.maximum(-tilted.curvature, 1.0 / widest) - variance, variances / 4
        )
        now, total = self.sites.variances + variance, own + variance
        shift = (tilted.slope - (self.sites.values - mean) / now) * np.sqrt(variance + variances)
        sharpening = (1.0 / total - 1.0 / now) * (variance + variances)
        return Sites(mean + tilted.slope * total, own), np.array([shift, sharpening])

    @cached_property
    def log_likelihood(self) -> float:
        """The log marginal likelihood: equation 2.30, or 3.65 where there are sites."""
        value = self.factorisation.log_likelihood.item()
        if self.process.noise.gaussian:
            return value
        mean, variance, tilted = self._cavity
        sd = np.sqrt(variance + self.sites.variances)
        stand_ins = normal_log_density((self.sites.values - mean) / sd) - np.log(sd)
        return value + float(np.sum(tilted.log_density - stand_ins))

    def derivatives(self) -> Derivatives:
        """By ``theta``. Sites that have settled need no derivative of their own (5.27)."""
        process, values, trend = self.process, self.values, self.factorisation.trend
        layout, noise = process.layout, process.noise
        floors = {name: NOISE_FLOOR * values[name] ** 2 for name in process.covariance.terms}
        unknown = 2.0 * layout.stacked({"noise_sd": values["noise_sd"] ** 2, **floors})
        shares = np.broadcast_to(noise.shares, len(process))
        offsets = trend.mean[0, 0, 2:]

        def directions(alpha: Floats, rows: slice) -> Floats:
            u = np.outer(unknown, shares[rows] * alpha)
            if process.group_codes is not None:
                u[layout["group_sd"]] = 2.0 * offsets[process.group_codes[rows]]
            return u

        gradient, by_variance, information = self.factorisation.gradient(directions)
        by_unknown = by_variance @ shares if noise.gaussian else self._by_unknown(by_variance)
        gradient = gradient + unknown * by_unknown
        if process.group_codes is not None:
            squares = offsets**2 + trend.covariance[0, 0].diagonal()[2:]
            gradient[layout["group_sd"]] = np.sum(squares / values["group_sd"] ** 2 - 1.0)
        return Derivatives(self.log_likelihood, gradient, information)

    def _by_unknown(self, by_site_variance: Floats) -> float:
        """The sparse bound also changes with the sites' variances, which follow the noise."""
        (mean, variance, tilted), sites, noise = self._cavity, self.sites, self.process.noise
        total = variance + sites.variances
        if_exact = ((sites.values - mean) ** 2 / total - 1.0) / (2.0 * total)
        following = noise.shares * sites.variances / noise.variances(self.unknown)
        return float(np.sum(tilted.by_variance + (by_site_variance - if_exact) * following))

    def leave_out(self, folds: Ints | None = None) -> tuple[Floats, Floats]:
        """The function's mean and variance at each input, given the other folds or samples."""
        mean, variance = self.factorisation.leave_out(folds)
        return mean[0, 0] + self.process.offset, variance[0, 0]


def _blended(old: Sites, new: Sites, share: float) -> Sites:
    kept, added = (1.0 - share) / old.variances, share / new.variances
    return Sites((kept * old.values + added * new.values) / (kept + added), 1.0 / (kept + added))
