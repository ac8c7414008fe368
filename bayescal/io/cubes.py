"""Open an image cube, to read it a slab at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import xarray as xr

from bayescal.core.files import PathLike
from bayescal.io.formats import format_of
from bayescal.io.netcdf import as_stated, open_spectra
from bayescal.io.options import Options
from bayescal.io.readers.envi import open_envi

Region = tuple[slice, ...]

_SLAB_VALUES = 4_000_000


@contextmanager
def open_cube(path: PathLike, **options: Any) -> Iterator[xr.DataArray]:
    """The spectra of a netCDF or ENVI file, with wavelength last and not yet loaded."""
    path, settings = Path(path).expanduser(), Options(**options)
    if format_of(path) == "envi":
        yield as_stated(open_envi(path), settings)
    else:
        with open_spectra(path, settings) as spectra:
            yield spectra


def is_cube(path: PathLike, **options: Any) -> bool:
    """Whether a file holds an image, with a spectrum for each pixel."""
    path = Path(path).expanduser()
    if not path.is_file() or format_of(path) not in ("netcdf", "envi"):
        return False
    with open_cube(path, **options) as spectra:
        return spectra.ndim > 2


def slabs(cube: xr.DataArray) -> list[Region]:
    """Regions of a bounded size that cover a cube whose wavelengths are last."""
    steps = [max(_SLAB_VALUES // math.prod(cube.shape[d + 1 :]), 1) for d in range(cube.ndim - 1)]
    cuts = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(cube.shape, steps, strict=False)
    )
    return list(product(*cuts))
