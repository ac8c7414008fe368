"""The AutoGPR estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, WAVELENGTH, Floats, listing, row_labels
from bayescal.core.threads import one_blas_thread
from bayescal.gp.covariance import Parameters
from bayescal.gp.kernels.defaults import with_covariates
from bayescal.gp.noise import STUDENT_DF
from bayescal.gp.priors import Prior
from bayescal.gp.process import unscaled_priors
from bayescal.models.auto import trees
from bayescal.models.auto.description import describe_members, describe_relevance
from bayescal.models.auto.designs import DESIGNS
from bayescal.models.auto.ensemble import Ensemble
from bayescal.models.auto.errors import Errors
from bayescal.models.auto.fitting import fit_ensemble, pilot_left_out
from bayescal.models.auto.learning import Options
from bayescal.models.auto.relevance import relevance
from bayescal.models.auto.step import LearnedMetric
from bayescal.models.base import Calibration
from bayescal.models.gpr import GPR
from bayescal.models.response_choice import with_chosen_response
from bayescal.models.results import MAX_POINTWISE_VALUES, thinned
from bayescal.preprocessing.base import Chain, Pretreated, require_choice

if TYPE_CHECKING:
    import pymc as pm

_NOISE_DF = {"gaussian": np.inf, "student_t": STUDENT_DF}


@stored(
    "autogpr",
    "covariates noise priors n_jobs",
    set_aside="set_aside_",
    sound="_sound",
    out_of_fold_variance="_variance",
    members="_members",
)
class AutoGPR(Calibration):
    """A calibration that chooses its own pretreatments and wavelengths. Give it raw spectra.

    Several GPs each learn a distance between spectra, over pretreatments and bands. The best few
    are averaged, with weights and intervals that come from out-of-fold errors.

    Parameters
    ----------
    preprocess : list of steps, optional
        Applied first, for instance to leave out a range that is known to be bad.
    covariates : list of str, optional
        Coordinates or columns of ``X``, such as a temperature or a product, that the prediction
        may depend on. New spectra need them too.
    noise : {"gaussian", "student_t"}
        The members' likelihood. With the default, a reference that fits badly is already given
        more noise by a first, quick fit. With "student_t", each member judges that for itself.
    priors : dict of str to Prior, optional
        Replaces a default prior in every member, as for :class:`GPR`.
    response : {"auto", "identity", "log", "sqrt"}
        The scale on which the GPs model the references. Predictions are in their own units.
        "auto" is the identity, unless references below a limit would then be estimated below zero
        and the square root predicts better. With priors of your own it is always the identity.
    n_jobs : int, optional
        Workers for joblib. The result is the same for any number and any backend.
    random_state : int, optional

    Attributes
    ----------
    members_ : dict of str to GPR
        The GPs that were kept. They take spectra after ``preprocess`` and ``scan_filter_``.
    weights_ : numpy.ndarray
        Their weights for a usual spectrum, which sum to one.
    relevance_ : xarray.Dataset
        The ``share`` of the prediction that each pretreatment and band carries.
    set_aside_ : numpy.ndarray
        Ids of the samples whose reference is taken to be wrong. They stay in ``samples_``.
    approximation_ : {"exact", "sparse"}

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(40, 30)
    >>> model = bc.AutoGPR(random_state=0).fit(data.spectra[:30], "nitrogen")
    >>> model.predictive(data.spectra[30:]).estimate.shape
    (10,)
    """

    set_aside_: np.ndarray
    _sound: np.ndarray
    #: The pooled variance of each out-of-fold estimate, before the spread.
    _variance: Floats
    #: Only a file of format 1 holds its members as whole models, with their own results.
    _members: dict[str, GPR] | None = None

    def __init__(
        self,
        *,
        preprocess: Any = None,
        covariates: Sequence[str] | None = None,
        noise: str = "gaussian",
        priors: Mapping[str, Prior] | None = None,
        response: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.preprocess = preprocess
        self.covariates = covariates
        self.noise = noise
        self.priors = priors
        self.response = response
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, replicates: Any = None, groups: Any = None, reference_sd: Any = None
    ) -> Self:
        """Calibrate on spectra and their reference values.

        Parameters
        ----------
        X, y, replicates
            As for every model. A reference may be a limit, such as "<0.1".
        groups : array-like or str, optional
            Years, batches or sites. Weights and intervals then come from leaving whole groups
            out, and predictions are for a new group unless they name one that was seen.
        reference_sd : float, array-like or str, optional
            The laboratory's known standard deviation, for all samples or for each.
        """
        return self._calibrate(X, y, replicates, groups, reference_sd)

    def _screen(self, samples: Samples, rng: np.random.Generator) -> Samples:
        def left_out(some: Samples) -> Mixture:
            steps = Chain(self.preprocess, some.spectra, some.axis, some.y)
            return pilot_left_out(replace(some, spectra=steps.apply(some.spectra), axis=steps.axis))

        choose = self.response == "auto" and not self.priors
        return with_chosen_response(samples, left_out) if choose else samples

    def _fit(
        self, samples: Samples, features: Floats, rng: np.random.Generator
    ) -> tuple[Ensemble, Mixture]:
        require_choice("noise", self.noise, _NOISE_DF)
        _unscaled_priors(samples.covariates, samples.groups is not None, self.priors)  # a check
        source = Pretreated(self.preprocess_, samples.spectra)
        options = Options(_NOISE_DF[self.noise], self.priors)
        fit = fit_ensemble(self._as_members_see(features), source, options, self.n_jobs, rng)
        self.set_aside_, self._sound = samples.ids[~fit.sound], fit.sound
        self._variance = fit.errors.variance
        return fit.ensemble, fit.errors.out_of_fold(fit.folds)

    def _as_members_see(self, features: Floats) -> Samples:
        """The samples after ``preprocess``. Single scans are allowed for once, by the ensemble."""
        bare: dict[str, Any] = dict.fromkeys(["scans", "scan_rows", "noise_scale"])
        return replace(
            self.samples_, spectra=features, axis=self.preprocess_.axis, notes=(), **bare
        )

    def _sound_rows(self) -> np.ndarray:
        return self._sound

    def posterior_covariance(self, X: Any) -> tuple[Floats, float]:
        """The covariance of the noise-free function between spectra, and the noise variance.

        Both are the weighted means of the members', on the response scale.
        """
        return self.regression_.covariance(self._predictor.pretreated(self.inputs_of(X)))

    # The members

    @property
    def weights_(self) -> Floats:
        return self.regression_.pool.weights

    @cached_property
    def members_(self) -> dict[str, GPR]:
        if self._members is not None:
            return self._members
        members, features = self.regression_.members, self.preprocess_.apply(self.samples_.spectra)
        samples = self._as_members_see(features).subset(np.flatnonzero(self._sound))
        return {
            member.name: GPR.from_posterior(
                member.posterior,
                replace(samples, noise_scale=member.posterior.process.noise.scale),
                [LearnedMetric(member.metric)],
            )
            for member in members
        }

    @property
    def approximation_(self) -> str:
        return (
            "exact" if self.regression_.members[0].posterior.process.inducing is None else "sparse"
        )

    @cached_property
    def relevance_(self) -> xr.Dataset:
        ensemble, samples = self.regression_, self.samples_
        rows = np.flatnonzero(self._sound)
        inputs = Inputs(samples.spectra, samples.covariates)[rows[:: -(-len(rows) // 300)]]
        with one_blas_thread:
            pretreated = inputs.holding(self.preprocess_.apply(inputs.values))
            return relevance(ensemble, pretreated, self.preprocess_.axis)

    def pymc_model(self, member: str | None = None) -> pm.Model:
        """A member's definition on its learned metric, as :meth:`GPR.pymc_model` gives it.

        Here and below, ``member`` is a key of ``members_``, and by default the heaviest.
        """
        return self._member(member).pymc_model()

    def pymc_inputs(self, X: Any, groups: Any = None, *, member: str | None = None) -> Floats:
        """Raw spectra as the GP in that member's :meth:`pymc_model` takes them."""
        return self._member(member).pymc_inputs(*self._for_members(X, groups))

    def sample_prior_predictive(
        self,
        X: Any,
        y: Any = None,
        draws: int = 500,
        random_state: Any = None,
        *,
        groups: Any = None,
        reference_sd: Any = None,
        member: str | None = None,
    ) -> xr.DataTree:
        """References that a member's priors alone would give these spectra.

        The priors' scales and the metric come from the data, so before a fit, ``y`` is needed too.
        """
        if y is None and not self.__sklearn_is_fitted__():
            raise ValueError("The priors are scaled from the references. Pass y, or fit first.")
        fitted = self if y is None else clone(self).fit(X, y, None, groups, reference_sd)
        seed = fitted.seed_ if random_state is None else random_state
        chosen = fitted._member(member)
        spectra, groups = fitted._for_members(X, groups)
        return chosen.sample_prior_predictive(spectra, None, draws, seed, groups=groups)

    def prior_sensitivity(self) -> pd.DataFrame:
        """For each member, how far each parameter leans on its prior and on the data.

        Each member is sampled by NUTS on its learned metric, for :meth:`GPR.prior_sensitivity`.
        """
        options = {"inference": "nuts", "random_state": self.seed_}
        tables = {
            name: clone(gp).set_params(**options).fit_samples(gp.samples_).prior_sensitivity()
            for name, gp in self.members_.items()
        }
        return pd.concat(tables, names=[trees.MEMBER, "parameter"])

    def _member(self, name: str | None) -> GPR:
        name = next(iter(self.members_)) if name is None else name
        require_choice("member", name, self.members_)
        return self.members_[name]

    def _for_members(self, X: Any, groups: Any) -> tuple[xr.DataArray, np.ndarray | None]:
        inputs = self._predictor.pretreated(self.inputs_of(X, groups))
        coords = {
            SAMPLE: row_labels(X, len(inputs))[SAMPLE].values,
            WAVELENGTH: self.preprocess_.axis.coordinate(),
            **{name: (SAMPLE, column) for name, column in inputs.covariates.items()},
        }
        return xr.DataArray(inputs.values, coords, (SAMPLE, WAVELENGTH)), inputs.groups

    # Results

    @property
    def converged_(self) -> bool:
        """Whether the chains of ``idata_`` agree."""
        return bool(self.idata_["posterior"].attrs["converged"])

    @property
    def suspects_(self) -> np.ndarray:
        others = super().suspects_
        return np.concatenate([self.set_aside_, others[~np.isin(others, self.set_aside_)]])

    @property
    def notes_(self) -> list[str]:
        notes, samples, rows = super().notes_, self.samples_, np.flatnonzero(~self._sound)
        if len(rows):
            named = listing([f"{samples.ids[i]} ({samples.references[i]:g})" for i in rows], 20)
            notes.append(f"Set aside {len(rows)} sample(s) whose reference is far off: {named}.")
        return notes

    @cached_property
    def _error_draws(self) -> tuple[Errors, Floats]:
        samples, scans = self.samples_, self._predictor.scan_noise
        known = np.zeros(len(samples)) + (scans.added(1) if scans else 0.0)
        known += 0.0 if samples.reference_variance is None else samples.reference_variance
        estimate, rows = self.out_of_fold_.loc[:, 0], np.flatnonzero(self._sound)
        errors = Errors(samples.y, samples.censoring, estimate, self._variance, known, rows)
        return errors, errors.sample(trees.CHAINS, trees.DRAWS, self._rng(None, stream=5))

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        errors, points = self._error_draws
        groups = trees.sampled_groups(errors, points, rng)
        groups["posterior"].attrs["approximation"] = self.approximation_
        groups |= {"stack": trees.stack_group(self.regression_), "relevance": self.relevance_}
        if trees.CHAINS * trees.DRAWS * len(self.samples_) <= MAX_POINTWISE_VALUES:
            groups |= trees.pointwise_groups(errors, self.samples_, points, rng)
        return groups

    def pointwise_idata(self, draws: int = 100) -> xr.DataTree:
        """``idata_`` thinned to ``draws`` per chain, with the groups that a large set omits."""
        tree, kept = thinned(self.idata_, draws)
        if "log_likelihood" in tree:
            names, labels = ("log_likelihood", "posterior_predictive"), {"draw": range(len(kept))}
            groups = {n: tree[n].to_dataset().isel(draw=kept).assign_coords(labels) for n in names}
        else:
            (errors, points), rng = self._error_draws, self._rng(None, stream=4)
            groups = trees.sampled_groups(errors, points[:, kept], rng)
            groups |= trees.pointwise_groups(errors, self.samples_, points[:, kept], rng)
        for name, group in groups.items():
            tree[name] = group
        return tree

    def _describe(self) -> list[str]:
        used = describe_relevance(self.relevance_, self.preprocess_.axis.units)
        return used + describe_members(self.regression_, self.approximation_)

    def __str__(self) -> str:
        if self.__sklearn_is_fitted__():
            return super().__str__()
        # Until the fit, it is not known which covariates are numbers, or if there are groups.
        given = dict(self.priors or {})
        defaults = {} if self.covariates else _unscaled_priors({}, False, None)
        return "\n  ".join([repr(self), *(f"{n} ~ {p}" for n, p in (defaults | given).items())])


def _unscaled_priors(covariates: Mapping[str, np.ndarray], grouped: bool, given: Any) -> Any:
    kernel = with_covariates(DESIGNS[0].kernel(), covariates)
    return unscaled_priors(Parameters(kernel), grouped, given)
