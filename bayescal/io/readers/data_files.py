"""What R, NumPy and pandas save: .rds, .rda, .npy, .npz and Parquet. None of it runs code."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.io import limits
from bayescal.io.labels import names_axis
from bayescal.io.options import PANDAS_LOCK, NoSpectraError, Options, reading
from bayescal.io.readers.variables import Variable, axes_in, spectra_in, variables_in
from bayescal.io.scans import Scans
from bayescal.io.tables.frames import frame_grid
from bayescal.io.tables.grid import Grid
from bayescal.io.tables.read import read_grids


def parquet_grid(path: Path, options: Options) -> Grid:
    import pyarrow.parquet as pq

    with reading(path, "a Parquet file"), pq.ParquetFile(path) as file:
        limits.check_value_count("it", file.metadata.num_rows * file.metadata.num_columns)
        frame = file.read().to_pandas()
    return frame_grid(str(path), frame, options.decimal)


def read_numpy(path: Path, options: Options) -> Scans:
    with reading(path, "a NumPy file of numbers"), path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        arrays = {"spectra": content} if isinstance(content, np.ndarray) else dict(content)
    if isinstance(content, np.ndarray) and content.ndim == 1 and content.dtype.kind in "fiu":
        return Scans(content, np.arange(1.0, len(content) + 1))
    return spectra_in(path, dict(variables_in("", arrays)), options)


def read_r(path: Path, options: Options) -> Scans:
    """The one data frame of spectra, or else a matrix with the vectors that fit it."""
    objects = r_objects(path)
    frames = [value for value in objects.values() if isinstance(value, pd.DataFrame)]
    variables = dict(variables_in("", objects))
    with suppress(NoSpectraError):
        scans = read_grids(path, r_grids(path, options, objects), options, "block")
        # Classes such as hyperSpec keep the axis beside a frame whose channels are only numbered.
        numbered = np.array_equal(scans.wavelength, 1 + np.arange(len(scans.wavelength)))
        for name, axis in axes_in(variables).items() if numbered else ():
            if len(axis) == len(scans.wavelength) and names_axis(name.rpartition(".")[2]):
                scans.wavelength = axis
        return scans
    for frame in frames:
        variables.update(variables_in("", {name: c.to_numpy() for name, c in frame.items()}))
    return spectra_in(path, variables, options)


def r_grids(
    path: Path, options: Options, objects: dict[str, Any] | None = None
) -> dict[str, Callable[[], Grid]]:
    """The data frames of an R file, by name."""
    return {
        name: partial(frame_grid, f"{path}, {name}", frame, options.decimal)
        for name, frame in (r_objects(path) if objects is None else objects).items()
        if isinstance(frame, pd.DataFrame)
    }


def r_objects(path: Path) -> dict[str, Any]:
    """The data frames, matrices and vectors of an R file, however deep in lists they lie."""
    from rdata import conversion, parser

    known: dict[str, Callable[[Any, Any], Any]] = {"data.frame": _frame, "Date": _dates}
    known |= {name: conversion.DEFAULT_CLASS_MAP[name] for name in ("factor", "ordered")}
    with reading(path, "an R data file"), PANDAS_LOCK:
        parsed = parser.parse_file(
            path, extension=".rds" if path.suffix.lower() == ".rds" else ".rda"
        )
        content = conversion.convert(parsed, _Constructors(known), default_encoding="utf-8")
        return dict(_flattened("" if isinstance(content, Mapping) else path.stem, content))


class _Constructors(dict):
    """Classes that only dress up a list or an array, such as a tibble, count as that."""

    def get(self, name: str, default: Any = None) -> Callable[[Any, Any], Any]:
        return super().get(name, _plain)


def _plain(value: Any, attributes: Mapping[str, Any]) -> Any:
    return _frame(value, attributes) if "data.frame" in attributes["class"] else value


def _dates(days: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    return np.asarray(pd.to_datetime(days, unit="D").strftime("%Y-%m-%d"))


def _frame(columns: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    """A data frame, in which a matrix that stands as one column becomes many."""
    parts = []
    for name, column in columns.items():
        if np.ndim(column) == 2 and not isinstance(column, pd.DataFrame):
            matrix = _matrix(column)
            column = pd.DataFrame(matrix.values, columns=matrix.column_labels or None)
            column = column if matrix.column_labels else column.rename(columns=lambda c: c + 1)
        if isinstance(column, pd.DataFrame):
            numbered = all(any(map(str.isdigit, str(label))) for label in column)
            parts.append(column.add_prefix(f"{name}." * numbered).reset_index(drop=True))
        else:
            parts.append(pd.Series(column, name=str(name)))
    frame = pd.concat(parts, axis=1) if parts else pd.DataFrame()
    names = np.asarray(attributes.get("row.names", []))
    return frame.set_axis(names) if names.dtype.kind in "UO" and len(names) == len(frame) else frame


def _matrix(value: Any) -> Variable:
    if not isinstance(value, xr.DataArray):
        return Variable(np.ma.filled(np.ma.asarray(value).astype(float), np.nan))
    rows: Any
    columns: Any
    rows, columns = (
        value[d].values.astype(str).tolist() if d in value.coords else [] for d in value.dims
    )
    return Variable(value.values, rows, columns)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    members = vars(value) if isinstance(value, SimpleNamespace) else value
    if isinstance(members, Mapping):
        for key, member in members.items():
            yield from _flattened(f"{name}.{key}" if name else str(key), member)
    elif isinstance(value, xr.DataArray) and value.ndim == 2 and value.dtype.kind in "fi":
        yield name, _matrix(value)
    elif isinstance(value, np.ma.MaskedArray):
        yield name, np.ma.filled(value.astype(float), np.nan)
    else:
        yield name, np.asarray(value) if isinstance(value, pd.Categorical) else value
