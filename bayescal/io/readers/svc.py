"""Spectra Vista and GER .sig files: wavelength, two radiances, and percent reflectance."""

import re
import warnings
from pathlib import Path

import numpy as np

from bayescal.io.options import Options, reading
from bayescal.io.scans import Scans


def read_svc(path: Path, options: Options) -> Scans:
    with reading(path, "an SVC .sig file"):
        _, body = re.split(r"(?im)^data\s*=.*\n", path.read_text("latin-1"), maxsplit=1)
        lines = [line.split() for line in body.replace(",", ".").splitlines() if line.strip()]
        if not lines or any(len(cells) != 4 for cells in lines):
            raise EOFError("a line lacks some of its four values")
        axis, _, _, reflectance = np.array(lines, dtype=float).T
    keep = np.ones(len(axis), dtype=bool)
    for start in 1 + np.flatnonzero(np.diff(axis) <= 0):
        # Each detector is noisiest at its ends, so they meet in the middle of the overlap.
        middle = (axis[start - 1] + axis[start]) / 2
        keep[:start] &= axis[:start] <= middle
        keep[start:] &= axis[start:] > middle
    if not keep.all():
        warnings.warn(
            f"The detectors of this SVC instrument overlap, so {(~keep).sum()} channels were "
            "dropped: each detector is kept up to the middle of the overlap.",
            stacklevel=2,
        )
    return Scans(reflectance[keep], axis[keep], units="nm", quantity="reflectance", percent=True)
