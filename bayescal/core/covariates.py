"""Take the columns that describe each row, such as temperature or product, apart from spectra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.names import match_name
from bayescal.core.spectra import SAMPLE, channel_dim, listing, row_labels

#: By name, a column of floats or of text labels.
Covariates = dict[str, np.ndarray]


def split_covariates(
    X: Any, wanted: str | Sequence[str] | Mapping[str, Any] | None
) -> tuple[Any, Covariates]:
    """``X`` without the columns that ``wanted`` names, and those columns.

    A column of numbers comes back as floats, dates as days since 1970, and any other as text.
    If ``wanted`` maps names to columns, as those of a calibration, each comes back as the same
    kind as there, so that instrument ``1`` and instrument ``"1"`` are one. An image's columns have
    one value for each pixel, in the order of ``reshape(-1)``.
    """
    names = [wanted] if isinstance(wanted, str) else list(wanted or ())
    if not names:
        return X, {}
    if isinstance(X, xr.DataArray):
        channels = channel_dim(X)
        shape = {dim: size for dim, size in X.sizes.items() if dim != channels}
        have = {str(name): c for name, c in X.coords.variables.items() if channels not in c.dims}
        found = [_named(name, list(have)) for name in names]
        raw = [pd.Series(have[name].set_dims(shape).data.ravel()) for name in found]
    elif isinstance(X, pd.DataFrame):
        found = [_named(name, [c for c in X.columns if _is_word(c)]) for name in names]
        raw = [X[name] for name in found]
        X = X.drop(columns=found)
    else:
        raise ValueError(
            f"The covariate {names[0]!r} is needed, but the spectra are a {type(X).__name__}, "
            "which has no named columns. Pass a DataFrame with that column, or a DataArray with "
            "that coordinate."
        )
    columns = {}
    for name, column in zip(names, raw, strict=True):
        kind = np.asarray(wanted[name]).dtype.kind if isinstance(wanted, Mapping) else None
        columns[name] = _checked(name, column, None if kind is None else kind in "iuf", X)
    return X, columns


def as_labels(column: Any) -> np.ndarray:
    """Text for each value, in which ``1``, ``1.0`` and ``" 1"`` are the same."""
    codes, levels = pd.factorize(np.asarray(column, dtype=object), use_na_sentinel=False)
    whole = (int(v) if isinstance(v, float | np.floating) and v % 1 == 0 else v for v in levels)
    return np.array([str(level).strip() for level in whole], dtype=object)[codes]


def _is_word(header: Any) -> bool:
    return isinstance(header, str) and not header.replace(".", "", 1).isdigit()


def _named(name: str, choices: list[str]) -> str:
    return match_name(name, choices, where="the spectra, and it is needed as a covariate")


def _checked(name: str, column: pd.Series, numeric: bool | None, X: Any) -> np.ndarray:
    def refuse(bad: Any, found: str, remedy: str) -> None:
        if bad.any():
            is_table = getattr(X, "ndim", 2) <= 2
            ids = row_labels(X if is_table else None, len(column))[SAMPLE].values
            raise ValueError(
                f"The covariate {name!r} is {found} for sample(s) {listing(ids[np.asarray(bad)])}. "
                f"{remedy}"
            )

    column = column.infer_objects()
    empty = column.isna().to_numpy()
    if column.dtype.kind not in "biufM":
        empty = empty | (as_labels(column) == "")
    refuse(empty, "empty", "Fill it in, or leave those rows out.")
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0, tz=column.dt.tz)) / pd.Timedelta(days=1)
    if numeric is False or (numeric is None and column.dtype.kind not in "iuf"):
        labels = as_labels(column)
        if numeric is None and not isinstance(column.dtype, pd.CategoricalDtype):
            # One slip in a column of measurements would make each value a category.
            is_number = np.isfinite(pd.to_numeric(labels, errors="coerce").astype(float))
            if is_number.mean() >= 0.9 and len(set(labels[is_number])) > 20:
                return _checked(name, column, True, X)
        return labels
    numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(numbers)).any():
        refuse(bad, f"not a number ({str(column.to_numpy()[bad][0])!r})", "Correct it.")
    return numbers
