"""The base class of the estimators, which turn samples into a predictor."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

from bayescal.core.covariates import split_covariates
from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.samples import Samples, collect_samples
from bayescal.core.spectra import Floats, require_finite
from bayescal.core.threads import warning_filters_kept
from bayescal.models import results
from bayescal.models.domain import Domain, fit_domain, representative_rows
from bayescal.models.model import Model
from bayescal.models.origin import Origin
from bayescal.models.predictor import Predictor, Regression
from bayescal.models.scan_filter import allow_for_single_scans
from bayescal.models.widening import Widening
from bayescal.preprocessing.base import Chain, column_names

logger = logging.getLogger("bayescal")


@stored(
    None,
    "preprocess response random_state",
    steps="preprocess_",
    samples="samples_",
    out_of_fold="out_of_fold_",
)
class Calibration(Model, RegressorMixin, BaseEstimator):
    """A model that can be fitted. A subclass gives its mathematics in ``_fit``."""

    preprocess: Any = None
    random_state: Any = None
    response: str = "identity"

    def _fit(
        self, samples: Samples, features: Floats, rng: np.random.Generator
    ) -> tuple[Regression, Mixture]:
        """The regression on pretreated spectra, and each sample's out-of-fold distribution."""
        raise NotImplementedError

    def _screen(self, samples: Samples, rng: np.random.Generator) -> Samples:
        """The samples to fit on, for a model that first judges them."""
        return samples

    def covariate_names(self) -> Sequence[str]:
        """The columns that this model needs beside the spectra."""
        return getattr(self, "covariates", None) or ()

    def fit(self, X: Any, y: Any, replicates: Any = None, groups: Any = None) -> Self:
        """Calibrate on spectra and their reference values.

        Parameters
        ----------
        X : DataArray, DataFrame or array of shape (samples, channels)
        y : array-like or str
            References. Rows where it is NaN are left out. Here and below, a string names a
            coordinate of ``X``.
        replicates : array-like or str, optional
            Equal for scans of one physical sample. By default they are found from the ids, the
            references and the spectra.
        groups : array-like or str, optional
            Years, batches or sites, which cross-validation leaves out whole.

        Examples
        --------
        >>> import bayescal as bc
        >>> data = bc.datasets.simulate(60, 30)
        >>> model = bc.PLSR(random_state=0).fit(data.spectra, "nitrogen")
        >>> model.predict(data.spectra[:3]).shape
        (3,)
        """
        return self._calibrate(X, y, replicates, groups)

    @warning_filters_kept
    def _calibrate(
        self, X: Any, y: Any, replicates: Any, groups: Any, reference_sd: Any = None, **options: Any
    ) -> Self:
        names = self.covariate_names()
        samples = collect_samples(
            X, y, replicates, groups, reference_sd, self.response, covariates=names, censored=True
        )
        self.fit_samples(samples, **options)
        if isinstance(X, pd.DataFrame) and samples.axis.values is None:
            headers = column_names(split_covariates(X, names)[0])
            self._predictor = replace(self._predictor, feature_names=headers)
        for note in self.notes_:
            logger.warning(note)
        return self

    @warning_filters_kept
    def fit_samples(self, samples: Samples, **options: Any) -> Self:
        """Fit on samples that are already checked. A failed fit leaves the model as it was."""
        fitted = type(self)(**self.get_params(deep=False))
        fitted._fit_in_place(samples, **options)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(vars(fitted))
        return self

    def refitted(self, samples: Samples, **options: Any) -> Self:
        """A new model with this one's options and seed, which records this one as its parent."""
        fresh = type(self)(**self.get_params(deep=False) | {"random_state": self.seed_})
        fresh.fit_samples(samples, **options)
        fresh._origin = Origin.now(parent=self.fingerprint_)
        fresh._predictor = replace(fresh._predictor, feature_names=self._predictor.feature_names)
        return fresh

    def record_update(
        self, parent: Model, widenings: Sequence[Widening], notes: Sequence[str]
    ) -> None:
        """Finish a model from :meth:`refitted` with what its out-of-fold errors showed."""
        self._origin = replace(self._origin, parent=parent.fingerprint_, fingerprint=None)
        self._predictor = replace(self._predictor, widenings=tuple(widenings))
        self.samples_ = replace(self.samples_, notes=(*self.samples_.notes, *notes))

    def _fit_in_place(self, samples: Samples, **options: Any) -> None:
        self.seed_ = results.seed_from(self.random_state)
        rng = np.random.default_rng(self.seed_)
        self.samples_ = samples = self._screen(samples, rng)
        self.preprocess_ = Chain(self.preprocess, samples.spectra, samples.axis, samples.y)
        features = self.preprocess_.apply(samples.spectra)
        if self.preprocess_.steps and not np.isfinite(features.sum()):
            labelled = pd.DataFrame(index=samples.ids)
            require_finite(features, labelled, self.preprocess_.axis, "After preprocessing, the")
        self._adopt(*self._fit(samples, features, rng, **options), features)

    def _adopt(self, regression: Regression, out_of_fold: Mixture, features: Floats) -> None:
        """Finish a fit whose ``seed_``, ``samples_`` and ``preprocess_`` are set."""
        samples, scan_filter, scan_noise = self.samples_, None, None
        if samples.scans is not None:
            averages = Inputs(features, samples.covariates)
            scan_filter, scan_noise, out_of_fold = allow_for_single_scans(
                regression, samples, averages, self.preprocess_.apply(samples.scans), out_of_fold
            )
        self.out_of_fold_ = replace(out_of_fold, response=samples.response)
        laboratory = samples.reference_variance
        self._origin = Origin.now()
        self._predictor = Predictor(
            samples.axis,
            self.preprocess_,
            regression,
            rmsecv=self._cross_validated_error(),
            n_samples=len(samples),
            target=samples.target,
            target_units=samples.target_units,
            response=samples.response,
            covariates={name: column[:0].copy() for name, column in samples.covariates.items()},
            scan_filter=scan_filter,
            scan_noise=scan_noise,
            laboratory_variance=None if laboratory is None else float(laboratory.mean()),
        )

    def _sound_rows(self) -> np.ndarray:
        """Which samples have a reference that the stated error and the calibrated range rest on."""
        return np.ones(len(self.samples_), dtype=bool)

    def _cross_validated_error(self) -> float:
        errors = results.out_of_fold_errors(self.out_of_fold_, self.samples_)
        return float(np.sqrt(np.mean(errors[self._sound_rows()] ** 2)))

    @property
    def predictor_(self) -> Predictor:
        self.require_fitted()
        if self._predictor.domain is None:
            self._predictor = replace(self._predictor, domain=self._find_domain())
        return self._predictor

    def _find_domain(self) -> Domain:
        samples, rows = self.samples_, representative_rows(len(self.samples_))
        spectra, sound = samples.single_scans().values[rows], self._sound_rows()
        estimate, references = self.out_of_fold_.moments()[0], samples.references
        if samples.censoring is not None:
            # The calibrated range reaches past a limit as far as such samples are thought to lie.
            beyond = samples.censoring * (estimate - references) > 0
            references = np.where(beyond, estimate, references)
        return fit_domain(
            spectra,
            self._predictor.features(spectra),
            None if samples.units is None else samples.units[rows],
            references[sound],
            estimate=estimate[sound],
            sd=np.sqrt(self.out_of_fold_.latent_moments()[1])[sound],
        )
