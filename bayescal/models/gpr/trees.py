"""A GP fit as ArviZ groups."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core import response as responses
from bayescal.core.distribution import Mixture
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Axis, Floats, Ints
from bayescal.gp.kernels.stationary import Stationary
from bayescal.gp.prediction import Posterior
from bayescal.gp.process import GaussianProcess
from bayescal.models.results import draws_dataset, units_of

#: ArviZ's power scaling takes the sum of ``log_likelihood`` for the joint likelihood, which the sum
#: of leave-out terms is not. It refuses a ``log_prior`` with this scalar in it, and shows its name.
NOT_FOR_POWER_SCALING = "use_model.prior_sensitivity()_or_model.sensitivity_idata()"


def by_parameter(process: GaussianProcess, axis: Axis, values: Floats, **attrs: Any) -> xr.Dataset:
    """(chain, draw, element of ``theta``) as a group, with each band named by its range."""
    named, covariance = process.layout.named(values), process.covariance
    group = draws_dataset({n: v for n, v in named.items() if n not in covariance.sizes}, **attrs)
    for factor, columns in zip(covariance.factors, covariance.columns, strict=True):
        if (name := factor.names.get("relevance")) and isinstance(factor.kernel, Stationary):
            edges = np.cumsum(factor.kernel.widths(covariance.origin.on(columns)))[:-1]
            ends = np.array([(p.min(), p.max()) for p in np.split(axis.positions[columns], edges)])
            dim = name.replace("relevance", "band")
            group[name] = ("chain", "draw", dim), named[name]
            group.coords[dim] = [f"{start:g}-{stop:g}" for start, stop in ends]
    return group


def pointwise_groups(
    posterior: Posterior, samples: Samples, stated: Mixture, draws: Ints, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Each reference given the other units, at the (chain, draw) positions ``draws``.

    That is the prediction that the model makes: for a new group, and from a single scan, as the
    ``stated`` out-of-fold distribution has it.
    """
    process, noise = posterior.process, posterior.process.noise
    mean, variance = posterior.left_out(samples.units, draws.ravel())
    if samples.scans is not None:
        single, averaged = (
            m.latent_moments() for m in (stated, posterior.out_of_fold(samples.units))
        )
        mean += single[0] - averaged[0]
        variance += np.maximum(single[1] - averaged[1], 0.0)
    sides = np.zeros(len(samples), int) if noise.censoring is None else noise.censoring
    if samples.response == "sqrt":
        # A zero has no density under the square root: it stands for all that is below it.
        sides = np.where((samples.references == 0) & (sides == 0), -1, sides)
    unknown = process.unknown_variance(process.values(posterior.theta[draws.ravel()]))
    scored = replace(noise, censoring=sides if sides.any() else None)
    log_density = scored.log_density(process.y, mean, variance, unknown)
    if samples.response != "identity":
        slopes = responses.slope(samples.response, samples.references[sides == 0])
        log_density[:, sides == 0] += np.log(slopes)
    own = unknown[:, None] * noise.shares
    if noise.df < np.inf:
        own = own * noise.df / rng.chisquare(noise.df, mean.shape)
    variance += own + noise.known
    mean += np.sqrt(variance, out=variance) * rng.standard_normal(mean.shape)
    shape, ids = (*draws.shape, len(samples)), {SAMPLE: samples.ids}
    replicated = draws_dataset(
        {"y": responses.backward(samples.response, mean).reshape(shape)}, ids
    )
    replicated["y"].attrs.update(units_of(samples))
    return {
        "log_likelihood": draws_dataset({"y": log_density.reshape(shape)}, ids),
        "posterior_predictive": replicated,
    }
