"""Read a table with one spectrum in each column, or one spectrum as x, y lines."""

from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.io.labels import described_by, parse_channel, statements_in
from bayescal.io.numbers import Cell, cell_text, looks_numeric, without_deleted
from bayescal.io.options import Options, choose
from bayescal.io.roles import alike_or_chosen, is_other_axis, restates_axis, spectrum_columns
from bayescal.io.scans import Scans, XYLines, column_titles, find_id_column, typed_ids
from bayescal.io.tables.axis_checks import could_be_mistyped, fault_in
from bayescal.io.tables.footers import report_skipped, require_whole_ending
from bayescal.io.tables.grid import Block, Grid, Row
from bayescal.io.tables.layout import InColumns
from bayescal.io.tables.titles import Titles, titles_above


def read_columns(grid: Grid, layout: InColumns, options: Options) -> Scans:
    above, mark = grid.head[: layout.first], grid.notation.mark
    rows = [
        *takewhile(lambda row: parse_channel(row[layout.axis], mark), grid.head[layout.first :])
    ]
    width = max(row.width for row in rows)
    if above:
        _require_first_wavelength(grid, above[-1], rows[0], layout.axis)
    titles = titles_above(grid, above, layout.axis, width)
    axis, columns, repeats, block = _roles(grid, rows, titles, layout.axis, options)
    table, lines, below = _body(grid, replace(layout, axis=axis), sorted(columns + repeats))
    for column in repeats:
        if (np.abs(table[column] - table[axis]) > 2e-4 * np.abs(table[axis])).any():
            raise ValueError(
                f"{grid.name}: column {column + 1} holds other wavelengths than column {axis + 1}. "
                "Save the spectra of each axis in a file of their own."
            )
    values = without_deleted(np.array([table[column] for column in columns]))
    kept = alike_or_chosen(grid.name, [*map(titles.name, columns)], values, block)
    values, columns = values[kept], [columns[index] for index in kept]

    described = titles.describing(columns) + [row for row in below if row.width == width]
    if len(columns) == 1 and not titles.name_the_sample():
        described = []  # its title only says what was measured, and the file's name is its id
    report_skipped(grid, [row for row in below if row not in described])
    names = ["id" if row is titles.ids else cell_text(row[layout.axis]) for row in described]
    named = column_titles(dict(enumerate(names)), grid.name)
    cells = {name: [described[index][c] for c in columns] for index, name in named.items()}
    id_name = find_id_column(cells, options.id_column, grid.name)
    ids = typed_ids(cells.pop(id_name), (c + 1 for c in columns)) if id_name else None

    stated = described_by(
        [rows[0][axis], titles.of_axis(axis), *titles.of_values(columns)],
        statements_in(map(str, above)),
        [] if titles.rows else [*map(str, above[-1:])],
    )
    scans = Scans(
        values, table[axis], ids, cells, id_name=id_name, notation=grid.notation, **stated
    )
    if grid.separator and len(columns) == 1 and not described:
        n_cells = len(rows[0].cells)
        scans.lines = XYLines(lines[0], lines[-1], grid.separator, n_cells, axis, columns[0])
    return scans


def _require_first_wavelength(grid: Grid, row: Row, following: Row, axis: int) -> None:
    """Raise if the row above the first wavelength is a channel, with its wavelength mistyped."""
    label, columns = cell_text(row[axis]), [c for c in range(following.width) if c != axis][:20]
    if could_be_mistyped(label) and not looks_numeric(label) and row.width == following.width:
        own, below = ([grid.notation.parse(r[c]) for c in columns] for r in (row, following))
        if np.allclose(np.array(own, float), np.array(below, float), rtol=0.1, atol=0):
            raise ValueError(
                f"{grid.place(row.number, axis)}: {label!r} stands where a wavelength belongs. "
                "Correct it."
            )


def _roles(
    grid: Grid, rows: list[Row], titles: Titles, axis: int, options: Options
) -> tuple[int, list[int], list[int], str | None]:
    """The columns of the axis, of spectra and of repeats of the axis, and any unused ``block``."""
    filled = [c for c in range(max(row.width for row in rows)) if c != axis]
    numeric = [c for c in filled if any(looks_numeric(row[c]) for row in rows)]
    words = [c for c in filled if c not in numeric and any(cell_text(row[c]) for row in rows)]
    for column in words:
        name = [titles.name(column) or rows[0][column]]
        report_skipped(grid, [Row(rows[0].number, name)], "it holds no numbers", column)
    if not numeric:
        raise ValueError(f"{grid.name} has wavelengths but no values. Export it again.")
    if len(numeric) == 1:
        return axis, numeric, [], None
    first = {c: np.array([grid.notation.parse(row[c]) for row in rows], float) for c in numeric}
    channels = (parse_channel(row[axis], grid.notation.mark) for row in rows)
    first[axis] = np.array([channel.position for channel in channels if channel])
    sets: dict[int, list[int]] = {(current := axis): []}
    repeats = []
    for column in numeric:
        if column < axis and all(cell_text(row[column]).isdecimal() for row in rows):
            continue  # row or pixel numbers
        if not is_other_axis(titles.of_axis(column), first[column], first[axis]):
            sets[current].append(column)
        elif np.array_equal(first[column], first[axis]):
            current = axis
            repeats.append(column)
        elif sets[current] and not restates_axis(first[column], first[axis]):
            sets[current := column] = []
    block, sets = options.block, {c: members for c, members in sets.items() if members}
    if len(sets) > 1:
        names = {f"{titles.name(members[0]) or members[0] + 1}": c for c, members in sets.items()}
        names = names if len(names) == len(sets) else {str(c + 1): c for c in sets}
        choices = {
            name: f"on the axis in column {c + 1}, from {first[c][0]:g}"
            for name, c in names.items()
        }
        chosen, block = names[choose(grid.name, choices, block, "block")], None
        axis, repeats = chosen, repeats if chosen == axis else []
    columns = sets.get(axis, numeric)
    labels, units = [*map(titles.name, columns)], [*map(titles.unit, columns)]
    kept, block = spectrum_columns(grid.name, labels, units, block)
    return axis, [columns[index] for index in kept], repeats, block


def _body(
    grid: Grid, layout: InColumns, columns: list[int]
) -> tuple[dict[int, Floats], list[int], list[Row]]:
    """The axis and these columns in full, the numbers of their lines, and the rows after them."""
    axis, rows = layout.axis, grid.head[layout.first :]
    numeric, expected = sorted([axis, *columns]), max(row.width for row in rows[:2])
    parts: list[Floats | list[list[float]]] = []
    lines: list[int] = []
    below: list[Row] = []
    endings: list[Cell] = []
    for item in chain(rows, grid.rest(numeric)):
        channel = parse_channel(item[axis], grid.notation.mark) if isinstance(item, Row) else None
        if isinstance(item, Row) and (
            channel is None or channel.family != layout.family or (below and item.width == 1)
        ):
            below.append(item)
        elif below:
            raise ValueError(
                f"{grid.place(below[0].number)}: {cell_text(below[0][axis])[:40]!r} stands among "
                "the wavelengths. Correct it, or keep one table in the file."
            )
        elif isinstance(item, Block):
            parts.append(item.values)
            lines += item.lines
        elif channel:
            if len(item.cells) < expected or item.width > len(rows[0].cells):
                raise grid.ragged(item, len(rows[0].cells))
            require_whole_ending(grid, item, endings)
            endings.append(item.cells[-1])
            values = grid.numbers(item, columns, f"at {channel.position:g}".format)
            values.insert(numeric.index(axis), channel.position)
            parts.append([values])
            lines.append(item.number)
    for row in below:
        if not cell_text(row[axis]) and any(looks_numeric(row[column]) for column in columns):
            raise ValueError(f"{grid.place(row.number)} has values but no wavelength. Add it.")
    table = dict(zip(numeric, np.concatenate(parts).T, strict=True))
    if fault := fault_in(table[axis]):
        raise ValueError(f"{grid.place(lines[fault[0]], axis)}: {fault[1]}")
    return table, lines, below
