"""Thermo OMNIC files."""

from pathlib import Path

from bayescal.io.labels import described_by
from bayescal.io.options import Options, reading
from bayescal.io.scans import Scans


def read_omnic(path: Path, options: Options) -> Scans:
    from spectrochempy_omnic import OMNICReader

    with reading(path, "an OMNIC file"):
        omnic = OMNICReader(path.read_bytes(), suffix=path.suffix.lower())
        scans = Scans(omnic.data, omnic.x, **described_by([omnic.x_units or "", omnic.title or ""]))
        if len(scans) == 1:
            scans.columns["name"] = [omnic.original_name or ""]
    return scans
