"""Read spectra from one file or many."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayescal.core.files import PathLike
from bayescal.core.names import match_name
from bayescal.core.spectra import SAMPLE, Axis
from bayescal.io import limits
from bayescal.io.batch import OnError, read_files
from bayescal.io.formats import format_of, grids_of
from bayescal.io.options import Options
from bayescal.io.paths import Source, list_files
from bayescal.io.references import References, join, match_rows, references_from, references_in
from bayescal.io.scans import Scans, concatenate, to_dataset

_BLOCK_VALUES = 4_000_000
_BYTES_IN_A_VALUE = 8  # a guess for text, which saves growing the array


def read_spectra(
    source: Source,
    *,
    references: PathLike | pd.DataFrame | None = None,
    sheet: str | None = None,
    block: str | None = None,
    id_column: str | None = None,
    layout: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    units: str | None = None,
    quantity: str | None = None,
    on_error: OnError | None = None,
    like: Axis | None = None,
) -> xr.Dataset:
    """Read spectra from tables or instrument files.

    No option is needed unless a file is ambiguous, and then the error says which.

    Parameters
    ----------
    source : path, or list of paths
        A file, a folder, a pattern such as ``"scans/*.spc"``, or a list of these. The formats are
        CSV and other text (also as .gz, .bz2 or .xz), Excel, Parquet, Bruker OPUS, SPC, JCAMP-DX,
        OMNIC, PerkinElmer .sp, FOSS .CAL and .NIR, ASD, SVC .sig, ENVI, MATLAB, R, NumPy and
        netCDF.
    references : path, str or pandas.DataFrame, optional
        Laboratory values to join by id: a table, the name of another sheet of ``source``, or
        ``"lab.xlsx#Sheet"``. Ids that do not match are reported in a warning, and listed in
        ``attrs["ids_without_reference"]`` and ``attrs["ids_without_spectrum"]``.
    sheet : str, optional
        The sheet to read, in a workbook with several sheets of spectra.
    block : str, optional
        The set to read, in a file with several: an OPUS block, a MATLAB variable, and so on.
        ``"all"`` takes every column for a sample, also one called ``dark`` or ``white``.
    id_column : str, optional
        The column of sample ids, if it is not recognised.
    layout : str, optional
        Whether the spectra of a table are in ``"rows"`` or in ``"columns"``.
    separator : str, optional
        What separates the cells of a text file: ``"comma"``, ``"semicolon"``, ``"tab"``, ``"bar"``
        or ``"space"``.
    decimal : str, optional
        The decimal mark, ``"."`` or ``","``. The other character then separates thousands.
    encoding : str, optional
        The code page of a text file from another country, such as ``"cp1250"``.
    units : str, optional
        The axis unit, ``"nm"`` or ``"cm-1"``, in place of what the file says. Nothing is converted.
    quantity : str, optional
        ``"absorbance"``, ``"reflectance"`` or ``"transmittance"``, in place of what the file says.
        Nothing is converted.
    on_error : callable, optional
        For batches that run unattended. It is called with the path and the reason for each file
        that cannot be read, and the others are read. A row of a table that cannot be read becomes
        a spectrum of NaN, with the reason in the coordinate ``fault``.
    like : Axis, optional
        A model's axis. Each file is put on it, and a file that lacks its channels is an error.

    Returns
    -------
    xarray.Dataset
        ``spectra(sample_id, wavelength)`` in the files' order, with the ids as typed in the
        coordinate ``id`` and each other column as a coordinate of its name.

    Raises
    ------
    ValueError
        If a file is damaged or ambiguous. The message names the place and the way out.

    Examples
    --------
    >>> import tempfile, pathlib
    >>> import bayescal as bc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "scans.csv")
    ...     _ = path.write_text("id;fat;900 nm;902 nm\\n007;4,5;0,41;0,42\\n008;< 0,1;0,39;0,40\\n")
    ...     data = bc.read_spectra(path)
    >>> data.id.values.tolist(), data.fat.values.tolist(), data.wavelength.units
    (['007', '008'], ['4.5', '<0.1'], 'nm')
    """
    choices = sheet, block, id_column, layout, decimal, encoding, units, quantity, separator
    options = Options(*choices, join_sheets=references is None, keep_faulty=bool(on_error))
    files = list_files(source)
    tables = [] if references is None else _reference_tables(references, files, options)
    expected = sum(file.stat().st_size for file in files) // _BYTES_IN_A_VALUE
    blocks = _within_limit(source, read_files(files, options, like, on_error))
    scans = concatenate(blocks, min(expected, limits.MAX_VALUES))
    left_over = join(scans, _best_table(scans, tables, options), options) if tables else {}
    return to_dataset(scans, options).assign_attrs(left_over)


def iter_spectra(
    source: Source, on_error: OnError | None = None, like: Axis | None = None, **options: Any
) -> Iterator[xr.Dataset]:
    """The spectra of ``read_spectra``, in Datasets of a few thousand rows, with flat memory.

    Rows without ids are numbered through all the blocks. Ids are unique within a block only.
    """
    settings = Options(**options, keep_faulty=bool(on_error))
    start = 0
    for parts in _gathered(read_files(list_files(source), settings, like, on_error)):
        data = to_dataset(concatenate(parts), settings)
        if "id" not in data.coords:
            data[SAMPLE] = start + data[SAMPLE].values
        start += data.sizes[SAMPLE]
        yield data


def _within_limit(source: Source, parts: Iterator[Scans]) -> Iterator[Scans]:
    count = 0
    for part in parts:
        count += part.values.size
        limits.check_value_count(source, count)
        yield part
    if not count:
        raise ValueError(f"No file of {source} could be read.")


def _gathered(parts: Iterator[Scans]) -> Iterator[list[Scans]]:
    block, count = [], 0
    for part in parts:
        block.append(part)
        count += part.values.size
        if count >= _BLOCK_VALUES:
            yield block
            block, count = [], 0
    if block:
        yield block


def _reference_tables(
    references: PathLike | pd.DataFrame, files: dict[Path, bool], options: Options
) -> list[References]:
    """The tables that ``references`` may mean. Their file is taken out of ``files``."""
    if isinstance(references, pd.DataFrame):
        return [references_from(references)]
    path, sheet = Path(references).expanduser(), ""
    if not path.is_file():
        name, _, sheet = str(references).rpartition("#")
        path = Path(name).expanduser() if name else next(iter(files))
        if not path.is_file() or format_of(path) not in ("workbook", "r"):
            raise ValueError(f"The references {references} were not found. Check the path.")
    for file in [file for file in files if len(files) > 1 and file.samefile(path)]:
        del files[file]
    grids = grids_of(path, options)
    names = [match_name(sheet, list(grids), "sheet", path)] if sheet else grids
    return [references_in(grids[name]()) for name in names]


def _best_table(scans: Scans, tables: list[References], options: Options) -> References:
    if len(tables) == 1:
        return tables[0]
    fitting = [table for table in tables if max(match_rows(scans, table, options)[1]) >= 0]
    if len(fitting) > 1:
        raise ValueError(
            f"Several sheets match the spectra: {'; '.join(table.name for table in fitting)}. "
            "Choose one by adding #SHEET to the path of the references."
        )
    return fitting[0] if fitting else max(tables, key=len)
