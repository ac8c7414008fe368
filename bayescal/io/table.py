"""Read the spectra of a text table or a sheet, a block of rows at a time."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import batched, chain

import numpy as np

from bayescal.io.channels import Channels
from bayescal.io.grid import Grid, Row
from bayescal.io.labels import names_axis, parse_channel, quantity_in, units_in
from bayescal.io.layout import InColumns, find_layout
from bayescal.io.numbers import Cell, cell_text, looks_numeric, why_not_a_number
from bayescal.io.options import Options
from bayescal.io.scans import Scans, column_titles, find_id_column, typed_ids
from bayescal.io.transpose import transpose
from bayescal.spectra import Floats

_BLOCK_VALUES = 500_000
_MISSING_IN_SPECTRUM = {"", "na", "nan", "-nan"}
_SUMMARY = re.compile(r"(grand )?total|sum|mean|average|median|std? ?dev|sd", re.IGNORECASE)


def read_table(grid: Grid, options: Options) -> Iterator[Scans]:
    """The spectra of a grid, in blocks of rows."""
    layout = find_layout(grid, options)
    if not isinstance(layout, InColumns):
        return _Table(grid, layout.header, layout.channels).blocks(options)
    grid, lines, columns = transpose(grid, layout, options)
    found = [parse_channel(grid.head[0][column]) for column in columns]
    positions = np.array([channel.position for channel in found if channel])
    channels = Channels("#", np.array(columns), positions)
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
        self.others = column_titles({c: self._title(index, c) for c in others}, grid.name)
        self.skipped: list[Row] = []
        self.started = False
        self._check_axis(others)

        first = self.header[self.columns[0]]
        corner = [self.header[0]] if names_axis(self.header[0]) else []
        self.labels = [grid.caption, first, *corner]
        if self.below and self._is_units_row(self.below[0]):
            self.labels.append(self.below.pop(0)[self.columns[0]])

    def blocks(self, options: Options) -> Iterator[Scans]:
        id_name, last = None, None
        rows = chain(self.below, self.grid.rest)
        for batch in batched(rows, max(_BLOCK_VALUES // self.width, 100)):
            kept = [row for row in batch if not self._repeats_header(row)]
            kept, values, cells = self._read_quickly(kept) or self._read_carefully(kept)
            if not kept:
                continue
            columns = {name: cells[column] for column, name in self.others.items()}
            if not self.started:
                id_name = find_id_column(columns, options.id_column, self.grid.name)
            self.started, last = True, kept[-1] if len(kept) > 1 or last else None
            ids = id_name and typed_ids(columns.pop(id_name), [row.number for row in kept])
            yield Scans(
                values,
                self.channels.positions,
                ids=ids or None,
                columns=columns,
                units=units_in(*self.labels),
                quantity=quantity_in(*self.labels),
                id_name=id_name,
                notation=self.grid.notation,
            )
        self._finish(last)

    def _title(self, index: int, column: int) -> str:
        """A column's name. Wavelengths may have a row of their own below the other names."""
        above = self.grid.head[index - 1] if index else self.header
        fits = above.width == self.width
        return cell_text(self.header[column]) or (cell_text(above[column]) if fits else "")

    def _lacks_corner(self) -> bool:
        """Whether the first column has no header at all, as in R's ``write.table``."""
        rows, width = self.below[:5], self.header.width
        if not rows or any(row.width != width + 1 for row in rows):
            return False
        # With commas, one cell too many is more often an unquoted decimal comma.
        possible = self.grid.separator in " \t" or len(self.channels) == width
        named = all(not looks_numeric(row[0]) or cell_text(row[0]).isdecimal() for row in rows)
        return possible and named and len(self.header.cells) == width

    def _check_axis(self, others: list[int]) -> None:
        grid, header, positions = self.grid, self.header, self.channels.positions
        _, firsts = np.unique(positions, return_index=True)
        if len(firsts) < len(positions):
            again = np.setdiff1d(np.arange(len(positions)), firsts)[0]
            raise ValueError(
                f"{grid.place(header.number, self.numbers[self.columns[again]])}: the wavelength "
                f"{positions[again]:g} appears twice. Keep one, or give the axis more decimals."
            )
        steps = np.abs(np.diff(positions))
        for column in others:
            after = int(np.searchsorted(self.columns, column))
            if 0 < after < len(positions) and steps[after - 1] > 1.5 * np.median(steps):
                title = cell_text(header[column])
                filled = any(cell_text(row[column]) for row in self.below)
                if filled and (not title or any(map(str.isdigit, title))):
                    raise ValueError(
                        f"{grid.place(header.number, column + 1)}: {title!r} stands where a "
                        f"wavelength belongs, after {positions[after - 1]:g}. Correct that header."
                    )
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

    def _read_quickly(self, rows: list[Row]) -> tuple[list[Row], Floats, dict[int, list]] | None:
        """NumPy's parser, for a block of regular lines with nothing but numbers in the channels."""
        first, last = self.columns[0], self.columns[-1]
        regular = rows and rows[0].text and last - first + 1 == len(self.columns)
        if not regular or self.skipped or self.grid.notation.mark != ".":
            return None
        fields = [(str(c), object) for c in range(max(self.width, len(rows[0].cells)))]
        spectrum = ("spectrum", float, (len(self.columns),))
        try:
            table = np.loadtxt(
                [row.text for row in rows],
                dtype=[*fields[:first], spectrum, *fields[last + 1 :]],
                delimiter=self.grid.separator.strip(" ") or None,
                quotechar='"',
                comments=None,
                ndmin=1,
            )
        except ValueError:
            return None
        cells = {c: table[str(c)].tolist() for c in range(len(fields)) if not first <= c <= last}
        beyond = (cell for c in range(self.width, len(fields)) for cell in cells[c])
        # NumPy keeps the quotes of a cell that has a space before them.
        quoted = (cell for column in cells.values() for cell in column if ' "' in cell[:9])
        if len(table) != len(rows) or any(map(str.strip, beyond)) or any(quoted):
            return None
        return rows, np.ascontiguousarray(table["spectrum"]), cells

    def _read_carefully(self, rows: list[Row]) -> tuple[list[Row], Floats, dict[int, list]]:
        kept: list[Row] = []
        values = np.empty((len(rows), len(self.columns)))
        for row in rows:
            if self._is_remark(row):
                self.skipped.append(row)
                continue
            if self.skipped:
                self._skip_remarks(inside=self.started or bool(kept))
            if len(row.cells) <= self.columns[-1] or row.width > self.width:
                raise self.grid.ragged(row, self.width)
            if len(row.cells) < self.width and self.columns[0]:
                raise self.grid.ragged(row, self.width)  # the missing cell may be any of them
            values[len(kept)] = self._spectrum(row)
            kept.append(row)
        return kept, values[: len(kept)], {c: [row[c] for row in kept] for c in self.others}

    def _is_remark(self, row: Row) -> bool:
        """Whether a row is a few words, such as a footer, rather than a sample."""
        if 2 * row.width > self.width and row.width > 2:
            return False
        words = [cell for cell in row.cells if cell_text(cell)]
        return str(row).startswith("#") or not any(map(looks_numeric, words))

    def _skip_remarks(self, inside: bool) -> None:
        for row in self.skipped:
            if inside and len(row.cells) < self.width and not str(row).startswith("#"):
                raise self.grid.ragged(row, self.width)
            warnings.warn(
                f"Skipped {self.grid.place(row.number)}, which holds no spectrum: {str(row)!r}.",
                stacklevel=2,
            )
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

    def _finish(self, last: Row | None) -> None:
        if not self.started:
            raise ValueError(
                f"{self.grid.name} has a header but no spectra below it. Export it again."
            )
        self._skip_remarks(inside=False)
        label = last and next(filter(None, (cell_text(last[c]) for c in self.others)), "")
        if last and label and _SUMMARY.fullmatch(label.rstrip(":")):
            raise ValueError(
                f"{self.grid.place(last.number)} is labelled {label!r}, like a summary of the "
                "other spectra. Delete it, or rename it if it is a sample."
            )
