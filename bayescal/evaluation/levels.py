"""The parts into which a column breaks results down."""

import numpy as np
import pandas as pd

from bayescal.core.covariates import as_labels
from bayescal.core.repeats import blank

#: A column of more different numbers than this is a measurement, and is taken in quarters.
_MOST_LEVELS = 12


def levels_of(column: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of each of a column's values, in the values' order."""
    empty = blank(column)
    values = pd.Series(column[~empty]).infer_objects()
    if values.dtype.kind in "iufM" and values.nunique() > _MOST_LEVELS:
        codes = pd.qcut(values, 4, labels=False, duplicates="drop").to_numpy()
        ends = values.groupby(codes).agg(["min", "max"]).to_numpy()
        form = "" if values.dtype.kind == "M" else "g"
        names = [f"{low:{form}} to {high:{form}}" for low, high in ends]
        codes = np.unique(codes, return_inverse=True)[1]
    else:
        codes, found = pd.factorize(
            values if values.dtype.kind in "biufM" else as_labels(values), sort=True
        )
        names = list(as_labels(found.astype(str) if values.dtype.kind == "M" else found))
    level = np.full(len(column), -1)
    level[~empty] = codes
    levels = {name: level == code for code, name in enumerate(names)}
    return levels | ({"(empty)": empty} if empty.any() else {})
