"""Refuse a whole table where only its spectra belong.

A model would take the ids and the laboratory values for channels, and seem to predict perfectly.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

#: Fewer columns may be features of the user's own, which need not be alike.
_FEWEST_CHANNELS = 12
_NUMBER = re.compile(r"\d+([.,]\d+)?")


def stray_headers(headers: Iterable[object]) -> list[object]:
    """The headers that are unlike a majority such as 1100, 1102, ... or X1100, X1102, ..."""
    return _strays(tuple(headers))


@lru_cache(maxsize=4)  # each block of a prediction has the same headers
def _strays(headers: tuple[object, ...]) -> list[object]:
    forms = [_NUMBER.sub("#", str(header).strip()) for header in headers]
    counts = Counter(form for form in forms if "#" in form)
    channels = {form for form, count in counts.items() if count >= _FEWEST_CHANNELS}
    strays = [header for header, form in zip(headers, forms, strict=True) if form not in channels]
    return strays if 2 * len(strays) < len(headers) else []


def require_no_stray_values(spectra: np.ndarray, references: np.ndarray) -> None:
    """Raise if a column of the spectra holds the references, or the first counts the rows."""
    known = np.flatnonzero(~np.isnan(references))
    if spectra.shape[1] < _FEWEST_CHANNELS or len(np.unique(references[known])) < 3:
        return
    telling = known[np.abs(references[known]).argmax()]
    strays = {
        column: "is the references themselves"
        for column in np.flatnonzero(spectra[telling] == references[telling])
        if np.array_equal(spectra[known, column], references[known])
    }
    if (np.diff(spectra[:, 0]) == 1).all() and (spectra[:, -1] % 1).any():
        strays.setdefault(np.intp(0), "only counts the rows")
    for column, what in strays.items():
        raise ValueError(
            f"Column {column + 1} of the spectra {what}. Give the model only the channels, or "
            "read the table with bc.read_spectra, which sets its other columns apart."
        )
