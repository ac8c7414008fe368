"""The Tecator meat spectra."""

from pathlib import Path

import xarray as xr

from bayescal.io import read_spectra

TECATOR_CSV = Path(__file__).with_name("tecator.csv")


def load_tecator() -> xr.Dataset:
    """Absorbance spectra of 215 meat samples, at 100 wavelengths from 850 to 1048 nm.

    The data were recorded by Tecator AB on an Infratec Food and Feed Analyzer, and are in the
    public domain. Publications should name the instrument and the company.

    Returns
    -------
    xarray.Dataset
        ``spectra``, with the references ``moisture``, ``fat`` and ``protein`` in percent and the
        published split ``set``: C (training), M (monitoring) and T (test). The credit and the
        permission note are in ``attrs["credit"]``.
    """
    data = read_spectra(TECATOR_CSV, units="nm", quantity="absorbance")
    for name in ("moisture", "fat", "protein"):
        data[name].attrs["units"] = "%"
    return data.assign_attrs(credit=TECATOR_CSV.with_suffix(".txt").read_text(encoding="utf-8"))
