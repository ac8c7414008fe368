"""Read the next file of x, y lines in a folder as the one before it was read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bayescal.io.numbers import without_deleted
from bayescal.io.scans import Scans, XYLines
from bayescal.io.tables.text import parse_regular

_MOST_BYTES = 1 << 20


class Precedent:
    """A file that was understood, which spares working out the layout of each of its kind.

    Another file is of its kind if the lines around its numbers differ only in their digits, and
    every line between them is regular and has the same wavelength.
    """

    def __init__(self, path: Path, scans: Scans, lines: XYLines) -> None:
        self.suffix, self.scans, self.lines = path.suffix, replace(scans, columns={}), lines
        self.surroundings, self.table = self._parts(path)
        # Compressed or UTF-16 text, say, does not give the same spectrum by this short cut.
        if self.table is not None and not np.array_equal(self._values(self.table), scans.values[0]):
            self.table = None

    def read(self, path: Path) -> Scans | None:
        if self.table is None or path.suffix != self.suffix:
            return None
        surroundings, table = self._parts(path)
        if table is None or surroundings != self.surroundings:
            return None
        if not np.array_equal(table[self.lines.axis], self.table[self.lines.axis]):
            return None
        return replace(self.scans, values=self._values(table), ids=None, columns={})

    def _values(self, table: dict[int, np.ndarray]) -> np.ndarray:
        return without_deleted(table[self.lines.values])

    def _parts(self, path: Path) -> tuple[bytes, dict[int, np.ndarray] | None]:
        first, last, separator, width, *columns = self.lines
        with path.open("rb") as file:
            lines = file.read(_MOST_BYTES).removeprefix(b"\xef\xbb\xbf").split(b"\n")
        body = lines[first - 1 : last]
        # A last line that is shorter than the one before it, and has no end, may be cut.
        if len(lines) < last or (len(lines) == last and len(body[-1]) < len(body[-2].rstrip())):
            return b"", None
        around = b"\n".join([*lines[: first - 1], b"...", *lines[last:]])
        mark, columns = self.scans.notation.mark, sorted(columns)
        block = parse_regular(b"\n".join(body) + b"\n", separator, mark, width, columns)
        table = block and dict(zip(columns, block.values.T, strict=True))
        return around.translate(None, b"0123456789"), table
