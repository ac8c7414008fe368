"""What PLSR and PCR share: choosing the number of factors, intervals and labelled results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from bayescal.folds import assign_folds, fold_rows
from bayescal.models import response as responses
from bayescal.models.base import Calibration
from bayescal.models.classical import MIN_DF, error_scale, student_draws
from bayescal.models.distribution import Mixture
from bayescal.models.linear import tables
from bayescal.models.linear.factors import Factors, held_out_paths
from bayescal.models.results import N_DRAWS
from bayescal.models.samples import Samples
from bayescal.preprocessing.base import Chain, require_choice, require_integer
from bayescal.spectra import SAMPLE, WAVELENGTH, Floats, Ints, as_matrix, row_labels

#: Mean squared errors within this ratio of the least count as comparable, under each rule.
_COMPARABLE = {"simplest": 1.05, "minimum": 1.0}


class FactorModel(Calibration):
    """A linear calibration on nested factors. A subclass says how the factors are found."""

    n_components: int | None
    max_components: int
    selection: str
    cv: int | str
    form: str = "wold"

    def _factors(self, X: Floats, y: Floats, n_factors: int) -> Factors:
        raise NotImplementedError

    def _cross_validate(
        self, X: Floats, y: Floats, n_factors: int, folds: Ints
    ) -> tuple[Factors, Floats]:
        """The fit to all rows and the out-of-fold paths, faster than fold by fold."""
        raise NotImplementedError

    def _fit(self, samples: Samples, features: Floats, rng: np.random.Generator) -> Mixture:
        self._check_options()
        y = samples.y
        self.folds_ = assign_folds(len(y), self.cv, rng, samples.groups)
        n_models = min(max(self.max_components, self.n_components or 0), *features.shape)
        if self.preprocess_.learns:
            factors = self._factors(features, y, n_models)
            paths = held_out_paths(self._refitted(samples, n_models), len(y), n_models)
        else:
            factors, paths = self._cross_validate(features, y, n_models, self.folds_)
        return self._adopt(factors, paths, samples)

    def _check_options(self) -> None:
        require_integer("max_components", self.max_components, 1)
        if self.n_components is not None:
            require_integer("n_components", self.n_components, 1)
        require_choice("selection", self.selection, _COMPARABLE)
        require_choice("form", self.form, ("wold", "martens"))

    def _refitted(self, samples: Samples, n_models: int) -> Iterator[tuple[Ints, Floats, Factors]]:
        for fold, rows in enumerate(fold_rows(self.folds_)):
            spectra, y = samples.spectra[self.folds_ != fold], samples.y[self.folds_ != fold]
            chain = Chain(self.preprocess, spectra, samples.axis, y)
            factors = self._factors(chain.apply(spectra), y, n_models)
            yield rows, chain.apply(samples.spectra[rows]), factors

    def _adopt(self, factors: Factors, paths: Floats, samples: Samples) -> Mixture:
        """Choose the number of factors, and set the scale of the intervals from its errors."""
        if not len(factors):
            raise ValueError(
                "The spectra are all the same after preprocessing, or have nothing in common with "
                "the references, so there is no factor. Check the file and the preprocessing steps."
            )
        predicted, leverage = paths[:, :, : len(factors)]
        y = samples.y
        errors = responses.backward(samples.response, predicted) - samples.references[:, None]
        squared_error = np.einsum("ij,ij->j", errors, errors) / len(y)
        self.path_, self.rmsecv_path_ = factors, np.sqrt(squared_error)
        self.n_components_ = k = self._choose(squared_error, np.var(samples.references))
        self.coef_ = factors.coefficients()[k - 1].copy()
        self.intercept_ = float(factors.y_mean - self.coef_ @ factors.centre)
        estimate, spread = predicted[:, k - 1].copy(), np.sqrt(1 + leverage[:, k - 1])
        self.error_scale_ = error_scale(y - estimate, spread, y)
        self.df_ = float(max(len(y) - k - 1, MIN_DF))
        return Mixture.single(estimate, self.error_scale_ * spread, self.df_)

    def _choose(self, squared_error: Floats, variance: float) -> int:
        if self.n_components is not None:
            return min(int(self.n_components), len(squared_error))
        limit = _COMPARABLE[self.selection] * squared_error.min() + 1e-20 * variance
        return 1 + int(np.argmax(squared_error <= limit))

    def _mean(self, features: Floats) -> Floats:
        return features @ self.coef_ + self.intercept_

    def _standard_scores(self, features: Floats) -> Floats:
        """Scores whose squares, with 1 / n, add up to the leverage."""
        k = self.n_components_
        return self.path_.scores(features, k) / np.sqrt(self.path_.sizes[:k])

    def _distribution(self, features: Floats) -> Mixture:
        scores = self._standard_scores(features)
        spread = np.sqrt(1 + 1 / self.path_.n_samples + np.vecdot(scores, scores))
        return Mixture.single(self._mean(features), self.error_scale_ * spread, self.df_)

    def _joint_draws(self, features: Floats, rng: np.random.Generator) -> Floats:
        level = np.full(len(features), self.path_.n_samples**-0.5)
        shared = np.vstack([level, self._standard_scores(features).T])
        errors = rng.standard_normal((N_DRAWS, len(shared))) @ shared
        errors += rng.standard_normal(errors.shape)
        return student_draws(self._mean(features), self.error_scale_ * errors, self.df_, rng)

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        table = tables.factor_table(
            self.path_,
            self.n_components_,
            self.form,
            self.rmsecv_path_,
            self._features(self.samples_.spectra),
            self.preprocess_.axis,
            self.samples_,
        )
        return {"factors": table}

    def _describe(self) -> list[str]:
        how = "chosen by cross-validation" if self.n_components is None else "as given"
        return [f"Factors: {self.n_components_}, {how}"]

    @property
    def notes_(self) -> list[str]:
        notes = super().notes_
        if (self.n_components or 0) > self.n_components_:
            notes.append(
                f"n_components is {self.n_components}, but the data hold only "
                f"{self.n_components_} factor(s). The model uses those."
            )
        return notes

    @property
    def factors_(self) -> xr.Dataset:
        """Scores, loadings, weights, coefficients and VIP, and the path over numbers of factors."""
        return self.idata_["factors"].to_dataset()

    def scores(self, X: Any) -> xr.DataArray:
        """The scores of spectra on the chosen factors."""
        features, k = self._preprocessed(X), self.n_components_
        values = tables.scores_in_form(self.path_, features, k, self.form)
        coords = {**row_labels(X, len(values)).coords, tables.COMPONENT: np.arange(1, k + 1)}
        return xr.DataArray(values, coords, (SAMPLE, tables.COMPONENT), "scores")

    def spectral_residuals(self, X: Any) -> xr.DataArray:
        """The part of each preprocessed spectrum that the model does not look at.

        These are Martens' residuals in either form: they are orthogonal to the weights and to the
        coefficients. Wold's are not, so some of what they call residual is used in predicting.
        """
        residuals = self._preprocessed(X) - self.path_.centre
        weights = self.path_.weights[: self.n_components_]
        residuals -= (residuals @ weights.T) @ weights
        coords = {
            **row_labels(X, len(residuals)).coords,
            WAVELENGTH: self.preprocess_.axis.coordinate(),
        }
        return xr.DataArray(residuals, coords, (SAMPLE, WAVELENGTH), "spectral_residuals")

    def _preprocessed(self, X: Any) -> Floats:
        self._check_input(X)
        return self._features(self._aligned(*as_matrix(X)))
