"""A table's cells, whether they come from text, a sheet or a data frame."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, cast

from bayescal.core.spectra import Floats
from bayescal.io.numbers import Cell, Notation, cell_text, looks_numeric, why_not_a_number

_HEAD_ROWS, _HEAD_CELLS, _FULL_ROWS, _NUMBERED_ROWS = 400, 20_000, 12, 40
_MISSING_IN_SPECTRUM = {"", "?", "na", "nan", "-nan"}


class Row:
    """A row's cells. ``width`` counts them up to the last that holds something."""

    __slots__ = ("number", "cells", "width", "unfinished")

    def __init__(self, number: int, cells: Sequence[Cell], unfinished: bool = False) -> None:
        self.number, self.cells, self.width = number, cells, len(cells)
        self.unfinished = unfinished  # the file stops in its last cell, with no line break
        while self.width and not cell_text(cells[self.width - 1]):
            self.width -= 1

    def __getitem__(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""

    def label(self) -> str:
        """The first cell that holds something."""
        return next(filter(None, map(cell_text, self.cells)), "")

    def __str__(self) -> str:
        return " ".join(filter(None, map(cell_text, self.cells[:20])))[:80]


class Block(NamedTuple):
    """Many rows at once: their numbers, their other cells by column, and their line numbers."""

    values: Floats
    cells: dict[int, list[Cell]]
    lines: Sequence[int]


@dataclass
class Grid:
    """The rows of a table that hold something: the first in ``head``, the others still to read.

    ``rest`` takes the columns that should hold numbers, and gives regular rows as blocks.
    """

    name: str
    head: list[Row]
    rest: Callable[[list[int]], Iterator[Row | Block]]
    notation: Notation
    separator: str = ""

    def rows(self, start: int) -> list[Row]:
        """All rows from ``head[start]`` to the end."""
        return [*self.head[start:], *cast(Iterator[Row], self.rest([]))]

    def place(self, row: int, column: int | None = None) -> str:
        """Where a cell is in the user's file."""
        across = f"{self.name}, {'line' if self.separator else 'row'} {row}"
        return across if column is None else f"{across}, column {column + 1}"

    def ragged(self, row: Row, expected: int) -> ValueError:
        """The error for a row with too few or too many cells."""
        found = len(row.cells) if len(row.cells) < expected else row.width
        cause = "The file may be truncated" if found < expected else "A cell may hold a separator"
        return ValueError(
            f"{self.place(row.number)} ({cell_text(row[0])[:40]!r}) has {found} cells where "
            f"{expected} were expected. {cause}. Correct or remove that row."
        )

    def numbers(self, row: Row, columns: list[int], name: Callable[[int], str]) -> list[float]:
        """A row's values. ``name`` describes a column in the message for a cell of text."""
        with suppress(ValueError, IndexError):
            cells = [row.cells[column] for column in columns]
            if self.notation.mark == ".":
                return list(map(float, cells))
            if not any("." in str(cell) for cell in cells):
                return [float(str(cell).replace(",", ".")) for cell in cells]
        values = []
        for column in columns:
            value = self.notation.parse(cell := row[column])
            if value is None and cell_text(cell).casefold() not in _MISSING_IN_SPECTRUM:
                place = f"{self.place(row.number, column)} ({name(column)})"
                raise ValueError(f"{place}: {why_not_a_number(cell)}")
            values.append(math.nan if value is None else value)
        return values


def take_head(rows: Iterator[Row]) -> list[Row]:
    """Enough of a table to get past its titles and well into its numbers."""
    head, budget, numbered = [], _HEAD_CELLS, 0
    for row in rows:
        head.append(row)
        budget -= min(row.width, _HEAD_CELLS // _FULL_ROWS)
        numbered = numbered + 1 if row.width > 1 and looks_numeric(row[0]) else 0
        if budget < 0 or len(head) == _HEAD_ROWS or numbered == _NUMBERED_ROWS:
            break
    return head


def notation_of(head: list[Row], decimal: str | None, separator: str = "") -> Notation:
    """How the table writes numbers, unless the user has named the decimal mark."""
    some = (row.cells[:: len(row.cells) // 50 + 1] for row in head[-_FULL_ROWS:])
    numbers = list(filter(looks_numeric, chain.from_iterable(some)))
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    commas = separator == ";" and any("," in str(cell) for cell in numbers)
    return Notation(decimal or ("," if commas else "."), decimal is not None).judged_by(numbers)
