"""The priors' density, over values that a search or a sampler can move without limits.

``z`` is that vector. As in PyMC, it is the log of a parameter's distance from its lower limit, or
the logit of its place between two limits. For most priors it is ``theta`` itself.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from bayescal.core.distribution import normal_log_density
from bayescal.core.spectra import Floats
from bayescal.gp.layout import Layout
from bayescal.gp.priors import Prior
from bayescal.gp.solution import Derivatives

_STEP = 1e-4


class Law(NamedTuple):
    lower: float
    upper: float
    log_density: Callable[[Floats], Floats]
    draw: Callable[[tuple[int, ...], np.random.Generator], Floats]


def law_of(name: str, prior: Prior) -> Law:
    """PyMC evaluates every prior but the defaults, so that those need no import of it."""
    match prior.distribution, prior.parameters:
        case "LogNormal", {"mu": mu, "sigma": sd, **others} if not others and 0 < sd < np.inf:
            return Law(
                0.0,
                np.inf,
                lambda x: normal_log_density((np.log(x) - mu) / sd) - np.log(x * sd),
                lambda shape, rng: rng.lognormal(mu, sd, shape),
            )
        case "HalfCauchy", {"beta": beta, **others} if not others and 0 < beta < np.inf:
            return Law(
                0.0,
                np.inf,
                lambda x: np.log(2 / np.pi / beta) - np.log1p((x / beta) ** 2),
                lambda shape, rng: beta * np.abs(rng.standard_cauchy(shape)),
            )
    from bayescal.gp.pymc_priors import pymc_law

    return Law(*pymc_law(name, prior))


class PriorDensity:
    """Its methods work on the last axis, and give one term for each element."""

    def __init__(self, layout: Layout, priors: Mapping[str, Prior]) -> None:
        self._layout, self._priors = layout, priors
        self._laws = {name: law_of(name, priors[name]) for name in layout}
        self.lower = layout.stacked({name: law.lower for name, law in self._laws.items()})
        upper = layout.stacked({name: law.upper for name, law in self._laws.items()})
        #: Infinite for a parameter with no upper limit.
        self.width = upper - self.lower
        #: Whether ``z`` is ``theta``.
        self.unlimited = not self.lower.any() and np.isinf(upper).all()

    def __reduce__(self) -> tuple[type, tuple[Layout, Mapping[str, Prior]]]:
        """The laws hold functions, which do not pickle, so a copy makes its own."""
        return type(self), (self._layout, self._priors)

    def theta(self, z: Floats) -> tuple[Floats, Floats]:
        """``theta``, and its derivative by ``z``."""
        if self.unlimited:
            return z, np.ones_like(z)
        with np.errstate(all="ignore"):
            free = np.isinf(self.width)
            above = np.where(free, np.exp(z), self.width * special.expit(z))
            slope = np.where(free, above, above * special.expit(-z))
            return np.log(self.lower + above), slope / (self.lower + above)

    def unconstrained(self, theta: Floats) -> Floats:
        """The ``z`` of ``theta``, or one well inside the limits if it lies outside them."""
        if self.unlimited:
            return theta
        free = np.isinf(self.width)
        margin = 0.02 * np.minimum(self.lower, self.width)
        above = np.clip(np.exp(theta) - self.lower, margin, 0.98 * self.width)
        return np.where(free, np.log(above), special.logit(np.where(free, 0.5, above / self.width)))

    def log_density(self, theta: Floats) -> Floats:
        """Of the parameters themselves, as ArviZ's ``log_prior`` wants it."""
        result = np.empty_like(theta)
        with np.errstate(all="ignore"):
            for name, where in self._layout.items():
                result[..., where] = self._laws[name].log_density(np.exp(theta[..., where]))
        return result

    def log_density_of_z(self, z: Floats) -> Floats:
        theta, slope = self.theta(z)
        with np.errstate(all="ignore"):
            return self.log_density(theta) + theta + np.log(slope)

    def of_logs(self, theta: Floats) -> Derivatives:
        return separable_derivatives(lambda at: self.log_density(at) + at, theta)

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """(draw, element) of ``theta``."""
        draws = np.empty((n_draws, self._layout.size))
        for name, where in self._layout.items():
            draws[:, where] = self._laws[name].draw(draws[:, where].shape, rng)
        return np.log(np.maximum(draws, 1e-150))


def separable_derivatives(terms: Callable[[Floats], Floats], point: Floats) -> Derivatives:
    """Of a sum with one term for each element, so that one shift of them all is enough."""
    here, ahead, behind = terms(point + np.array([[0.0], [_STEP], [-_STEP]]))
    if not np.isfinite([here, ahead, behind]).all():
        return Derivatives(-np.inf, np.zeros(len(point)), np.eye(len(point)))
    curvature = np.maximum((2 * here - ahead - behind) / _STEP**2, 0.0)
    return Derivatives(float(here.sum()), (ahead - behind) / (2 * _STEP), np.diag(curvature))
