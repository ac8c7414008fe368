"""A fitted model as users meet it: labelled predictions, results, a description and a file.

Nothing that prediction imports may import scikit-learn, which takes longer than all the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal import __version__
from bayescal.core import records
from bayescal.core.alignment import align
from bayescal.core.covariates import as_labels, split_covariates
from bayescal.core.distribution import Mixture
from bayescal.core.files import PathLike
from bayescal.core.inputs import Inputs
from bayescal.core.spectra import Floats, as_rows, listing, per_row, require_finite, row_labels
from bayescal.core.threads import warning_filters_kept
from bayescal.models import results
from bayescal.models.batch import with_batch_verdict
from bayescal.models.blocks import Blockwise, label_like
from bayescal.models.domain import Domain
from bayescal.models.file import save_model
from bayescal.models.origin import Origin
from bayescal.models.predictions import labelled_summary, per_sample
from bayescal.models.predictor import Predictor
from bayescal.models.scan_filter import ScanFilter

if TYPE_CHECKING:
    from bayescal.core.samples import Samples
    from bayescal.preprocessing.base import Chain


@records.stored(None, predictor="_predictor", origin="_origin", seed="seed_")
class Model:
    """What every fitted model does, whether it was fitted, corrected, adapted or exported.

    Attributes
    ----------
    predictor_ : Predictor
        All that prediction needs.
    idata_ : xarray.DataTree
        The results, for ArviZ.
    rmsecv_ : float
        The out-of-fold error for a single scan, in the units of the references.
    fingerprint_ : str
        Sixteen characters that name this very model, in its predictions and reports too.
    origin_ : Origin
        The fingerprint, with when the model was ``created``, its ``parent`` and the ``versions``.
    notes_ : list of str
        What the fit left out or merged, and whether it learned nothing.
    scan_filter_ : callable or None
        What is applied to pretreated spectra, if a sample's scans differed systematically.
    suspects_ : numpy.ndarray
        Ids of the samples whose reference disagrees grossly with the other samples.
    """

    _predictor: Predictor
    _origin: Origin
    seed_: int
    preprocess_: Chain
    samples_: Samples
    out_of_fold_: Mixture
    #: False for an exported model, which has no ``samples_`` and no ``out_of_fold_``.
    holds_samples = True

    # What a subclass may add

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        """The model's own groups of ``idata_``, which may replace the shared ones."""
        return {}

    def _describe(self) -> list[str]:
        """Lines for ``print(model)`` about the fit."""
        return []

    # Prediction

    @warning_filters_kept
    def predict(self, X: Any, *, groups: Any = None) -> Any:
        """Point predictions, as an array of ``X``'s leading shape (lazy for a Dask array)."""
        self.require_fitted()
        estimate = self._predictor.estimate
        values = self._blockwise(lambda rows: estimate(rows)[:, None], 1, X, groups)[..., 0]
        return np.ma.masked_invalid(values) if np.ma.isMaskedArray(X) else values

    @warning_filters_kept
    def predictive(
        self, X: Any, ci_prob: float = 0.95, *, groups: Any = None, replicates: Any = None
    ) -> xr.Dataset:
        """Predictions with central intervals for a new reference measurement.

        Parameters
        ----------
        X : DataArray, DataFrame or array
        ci_prob : float
        groups : array-like or str, optional
            Each row's group. A GP uses the offset of a group that it has seen. Any other label is
            a new group, as all rows are by default.
        replicates : array-like or str, optional
            Equal for scans of one sample. The result then has one row for each sample, in the
            order of their first scans, with ``n_scans``, ``scan_sd`` and ``scans_disagree``.

        Returns
        -------
        xarray.Dataset
            ``estimate``, ``sd``, ``lower``, ``upper``, ``out_of_domain`` and its ``reason``, and
            the distances ``gh``, ``nh``, ``q`` and ``fault``, each beside its limit. After a fit
            with ``reference_sd``, also ``true_sd``, ``true_lower`` and ``true_upper``. If the
            batch as a whole is unlike the calibration, ``attrs["warning"]`` says so.

        Examples
        --------
        >>> import bayescal as bc
        >>> data = bc.datasets.simulate(60, 30)
        >>> model = bc.PLSR(random_state=0).fit(data.spectra[:50], "nitrogen")
        >>> found = model.predictive(data.spectra[50:])
        >>> bool((found.lower < found.upper).all())
        True
        """
        if replicates is not None:
            return self.forecast(X, ci_prob, groups=groups, replicates=replicates)[0]
        predictor = self.predictor_
        _require_ci_prob(ci_prob)
        n_columns = len(predictor.columns)
        table = self._blockwise(lambda r: predictor.summary(r, ci_prob), n_columns, X, groups)
        result = self._signed(labelled_summary(predictor, table, X), ci_prob)
        return with_batch_verdict(result, self, X)

    def forecast(
        self, X: Any, ci_prob: float = 0.95, *, groups: Any = None, replicates: Any = None
    ) -> tuple[xr.Dataset, Mixture]:
        """:meth:`predictive` and :meth:`distribution` of rows of spectra, for the work of one."""
        _require_ci_prob(ci_prob)
        predictor, inputs = self.predictor_, self.inputs_of(X, groups)
        if replicates is not None:
            samples = per_sample(predictor, inputs, X, replicates)
            return self._signed(samples.summary(ci_prob), ci_prob), samples.mixture
        mixture = predictor.distribution(inputs)
        table = predictor.summary_in_blocks(inputs, ci_prob, mixture)
        return self._signed(labelled_summary(predictor, table, X), ci_prob), mixture

    def _signed(self, result: xr.Dataset, ci_prob: float) -> xr.Dataset:
        result.attrs.update(
            ci_prob=ci_prob,
            target=self._predictor.target,
            model_fingerprint=self.fingerprint_,
            bayescal_version=__version__,
        )
        return result

    def distribution(self, X: Any, *, groups: Any = None, replicates: Any = None) -> Mixture:
        """The distribution behind each row of :meth:`predictive`: cdf, density and quantiles."""
        inputs = self.inputs_of(X, groups)
        if replicates is None:
            return self._predictor.distribution(inputs)
        return per_sample(self._predictor, inputs, X, replicates).mixture

    def sample_posterior_predictive(
        self, X: Any, random_state: Any = None, *, groups: Any = None
    ) -> xr.DataTree:
        """Joint draws of new reference measurements, as ``predictions["y"]`` of a new tree."""
        inputs = self.inputs_of(X, groups)
        values = self._predictor.joint_draws(inputs, self._rng(random_state, stream=2))
        labels = label_like(X, {"y": values[0, 0]}).coords
        return xr.DataTree.from_dict({"predictions": results.draws_dataset({"y": values}, labels)})

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². References and weights that carry labels are paired with the spectra by label."""
        from sklearn.metrics import r2_score

        estimate = self.predict(X)
        labels = row_labels(X, len(estimate))
        if sample_weight is not None:
            sample_weight = per_row(sample_weight, labels, "sample_weight")
        return float(r2_score(per_row(y, labels, "y"), estimate, sample_weight=sample_weight))

    def inputs_of(self, X: Any, groups: Any = None) -> Inputs:
        """``X`` as ``predictor_`` takes it: checked rows on its axis, with their columns."""
        X, columns = self._apart(X, groups)
        return columns.holding(self._aligned(X))

    def spectra_of(self, X: Any) -> Floats:
        """``X`` as checked rows on the model's own axis, before preprocessing."""
        self.require_fitted()
        if isinstance(X, pd.DataFrame):
            X = X.drop(columns=list(self._predictor.covariates), errors="ignore")
        self._check_names(X)
        return self._aligned(X)

    def _aligned(self, X: Any) -> Floats:
        axis = self._predictor.axis
        spectra = align(*as_rows(X), axis, type(self).__name__)
        require_finite(spectra, X, axis)
        return spectra

    def _apart(self, X: Any, groups: Any) -> tuple[Any, Inputs]:
        """``X`` without the columns that are not spectra, and inputs that hold only those."""
        self.require_fitted()
        rest, covariates = split_covariates(X, self._predictor.covariates)
        if isinstance(groups, str):
            column = split_covariates(X, {groups: np.empty(0, object)})[1][groups]
            if isinstance(rest, pd.DataFrame):
                rest = rest.drop(columns=groups, errors="ignore")
            groups = column
        elif groups is not None:
            n_rows = len(as_rows(rest)[0])
            groups = as_labels(per_row(groups, row_labels(rest, n_rows), "groups"))
        self._check_names(rest)
        return rest, Inputs(np.empty((0, 0)), covariates, groups)

    def _blockwise(
        self, function: Callable[[Inputs], Floats], n_outputs: int, X: Any, groups: Any
    ) -> Any:
        X, columns = self._apart(X, groups)
        axis, block_rows = self._predictor.axis, self._predictor.block_rows
        return Blockwise(function, n_outputs, axis, type(self).__name__, block_rows, columns)(X)

    def _check_names(self, X: Any) -> None:
        if isinstance(X, pd.DataFrame) and self._predictor.feature_names is not None:
            from sklearn.utils.validation import validate_data

            validate_data(self, X, reset=False, skip_check_array=True)

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    def _rng(self, random_state: Any, stream: int) -> np.random.Generator:
        seed = [self.seed_, stream] if random_state is None else results.seed_from(random_state)
        return np.random.default_rng(seed)

    # Results. The costly ones are made on first use, so that studies do not pay for them.

    @property
    def predictor_(self) -> Predictor:
        self.require_fitted()
        return self._predictor

    @property
    def target_(self) -> str:
        self.require_fitted()
        return self._predictor.target

    @property
    def regression_(self) -> Any:
        self.require_fitted()
        return self._predictor.regression

    @property
    def domain_(self) -> Domain:
        assert (domain := self.predictor_.domain) is not None
        return domain

    @property
    def origin_(self) -> Origin:
        self.require_fitted()
        if self._origin.fingerprint is None:
            # The limits follow from the same data, and finding them can take as long as a fit.
            fingerprint = records.digest(replace(self._predictor, domain=None))[:16]
            self._origin = replace(self._origin, fingerprint=fingerprint)
        return self._origin

    @property
    def fingerprint_(self) -> str:
        return str(self.origin_.fingerprint)

    @cached_property
    def idata_(self) -> xr.DataTree:
        self.require_fitted()
        rng = self._rng(None, stream=1)
        return results.fit_tree(self, self._result_groups(rng), rng)

    @property
    def rmsecv_(self) -> float:
        self.require_fitted()
        return self._predictor.rmsecv

    @property
    def n_features_in_(self) -> int:
        self.require_fitted()
        return self._predictor.axis.size

    @property
    def feature_names_in_(self) -> np.ndarray:
        self.require_fitted()
        if self._predictor.feature_names is None:
            raise AttributeError("The model was not fitted on a DataFrame with named columns.")
        return self._predictor.feature_names

    @property
    def scan_filter_(self) -> ScanFilter | None:
        self.require_fitted()
        return self._predictor.scan_filter

    @property
    def notes_(self) -> list[str]:
        self.require_fitted()
        notes, spread = list(self.samples_.notes), self.samples_.references.std(ddof=1)
        for reason, ids in self._origin.left_out.items():
            notes.append(f"Left out {len(ids)} row(s) {reason}: {listing(ids)}.")
        if self.scan_filter_:
            notes.append(
                "Scans of one sample differ systematically, as between cups or instruments, so "
                f"{len(self.scan_filter_)} such pattern(s) are filtered out of new spectra."
            )
        if self.rmsecv_ > 0.97 * spread:
            notes.append(
                "The model predicts no better than the mean: its cross-validated error is "
                f"{self.rmsecv_:.3g}, and the references' standard deviation is {spread:.3g}."
            )
        return notes

    @property
    def suspects_(self) -> np.ndarray:
        self.require_fitted()
        return self.samples_.ids[results.suspect_references(self.out_of_fold_, self.samples_)]

    def elpd(self, y: Any = None) -> Any:
        """The out-of-fold log scores, for ``az.compare({name: model.elpd(), ...})``.

        Fit the models on the same rows and groups. ``y`` gives the references as reported, such as
        ``"<0.1"``, to score a model that was fitted on substitutes.

        Examples
        --------
        >>> import bayescal as bc
        >>> data = bc.datasets.simulate(60, 30)
        >>> bc.PLSR(random_state=0).fit(data.spectra, "nitrogen").elpd().n_data_points
        60
        """
        from bayescal.models.elpd import out_of_fold_elpd

        return out_of_fold_elpd(self, y)

    def record_left_out(self, ids: Any, reason: str) -> None:
        """Keep on record the rows that were not given to ``fit``, such as "by --where set=C"."""
        self.require_fitted()
        left_out = {**self._origin.left_out, reason: np.asarray(ids)}
        self._origin = replace(self._origin, left_out=left_out)
        vars(self).pop("idata_", None)

    @warning_filters_kept
    def save(self, path: PathLike) -> None:
        """Write the model as one netCDF file, which :func:`bayescal.load` and ArviZ open."""
        self.require_fitted()
        save_model(self, path)

    def __str__(self) -> str:
        if not self.__sklearn_is_fitted__():
            return repr(self)
        predictor, axis, origin = self._predictor, self._predictor.axis, self.origin_
        span = ""
        if axis.values is not None:
            ends = f"{axis.values.min():g} to {axis.values.max():g} {axis.units or ''}"
            span = f" ({ends.rstrip()})"
        steps = ", then ".join(self.preprocess_.names)
        lines = [
            f"{predictor.n_samples} samples, {axis.size} channels{span}",
            f"Cross-validated error (RMSECV): {self.rmsecv_:.4g}",
            *([f"Preprocessing: {steps}"] if steps else []),
            *([f"Response: {predictor.response}"] if predictor.response != "identity" else []),
            *self._describe(),
            f"Fingerprint: {origin.fingerprint}"
            + (f", made from model {origin.parent}" if origin.parent else ""),
            *self.notes_,
        ]
        if len(suspects := self.suspects_):
            which = f"sample{'s' * (len(suspects) > 1)} {listing(suspects, 10)}"
            lines.append(f"Suspect references, which disagree with their spectra: {which}.")
        return "\n  ".join([f"{type(self).__name__} calibration of {predictor.target}", *lines])


def _require_ci_prob(ci_prob: float) -> None:
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob is {ci_prob}. Give a probability between 0 and 1, like 0.95.")
