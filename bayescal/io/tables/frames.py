"""Data frames as grids, so that their columns get the roles that they would have in a CSV file."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayescal.io.numbers import Cell
from bayescal.io.options import PANDAS_LOCK
from bayescal.io.tables.grid import Block, Grid, Row, notation_of, take_head


def frame_grid(name: str, frame: pd.DataFrame, decimal: str | None) -> Grid:
    """A frame's header and rows. Its index is a first column, unless it only numbers the rows."""
    with PANDAS_LOCK:
        if frame.index.name is not None or frame.index.dtype.kind != "i":
            corner = (frame.index.name or "") if frame.index.nlevels == 1 else None
            frame = frame.reset_index(names=corner, allow_duplicates=True)
        if len(frame) and any(isinstance(cell, np.ndarray) for cell in frame.iloc[0]):
            frame = pd.concat([_spread(column) for _, column in frame.items()], axis=1)
    table = frame.itertuples(index=False, name=None)
    rows = (Row(number, list(map(_cell, cells))) for number, cells in enumerate(table, 1))
    head = [Row(0, list(map(str, frame.columns))), *take_head(rows)]

    def rest(numeric: list[int]) -> Iterator[Row | Block]:
        left = frame.iloc[len(head) - 1 :]
        if not numeric or any(kind.kind not in "fiu" for kind in left.dtypes.iloc[numeric]):
            yield from rows
        elif len(left):
            others = sorted(set(range(left.shape[1])) - set(numeric))
            cells = {column: list(map(_cell, left.iloc[:, column])) for column in others}
            values = left.iloc[:, numeric].to_numpy(float, na_value=np.nan)
            yield Block(values, cells, range(len(head), len(frame) + 1))

    return Grid(name, head, rest, notation_of(head, decimal))


def _spread(column: pd.Series) -> pd.Series | pd.DataFrame:
    """A column that holds a whole spectrum in each cell as a column for each channel."""
    if not isinstance(column.iloc[0], np.ndarray):
        return column
    spread = pd.DataFrame([[] if cell is None else cell for cell in column], index=column.index)
    return spread.rename(columns=lambda number: f"{column.name}.{number + 1}")


def _cell(value: object) -> Cell:
    return "" if pd.isna(value) else float(value) if isinstance(value, float) else str(value)
