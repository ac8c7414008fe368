"""Read spectra from files, and write predictions to them."""

from bayescal.io.columns import column, reference, select_rows
from bayescal.io.read import iter_spectra, read_spectra
from bayescal.io.write import write_predictions, write_table

__all__ = [
    "column",
    "iter_spectra",
    "read_spectra",
    "reference",
    "select_rows",
    "write_predictions",
    "write_table",
]
