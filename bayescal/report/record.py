"""What the pages share: which model they are about, and their tables of samples."""

from collections.abc import Mapping
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.results import table
from bayescal.core.spectra import SAMPLE

_IN_REFERENCE_UNITS = ("reference", "estimate", "sd", "lower", "upper", "error")


def when(stamp: str | None = None) -> str:
    """An ISO time, or else the present, as a reader would write it."""
    moment = datetime.fromisoformat(stamp) if stamp else datetime.now(UTC)
    return f"{moment:%Y-%m-%d %H:%M} UTC" if moment.tzinfo else f"{moment:%Y-%m-%d}"


def subtitle(result: xr.DataTree) -> str:
    return f"From {result.attrs['source']}." if "source" in result.attrs else ""


def model_entries(result: xr.DataTree) -> dict[str, object]:
    """For :meth:`Page.record`: the model that a result is about. Older results say less."""
    record = result.attrs
    return {
        "Model": record.get("model"),
        "Model fingerprint": record.get("model_fingerprint"),
        "Model made": record.get("model_created") and when(record["model_created"]),
        "Made from model": record.get("model_parent"),
        "Data digest (SHA-256)": record.get("data_digest"),
        "Software": record.get("bayescal_version") and f"bayescal {record['bayescal_version']}",
        "Report written": when(),
    }


def sample_table(rows: xr.Dataset, titles: Mapping[str, str]) -> pd.DataFrame:
    """Those of the titled columns that ``rows`` has, as text."""
    # Enough decimals to show the uncertainty, however large the values themselves are.
    decimals = int(np.clip(1 - np.floor(np.log10(float(rows.sd.median()))), 0, 12))
    rows = rows.reset_coords()
    columns = {}
    for name in [name for name in titles if name in rows]:
        form = f"z.{decimals if name in _IN_REFERENCE_UNITS else 2}f"
        columns[name] = rows[name].assign_attrs(long_name=titles[name], format=form)
    frame = table(xr.Dataset(columns)).rename(columns={SAMPLE: "Sample"})
    if "reported" in rows:
        limits = [isinstance(value, str) for value in rows.reported.values]
        frame.iloc[limits, list(columns).index("reference") + 1] = rows.reported.values[limits]
    return frame


def remarks(rows: xr.Dataset, kinds: Mapping[str, xr.DataArray]) -> xr.Dataset:
    """With a ``remark`` for each row, of the kinds whose mask holds and any flag's reason."""
    words = [np.where(mask, kind, "") for kind, mask in kinds.items()]
    if "reason" in rows:
        words.append(np.array([why and f"flagged: {why}" for why in rows.reason.values]))
    joined = ["; ".join(filter(None, row)) for row in zip(*words, strict=True)]
    return rows.assign(remark=(SAMPLE, np.array(joined, dtype=object)))
