"""ENVI image cubes and spectral libraries: a text header beside a file of bare numbers."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.spectra import SAMPLE, WAVELENGTH
from bayescal.io.labels import quantity_in
from bayescal.io.numbers import without_deleted
from bayescal.io.options import reading

DATA_SUFFIXES = ("", ".img", ".dat", ".sli", ".raw", ".bin", ".bil", ".bip", ".bsq", ".hyspex")


def header_of(path: Path) -> Path | None:
    """The ENVI header that describes a file, which may be the file itself."""
    if path.suffix.lower() == ".hdr":
        return path
    if path.suffix.lower() not in DATA_SUFFIXES:
        return None
    names = [stem + end for stem in (path.name, path.stem) for end in (".hdr", ".HDR")]
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def open_envi(path: Path) -> xr.DataArray:
    """A library's spectra, or a cube that stays on disk until parts of it are asked for."""
    from spectral.io import envi

    header = header_of(path) or path
    try:
        with reading(path, "an ENVI file"):
            image = envi.open(str(header), None if header == path else str(path))
            if isinstance(image, envi.SpectralLibrary):
                ignored = envi.read_envi_header(str(header)).get("data ignore value")
                values = without_deleted(image.spectra.astype(float))
                spectra = xr.DataArray(values, {"id": (SAMPLE, image.names)}, (SAMPLE, WAVELENGTH))
            else:
                ignored = image.metadata.get("data ignore value")
                if (pixels := image.open_memmap(interleave="bip")) is None:
                    raise EOFError("its file of values is shorter than its header says")
                spectra = xr.DataArray(pixels, dims=("y", "x", WAVELENGTH))
            return _described(spectra, image, ignored)
    except ValueError as error:
        if isinstance(error.__cause__, envi.EnviDataFileNotFoundError):
            raise ValueError(
                f"{path} is an ENVI header, but its values are not beside it. Copy "
                f"{path.stem}.img (or .dat, .raw, .sli) to the same folder."
            ) from None
        raise


def _described(spectra: xr.DataArray, image: Any, ignored: str | None) -> xr.DataArray:
    if (scale := float(image.metadata.get("reflectance scale factor", 1))) != 1:
        spectra.attrs |= {"scale_factor": np.float64(1 / scale), "quantity": "reflectance"}
    if ignored is not None:
        spectra.attrs["missing_value"] = float(ignored)
    titles = image.metadata.get("z plot titles", [])[1:]
    if quantity := quantity_in(*titles):
        spectra.attrs["quantity"] = quantity
    if image.bands.centers:
        spectra[WAVELENGTH] = (
            WAVELENGTH,
            image.bands.centers,
            {"units": image.bands.band_unit or ""},
        )
    return xr.decode_cf(spectra.to_dataset(name="spectra"))["spectra"]
