"""Notice a text file that was cut off within its last number, which leaves a shorter number."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable

from bayescal.io.grid import Grid
from bayescal.io.numbers import Cell, cell_text, looks_numeric
from bayescal.io.rows import Row

_FEWEST_PEERS = 5
# One whole number in a thousand is this much shorter than usual, by ending in zeros.
_DIGITS_LOST = 3


def require_whole_ending(grid: Grid, row: Row, peers: Iterable[Cell]) -> None:
    """Raise if the file stops in this row's last cell, and ``peers`` show that it was longer."""
    last = cell_text(row.cells[-1])
    if not row.text or row.text[-1] in '\n"\x1a ' or (last and not looks_numeric(last)):
        return
    texts = [cell_text(cell) for cell in peers if looks_numeric(cell)]
    lengths, length = [_decimals(text) for text in texts], _decimals(last)
    if len(texts) < _FEWEST_PEERS or length >= min(lengths):
        return
    padded = len(set(lengths)) == 1 and any(text.endswith("0") for text in texts)
    if (padded and last) or length <= statistics.median(lengths) - _DIGITS_LOST:
        raise ValueError(
            f"{grid.place(row.number)}: the file stops at {last!r}, among values such as "
            f"{texts[-1]!r}, so it seems truncated. Copy it again, or, if that value is whole, "
            "end the file with a line break."
        )


def _decimals(text: str) -> int:
    return len(re.sub(r"^.*[.,]|^[^.,]*$", "", text))
