"""What the sampler needs of a model whose likelihood is too slow for NUTS to call."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats
from bayescal.gp.prior_density import PriorDensity
from bayescal.gp.process import GaussianProcess
from bayescal.gp.sampling.stand_in import feature_mixing
from bayescal.gp.solution import Derivatives
from bayescal.gp.solvers.stack import Stacks

_SWEEPS_PER_VALUE, _CAPPED_SLOPE_ERROR = 6, 0.25


@dataclass(frozen=True)
class Target:
    prior: PriorDensity
    #: From ``theta`` to the features in which the log likelihood is nearest to a quadratic.
    mixing: Floats
    #: Of the log likelihood, at one ``theta``.
    derivatives: Callable[[Floats], Derivatives]
    #: The log likelihood at rows of ``theta``.
    values: Callable[[Floats], Floats]
    #: Roughly the milliseconds that one value takes. A timing would make fits irreproducible.
    cost: float
    #: The sd of an error in the log likelihood that is not worth correcting.
    negligible: float = 0.08
    #: How far the gradient may be from that of the values, for each sd of the posterior.
    slope_error: float = 0.0


def of_process(process: GaussianProcess) -> Target:
    likelihood, gaussian = process.likelihood(), process.noise.gaussian
    work = len(process) * len(process.anchors) ** 2 / 360**3
    shared = process.prior_density, feature_mixing(process), likelihood
    if gaussian:
        cost = 0.02 + 1.4 * work**0.8 if process.inducing is None else 1.5 + 4.0 * work
        return Target(*shared, Stacks(process).log_likelihoods, cost)

    def values(theta: Floats) -> Floats:
        solutions = (process.solve(at, likelihood.sites) for at in progress(theta, "Checking"))
        return np.array([each.log_likelihood for each in solutions])

    # Expectation propagation is itself an approximation. Its gradient assumes that every site has
    # settled, which an outlier's capped one has not.
    slope_error = _CAPPED_SLOPE_ERROR if process.noise.df < np.inf else 0.0
    return Target(*shared, values, _SWEEPS_PER_VALUE * (0.5 + 4.0 * work), 0.2, slope_error)
