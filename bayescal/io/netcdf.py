"""Spectra and image cubes in netCDF files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from bayescal.core.spectra import SAMPLE, WAVELENGTH, Axis, axis_of
from bayescal.io.labels import units_in
from bayescal.io.options import NoSpectraError, Options, choose, reading
from bayescal.io.scans import Scans, in_usual_units

_BLOCK_VALUES = 2_000_000


@contextmanager
def open_spectra(path: Path, options: Options) -> Iterator[xr.DataArray]:
    """The file's spectra, of any shape and with wavelength last, not yet loaded."""
    with reading(path, "a netCDF file"):
        data = xr.open_dataset(path, cache=False)
    with data:
        if WAVELENGTH in data.variables and data[WAVELENGTH].ndim == 1:
            # Imaging software calls the dimension 'band', with the wavelengths along it.
            data = data.set_coords(WAVELENGTH).swap_dims({data[WAVELENGTH].dims[0]: WAVELENGTH})
        shapes = {
            str(name): " x ".join(map(str, variable.shape))
            for name, variable in data.data_vars.items()
            if WAVELENGTH in variable.dims
        }
        if not shapes:
            raise NoSpectraError(
                f"{path} holds no variable with a dimension '{WAVELENGTH}', so no spectra. If it "
                "is a model, open it with bayescal.load, or name it before the file of spectra. "
                "HDF5 files of other layouts are not supported: export their spectra as CSV."
            )
        default = "spectra" if "spectra" in shapes else None
        name = choose(path, shapes, options.block or default, "block")
        spectra = data.set_coords([key for key in data.data_vars if key not in shapes])[name]
        yield as_stated(spectra.transpose(..., WAVELENGTH), options)


def as_stated(spectra: xr.DataArray, options: Options) -> xr.DataArray:
    """Spectra with their unit as bayescal spells it, and with what the options say they are."""
    if WAVELENGTH in spectra.coords:
        labels = spectra[WAVELENGTH]
        units = options.units or units_in(str(labels.attrs.get("units", "")))
        positions, units = in_usual_units(labels.values, units)
        spectra = spectra.assign_coords(
            {WAVELENGTH: Axis(labels.size, positions, units).coordinate()}
        )
    return spectra.assign_attrs(quantity=options.quantity) if options.quantity else spectra


def rows_of(path: Path, spectra: xr.DataArray, options: Options) -> Iterator[Scans]:
    """Spectra of any shape as rows. Those of a cube have their pixel's place as columns."""
    spectra = as_stated(spectra.expand_dims(SAMPLE) if spectra.ndim == 1 else spectra, options)
    rows, axis = spectra.dims[0], axis_of(spectra)
    if spectra.ndim > 2:
        spectra = spectra.assign_coords({d: spectra[d] for d in spectra.dims[:-1]})
    step = max(_BLOCK_VALUES * len(spectra) // max(spectra.size, 1), 1)
    for start in range(0, len(spectra), step):
        with reading(path, "an array of spectra"):
            block = spectra[start : min(start + step, len(spectra))].load()
        frame = block.isel({WAVELENGTH: 0}, drop=True)
        columns = {
            str(name): _cells(column.variable.set_dims(frame.sizes).values.ravel())
            for name, column in frame.coords.items()
            if column.dims
        }
        index = columns.pop(str(rows), None) if spectra.ndim == 2 else None
        counted = np.array_equal(block[rows], start + np.arange(len(block)))
        ids = columns.pop("id", None if counted else index)
        labels, values = ids and [str(label) for label in ids], block.values.reshape(-1, axis.size)
        yield Scans(values, axis.positions, labels, columns, axis.units, axis.quantity)


def with_netcdf_names(data: xr.Dataset) -> xr.Dataset:
    """The Dataset without the slashes of names such as ``N g/kg``, which netCDF forbids."""
    return data.rename(
        {name: str(name).replace("/", "_") for name in data.variables if "/" in str(name)}
    )


def _cells(values: np.ndarray) -> list:
    return values.tolist() if values.dtype.kind == "f" else values.astype(str).tolist()
