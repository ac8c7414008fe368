"""Tell from its contents what kind of file something is, so that no other kind replaces it."""

import gzip
import mmap
import re
from enum import StrEnum
from pathlib import Path

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_TEXT_TABLES = (".csv", ".tsv", ".txt")
_LEAST_CHANNELS = 5
_HEAD_BYTES = 1 << 16


class Kind(StrEnum):
    """The kinds that bayescal knows. Each value is how a message speaks of it."""

    MODEL = "a model file"
    EXPORTED = "an exported model"
    MODEL_LIST = "the list of several targets' models"
    RESULT = "a saved result"
    PREDICTIONS = "a file of predictions"
    PICKS = "a table of samples to measure"
    COEFFICIENTS = "a table of coefficients"
    PAGE = "a bayescal report"
    PLOT = "a plot"
    ONNX = "an ONNX model"
    SPECTRA = "a file of spectra"
    TABLE = "a table of other data"
    PLACEHOLDER = "a file of one word"
    OTHER = "a file that bayescal did not write"


#: The root attribute that marks each of our netCDF files. The first that is present decides.
MARKS = {
    Kind.EXPORTED: "bayescal_exported",
    Kind.MODEL: "bayescal_format",
    Kind.MODEL_LIST: "bayescal_targets",
    Kind.RESULT: "bayescal_result_format",
}
#: How pages and pictures begin, and the words in them that show who made them.
_STAMPS = {
    (b"<!DOCTYPE html>",): (b"Made with bayescal", Kind.PAGE),
    (b"\x89PNG", b"<?xml", b"%PDF", b"%!PS"): (b"Matplotlib", Kind.PLOT),
}
_BY_SUFFIX = dict.fromkeys((".jpg", ".jpeg", ".tif", ".tiff", ".webp"), Kind.PLOT)
_BY_SUFFIX[".onnx"] = Kind.ONNX


def kind_of(path: Path) -> Kind:
    """The kind of an existing file."""
    with path.open("rb") as file:
        head = file.read(64)
    if head.startswith(_HDF5_SIGNATURE):
        return _netcdf_kind(path)
    if re.fullmatch(rb"\s{0,2}[A-Za-z]{0,30}\s{0,2}", head):
        return Kind.PLACEHOLDER
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for openings, (stamp, kind) in _STAMPS.items():
        if head.startswith(openings):
            return kind if _contains(path, stamp) else Kind.OTHER
    if suffix == ".json":
        return _json_kind(path)
    if suffix in (*_TEXT_TABLES, ".xlsx"):
        try:
            return _table_kind(_workbook_header(path) if suffix == ".xlsx" else _text_header(path))
        except Exception:  # whatever cannot be read as a table is not one of ours
            return Kind.OTHER
    return _BY_SUFFIX.get(suffix, Kind.OTHER)


def _netcdf_kind(path: Path) -> Kind:
    import h5py

    try:
        # Through a Python file, HDF5 takes no lock that a reader elsewhere would conflict with.
        with path.open("rb") as stream, h5py.File(stream) as file:
            marks, names = set(file.attrs), list(file)
    except Exception:  # HDF5 reports damage through many kinds of exception
        # A damaged model is mended by fitting again. Its mark may be lost, but not its groups.
        return Kind.MODEL if _contains(path, b"cross_validation") else Kind.OTHER
    for kind, mark in MARKS.items():
        if mark in marks:
            return kind
    if "wavelength" in names:
        return Kind.SPECTRA
    return Kind.PREDICTIONS if _are_predictions(names) else Kind.OTHER


def _json_kind(path: Path) -> Kind:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).decode(errors="replace")
    keys = list(dict.fromkeys(re.findall(r'"([^"]*)":', head)))
    if head.startswith("{"):
        return Kind.RESULT if keys[:1] == ["bayescal_version"] else Kind.OTHER
    return Kind.PREDICTIONS if _are_predictions(keys) else Kind.OTHER


def _table_kind(header: list[str]) -> Kind:
    if sum(bool(re.fullmatch(r"\D{0,3}\d[\d.]*", cell)) for cell in header) >= _LEAST_CHANNELS:
        return Kind.SPECTRA
    if {"rank", "variance_left"} <= set(header):
        return Kind.PICKS
    if "coefficient" in header:
        return Kind.COEFFICIENTS
    return Kind.PREDICTIONS if _are_predictions(header) else Kind.TABLE


def _are_predictions(names: list[str]) -> bool:
    return all(any(name.endswith(end) for name in names) for end in ("estimate", "out_of_domain"))


def _text_header(path: Path) -> list[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(_HEAD_BYTES)
    return [cell.strip('" \n') for cell in re.split(r"[,;\t]", line)]


def _workbook_header(path: Path) -> list[str]:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as workbook:
        (name,) = workbook.sheet_names  # a second sheet is somebody's own work
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=1)
    return list(map(str, rows[0]))


def _contains(path: Path, text: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(text) >= 0
