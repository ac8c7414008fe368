"""The rows of a table, and stretches of text that are split into rows only on demand."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import cast

from bayescal.io.numbers import Cell, cell_text

_HEAD_ROWS, _HEAD_CELLS, HEAD_FULL_ROWS = 400, 20_000, 12


class Row:
    """A line of text, which is split only when its cells are needed, or a sheet's row."""

    __slots__ = ("number", "text", "separator", "_cells", "_width")

    def __init__(self, number: int, content: str | list[Cell], separator: str = "") -> None:
        self.number, self.separator = number, separator
        self.text = content if isinstance(content, str) else ""
        self._cells = None if isinstance(content, str) else content
        self._width = -1

    @property
    def cells(self) -> list[Cell]:
        if self._cells is None:
            plain = '"' not in self.text and self.separator != " "
            cells = (
                self.text.rstrip("\n").split(self.separator)
                if plain
                else split_line(self.text, self.separator)
            )
            self._cells = cast(list[Cell], cells)
        return self._cells

    def __getitem__(self, column: int) -> Cell:
        cells = self._cells or self.cells
        return cells[column] if column < len(cells) else ""

    @property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        if self._width < 0:
            cells = self.cells
            self._width = len(cells)
            while self._width and not cell_text(cells[self._width - 1]):
                self._width -= 1
        return self._width

    def label(self) -> str:
        """The first cell that holds something, found without splitting a long line."""
        if self._cells is None:
            start = self.text[:200].lstrip(f'{self.separator}" ')
            return start.partition(self.separator)[0].strip('" \n')
        return next(filter(None, map(cell_text, self._cells)), "")

    def __str__(self) -> str:
        return " ".join(filter(None, map(cell_text, self.cells[:20])))[:60]


@dataclass(frozen=True)
class Stretch:
    """Whole lines of the file ``name`` in UTF-8, of which the first is line ``number``."""

    name: str
    number: int
    n_lines: int
    data: bytes
    separator: str

    def rows(self) -> Iterator[Row]:
        """The lines that hold something, joined where a quoted cell runs on to the next."""
        lines = io.StringIO(self.data.decode())
        number, blank = self.number, f' \t\n"\x1a{self.separator}'
        for line in lines:
            parts = [line]
            if '"' in line and line.count('"') % 2:
                try:
                    _split(chain([line], _copied(lines, parts)), self.separator, strict=True)
                except csv.Error as error:
                    raise ValueError(
                        f"{self.name}, line {number}: a quotation mark is not closed, so the file "
                        "is truncated or a cell is mistyped. Correct that line."
                    ) from error
            if line.lstrip(blank) or len(parts) > 1:
                yield Row(number, "".join(parts), self.separator)
            number += len(parts)

    def last_row(self) -> Row:
        line = self.data[self.data.rfind(b"\n", 0, -1) + 1 :].decode()
        return Row(self.number + self.n_lines - 1, line, self.separator)


def take_head[T](items: Iterator[T], size_of: Callable[[T], int]) -> list[T]:
    """Enough of a table to get past its titles and well into its numbers."""
    head, budget = [], _HEAD_CELLS
    for item in items:
        head.append(item)
        budget -= min(size_of(item), _HEAD_CELLS // HEAD_FULL_ROWS)
        if budget < 0 or len(head) == _HEAD_ROWS:
            break
    return head


def split_line(text: str, separator: str) -> list[str]:
    return _split(iter([text]), separator)


def _copied(lines: Iterator[str], copies: list[str]) -> Iterator[str]:
    for line in lines:
        copies.append(line)
        yield line


def _split(lines: Iterator[str], separator: str, strict: bool = False) -> list[str]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), [])
