"""Text files and workbook sheets as rows of cells."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from bayescal.io import limits
from bayescal.io.numbers import Cell, Notation, cell_text, looks_numeric
from bayescal.io.options import NoSpectraError, Options, reading
from bayescal.io.rows import HEAD_FULL_ROWS, Row, Stretch, take_head
from bayescal.io.text import stretches


@dataclass
class Grid:
    """The rows of a table that hold something: the first in ``head``, the others still to read."""

    name: str
    head: list[Row]
    rest: Iterator[Row | Stretch]
    notation: Notation
    separator: str = ""
    transposed: bool = False
    caption: str = ""

    def rows(self, start: int) -> list[Row]:
        """All rows from ``head[start]`` to the end."""
        more = (item.rows() if isinstance(item, Stretch) else [item] for item in self.rest)
        return [*self.head[start:], *chain.from_iterable(more)]

    def place(self, row: int, column: int | None = None) -> str:
        """Where a cell is in the user's file."""
        across, down = "line" if self.separator else "row", "column"
        if self.transposed:
            across, down = down, across
        return f"{self.name}, {across} {row}" + ("" if column is None else f", {down} {column}")

    def ragged(self, row: Row, expected: int) -> ValueError:
        """The error for a row with too few or too many cells."""
        found = len(row.cells) if len(row.cells) < expected else row.width
        cause = "The file may be truncated" if found < expected else "A cell may hold a separator"
        return ValueError(
            f"{self.place(row.number)} ({cell_text(row[0])[:40]!r}) has {found} cells where "
            f"{expected} were expected. {cause}. Correct or remove that row."
        )


def text_grid(path: Path, options: Options) -> Grid:
    """The rows of a text file, which may be compressed."""
    rest = stretches(path, options)
    first = next(rest)
    head = list(first.rows())
    return Grid(str(path), head, rest, _notation(head, options, first.separator), first.separator)


def sheet_grids(path: Path, options: Options) -> dict[str, Callable[[], Grid]]:
    """For each visible sheet of a workbook, by name, a function that gives its rows."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with reading(path, "a workbook"), zipfile.ZipFile(path) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
            parts = archive.namelist()
        if not any(part.startswith("xl/") or part == "content.xml" for part in parts):
            raise NoSpectraError(f"{path} is a zip archive, not a workbook. Unpack it first.")
        limits.check_expansion(path, expanded, limits.MAX_WORKBOOK_BYTES)
    with reading(path, "an Excel workbook"), path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)

    def load(name: str) -> Grid:
        with reading(path, f"an Excel workbook, at sheet {name!r}"):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            table: Any = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = (Row(number, _sheet_cells(cells)) for number, cells in enumerate(table, 1))
        rest = (row for row in rows if row.width)
        head = take_head(rest, lambda row: len(row.cells))
        return Grid(f"{path}, sheet {name!r}", head, rest, _notation(head, options))

    return {
        sheet.name: partial(load, sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (sheet.visible == SheetVisibleEnum.Visible or sheet.name == options.sheet)
    }


def _sheet_cells(cells: list[Any]) -> list[Cell]:
    # An error such as #DIV/0! carries its text as its value.
    return [cell if type(cell) is float else str(getattr(cell, "value", cell)) for cell in cells]


def _notation(head: list[Row], options: Options, separator: str = "") -> Notation:
    some = (row.cells[:: len(row.cells) // 100 + 1] for row in head[-HEAD_FULL_ROWS:])
    numbers = list(filter(looks_numeric, chain.from_iterable(some)))
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    commas = separator == ";" and any("," in str(cell) for cell in numbers)
    notation = Notation(options.decimal or ("," if commas else "."), options.decimal is not None)
    return notation.judged_by(numbers)
