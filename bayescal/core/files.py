"""Write a file so that a failure never damages the one that was there, and read ours back."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayescal.core.file_kinds import Kind, kind_of

PathLike = str | os.PathLike[str]
#: Of model files and result files.
FORMAT_VERSION = 2

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
#: Besides its own kind, what each kind may replace, since nothing is lost by it.
_ALSO_REPLACES = dict.fromkeys(Kind, {Kind.PLACEHOLDER}) | {Kind.MODEL: {Kind.MODEL_LIST}}


def check_output(path: PathLike, kind: Kind | None = None) -> Path:
    """The resolved path, or an error if a file of this kind must not be written there.

    A command calls this before its long work. :func:`atomic_path` calls it for every file.
    """
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {target.parent}. Create it.")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: its folder is read-only. Choose another folder.")
    if not target.exists():
        return target
    if not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not an ordinary file. Give a file name.")
    if not os.access(target, os.W_OK):
        raise ValueError(f"Cannot write {path}: it is write-protected. Choose another name.")
    if kind is not None and target.stat().st_size:
        found = kind_of(target)
        if found != kind and found not in _ALSO_REPLACES[kind]:
            raise ValueError(
                f"{path} exists and is {found}, not {kind}, so it will not be replaced. "
                "Choose another name, or move that file away."
            )
    return target


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path``, if that is the same kind of file, at the end.

    HDF5 crashes the process when a disk fills, so netCDF goes through :func:`write_bytes`.
    """
    target = check_output(path)
    # Not mkdtemp: on Windows the file would inherit that folder's owner-only permissions.
    folder = target.with_name(f".bayescal-{uuid.uuid4().hex[:12]}")
    draft = folder / target.name
    try:
        folder.mkdir()
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)  # a private file stays private
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            check_output(path, kind_of(draft))
        draft.replace(target)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(
            error.errno,
            f"There is no room to write {path} ({os.strerror(error.errno)}). Free some space, or "
            "choose another folder. Any earlier file of that name is unchanged.",
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_bytes(path: PathLike, contents: bytes | memoryview) -> None:
    """Write a whole file through :func:`atomic_path`."""
    # Python prints a BufferError if a traceback holds a view of a BytesIO when both are collected.
    contents = bytes(contents)
    with atomic_path(path) as draft:
        draft.write_bytes(contents)


@contextmanager
def reading_saved(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading a saved model or result into a plain error."""
    if not path.is_file():
        raise ValueError(f"There is no {kind} file {path}. Check the name and the folder.")
    try:
        yield
    except Exception as error:  # HDF5 reports damage through many kinds of exception
        if path.suffix.lower() != ".nc" and "file signature not found" in str(error):
            raise ValueError(
                f"{path} is not a bayescal {kind} file, whose name usually ends in .nc. Check the "
                "name, and in a command give the model before the spectra."
            ) from error
        raise ValueError(
            f"{path} is damaged or is not a bayescal {kind} ({error}). "
            f"Restore it from a copy, or make the {kind} again."
        ) from error


def require_format(path: Path, kind: str, version: int | None) -> None:
    if version is None:
        raise ValueError(f"{path} is {kind_of(path)}, not a bayescal {kind}. Give a saved {kind}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, from a newer bayescal; this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade bayescal."
        )
