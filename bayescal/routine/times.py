"""Times of measurement, from numbers or from dates as people write them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.repeats import blank
from bayescal.core.spectra import SAMPLE, per_row

_YEAR_LAST = r"^(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?!\d)(.*)$"


def times_of(time: Any, labels: xr.Dataset, dayfirst: bool | None) -> np.ndarray:
    """A number or a date for each row."""
    given = per_row(time, labels, "time")
    times = given if given.dtype.kind in "iufM" else _parsed(given, dayfirst)
    if (bad := pd.isna(times)).any():
        raise ValueError(
            f"The time of sample {str(labels[SAMPLE].values[bad][0])!r} is {str(given[bad][0])!r}. "
            "Give every row a number, or a date such as 2024-03-25 or 25/03/2024."
        )
    return times


def _parsed(given: np.ndarray, dayfirst: bool | None) -> np.ndarray:
    text = pd.Series(np.where(blank(given), "", given.astype(str)), dtype=str).str.strip()
    numbers = pd.to_numeric(text, errors="coerce")
    if numbers.notna().mean() > 0.5:
        return numbers.to_numpy(float)
    parts = text.str.extract(_YEAR_LAST).dropna()
    if len(parts):
        day, month = (0, 2) if _is_day_first(parts, text[parts.index], dayfirst) else (2, 0)
        year = parts[3].where(parts[3].str.len() == 4, "20" + parts[3])
        iso = year + "-" + parts[month].str.zfill(2) + "-" + parts[day].str.zfill(2) + parts[4]
        # Left to itself, pandas would exchange day and month wherever one order is impossible.
        text[parts.index] = iso.where(parts[month].astype(int) <= 12, "")
    dates = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return dates.dt.tz_localize(None).to_numpy()


def _is_day_first(parts: pd.DataFrame, text: pd.Series, dayfirst: bool | None) -> bool:
    first, second = parts[0].astype(int), parts[2].astype(int)
    if dayfirst is not None:
        return dayfirst
    if (parts[3].str.len() == 2).all() and parts[3].nunique() > first.nunique():
        raise ValueError(
            f"Dates such as {text.iloc[0]!r} may have the year first or last. Write the year with "
            "four digits, or say that it is last with dayfirst=True or False."
        )
    if (first > 12).any() and (second > 12).any():
        raise ValueError(
            f"The dates {text[first > 12].iloc[0]!r} and {text[second > 12].iloc[0]!r} have day "
            "and month in different orders. Write all the dates in one way."
        )
    if (second > 12).any():
        return False
    # Dates with full stops are written day first wherever they are used.
    if (first > 12).any() or (parts[1] == ".").all() or (first == second).all():
        return True
    raise ValueError(
        f"Dates such as {text[first != second].iloc[0]!r} may have the day or the month first. "
        "Say which, with dayfirst=True or False (--day-first or --month-first in a command)."
    )
