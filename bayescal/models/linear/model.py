"""What PLSR and PCR share: choosing the number of factors, intervals and labelled results."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from bayescal.core.distribution import Mixture
from bayescal.core.folds import assign_folds, fold_rows
from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, WAVELENGTH, Floats, Ints, row_labels
from bayescal.core.threads import blas_threads_for
from bayescal.models.classical import chain_without
from bayescal.models.linear import tables
from bayescal.models.linear.baseline import Baseline, scale_and_df
from bayescal.models.linear.choice import COMPARABLE, FactorChoice, choose_factors
from bayescal.models.linear.factors import Factors, held_out_paths
from bayescal.models.linear.record import UnlabeledUse
from bayescal.models.linear.regression import LinearRegression
from bayescal.models.linear.semisupervised import ProjectedFit
from bayescal.models.linear.unlabeled import Unlabeled, fingerprints
from bayescal.preprocessing.base import require_choice, require_integer


@stored(
    None,
    "n_components max_components selection cv unlabeled_method centring",
    folds="folds_",
    rmsecv_path="rmsecv_path_",
    unlabeled_use="unlabeled_",
    pretreatments="pretreatments_",
)
class FactorModel(Baseline):
    """A linear calibration on nested factors. A subclass says how the factors are found."""

    n_components: int | None
    max_components: int
    selection: str
    cv: int | str
    unlabeled_method: str
    centring: str
    form: str = "wold"
    pca_rank: int | None = None
    #: The first is the one that "auto" tries.
    unlabeled_methods: ClassVar[tuple[str, ...]]
    #: Each candidate's RMSECV and number of factors, on the result of ``choose_preprocessing``.
    pretreatments_: dict[str, tuple[float, int]] | None = None

    def _factors(self, X: Floats, y: Floats, n_factors: int) -> Factors:
        raise NotImplementedError

    def _fold_factors(self, X: Floats, y: Floats, n_factors: int) -> Factors:
        return self._factors(X, y, n_factors)

    def _cross_validate(
        self, X: Floats, y: Floats, n_factors: int, folds: Ints
    ) -> tuple[Factors, Floats]:
        """The fit to all rows and the out-of-fold paths, faster than fold by fold."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, replicates: Any = None, groups: Any = None, unlabeled: Any = None
    ) -> Self:
        """Calibrate on spectra and their reference values.

        Parameters
        ----------
        X, y, replicates, groups
            As for every model: see :meth:`bayescal.models.base.Calibration.fit`.
        unlabeled : DataArray, DataFrame or array, optional
            More spectra of the same kind, with no references. Do not give the spectra that the
            model will predict or be validated on.
        """
        return self._calibrate(X, y, replicates, groups, unlabeled=unlabeled)

    def _fit(
        self, samples: Samples, features: Floats, rng: np.random.Generator, unlabeled: Any = None
    ) -> tuple[LinearRegression, Mixture]:
        samples.require_exact(type(self).__name__)
        self._check_options()
        source = None if unlabeled is None else Unlabeled(unlabeled, samples)
        y = samples.y
        self.folds_ = assign_folds(len(y), self.cv, rng, samples.units)
        most_factors = max(self.max_components, self.n_components or 0)
        n_models = min(most_factors, *features.shape)
        with blas_threads_for(max(features.shape)):
            if self.preprocess_.learns:
                factors = self._factors(features, y, n_models)
                paths = held_out_paths(self._refitted(samples, n_models), len(y), n_models)
            else:
                factors, paths = self._cross_validate(features, y, n_models, self.folds_)
        chosen = choose_factors(factors, paths, samples, self.n_components, self.selection)
        self.unlabeled_: UnlabeledUse | None = None
        if source is not None and len(source):
            automatic = self.unlabeled_method == "auto"
            chosen, self.unlabeled_ = ProjectedFit(
                samples,
                features,
                self.folds_,
                self.preprocess_,
                source,
                method=self.unlabeled_methods[0] if automatic else self.unlabeled_method,
                centring=self.centring,
                pca_rank=self.pca_rank,
                n_components=self.n_components,
                most_factors=most_factors,
                selection=self.selection,
            ).run(chosen, automatic, rng)
        return self._with_intervals(chosen, samples)

    def _check_options(self) -> None:
        require_integer("max_components", self.max_components, 1)
        if self.n_components is not None:
            require_integer("n_components", self.n_components, 1)
        if self.pca_rank is not None:
            require_integer("pca_rank", self.pca_rank, self.n_components or 1)
        require_choice("selection", self.selection, COMPARABLE)
        require_choice("form", self.form, ("wold", "martens"))
        require_choice("unlabeled_method", self.unlabeled_method, ("auto", *self.unlabeled_methods))
        require_choice("centring", self.centring, ("separate", "pooled"))

    def _refitted(self, samples: Samples, n_models: int) -> Iterator[tuple[Ints, Floats, Factors]]:
        for rows in fold_rows(self.folds_):
            features = chain_without(rows, self.preprocess, samples).apply(samples.spectra)
            training, y = np.delete(features, rows, axis=0), np.delete(samples.y, rows)
            yield rows, features[rows], self._fold_factors(training, y, n_models)

    def _with_intervals(
        self, chosen: FactorChoice, samples: Samples
    ) -> tuple[LinearRegression, Mixture]:
        self.rmsecv_path_ = np.sqrt(chosen.squared_errors)
        factors, coefficients = chosen.factors, chosen.coefficients
        intercept = float(factors.y_mean - coefficients @ factors.centre)
        estimate, leverage = chosen.paths[:, :, chosen.k - 1].copy()
        spread = np.sqrt(1 + leverage)
        n_tuned = int(self.n_components is None)
        scale, df = scale_and_df(samples, samples.y - estimate, spread, chosen.k + 1, n_tuned)
        regression = LinearRegression(factors, chosen.k, coefficients, intercept, scale, df)
        return regression, Mixture.single(estimate, scale * spread, df)

    @property
    def path_(self) -> Factors:
        return self.regression_.factors

    @property
    def n_components_(self) -> int:
        return self.regression_.n_factors

    @property
    def coef_(self) -> Floats:
        return self._unfiltered(self.regression_.coefficients)[0]

    @property
    def intercept_(self) -> float:
        return float(
            self.regression_.intercept + self._unfiltered(self.regression_.coefficients)[1]
        )

    def _unfiltered(self, coefficients: Floats) -> tuple[Floats, Any]:
        """With the scan filter folded in, so that copied coefficients give the predictions."""
        return self.scan_filter_.folded(coefficients) if self.scan_filter_ else (coefficients, 0.0)

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        table = tables.factor_table(
            self.path_,
            self.n_components_,
            self.form,
            self.rmsecv_path_,
            self.preprocess_.apply(self.samples_.spectra),
            self.preprocess_.axis,
            self.samples_,
        )
        path, constants = self._unfiltered(table["coefficient_path"].values)
        table["coefficient_path"].values = path
        table["coefficients"].values = self.coef_
        table["intercept_path"].values = table["intercept_path"].values + constants
        nodes = {"factors": table}
        if self.unlabeled_:
            nodes["unlabeled"] = self.unlabeled_.table(self.preprocess_.axis, self.samples_)
        if self.pretreatments_:
            nodes["preprocessing"] = tables.pretreatment_table(self.pretreatments_, self.samples_)
        return nodes

    def _describe(self) -> list[str]:
        how = "chosen by cross-validation" if self.n_components is None else "as given"
        lines = [f"Factors: {self.n_components_}, {how}"]
        if self.unlabeled_:
            lines += self.unlabeled_.summary()
        if self.pretreatments_:
            lines.append("RMSECV of each pretreatment:")
            lines += [
                f"  {error:<9.4g} {name}; {k} factors"
                for name, (error, k) in self.pretreatments_.items()
            ]
        return lines

    @property
    def notes_(self) -> list[str]:
        notes = super().notes_
        if (self.n_components or 0) > self.n_components_:
            notes.append(
                f"n_components is {self.n_components}, but the data hold only "
                f"{self.n_components_} factor(s). The model uses those."
            )
        if self.unlabeled_ and self.unlabeled_.shifted:
            notes.append(
                "The unlabeled spectra have shifted from the labeled ones. Predictions for spectra "
                "like them may be biased: check a few against references."
            )
        return notes

    @property
    def factors_(self) -> xr.Dataset:
        """Scores, loadings, weights, coefficients and VIP, and the path over numbers of factors."""
        return self.idata_["factors"].to_dataset()

    def scores(self, X: Any) -> xr.DataArray:
        """The scores of spectra on the chosen factors."""
        features, k = self._predictor.features(self.spectra_of(X)), self.n_components_
        values = tables.scores_in_form(self.path_, features, k, self.form)
        coords = {**row_labels(X, len(values)).coords, tables.COMPONENT: np.arange(1, k + 1)}
        return xr.DataArray(values, coords, (SAMPLE, tables.COMPONENT), "scores")

    def spectral_residuals(self, X: Any) -> xr.DataArray:
        """The part of each preprocessed spectrum that the model does not look at.

        These are Martens' residuals in either form: they are orthogonal to the weights and to the
        coefficients. Wold's are not, so some of what they call residual is used in predicting.
        """
        residuals = self._predictor.features(self.spectra_of(X)) - self.path_.centre
        weights = self.path_.weights[: self.n_components_]
        residuals -= (residuals @ weights.T) @ weights
        coords = {
            **row_labels(X, len(residuals)).coords,
            WAVELENGTH: self.preprocess_.axis.coordinate(),
        }
        return xr.DataArray(residuals, coords, (SAMPLE, WAVELENGTH), "spectral_residuals")

    def used_as_unlabeled(self, X: Any) -> np.ndarray:
        """Which of these spectra were given to ``fit`` as unlabeled."""
        found = fingerprints(self.spectra_of(X))
        return np.isin(found, self.unlabeled_.fingerprints if self.unlabeled_ else found[:0])
