"""Thermo Galactic (GRAMS) SPC files, with the new header or the old one of LabCalc."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.io.options import Options, reading
from bayescal.io.roles import one_kind
from bayescal.io.scans import Scans

_UNITS = {1: "cm-1", 2: "um", 3: "nm", 13: "cm-1"}
_QUANTITIES = {2: "absorbance", 10: "absorbance", 3: "kubelka-munk", 128: "transmittance"}
_QUANTITIES |= {129: "reflectance"} | dict.fromkeys([4, 5, 12, 13, 14], "intensity")
_SHORT_VALUES, _SEVERAL, _OWN_AXES, _LISTED_AXIS = 0x01, 0x04, 0x40, 0x80
_BIG_ENDIAN, _OLD = 0x4C, 0x4D
_FLOATS = -128  # in place of an exponent
_HEADER, _OLD_HEADER, _SUBHEADER = 512, 224, 32


def read_spc(path: Path, options: Options) -> Scans:
    with reading(path, "an SPC file"):
        parts = list(_subfiles(path.read_bytes()))
    return one_kind(path, parts, options.block)


def _subfiles(data: bytes) -> Iterator[Scans]:
    flags, version = data[:2]
    order, old = ">" if version == _BIG_ENDIAN else "<", version == _OLD
    if old:
        exponent, points, first, last, x_type, y_type = struct.unpack_from("<h3f2B", data, 2)
        points, at = int(points), _OLD_HEADER
        count = -((at - len(data)) // (_SUBHEADER + points * (2 if flags & _SHORT_VALUES else 4)))
    else:
        fields = struct.unpack_from(f"{order}bI2dI2B", data, 3)
        (exponent, points, first, last, count, x_type, y_type), at = fields, _HEADER

    def take(kind: str, size: int) -> np.ndarray:
        nonlocal at
        values = np.frombuffer(data, order + kind, size, at)
        at += values.nbytes
        return values

    def scaled(size: int, power: int) -> Floats:
        if power == _FLOATS:
            return take("f4", size)
        if flags & _SHORT_VALUES:
            return take("i2", size) * 2.0 ** (power - 16)
        if old:  # the high half of each value comes first
            return take("u2", 2 * size).reshape(-1, 2)[:, ::-1].ravel().view("<i4") * 2.0 ** (
                power - 32
            )
        return take("i4", size) * 2.0 ** (power - 32)

    axis = take("f4", points) if flags & _LISTED_AXIS and not flags & _OWN_AXES else None
    for _ in range(1 if old and not flags & _SEVERAL else max(count, 1)):
        own_exponent, own_points = struct.unpack_from(f"{order}xb14xI", data, at)
        at += _SUBHEADER
        if flags & _OWN_AXES:
            axis = take("f4", points := own_points)
        # Only where there are several subfiles does each have an exponent of its own.
        power = own_exponent if flags & _SEVERAL else exponent
        y = scaled(points, _FLOATS if _FLOATS in (exponent, own_exponent) else power)
        x = np.linspace(first, last, points) if axis is None else axis
        yield Scans(y, x, units=_UNITS.get(x_type), quantity=_QUANTITIES.get(y_type))
