"""What every format's reader returns, and how that becomes a Dataset."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bayescal.core.names import match_name, name_key
from bayescal.core.spectra import SAMPLE, WAVELENGTH, Floats, make_dataset, unique_ids
from bayescal.io.labels import hints_at_id, is_bare_label, names_id
from bayescal.io.numbers import Cell, Notation, cell_text, is_missing, looks_measured, split_limit
from bayescal.io.options import PANDAS_LOCK, Options

UNNAMED = "column "
# Names that the Dataset, or ArviZ, uses for something else.
_RESERVED = {SAMPLE, WAVELENGTH, "spectra", "id", "sample", "chain", "draw"}
# 007, and numbers too long for a float, are codes.
_CODE = re.compile(r"0\d+|\d{16,}")
_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+")
# The apostrophe that keeps a spreadsheet from taking text for a formula.
_GUARD = re.compile(r"^'(?=[=+\-@])")


class XYLines(NamedTuple):
    """Where a text file holds its one spectrum: in these lines of ``width`` cells."""

    first: int
    last: int
    separator: str
    width: int
    axis: int
    values: int


@dataclass
class Scans:
    """Spectra on one axis, with their other columns still as typed."""

    values: Floats
    wavelength: Floats
    ids: list[str] | None = None
    columns: dict[str, list[Cell]] = field(default_factory=dict)
    units: str | None = None
    quantity: str | None = None
    id_name: str | None = None
    notation: Notation = Notation()
    percent: bool | None = None
    lines: XYLines | None = None

    def __post_init__(self) -> None:
        self.values = np.atleast_2d(np.asarray(self.values, dtype=float))
        self.wavelength, self.units = in_usual_units(self.wavelength, self.units)
        if self.values.shape[1] not in (0, len(self.wavelength)):
            raise ValueError("its spectra do not fit its axis")

    def __len__(self) -> int:
        return len(self.values)

    def describe(self) -> str:
        axis = self.wavelength
        return f"{len(axis)} channels from {axis[0]:g} to {axis[-1]:g} {self.units or ''}".strip()


def in_usual_units(wavelength: ArrayLike, units: str | None) -> tuple[Floats, str | None]:
    """An axis as it is, or in nm if it is in micrometres."""
    positions = np.asarray(wavelength, dtype=float)
    return (np.round(1000 * positions, 9), "nm") if units == "um" else (positions, units)


def concatenate(blocks: Iterable[Scans], expected_values: int = 0) -> Scans:
    """Blocks on one axis as one. Columns are matched whatever their case and spacing."""
    values, parts = _stack(blocks, expected_values)
    first, total = parts[0], len(values)
    names: dict[str, str] = {}
    columns: dict[str, list[Cell]] = {}
    start = 0
    for part in parts:
        for name, cells in part.columns.items():
            if name not in names:
                known = (c for c in columns if c not in part.columns)
                names[name] = next((c for c in known if name_key(c) == name_key(name)), name)
            if names[name] not in columns:
                columns[names[name]] = [""] * total
            columns[names[name]][start : start + len(part)] = cells
        start += len(part)
    return Scans(
        values,
        first.wavelength,
        [label for part in parts for label in part.ids or ()] or None,
        columns,
        next((part.units for part in parts if part.units), None),
        next((part.quantity for part in parts if part.quantity), None),
        first.id_name,
        first.notation,
        first.percent,
    )


def _stack(blocks: Iterable[Scans], expected_values: int) -> tuple[Floats, list[Scans]]:
    """All the values, and the blocks without theirs, so that the spectra are in memory once."""
    values, filled, parts = np.empty(expected_values), 0, []
    for block in blocks:
        end = filled + block.values.size
        if end > len(values):
            values.resize(max(end, 3 * len(values) // 2), refcheck=False)
        values[filled:end].reshape(block.values.shape)[:], filled = block.values, end
        parts.append(replace(block, values=np.empty((len(block), 0))))
    values.resize(filled, refcheck=False)
    return values.reshape(-1, len(parts[0].wavelength)), parts


def to_dataset(scans: Scans, options: Options) -> xr.Dataset:
    """The Dataset of these scans, with columns of numbers as numbers."""
    values, axis = scans.values, scans.wavelength
    steps = np.diff(axis)
    if (steps > 0).any() and (steps < 0).any():
        order = np.argsort(axis)
        values, axis = values[:, order], axis[order]
    columns = {
        f"{name}_" if name in _RESERVED else name: typed_column(cells, scans.notation)
        for name, cells in scans.columns.items()
        if not name.startswith(UNNAMED) or any(map(cell_text, cells))
    }
    with PANDAS_LOCK:
        data = make_dataset(
            values,
            axis,
            ids=None if scans.ids is None else np.array(scans.ids, dtype=object),
            columns=columns,
            units=options.units or scans.units,
            quantity=options.quantity or scans.quantity,
        )
    if scans.id_name and scans.id_name != "id" and not scans.id_name.startswith(UNNAMED):
        data["id"].attrs["long_name"] = scans.id_name
    return data


def typed_column(cells: Sequence[Cell], notation: Notation) -> NDArray[Any]:
    """Numbers if every cell is a number or missing, and otherwise text.

    Numbers among limits such as ``< 0,1`` are written in one way. Other text stays as typed.
    """
    distinct = dict.fromkeys(cells)
    if notation.mark == "." and all(isinstance(c, str) and _DECIMAL.fullmatch(c) for c in distinct):
        return np.array(list(map(float, cells)))
    notation = notation.judged_by(distinct)
    if any(map(split_limit, distinct)):
        written = {cell: notation.standard(cell) for cell in distinct}
        if None not in written.values():
            return np.array([written[cell] for cell in cells], dtype=object)
    numbers = {}
    for cell in distinct:
        numbers[cell] = np.nan if is_missing(cell) else notation.parse(cell)
        if numbers[cell] is None or (isinstance(cell, str) and _CODE.fullmatch(cell.strip())):
            return np.array([cell_text(cell) for cell in cells], dtype=object)
    whole = all(cell_text(cell).isdecimal() for cell in distinct)
    return np.array([numbers[cell] for cell in cells], dtype=np.int64 if whole else float)


def typed_ids(cells: Sequence[Cell], row_numbers: Iterable[int]) -> list[str]:
    """Ids as typed. Rows without one are not scans of one sample, so each gets its own.

    macOS writes é as two characters, which become the usual one.
    """
    return [
        normalize("NFC", _GUARD.sub("", text)) or f"row {number}"
        for text, number in zip(map(cell_text, cells), row_numbers, strict=True)
    ]


def column_titles(headers: Mapping[int, str], where: str) -> dict[int, str]:
    """A distinct name for each column, by its position."""
    names = [" ".join(text.split()) or f"{UNNAMED}{c + 1}" for c, text in headers.items()]
    repeated = len(set(names)) < len(names)
    distinct = unique_ids(np.array(names, dtype=object)).tolist() if repeated else names
    for name, new in zip(names, distinct, strict=True):
        if name != new:
            warnings.warn(f"{where} has another column {name!r}, now {new!r}.", stacklevel=2)
    return dict(zip(headers, distinct, strict=True))


def find_id_column(columns: Mapping[str, list[Cell]], chosen: str | None, where: str) -> str | None:
    """The column of ids. Repeated ids mean replicates, so a doubtful column must not repeat."""
    if chosen is not None:
        return match_name(chosen, list(columns), where=where)
    filled = {name: cells for name, cells in columns.items() if any(map(cell_text, cells))}
    if named := [name for name in filled if names_id(name)]:
        # Where a file numbers its scans as `id`, the samples have the more specific name.
        return max(named, key=lambda name: (name_key(name) == "sampleid", name_key(name) == "id"))
    counter = None
    for position, (name, cells) in enumerate(filled.items()):
        texts = [cell_text(cell) for cell in cells]
        labels = not any(looks_measured(text) and not text.isdecimal() for text in texts)
        words = not all(looks_measured(text) or is_missing(text) for text in texts)
        corner = position == 0 and (name.startswith((UNNAMED, "Unnamed: ")) or is_bare_label(name))
        if corner and (words or (labels and texts[0] not in ("0", "1"))):
            return name
        if corner and labels and texts[0] == "1" and len(set(texts)) == len(texts):
            counter = name  # ids, unless it only counts the rows and another column has them
        coded = position == 0 and any(map(_CODE.fullmatch, texts))
        hinted = hints_at_id(name) and labels
        if (hinted or coded or (position == 0 and words)) and len(set(texts)) == len(texts):
            return name
    return counter
