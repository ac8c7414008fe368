"""Call the user's ``build``, check what it returns, and complete it as a PyMC model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.gp.cov import BaseCovariance

from bayescal.core.spectra import SAMPLE, Floats
from bayescal.gp.pymc_priors import INTERPRETED, PYTENSOR_LOCK

_EXPECTED = (
    "It must return the GP and the noise's standard deviation, as in "
    '`return pm.gp.Marginal(cov_func=cov), pm.HalfNormal("noise_sd", 1)`.'
)
#: The median of the prior for ``group_sd`` as a share of the references' sd, and its sigma.
_GROUP_PRIOR = (0.2, 1.0)


@dataclass(frozen=True, eq=False)
class Definition:
    """The priors and the GP of one call of ``build``, and the data that they describe."""

    #: It holds the priors, and no likelihood.
    priors: pm.Model
    gp: pm.gp.Marginal
    noise: BaseCovariance
    group_variance: Any
    X: Floats
    y: Floats
    groups: np.ndarray | None

    def observe(self, ids: np.ndarray) -> pm.Model:
        """Add the likelihood to ``priors``, which is then the whole model. Its GP is ``gp``."""
        with self.priors as model:
            model.add_coord(SAMPLE, ids)
            model.gp, noise = self.gp, self.noise_with_offsets()
            # PyMC's jitter is absolute, and would swamp the noise of small references.
            self.gp.marginal_likelihood("y", self.X, self.y, sigma=noise, jitter=0.0, dims=SAMPLE)
        return model

    def noise_with_offsets(self) -> BaseCovariance:
        return self.noise if self.groups is None else _NoiseAndOffsets(self)

    def draw_priors(
        self, n_draws: int, rng: np.random.Generator, X: Floats | None = None
    ) -> tuple[xr.Dataset, Floats | None]:
        """Draws of the parameters and, as (chain, draw, row), of references for the rows ``X``."""
        variables = list(self.priors.unobserved_RVs)
        with PYTENSOR_LOCK:
            if X is not None:
                covariance = self.gp.cov_func(X) + self.noise_with_offsets()(X)
                variables.append(pm.MvNormal.dist(self.gp.mean_func(X), covariance, method="eigh"))
            found = pm.draw(variables, max(n_draws, 2), rng, mode=INTERPRETED)
        arrays = [values[None, :n_draws] for values in found]
        return self.labelled(arrays), None if X is None else arrays[-1]

    def labelled(self, arrays: list[Floats]) -> xr.Dataset:
        """An ArviZ group, from (chain, draw, ...) of each of the priors' ``unobserved_RVs``."""
        from arviz_base import dict_to_dataset

        model = self.priors
        return dict_to_dataset(
            {rv.name: values for rv, values in zip(model.unobserved_RVs, arrays, strict=False)},
            coords={name: list(own) for name, own in model.coords.items() if own is not None},
            dims={name: list(own) for name, own in model.named_vars_to_dims.items() if all(own)},
            sample_dims=["chain", "draw"],
            check_conventions=False,
        ).drop_attrs()


def define(
    build: Callable[[Floats], Any], X: Floats, y: Floats, groups: np.ndarray | None
) -> Definition:
    if not callable(build):
        raise ValueError(f"build is {build!r}. Give a function of the pretreated spectra.")
    with PYTENSOR_LOCK, pm.Model(model=None) as model:
        gp, noise = _checked(build(X.copy()), model)
        group_variance: Any = 0.0
        if groups is not None:
            share, sigma = _GROUP_PRIOR
            _require_unused("group_sd", model, "the spread between the groups")
            group_variance = pm.LogNormal("group_sd", np.log(share * y.std(ddof=1)), sigma) ** 2
    return Definition(model, gp, noise, group_variance, X, y, groups)


def _checked(returned: Any, model: pm.Model) -> tuple[pm.gp.Marginal, BaseCovariance]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise ValueError(f"build returned a {type(returned).__name__}. {_EXPECTED}")
    gp, noise = returned
    if not isinstance(gp, pm.gp.Marginal) or isinstance(gp, pm.gp.MarginalApprox):
        raise ValueError(
            f"The first thing that build returned is a {type(gp).__name__}. {_EXPECTED}"
        )
    _require_unused("y", model, "the references, whose likelihood CustomGP adds itself")
    if discrete := [value.name for value in model.discrete_value_vars]:
        raise ValueError(
            f"build has the discrete parameter(s) {', '.join(discrete)}, which NUTS cannot sample. "
            "Use continuous ones, or fit one model for each value and compare them."
        )
    if isinstance(noise, BaseCovariance):
        return gp, noise
    if noise is None or isinstance(noise, str):
        raise ValueError(f"The noise that build returned is {noise!r}. {_EXPECTED}")
    if (sd := pt.as_tensor(noise).squeeze()).ndim:
        raise ValueError(
            "build returned several standard deviations for the noise, which say nothing of a new "
            "sample's. Return one, or a covariance function, such as pm.gp.cov.WhiteNoise(sd) "
            "times one whose diagonal varies."
        )
    return gp, pm.gp.cov.WhiteNoise(sd.astype("float64"))


def _require_unused(name: str, model: pm.Model, meaning: str) -> None:
    if name in model.named_vars:
        raise ValueError(f"build has a variable {name!r}, which names {meaning}. Rename it.")


class _NoiseAndOffsets(BaseCovariance):
    """The noise, and an offset for each group. Any rows but the calibration's are one new group."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition

    def diag(self, X: Any) -> Any:
        return self.definition.noise(X, diag=True) + self.definition.group_variance

    def full(self, X: Any, Xs: Any = None) -> Any:
        own = self.definition
        assert own.groups is not None
        if Xs is not None:
            return own.noise(X, Xs)
        shared = own.groups[:, None] == own.groups if X is own.X else 1.0
        return own.noise(X) + own.group_variance * np.asarray(shared, float)
