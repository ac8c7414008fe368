"""The pretreatments that AutoGPR chooses among, with windows that suit the axis."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bayescal.core.spectra import Axis, Floats
from bayescal.models.auto.views import View, broad
from bayescal.preprocessing.banded import Banded, gaps
from bayescal.preprocessing.derivative import SavitzkyGolay


@dataclass(frozen=True)
class Pretreatment:
    """A Savitzky-Golay filter of degree two, with what comes before and after it."""

    deriv: int
    #: The window spans this share of the axis.
    share: float
    #: A coarse axis has wide channels, but a filter still needs about this many to calm the noise.
    channels: int
    log: bool = False
    baseline: bool = False
    snv: bool = False
    local: bool = False

    def window(self, n_channels: int) -> int:
        coarse = self.channels * min(1.0, n_channels / 100)
        return int(max(self.share * n_channels, coarse, 3 if self.deriv else 1)) // 2 * 2 + 1


_SMOOTH, _FINE = Pretreatment(0, 1 / 60, 1), Pretreatment(0, 1 / 300, 1)
_FIRST, _SECOND = Pretreatment(1, 1 / 45, 9), Pretreatment(2, 1 / 22, 15)
PRETREATMENTS = {
    "raw": _SMOOTH,
    "SNV": replace(_SMOOTH, snv=True),
    "1st derivative": _FIRST,
    "1st derivative + SNV": replace(_FIRST, snv=True),
    "1st derivative + local scaling": replace(_FIRST, local=True),
    "2nd derivative": _SECOND,
    "2nd derivative + SNV": replace(_SECOND, snv=True),
    "2nd derivative + local scaling": replace(_SECOND, local=True),
    "fine raw": _FINE,
    "fine SNV": replace(_FINE, snv=True),
    "fine 1st derivative": Pretreatment(1, 1 / 300, 3),
    "fine 1st derivative + SNV": Pretreatment(1, 1 / 130, 5, snv=True),
    "baseline removal + SNV": replace(_FINE, baseline=True, snv=True),
    "log + baseline removal + SNV": replace(_FINE, log=True, baseline=True, snv=True),
    "log + 1st derivative": replace(_FIRST, log=True),
    "log + 1st derivative + SNV": replace(_FIRST, log=True, snv=True),
}
# Below this many channels the columns are features, with no shape to differentiate or scale.
_LEAST_CHANNELS = 6
# A filtered spectrum is smooth, so this many points in each window hold all that it has.
_POINTS_PER_WINDOW = 4
# The logarithm turns linear below this share of a usual value, so noise around zero stays small.
_KNEE = 0.05


def make_views(
    spectra: Floats, axis: Axis, names: Iterable[str] = PRETREATMENTS
) -> dict[str, View]:
    """Those of the named pretreatments that this axis allows and in which these spectra differ.

    If there are none such, it is the raw spectra.
    """
    order = np.argsort(axis.positions)
    ascending = Axis(axis.size, _unrounded(axis.positions[order]))
    shortest = np.diff([0, *gaps(ascending, "AutoGPR"), axis.size]).min()
    reorder = order if (np.diff(order) < 0).any() else None
    knee = _KNEE * float(np.median(spectra.mean(axis=1)))
    # Derivatives, and other signals about zero, have no logarithm.
    positive = knee > 0 and np.mean(spectra < -0.5 * knee) < 0.01

    def made(name: str) -> View | None:
        how = PRETREATMENTS[name]
        if how.log and not positive:
            return None
        window = how.window(axis.size)
        # A derivative across a gap is no true derivative, but it is still a fair feature.
        along = ascending if shortest >= window else Axis(axis.size)
        step = SavitzkyGolay(window, min(2, window - 1), how.deriv)
        whole = step.fit_values(spectra, along).filter_
        stride = max(1, window // _POINTS_PER_WINDOW)
        channels = np.arange((axis.size - 1) % stride // 2, axis.size, stride)
        thinned = Banded(whole.starts[channels], whole.weights[channels], axis.size)
        view = View(name, window, how.snv, reorder, thinned, channels, knee * how.log, how.baseline)
        filtered = view.filtered(spectra)
        size = 1.0 if view.knee else np.abs(spectra).max()
        if filtered.std(axis=0).max() <= 1e-12 * size * np.abs(thinned.weights).max():
            return None
        if how.local:
            energy = np.median(broad(filtered**2), axis=0)
            return replace(view, energy=energy + 1e-6 * energy.max()) if energy.any() else None
        return view if not how.snv or view(spectra).std(axis=0).max() > 1e-9 else None

    for wanted in (names if axis.size >= _LEAST_CHANNELS else (), ["raw"]):
        if views := {name: view for name in wanted if (view := made(name))}:
            return views
    raise ValueError(
        "The spectra are all the same, so nothing can be learned from them. "
        "Check the file and the preprocessing steps."
    )


def _unrounded(positions: Floats) -> Floats:
    """Even steps, if the positions are within a tenth of a step of those, as rounded labels are."""
    even = np.linspace(positions[0], positions[-1], len(positions))
    near = np.abs(positions - even).max() * len(positions) <= 0.1 * np.ptp(positions)
    return even if near else positions
