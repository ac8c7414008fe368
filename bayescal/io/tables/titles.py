"""The rows above spectra in columns: their ids, their units, and whatever else describes them."""

import re

from bayescal.io.labels import is_bare_label, names_axis, names_id
from bayescal.io.numbers import cell_text, looks_numeric
from bayescal.io.roles import Role, role_of
from bayescal.io.tables.grid import Grid, Row

# A heading in a line whose cells are parted by spaces, such as 'Wavelength (nm)'.
_HEADING = re.compile(r"(?i:standard \w+|std\.? dev\S*|[^\s#;%]\S*)(?: ?[(\[][^)\]]*[)\]]| %)*")
_BRACKETED = re.compile(r"[(\[].*[)\]]|%|-|a\.?u\.?", re.IGNORECASE)


class Titles:
    """Title rows, of which ``labels`` say what was measured and ``ids`` names the samples."""

    def __init__(self, rows: list[Row], axis: int) -> None:
        self.rows, self.axis = rows, axis
        self.labels = [row for row in rows if self._only_labels(row)]
        others = [row for row in rows if row not in self.labels]
        # Settings such as an integration time may stand above the row of names.
        likely = [row for row in others if names_id(row[axis])]
        likely += [row for row in others if names_axis(row[axis]) or not cell_text(row[axis])]
        likely += [row for row in others if not self._only_numbers(row)]
        self.ids = next(iter(likely or others[: not self.labels]), None)

    def name(self, column: int) -> str:
        row = self.ids or next(iter(self.labels), None)
        return cell_text(row[column]) if row else ""

    def unit(self, column: int) -> str:
        return " ".join(cell_text(row[column]) for row in self.labels[self.ids is None :])

    def of_axis(self, column: int) -> str:
        """What is said above a column of wavelengths."""
        cells = [cell_text(row[column]) for row in self.rows]
        return " ".join(filter(names_axis, cells)) or self.name(column)

    def of_values(self, columns: list[int]) -> list[str]:
        return [f"{self.name(column)} {self.unit(column)}" for column in columns[:100]]

    def describing(self, columns: list[int]) -> list[Row]:
        rows = (row for row in self.rows if row not in self.labels)
        return [row for row in rows if any(cell_text(row[column]) for column in columns)]

    def name_the_sample(self) -> bool:
        return self.ids is not None and names_id(self.ids[self.axis])

    def _only_numbers(self, row: Row) -> bool:
        return all(map(looks_numeric, filter(cell_text, row.cells[self.axis + 1 :])))

    def _only_labels(self, row: Row) -> bool:
        corner = cell_text(row[self.axis])
        if corner.strip("-") and not names_axis(corner) and "unit" not in corner.casefold():
            return False
        texts = set(map(cell_text, row.cells)) - {"", corner}
        if any(text[-1].isdigit() and not names_axis(text) for text in texts):
            return False  # Abs 1 and Abs 2 are names
        return all(
            is_bare_label(text) or _BRACKETED.fullmatch(text) or role_of(text) != Role.SAMPLE
            for text in texts
        )


def titles_above(grid: Grid, above: list[Row], axis: int, width: int) -> Titles:
    """The rows just above the numbers that name or describe the columns."""
    for row in reversed(above) if grid.separator == " " else ():
        headings = _HEADING.findall(" ".join(map(cell_text, row.cells)))
        if len(headings) == width and names_axis(headings[axis]):
            # The headings may have spaces in them, or be listed some way above the numbers.
            adjacent = row is above[-1]
            if row.width != width if adjacent else role_of(headings[-1]) != Role.SAMPLE:
                return Titles([Row(row.number, headings)], axis)
    if above and names_axis(above[-1][axis]) and 1 < above[-1].width < width and not axis:
        raise ValueError(
            f"{grid.place(above[-1].number)} names {above[-1].width} columns, but the lines below "
            f"have {width}. Name them all, or use semicolons between cells with decimal commas."
        )
    titles: list[Row] = []
    beside = range(axis + 1, width) or range(axis)
    for row in reversed(above):
        if row.width == width - 1 and not titles and len(row.cells) < width and width > 3:
            row = Row(row.number, ["", *row.cells])  # R leaves the corner out
        if titles and width % 2 == 0 and not any(map(cell_text, row.cells[1::2])):
            row = _over_pairs(row, titles[0], width)
        filled = sum(bool(cell_text(row[column])) for column in beside)
        if row.width > width or 2 * filled <= len(beside):
            # A setting may be empty, with others above it.
            if row.width == 1 and len(row.cells) == width > 3 and titles:
                continue
            break
        titles.insert(0, row)
        if len(beside) == 1 and names_axis(row[axis]):
            break
    return Titles(titles, axis)


def _over_pairs(row: Row, below: Row, width: int) -> Row:
    """Where columns come in x, y pairs, each id stands over its x. Move it over its y."""
    if width < 4 or not all(names_axis(below[c]) and cell_text(row[c]) for c in range(0, width, 2)):
        return row
    return Row(row.number, ["id", *(row[column - column % 2] for column in range(1, width))])
