"""Find the table of spectra in a grid, and which way round it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, takewhile

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.io.labels import hints_at_id, names_axis, names_id, parse_channel
from bayescal.io.numbers import Cell, cell_text, looks_numeric
from bayescal.io.options import NoSpectraError, Options
from bayescal.io.tables.channels import (
    LEAP_IN_STEPS,
    NO_AXIS,
    NUMBERING,
    WAVELENGTHS,
    Channels,
    axis_rank,
    channel_families,
    choose_family,
    is_regular,
)
from bayescal.io.tables.grid import Grid, Row

_FEWEST_LINES = 5
_SMOOTH = 0.25
_CHANNEL_NAME = re.compile(r"(|[vwx]|wl|wn|wave|band|ch|channel|pixel|var)#")


@dataclass(frozen=True)
class InRows:
    """One spectrum on each row, below the header ``grid.head[header]``."""

    header: int
    channels: Channels


@dataclass(frozen=True)
class InColumns:
    """One spectrum in each column, with wavelengths in column ``axis`` from row ``first``."""

    first: int
    axis: int
    rank: int
    corner: Cell
    family: str
    positions: Floats


def find_layout(grid: Grid, options: Options) -> InRows | InColumns:
    """Where the spectra are. A grid that could be read either way is the user's choice."""
    in_columns = None if options.layout == "rows" else _find_axis_column(grid)
    in_rows = None if options.layout == "columns" else _find_header(grid, options, in_columns)
    if in_rows and in_columns:
        smoother = _smoother_in_rows(grid, in_rows)
        votes = _votes_for_rows(grid, in_rows, in_columns) + smoother
        if names_axis(in_columns.corner):
            # That heading stands as often before a row of wavelengths as above a column of them.
            above = in_rows.header < in_columns.first and in_rows.channels.rank == WAVELENGTHS
            if above and in_columns.rank == WAVELENGTHS and votes <= 0:
                votes = smoother
            else:
                votes = votes or (1 if above else -1)
        if votes == 0:
            raise ValueError(
                f"In {grid.name}, both the header and the first column could be wavelengths. Say "
                "whether the spectra are in 'rows' or in 'columns' with layout= (--layout)."
            )
        return in_rows if votes > 0 else in_columns
    if in_rows:
        return in_rows
    if in_columns and (options.layout or _holds_spectra(grid, in_columns)):
        return in_columns
    start = f"It begins with {str(grid.head[0])!r}" if grid.head else "It is empty"
    raise NoSpectraError(
        f"Found no spectra in {grid.name}: no header row or first column holds wavelengths. "
        f"{start}. Label the channels with their wavelengths (1100, 1102, ...) or numbers "
        "(wl1, wl2, ...). A table of laboratory values goes in references= (--references)."
    )


def _find_header(grid: Grid, options: Options, in_columns: InColumns | None) -> InRows | None:
    head, mark = grid.head, grid.notation.mark
    widest = max((row.width for row in head), default=0)
    found = None
    for index, row in enumerate(head):
        if found and (found.channels.rank == WAVELENGTHS or index > found.header + 1):
            break
        above_numbers = index > 0 and _mostly_numbers(head[index - 1].cells[1:])
        if in_columns and index > in_columns.first and above_numbers:
            break
        families = channel_families(row.cells, mark) if 2 * row.width >= widest else []
        if not families:
            continue
        columns = families[0].columns[:: len(families[0]) // 50 + 1]
        if found:
            # Channel numbers may have their wavelengths on the next row.
            if _relabels(families[0], found.channels):
                found = InRows(index, families[0])
            break
        if index and _mostly_numbers(head[index - 1][column] for column in columns):
            continue
        below = head[index + 1 : index + 5]
        if not below or any(_mostly_numbers(other[c] for c in columns) for other in below):
            # Above a column of wavelengths, wheat1, wheat2, rye1, rye2 are samples, not two axes.
            beside_axis = in_columns and in_columns.rank > max(f.rank for f in families)
            smoother = _smoother_in_rows(grid, InRows(index, families[0])) if beside_axis else 1
            if smoother < 0 or (smoother == 0 and names_axis(row[0])):
                families = families[:1]
            found = InRows(index, choose_family(grid.name, families, options.block))
    return found


def _relabels(channels: Channels, above: Channels) -> bool:
    steps = np.diff(channels.positions)
    return (
        channels.rank == WAVELENGTHS
        and np.array_equal(channels.columns, above.columns)
        and bool(np.ptp(steps) <= 0.1 * np.abs(steps).max())
    )


def _find_axis_column(grid: Grid) -> InColumns | None:
    """The first column if it holds wavelengths, or another that is named for them."""
    head = grid.head
    filled = (c for row in head[-3:] for c, cell in enumerate(row.cells[:20]) if cell_text(cell))
    leftmost = min(filled, default=0)
    first = _axis_run(grid, leftmost)
    if first and first.rank == WAVELENGTHS:
        return first
    last = max((row.width for row in head[-3:]), default=1) - 1
    others = (_axis_run(grid, column) for column in (leftmost + 1, last))
    return next((found for found in others if found and names_axis(found.corner)), first)


def _axis_run(grid: Grid, column: int) -> InColumns | None:
    """The longest stretch of rows that have a channel in ``column`` and something beside it."""
    head = grid.head
    parsed = enumerate(parse_channel(row[column], grid.notation.mark) for row in head)
    channels = [(index, channel) for index, channel in parsed if channel]
    runs = (list(run) for _, run in groupby(channels, key=lambda pair: pair[1].family))
    run = max(runs, key=len, default=[])
    # A header may list settings as bare numbers, down to a word such as #DATA.
    lone = sum(1 for _ in takewhile(lambda pair: head[pair[0]].width == 1, run))
    if 0 < lone < len(run) and run[lone][0] > run[lone - 1][0] + 1:
        run = run[lone:]
    positions = np.array([channel.position for _, channel in run])
    # A lone number above the spectrum, such as its length or a date, is not a wavelength.
    steps = np.abs(np.diff(positions))
    while len(steps) > 1 and steps[0] > max(LEAP_IN_STEPS * np.median(steps), 2 * steps[1]):
        run, positions, steps = run[1:], positions[1:], steps[1:]
    if sum(head[index].width > 1 for index, _ in run) < _FEWEST_LINES:
        return None
    first, family = run[0][0], run[0][1].family
    titles = [row[column] for row in head[max(first - 10, 0) : first]]
    corner = next(filter(names_axis, reversed(titles)), titles[-1] if titles else "")
    rank = axis_rank(positions, named=family == "#" and names_axis(corner))
    rank = rank or (NUMBERING if family == "#" and is_regular(positions) else NO_AXIS)
    return InColumns(first, column, rank, corner, family, positions) if rank else None


def _votes_for_rows(grid: Grid, in_rows: InRows, in_columns: InColumns) -> int:
    header, channels = grid.head[in_rows.header], in_rows.channels
    votes = channels.rank - in_columns.rank
    if in_rows.header >= in_columns.first:
        votes -= 1  # the header would itself continue the column of wavelengths
    spaced = in_columns.rank == WAVELENGTHS and is_regular(in_columns.positions)
    if not spaced and not _CHANNEL_NAME.fullmatch(in_columns.family):
        votes += 1 + (in_columns.rank > channels.rank)  # leaf1, leaf2, or dates, name samples
    corner = header[in_columns.axis]
    if names_axis(corner) or (names_axis(in_columns.corner) and channels.rank < in_columns.rank):
        votes -= 1
    elif cell_text(corner) and not looks_numeric(corner):
        votes += 1
    if sum(bool(cell_text(cell)) for cell in header.cells) > len(channels) + 1:
        votes += 1  # spectra in columns would all be named alike
    return votes


def _smoother_in_rows(grid: Grid, in_rows: InRows) -> int:
    """1 if only the rows look like spectra, -1 if only the columns do, and otherwise 0."""
    columns = in_rows.channels.columns
    # The ends of a spectrum may be noise, so its middle is tried too.
    for start in (0, len(columns) // 2):
        values = _numbers(grid, grid.head[in_rows.header + 1 :], columns[start:])
        if smoother := is_smooth(values) - is_smooth(values.T):
            return smoother
    return 0


def _holds_spectra(grid: Grid, layout: InColumns) -> bool:
    """Tell spectra in columns from a table of laboratory values with numbered samples."""
    if names_axis(layout.corner):
        return True
    rows = grid.head[layout.first :]
    columns = range(layout.axis + 1, min(rows[0].width, layout.axis + 20))
    values = _numbers(grid, rows, columns)
    smooth = is_smooth(values.T)
    if is_smooth(values) and not smooth:
        return False  # numbered spectra in rows, with no wavelengths above them
    if not (names_id(layout.corner) or hints_at_id(layout.corner)):
        untitled = not layout.first or grid.head[layout.first - 1].width == 1
        pixels = untitled and len(columns) == 1 and (layout.positions % 1).any()
        return smooth or layout.rank == WAVELENGTHS or bool(pixels)
    steps = np.diff(layout.positions[:_FEWEST_LINES])
    unlike_ids = np.allclose(steps, steps[0], rtol=0.05) and steps[0] != 1
    return layout.rank == WAVELENGTHS and (unlike_ids or (smooth and len(columns) > 2))


def _numbers(grid: Grid, rows: list[Row], columns: Iterable[int]) -> Floats:
    columns = list(columns)[:40]
    cells = [[grid.notation.parse(row[column]) for column in columns] for row in rows[:40]]
    return np.array(cells, dtype=float).reshape(len(cells), len(columns))


def is_smooth(values: Floats) -> bool:
    """Whether the rows change little from one value to the next, as spectra do."""
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values) or values.shape[1] < 2 * _FEWEST_LINES:
        return False
    bends = np.median(np.abs(np.diff(values, 2)), axis=1)
    return bool(np.mean(bends < _SMOOTH * values.std(axis=1)) > 0.5)


def _mostly_numbers(cells: Iterable[Cell]) -> bool:
    numeric = [looks_numeric(cell) for cell in cells]
    return 2 * sum(numeric) > len(numeric)
