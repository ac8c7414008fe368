"""Apply a function of spectra in blocks: to tables, image cubes, masked and Dask arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.alignment import align
from bayescal.core.inputs import Inputs
from bayescal.core.progress import progress
from bayescal.core.spectra import (
    SAMPLE,
    Axis,
    Floats,
    as_rows,
    axis_of,
    channel_dim,
    require_finite,
    row_labels,
)


@dataclass(frozen=True)
class Blockwise:
    """A function from finite rows on a model's axis to (rows, ``n_outputs``), for any input."""

    function: Callable[[Inputs], Floats]
    n_outputs: int
    axis: Axis
    owner: str
    block_rows: int
    #: The covariates and groups of all the rows or pixels. Its values are not used.
    columns: Inputs

    def __call__(self, X: Any) -> Any:
        """An array of ``X``'s leading shape plus one dimension of outputs; lazy if ``X`` is.

        A spectrum that is masked, or a pixel that holds NaN, gives NaN.
        """
        if isinstance(X, xr.DataArray):
            data = X.variable.transpose(..., channel_dim(X)).data
            data, found = data[None] if X.ndim == 1 else data, axis_of(X)
        elif is_lazy(X) or (isinstance(X, np.ndarray) and X.ndim >= 2 and X.dtype.kind in "iuf"):
            data, found = X, axis_of(X)
        else:
            data, found = as_rows(X)
        if not data.size:
            raise ValueError(f"There are no spectra to predict: the input has shape {data.shape}.")
        if not is_lazy(data):
            return self._apply(data, found, X, self.columns)
        # A wrong axis fails now, not on a worker.
        align(np.empty((0, found.size)), found, self.axis, self.owner)
        data = data.rechunk({data.ndim - 1: -1})
        shape = data.shape[:-1]

        def apply(block: Any, block_info: Any = None) -> Floats:
            columns = self.columns
            if columns.covariates or columns.groups is not None:
                place = tuple(slice(*ends) for ends in block_info[0]["array-location"][:-1])
                columns = _columns_at(columns, np.ravel_multi_index(np.mgrid[place], shape).ravel())
            return self._apply(block, found, None, columns)

        return data.map_blocks(
            apply,
            chunks=(*data.chunks[:-1], (self.n_outputs,)),
            meta=np.empty((0,) * data.ndim),
        )

    def _apply(self, data: Any, found: Axis, source: Any, columns: Inputs) -> Floats:
        shape, masked = data.shape[:-1], np.ma.isMaskedArray(data)
        n_rows = data.size // found.size
        result = np.empty((n_rows, self.n_outputs))
        starts = range(0, n_rows, self.block_rows)
        for start in progress(starts, "Predicting") if len(starts) > 20 else starts:
            rows = slice(start, min(start + self.block_rows, n_rows))
            # Reshaping a transposed cube would copy all of it.
            block = data[rows if len(shape) == 1 else np.unravel_index(np.r_[rows], shape)]
            block = block.astype(float).filled(np.nan) if masked else np.asarray(block, float)
            block = align(block, found, self.axis, self.owner)
            inputs = _columns_at(columns, rows).holding(block)
            if np.isfinite(block.sum()):
                result[rows] = self.function(inputs)
                continue
            if len(shape) == 1 and not masked:
                require_finite(align(data, found, self.axis, self.owner), source, self.axis)
            usable = np.isfinite(block).all(axis=1)
            result[rows] = np.nan
            if usable.any():
                result[rows][usable] = self.function(inputs[usable])
        return result.reshape(*shape, self.n_outputs)


def _columns_at(columns: Inputs, rows: Any) -> Inputs:
    some = {name: column[rows] for name, column in columns.covariates.items()}
    return Inputs(columns.values, some, None if columns.groups is None else columns.groups[rows])


def is_lazy(array: Any) -> bool:
    return hasattr(array, "map_blocks") and hasattr(array, "dask")


def label_like(X: Any, variables: dict[str, Any]) -> xr.Dataset:
    """Arrays of ``X``'s leading shape, as a Dataset with ``X``'s labels."""
    shape = next(iter(variables.values())).shape
    dims: tuple[Any, ...]
    coords: xr.Coordinates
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
