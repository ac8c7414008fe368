"""Text files as grids. pyarrow parses stretches of regular lines, and csv all the others."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from bayescal.io import limits
from bayescal.io.decoding import encoding_of, undecodable
from bayescal.io.numbers import looks_numeric
from bayescal.io.options import SEPARATORS, NoSpectraError, Options
from bayescal.io.tables.footers import could_be_summary
from bayescal.io.tables.grid import Block, Grid, Row, notation_of, take_head

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)
_ENCODING_SAMPLE_BYTES = 16 * limits.MIB
_FIRST_BYTES, _STRETCH_BYTES = 1 << 16, 4 * limits.MIB
_SEPARATOR_CHARACTERS = 100
_FOOTER_LINES = 8
_THREADS = min(os.cpu_count() or 1, 4)
_SPACED_NUMBERS = re.compile(r'((^|[\s"])[-+]?[\d.,]*\d(e[-+]\d+)?|\w *") +"? *[-+.]*\d', re.I)
_COMMA_BESIDE_A_NUMBER = re.compile(r'[\s"],|,[\s"-]|[.,]\d+,|,\d*\.')
_ONE_COLUMN = "\x1f"

type _Parsed = tuple[Block | None, bytes]


def text_grid(path: Path, options: Options) -> Grid:
    """The rows of a text file, which may be compressed."""
    texts = stretches(path, options.encoding)
    start = next(texts)
    separator = SEPARATORS.get(options.separator or "") or _separator_in(
        path, start.translate(None, b"\r\0").decode(errors="replace")
    )
    lines = _Lines(path, separator, chain([start], texts))
    head = take_head(row for row in iter(lines.next_row, None) if row.width)
    head = _uncommented(head, separator)
    notation = notation_of(head, options.decimal, separator)
    parse = partial(_parse, separator, notation.mark, len(head[-1].cells) if head else 0)
    return Grid(str(path), head, partial(lines.rest, parse), notation, separator)


def stretches(path: Path, encoding: str | None) -> Iterator[bytes]:
    """The text of a file as UTF-8, in stretches of whole lines."""
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rb") as file:
            sample = file.read(_ENCODING_SAMPLE_BYTES)
            if not sample.isascii():
                sample += file.readline(limits.MIB)  # so that it ends in a whole character
            while opener is not open and file.read(limits.MIB):
                limits.check_expansion(path, file.tell())
            if not sample:
                raise ValueError(f"{path} is empty. Export it again.")
            encoding = encoding or encoding_of(sample, path)
            ready = encoding in ("utf-8", "utf-8-sig") and b"\n" in sample
            del sample
            file.seek(0)
            source: IO[Any] = file if ready else io.TextIOWrapper(file, encoding)
            size = _FIRST_BYTES
            while text := source.read(size):
                text += limits.checked_line(path, source.readline(limits.MAX_LINE_CHARACTERS))
                data = text if ready else text.encode()
                yield data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")
                size = _STRETCH_BYTES
    except (UnicodeError, LookupError) as error:
        raise undecodable(path, encoding) from error
    except _DAMAGED as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def _uncommented(head: list[Row], separator: str) -> list[Row]:
    """The rows, without the ``#`` that ``numpy.savetxt`` puts before the lines of a header."""
    for index, row in enumerate(head[:-1]):
        first, following = str(row[0]), str(head[index + 1][0])
        if first == "#" and separator == " " and row.width > head[-1].width:
            head[index] = Row(row.number, row.cells[1:])
        elif first.startswith("# ") or (
            re.match(r"#\w", first) and looks_numeric(row[1]) and following[:1] != "#"
        ):
            head[index] = Row(row.number, [first[1:], *row.cells[1:]])
        elif not first.startswith("#"):
            break
    return head


def _separator_in(path: Path, text: str) -> str:
    """Judged in the middle of the text, which is past the titles and short of any footer."""
    start = text.rfind("\n", 0, len(text) // 2) + 1
    sample = text[start : text.find("\n", start + _SEPARATOR_CHARACTERS) + 1 or None]
    middle = sample[len(sample) // 2 :][:_SEPARATOR_CHARACTERS]
    if len(sample) > 10 * _SEPARATOR_CHARACTERS and '"' not in middle:
        sample = middle
    # Spaces also pad cells and commas also mark decimals, so neither is always a candidate.
    spaced = bool(_SPACED_NUMBERS.search(sample))
    commas = not spaced or bool(_COMMA_BESIDE_A_NUMBER.search(sample))
    candidates = [*";\t|", *" " * spaced, *"," * commas]
    present = [mark for mark in candidates if mark in sample]
    if len(present) == 1 and '"' not in sample and sample.count(*present) > 3 * sample.count("\n"):
        return present[0]
    from clevercsv import Detector  # which takes a fifth of a short command's time

    dialect = Detector().detect(sample, candidates, method="consistency")
    if dialect is None:
        raise NoSpectraError(
            f"It is not clear what separates the cells of {path}. If it is a table, say which of "
            f"{', '.join(SEPARATORS)} with separator= (--separator)."
        )
    return dialect.delimiter or _ONE_COLUMN


class _Lines:
    """The lines of a file that are still to read."""

    def __init__(self, path: Path, separator: str, texts: Iterator[bytes]) -> None:
        self.path, self.separator, self.texts = path, separator, texts
        self.waiting: deque[str] = deque()
        self.number = 0

    def next_row(self) -> Row | None:
        """The next row, which has several lines if a quoted cell runs on."""
        taken: list[str] = []
        read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True)
        try:
            cells = next(read(self._lines(taken)), None)
            if len(taken) > 1:
                list(read(taken, strict=True))
        except csv.Error as error:
            raise ValueError(
                f"{self.path}, line {self.number + 1}: a quotation mark is not closed, so the file "
                "is truncated or a cell is mistyped. Correct that line."
            ) from error
        if cells is None:
            return None
        self.number += len(taken)
        return Row(self.number - len(taken) + 1, cells, not taken[-1].endswith(("\n", '"', " ")))

    def _lines(self, taken: list[str]) -> Iterator[str]:
        while self.waiting or self._wait_for(next(self.texts, b"")):
            line = self.waiting.popleft()
            if self.separator == " ":
                line = line.replace("\t", " ").strip() + "\n" * line[-1].isspace()
            taken.append(line)
            yield line
        taken.append("")

    def _wait_for(self, data: bytes) -> bool:
        try:
            self.waiting.extend(io.StringIO(data.decode(), newline=None))
        except UnicodeError as error:
            raise undecodable(self.path, "utf-8") from error
        return bool(data)

    def rest(
        self, parse: Callable[[list[int], bytes], _Parsed], numeric: list[int]
    ) -> Iterator[Row | Block]:
        texts = chain(["".join(self.waiting).encode() + next(self.texts, b"")], self.texts)
        results = _ahead(partial(parse, numeric), texts)
        self.waiting.clear()
        self.texts = (text for text, _ in results)
        for _, (block, remainder) in results:
            if block:
                first, self.number = self.number + 1, self.number + len(block.values)
                yield block._replace(lines=range(first, self.number + 1))
            self._wait_for(remainder)
            while self.waiting:
                if (row := self.next_row()) and row.width:
                    yield row


def parse_regular(
    data: bytes | memoryview, separator: str, mark: str | None, width: int, numeric: list[int]
) -> Block | None:
    """These lines, if each has ``width`` cells and numbers in the ``numeric`` columns."""
    import pyarrow as pa
    from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

    if separator == " " and b'"' not in (data := bytes(data)):
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    names, texts = list(map(str, range(width))), sorted(set(range(width)) - set(numeric))
    types = dict.fromkeys(names, pa.float64()) | {names[c]: pa.string() for c in texts}
    try:
        table = read_csv(
            pa.py_buffer(data),
            ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            ParseOptions(delimiter=separator, ignore_empty_lines=False),
            ConvertOptions(column_types=types, null_values=[], decimal_point=mark),
        )
    except pa.ArrowInvalid:
        return None
    cells = {column: table[column].to_pylist() for column in texts}
    # A quoted cell may have run on past its line, or kept its quotes behind a space.
    if any(re.search(r'\n|\0 +"', "\0" + "\0".join(column)) for column in cells.values()):
        return None
    values = table.select(numeric).to_batches()[0].to_tensor(row_major=False)
    return Block(np.asarray(values), cells, ())


def _parse(
    separator: str, mark: str | None, width: int, numeric: list[int], data: bytes
) -> _Parsed:
    """A stretch's regular lines, and the last, which may be totals or a footer, still as text."""
    end = data.rfind(b"\n", 0, -1)
    last = data[end + 1 :]
    label = last[:40].decode(errors="ignore").strip(f' "{separator}').partition(separator)[0]
    if 2 * len(last) < data.find(b"\n") or could_be_summary(label.strip(' "')):
        for _ in range(_FOOTER_LINES):
            end = data.rfind(b"\n", 0, max(end, 0))
    if not numeric or numeric[-1] >= width or end < 0:
        return None, data
    block = parse_regular(memoryview(data)[: end + 1], separator, mark, width, numeric)
    return block, data[end + 1 :] if block else data


def _ahead[T](parse: Callable[[bytes], T], texts: Iterator[bytes]) -> Iterator[tuple[bytes, T]]:
    """Each text, and what ``parse`` made of it on another core while the next were being read."""
    first = list(islice(texts, 2))
    if len(first) == 1:
        yield first[0], parse(first[0])
        return
    waiting: deque[tuple[bytes, Future[T]]] = deque()
    with ThreadPoolExecutor(_THREADS) as threads:
        for text in chain(first, texts):
            waiting.append((text, threads.submit(parse, text)))
            if len(waiting) > _THREADS:
                text, work = waiting.popleft()
                yield text, work.result()
        yield from ((text, work.result()) for text, work in waiting)
