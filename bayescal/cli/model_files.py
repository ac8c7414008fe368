"""Tell model files from spectra, and name the files of a fit with several targets."""

from __future__ import annotations

import glob
import re
import warnings
from collections.abc import Sequence
from pathlib import Path


def target_paths(output: str, targets: Sequence[str]) -> list[Path]:
    """Where each target's model goes: ``meat.nc``, or ``meat.fat.nc`` and ``meat.protein.nc``."""
    path = Path(output).expanduser()
    if len(targets) == 1:
        return [path]
    if path.is_file():
        warnings.warn(f"{path} stays as it is: each target gets its own file.", stacklevel=2)
    words = [re.sub(r"[^\w.-]+", "_", target).strip("_") for target in targets]
    return [path.with_name(f"{path.stem}.{word}{path.suffix}") for word in words]


def model_paths(name: str) -> list[Path]:
    """The model file of this name, or else the files of the several targets fitted under it."""
    path = Path(name).expanduser()
    siblings = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*{glob.escape(path.suffix)}"))
    return [path] if path.exists() else list(filter(is_model_file, siblings)) or [path]


def is_model_file(path: Path) -> bool:
    import h5py

    from bayescal.io.options import reading

    if not path.is_file() or not h5py.is_hdf5(path):
        return False
    with reading(path, "a netCDF file"), h5py.File(path) as file:
        return "bayescal_format" in file.attrs
