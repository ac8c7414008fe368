"""Text files and workbook sheets as rows of cells."""

from __future__ import annotations

import bz2
import csv
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from bayescal.io import limits
from bayescal.io.numbers import Cell, Notation, cell_text, looks_numeric
from bayescal.io.options import SEPARATORS, NoSpectraError, Options, reading

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, csv.Error)
# Numbers give a detector nothing to tell one Windows code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
_ENCODING_SAMPLE_BYTES = 16 * limits.MIB
_SEPARATORS = "".join(SEPARATORS.values())
_ONE_COLUMN = "\x1f"
_PADDING = re.compile(r" +(?=[,;\t| ])|(?<=[,;\t|]) +")
_HEAD_ROWS, _HEAD_CELLS, _HEAD_FULL_ROWS = 400, 20_000, 12


class Row:
    """A line of text, which is split only when its cells are needed, or a sheet's row."""

    __slots__ = ("number", "text", "separator", "_cells", "_width")

    def __init__(self, number: int, content: str | list[Cell], separator: str = "") -> None:
        self.number, self.separator = number, separator
        self.text = content if isinstance(content, str) else ""
        self._cells = None if isinstance(content, str) else content
        self._width = -1

    @property
    def cells(self) -> list[Cell]:
        if self._cells is None:
            plain = '"' not in self.text and self.separator != " "
            cells = (
                self.text.rstrip("\n").split(self.separator)
                if plain
                else _split(iter([self.text]), self.separator)
            )
            self._cells = cast(list[Cell], cells)
        return self._cells

    def __getitem__(self, column: int) -> Cell:
        cells = self._cells or self.cells
        return cells[column] if column < len(cells) else ""

    @property
    def width(self) -> int:
        """The number of cells up to the last that holds something."""
        if self._width < 0:
            cells = self.cells
            self._width = len(cells)
            while self._width and not cell_text(cells[self._width - 1]):
                self._width -= 1
        return self._width

    def label(self) -> str:
        """The first cell that holds something, found without splitting a long line."""
        if self._cells is None:
            start = self.text[:200].lstrip(f'{self.separator}" ')
            return start.partition(self.separator)[0].strip('" \n')
        return next(filter(None, map(cell_text, self._cells)), "")

    def __str__(self) -> str:
        return " ".join(filter(None, map(cell_text, self.cells[:20])))[:60]


@dataclass
class Grid:
    """The rows of a table that hold something: the first in ``head``, the others still to read."""

    name: str
    head: list[Row]
    rest: Iterator[Row]
    notation: Notation
    separator: str = ""
    transposed: bool = False
    caption: str = ""

    def place(self, row: int, column: int | None = None) -> str:
        """Where a cell is in the user's file."""
        across, down = "line" if self.separator else "row", "column"
        if self.transposed:
            across, down = down, across
        return f"{self.name}, {across} {row}" + ("" if column is None else f", {down} {column}")

    def ragged(self, row: Row, expected: int) -> ValueError:
        """The error for a row with too few or too many cells."""
        found = len(row.cells) if len(row.cells) < expected else row.width
        cause = "The file may be truncated" if found < expected else "A cell may hold a separator"
        return ValueError(
            f"{self.place(row.number)} ({cell_text(row[0])[:40]!r}) has {found} cells where "
            f"{expected} were expected. {cause}. Correct or remove that row."
        )


def text_grid(path: Path, options: Options) -> Grid:
    """The rows of a text file, which may be compressed."""
    lines = _lines(path, options.encoding)
    first = _take_head(lines, lambda line: len(line) // 8)
    separator = SEPARATORS.get(options.separator or "") or _detect_separator(path, first)
    return _grid(str(path), _records(path, chain(first, lines), separator), options, separator)


def _detect_separator(path: Path, lines: list[str]) -> str:
    from clevercsv import Detector

    dialect = Detector().detect(_central_lines(lines), delimiters=_SEPARATORS, method="consistency")
    if dialect is None:
        raise NoSpectraError(
            f"It is not clear what separates the cells of {path}. If it is a table, say which of "
            f"{', '.join(SEPARATORS)} with separator= (--separator)."
        )
    return dialect.delimiter or _ONE_COLUMN


def sheet_grids(path: Path, options: Options) -> dict[str, Callable[[], Grid]]:
    """For each visible sheet of a workbook, by name, a function that gives its rows."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if zipfile.is_zipfile(path):
        with reading(path, "a workbook"), zipfile.ZipFile(path) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
            parts = archive.namelist()
        if not any(part.startswith("xl/") or part == "content.xml" for part in parts):
            raise NoSpectraError(f"{path} is a zip archive, not a workbook. Unpack it first.")
        limits.check_expansion(path, expanded, limits.MAX_WORKBOOK_BYTES)
    with reading(path, "an Excel workbook"), path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)

    def load(name: str) -> Grid:
        with reading(path, f"an Excel workbook, at sheet {name!r}"):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            table: Any = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = (Row(number, _sheet_cells(cells)) for number, cells in enumerate(table, 1))
        return _grid(f"{path}, sheet {name!r}", (row for row in rows if row.width), options)

    return {
        sheet.name: partial(load, sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (sheet.visible == SheetVisibleEnum.Visible or sheet.name == options.sheet)
    }


def _sheet_cells(cells: list[Any]) -> list[Cell]:
    # An error such as #DIV/0! carries its text as its value.
    return [cell if type(cell) is float else str(getattr(cell, "value", cell)) for cell in cells]


def _grid(name: str, rows: Iterator[Row], options: Options, separator: str = "") -> Grid:
    head = _take_head(rows, lambda row: len(row.cells))
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    some = (row.cells[:: len(row.cells) // 100 + 1] for row in head[-_HEAD_FULL_ROWS:])
    numbers = list(filter(looks_numeric, chain.from_iterable(some)))
    commas = separator == ";" and any("," in str(cell) for cell in numbers)
    notation = Notation(options.decimal or ("," if commas else "."), options.decimal is not None)
    return Grid(name, head, rows, notation.judged_by(numbers), separator)


def _take_head[T](items: Iterator[T], size_of: Callable[[T], int]) -> list[T]:
    """Enough of a table to get past its titles and well into its numbers."""
    head, budget = [], _HEAD_CELLS
    for item in items:
        head.append(item)
        budget -= min(size_of(item), _HEAD_CELLS // _HEAD_FULL_ROWS)
        if budget < 0 or len(head) == _HEAD_ROWS:
            break
    return head


def _central_lines(lines: list[str]) -> str:
    """A few lines from the middle of the text, which is past the titles and short of any footer."""
    lines = [text for line in lines if (text := line.strip(f"\n{_SEPARATORS}"))] or [""]
    half, start = sum(map(len, lines)) // 2, 0
    while start < len(lines) - 1 and half >= len(lines[start]):
        half -= len(lines[start])
        start += 1
    count = 1 if len(lines[start]) > 400 else 5
    # Padding would count as evidence for the space.
    return "\n".join(_PADDING.sub("", line) for line in lines[start : start + count])


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    import chardet

    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rb") as file:
            sample = file.read(_ENCODING_SAMPLE_BYTES)
            while opener is not open and file.read(limits.MIB):
                limits.check_expansion(path, file.tell())
        if not sample:
            raise ValueError(f"{path} is empty. Export it again.")
        encoding = (
            encoding
            or chardet.detect(
                sample, max_bytes=len(sample), include_encodings=_ENCODINGS, prefer_superset=True
            )["encoding"]
        )
        del sample
        if encoding is None:
            raise NoSpectraError(
                f"{path} is neither text nor an instrument format that bayescal knows. "
                "Export the spectra as CSV, JCAMP-DX or SPC."
            )
        with opener(path, "rt", encoding=encoding) as file:
            while line := file.readline(limits.MAX_LINE_CHARACTERS):
                if len(line) == limits.MAX_LINE_CHARACTERS:
                    raise ValueError(
                        f"{path} has a line longer than the limit of {len(line):,} characters. "
                        "Save one spectrum on each line."
                    )
                yield line
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be decoded as {encoding}. Save it as UTF-8, or name its encoding "
            "with encoding= (--encoding), such as cp1252."
        ) from error
    except _DAMAGED as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def _records(path: Path, lines: Iterator[str], separator: str) -> Iterator[Row]:
    """The lines that hold something, joined where a quoted cell runs on to the next."""
    number, blank = 1, f' \t\n"\x1a{separator}'
    for line in lines:
        parts = [line]
        if '"' in line and line.count('"') % 2:
            try:
                _split(chain([line], _copied(lines, parts)), separator, strict=True)
            except csv.Error as error:
                raise ValueError(
                    f"{path}, line {number}: a quotation mark is not closed, so the file is "
                    "truncated or a cell is mistyped. Correct that line."
                ) from error
        if line.lstrip(blank) or len(parts) > 1:
            yield Row(number, "".join(parts), separator)
        number += len(parts)


def _copied(lines: Iterator[str], copies: list[str]) -> Iterator[str]:
    for line in lines:
        copies.append(line)
        yield line


def _split(lines: Iterator[str], separator: str, strict: bool = False) -> list[str]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), [])
