"""Read spectra from files, and write predictions to them."""

from bayescal.io.columns import column, reference, select_rows
from bayescal.io.read import read_spectra

__all__ = ["column", "read_spectra", "reference", "select_rows"]
