"""Read a table with one spectrum on each row, a block of rows at a time."""

import re
from collections.abc import Iterator
from itertools import chain, compress

import numpy as np

from bayescal.io.labels import (
    described_by,
    is_bare_label,
    names_axis,
    names_id,
    quantity_in,
    statements_in,
    units_in,
)
from bayescal.io.numbers import cell_text, looks_numeric
from bayescal.io.options import Options
from bayescal.io.roles import restates_axis
from bayescal.io.scans import Scans, column_titles, find_id_column, typed_ids
from bayescal.io.tables.axis_checks import check_header
from bayescal.io.tables.channels import Channels, is_regular
from bayescal.io.tables.footers import (
    is_remark,
    report_skipped,
    require_whole_ending,
    without_summaries,
)
from bayescal.io.tables.grid import Block, Grid, Row
from bayescal.io.tables.layout import InRows

_BLOCK_VALUES = 500_000
_ROWS_THAT_SHOW_IDS = 1000
_FEWEST_AXIS_VALUES = 5
_UNITS_AND_TYPES = {"-", "%", "au", "a.u.", "float", "continuous", "c"}
_ORANGE_ROLES = {"", "class", "meta", "ignore", "weight", "c", "m", "i", "w"}
_ORANGE_PREFIX = re.compile(r"^([cmi][CDST]?|[CDST])#(?=.)")


class RowReader:
    """A header, and the rules that turn the rows below it into spectra."""

    def __init__(self, grid: Grid, layout: InRows, options: Options) -> None:
        index, channels = layout.header, layout.channels
        self.grid, self.options = grid, options
        self.header = self.header_as_typed = grid.head[index]
        self.below = grid.head[index + 1 :]
        if self._lacks_corner(channels):
            self.header = Row(self.header.number, ["", *self.header.cells])
            channels = Channels(channels.family, channels.columns + 1, channels.positions)
        self.axis, self.columns = channels.positions, channels.columns.tolist()
        self.width = self.header.width
        others = sorted(set(range(self.width)) - set(self.columns))
        names = self._names_row(index, others)
        titles = {c: cell_text(self.header[c]) or cell_text(names[c]) for c in others}
        titles = {column: _ORANGE_PREFIX.sub("", title) for column, title in titles.items()}
        self.others = column_titles(titles, grid.name)

        above = grid.head[:index]
        labels = [self.header[self.columns[0]], *filter(is_bare_label, self.header.cells[:1])]
        while self.below and self._describes_channels(self.below[0]):
            row = self.below.pop(0)
            labels += [] if looks_numeric(row[self.columns[0]]) else [row[self.columns[0]]]
        titles_above = filter(is_bare_label, (cell for row in above for cell in row.cells[:4]))
        self.stated = described_by(labels, statements_in(map(str, above)), list(titles_above))
        self.faults: dict[int, str] = {}
        added = len(self.header.cells) - len(self.header_as_typed.cells)
        typed = {column: title for column, title in self.others.items() if column >= added}
        check_header(grid, self.header, self.below, channels, typed)

    def blocks(self) -> Iterator[Scans]:
        blocks, first = self._blocks(), list[Block]()
        for block in blocks:
            first.append(block)
            if sum(len(block.values) for block in first) >= _ROWS_THAT_SHOW_IDS:
                break
        if not first:
            raise ValueError(
                f"{self.grid.name} has a header but no spectra below it. Export it again."
            )
        shown = {name: [c for b in first for c in b.cells[i]] for i, name in self.others.items()}
        id_name = find_id_column(shown, self.options.id_column, self.grid.name)
        notation = self.grid.notation
        for values, cells, lines in chain(first, blocks):
            columns = {name: cells[column] for column, name in self.others.items()}
            if any(line in self.faults for line in lines if self.faults):
                columns["fault"] = [self.faults.get(line, "") for line in lines]
            ids = typed_ids(columns.pop(id_name), lines) if id_name else None
            yield Scans(
                values, self.axis, ids, columns, **self.stated, id_name=id_name, notation=notation
            )

    def _blocks(self) -> Iterator[Block]:
        """The spectra in order: regular stretches as they come, and all other rows cell by cell."""
        rows: list[Row] = []
        for item in self._samples():
            if isinstance(item, Row):
                rows.append(item)
            if rows and (isinstance(item, Block) or len(rows) * self.width >= _BLOCK_VALUES):
                yield self._gather(rows)
                rows = []
            if isinstance(item, Block):
                yield self._checked(item)
        if rows:
            yield self._gather(rows)

    def _samples(self) -> Iterator[Row | Block]:
        """The rows short of remarks, totals, and the headers of files joined end to end."""
        items = chain(self.below, self.grid.rest(self.columns))
        remarks: list[Row] = []
        last: Row | None = None
        for item in without_summaries(self.grid, items, labelled=self.columns[0] > 0):
            if isinstance(item, Row) and item.cells == self.header_as_typed.cells:
                continue
            if isinstance(item, Row) and is_remark(item, self.width, last):
                remarks.append(item)
                continue
            # Among the samples, a short line is a sample that was cut short.
            cut = [r for r in remarks if len(r.cells) < self.width and r.label()[0] != "#"]
            yield from cut if last else ()
            report_skipped(self.grid, [row for row in remarks if not last or row not in cut])
            remarks, last = [], item if isinstance(item, Row) else last
            yield item
        report_skipped(self.grid, remarks)

    def _gather(self, rows: list[Row]) -> Block:
        cells = {column: [row[column] for row in rows] for column in self.others}
        values = np.full((len(rows), len(self.columns)), np.nan)
        for index, row in enumerate(rows):
            try:
                values[index] = self._spectrum(row)
            except ValueError as error:
                if not self.options.keep_faulty:
                    raise
                self.faults[row.number] = str(error)
        return Block(values, cells, [row.number for row in rows])

    def _checked(self, block: Block) -> Block:
        """A block without any repeat of the header, and with nothing beyond the header's width."""
        for column in (column for column in block.cells if column >= self.width):
            for line in compress(block.lines, map(cell_text, block.cells[column])):
                raise self.grid.ragged(Row(line, ["..."] * (column + 1)), self.width)
        header = [self.grid.notation.parse(self.header[column]) for column in self.columns[:2]]
        keep = (block.values[:, :2] != header).any(axis=1)
        block.cells.update({c: [""] * len(keep) for c in self.others if c not in block.cells})
        if keep.all():
            return block
        cells = {c: list(compress(column, keep)) for c, column in block.cells.items()}
        return Block(block.values[keep], cells, list(compress(block.lines, keep)))

    def _spectrum(self, row: Row) -> list[float]:
        # Where other columns come first, a missing cell may be any of them.
        fewest = self.width if self.columns[0] else self.columns[-1] + 1
        if len(row.cells) < fewest or row.width > self.width:
            raise self.grid.ragged(row, self.width)
        if row.unfinished:
            column = len(row.cells) - 1
            peers = [other[column] for other in self.below if other is not row]
            peers += [row[c] for c in self.columns[-100:-1] if column == self.columns[-1]]
            require_whole_ending(self.grid, row, peers)
        sample = f"{cell_text(row[0])[:40]!r} " if 0 in self.others else ""
        return self.grid.numbers(
            row, self.columns, lambda c: f"{sample}at {cell_text(self.header[c])}"
        )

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

    def _lacks_corner(self, channels: Channels) -> bool:
        """Whether the first column has no header at all, as in R's ``write.table``."""
        rows, width = self.below[:5], self.header.width
        if not rows or any(row.width != width + 1 for row in rows):
            return False
        named = all(not looks_numeric(row[0]) or cell_text(row[0]).isdecimal() for row in rows)
        if not named or len(self.header.cells) != width:
            return False
        # Between commas, two whole numbers side by side may be one with a decimal comma.
        counted = [cell_text(row[0]) for row in rows] == list(map(str, range(1, len(rows) + 1)))
        others = sorted(set(range(counted, width)) - set(channels.columns.tolist()))
        return self.grid.separator != "," or not any(
            all(re.fullmatch(r"-?\d+ \d+", f"{row[c]} {row[c + 1]}") for row in rows)
            for c in others
        )

    def _describes_channels(self, row: Row) -> bool:
        """Whether a row under the header holds units, types or roles, or the axis once more."""
        if looks_numeric(row[self.columns[0]]):
            cells = [row[column] for column in self.columns[:40]]
            values = np.array(list(map(self.grid.notation.parse, cells)), dtype=float)
            if len(values) < _FEWEST_AXIS_VALUES or row.cells == self.header_as_typed.cells:
                return False
            corner = cell_text(row[0]) if self.columns[0] else ""
            named = names_axis(corner) and is_bare_label(corner) and is_regular(values)
            return named or restates_axis(values, self.axis[:40])
        if any(map(looks_numeric, row.cells)):
            return False
        word, *others = {cell_text(row[column]).casefold() for column in self.columns}
        known = word in _UNITS_AND_TYPES or units_in(word) or quantity_in(word)
        roles = {cell_text(cell) for cell in row.cells} <= _ORANGE_ROLES
        return roles or (not others and (bool(known) or not (word or cell_text(row[0]))))
