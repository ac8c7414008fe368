"""Predictions as labelled tables: one row for each spectrum, or one for each sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from bayescal.core.distribution import Mixture
from bayescal.core.inputs import Inputs
from bayescal.core.repeats import by_label, first_rows
from bayescal.core.spectra import SAMPLE, Floats, Ints, listing, per_row, row_labels
from bayescal.models.blocks import is_lazy, label_like
from bayescal.models.domain import MEASURES, REASONS
from bayescal.models.predictor import Predictor

_REASON_TEXT = np.array(
    [
        "; ".join(reason for bit, reason in enumerate(REASONS) if flags >> bit & 1)
        for flags in range(2 ** len(REASONS))
    ],
    dtype=object,
)
_IN_REFERENCE_UNITS = ("estimate", "sd", "lower", "upper", "true_sd", "true_lower", "true_upper")
#: The chance that sound scans are said to disagree, if their errors are normal.
_FALSE_DISAGREEMENT = 0.002


def labelled_summary(predictor: Predictor, table: Any, X: Any, **more: Any) -> xr.Dataset:
    """Rows of :meth:`Predictor.summary` as a Dataset with the labels of ``X``."""
    variables = {name: table[..., column] for column, name in enumerate(predictor.columns)}
    flags = np.nan_to_num(variables.pop("flags")).astype(np.uint8)
    reason = (
        flags.map_blocks(_REASON_TEXT.take, dtype=object) if is_lazy(flags) else _REASON_TEXT[flags]
    )
    assert predictor.domain is not None
    distances: dict[str, Any] = {}
    for name, limit in predictor.domain.limits.items():
        distances |= {name: variables.pop(name), f"{name}_limit": 0 * flags + limit}
    flagged = {"out_of_domain": flags > 0, "reason": reason}
    result = label_like(X, variables | flagged | more | distances)
    for name, meaning in MEASURES.items():
        result.variables[name].attrs["long_name"] = meaning
    for name in _IN_REFERENCE_UNITS:
        if name in variables and predictor.target_units:
            result.variables[name].attrs["units"] = predictor.target_units
    return result


@dataclass(frozen=True, eq=False)
class SamplePredictions:
    """Each sample predicted from the mean of its scans, as the calibration's samples were."""

    predictor: Predictor
    scans: Inputs
    of_scans: Mixture
    sample: Ints
    labels: xr.Dataset
    means: Inputs
    mixture: Mixture
    disagree: np.ndarray

    def summary(self, ci_prob: float) -> xr.Dataset:
        predictor, counts = self.predictor, np.bincount(self.sample)
        by_scan = predictor.summary_in_blocks(self.scans, ci_prob, self.of_scans)
        table = predictor.summary_in_blocks(self.means, ci_prob, self.mixture)
        column = predictor.columns.index("flags")
        flags, reasons = by_scan[:, column].astype(int), np.zeros(len(counts), dtype=int)
        np.bitwise_or.at(reasons, self.sample, flags)
        n_flagged = np.bincount(self.sample, flags > 0).astype(int)
        # One flag among many scans is often chance, and a real fault shows in the mean.
        table[:, column] = table[:, column].astype(int) | reasons * (2 * n_flagged >= counts)
        rows = xr.DataArray(np.empty((len(counts), 1)), self.labels.coords, (SAMPLE, "wavelength"))
        return labelled_summary(
            predictor,
            table,
            rows,
            n_scans=counts,
            n_flagged=n_flagged,
            scan_sd=np.sqrt(_variance_within(by_scan[:, 0], self.sample)),
            scans_disagree=self.disagree,
        )


def per_sample(predictor: Predictor, scans: Inputs, X: Any, replicates: Any) -> SamplePredictions:
    labels = row_labels(X, len(scans))
    marks = per_row(replicates, labels, "replicates")
    sample = by_label(marks)
    first, counts = first_rows(sample), np.bincount(sample)
    labels = _shared_columns(labels, sample)
    means = _averaged(scans, sample, labels[SAMPLE].values)
    mixture = predictor.distribution(means, counts)
    of_scans = predictor.distribution(scans)
    scatter = np.nan_to_num(_variance_within(of_scans.latent_moments()[0], sample))
    measured = predictor.scan_noise.variance if predictor.scan_noise else None
    # With no replicates in the calibration, the model's whole error bounds that of a scan.
    usual = measured or mixture.latent_moments()[1]
    freedom = np.maximum(counts - 1, 1)
    disagree = scatter > usual * scipy.special.chdtri(freedom, _FALSE_DISAGREEMENT) / freedom
    mixture = mixture.widened(disagree * scatter / counts)
    if "id" not in labels.coords:
        labels = labels.assign_coords(id=(SAMPLE, marks[first]))
    return SamplePredictions(predictor, scans, of_scans, sample, labels, means, mixture, disagree)


def _variance_within(values: Floats, sample: Ints) -> Floats:
    """NaN for a sample of one scan."""
    return pd.Series(values).groupby(sample).var().to_numpy()


def _varies(column: np.ndarray, sample: Ints) -> np.ndarray:
    return pd.Series(column).groupby(sample).nunique(dropna=False).to_numpy() > 1


def _shared_columns(labels: xr.Dataset, sample: Ints) -> xr.Dataset:
    """The first scans' labels, without columns that describe a scan and not its sample."""
    own = [n for n, c in labels.coords.items() if n != SAMPLE and _varies(c.values, sample).any()]
    return labels.drop_vars(own).isel({SAMPLE: first_rows(sample)})


def _averaged(scans: Inputs, sample: Ints, ids: np.ndarray) -> Inputs:
    def mean(values: np.ndarray) -> Floats:
        return np.array(pd.DataFrame(values).groupby(sample).mean(), order="C")

    def merged(name: str, column: np.ndarray) -> np.ndarray:
        if column.dtype.kind == "f":
            return mean(column)[:, 0]
        if (mixed := _varies(column, sample)).any():
            raise ValueError(
                f"The scans of sample(s) {listing(ids[mixed])} differ in {name}, so they cannot be "
                f"averaged. Give replicates that are equal only where {name} is."
            )
        return column[first_rows(sample)]

    return Inputs(
        mean(scans.values),
        {name: merged(name, column) for name, column in scans.covariates.items()},
        None if scans.groups is None else merged("their group", scans.groups),
    )
