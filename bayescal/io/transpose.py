"""Turn spectra in columns, or one spectrum as x, y lines, into spectra in rows."""

from __future__ import annotations

import warnings
from dataclasses import replace

from bayescal.io.grid import Grid, Row
from bayescal.io.labels import names_axis, names_id, parse_channel, quantity_in, units_in
from bayescal.io.layout import InColumns
from bayescal.io.numbers import Cell, cell_text, looks_numeric
from bayescal.io.options import Options, choose


def transpose(grid: Grid, layout: InColumns, options: Options) -> tuple[Grid, list[Row], range]:
    """The grid turned over, the rows that became its columns, and those that are channels."""
    axis = layout.axis
    above, (body, below) = grid.head[: layout.first], _body(grid, layout)
    width = max(row.width for row in body)
    if above and names_axis(above[-1][axis]) and 1 < above[-1].width < width and not axis:
        raise ValueError(
            f"{grid.place(above[-1].number)} names {above[-1].width} columns, but the lines below "
            f"have {width}. Name them all, or use semicolons between cells with decimal commas."
        )
    titles = _titles(above, axis, width)
    columns = _spectrum_columns(grid, titles, body, axis, width, options)
    words = [row[c] for row in titles for c in (axis, *columns)] or [*map(str, above[-1:])]
    words = [word for word in words if quantity_in(word) or units_in(word)]

    # A lone spectrum takes its id from the file's name: its title only says what was measured.
    described = titles + [row for row in below if row.width == width] if len(columns) > 1 else []
    for row in below:
        if row not in described:
            warnings.warn(f"Skipped {grid.place(row.number)}: {str(row)!r}.", stacklevel=2)
    names: list[Cell] = [row[axis] for row in described]
    if described and not any(map(names_id, names)):
        names[0] = "id"
    rows = described + body
    header = Row(axis + 1, names + [row[axis] for row in body])
    spectra = [Row(column + 1, [row[column] for row in rows]) for column in columns]
    turned = replace(
        grid, head=[header], rest=iter(spectra), transposed=True, caption=" ".join(map(str, words))
    )
    return turned, rows, range(len(described), len(rows))


def _body(grid: Grid, layout: InColumns) -> tuple[list[Row], list[Row]]:
    """The rows with a wavelength, and the rows after them."""
    rows = [*grid.head[layout.first :], *grid.rest]
    channels = [parse_channel(row[layout.axis]) for row in rows]
    family = channels[0] and channels[0].family
    labelled = [channel is not None and channel.family == family for channel in channels]
    end = len(rows) - labelled[::-1].index(True)
    expected = max(rows[0].width, rows[min(1, end - 1)].width)
    for row, has_label in zip(rows[:end], labelled, strict=False):
        if not has_label:
            raise ValueError(
                f"{grid.place(row.number)}: {cell_text(row[layout.axis])[:40]!r} stands among the "
                "wavelengths. Correct it, or keep one table in the file."
            )
        if len(row.cells) < expected or row.width > len(rows[0].cells):
            raise grid.ragged(row, len(rows[0].cells))
    for row in rows[end:]:
        if not cell_text(row[layout.axis]) and any(map(looks_numeric, row.cells)):
            raise ValueError(f"{grid.place(row.number)} has values but no wavelength. Add it.")
    return rows[:end], rows[end:]


def _titles(above: list[Row], axis: int, width: int) -> list[Row]:
    """The rows just above the numbers that name or describe the columns."""
    titles: list[Row] = []
    beside = range(axis + 1, width) or range(axis)
    for row in reversed(above):
        if row.width == width - 1 and not titles and len(row.cells) < width and width > 3:
            row = Row(row.number, ["", *row.cells])  # R leaves the corner out
        filled = sum(bool(cell_text(row[column])) for column in beside)
        if row.width > width or 2 * filled <= len(beside):
            break
        titles.insert(0, row)
        if names_axis(row[axis]) and (len(beside) == 1 or quantity_in(row[beside[0]])):
            break
    return titles


def _spectrum_columns(
    grid: Grid, titles: list[Row], body: list[Row], axis: int, width: int, options: Options
) -> list[int]:
    names = {c: cell_text(titles[-1][c]) if titles else "" for c in range(width)}
    columns = []
    for column, name in names.items():
        if all(row[column] == row[axis] for row in body):
            continue  # some exports repeat the axis beside each spectrum
        if column < axis and all(cell_text(row[column]).isdecimal() for row in body):
            continue  # row or pixel numbers
        if titles and name == cell_text(titles[-1][axis]) and names_axis(name):
            raise ValueError(
                f"{grid.name}: column {column + 1} holds other wavelengths than column {axis + 1}. "
                "Save the spectra of each axis in a file of their own."
            )
        if any(looks_numeric(row[column]) for row in body):
            columns.append(column)
        elif name or any(cell_text(row[column]) for row in body):
            warnings.warn(
                f"Skipped {grid.name}, column {column + 1} ({name!r}), which holds no numbers.",
                stacklevel=2,
            )
    if not columns:
        raise ValueError(f"{grid.name} has wavelengths but no values. Export it again.")
    quantities = {column: quantity_in(names[column]) for column in columns}
    if len(set(quantities.values())) < 2 or not all(quantities.values()):
        return columns
    # The columns are one scan as several quantities, as NIRscan writes beside its raw signals.
    if options.block is None:
        columns = [column for column in columns if quantities[column] != "intensity"]
    choices = {names[column]: f"column {column + 1}" for column in columns}
    chosen = choose(grid.name, choices, options.block, "block")
    return [column for column in columns if names[column] == chosen]
