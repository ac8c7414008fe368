"""The record that a model keeps of its unlabeled spectra."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayescal.core.records import stored
from bayescal.core.samples import Samples
from bayescal.core.spectra import WAVELENGTH, Axis, Floats, Ints
from bayescal.models.results import units_of

_SHIFT_LEVEL = 0.01


@stored(
    "unlabeled_use",
    "count method centring pca_rank used shift_p_value shift rmsecv_with rmsecv_without ranks",
    "rmsecv_by_rank fingerprints",
)
@dataclass(frozen=True, eq=False)
class UnlabeledUse:
    """What a fit found in its unlabeled spectra, and what it did with them."""

    count: int
    method: str
    centring: str
    pca_rank: int
    #: False if the model is that of the labeled samples alone.
    used: bool
    shift_p_value: float
    #: The unlabeled mean less the labeled mean, after preprocessing.
    shift: Floats
    rmsecv_with: float
    rmsecv_without: float
    #: The least RMSECV at each of the ``ranks`` that were tried.
    ranks: Ints
    rmsecv_by_rank: Floats
    fingerprints: np.ndarray

    @property
    def shifted(self) -> bool:
        return self.shift_p_value <= _SHIFT_LEVEL

    def summary(self) -> list[str]:
        outcome = (
            f"used by {self.method} with PCA rank {self.pca_rank} and {self.centring} centring"
            if self.used
            else "not used, because the labeled-only model is the safer choice"
        )
        found = "they have shifted from" if self.shifted else "no shift found from"
        return [
            f"Unlabeled spectra: {self.count}, {outcome}",
            f"RMSECV with them {self.rmsecv_with:.4g}, without them {self.rmsecv_without:.4g}",
            f"Shift test: {found} the labeled spectra (p = {self.shift_p_value:.3g})",
        ]

    def table(self, axis: Axis, samples: Samples) -> xr.Dataset:
        units = units_of(samples)
        scalars = ("count", "used", "pca_rank", "shifted", "shift_p_value")
        variables = {name: ((), getattr(self, name)) for name in scalars} | {
            "rmsecv_with": ((), self.rmsecv_with, units),
            "rmsecv_without": ((), self.rmsecv_without, units),
            "rmsecv_by_rank": ("rank", self.rmsecv_by_rank, units),
            "shift": (WAVELENGTH, self.shift),
        }
        coords = {"rank": self.ranks, WAVELENGTH: axis.coordinate()}
        return xr.Dataset(variables, coords, {"method": self.method, "centring": self.centring})
