"""The rows of a table that have a reference, and which of them are one sample."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.censoring import Censoring, as_reported, parse_censored
from bayescal.core.covariates import Covariates, split_covariates
from bayescal.core.kinship import Kinship, find_kinship, marks_of, typed_ids
from bayescal.core.repeats import blank, first_copies
from bayescal.core.spectra import (
    SAMPLE,
    Axis,
    Floats,
    Ints,
    as_matrix,
    column_name,
    listing,
    per_row,
    row_labels,
)
from bayescal.core.stray_columns import require_no_stray_values


@dataclass(frozen=True, eq=False)
class ReferencedRows:
    """``labels`` are of the whole table. All else is of its ``rows`` that count."""

    labels: xr.Dataset
    rows: Ints
    spectra: Floats
    axis: Axis
    covariates: Covariates
    references: Floats
    censoring: Censoring | None
    kinship: Kinship
    target: str
    target_units: str | None
    notes: list[str]
    #: The ids of the other rows, by the reason.
    left_out: dict[str, np.ndarray]


def referenced_rows(
    X: Any,
    y: Any,
    replicates: Any = None,
    covariates: Sequence[str] | Mapping[str, Any] | None = None,
    censored: bool = False,
) -> ReferencedRows:
    """Leave out rows with no reference and exact duplicates, and apply the rule to the rest."""
    X, columns = split_covariates(X, covariates)
    spectra, axis = as_matrix(X)
    labels = row_labels(X, len(spectra))
    if more := {name: (SAMPLE, c) for name, c in columns.items() if name not in labels.coords}:
        labels = labels.assign_coords(more)
    ids, typed = labels[SAMPLE].values, typed_ids(labels)
    references, sides = numbers_per_row(y, labels, "y", censored)
    require_no_stray_values(spectra, references)

    missing = np.isnan(references)
    keys: list[Any] = [references, *([sides] if sides.any() else []), *columns.values()]
    duplicate = (first_copies(spectra, *keys) != np.arange(len(ids))) & ~missing
    notes = [
        f"{what.format(which.sum())}: {listing(ids[which])}."
        for which, what in (
            (missing, "Left out {} row(s) with no reference"),
            (duplicate, "Counted {} exact duplicate(s) once"),
        )
        if which.any()
    ]
    reasons = {"with no reference": missing, "as exact duplicates": duplicate}
    rows = np.flatnonzero(~(missing | duplicate))
    spectra = spectra if len(rows) == len(ids) else spectra[rows]
    columns = {name: column[rows] for name, column in columns.items()}
    censoring = sides[rows] if sides[rows].any() else None
    kinship = find_kinship(
        spectra,
        None if typed is None else typed[rows],
        references[rows],
        marks=marks_of(replicates, labels, rows),
        censoring=censoring,
        apart=columns.values(),
    )
    source = labels[column_name(y, labels, "y")] if isinstance(y, str) else y
    return ReferencedRows(
        labels,
        rows,
        spectra,
        axis,
        columns,
        references[rows],
        censoring,
        kinship,
        target=str(getattr(source, "name", None) or "y"),
        target_units=getattr(source, "attrs", {}).get("units"),
        notes=[*notes, *kinship.notes(ids[rows])],
        left_out={reason: ids[which] for reason, which in reasons.items() if which.any()},
    )


def numbers_per_row(
    values: Any, labels: xr.Dataset, name: str, censored: bool = False
) -> tuple[Floats, Censoring]:
    """A number for each row, NaN where it is empty, and which are limits if those are allowed."""
    if values is None:
        raise ValueError("A calibration requires y to be passed, but the target y is None.")
    array = per_row(values, labels, name)
    if array.ndim == 2 and array.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning  # slow to import

        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{name} has shape {array.shape}. Fit one model for each reference column."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but {name} is complex.")
    numbers, sides = parse_censored(array)
    ids = labels[SAMPLE].values
    if (bad := ~np.isfinite(numbers) & ~blank(array)).any():
        raise ValueError(
            f"{name} of sample {str(ids[bad][0])!r} is {str(array[bad][0])!r}, "
            "not a finite number. Correct it, or leave it empty to have the row left out."
        )
    if not censored and (limits := sides != 0).any():
        raise ValueError(
            f"{name} of sample {str(ids[limits][0])!r} is "
            f"{as_reported(numbers, sides)[limits][0]!r}, which is only a limit. Give a number, "
            "or leave it empty to have the row left out."
        )
    return numbers, sides
