"""The GPR estimator."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.exceptions import ConvergenceWarning

from bayescal.core import response as responses
from bayescal.core.distribution import Mixture
from bayescal.core.memory import require_memory
from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Floats
from bayescal.core.threads import blas_threads_for
from bayescal.gp.covariance import Parameters
from bayescal.gp.fast.separable import is_separable
from bayescal.gp.gross_errors import without_their_pull
from bayescal.gp.inference import cheapest_form, made_sparse, point_estimate
from bayescal.gp.kernels import Kernel
from bayescal.gp.kernels.defaults import NAMED, with_covariates
from bayescal.gp.noise import STUDENT_DF, Noise
from bayescal.gp.pivots import MAX_INDUCING
from bayescal.gp.prediction import Posterior
from bayescal.gp.prior_predictive import draw_references
from bayescal.gp.priors import Prior
from bayescal.gp.process import GaussianProcess, unscaled_priors
from bayescal.gp.trace import Trace
from bayescal.models import results
from bayescal.models.base import Calibration
from bayescal.models.blocks import label_like
from bayescal.models.gpr import description, trees
from bayescal.models.gpr.shared_errors import shared_noise
from bayescal.models.response_choice import with_chosen_response
from bayescal.models.results import MAX_POINTWISE_VALUES, draws_dataset, observed_data, thinned
from bayescal.preprocessing.base import Chain, Pretreated

if TYPE_CHECKING:
    import pymc as pm

#: The largest set that is always fitted exactly, unless the user asks for the sparse GP.
MAX_EXACT = 2000
# NUTS takes many more factorisations than a point estimate, so the sparse GP pays sooner.
_MAX_EXACT_SAMPLED = 700
# Where each draw needs a factorisation of its own, idata_ has pointwise groups up to this cost.
_MAX_POINTWISE_COST = 4000 * 450**3
_DEGREES_OF_FREEDOM = {"gaussian": np.inf, "student_t": STUDENT_DF}
_CHOICES = {
    "noise": tuple(_DEGREES_OF_FREEDOM),
    "inference": ("nuts", "map", "evidence", "loo"),
    "approximation": ("auto", "exact", "sparse"),
}
_LEAST = {"draws": 8, "tune": 20, "chains": 1, "bands": 2, "n_inducing": 1}


@stored(
    "gpr",
    "kernel covariates noise inference priors draws tune chains target_accept bands",
    "approximation n_inducing",
    trace="trace_",
)
class GPR(Calibration):
    """Gaussian process regression, with priors over its parameters.

    Parameters
    ----------
    preprocess : list of steps, optional
    kernel : {"rbf", "matern32", "matern52"} or Kernel
        Or any sum and product of those in :mod:`bayescal.kernels`.
    covariates : list of str, optional
        Columns such as temperature or product, which the spectra then need in prediction too. The
        function may change smoothly with a number, and has an offset for each label.
    noise : {"gaussian", "student_t"}
        Student's t, with 4 degrees of freedom, gives a wrong reference little weight.
    inference : {"nuts", "map", "evidence", "loo"}
        Full Bayes, the posterior mode over the log parameters, the maximum of the marginal
        likelihood, or the least leave-one-out error. The last two use no priors.
    priors : dict of str to Prior, optional
        Replaces the default for any parameter, by the name that ``print(model)`` shows.
    draws, tune, chains, target_accept
        For NUTS. If the diagnostics fall short, it runs again with smaller steps, or for longer
        and thinned to ``draws``.
    bands : int, optional
        Learn a relevance for each of this many equal parts of the axis.
    response : {"auto", "identity", "log", "sqrt"}
        The scale on which the GP models the references. Predictions are in their own units.
        "auto" is the identity, unless references below a limit would then be estimated below zero
        and the square root predicts better. With priors of your own it is always the identity.
    approximation : {"auto", "exact", "sparse"}
        "auto" is exact up to 2,000 samples (700 for NUTS), unless ``n_inducing`` is given.
    n_inducing : int, optional
        The number of inducing points of the sparse GP. By default, as many as matter, up to 1,000.
    random_state : int, optional

    Attributes
    ----------
    priors_ : dict of str to Prior
    converged_ : bool
    approximation_ : {"exact", "sparse"}

    References
    ----------
    Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, MIT Press.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(60, 30)
    >>> kernel = bc.kernels.Matern52()
    >>> model = bc.GPR(kernel=kernel, inference="map").fit(data.spectra, "nitrogen")
    >>> list(model.priors_)
    ['length_scale', 'signal_sd', 'noise_sd']
    """

    def __init__(
        self,
        *,
        preprocess: Any = None,
        kernel: str | Kernel = "rbf",
        covariates: Sequence[str] | None = None,
        noise: str = "gaussian",
        inference: str = "nuts",
        priors: Mapping[str, Prior] | None = None,
        draws: int = 1000,
        tune: int = 400,
        chains: int = 4,
        target_accept: float = 0.9,
        bands: int | None = None,
        response: str = "auto",
        approximation: str = "auto",
        n_inducing: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.preprocess = preprocess
        self.kernel = kernel
        self.covariates = covariates
        self.noise = noise
        self.inference = inference
        self.priors = priors
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.target_accept = target_accept
        self.bands = bands
        self.response = response
        self.approximation = approximation
        self.n_inducing = n_inducing
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, replicates: Any = None, groups: Any = None, reference_sd: Any = None
    ) -> Self:
        """Calibrate on spectra and their reference values.

        Parameters
        ----------
        X, y, replicates
            As for every model. A reference may also be a limit, such as ``"<0.1"`` or ``">50"``.
        groups : array-like or str, optional
            Years, batches or sites. The GP gets a variance between them, ``group_sd``, and its
            predictions are for a group that it has not seen, unless they are given ``groups`` too.
        reference_sd : float, array-like or str, optional
            The laboratory's known standard deviation, for all samples or for each.
        """
        return self._calibrate(X, y, replicates, groups, reference_sd)

    def covariate_names(self) -> Sequence[str]:
        given = [self.covariates] if isinstance(self.covariates, str) else self.covariates or []
        needed = self.kernel.covariates() if isinstance(self.kernel, Kernel) else []
        return list(dict.fromkeys([*given, *needed]))

    def _spectral_kernel(self) -> Kernel:
        if isinstance(self.kernel, Kernel):
            return self.kernel
        if not isinstance(self.kernel, str) or self.kernel not in NAMED:
            raise ValueError(
                f"kernel={self.kernel!r} is unknown. Choose from {', '.join(NAMED)}, or build one "
                "from bayescal.kernels, as in k.Matern52() + k.Linear()."
            )
        return NAMED[self.kernel](bands=self.bands)

    def _check_options(self, samples: Samples, n_channels: int) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name}={value!r} is unknown. Choose from {', '.join(choices)}.")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            optional = value is None and name in ("bands", "n_inducing")
            if not optional and not (isinstance(value, Integral) and int(value) >= least):
                raise ValueError(f"{name}={value!r} must be a whole number of at least {least}.")
        with_priors = self.inference in ("nuts", "map")
        needs_priors = f"needs inference='nuts' or 'map'; {self.inference!r} uses no priors."
        for wrong, message in (
            (not 0 < self.target_accept < 1, "target_accept must be between 0 and 1."),
            (self.priors and not with_priors, f"priors= {needs_priors}"),
            (self.bands and not with_priors, f"bands= {needs_priors}"),
            ((self.bands or 0) > n_channels, f"bands= cannot exceed the {n_channels} channels."),
            (
                self.bands and isinstance(self.kernel, Kernel),
                "bands= goes with a kernel's name. Give it to the kernel, as in k.RBF(bands=10).",
            ),
            (
                self.n_inducing and self.approximation == "exact",
                "n_inducing= has no use with approximation='exact'.",
            ),
            (
                self.inference == "loo" and samples.reference_sd is not None,
                "inference='loo' takes its noise from the residuals, so it cannot use "
                "reference_sd. Choose another inference.",
            ),
        ):
            if wrong:
                raise ValueError(message)

    def _screen(self, samples: Samples, rng: np.random.Generator) -> Samples:
        own_priors = self.priors or any(f.priors for f in self._spectral_kernel().factors())
        if self.response != "auto" or own_priors:
            return samples
        quick = {"inference": "map", "response": "identity", "random_state": 0}
        pilot = GPR(**self.get_params(deep=False) | quick)

        def left_out(some: Samples) -> Mixture:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return pilot.fit_samples(some).out_of_fold_

        return with_chosen_response(samples, left_out)

    def _process(self, samples: Samples, features: Floats) -> GaussianProcess:
        df, scale, priors = _DEGREES_OF_FREEDOM[self.noise], samples.noise_scale, self.priors
        samples, with_priors = samples.without_idle_groups(), self.inference in ("nuts", "map")
        if with_priors and (shared := shared_noise(samples, self.preprocess_)):
            scale, priors = shared[0], {"noise_sd": shared[1], **(priors or {})}
        if not with_priors and samples.covariates and samples.shared_references(len(samples)):
            raise ValueError(
                "Scans of one sample differ in a covariate but share their reference, which "
                f"inference={self.inference!r} would take for a laboratory without error. "
                "Choose 'nuts' or 'map'."
            )
        process = GaussianProcess.of(
            with_covariates(self._spectral_kernel(), samples.covariates),
            samples.inputs.holding(features),
            samples.y,
            noise=Noise(samples.reference_variance, scale, df, samples.censoring),
            priors=priors,
            level=with_priors,
            positions=self.preprocess_.axis.positions,
        )
        if self.inference == "loo" and not is_separable(process, np.inf):
            raise ValueError(
                "inference='loo' tunes one length scale for Gaussian noise, with no covariates or "
                "censored references. Choose 'nuts', 'map' or 'evidence'."
            )
        if not process.level_sd and any(factor.priors for factor in process.kernel.factors()):
            raise ValueError(f"The kernel has priors, but inference={self.inference!r} uses none.")
        default_noise = with_priors and "noise_sd" not in (priors or {})
        return without_their_pull(process) if default_noise else process

    def _fit(
        self, samples: Samples, features: Floats, rng: np.random.Generator
    ) -> tuple[Posterior, Mixture]:
        self._check_options(samples, features.shape[1])
        n, asked = len(samples), self.approximation == "sparse" or self.n_inducing is not None
        largest = min(MAX_EXACT, _MAX_EXACT_SAMPLED) if self.inference == "nuts" else MAX_EXACT
        sparse = asked or self.approximation == "auto" and n > largest
        order = min(self.n_inducing or MAX_INDUCING, n) if sparse else n
        matrices = (16 if self.inference == "nuts" else 4) + 4 * len(
            self._spectral_kernel().factors()
        )
        require_memory(
            8 * matrices * order**2,
            f"A GP on {order:,} {'inducing points' if sparse else 'samples'}",
            "Leave approximation and n_inducing at their defaults, to use the sparse GP.",
        )
        process, start = self._process(samples, features), None
        if asked:
            process, start = made_sparse(process, self.n_inducing, rng)
        elif sparse:
            process, start = cheapest_form(process, rng)
        with blas_threads_for(len(process.anchors)):
            if self.inference == "nuts":
                from bayescal.gp.sampling import chains, nuts

                settings = chains.Settings(self.draws, self.tune, self.chains, self.target_accept)
                self.trace_ = nuts.sample(process, settings, rng, start)
            else:
                self.trace_ = point_estimate(process, self.inference, samples.units, start)
            posterior = Posterior.of(process, self.trace_.points)
            posterior.chains, posterior.one_t = len(self.trace_.theta), samples.response == "log"
            out_of_fold = posterior.out_of_fold(samples.units)
            if samples.noise_scale is None and process.noise.scale is not None:
                # Rows that share a reference weigh less, but it is as precise as any other.
                unknown = process.unknown_variance(process.values(posterior.centre))
                out_of_fold = out_of_fold.widened((1.0 - process.noise.scale) * unknown)
            posterior.release(features=Pretreated(self.preprocess_, samples.spectra))
        if not self.converged_:
            # A study makes many fits, so the warning says which this was.
            message = description.convergence(self.trace_, process.noise)
            message += f" (GPR of {samples.target} on {len(samples)} samples)"
            warnings.warn(message, ConvergenceWarning, stacklevel=6)
        return posterior, out_of_fold

    def _sound_rows(self) -> np.ndarray:
        """Heavy tails give gross errors little weight, so those do not set the stated error."""
        if self.noise == "gaussian":
            return super()._sound_rows()
        return ~results.suspect_references(self.out_of_fold_, self.samples_)

    @classmethod
    def from_posterior(cls, posterior: Posterior, samples: Samples, steps: Sequence[Any]) -> Self:
        """A fitted model around a GP at its mode, whose features ``steps`` make of ``samples``."""
        process = posterior.process
        model = cls(
            preprocess=list(steps),
            kernel=process.kernel,
            noise="gaussian" if process.noise.df == np.inf else "student_t",
            inference="map",
            priors=dict(process.priors),
            response=samples.response,
            random_state=0,
        )
        model.seed_, model.samples_ = 0, samples
        model.preprocess_ = Chain(model.preprocess, samples.spectra, samples.axis, samples.y)
        model.trace_ = Trace(posterior.theta[None], "map")
        features = model.preprocess_.apply(samples.spectra)
        model._adopt(posterior, posterior.out_of_fold(samples.units), features)
        return model

    @property
    def process_(self) -> GaussianProcess:
        """The GP's kernel, noise, priors and training inputs."""
        return self.regression_.process

    @property
    def kernel_(self) -> Kernel:
        """The kernel, with the terms for the covariates."""
        return self.process_.kernel

    @property
    def priors_(self) -> dict[str, Prior]:
        return dict(self.process_.priors)

    @property
    def converged_(self) -> bool:
        return not self.trace_.faults

    @property
    def approximation_(self) -> str:
        return "exact" if self.process_.inducing is None else "sparse"

    def posterior_covariance(self, X: Any) -> tuple[Floats, float]:
        """The covariance of the noise-free function between spectra, and the noise variance.

        Both are on the response scale, at the posterior mean of the log parameters.
        """
        return self.regression_.covariance(self._predictor.pretreated(self.inputs_of(X)))

    def pymc_model(self) -> pm.Model:
        """The fit's definition, a new ``pm.Model`` that plain PyMC can sample, graph and extend.

        Its ``pm.gp.Marginal`` (or ``MarginalApprox``) is ``model.gp``. That takes the inputs that
        :meth:`pymc_inputs` makes, and models the references on the response scale.

        Examples
        --------
        >>> import bayescal as bc
        >>> model = bc.GPR(inference="map").fit(bc.datasets.simulate(40, 20).spectra, "nitrogen")
        >>> model.pymc_model().free_RVs
        [length_scale, signal_sd, noise_sd]
        """
        from bayescal.gp.definition import build_model

        return build_model(self.process_, self.samples_.ids)

    def pymc_inputs(self, X: Any, groups: Any = None) -> Floats:
        """Spectra as ``pymc_model().gp.conditional`` takes them: preprocessed and centred.

        Columns for the covariates and the groups follow, if the model has any.
        """
        from bayescal.gp.definition import pymc_inputs

        inputs = self.inputs_of(X, groups)
        return pymc_inputs(self.process_, self._predictor.pretreated(inputs))

    def sample_prior_predictive(
        self,
        X: Any,
        y: Any = None,
        draws: int = 500,
        random_state: Any = None,
        *,
        groups: Any = None,
        reference_sd: Any = None,
    ) -> xr.DataTree:
        """References that the priors alone would give these spectra, about the mean reference.

        The default priors take their scale from the data, so before a fit, ``y`` is needed too,
        with any ``groups`` and ``reference_sd``. After a fit with groups, the calibration's spectra
        keep their own, and other spectra are of one group unless ``groups`` is given.

        Examples
        --------
        >>> import bayescal as bc
        >>> spectra = bc.datasets.simulate(40, 20).spectra
        >>> tree = bc.GPR().sample_prior_predictive(spectra, "nitrogen", draws=50)
        >>> tree["prior_predictive"]["y"].shape
        (1, 50, 40)
        """
        if y is not None:
            scaled = type(self)(
                **self.get_params(deep=False) | {"inference": "map", "random_state": 0}
            )
            samples = scaled.fit(X, y, groups=groups, reference_sd=reference_sd).samples_
            columns = {name: (SAMPLE, column) for name, column in samples.covariates.items()}
            spectra = samples.labelled_spectra().assign_coords(columns)
            seed = self.random_state if random_state is None else random_state
            return scaled.sample_prior_predictive(spectra, None, draws, seed)
        if not self.__sklearn_is_fitted__():
            raise ValueError("The priors are scaled from the references. Pass y, or fit first.")
        if reference_sd is not None:
            raise ValueError("reference_sd= goes with y. A fitted model uses its calibration's.")
        process, inputs = self.process_, self.inputs_of(X, groups)
        noise = Noise(np.array(process.noise.mean_laboratory), df=process.noise.df)
        if groups is None and process.groups is not None:
            inputs = replace(inputs, groups=self._own_groups(inputs.values))
        rng = self._rng(random_state, stream=3)
        theta = process.prior_density.draw(draws, rng)
        with blas_threads_for(len(inputs)):
            values = draw_references(process, theta, self._predictor.pretreated(inputs), noise, rng)
        values = responses.backward(self.samples_.response, values)[None]
        labels = label_like(X, {"y": values[0, 0]}).coords
        return xr.DataTree.from_dict(
            {
                "prior": self._by_parameter(np.exp(theta)[None]),
                "prior_predictive": draws_dataset({"y": values}, labels),
                "observed_data": observed_data(self.samples_),
            }
        )

    def _own_groups(self, spectra: Floats) -> np.ndarray:
        """The group of each spectrum that is in the calibration, and one more for all others."""
        samples = self.samples_
        assert samples.group_labels is not None
        known = dict(zip(map(bytes, samples.spectra), samples.group_labels, strict=True))
        if samples.scans is not None:
            scanned = samples.group_labels[samples.scan_rows]
            known |= dict(zip(map(bytes, samples.scans), scanned, strict=True))
        return np.array([known.get(bytes(row), "") for row in spectra], dtype=object)

    def sensitivity_idata(self) -> xr.DataTree:
        """The tree for ArviZ's ``psense`` functions and plots, which has the joint likelihood."""
        self._require_draws("Prior sensitivity")
        trace = self.trace_
        assert trace.log_prior is not None
        joint = draws_dataset({"y": trace.statistics["log_marginal_likelihood"]})
        return xr.DataTree.from_dict(
            {
                "posterior": self._by_parameter(np.exp(trace.theta)),
                "log_prior": self._by_parameter(trace.log_prior),
                "log_likelihood": joint,
            }
        )

    def prior_sensitivity(self) -> pd.DataFrame:
        """ArviZ's power-scaling table: how far each parameter leans on prior and on data."""
        import arviz as az

        return az.psense_summary(self.sensitivity_idata())

    def pointwise_idata(self, draws: int = 100) -> xr.DataTree:
        """``idata_`` thinned to ``draws`` per chain, with the groups that a large set omits."""
        self._require_draws("A pointwise likelihood")
        tree, kept = thinned(self.idata_, draws)
        chains, length, _ = self.trace_.theta.shape
        what = f"{chains * len(kept)} draws of {len(self.samples_):,} samples"
        require_memory(40 * chains * len(kept) * len(self.samples_), what, "Ask for fewer draws.")
        positions = length * np.arange(chains)[:, None] + kept
        for name, group in self._pointwise(positions, self._rng(None, stream=4)).items():
            tree[name] = group
        return tree

    def _require_draws(self, what: str) -> None:
        self.require_fitted()
        if self.trace_.inference != "nuts":
            raise ValueError(f"{what} needs posterior draws. Fit with inference='nuts'.")

    def _by_parameter(self, values: Floats, **attrs: Any) -> xr.Dataset:
        return trees.by_parameter(self.process_, self.preprocess_.axis, values, **attrs)

    def _pointwise(self, positions: np.ndarray, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        parts = self.regression_, self.samples_, self.out_of_fold_
        return trees.pointwise_groups(*parts, positions, rng)

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        trace, process, posterior = self.trace_, self.process_, self.regression_
        attrs = {
            "inference": trace.inference,
            "kernel": self.kernel if isinstance(self.kernel, str) else repr(self.kernel),
            "approximation": self.approximation_,
            "converged": int(self.converged_),
            **trace.diagnostics,
        }
        groups = {"posterior": self._by_parameter(np.exp(trace.theta), **attrs)}
        if process.groups is not None:
            offsets = posterior.group_offsets(rng).reshape(*trace.theta.shape[:2], -1)
            labels = {"group": process.group_levels.astype(str)}
            groups["posterior"].update(draws_dataset({"group_offset": offsets}, labels, "group"))
        if trace.log_prior is None:
            return groups
        n_draws = len(trace.points)
        groups["prior"] = self._by_parameter(np.exp(process.prior_density.draw(n_draws, rng))[None])
        groups["log_prior"] = self._by_parameter(trace.log_prior)
        groups["log_prior"][trees.NOT_FOR_POWER_SCALING] = 0.0
        groups["sample_stats"] = draws_dataset(trace.statistics)
        cheap = posterior.leaving_out_cost(n_draws) <= _MAX_POINTWISE_COST
        if cheap and n_draws * len(process) <= MAX_POINTWISE_VALUES:
            groups |= self._pointwise(np.arange(n_draws).reshape(trace.theta.shape[:2]), rng)
        return groups

    def _describe(self) -> list[str]:
        return description.fitted_lines(self.process_, self.trace_)

    def __str__(self) -> str:
        if self.__sklearn_is_fitted__() or self.inference not in ("nuts", "map"):
            return super().__str__()
        kernel, noise = (
            self._spectral_kernel(),
            Noise(df=_DEGREES_OF_FREEDOM.get(self.noise, np.inf)),
        )
        priors = unscaled_priors(Parameters(kernel), False, None) | dict(self.priors or {})
        lines = description.formula(kernel, noise, "~ a wide normal, integrated out", False)
        if pending := [name for name in self.covariate_names() if name not in kernel.covariates()]:
            lines.append(f"  The fit adds terms for {', '.join(pending)}, to suit what they hold")
        return "\n  ".join([repr(self), *lines, "Priors:", *description.prior_lines(priors)])
