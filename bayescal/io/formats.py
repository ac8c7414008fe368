"""The table of formats: how each is recognised, and what reads it."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from bayescal.io import limits
from bayescal.io.netcdf import open_spectra, rows_of
from bayescal.io.options import NoSpectraError, Options
from bayescal.io.readers.asd import read_asd
from bayescal.io.readers.data_files import parquet_grid, r_grids, read_numpy, read_r
from bayescal.io.readers.envi import header_of, open_envi
from bayescal.io.readers.foss import read_foss
from bayescal.io.readers.jcamp_dx import read_jcamp
from bayescal.io.readers.matlab import read_matlab
from bayescal.io.readers.omnic import read_omnic
from bayescal.io.readers.opus import read_opus
from bayescal.io.readers.perkin_elmer import read_sp
from bayescal.io.readers.spc import read_spc
from bayescal.io.readers.svc import read_svc
from bayescal.io.scans import Scans
from bayescal.io.tables.grid import Grid
from bayescal.io.tables.read import read_grids, read_table
from bayescal.io.tables.text import text_grid
from bayescal.io.tables.workbook import sheet_grids


class Sign(NamedTuple):
    """A file has this format if it begins so and has one of the suffixes, where these are given."""

    format: str
    start: bytes = b""
    suffixes: str = ""


_ZIP, _OLE = rb"PK\x03\x04", rb"\xd0\xcf\x11\xe0"
_BINARY = rb"(?!\xff\xfe|\xfe\xff)[^\x00]*\x00"
_DOCUMENT = "a document or a picture"
# The first that fits holds. A format that has no reader below is refused by this name.
_SIGNS = [
    Sign(_DOCUMENT, suffixes=".pdf .doc .ppt .rtf .html .db .ini .png .jpg .jpeg .svg .tif .bmp"),
    Sign("an Ocean Optics ProcSpec file", _ZIP, ".procspec"),
    Sign("a JASCO JWS file", _BINARY, ".jws .jwb"),
    Sign("a Shimadzu UVProbe file", _OLE, ".spc"),
    Sign("a PerkinElmer Spotlight image", rb"PEPE", ".fsm"),
    Sign("an OMNIC series", _BINARY, ".srs"),
    Sign("numpy", rb"\x93NUMPY"),
    Sign("numpy", _ZIP, ".npz"),
    Sign("opus", rb"\n\n\xfe\xfe"),
    Sign("netcdf", rb"\x89HDF|CDF[\x01\x02\x05]"),
    Sign("workbook", _ZIP + b"|" + _OLE),
    Sign("parquet", rb"PAR1"),
    Sign("matlab", rb"MATLAB \d\.\d MAT-file"),
    Sign("omnic", rb"Spectral (Data|Exte) File"),
    Sign("perkin-elmer", rb"PEPE"),
    Sign("envi", rb"ENVI\s", ".hdr"),
    Sign("svc", rb"(\xef\xbb\xbf)?\s*(/\*\*\*\W+Spectra\W+Vista|///GER SIGNATUR)"),
    Sign("asd", rb"(?s:(ASD|asd|as\d)[^\n]*\x00)"),
    Sign("jcamp", rb"(\xef\xbb\xbf)?\s*(\$\$.*\s+)*##\s*(?i:TITLE)\s*=(?s:.*)##\s*(?i:JCAMP)"),
    Sign("a BUCHI NIRCal project", rb"NIRCAL"),
    Sign("a Renishaw WiRE file", rb"WDF1"),
    Sign("a WITec project", rb"WIT_"),
    Sign("an Avantes AvaSoft 8 file", rb"AVS8"),
    Sign("an Arrow (Feather) file", rb"ARROW1"),
    Sign("an ERDAS LAN image", rb"HEAD74|HEADER", ".lan .gis"),
    Sign("a GeoTIFF or TIFF image", rb"II\*\x00|MM\x00\*"),
    Sign("an HDF4 file", rb"\x0e\x03\x13\x01"),
    Sign("an SQLite database", rb"SQLite format"),
    Sign("an XML file, such as AnIML or mzML", rb"(\xef\xbb\xbf)?\s*<\?xml"),
    Sign("a JSON file", suffixes=".json"),
    Sign("spc", rb"(?s:.)[KLM]" + _BINARY, ".spc"),
    Sign("an .spc file of another maker than Thermo Galactic (GRAMS)", _BINARY, ".spc"),
    Sign("foss", _BINARY, ".cal .nir"),
    Sign("matlab", suffixes=".mat"),
    Sign("omnic", suffixes=".spa"),
    Sign("jcamp", suffixes=".jdx .dx .jcm"),
    Sign("r", suffixes=".rds .rda .rdata"),
    Sign("an Avantes AvaSoft file", _BINARY, ".roh .abs .trm .ref .drk .irr"),
    Sign("a FOSS NSAS (Vision) file", _BINARY, ".da"),
    Sign("a VIAVI MicroNIR file", _BINARY, ".sam .pri"),
    Sign("an Agilent or Varian Cary file", _BINARY, ".dsw .bsw .dkn .bkn"),
    Sign("a Princeton Instruments SPE file", _BINARY, ".spe"),
    Sign("an Unscrambler file", _BINARY, ".unsb .00d"),
    Sign("a PerkinElmer file of the old Data Manager kind", _BINARY, ".sp"),
    Sign("a Python pickle", _BINARY, ".pkl .pickle .joblib"),
]
_STARTS = [(re.compile(sign.start), sign.suffixes.split(), sign.format) for sign in _SIGNS]


def _read_netcdf(path: Path, options: Options) -> Iterator[Scans]:
    with open_spectra(path, options) as spectra:
        yield from rows_of(path, spectra, options)


_READERS: dict[str, Callable[[Path, Options], Scans | Iterable[Scans]]] = {
    "text": lambda path, options: read_table(text_grid(path, options), options),
    "parquet": lambda path, options: read_table(parquet_grid(path, options), options),
    "workbook": lambda path, options: read_grids(
        path, sheet_grids(path, options), options, "sheet"
    ),
    "envi": lambda path, options: rows_of(path, open_envi(path), options),
    "netcdf": _read_netcdf,
    "asd": read_asd,
    "foss": read_foss,
    "jcamp": read_jcamp,
    "matlab": read_matlab,
    "numpy": read_numpy,
    "omnic": read_omnic,
    "opus": read_opus,
    "perkin-elmer": read_sp,
    "r": read_r,
    "spc": read_spc,
    "svc": read_svc,
}
_GRIDS: dict[str, Callable[[Path, Options], dict[str, Callable[[], Grid]]]] = {
    "text": lambda path, options: {"": lambda: text_grid(path, options)},
    "parquet": lambda path, options: {"": lambda: parquet_grid(path, options)},
    "workbook": sheet_grids,
    "r": r_grids,
}


def format_of(path: Path) -> str:
    """The format that a file's first bytes and suffix show. Anything else is text."""
    suffix = path.suffix.lower()
    if suffix in _STARTS[0][1]:
        return _DOCUMENT
    with path.open("rb") as file:
        start = file.read(1024)
    if (header := header_of(path)) and header != path and format_of(header) == "envi":
        return "envi"
    fits = (
        name for sign, ends, name in _STARTS if (not ends or suffix in ends) and sign.match(start)
    )
    if (name := next(fits, "text")) not in ("netcdf", "envi") or not start:
        limits.check_file_size(path)
    return name


def read_file(path: Path, options: Options) -> Iterator[Scans]:
    """The spectra of one file, in one block or several."""
    if (name := format_of(path)) not in _READERS:
        raise NoSpectraError(
            f"{path} is {name}, which is not supported. Export the spectra as CSV or JCAMP-DX."
        )
    found = _READERS[name](path, options)
    yield from [found] if isinstance(found, Scans) else found


def grids_of(path: Path, options: Options) -> dict[str, Callable[[], Grid]]:
    """The tables of a file by name: a workbook's sheets, or the one table of a text file."""
    if (name := format_of(path)) not in _GRIDS or not (grids := _GRIDS[name](path, options)):
        raise ValueError(f"{path} is not a table. Save the references as CSV or Excel.")
    return grids
