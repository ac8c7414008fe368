"""Simulated transmission spectra of single seeds."""

import numpy as np
import xarray as xr

from bayescal.core.spectra import Floats, make_dataset

_RANGE_NM = (950.0, 1650.0)
# Each constituent's mean mass fraction, and its absorption bands as (centre, width, height).
_CONSTITUENTS = {
    "protein": (0.20, [(1020, 22, 0.30), (1187, 25, 0.45), (1500, 38, 1.00), (1570, 30, 0.55)]),
    "starch": (0.45, [(990, 30, 0.22), (1200, 32, 0.42), (1450, 45, 0.85), (1560, 55, 0.70)]),
    "oil": (0.15, [(1040, 18, 0.12), (1165, 14, 0.35), (1210, 17, 0.85), (1400, 22, 0.50)]),
    "water": (0.10, [(970, 26, 0.45), (1190, 42, 0.40), (1440, 40, 2.00)]),
    "fibre": (0.10, [(1130, 25, 0.20), (1220, 30, 0.38), (1365, 20, 0.35), (1490, 55, 0.80)]),
}
_MIXTURE_CONCENTRATION = 60.0
_NITROGEN_PERCENT_OF_PROTEIN = 16.0
_STRAY_LIGHT = 0.02
_DETECTOR_NOISE = 3e-4
_LABORATORY_SD = 0.05
_BLOCK_ROWS = 2048


def simulate(
    n_samples: int = 1240, n_channels: int = 239, random_state: int | None = 0
) -> xr.Dataset:
    """Mixtures of five constituents, with scatter and a non-linear response.

    Path length and baseline vary between samples, and stray light flattens strong absorption, so
    that a linear calibration is not the best one. The constituents are the same for every seed:
    a model fitted on one seed's samples predicts those of another.

    Parameters
    ----------
    n_samples : int
        Number of spectra.
    n_channels : int
        Number of wavelengths, evenly spaced from 950 to 1650 nm.
    random_state : int or None
        Seed of the compositions, the scatter and the noise.

    Returns
    -------
    xarray.Dataset
        Absorbance ``spectra`` and the reference ``nitrogen``, in percent, which has a laboratory
        error with a standard deviation of 0.05.
    """
    if n_samples < 1 or n_channels < 1:
        raise ValueError(
            f"Cannot simulate {n_samples} samples of {n_channels} channels. Ask for at least one."
        )
    rng = np.random.default_rng(random_state)
    wavelength = np.linspace(*_RANGE_NM, n_channels)
    means = np.array([mean for mean, _ in _CONSTITUENTS.values()])
    fractions = rng.dirichlet(_MIXTURE_CONCENTRATION * means, n_samples)
    path_length = rng.lognormal(0.0, 0.2, (n_samples, 1))
    baseline = rng.normal([0.35, -0.05, 0.0], [0.08, 0.03, 0.01], (n_samples, 3))
    nitrogen = _NITROGEN_PERCENT_OF_PROTEIN * fractions[:, 0]
    nitrogen += rng.normal(0.0, _LABORATORY_SD, n_samples)

    polynomials = np.vander(np.linspace(-1, 1, n_channels), 3, increasing=True).T
    shapes = np.vstack([_pure_spectra(wavelength), polynomials])
    spectra = np.hstack([path_length * fractions, baseline]) @ shapes
    for start in range(0, n_samples, _BLOCK_ROWS):
        block = spectra[start : start + _BLOCK_ROWS]
        block[:] = _measure(block, rng)

    data = make_dataset(
        spectra, wavelength, columns={"nitrogen": nitrogen}, units="nm", quantity="absorbance"
    )
    data["nitrogen"].attrs["units"] = "%"
    return data


def _pure_spectra(wavelength: Floats) -> Floats:
    rows = []
    for _, bands in _CONSTITUENTS.values():
        centre, width, height = np.transpose(bands)
        rows.append(np.exp(-0.5 * ((wavelength[:, None] - centre) / width) ** 2) @ height)
    return np.array(rows)


def _measure(absorbance: Floats, rng: np.random.Generator) -> Floats:
    transmitted = (np.exp(-np.log(10) * absorbance) + _STRAY_LIGHT) / (1 + _STRAY_LIGHT)
    return rng.normal(0.0, _DETECTOR_NOISE, absorbance.shape) - np.log10(transmitted)
