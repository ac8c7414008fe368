"""Tell model files from spectra, and name the files of a fit with several targets."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path


def target_paths(output: str, targets: Sequence[str]) -> list[Path]:
    """Where each target's model goes: ``meat.nc``, or ``meat.fat.nc`` and ``meat.protein.nc``."""
    path = Path(output).expanduser()
    if len(targets) == 1:
        return [path]
    words = [re.sub(r"[^\w.-]+", "_", target).strip("_") for target in targets]
    return [path.with_name(f"{path.stem}.{word}{path.suffix}") for word in words]


def require_replaceable(paths: Iterable[Path]) -> None:
    """Refuse to save a model over a file of another kind, such as spectra named by mistake."""
    for path in paths:
        if path.is_file() and path.stat().st_size and not _was_a_model(path):
            raise ValueError(
                f"{path} exists and is not a model file, so it will not be replaced. "
                "Choose another name for the model, such as one ending in .nc."
            )


def _was_a_model(path: Path) -> bool:
    try:
        return is_model_file(path)
    except ValueError:
        return True  # damaged, and the fit is how it is mended


def model_paths(name: str) -> list[Path]:
    """The model file of this name, or else the files of the several targets fitted under it."""
    path = Path(name).expanduser()
    if path.exists():
        return [path]
    siblings = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*{glob.escape(path.suffix)}"))
    return list(filter(is_model_file, siblings)) or [path]


def is_model_file(path: Path) -> bool:
    import h5py

    from bayescal.io.options import reading

    if not path.is_file() or not h5py.is_hdf5(path):
        return False
    with reading(path, "a netCDF file"), h5py.File(path) as file:
        return "bayescal_format" in file.attrs
