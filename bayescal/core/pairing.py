"""Pair labelled values with the rows of a table of spectra."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def order_by_label(own: pd.Index, ids: pd.Index, typed: pd.Index) -> NDArray[np.intp] | None:
    """Where in ``own`` each row's label is, -1 if nowhere, or None if the order is the same.

    ``ids`` are the rows' unique labels, and ``typed`` are those as typed, which may repeat.
    """
    if own.equals(ids) or own.equals(typed):
        return None
    own, ids, typed = _comparable(own, ids, typed)
    if own.equals(typed):
        return None
    if own.is_unique:
        order = own.get_indexer(ids)
        return np.where(order < 0, own.get_indexer(typed), order)
    # The second value of a label goes with its second row.
    return _numbered(own).get_indexer(_numbered(typed))


def _comparable(own: pd.Index, ids: pd.Index, typed: pd.Index) -> list[pd.Index]:
    """As numbers if one side's are, so that ``7`` finds ``"007"``, and otherwise as text."""
    if pd.api.types.is_numeric_dtype(own) == pd.api.types.is_numeric_dtype(typed):
        return [own, ids, typed]
    converted = []
    for labels in (own, ids, typed):
        numbers = pd.to_numeric(labels, errors="coerce")
        converted.append(pd.Index(np.where(pd.isna(numbers), labels.astype(object), numbers)))
    return converted


def _numbered(labels: pd.Index) -> pd.MultiIndex:
    codes = pd.Series(pd.factorize(labels)[0])
    return pd.MultiIndex.from_arrays([labels, codes.groupby(codes).cumcount()])


def is_row_count(labels: pd.Index) -> bool:
    """Whether labels are only 0, 1, 2, ..., which pandas gives to values that have none."""
    return labels.name is None and labels.equals(pd.RangeIndex(len(labels)))


def are_row_numbers(own: pd.Index, typed: pd.Index, order: NDArray[np.intp]) -> bool:
    """Whether an integer index is what is left of another table's row numbers, and no id."""
    if own.name is not None or not pd.api.types.is_integer_dtype(own) or len(own) != len(typed):
        return False
    shifts = np.asarray(pd.to_numeric(typed, errors="coerce"), dtype=float) - own.to_numpy(float)
    return bool(np.mean(order >= 0) < 0.5 or np.ptp(shifts) == 0)
