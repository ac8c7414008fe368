"""The linear mixture model with drift, X = YS + 1dᵀ + E."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayescal.core.spectra import SAMPLE, WAVELENGTH, make_dataset

_RANGE_NM = (1100.0, 2500.0)

N_SPECIES = 4


class Mixtures(NamedTuple):
    """Three sets from one chemical system. The drift is in the last two."""

    labeled: xr.Dataset
    unlabeled: xr.Dataset
    validation: xr.Dataset


def simulate_mixtures(
    n_labeled: int = 12,
    n_unlabeled: int = 300,
    n_validation: int = 500,
    *,
    drift: Any = 0.0,
    n_species: int = N_SPECIES,
    n_channels: int = 200,
    noise_sd: float = 0.03,
    random_state: Any = 0,
) -> Mixtures:
    """Mixtures that obey Beer's law, with white noise and a drift after calibration.

    Each species has one band, of unit length and overlapping its neighbours', and a concentration
    that is uniform between 0 and 1. The first species is the analyte.

    Parameters
    ----------
    n_labeled, n_unlabeled, n_validation : int
        The sizes of the three sets.
    drift : float or array of shape (n_channels,)
        The spectrum d that is added to the unlabeled and validation sets, or its length ‖d‖ in a
        random direction. One seed gives the same samples and direction at every length.
    n_species, n_channels : int
    noise_sd : float
        The standard deviation of each channel's noise.
    random_state : int, optional

    Returns
    -------
    labeled, unlabeled, validation : xarray.Dataset
        ``spectra``, which is ``signal + drift + noise``, each also there, and the analyte's
        ``concentration``, which is NaN in the unlabeled set.
    """
    if min(n_labeled, n_unlabeled, n_validation, noise_sd) < 0 or min(n_species, n_channels) < 1:
        raise ValueError("Ask for at least one species and channel, and for no negative size.")
    if np.shape(drift) not in ((), (n_channels,)):
        raise ValueError(
            f"drift has shape {np.shape(drift)}. Give its length, or {n_channels} values."
        )
    rng = np.random.default_rng(random_state)
    centres = (np.arange(n_species)[:, None] + 1) / (n_species + 1)
    pure = np.exp(-0.5 * ((np.linspace(0, 1, n_channels) - centres) * 2.5 * n_species) ** 2)
    pure /= np.linalg.norm(pure, axis=1, keepdims=True)
    direction = rng.standard_normal(n_channels)
    shift = np.asarray(drift, dtype=float)
    shift = shift if shift.ndim else shift * direction / np.linalg.norm(direction)

    def block(n: int, offset: np.ndarray, measured: bool = True) -> xr.Dataset:
        concentrations = rng.random((n, n_species))
        signal, noise = concentrations @ pure, rng.normal(0.0, noise_sd, (n, n_channels))
        data = make_dataset(
            signal + offset + noise,
            np.linspace(*_RANGE_NM, n_channels),
            columns={"concentration": concentrations[:, 0] if measured else np.full(n, np.nan)},
            units="nm",
            quantity="absorbance",
        )
        dims = (SAMPLE, WAVELENGTH)
        return data.assign(signal=(dims, signal), drift=(WAVELENGTH, offset), noise=(dims, noise))

    labeled, validation = block(n_labeled, np.zeros(n_channels)), block(n_validation, shift)
    return Mixtures(labeled, block(n_unlabeled, shift, measured=False), validation)
