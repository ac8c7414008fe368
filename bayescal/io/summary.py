"""Say in words what a Dataset of spectra holds."""

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.kinship import kinship_by_columns
from bayescal.core.spectra import SAMPLE, axis_of, counted, listing, row_labels
from bayescal.io.columns import as_numbers, column_names
from bayescal.io.numbers import is_missing, split_limit

_NO_TARGETS = "Laboratory values: none. If they are in another file, add it with --references."


def describe(data: xr.Dataset, target: str | None = None) -> str:
    """Spectra, axis, quantity, ids, gaps, duplicates and possible targets, one to a line.

    Which rows are one sample is judged from the column ``target``, or else from all the columns.
    """
    values, labels = data.spectra.values, data[SAMPLE].values
    finite = np.isfinite(values)
    span = "no values"
    if finite.any():
        low = values.min(where=finite, initial=np.inf)
        high = values.max(where=finite, initial=low)
        span = f"values from {low:.4g} to {high:.4g}"
    incomplete = labels[~finite.all(axis=1)]
    gaps = f"{(~finite).sum():,}, in {_listed(incomplete)}" if len(incomplete) else "none"
    duplicates = labels[pd.Index([hash(row.tobytes()) for row in values]).duplicated()]
    lines = [
        f"Read {counted(len(values), 'spectrum', 'spectra')}",
        f"Axis: {_axis(data)}",
        f"Quantity: {data.spectra.attrs.get('quantity', 'not stated')}, {span}",
        *_ids(data),
        f"Missing values in the spectra: {gaps}",
        f"Duplicate spectra: {_listed(duplicates)}",
        *_kinship(data, target),
    ]
    targets, others = [], []
    for name in column_names(data):
        if name != "id":
            text = _target(data[name].values)
            if text:
                targets.append(f"  {name}: {text}")
            else:
                others.append(f"  {name}: {_levels(data[name].values)}")
    lines += ["Columns that could be calibrated:", *targets] if targets else [_NO_TARGETS]
    return "\n".join(lines + (["Other columns:", *others] if others else []))


def _axis(data: xr.Dataset) -> str:
    axis = axis_of(data.spectra)
    positions, steps = axis.positions, np.abs(np.diff(axis.positions))
    text = f"{axis.size:,} channels from {positions[0]:g} to {positions[-1]:g}"
    text += f" {axis.units}" if axis.units else " (unit not stated)"
    if len(steps):
        even = np.ptp(steps) <= 0.01 * steps.max()
        text += (
            f", step {steps.mean():.4g}"
            if even
            else f", steps {steps.min():.4g} to {steps.max():.4g}"
        )
    return text


def _ids(data: xr.Dataset) -> list[str]:
    if "id" not in data.coords:
        return ["Ids: none found, so rows are numbered from 0 (name a column with --id-column)"]
    ids = pd.Index(data["id"].values)
    source = data["id"].attrs.get("long_name")
    repeated = ids[ids.duplicated()].unique()
    title = f"Ids ({source})" if source else "Ids"
    return [
        f"{title}: {ids.nunique():,} distinct: {listing(ids.unique())}",
        f"Repeated ids: {_listed(repeated.to_numpy())}",
    ]


def _kinship(data: xr.Dataset, target: str | None) -> list[str]:
    values = data.spectra.values
    labels = row_labels(data.spectra, len(values))
    if target is not None:
        labels = labels.drop_vars(set(labels.coords) - {SAMPLE, "id", target})
    kinship = kinship_by_columns(values, labels)
    notes = kinship.notes(labels[SAMPLE].values)
    return [f"Different samples: {kinship.sample.max() + 1:,}", *(f"  {note}" for note in notes)]


def _target(cells: np.ndarray) -> str | None:
    """A column's range and gaps, if it is mostly numbers that vary."""
    numbers = as_numbers(cells)
    limits = [cell for cell in cells[np.isnan(numbers)] if split_limit(cell)]
    known = numbers[~np.isnan(numbers)]
    words = [str(cell) for cell in cells[np.isnan(numbers)] if not is_missing(str(cell))]
    words = [word for word in words if not split_limit(word)]
    few_levels = cells.dtype.kind == "i" and len(np.unique(known)) <= min(5, len(known) // 4)
    if len(known) <= len(words) or few_levels:
        return None
    text = f"{known.min():g} to {known.max():g}, {counted(len(known), 'value')}"
    if missing := len(cells) - len(known) - len(words) - len(limits):
        text += f", {missing:,} missing"
    if limits:
        text += f", {counted(len(limits), 'limit')}: {listing(list(dict.fromkeys(limits)), 3)}"
    if words:
        text += f", {len(words):,} NOT NUMBERS: {listing(list(dict.fromkeys(words)), 3)}"
    return text


def _levels(cells: np.ndarray) -> str:
    counts = pd.Series(cells).value_counts(sort=False, dropna=False)
    if len(counts) > 8:
        return f"{len(counts):,} distinct: {listing(counts.index, 3)}"
    return ", ".join(f"{level or repr(level)} ({count:,})" for level, count in counts.items())


def _listed(labels: np.ndarray) -> str:
    return f"{len(labels):,} ({listing(labels)})" if len(labels) else "none"
