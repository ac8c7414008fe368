"""Write predictions and other tables as CSV, Excel or JSON."""

import gzip
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.files import PathLike, atomic_path
from bayescal.core.spectra import SAMPLE
from bayescal.io.columns import column_names
from bayescal.io.numbers import looks_numeric
from bayescal.io.paths import plain_name

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_EXCEL_ROWS = 1_048_576
#: Columns that say what made each row, and the attributes of a prediction that hold them.
_RECORD = {"model": "model_fingerprint", "bayescal_version": "bayescal_version"}
_IN_REFERENCE_UNITS = re.compile(r"(true_|scan_)?(estimate|sd|lower|upper)")


def write_predictions(predictions: xr.Dataset | Mapping[str, xr.Dataset], path: PathLike) -> None:
    """Write predictions as a table, in their order and with their ids.

    Parameters
    ----------
    predictions : xarray.Dataset, or dict of them
        The result of a model's ``predictive``. For several targets in one table, a dict from
        each target's name to its predictions of the same spectra.
    path : path
        A .csv, .tsv, .xlsx or .json file. It replaces only an earlier file of predictions, once
        the new one is complete. Text that a spreadsheet would run as a formula, such as the id
        ``=1+1``, is written as text.

    Examples
    --------
    >>> import tempfile, pandas as pd, bayescal as bc
    >>> X = bc.datasets.simulate(40, 30).spectra
    >>> predictions = bc.PLSR().fit(X[:30], "nitrogen").predictive(X[30:])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bc.write_predictions(predictions, f"{folder}/today.csv")
    ...     pd.read_csv(f"{folder}/today.csv").columns[:5].tolist()
    ['id', 'estimate', 'sd', 'lower', 'upper']
    """
    write_table(prediction_table(predictions), path)


def prediction_table(predictions: xr.Dataset | Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """One row for each spectrum: what identifies it, its predictions, and what made them."""
    results = {"": predictions} if isinstance(predictions, xr.Dataset) else predictions
    result = merge_targets({target: _with_record(each) for target, each in results.items()})
    has_ids = "id" in result.coords
    table = {"id": result["id" if has_ids else SAMPLE].values}
    texts = [name for name in column_names(result) if result[name].dtype.kind in "Oi"]
    # Row numbers alone would not tell a reader which sample is which.
    beside = ["file"] if "file" in texts else [] if has_ids else texts[:1]
    return pd.DataFrame(table | {name: result[name].values for name in (*beside, *result)})


def _with_record(result: xr.Dataset) -> xr.Dataset:
    if set(result.dims) != {SAMPLE}:
        raise ValueError(
            f"These predictions are a map over {tuple(result.dims)}, not a table of samples. "
            "Save them with their to_netcdf method."
        )
    record = {name: result.attrs[key] for name, key in _RECORD.items() if key in result.attrs}
    result = result.rename({name: f"{name}_input" for name in record if name in result.coords})
    size = result.sizes[SAMPLE]
    return result.assign({k: (SAMPLE, np.full(size, v, dtype=object)) for k, v in record.items()})


def rounded(result: xr.Dataset) -> xr.Dataset:
    """Without digits that mean nothing. A row's rounding does not depend on the other rows.

    Estimates and limits get the decimals that give their ``sd`` three figures, and any other
    number gets four figures, but no more than six decimals.
    """

    def to_figures(values: np.ndarray, of: np.ndarray, figures: int, most: int) -> np.ndarray:
        size = np.where(np.isfinite(of) & (of != 0), np.abs(of), 1e-300)
        scale = 10.0 ** np.clip(figures - 1 - np.floor(np.log10(size)), 0, most)
        return np.round(values * scale) / scale + 0.0

    changed = {}
    for name, variable in result.data_vars.items():
        if variable.dtype.kind == "f":
            like = (
                (result["sd"].values, 3, 20) if _IN_REFERENCE_UNITS.fullmatch(str(name)) else None
            )
            values = to_figures(variable.values, *(like or (variable.values, 4, 6)))
            changed[name] = variable.variable.copy(data=values)
    return result.assign(changed)


def merge_targets(predictions: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Predictions of several targets side by side, as ``fat_estimate``, ``protein_estimate``..."""
    if len(predictions) == 1:
        return next(iter(predictions.values()))
    renamed = [
        result.rename({name: f"{target}_{name}" for name in result})
        for target, result in predictions.items()
    ]
    merged = xr.merge(renamed, join="exact", compat="override", combine_attrs="drop_conflicts")
    for target, result in predictions.items():
        if fingerprint := result.attrs.get(_RECORD["model"]):
            merged.attrs[f"{target}_{_RECORD['model']}".replace("/", "_")] = fingerprint
    return merged


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike) -> None:
    """Write a table, or its blocks of rows as they come, without its index."""
    blocks = [table] if isinstance(table, pd.DataFrame) else table
    suffix = _table_suffix(path)
    with atomic_path(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(blocks, draft)
            return
        opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
        with opener(draft, "wt", encoding="utf-8", newline="") as file:
            if suffix == ".json":
                write_json(blocks, file)
            else:
                write_text(blocks, file, _SEPARATORS[suffix])


def _table_suffix(path: PathLike) -> str:
    """The format that a table's file name asks for."""
    name = Path(path)
    suffix = name.suffix.lower()
    if suffix == ".gz" and plain_name(name).suffix.lower() in _SEPARATORS:
        return plain_name(name).suffix.lower()
    if suffix not in (*_SEPARATORS, ".xlsx", ".json"):
        raise ValueError(
            f"Cannot write a table as {path}. End its name in .csv, .tsv or .xlsx, or in .json."
        )
    return suffix


def write_text(blocks: Iterable[pd.DataFrame], file: IO[str], separator: str = ",") -> None:
    for index, block in enumerate(_like_the_first(blocks)):
        safe = block.copy()
        for name, cells in block.select_dtypes(exclude=["number", "bool"]).items():
            if any(_not_a_formula(cell) is not cell for cell in cells.unique().tolist()):
                safe[name] = cells.map(_not_a_formula)
        # Python writes its own numbers faster than NumPy does, and a limit is the same in each row.
        for name, cells in block.select_dtypes("float64").items():
            same = len(cells) and cells.min(skipna=False) == cells.max()
            values = np.full(len(cells), str(cells.iloc[0]), object) if same else cells
            safe[name] = pd.Series(values, cells.index, dtype=object)
        safe.rename(columns=_not_a_formula).to_csv(
            file, sep=separator, index=False, header=index == 0, lineterminator="\n"
        )


def write_json(blocks: Iterable[pd.DataFrame], file: IO[str]) -> None:
    """A list of objects, one for each row."""
    opening = "["
    for block in _like_the_first(blocks):
        for row in records(block):
            file.write(f"{opening}\n{json.dumps(row, ensure_ascii=False, allow_nan=False)}")
            opening = ","
    file.write("[]\n" if opening == "[" else "\n]\n")


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows as JSON can hold them: dates are text, and what is missing or infinite is None."""
    known = table.notna() & ~table.isin([np.inf, -np.inf])
    dates = table.select_dtypes(["datetime", "datetimetz"])
    table = table.assign(**{str(name): dates[name].map(pd.Timestamp.isoformat) for name in dates})
    return table.astype(object).where(known, None).to_dict("records")


def _like_the_first(blocks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    columns = None
    for block in blocks:
        columns = block.columns if columns is None else columns
        yield block.reindex(columns=columns)


def _not_a_formula(cell: object) -> object:
    risky = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) and not looks_numeric(cell)
    return f"'{cell}" if risky else cell


def _write_workbook(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    from xlsxwriter.exceptions import FileCreateError

    # Zipped in memory, since a full disk would leave XlsxWriter's archive open.
    zipped = io.BytesIO()
    try:
        _fill_workbook(blocks, zipped, scratch=path.parent)
    except FileCreateError as error:
        raise error.args[0] from None
    path.write_bytes(zipped.getvalue())


def _fill_workbook(blocks: Iterable[pd.DataFrame], file: IO[bytes], scratch: Path) -> None:
    from xlsxwriter import Workbook

    workbook = Workbook(file, {"constant_memory": True, "tmpdir": scratch})
    sheet, row = workbook.add_worksheet(), 0
    # After a full disk, XlsxWriter leaves its file of rows open, to fail again at exit.
    with sheet.row_data_fh, workbook:
        alert = workbook.add_format({"bg_color": "#FFC7CE", "font_color": "#9C0006"})
        sheet.freeze_panes(1, 1)
        for block in _like_the_first(blocks):
            if row == 0:
                for column, name in enumerate(map(str, block.columns)):
                    sheet.set_column(column, column, max(len(name) + 2, 12))
                    sheet.write_string(0, column, name, workbook.add_format({"bold": True}))
            if row + len(block) >= _EXCEL_ROWS:
                raise ValueError(f"An Excel sheet holds {_EXCEL_ROWS:,} rows. Write a .csv file.")
            flags = block.filter(regex="out_of_domain$").any(axis=1)
            for cells, flagged in zip(block.itertuples(index=False), flags, strict=True):
                row += 1
                for column, cell in enumerate(cells):
                    style = alert if flagged else None
                    if isinstance(cell, int | float) and np.isfinite(cell):
                        sheet.write(row, column, cell, style)
                    elif not pd.isna(cell):
                        sheet.write_string(row, column, str(cell), style)
