"""Parse many regular lines of a table at once."""

from __future__ import annotations

import numpy as np

from bayescal.io.grid import Grid, Row
from bayescal.io.numbers import Cell
from bayescal.spectra import Floats

_FEWEST_VALUES = 20_000


def parse_lines(
    grid: Grid, rows: list[Row], channels: list[int], width: int
) -> tuple[Floats, dict[int, list[Cell]]] | None:
    """The spectra and the other cells by column, or None if some line needs a closer look."""
    if len(rows) * width < _FEWEST_VALUES or not rows[0].text or len(rows[0].cells) < width:
        return None
    import pyarrow as pa
    from pyarrow import csv

    names = [str(column) for column in range(len(rows[0].cells))]
    others = sorted(set(range(len(names))) - set(channels))
    types = dict.fromkeys(names, pa.float64()) | {names[c]: pa.string() for c in others}
    text = "".join([row.text for row in rows]).encode()
    try:
        table = csv.read_csv(
            pa.py_buffer(text),
            csv.ReadOptions(column_names=names, block_size=len(text) // 2 + 1),
            csv.ParseOptions(delimiter=grid.separator),
            csv.ConvertOptions(
                column_types=types,
                null_values=[] if grid.separator == " " else ["", "NA"],
                decimal_point=grid.notation.mark,
            ),
        )
    except pa.ArrowInvalid:
        return None
    batches = table.select(channels).to_batches()
    values = np.vstack([b.to_tensor(null_to_nan=True).to_numpy() for b in batches if len(b)])
    cells = {column: table[column].to_pylist() for column in others}
    beyond = (cell.strip() for column in others if column >= width for cell in cells[column])
    # Arrow keeps the quotes of a cell that has a space before them.
    quoted = (cell.lstrip().startswith('"') for column in cells.values() for cell in column)
    empty = np.isnan(values[np.isnan(values[:, 0])]).all(axis=1)
    if len(values) != len(rows) or any(beyond) or any(quoted) or empty.any():
        return None
    return values, cells
