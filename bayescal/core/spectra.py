"""The Dataset contract for spectra, and the checks that every input passes.

Spectra are ``spectra(sample_id, wavelength)``. The axis unit, where known, is
``wavelength.attrs["units"]`` and the measured quantity is ``spectra.attrs["quantity"]``.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bayescal.core.names import match_name
from bayescal.core.pairing import are_row_numbers, is_row_count, order_by_label
from bayescal.core.records import stored
from bayescal.core.stray_columns import stray_headers

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

SAMPLE = "sample_id"
WAVELENGTH = "wavelength"


@stored("axis", "size values units quantity")
@dataclass(frozen=True, eq=False)
class Axis:
    """What the columns of a block of spectra mean. ``values`` is None for a bare array."""

    size: int
    values: Floats | None = None
    units: str | None = None
    quantity: str | None = None

    @property
    def positions(self) -> Floats:
        """Wavelengths, or channel numbers where there are none."""
        return np.arange(self.size, dtype=float) if self.values is None else self.values

    def coordinate(self) -> xr.Variable:
        attrs = {"units": self.units} if self.units else {}
        return xr.Variable(WAVELENGTH, self.positions, attrs)


def axis_of(X: Any) -> Axis:
    """The axis of a DataArray, a DataFrame with numeric headers, or an array."""
    if isinstance(X, xr.DataArray):
        name = channel_dim(X)
        labels = X.coords.variables.get(name)
        values = None if labels is None else _numeric(labels.values)
        units = None if labels is None else labels.attrs.get("units")
        return Axis(X.sizes[name], values, units, X.attrs.get("quantity"))
    if isinstance(X, pd.DataFrame):
        return Axis(X.shape[1], _numeric(X.columns))
    return Axis(np.shape(X)[-1])


def channel_dim(X: xr.DataArray) -> str:
    return WAVELENGTH if WAVELENGTH in X.dims else str(X.dims[-1])


def _numeric(labels: Any) -> Floats | None:
    if isinstance(labels, pd.RangeIndex) and labels.start == 0 and labels.step == 1:
        return None  # pandas' default labels are positions, not wavelengths
    try:
        return np.asarray(labels, dtype=float)
    except TypeError, ValueError:
        return None


def unique_ids(ids: ArrayLike) -> NDArray[Any]:
    """Ids made unique: the second ``a`` becomes ``a#2``. Unique ids come back unchanged."""
    index = pd.Index(np.asarray(ids))
    if index.is_unique:
        return np.asarray(ids)
    typed = [str(label) for label in index]
    taken, counts, result = set(typed), dict[str, int](), []
    for label in typed:
        count = counts[label] = counts.get(label, 0) + 1
        name = label
        while count > 1 and name in taken:
            name = f"{label}#{count}"
            count += 1
        taken.add(name)
        result.append(name)
    return np.array(result, dtype=object)


def make_dataset(
    values: ArrayLike,
    wavelength: ArrayLike,
    *,
    ids: ArrayLike | None = None,
    columns: Mapping[str, ArrayLike] | None = None,
    units: str | None = None,
    quantity: str | None = None,
) -> xr.Dataset:
    """Spectra with their ids and descriptive columns, as bayescal's Dataset."""
    values = np.asarray(values, dtype=float)
    coords: dict[str, Any] = {
        WAVELENGTH: Axis(values.shape[1], np.asarray(wavelength, dtype=float), units).coordinate(),
        SAMPLE: np.arange(len(values)) if ids is None else unique_ids(ids),
    }
    if ids is not None:
        coords["id"] = (SAMPLE, np.asarray(ids))
    coords |= {name: (SAMPLE, np.asarray(column)) for name, column in (columns or {}).items()}
    attrs = {"quantity": quantity} if quantity else {}
    return xr.Dataset({"spectra": ((SAMPLE, WAVELENGTH), values, attrs)}, coords=coords)


def row_labels(X: Any, n_rows: int) -> xr.Dataset:
    """A Dataset that holds only ``sample_id`` and the other coordinates of the rows of ``X``."""
    if isinstance(X, xr.DataArray):
        channels = channel_dim(X)
        rows = next((dim for dim in X.dims if dim != channels), None)
        columns = {
            str(name): np.atleast_1d(column.data)
            for name, column in X.coords.variables.items()
            if column.dims == (() if rows is None else (rows,))
        }
        positional = str(rows or SAMPLE) not in columns
        ids = columns.pop(str(rows or SAMPLE), np.arange(n_rows))
    elif isinstance(X, pd.DataFrame):
        index = X.index
        positional = is_row_count(index)
        ids, columns = np.asarray(index.map(str) if index.nlevels > 1 else index), {}
    else:
        ids, columns, positional = np.arange(n_rows), {}, True
    unique = unique_ids(ids)
    if isinstance(X, xr.DataArray) and unique is not ids:
        columns.setdefault("id", ids)
    elif isinstance(X, pd.DataFrame) and (
        not pd.api.types.is_numeric_dtype(ids) or unique is not ids or X.index.name is not None
    ):
        columns["id"] = ids
    described = X.coords.variables if isinstance(X, xr.DataArray) else {}
    coords = {
        name: (SAMPLE, column, described[name].attrs if name in described else {})
        for name, column in columns.items()
    }
    # A table's row count may be all that is left of its labels, or may be them.
    attrs = {"positional": positional, "counted": positional and isinstance(X, pd.DataFrame)}
    return xr.Dataset(coords={SAMPLE: unique, **coords}, attrs=attrs)


def require_finite(values: Floats, X: Any, axis: Axis, opening: str = "The") -> None:
    """Raise, naming the first bad sample and channel, unless every value is finite."""
    if np.isfinite(values.sum()):
        return
    bad = ~np.isfinite(values)
    if not bad.any():
        return
    row, column = np.argwhere(bad)[0]
    kind = "NaN" if np.isnan(values[row, column]) else "infinity"
    sample = row_labels(X, len(values))[SAMPLE].values[row]
    place = "channel" if axis.values is None else "wavelength"
    raise ValueError(
        f"{opening} spectra contain {kind}: first in sample {str(sample)!r} at {place} "
        f"{axis.positions[column]:g}, {counted(bad.any(axis=1).sum(), 'spectrum', 'spectra')} "
        "in all. Remove them, or leave those channels out."
    )


def column_name(name: str, labels: xr.Dataset, role: str) -> str:
    """The column of the rows that ``name`` means, whatever its case and spacing."""
    columns = [str(column) for column in labels.coords]
    return match_name(name, columns, where=f"the spectra, given as {role}")


def per_row(values: Any, labels: xr.Dataset, name: str) -> NDArray[Any]:
    """One value for each row: a column named by a string, or values in the rows' order.

    A labelled Series or DataArray is paired with the rows by label, if those have labels too.
    """
    if isinstance(values, str):
        return labels[column_name(values, labels, name)].values
    array, n_rows = np.asarray(values), labels.sizes[SAMPLE]
    order = _order_of(values, labels, name)
    if order is not None:
        return array[order]
    if array.ndim == 0 or len(array) != n_rows:
        raise ValueError(
            f"There are {n_rows} spectra but {array.size if array.ndim == 0 else len(array)} "
            f"values of {name}: inconsistent numbers of samples. Give one for each spectrum."
        )
    return array


def _order_of(values: Any, labels: xr.Dataset, name: str) -> Ints | None:
    """Each row's place in labelled values, or None to take them as they come."""
    if isinstance(values, xr.DataArray) and values.ndim and values.dims[0] in values.indexes:
        own = values.indexes[values.dims[0]].rename(values.dims[0])
        if own.name not in (SAMPLE, "id") and not own.isin(labels.indexes[SAMPLE]).all():
            return None
    elif isinstance(values, pd.Series | pd.DataFrame):
        own = values.index.map(str) if values.index.nlevels > 1 else values.index
    else:
        return None
    positional, ids = labels.attrs.get("positional"), labels.indexes[SAMPLE]
    if positional and not labels.attrs.get("counted"):
        return None
    typed = pd.Index(labels["id"].values) if "id" in labels.coords else ids
    if (order := order_by_label(own, ids, typed)) is None:
        return None
    if positional or is_row_count(own):
        if len(own) == len(ids) and (np.sort(order) == np.arange(len(ids))).all():
            raise ValueError(
                f"The spectra and the values of {name} are numbered alike but in another order, "
                "and those numbers may be ids or only a count of rows. To pair them by number, "
                "sort both by it. To pair them as they stand, pass the values' .to_numpy()."
            )
        return None
    if (order < 0).any():
        if are_row_numbers(own, typed, order):
            return None
        counts = f"There are {len(ids)} spectra but {len(own)} values. " * (len(own) != len(ids))
        raise ValueError(
            f"{counts}The values of {name} belong to other samples than the spectra: there is "
            f"none for {listing(list(ids[order < 0]))}. Take both from the same rows, or pass the "
            "values' .to_numpy() to pair them as they stand."
        )
    if not own.is_unique and len(own) != len(ids):
        raise ValueError(
            f"{name} has several values for {listing(list(own[own.duplicated()].unique()))}, and "
            f"{len(own)} in all for {len(ids)} spectra. Give one for each spectrum or each id."
        )
    return order


def listing(items: Sequence[Any] | NDArray[Any], limit: int = 5) -> str:
    """The first few items, for a message."""
    shown = ", ".join(
        f"{item:g}" if isinstance(item, float) else str(item) for item in items[:limit]
    )
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def counted(number: int | np.integer, noun: str, plural: str = "") -> str:
    """A number with its noun, for a message: "1 row", "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def as_matrix(X: Any) -> tuple[Floats, Axis]:
    """Finite spectra in the rows of an array, and their axis. It may be ``X``'s own memory."""
    values, axis = as_rows(X)
    require_finite(values, X, axis)
    return values, axis


def as_rows(X: Any) -> tuple[Floats, Axis]:
    """As :func:`as_matrix`, but the values may be NaN or infinite."""
    if isinstance(X, xr.Dataset):
        raise ValueError("Got a whole Dataset where spectra were expected. Pass data.spectra.")
    if isinstance(X, str | os.PathLike):
        raise ValueError(
            f"Got the name {str(X)!r} where spectra were expected. Read the file first, and pass "
            "bc.read_spectra(name).spectra."
        )
    if isinstance(X, pd.DataFrame) and (strays := stray_headers(X.columns)):
        raise ValueError(
            f"The table has columns that are not channels of the spectra: {listing(strays)}. Drop "
            "them, or read the file with bc.read_spectra, which sets them apart. To predict from "
            "one of them too, name it in the covariates= of GPR or AutoGPR."
        )
    values = X
    if isinstance(X, xr.DataArray):
        values = np.atleast_2d(np.moveaxis(X.values, X.get_axis_num(channel_dim(X)), -1))
    elif isinstance(X, np.ma.MaskedArray):
        values = np.ma.filled(X.astype(float), np.nan)
    if not (
        type(values) is np.ndarray and values.dtype == float and values.ndim == 2 and values.size
    ):
        from sklearn.utils import check_array  # slow to import, and readers do without it

        values = check_array(values, dtype=np.float64, ensure_all_finite=False)
    return values, axis_of(X if isinstance(X, xr.DataArray | pd.DataFrame) else values)
