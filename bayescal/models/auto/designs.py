"""The candidate members: their views, how those are cut into pieces, and their kernels.

docs/autogpr.md gives the reason for each constant, and what each candidate adds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescal.core.spectra import Floats, Ints
from bayescal.gp.covariance import Parameters
from bayescal.gp.kernels import RBF, Kernel, Matern32
from bayescal.gp.kernels.defaults import with_covariates
from bayescal.gp.priors import DISTANCE, REFERENCES, ScaledPrior
from bayescal.models.auto.metric import Metric, Projection, principal_components
from bayescal.models.auto.views import View

# The last components of a band, with this share of its variance together, move no distance.
_NEGLIGIBLE = 1e-4
# A spectrum this many times as far out (squared) as a usual one counts as if it were that far.
_FARTHEST = 10.0


@dataclass(frozen=True, eq=False)
class Pieces:
    """The runs of features that each have one relevance: their widths, and where they are from."""

    widths: Ints
    views: Ints
    bands: Ints
    runs: Ints


@dataclass(frozen=True)
class Design:
    name: str
    views: tuple[str, ...]
    #: Each view is cut into this many bands,
    bands: int
    #: and each band's principal components into runs, which begin at these.
    runs: tuple[int, ...] = ()
    #: Components with more than this share of a band's variance are shrunk towards equal size.
    whiten_above: float = 0.1
    #: The prior sd of the part of a log relevance that is one band's alone, in every view.
    band_sd: float = 0.4
    nearly_linear: bool = False
    #: The bands share this many features evenly, so that noisy spectra cost no more time.
    most_features: int = 640

    def kernel(self, **options: Any) -> Kernel:
        return (RBF if self.nearly_linear else Matern32)(name="spectrum", **options)

    def priors(self, covariates: Mapping[str, np.ndarray], grouped: bool) -> dict[str, Any]:
        """Those that differ from a GPR's."""
        # At a mode, the sd between groups must be free to vanish, or a group of one would move
        # the level of every new group by half of its own error.
        priors = {"group_sd": ScaledPrior(0.05, REFERENCES, 2.0)} if grouped else {}
        if self.nearly_linear:  # as a GP is where its length scale and its signal are both large
            parameters = Parameters(with_covariates(self.kernel(), covariates))
            priors[parameters.factors[0].names["length_scale"]] = ScaledPrior(30.0, DISTANCE, 1.5)
            priors[next(iter(parameters.terms))] = ScaledPrior(30.0, REFERENCES, 2.0)
        return priors

    def metric(
        self, views: Mapping[str, View], viewed: Mapping[str, Floats]
    ) -> tuple[Metric, Pieces]:
        """The metric before any relevance is learned, in which all bands weigh the same."""
        names = [name if name in views else name.removeprefix("log + ") for name in self.views]
        chosen = {name: views[name] for name in names if name in views} or dict(views)
        projections, pieces = [], []
        for number, name in enumerate(chosen):
            projection, counts = self._projection(name, viewed[name], len(chosen))
            projections.append(projection)
            for band, count in enumerate(counts):
                widths = np.diff(np.minimum([0, *self.runs, count], count))
                pieces += [(width, number, band, run) for run, width in enumerate(widths) if width]
        return Metric(chosen, projections), Pieces(*np.array(pieces).T)

    def _projection(self, view: str, values: Floats, n_views: int) -> tuple[Projection, Ints]:
        """The view's projection, and the number of features from each band."""
        weights = _influence(values)
        centre = np.average(values, axis=0, weights=weights)
        centred = (values - centre) * np.sqrt(weights)[:, None]
        bands = np.array_split(np.arange(len(centre)), min(self.bands, len(centre)))
        most, rounding = self.most_features // (n_views * len(bands)), 1e-10 * np.abs(centred).max()
        parts = [self._whitening(centred[:, band], rounding)[:, :most] for band in bands]
        counts = np.array([part.shape[1] for part in parts])
        columns = np.zeros((len(bands), len(bands[0])), dtype=np.intp)
        matrices = np.zeros((*columns.shape, counts.max()))
        for number, (band, part) in enumerate(zip(bands, parts, strict=True)):
            columns[number, : len(band)] = band
            matrices[number, : len(band), : part.shape[1]] = part / np.sqrt(n_views * len(bands))
        kept = np.flatnonzero(np.arange(counts.max()) < counts[:, None])
        return Projection(view, centre, columns, matrices, kept), counts

    def _whitening(self, centred: Floats, rounding: float) -> Floats:
        """Principal directions, scaled so that the scores have a total variance of one."""
        if np.abs(centred).max() <= rounding:
            return np.empty((centred.shape[1], 0))
        variances, directions = principal_components(centred)
        squared_gains = 1.0 / (1.0 + variances / (self.whiten_above * variances.sum()))
        squared_gains /= squared_gains @ variances
        kept = np.cumsum((squared_gains * variances)[::-1])[::-1] > _NEGLIGIBLE
        return directions[:, kept] * np.sqrt(squared_gains[kept])

    def relevance_basis(self, pieces: Pieces) -> Floats:
        """The matrix that turns standard normal values into a prior draw of the log relevances.

        Relevances are alike within a view, in nearby bands of any view, and in nearby runs.
        """
        same_view = pieces.views[:, None] == pieces.views
        apart = np.abs(pieces.bands[:, None] - pieces.bands)
        near_band = np.exp(-apart / 1.5)
        near_run = np.exp(-np.abs(pieces.runs[:, None] - pieces.runs) / 1.5)
        covariance = (
            same_view * (0.8**2 + 0.3**2 * near_run + 0.4**2 * near_band * near_run)
            + 0.4**2 * np.exp(-4.0 * apart / self.bands)
            + 0.6**2 * (near_band + near_run * bool(self.runs))
            + self.band_sd**2 * (apart == 0)
        )
        return np.linalg.cholesky(covariance)


def _influence(values: Floats) -> Floats:
    """Weights below one for spectra so odd that they would set the scale of their bands."""
    deviations = np.abs(values - np.median(values, axis=0))
    usual = np.median(deviations, axis=0)
    if not usual.any():
        return np.ones(len(values))
    distances = np.mean((deviations / np.maximum(usual, 0.01 * usual.mean())) ** 2, axis=1)
    limit = _FARTHEST * np.median(distances)
    return limit / np.maximum(distances, limit)


_USUAL = ("SNV", "1st derivative", "2nd derivative + SNV")
_LOCAL = ("1st derivative + local scaling", "2nd derivative + local scaling")
_LOG = ("log + baseline removal + SNV", "log + 1st derivative", "log + 1st derivative + SNV")
_MANY = ("raw", "SNV", _LOG[0], "1st derivative + SNV", "2nd derivative", *_LOCAL)

#: A quick first fit, whose residuals show how far to trust each reference.
PILOT = Design("pilot", _USUAL, 4, most_features=240)

DESIGNS = (
    Design("many views", _MANY, 6, runs=(1, 3)),
    Design("log scale", _LOG, 16),
    Design("local scaling", ("SNV", *_LOCAL), 16),
    Design("narrow bands", _USUAL, 32, band_sd=0.6),
    Design("fine detail", ("fine SNV", "fine 1st derivative", "fine 1st derivative + SNV"), 16),
    Design("whitened", ("fine raw", "fine SNV"), 6, runs=(2, 6, 14), whiten_above=2e-3),
    Design(
        "nearly linear",
        ("raw", "1st derivative + SNV", "baseline removal + SNV"),
        10,
        nearly_linear=True,
    ),
)
