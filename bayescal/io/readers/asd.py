"""ASD files of every version: a header, the spectrum, and from version 2 its white reference."""

import struct
from pathlib import Path

import numpy as np

from bayescal.io.options import Options, reading
from bayescal.io.scans import Scans

_HEADER, _REFERENCE_HEADER = 484, 20
_NUMBERS = {0: "<f4", 1: "<i4", 2: "<f8"}
_RAW = 0
_RATIOS = {_RAW: "reflectance", 1: "reflectance", 6: "transmittance", 8: "absorbance"}
_FEWEST_COUNTS = 100


def read_asd(path: Path, options: Options) -> Scans:
    with reading(path, "an ASD file"):
        data = path.read_bytes()
        kind, first, step, number, size = struct.unpack_from("<B4x2fB4xH", data, 186)
        values = np.frombuffer(data, _NUMBERS[number], size, _HEADER)
        white, end = np.zeros(size), _HEADER + values.nbytes
        if data[:3] in (b"as6", b"as7", b"as8") or len(data) >= end + values.nbytes:
            (description,) = struct.unpack_from("<H", data, end + _REFERENCE_HEADER - 2)
            white = np.frombuffer(data, values.dtype, size, end + _REFERENCE_HEADER + description)
        # The header holds 1.4 nm in single precision, which is 1.39999998.
        axis = float(str(np.float32(first))) + float(str(np.float32(step))) * np.arange(size)
    quantity = _RATIOS.get(kind, "intensity")
    # Files that hold a white reference store counts, whatever they call them.
    if kind in _RATIOS and np.isfinite(white).all() and white.any():
        values = np.divide(values, white, out=np.full(size, np.nan), where=white != 0)
        if quantity == "absorbance":
            values = -np.log10(values, out=np.full(size, np.nan), where=values > 0)
    elif kind == _RAW or np.median(values) > _FEWEST_COUNTS:
        quantity = "intensity"
    return Scans(values, axis, units="nm", quantity=quantity, percent=False)
