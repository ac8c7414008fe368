"""Find the spectra of a pool that are faulty, as opposed to merely new."""

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.models.domain import contrast_and_clipping, held_out_distances, lone_rows

#: How many times the usual a spectrum's sharpest feature must be to count as a spike.
_SPIKE = 12.0
#: The least height of a spike, as a share of a spectrum's range. Sound spectra have lower ones,
#: such as the step between two detectors, that are still many times the noise.
_SPIKE_HEIGHT = 0.01
_FEWEST_FOR_A_NORM, _FEWEST_FOR_A_SPACE = 8, 20
#: How many times the upper quartile of the distances from the centre makes a spectrum a stray.
_STRAY = 5.0


def junk_reasons(spectra: Floats, known: Floats) -> np.ndarray:
    """Why each row of ``spectra`` is junk, or an empty string. ``known`` are sound spectra.

    A model's own limits cannot decide this: a new season is outside them too, and it is just what
    should be measured. Its spectra are smooth and resemble each other; a fault is rough or alone.
    """
    rows, found = np.vstack([spectra, known]), faults(spectra, known)
    alone = np.zeros(len(rows), dtype=bool)
    rest = np.setdiff1d(np.arange(len(rows)), np.flatnonzero(found.any(axis=0)))
    if len(rest) >= _FEWEST_FOR_A_SPACE:
        alone[rest] = lone_rows(held_out_distances(rows[rest]))
    reasons = ("flat", "saturated", "spike or noise", "unlike every other spectrum")
    return np.select([*found, alone[: len(spectra)]], reasons, "")


def faults(spectra: Floats, known: Floats) -> np.ndarray:
    """Which of ``spectra`` are flat, which saturated and which rough, as three rows."""
    found = _faults(np.vstack([spectra, known]))[:, : len(spectra)]
    if len(spectra) >= _FEWEST_FOR_A_NORM and found.any():
        found &= _faults(spectra)  # what most of them show is their instrument's way
    return found


def _faults(rows: Floats) -> np.ndarray:
    """Which rows are flat, which saturated and which rough, beside the typical one."""
    contrast, clipped = contrast_and_clipping(rows)
    flat = contrast < 0.1 * np.median(contrast)
    saturated = clipped > 2 * np.median(clipped) + 0.02 * rows.shape[1]
    return np.array([flat, saturated, _rough(rows, _SPIKE_HEIGHT * float(np.median(contrast)))])


def _rough(rows: Floats, least_height: float) -> np.ndarray:
    """Medians set the scale, so this holds up when a large share of the pool is faulty."""
    if rows.shape[1] < 8:
        return np.zeros(len(rows), dtype=bool)
    detail = np.diff(rows, n=4, axis=1)  # absorption bands are too broad to survive this
    detail = np.abs(detail - np.median(detail, axis=0))
    usual = np.median(detail, axis=0)
    sharpness = detail / (usual + np.median(usual) + 1e-5 * rows.std() + 1e-300)
    sharp = sharpness > _SPIKE * max(float(np.median(sharpness.max(axis=1))), 1.0)
    return (sharp & (detail > 6 * least_height)).any(axis=1)  # the difference multiplies it by 6


def stray_rows(rows: Floats) -> np.ndarray:
    """Those so far from the rest that they would decide a mean or a covariance."""
    distances = np.linalg.norm(rows - np.median(rows, axis=0), axis=1)
    return ~(distances <= _STRAY * np.quantile(distances, 0.75, method="lower"))
