"""The GP as a PyMC model. This is its definition; the rest of the package evaluates it faster."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayescal.core.inputs import Inputs
from bayescal.core.spectra import SAMPLE, Floats
from bayescal.gp.process import GaussianProcess
from bayescal.gp.pymc_priors import add_prior
from bayescal.gp.same_code import SameCode
from bayescal.gp.solvers.sparse import JITTER


class _UnevenNoise(pm.gp.cov.BaseCovariance):
    """Each calibration sample has its own variance, and any other input that of a new reference."""

    def __init__(self, calibration: Any, own: Any, new: Any) -> None:
        self.calibration, self.own, self.new = calibration, own, new

    def diag(self, X: Any) -> Any:
        return self.own if X is self.calibration else pt.alloc(self.new, X.shape[0])

    def full(self, X: Any, Xs: Any = None) -> Any:
        return pt.diag(self.diag(X))


class _UnevenApprox(pm.gp.MarginalApprox):
    """PyMC's sparse GP would give new inputs the calibration samples' noise levels."""

    new_variance: Any

    def conditional(self, name: str, Xnew: Any, pred_noise: bool = False, **kwargs: Any) -> Any:
        if not pred_noise:
            return super().conditional(name, Xnew, **kwargs)
        function = super().conditional(f"{name}_function", Xnew, **kwargs)
        return pm.Normal(name, function, pt.sqrt(self.new_variance), dims=kwargs.get("dims"))


def _shared(process: GaussianProcess) -> list[str]:
    """The offsets that have a column of codes, after the kernel's columns."""
    level = process.inducing is not None and process.level_sd > 0
    return ["level"] * level + ["group"] * (process.groups is not None)


def pymc_inputs(process: GaussianProcess, inputs: Inputs) -> Floats:
    """Rows as the model's GP takes them. Without groups, they are all of one new group."""
    codes = process.codes_of(inputs.groups)
    columns = {
        "level": np.zeros(len(inputs)),
        "group": np.full(len(inputs), len(process.group_levels)) if codes is None else codes,
    }
    own = process.columns.points(inputs).values
    return np.column_stack([own, *(columns[name] for name in _shared(process))])


def _inducing_inputs(process: GaussianProcess) -> Floats:
    """The anchors with no offset, and then the origin with each offset in turn."""
    width, shared = process.anchors.values.shape[1], _shared(process)
    rows = [np.pad(process.anchors.values, ((0, 0), (0, len(shared))), constant_values=-1)]
    for column, name in enumerate(shared, start=width):
        count = 1 if name == "level" else len(process.group_levels)
        rows.append(np.repeat(rows[0][:1], count, axis=0))
        rows[-1][:, column] = np.arange(count)
    return np.vstack(rows)


def _covariance(process: GaussianProcess, values: dict[str, Any]) -> Any:
    width, shared = len(process.columns.centre), _shared(process)
    covariance = process.covariance.pymc(values, width + len(shared))
    level = np.float64(process.level_sd**2)
    for column, name in enumerate(shared, start=width):
        variance = level if name == "level" else values["group_sd"] ** 2
        covariance += SameCode(width + len(shared), active_dims=[column]) * variance
    if level and "level" not in shared:
        covariance += pm.gp.cov.Constant(level)
    return covariance


def _references(process: GaussianProcess) -> Any:
    """A censored reference is its limit, and an unknown amount beyond that."""
    if (censoring := process.noise.censoring) is None:
        return process.y
    rows = np.flatnonzero(censoring)
    start = np.full(len(rows), 0.1 * process.y.std())
    beyond = pm.HalfFlat("beyond_limit", shape=len(rows), initval=start)
    return pt.as_tensor(process.y)[rows].inc(censoring[rows] * beyond)


def build_model(process: GaussianProcess, ids: np.ndarray) -> pm.Model:
    """The PyMC model. Its GP is ``model.gp``, which takes the rows of :func:`pymc_inputs`."""
    noise, sizes = process.noise, process.covariance.sizes
    bands = {name: name.replace("relevance", "band") for name in sizes}
    coords = {SAMPLE: ids, **{bands[name]: np.arange(size) for name, size in sizes.items()}}
    with pm.Model(coords=coords, model=None) as model:
        values = {n: add_prior(n, process.priors[n], bands.get(n)) for n in process.layout}
        unknown = process.unknown_variance(values)
        new = unknown / (1.0 - 2.0 / np.float64(noise.df)) + np.float64(noise.mean_laboratory)
        if noise.df < np.inf:
            unknown *= pm.InverseGamma("noise_multiple", noise.df / 2, noise.df / 2, dims=SAMPLE)
        even = noise.df == np.inf and noise.scale is None and np.ptp(noise.known) == 0
        variances = new if even else noise.variances(unknown)
        X, y = pm.Data("X", pymc_inputs(process, process.inputs)), _references(process)
        parts = {
            "mean_func": pm.gp.mean.Constant(np.float64(process.offset)),
            "cov_func": _covariance(process, values),
        }
        if process.inducing is None:
            model.gp = gp = pm.gp.Marginal(**parts)
            sigma = pm.gp.cov.WhiteNoise(pt.sqrt(new)) if even else _UnevenNoise(X, variances, new)
            if noise.censoring is None:
                gp.marginal_likelihood("y", X, y, sigma=sigma, jitter=0.0, dims=SAMPLE)
            else:
                # PyMC refuses observations that depend on a variable.
                gp.X, gp.y, gp.sigma = X, y, sigma
                law = pm.MvNormal.dist(gp.mean_func(X), gp.cov_func(X) + sigma(X))
                pm.Potential("y", pm.logp(law, y))
            return model
        model.gp = gp = (
            pm.gp.MarginalApprox("VFE", **parts) if even else _UnevenApprox("DTC", **parts)
        )
        inducing = _inducing_inputs(process)
        jitter = JITTER * process.covariance.signal_variance(values)
        gp.marginal_likelihood("y", X, inducing, y, sigma=pt.sqrt(variances), jitter=jitter)
        if not even:
            # VFE is DTC plus this term, which PyMC has only for a single noise level.
            gp.new_variance = new
            factor = pt.linalg.cholesky(pm.gp.util.stabilize(gp.cov_func(inducing), jitter))
            seen = pt.linalg.solve_triangular(factor, gp.cov_func(inducing, X), lower=True)
            missed = gp.cov_func(X, diag=True) - (seen**2).sum(axis=0)
            pm.Potential("missed_variance", -0.5 * (missed / variances).sum())
    return model
