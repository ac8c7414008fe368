"""A pretreatment as a fitted AutoGPR applies it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.preprocessing.banded import Banded
from bayescal.preprocessing.operations import standard_normal

#: What is wider than this share of the axis counts as baseline, and what is narrower as bands.
_BROAD = 1 / 25
_BUMPS = 32
#: Local scaling enlarges a flat stretch by at most the inverse root of this.
_LEAST_ENERGY = 0.05


@stored("view", "name window snv order filter channels knee baseline energy")
@dataclass(frozen=True, eq=False)
class View:
    """A pretreatment made for one axis. Its columns are in order of wavelength."""

    name: str
    window: int
    snv: bool
    #: What sorts the channels; None if they are sorted.
    order: Ints | None
    filter: Banded
    #: The place of each column among the sorted channels.
    channels: Ints
    #: Values well above this go on a log scale first. With zero, none do.
    knee: float = 0.0
    #: Whether the broad shape is subtracted.
    baseline: bool = False
    #: For local scaling, the usual mean square around each column.
    energy: Floats | None = None
    #: In a trace for ONNX, what lowers the precision of the broad smoothing's matrices.
    lowered: Callable[[Floats], Floats] | None = None

    def __call__(self, spectra: Floats) -> Floats:
        values = self.filtered(spectra)
        if self.energy is not None:
            return values / np.sqrt(broad(values**2, self.lowered) / self.energy + _LEAST_ENERGY)
        return standard_normal(values) if self.snv else values

    def filtered(self, spectra: Floats) -> Floats:
        """The view before each spectrum is brought to a common size."""
        if self.order is not None:
            spectra = spectra[:, self.order]
        if self.knee:
            spectra = np.log(np.maximum(spectra / self.knee, -0.5) + 1.0)
        values = self.filter(spectra)
        return values - broad(values, self.lowered) if self.baseline else values


def broad(values: Floats, lowered: Callable[[Floats], Floats] | None = None) -> Floats:
    """Each row smoothed with a wide Gaussian window."""
    gather, scatter = map(lowered or np.asarray, _smoother(values.shape[1]))
    return values @ gather @ scatter


@cache
def _smoother(n_columns: int) -> tuple[Floats, Floats]:
    """Means under a few bumps, and their interpolation: far cheaper than the wide window itself."""
    places = (np.arange(n_columns) + 0.5) / n_columns
    bumps = np.exp(-(((places[:, None] - np.linspace(0, 1, _BUMPS)) / _BROAD) ** 2))
    return bumps / bumps.sum(axis=0), bumps.T / bumps.sum(axis=1)


def look(views: Mapping[str, View], spectra: Floats) -> dict[str, Floats]:
    return {name: view(spectra) for name, view in views.items()}
