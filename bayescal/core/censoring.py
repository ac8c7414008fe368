"""References that a laboratory reports only as below or above a limit, such as ``<0.1``."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayescal.core.spectra import Floats

#: For each reference: -1 if the truth is below it, 0 if it is exact, +1 if the truth is above it.
Censoring = NDArray[np.int8]

_SIDES = {"<": -1, "≤": -1, ">": 1, "≥": 1}
# "<1,000" could be one or a thousand, so it stays unread.
_DECIMAL_COMMA = r"^(-?0|-?\d+(?=,(?!\d{3}$))),(\d+)$"


def parse_censored(values: np.ndarray) -> tuple[Floats, Censoring]:
    """Each value or limit, NaN where it is neither, and the side on which the truth lies."""
    sides = np.zeros(len(values), dtype=np.int8)
    if values.dtype.kind in "biuf":
        return values.astype(float), sides
    numbers = np.array(pd.to_numeric(values.astype(object), errors="coerce"), dtype=float)
    rows = np.flatnonzero(np.isnan(numbers))
    parts = pd.Series(values[rows].astype(str), dtype=str).str.extract(
        r"^\s*([<≤>≥])=?\s*(\S+)\s*$"
    )
    limits = parts[1].str.replace(_DECIMAL_COMMA, r"\1.\2", regex=True)
    numbers[rows] = pd.to_numeric(limits, errors="coerce")
    sides[rows] = np.where(np.isnan(numbers[rows]), 0, parts[0].map(_SIDES).fillna(0))
    return numbers, sides


def as_reported(references: Floats, censoring: Censoring | None) -> np.ndarray:
    """The inverse of :func:`parse_censored`: numbers, with text such as ``"<0.1"`` for limits."""
    if censoring is None or not censoring.any():
        return references
    reported = references.astype(object)
    for row in np.flatnonzero(censoring):
        reported[row] = f"{'<' if censoring[row] < 0 else '>'}{float(references[row])!r}"
    return reported
