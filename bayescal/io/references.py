"""Join a table of laboratory values to spectra."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from bayescal.core.names import name_key
from bayescal.core.spectra import listing
from bayescal.io.labels import fold, names_id
from bayescal.io.numbers import Cell, Notation, cell_text, is_missing, looks_measured
from bayescal.io.options import Options
from bayescal.io.scans import UNNAMED, Scans, column_titles, find_id_column, typed_column
from bayescal.io.tables.footers import is_footnote, require_whole_ending
from bayescal.io.tables.grid import Grid


@dataclass
class References:
    """A laboratory's table, as typed."""

    name: str
    columns: dict[str, list[Cell]]
    notation: Notation = Notation()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), []))


def references_in(grid: Grid) -> References:
    """The table in a grid, below any titles."""
    headers = [
        index
        for index, row in enumerate(grid.head[:30])
        if row.width and not any(map(looks_measured, row.cells))
    ]
    if not headers:
        return References(grid.name, {})
    index = max(headers, key=lambda i: (any(map(names_id, grid.head[i].cells)), grid.head[i].width))
    header, rows = grid.head[index], grid.rows(index + 1)
    for row in rows:
        short = len(row.cells) < header.width
        remark = short and (is_footnote(row) or (row.width == 1 and not looks_measured(row[0])))
        if grid.separator and not remark and not row.width <= header.width <= len(row.cells):
            raise grid.ragged(row, header.width)
    rows = [row for row in rows if len(row.cells) >= header.width]
    if rows:
        require_whole_ending(grid, rows[-1], (row.cells[-1] for row in rows[:-1]))
    if rows and not any(map(looks_measured, rows[0].cells)) and not cell_text(rows[0][0]):
        rows = rows[1:]  # units
    titles = column_titles({c: cell_text(header[c]) for c in range(header.width)}, grid.name)
    columns = {name: [row[c] for row in rows] for c, name in titles.items()}
    filled = {name: cells for name, cells in columns.items() if any(map(cell_text, cells))}
    return References(grid.name, filled, grid.notation)


def references_from(frame: pd.DataFrame) -> References:
    if frame.index.name is not None or not pd.api.types.is_numeric_dtype(frame.index):
        frame = frame.reset_index(names=frame.index.name or "id")
    columns: dict[str, list[Cell]] = {
        str(name): ["" if pd.isna(value) else str(value) for value in column]
        for name, column in frame.items()
    }
    return References("the table of references", columns)


def match_rows(scans: Scans, table: References, options: Options) -> tuple[str | None, list[int]]:
    """The table's column of ids, and each spectrum's row in it, or -1."""
    chosen = [name for name in table.columns if name_key(name) == name_key(options.id_column)]
    key = chosen[0] if chosen else find_id_column(table.columns, None, table.name)
    same_name = [name for name in table.columns if name_key(name) == name_key(scans.id_name)]
    keys = chosen or [name for name in (*same_name, key) if name] or list(table.columns)[:1]
    by_id = [(name, labels) for labels in _labels_of(scans) for name in keys]
    for pairs in (by_id, _shared_columns(scans, table)):
        matches = [
            (name, _rows_of([cell_text(cell) for cell in labels], table.columns[name]))
            for name, labels in pairs
        ]
        best = min(matches, key=lambda match: match[1].count(-1), default=None)
        if best and max(best[1]) >= 0:
            return best
    if scans.ids is None and key is None and len(table) == len(scans):
        return None, list(range(len(scans)))
    return next(iter(keys), None), [-1] * len(scans)


def _labels_of(scans: Scans) -> list[Sequence[Cell]]:
    """What a laboratory may call the spectra: by id, by file, or by the name in the file."""
    labels: list[Sequence[Cell]] = [scans.ids] if scans.ids else []
    if "file" in scans.columns:
        files = [PurePosixPath(cell_text(cell)) for cell in scans.columns["file"]]
        labels += [scans.columns["file"], [f.name for f in files], [f.stem for f in files]]
    return labels + ([scans.columns["name"]] if "name" in scans.columns else [])


def _shared_columns(scans: Scans, table: References) -> list[tuple[str, Sequence[Cell]]]:
    """Columns that both tables have, such as a barcode, and that tell the table's rows apart."""
    ours = {name_key(name): cells for name, cells in scans.columns.items()}
    pairs: list[tuple[str, Sequence[Cell]]] = []
    for name, cells in table.columns.items():
        if name_key(name) in ours and not name.startswith(UNNAMED):
            texts = set(map(cell_text, cells))
            measured = any(looks_measured(text) and not text.isdecimal() for text in texts)
            if len(texts) == len(cells) and not measured:
                pairs.append((name, ours[name_key(name)]))
    return pairs


def join(scans: Scans, table: References, options: Options) -> dict[str, list[str]]:
    """Add the table's columns to the scans. Returns the ids left over on each side."""
    key, rows = match_rows(scans, table, options)
    if max(rows) < 0:
        raise _nothing_matches(scans, table, key)
    left_over: dict[str, list[str]] = {}
    if key is None:
        _say(f"There are no ids, so {table.name} was joined to the spectra row by row.")
    else:
        keys = [cell_text(cell) for cell in table.columns[key]]
        _require_agreement(table, keys, {keys[row] for row in rows if row >= 0})
        shared = (cells for name, cells in scans.columns.items() if name_key(name) == name_key(key))
        ids = scans.ids or [cell_text(cell) for cell in next(shared, None) or scans.columns["name"]]
        left_over = _report(table.name, ids, keys, rows)
    for name, cells in table.columns.items():
        if name == key or name.startswith(UNNAMED):
            continue
        for old in [old for old in scans.columns if name_key(old) == name_key(name)]:
            scans.columns[f"{old} (with spectra)"] = scans.columns.pop(old)
            _say(f"{name!r} is taken from {table.name}. The other is now '{old} (with spectra)'.")
        # The two files may differ in their decimal marks.
        typed = typed_column(cells, table.notation)
        values = typed.tolist() if typed.dtype.kind != "i" else typed.astype(float).tolist()
        scans.columns[name] = [values[row] if row >= 0 else "" for row in rows]
    return left_over


def _rows_of(ids: Sequence[str], cells: Sequence[Cell]) -> list[int]:
    """Ids match as typed, or else loosely where that pairs exactly one with one."""
    exact = {cell_text(cell): row for row, cell in enumerate(cells) if cell_text(cell)}
    spellings: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, labels in enumerate((set(ids), exact)):
        for label in labels:
            spellings[_loose(label)][side].add(label)
    for ours, theirs in spellings.values():
        if len(ours) == len(theirs) == 1:
            exact[ours.pop()] = exact[theirs.pop()]
    return [exact.get(label, -1) for label in ids]


def _loose(label: str) -> str:
    """An id without what spreadsheets and typists change: case, spaces, leading zeros and .0."""
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", "".join(fold(label).split()))


def _require_agreement(table: References, keys: list[str], used: set[str]) -> None:
    first: dict[str, int] = {}
    for row, label in enumerate(keys):
        earlier = first.setdefault(label, row)
        for name, cells in table.columns.items() if earlier != row and label in used else ():
            pair = [cell_text(cells[earlier]), cell_text(cells[row])]
            numbers = np.array([table.notation.parse(cell) for cell in pair], dtype=float)
            if pair[0] != pair[1] and numbers[0] != numbers[1] and not all(map(is_missing, pair)):
                raise ValueError(
                    f"{table.name} lists the id {label!r} twice, with {name} {pair[0]!r} and "
                    f"{pair[1]!r}. Keep one row for each sample, such as the mean of the two."
                )


def _report(name: str, ids: list[str], keys: list[str], rows: list[int]) -> dict[str, list[str]]:
    pairs = dict(zip(ids, (keys[row] if row >= 0 else None for row in rows), strict=True))
    used = {"", *pairs.values()}
    without_reference = [label for label, key in pairs.items() if key is None]
    without_spectrum = [key for key in dict.fromkeys(keys) if key not in used]
    respelled = [f"{a} = {b}" for a, b in pairs.items() if b and a != b and _loose(a) == _loose(b)]
    findings = {
        f"Spectra with no row in {name}": without_reference,
        f"Rows of {name} with no spectrum": without_spectrum,
        f"Ids matched although {name} spells them differently": respelled,
    }
    if lines := [f"{what} ({len(x)}): {listing(x, 10)}." for what, x in findings.items() if x]:
        _say(" ".join(lines))
    left_over = {
        "ids_without_reference": without_reference,
        "ids_without_spectrum": without_spectrum,
    }
    return {what: labels for what, labels in left_over.items() if labels}


def _nothing_matches(scans: Scans, table: References, key: str | None) -> ValueError:
    if not len(table):
        return ValueError(f"{table.name} has no row of column names with values below it.")
    ours = f"the ids {listing(scans.ids, 3)}" if scans.ids else "no ids"
    labels = listing([cell_text(cell) for cell in table.columns[key]], 3) if key else ""
    theirs = f"{labels} in its column {key!r}" if key else "no column of ids"
    return ValueError(
        f"No row of {table.name} matches a spectrum. The {len(scans)} spectra have {ours}, and its "
        f"{len(table)} rows have {theirs}. Give both the same ids, or name their column with "
        "id_column= (--id-column)."
    )


def _say(message: str) -> None:
    warnings.warn(message, stacklevel=2)
