"""A prior as a PyMC variable, and as that variable's limits, density and draws."""

from collections.abc import Callable
from functools import lru_cache
from inspect import signature
from threading import RLock
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile.mode import Mode

from bayescal.core.spectra import Floats
from bayescal.gp.priors import Prior

#: For functions that are called a few dozen times, compiling would take longer than all the calls.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")
#: PyTensor's settings are global and a compiled function has one workspace, so fits in threads,
#: as on a Dask worker, take turns.
PYTENSOR_LOCK = RLock()


def add_prior(name: str, prior: Prior, dims: str | None = None) -> Any:
    """A new variable of the model in context."""
    family, distribution = prior.distribution, getattr(pm, prior.distribution, None)
    if distribution is None or pm.Continuous not in getattr(distribution, "__mro__", ()):
        raise ValueError(
            f"The prior for {name} is {family!r}, which is not a continuous PyMC distribution. "
            "Use one such as LogNormal, HalfNormal, Gamma or InverseGamma."
        )
    # As doubles, since PyTensor stores a Python float in single precision where that is exact.
    arguments = {key: np.float64(value) for key, value in prior.parameters.items()}
    try:
        # PyMC accepts a misspelt parameter in silence, and uses its default instead.
        if unknown := set(arguments) - set(signature(distribution.dist).parameters):
            raise TypeError(f"{', '.join(sorted(unknown))} is unknown")
        return distribution(name, **arguments, dims=dims)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The {family} prior for {name} does not take {', '.join(arguments) or 'nothing'} "
            f"({error}). See pymc.{family} for its parameters."
        ) from error


def pymc_law(name: str, prior: Prior) -> tuple[float, float, Any, Any]:
    """The lower and upper limits, the log density, and a function that draws."""
    with PYTENSOR_LOCK, np.errstate(all="ignore"):
        return _law(name, prior.distribution, tuple(prior.parameters.items()))


@lru_cache(maxsize=64)
def _law(name: str, family: str, parameters: Any) -> tuple[float, float, Any, Any]:
    prior = Prior(family, **dict(parameters))
    with pm.Model(model=None) as model:
        variable = add_prior(name, prior)
    lower, upper = -np.inf, np.inf
    if (transform := model.rvs_to_transforms[variable]) is not None:
        ends = transform.backward(pt.constant(np.array([-800.0, 800.0])), *variable.owner.inputs)
        lower, upper = pm.compile([], ends, mode=INTERPRETED)()
    if not lower >= 0:
        raise ValueError(
            f"{name} is positive, but its {family} prior allows negative values. Use one such as "
            "LogNormal, HalfNormal or Gamma, or give a lower limit of zero or more."
        )
    x = pt.dvector("x")
    density: Callable[[Floats], Floats] = pm.compile([x], pm.logp(variable, x), mode=INTERPRETED)

    def log_density(values: Floats) -> Floats:
        with PYTENSOR_LOCK:
            return np.reshape(density(np.ravel(values)), np.shape(values))

    def draw(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        with PYTENSOR_LOCK:
            return pm.draw(change_dist_size(variable, shape), random_seed=rng, mode=INTERPRETED)

    if (
        np.isinf(list(prior.parameters.values())).any()
        and family == "Uniform"
        or family == "HalfFlat"
    ):
        raise ValueError(
            f"The prior for {name}, {prior}, is improper: it has no finite total, so the posterior "
            "may have none either. Use a wide proper one, such as LogNormal with sigma=3."
        )
    try:
        valid = (
            lower < upper and np.isfinite(log_density(draw((9,), np.random.default_rng(0)))).any()
        )
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(f"The prior for {name}, {prior}, has invalid parameters.")
    return float(lower), float(upper), log_density, draw
