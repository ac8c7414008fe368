"""PerkinElmer .sp files: a title, then blocks that each begin with their code and size."""

import struct
from pathlib import Path

import numpy as np

from bayescal.io.labels import described_by
from bayescal.io.options import Options, reading
from bayescal.io.scans import Scans

_TITLE = 44
_DATA_SET, _RANGE, _X_LABEL, _Y_LABEL, _VALUES = 120, 35698, 35703, 35704, 35708


def read_sp(path: Path, options: Options) -> Scans:
    with reading(path, "a PerkinElmer .sp file"):
        data, at, blocks = path.read_bytes(), _TITLE, dict[int, bytes]()
        while at + 6 <= len(data):
            code, size = struct.unpack_from("<HI", data, at)
            # The data set holds the other blocks. Each of those begins with the code of its type.
            size = 0 if code == _DATA_SET else size
            blocks.setdefault(code, data[at + 8 : at + 6 + size])
            at += 6 + size
        if _VALUES not in blocks:
            raise EOFError("it ends before its spectrum")
        (size,) = struct.unpack_from("<I", blocks[_VALUES])
        values = np.frombuffer(blocks[_VALUES], "<f8", size // 8, 4)
        first, last = struct.unpack_from("<2d", blocks[_RANGE])
    x, y = (blocks.get(code, b"")[2:].decode("latin-1") for code in (_X_LABEL, _Y_LABEL))
    return Scans(values, np.linspace(first, last, len(values)), **described_by([x], [y]))
