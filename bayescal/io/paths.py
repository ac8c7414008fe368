"""The files that a path, a folder, a pattern or a list stands for."""

import glob
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from bayescal.core.files import PathLike

Source = PathLike | Iterable[PathLike]

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")


def list_files(source: Source) -> dict[Path, bool]:
    """Each file, in order, and whether it was named itself rather than found in a folder."""
    files: dict[Path, bool] = {}
    for item in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(item).expanduser()
        if path.is_file():
            files[path] = True
            continue
        if path.exists() and not path.is_dir():
            raise ValueError(f"{item} is not an ordinary file. Save the spectra to a file first.")
        found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
        # Hidden files and Excel's lock files are never data.
        visible = [file for file in found if not file.name.startswith((".", "~$"))]
        members = sorted(filter(Path.is_file, visible), key=_natural_order)
        deeper = f"To read its subfolders, give '{path / '**' / '*'}'."
        nested = path.is_dir() and any(map(Path.is_dir, visible))
        if not members:
            problem = "holds no files" if path.is_dir() else "was not found: there is no such file"
            raise ValueError(f"{item} {problem}. {deeper if nested else 'Check the path.'}")
        if nested:
            warnings.warn(f"Only the files directly in {item} are read. {deeper}", stacklevel=2)
        files |= {file: files.get(file, False) for file in members}
    if not files:
        raise ValueError("The list of files is empty. Give at least one.")
    return files


def distinct_names(files: Collection[Path]) -> dict[Path, Path]:
    """Each file's name, with as much of its folder as tells it from namesakes in other folders."""
    folders = defaultdict(set)
    for file in files:
        folders[plain_name(file).stem].add(os.path.abspath(file.parent))
    if all(len(places) == 1 for places in folders.values()):
        return {file: Path(file.name) for file in files}
    top = os.path.commonpath(list(set.union(*folders.values())))
    return {file: Path(os.path.relpath(file, top)) for file in files}


def plain_name(path: Path) -> Path:
    """The path without its compression suffix."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_SUFFIXES else path


def _natural_order(path: Path) -> list[object]:
    parts = re.split(r"(\d+)", str(path).casefold())
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], str(path)]
