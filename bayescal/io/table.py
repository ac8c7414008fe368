"""Read the spectra of a text table or a sheet, a block of rows at a time."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from bayescal.io.axis_checks import find_fault
from bayescal.io.bulk import Parsed, parse_stretch, parsed_ahead
from bayescal.io.channels import Channels
from bayescal.io.footers import could_be_summary, is_remark, report_skipped, without_summaries
from bayescal.io.grid import Grid
from bayescal.io.labels import is_bare_label, names_id, quantity_in, units_in
from bayescal.io.layout import InColumns, find_layout
from bayescal.io.numbers import Cell, cell_text, looks_numeric, why_not_a_number
from bayescal.io.options import Options
from bayescal.io.rows import Row, Stretch
from bayescal.io.scans import Scans, column_titles, find_id_column, typed_ids
from bayescal.io.transpose import transpose
from bayescal.io.truncation import require_whole_ending

_BLOCK_VALUES = 500_000
_ROWS_THAT_SHOW_IDS = 1000
_MISSING_IN_SPECTRUM = {"", "na", "nan", "-nan"}


def read_table(grid: Grid, options: Options) -> Iterator[Scans]:
    """The spectra of a grid, in blocks of rows."""
    layout = find_layout(grid, options)
    if not isinstance(layout, InColumns):
        return _Table(grid, layout.header, layout.channels).blocks(options)
    grid, lines, channels = transpose(grid, layout, options)
    return _Table(grid, 0, channels, [line.number for line in lines]).blocks(options)


class _Table:
    """A header, and the rules that turn the rows below it into spectra."""

    def __init__(
        self, grid: Grid, index: int, channels: Channels, numbers: Sequence[int] = ()
    ) -> None:
        self.grid, self.channels = grid, channels
        self.header = self.header_as_typed = grid.head[index]
        self.below = grid.head[index + 1 :]
        if self._lacks_corner():
            self.header = Row(self.header.number, ["", *self.header.cells])
            self.channels = Channels(channels.family, channels.columns + 1, channels.positions)
        self.columns: list[int] = self.channels.columns.tolist()
        self.width = self.header.width
        self.numbers = numbers or range(1, self.width + 1)
        others = sorted(set(range(self.width)) - set(self.columns))
        names = self._names_row(index, others)
        titles = {c: cell_text(self.header[c]) or cell_text(names[c]) for c in others}
        self.others = column_titles(titles, grid.name)
        self.skipped: list[Row] = []
        self.last: Row | None = None

        above = [cell for row in grid.head[:index] for cell in row.cells[:4]]
        stated = filter(is_bare_label, [self.header[0], *above])
        self.labels = [grid.caption, self.header[self.columns[0]], *stated]
        if self.below and self._is_units_row(self.below[0]):
            self.labels.append(self.below.pop(0)[self.columns[0]])
        self._check_axis()

    def blocks(self, options: Options) -> Iterator[Scans]:
        pieces, first = self._pieces(), list[Parsed]()
        for piece in pieces:
            first.append(piece)
            if sum(len(piece.values) for piece in first) >= _ROWS_THAT_SHOW_IDS:
                break
        shown = {name: [c for p in first for c in p.cells[i]] for i, name in self.others.items()}
        id_name = find_id_column(shown, options.id_column, self.grid.name)
        units, quantity = units_in(*self.labels), quantity_in(*self.labels)
        for values, cells, numbers in chain(first, pieces):
            columns = {name: cells[column] for column, name in self.others.items()}
            ids = typed_ids(columns.pop(id_name), numbers) if id_name else None
            axis, notation = self.channels.positions, self.grid.notation
            yield Scans(values, axis, ids, columns, units, quantity, id_name, notation)

    def _pieces(self) -> Iterator[Parsed]:
        """The spectra in order: regular stretches in bulk, and all other rows cell by cell."""
        rows: list[Row] = []
        for item in without_summaries(self.grid, self._items(), labelled=self.columns[0] > 0):
            if isinstance(item, Row):
                rows.append(item)
                if len(rows) * self.width < _BLOCK_VALUES:
                    continue
            yield from self._read_carefully(rows)
            rows = []
            if not isinstance(item, Row):
                self._skip_remarks(inside=self.last is not None)
                piece, self.last = item
                yield piece
        yield from self._read_carefully(rows)
        self._finish()

    def _items(self) -> Iterator[Row | tuple[Parsed, Row]]:
        """Each row, or else the spectra of a regular stretch together with its last row."""
        for item, piece in parsed_ahead(chain(self.below, self.grid.rest), self._parse):
            if isinstance(item, Stretch) and piece:
                yield piece, item.last_row()
            else:
                rows = item.rows() if isinstance(item, Stretch) else [item]
                yield from (row for row in rows if not self._repeats_header(row))

    def _parse(self, stretch: Stretch) -> Parsed | None:
        if could_be_summary(stretch.last_row()):
            return None
        piece = parse_stretch(stretch, self.channels.columns, self.width, self.grid.notation.mark)
        header = [self.grid.notation.parse(self.header[column]) for column in self.columns[:2]]
        return None if piece is None or (piece.values[:, :2] == header).all(1).any() else piece

    def _names_row(self, index: int, others: list[int]) -> Row:
        """The other columns' names may have a row of their own, above or below the wavelengths."""
        if self.below and others and not any(cell_text(self.header[c]) for c in others[1:]):
            below = self.below[0]
            alone = below.width <= self.columns[0] and not any(map(looks_numeric, below.cells))
            if alone and any(map(names_id, below.cells)):
                return self.below.pop(0)
        above = self.grid.head[index - 1] if index else self.header
        fits = above.width == self.width or 1 < above.width == self.columns[0] == len(others)
        return above if fits else self.header

    def _lacks_corner(self) -> bool:
        """Whether the first column has no header at all, as in R's ``write.table``."""
        rows, width = self.below[:5], self.header.width
        if not rows or any(row.width != width + 1 for row in rows):
            return False
        # With commas, one cell too many is more often an unquoted decimal comma.
        possible = self.grid.separator in " \t" or len(self.channels) == width
        named = all(not looks_numeric(row[0]) or cell_text(row[0]).isdecimal() for row in rows)
        return possible and named and len(self.header.cells) == width

    def _check_axis(self) -> None:
        grid, header = self.grid, self.header
        if fault := find_fault(grid, header, self.below, self.channels, self.others):
            raise ValueError(f"{grid.place(header.number, self.numbers[fault[0]])}: {fault[1]}")
        for column in self.channels.strays:
            warnings.warn(
                f"{grid.place(header.number, column + 1)}: {cell_text(header[column])!r} is far "
                "from the wavelengths, so it is read as a descriptive column.",
                stacklevel=2,
            )

    def _is_units_row(self, row: Row) -> bool:
        """Whether a row holds units or types: the same word under every channel, and no id."""
        words = {cell_text(row[column]) for column in self.columns}
        if len(words) > 1 or any(map(looks_numeric, row.cells)):
            return False
        word = words.pop().casefold()
        known = word in {"-", "%", "au", "a.u.", "float"} or units_in(word) or quantity_in(word)
        return bool(known) or not (word or cell_text(row[0]))

    def _repeats_header(self, row: Row) -> bool:
        """Files that were joined end to end repeat their header."""
        header = self.header_as_typed
        return row.text == header.text if row.text else row.cells == header.cells

    def _read_carefully(self, rows: list[Row]) -> Iterator[Parsed]:
        kept: list[Row] = []
        values = np.empty((len(rows), len(self.columns)))
        for row in rows:
            if is_remark(row, self.width, self.last):
                self.skipped.append(row)
                continue
            if self.skipped:
                self._skip_remarks(inside=self.last is not None)
            if len(row.cells) <= self.columns[-1] or row.width > self.width:
                raise self.grid.ragged(row, self.width)
            if len(row.cells) < self.width and self.columns[0]:
                raise self.grid.ragged(row, self.width)  # the missing cell may be any of them
            values[len(kept)] = self._spectrum(row)
            kept.append(row)
            self.last = row
        if kept:
            cells = {column: [row[column] for row in kept] for column in self.others}
            yield Parsed(values[: len(kept)], cells, [row.number for row in kept])

    def _skip_remarks(self, inside: bool) -> None:
        for row in self.skipped:
            if inside and len(row.cells) < self.width and not str(row).startswith("#"):
                raise self.grid.ragged(row, self.width)
        report_skipped(self.grid, self.skipped)
        self.skipped = []

    def _spectrum(self, row: Row) -> list[float]:
        cells = row.cells
        try:
            if self.grid.notation.mark == ".":
                return [float(cells[column]) for column in self.columns]
            if row.text and not any("." in str(cells[column]) for column in self.columns):
                return [float(str(cells[column]).replace(",", ".")) for column in self.columns]
        except ValueError:
            pass
        return [self._value(row, column, cells[column]) for column in self.columns]

    def _value(self, row: Row, column: int, cell: Cell) -> float:
        if (value := self.grid.notation.parse(cell)) is not None:
            return value
        if cell_text(cell).casefold() in _MISSING_IN_SPECTRUM:
            return np.nan
        sample = f"{cell_text(row[0])[:40]!r} at " if 0 in self.others else "at "
        raise ValueError(
            f"{self.grid.place(row.number, self.numbers[column])} ({sample}"
            f"{cell_text(self.header[column])}): {why_not_a_number(cell)}"
        )

    def _finish(self) -> None:
        last = self.last
        if last is None:
            raise ValueError(
                f"{self.grid.name} has a header but no spectra below it. Export it again."
            )
        self._skip_remarks(inside=False)
        column = len(last.cells) - 1
        peers = [row[column] for row in self.below if row is not last]
        if column == self.columns[-1]:
            peers += [last[other] for other in self.columns[-100:-1]]
        require_whole_ending(self.grid, last, peers)
