"""JCAMP-DX files, of one block or many, with their constituents."""

import re
from pathlib import Path

import numpy as np

from bayescal.io import limits
from bayescal.io.labels import described_by
from bayescal.io.numbers import Cell
from bayescal.io.options import NoSpectraError, Options, reading
from bayescal.io.readers.jcamp_tables import ordinates, pairs_in
from bayescal.io.roles import one_kind, samples_among
from bayescal.io.scans import Scans, typed_ids
from bayescal.io.tables.text import stretches

_RECORD = re.compile(r"^[ \t]*##([^=\n]*)=", re.MULTILINE)
_SCALES = ("FIRSTX", "LASTX", "XFACTOR", "YFACTOR", "FIRSTY", "DELTAX")
_TABLES = ("XYDATA", "XYPOINTS")
_UNSUPPORTED = {"NTUPLES": "n-tuples", "PEAKTABLE": "a peak table", "PEAKASSIGNMENTS": "peaks"}
# (name, value, unit), where the name may be in angle brackets and the value have a decimal comma.
_CONSTITUENT = re.compile(
    r"\(\s*(?:<([^>]*)>|([^,()]*(?:\([^()]*\))?))\s*,\s*([<>]?\s*-?\d+,\d+(?=\s*[,)])|[^,)]*)"
)
_DECIMAL_COMMA = re.compile(r"(?<![\d.])(\d+),(\d+)(?![\d.])")
_TWO_DECIMAL_COMMAS = re.compile(r"\s*-?\d+,\d+(,|;|,?\s)\s*-?\d+,\d")


def read_jcamp(path: Path, options: Options) -> Scans:
    data = b"".join(stretches(path, options.encoding))
    with reading(path, "a JCAMP-DX file"):
        blocks = _blocks(data.decode().replace("\r", ""))
        spectra = [block for block in blocks if block.keys() & _TABLES]
        parts = list(map(_spectrum, spectra))
    if not parts:
        held = (what for label, what in _UNSUPPORTED.items() if any(label in b for b in blocks))
        raise NoSpectraError(
            f"{path} is a JCAMP-DX file with {next(held, 'no data')}, and only whole spectra "
            "(XYDATA or XYPOINTS) are supported. Export the spectrum in that form, or as CSV."
        )
    if options.block != "all":
        titles = [block["TITLE"] for block in spectra]
        descriptions = [block.get("SAMPLEDESCRIPTION", "") for block in spectra]
        parts = [parts[index] for index in samples_among(path, titles, descriptions)]
    scans = one_kind(path, parts, options.block)
    if len(set(scans.columns["name"])) > 1:
        scans.ids = typed_ids(scans.columns.pop("name"), range(1, len(scans) + 1))
    return scans


def _blocks(text: str) -> list[dict[str, str]]:
    """Each block's records by label."""
    _, *pieces = _RECORD.split(re.sub(r"\$\$.*", "", text))
    blocks: list[dict[str, str]] = []
    unfinished = 0
    for typed, value in zip(pieces[::2], pieces[1::2], strict=True):
        label = re.sub(r"[\s/_-]", "", typed).upper()  # the standard ignores these in labels
        if label == "TITLE":
            blocks.append({})
        unfinished += (label == "TITLE") - (label == "END")
        if blocks:
            blocks[-1].setdefault(label, value.strip())
    if unfinished > 0:
        raise EOFError("its ##END line is missing")
    return blocks


def _spectrum(block: dict[str, str]) -> Scans:
    def number(label: str, default: float | None = None) -> float:
        if not block.get(label) and default is None:
            raise ValueError(f"it has no ##{label}")
        return float(block.get(label, "").replace(",", ".") or default or 0)

    form, _, table = next(block[label] for label in _TABLES if label in block).partition("\n")
    commas = any("," in block.get(label, "") for label in _SCALES)
    if commas or (_TWO_DECIMAL_COMMAS.match(table) and _more_than_whole_pairs(table, block)):
        table = _DECIMAL_COMMA.sub(r"\1.\2", table)
    if "++" in form:
        limits.check_value_count("it", count := int(number("NPOINTS")))
        y = ordinates(table, count)
        x = np.linspace(number("FIRSTX"), number("LASTX"), count)
    else:
        positions, y = pairs_in(table)
        x = np.array(positions) * number("XFACTOR", 1)
        if not len(x) == len(y) == number("NPOINTS", len(x)):
            raise ValueError(f"it has {len(y)} values where ##NPOINTS says {block.get('NPOINTS')}")
    columns: dict[str, list[Cell]] = {"name": [block["TITLE"]]}
    for bracketed, name, value in _CONSTITUENT.findall(block.get("CONCENTRATIONS", "")):
        columns[(bracketed or name).strip()] = [re.sub(r"(?<=,\d{3})$", "0", value.strip())]
    stated = described_by([block.get("XUNITS", "")], [block.get("YUNITS", "")])
    return Scans(np.array(y) * number("YFACTOR", 1), x, columns=columns, **stated)


def _more_than_whole_pairs(table: str, block: dict[str, str]) -> bool:
    """Tell ``1000,5 38,2``, which is one point, from ``1000,5 1001,2``, which is two."""
    return "XYDATA" in block or str(len(pairs_in(table)[0])) != block.get("NPOINTS", "")
