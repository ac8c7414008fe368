"""An AutoGPR as ArviZ groups."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayescal.core import response as responses
from bayescal.core.memory import require_memory
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Floats
from bayescal.models.auto.ensemble import Ensemble
from bayescal.models.auto.errors import LEAST_DF, PRIOR_MEAN, PRIOR_SD, Errors, log_priors
from bayescal.models.results import draws_dataset, units_of

MEMBER = "member"
CHAINS, DRAWS = 4, 500
_MAX_RHAT = 1.01
_NAMES = ("error_sd", "variance_power", "level_slope", "degrees_of_freedom")


def sampled_groups(
    errors: Errors, points: Floats, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """The error model's posterior and prior. ``points`` is (chain, draw, parameter)."""
    from arviz_stats.base import array_stats

    prior = rng.normal(PRIOR_MEAN, PRIOR_SD, (1, CHAINS * DRAWS, len(_NAMES)))
    terms = dict(zip(_NAMES, np.moveaxis(log_priors(points), -1, 0), strict=True))
    rhat = float(np.max(array_stats.rhat(np.moveaxis(points, -1, 0))))
    attrs = {"inference": "metropolis", "max_rhat": rhat, "converged": int(rhat <= _MAX_RHAT)}
    return {
        "posterior": _named(errors, points).assign_attrs(attrs),
        "sample_stats": draws_dataset({"lp": np.array([errors.log_posterior(p) for p in points])}),
        "prior": _named(errors, prior),
        "log_prior": draws_dataset(terms),
    }


def _named(errors: Errors, points: Floats) -> xr.Dataset:
    """``error_sd`` is the standard deviation of the error for a usual spectrum."""
    constant, power, slope, tails = np.moveaxis(points, -1, 0)
    df = LEAST_DF + np.exp(tails)
    variance = np.exp(errors.frame.log_variances[0] + constant) / (1.0 - 2.0 / df)
    values = (np.sqrt(variance + errors.known.mean()), power, slope, df)
    return draws_dataset(dict(zip(_NAMES, values, strict=True)))


def pointwise_groups(
    errors: Errors, samples: Samples, points: Floats, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Each reference's density, and a new one like it, about its out-of-fold estimate."""
    shape = (*points.shape[:2], len(samples))
    what = f"{shape[0] * shape[1]} draws of {len(samples):,} samples"
    require_memory(30 * int(np.prod(shape)), what, "Ask for fewer draws.")
    exact = np.ones(len(samples), bool) if samples.censoring is None else samples.censoring == 0
    slope = responses.slope(samples.response, samples.references)
    # A square root puts all that it would have below zero at zero, as a limit does.
    zeros = np.isinf(slope) & exact
    sides = np.where(zeros, -1, 0 if samples.censoring is None else samples.censoring)
    errors = replace(errors, censoring=sides)
    both: np.ndarray = np.empty((2, *shape), dtype=np.float32)
    log_density, replicated = both
    for chain, own in enumerate(points):
        log_density[chain] = errors.log_densities(own) + np.log(np.where(sides, 1.0, slope))
        scale, df = errors.scales(own)
        draws = errors.estimate + scale * rng.standard_t(df, scale.shape)
        # Heavy tails on a log scale can pass the largest number of this precision.
        replicated[chain] = np.minimum(responses.backward(samples.response, draws), 1e38)
    groups = {
        "log_likelihood": draws_dataset({"y": log_density}, {SAMPLE: samples.ids}),
        "posterior_predictive": draws_dataset({"y": replicated}, {SAMPLE: samples.ids}),
    }
    groups["posterior_predictive"]["y"].attrs.update(units_of(samples))
    return groups


def stack_group(ensemble: Ensemble) -> xr.Dataset:
    """Each member's weight, kernel and parameters. They are settings, and not a posterior."""
    members = ensemble.members
    values = [m.posterior.process.values(m.posterior.centre) for m in members]
    variables = {
        "weight": ensemble.pool.weights,
        "kernel": [repr(m.posterior.process.kernel) for m in members],
        **{name: [own[name] for own in values] for name in values[0]},
    }
    return xr.Dataset(
        {name: (MEMBER, column) for name, column in variables.items()},
        {MEMBER: [member.name for member in members]},
        {"degrees_of_freedom": ensemble.spread.df},
    )
