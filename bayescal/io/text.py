"""A text file, which may be compressed, as stretches of lines with a known separator."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from bayescal.io import limits
from bayescal.io.options import SEPARATORS, NoSpectraError, Options
from bayescal.io.rows import Stretch, take_head

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile)
# Numbers give a detector nothing to tell one Windows code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")
_ENCODING_SAMPLE_BYTES = 16 * limits.MIB
_SEPARATORS = "".join(SEPARATORS.values())
_ONE_COLUMN = "\x1f"
_PADDING = re.compile(r" +(?=[,;\t| ])|(?<=[,;\t|]) +")
_STRETCH_CHARACTERS = limits.MIB
_MOST_LINES_IN_A_CELL = 100


def stretches(path: Path, options: Options) -> Iterator[Stretch]:
    """The file's head, which shows its layout, and then the rest."""
    texts = _texts(path, options.encoding)
    head = next(texts)
    separator = SEPARATORS.get(options.separator or "") or _detect_separator(path, head.split("\n"))
    number = 1
    for text in chain([head], texts):
        data = text.encode()
        n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n"))) + 1
        yield Stretch(str(path), number, n_lines, data, separator)
        number += n_lines


def _detect_separator(path: Path, lines: list[str]) -> str:
    from clevercsv import Detector

    dialect = Detector().detect(_central_lines(lines), delimiters=_SEPARATORS, method="consistency")
    if dialect is None:
        raise NoSpectraError(
            f"It is not clear what separates the cells of {path}. If it is a table, say which of "
            f"{', '.join(SEPARATORS)} with separator= (--separator)."
        )
    return dialect.delimiter or _ONE_COLUMN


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


def _texts(path: Path, encoding: str | None) -> Iterator[str]:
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
            lines = _lines(path, file)
            yield _with_quotes_closed("".join(take_head(lines, lambda line: len(line) // 8)), lines)
            while text := file.read(_STRETCH_CHARACTERS):
                yield _with_quotes_closed(text + next(lines, ""), lines)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} cannot be decoded as {encoding}. Save it as UTF-8, or name its encoding "
            "with encoding= (--encoding), such as cp1252."
        ) from error
    except _DAMAGED as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


def _lines(path: Path, file: IO[str]) -> Iterator[str]:
    while line := file.readline(limits.MAX_LINE_CHARACTERS):
        if len(line) == limits.MAX_LINE_CHARACTERS:
            raise ValueError(
                f"{path} has a line longer than the limit of {len(line):,} characters. "
                "Save one spectrum on each line."
            )
        yield line


def _with_quotes_closed(text: str, lines: Iterator[str]) -> str:
    """The text, with the further lines that its last quoted cell runs on to."""
    parts = [text]
    if '"' in text and text.count('"') % 2:
        for line in islice(lines, _MOST_LINES_IN_A_CELL):
            parts.append(line)
            if line.count('"') % 2:
                break
    return "".join(parts)
