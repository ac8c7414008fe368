"""Write the maps of an image cube, a slab at a time."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.files import PathLike, atomic_path
from bayescal.core.spectra import WAVELENGTH
from bayescal.io.cubes import Region
from bayescal.io.netcdf import with_netcdf_names


class _Deferring(io.FileIO):
    """A file that hides a full disk from HDF5, which would crash, by going on in memory."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path, "r+")
        self.error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        rest = whole = bytes(data)
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        if rest:
            self._unwritten.append((self.tell(), rest))
            self.seek(len(rest), io.SEEK_CUR)
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        start, wanted = self.tell(), memoryview(buffer).cast("B")
        count = super().readinto(wanted) or 0
        wanted[count:] = bytes(len(wanted) - count)
        for offset, data in self._unwritten:
            low, high = max(offset, start), min(offset + len(data), start + len(wanted))
            if low < high:
                wanted[low - start : high - start] = data[low - offset : high - offset]
        return len(wanted)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


def write_maps(
    cube: xr.DataArray, parts: Iterable[tuple[Region, xr.Dataset]], path: PathLike
) -> None:
    """Write the maps of each region of a cube as they come, with the cube's coordinates."""
    import h5netcdf

    frame = cube.isel({WAVELENGTH: 0}, drop=True)
    labels = frame.coords.to_dataset().drop_encoding()
    with atomic_path(path) as draft:
        draft.write_bytes(bytes(labels.to_netcdf(engine="h5netcdf")))
        with _Deferring(draft) as stream:
            try:
                with h5netcdf.File(stream, "r+") as file:
                    for dim in set(frame.dims) - set(file.dimensions):
                        file.dimensions[dim] = frame.sizes[dim]
                    for region, maps in parts:
                        _write_region(file, frame, region, maps)
                        if stream.error:
                            break
            finally:
                if stream.error:
                    raise stream.error


def _write_region(file: Any, frame: xr.DataArray, region: Region, maps: xr.Dataset) -> None:
    import h5py

    file.attrs.update(maps.attrs)
    for name, variable in with_netcdf_names(maps).data_vars.items():
        values, attrs = variable.values, dict(variable.attrs)
        if values.dtype == bool:  # netCDF has no such type; this is xarray's form of it
            values, attrs = values.astype(np.int8), attrs | {"dtype": "bool"}
        if name not in file.variables:
            dtype = h5py.string_dtype() if values.dtype == object else values.dtype
            file.create_variable(name, frame.dims, dtype).attrs.update(attrs)
        file.variables[name][region] = values
