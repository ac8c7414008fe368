"""Apply a function of spectra in blocks: to tables, image cubes, masked and Dask arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from bayescal.progress import progress
from bayescal.spectra import (
    SAMPLE,
    Axis,
    Floats,
    as_matrix,
    axis_of,
    channel_dim,
    require_finite,
    row_labels,
)

#: Takes finite rows and their axis, and returns (rows, outputs).
BlockFunction = Callable[[Floats, Axis], Floats]


def map_spectra(function: BlockFunction, X: Any, n_outputs: int, block_rows: int) -> Any:
    """An array of ``X``'s leading shape plus one dimension of outputs; lazy if ``X`` is.

    A spectrum that is masked, or a pixel that holds NaN, gives NaN.
    """
    if isinstance(X, xr.DataArray):
        data = X.data if X.ndim == 1 else X.variable.transpose(..., channel_dim(X)).data
        data = data[None] if X.ndim == 1 else data
    elif is_lazy(X) or (isinstance(X, np.ndarray) and X.ndim >= 2 and X.dtype.kind in "iuf"):
        data = X
    else:
        data, axis = as_matrix(X)
        return _map_array(data, function, axis, n_outputs, block_rows, None)
    axis = axis_of(X)
    if is_lazy(data):
        function(np.empty((0, axis.size)), axis)  # a wrong axis fails now, not on a worker
        data = data.rechunk({data.ndim - 1: -1})
        arguments = (function, axis, n_outputs, block_rows, None)
        return data.map_blocks(
            lambda block: _map_array(block, *arguments),
            chunks=(*data.chunks[:-1], (n_outputs,)),
            meta=np.empty((0,) * data.ndim),
        )
    if not data.size:
        raise ValueError(f"There are no spectra to predict: the input has shape {data.shape}.")
    return _map_array(data, function, axis, n_outputs, block_rows, X)


def is_lazy(array: Any) -> bool:
    return hasattr(array, "map_blocks") and hasattr(array, "dask")


def _map_array(
    data: Any, function: BlockFunction, axis: Axis, n_outputs: int, block_rows: int, source: Any
) -> Floats:
    shape, masked = data.shape[:-1], isinstance(data, np.ma.MaskedArray)
    n_rows = data.size // axis.size
    result = np.empty((n_rows, n_outputs))
    starts = range(0, n_rows, block_rows)
    for start in progress(starts, "Predicting") if len(starts) > 20 else starts:
        stop = min(start + block_rows, n_rows)
        # Reshaping a transposed cube would copy all of it.
        rows = (
            slice(start, stop)
            if len(shape) == 1
            else np.unravel_index(np.arange(start, stop), shape)
        )
        block = data[rows].astype(float).filled(np.nan) if masked else np.asarray(data[rows], float)
        if np.isfinite(block.sum()):
            result[start:stop] = function(block, axis)
            continue
        if len(shape) == 1 and not masked:
            require_finite(data, source, axis)
        usable = np.isfinite(block).all(axis=1)
        result[start:stop] = np.nan
        result[start:stop][usable] = function(block[usable], axis)
    return result.reshape(*shape, n_outputs)


def label_like(X: Any, variables: dict[str, Any]) -> xr.Dataset:
    """Arrays of ``X``'s leading shape, as a Dataset with ``X``'s labels."""
    shape = next(iter(variables.values())).shape
    dims: tuple[Any, ...]
    if len(shape) == 1:
        dims, coords = (SAMPLE,), row_labels(X, shape[0]).coords
    elif isinstance(X, xr.DataArray):
        frame = X.isel({channel_dim(X): 0}, drop=True)
        dims, coords = frame.dims, frame.coords
    else:
        dims, coords = tuple(f"dim_{i}" for i in range(len(shape))), xr.Coordinates()
    # A column of the user's may have the name of a result.
    columns = {
        f"{name}_input" if name in variables else name: column
        for name, column in coords.variables.items()
    }
    return xr.Dataset({name: (dims, values) for name, values in variables.items()}, columns)
