"""The sheets of a workbook as grids."""

import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from bayescal.io import limits
from bayescal.io.numbers import Cell
from bayescal.io.options import NoSpectraError, Options, reading
from bayescal.io.tables.grid import Grid, Row, notation_of, take_head

type Corner = tuple[int, int]


def sheet_grids(path: Path, options: Options) -> dict[str, Callable[[], Grid]]:
    """For each visible sheet of a workbook, by name, a function that gives its rows."""
    from python_calamine import (
        CalamineWorkbook,
        MergedCellsNotSupported,
        SheetTypeEnum,
        SheetVisibleEnum,
    )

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
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
            table: Any = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            with suppress(MergedCellsNotSupported):
                _fill_merged(table, sheet.merged_cell_ranges)
        rows = (Row(number, _sheet_cells(cells)) for number, cells in enumerate(table, 1))
        rest = (row for row in rows if row.width)
        head = take_head(rest)
        notation = notation_of(head, options.decimal)
        return Grid(f"{path}, sheet {name!r}", head, lambda numeric: rest, notation)

    return {
        sheet.name: partial(load, sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (sheet.visible == SheetVisibleEnum.Visible or sheet.name == options.sheet)
    }


def _fill_merged(table: list[list[Any]], ranges: Iterable[tuple[Corner, Corner]]) -> None:
    """Give every cell of a merged range its value, which the file holds in the first alone."""
    for (top, left), (bottom, right) in ranges:
        if top < len(table) and left < len(table[top]):
            # What is merged across from the first column is a title, not a value of each column.
            width = min(right + 1, len(table[top])) - left if left else 1
            for cells in table[top : bottom + 1]:
                cells[left : left + width] = [table[top][left]] * width


def _sheet_cells(cells: list[Any]) -> list[Cell]:
    # An error such as #DIV/0! carries its text as its value.
    return [cell if type(cell) is float else str(getattr(cell, "value", cell)) for cell in cells]
