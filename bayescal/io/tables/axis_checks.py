"""Refuse a header whose wavelengths are mistyped, rather than read a spectrum without them."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.io.labels import parse_channel
from bayescal.io.numbers import cell_text, is_missing
from bayescal.io.tables.channels import LEAP_IN_STEPS, Channels
from bayescal.io.tables.grid import Grid, Row

_FEWEST_ROWS = 5


def check_header(
    grid: Grid, header: Row, below: list[Row], channels: Channels, titles: dict[int, str]
) -> None:
    """Raise at the first wrong wavelength, and say which numbers are not taken for wavelengths."""
    if fault := fault_in(channels.positions):
        raise ValueError(f"{grid.place(header.number, channels.columns[fault[0]])}: {fault[1]}")
    if fault := _lost_channel(grid, header, below, channels, titles):
        raise ValueError(f"{grid.place(header.number, fault[0])}: {fault[1]}")
    for column in channels.strays:
        warnings.warn(
            f"{grid.place(header.number, column)}: {cell_text(header[column])!r} is far "
            "from the wavelengths, so it is read as a descriptive column.",
            stacklevel=2,
        )


def fault_in(positions: Floats) -> tuple[int, str] | None:
    """The first wavelength that is repeated or out of place, and what is wrong with it."""
    order = np.argsort(positions, kind="stable")
    steps, gaps = np.diff(positions), np.diff(positions[order])
    if len(same := np.flatnonzero(gaps == 0)):
        again = order[same + 1].min()
        return int(again), (
            f"the wavelength {positions[again]:g} appears twice. Keep one, or give the axis "
            "more decimals."
        )
    if (steps > 0).all() or (steps < 0).all():
        return None
    nearest = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    for index in order[nearest > LEAP_IN_STEPS * np.median(gaps)]:
        if 0 < index < len(steps) and steps[index - 1] * steps[index] < 0:
            return int(index), _misplaced(f"{positions[index]:g}", positions[index - 1])
    return None


def _lost_channel(
    grid: Grid, header: Row, below: list[Row], channels: Channels, titles: dict[int, str]
) -> tuple[int, str] | None:
    """The first column that is a channel by its place or its values, but not by its header."""
    columns, positions = channels.columns.tolist(), channels.positions
    steps, usual = np.diff(positions), np.median(np.diff(np.sort(positions)))

    def numbers(column: int) -> np.ndarray:
        return np.array([grid.notation.parse(row[column]) for row in below[:50]], dtype=float)

    suspects = [column for column in titles if could_be_mistyped(cell_text(header[column]))]
    for column in suspects:
        after = int(np.searchsorted(columns, column))
        in_gap = 0 < after < len(columns) and abs(steps[after - 1]) > 1.5 * usual
        if in_gap and any(cell_text(row[column]) for row in below):
            return column, _misplaced(cell_text(header[column]), positions[after - 1])
        if not _has_relatives(header, column) and _continues(column, columns, numbers):
            nearest = positions[min(after, len(columns) - 1)]
            return column, _misplaced(cell_text(header[column]), nearest)
    return None


def could_be_mistyped(title: str) -> bool:
    return is_missing(title) or title.startswith(("#", "inf")) or any(map(str.isdigit, title))


def _has_relatives(header: Row, column: int) -> bool:
    """Whether a header belongs to another family of channels, such as the raw signals."""
    own, *nearby = (parse_channel(header[max(column + step, 0)]) for step in (0, -2, -1, 1, 2))
    return own is not None and any(c and c != own and c.family == own.family for c in nearby)


def _continues(column: int, channels: Sequence[int], numbers: Callable[[int], np.ndarray]) -> bool:
    """Whether a column at either end of the spectrum holds what one more channel would."""
    ends = {channels[0] - 1: channels[:2], channels[-1] + 1: channels[:-3:-1]}
    if column not in ends:
        return False
    table = np.array([numbers(c) for c in (column, *ends[column])])
    own, edge, inner = table[:, np.isfinite(table).all(axis=0)]
    if len(own) < _FEWEST_ROWS or not own.std() or not edge.std():
        return False
    near = np.abs(own - edge).mean() <= 5 * np.abs(edge - inner).mean()
    return bool(near and np.corrcoef(own, edge)[0, 1] > 0.99)


def _misplaced(title: str, neighbour: float) -> str:
    return f"{title!r} stands where a wavelength belongs, beside {neighbour:g}. Correct it."
