"""Tell model files from spectra, and name the files of a fit with several targets.

Such a fit writes ``meat.fat.nc`` and ``meat.protein.nc``, and a small ``meat.nc`` that lists them.
"""

import glob
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bayescal.core.file_kinds import MARKS, Kind, kind_of
from bayescal.core.files import PathLike, reading_saved, write_bytes

#: The models of one fit are saved within so many seconds of each other.
_SAVED_TOGETHER = 60


def target_paths(output: PathLike, targets: Sequence[str]) -> list[Path]:
    """Where each target's model goes: ``meat.nc``, or ``meat.fat.nc`` and ``meat.protein.nc``."""
    path = Path(output).expanduser()
    return [path] if len(targets) == 1 else [_target_path(path, target) for target in targets]


def write_model_list(path: Path, targets: list[str]) -> None:
    import xarray as xr

    listed = xr.Dataset(attrs={MARKS[Kind.MODEL_LIST]: json.dumps(targets)})
    write_bytes(path, listed.to_netcdf(engine="h5netcdf"))


def model_paths(name: str) -> list[Path]:
    """The model file of this name, or else the files of the several targets fitted under it."""
    path = Path(name).expanduser()
    if not path.exists():
        return _unlisted_models(path) or [path]
    if not path.is_file() or kind_of(path) != Kind.MODEL_LIST:
        return [path]
    paths = target_paths(path, json.loads(_attribute(path, MARKS[Kind.MODEL_LIST])))
    if missing := [str(own) for own in paths if not own.exists()]:
        raise ValueError(
            f"{path} only lists the models of several targets, and {', '.join(missing)} cannot be "
            "found. Copy or rename those files together with it, or name one of them."
        )
    return paths


def models_and_spectra(first: str, rest: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The model files at the start of a command's arguments, and what follows them."""
    paths, sources = model_paths(first), list(rest)
    while len(sources) > 1 and is_model_file(Path(sources[0]).expanduser()):
        paths.append(Path(sources.pop(0)).expanduser())
    return paths, sources


def load_models(paths: Sequence[Path]) -> dict[str, Any]:
    """The models by their targets, or by their files' names where two share a target."""
    from bayescal.models.file import load_state

    models = [load_state(path) for path in paths]
    for names in ([model.predictor_.target for model in models], [path.stem for path in paths]):
        if len(set(names)) == len(models):
            return dict(zip(names, models, strict=True))
    return dict(zip(map(str, paths), models, strict=True))


def is_model_file(path: Path) -> bool:
    return path.is_file() and kind_of(path) in (Kind.MODEL, Kind.EXPORTED)


def _target_path(path: Path, target: str) -> Path:
    word = re.sub(r"[^\w.-]+", "_", target).strip("_")
    return path.with_name(f"{path.stem}.{word}{path.suffix}")


def _unlisted_models(path: Path) -> list[Path]:
    """The targets' files where there is no list, as after a fit by version 0.1."""
    siblings = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*{glob.escape(path.suffix)}"))
    # A copy such as meat.old.nc is not named for its target.
    found = [
        file
        for file in filter(is_model_file, siblings)
        if file == _target_path(path, _attribute(file, "target"))
    ]
    times = [file.stat().st_mtime for file in found]
    if found and max(times) - min(times) > _SAVED_TOGETHER:
        raise ValueError(
            f"There is no file {path}, and {', '.join(map(str, found))} were not saved together, "
            "so some may be out of date. Name the ones that you want."
        )
    return found


def _attribute(path: Path, name: str) -> str:
    import h5netcdf

    with reading_saved(path, "model"), h5netcdf.File(path) as file:
        return str(file.attrs.get(name, ""))
