"""BUCHI ProxiMate tables, whose rows state their axis as polynomials in the pixel number."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.io.numbers import cell_text
from bayescal.io.options import reading
from bayescal.io.scans import Scans

_STATED = "#X1", "#X2", "#X3"  # first pixels, last pixels, coefficients from the highest power


def with_stated_axis(where: str, blocks: Iterable[Scans]) -> Iterator[Scans]:
    """The blocks, on the axis of their first row if their columns state one."""
    axis = None
    for scans in blocks:
        titles = {name.upper(): name for name in scans.columns}
        if not titles.keys() >= set(_STATED):
            yield scans
            continue
        stated = list(
            zip(*(map(cell_text, scans.columns.pop(titles[c])) for c in _STATED), strict=True)
        )
        with reading(where, "a BUCHI ProxiMate table"):
            axes = {
                row: _axis(row, len(scans.wavelength)) for row in dict.fromkeys(stated) if all(row)
            }
            axis = next(iter(axes.values())) if axis is None else axis
        moved = [i for i, row in enumerate(stated) if not np.array_equal(axes.get(row, axis), axis)]
        values = scans.values[:, np.argsort(scans.wavelength)]
        for row in moved:
            values[row] = np.interp(axis, axes[stated[row]], values[row])
        if moved:
            warnings.warn(
                f"Some rows of {where} state another axis than its first, as other instruments "
                "do. Their spectra were interpolated onto the first row's axis.",
                stacklevel=2,
            )
        names = list(scans.columns)
        if {"Reference", "Begin"} <= set(names):
            # The constituents stand between these, and hold 0 where they were not measured.
            for name in names[names.index("Reference") + 1 : names.index("Begin")]:
                cells = scans.columns[name]
                scans.columns[name] = ["" if scans.notation.parse(c) == 0 else c for c in cells]
        yield replace(scans, values=values, wavelength=axis, units="nm")


def _axis(stated: tuple[str, ...], size: int) -> Floats:
    """The wavelengths of each detector in turn: the visible one, if there is one, then the NIR."""
    parts = []
    detectors = (re.split("[:,|]", text) for text in stated)
    for first, last, polynomial in zip(*detectors, strict=True):
        coefficients = [float(text) for text in polynomial.split(";")]
        # The NIR detector, and an axis that was resampled, count their pixels from one.
        from_one = len(coefficients) == 6 or (len(coefficients) == 3 and not coefficients[0])
        parts.append(np.polyval(coefficients, np.arange(float(first), float(last) + 1) + from_one))
    if len(parts) == 2 and sum(map(len, parts)) > size:
        parts[0] = parts[0][::3]  # only every third visible pixel may be saved
    if sum(map(len, parts)) != size:
        raise ValueError(f"its columns #X1 and #X2 do not give its {size} channels")
    return np.concatenate(parts)
