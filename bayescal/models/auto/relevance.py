"""Which pretreatments and wavelengths carry the prediction."""

import numpy as np
import xarray as xr

from bayescal.core.inputs import Inputs
from bayescal.core.spectra import WAVELENGTH, Axis, Floats
from bayescal.models.auto.ensemble import Ensemble, Member
from bayescal.models.auto.metric import principal_components
from bayescal.models.auto.views import look

_BANDS = 24
# Slopes are taken at this many rows, along this many directions.
_SLOPES, _DIRECTIONS = 32, 100


def relevance(ensemble: Ensemble, inputs: Inputs, axis: Axis) -> xr.Dataset:
    """Shares that sum to one, by pretreatment and band of the axis.

    They divide up the variance among ``inputs`` that the members' slopes account for.
    """
    views = ensemble.views
    viewed, slopes = look(views, inputs.values), dict[str, Floats]()
    for (member, own), weight in zip(
        ensemble.projected(inputs), ensemble.pool.weights, strict=True
    ):
        for name, slope in member.metric.slopes(weight * _gradient(member, own)).items():
            slopes[name] = slopes.get(name, 0.0) + slope
    bands = np.array_split(np.arange(axis.size), min(_BANDS, axis.size))
    band_of = np.repeat(np.arange(len(bands)), [len(band) for band in bands])
    shares = np.zeros((len(views), len(bands)))
    for row, (name, view) in zip(shares, views.items(), strict=True):
        np.add.at(row, band_of[view.channels], _variance_parts(viewed[name], slopes[name]))
    shares /= shares.sum() or 1.0
    positions = np.sort(axis.positions)
    start, stop = (positions[[band[end] for band in bands]] for end in (0, -1))
    middle = Axis(len(bands), (start + stop) / 2, axis.units).coordinate()
    return xr.Dataset(
        {"share": (("pretreatment", WAVELENGTH), shares)},
        {
            "pretreatment": list(views),
            "window": ("pretreatment", [view.window for view in views.values()]),
            WAVELENGTH: middle,
            "band_start": (WAVELENGTH, start),
            "band_stop": (WAVELENGTH, stop),
        },
        {"axis": "channel" if axis.values is None else WAVELENGTH},
    )


def leading_ranges(table: xr.Dataset, most: int = 4) -> list[tuple[float, float, float]]:
    """The start, stop and share of the runs of bands that carry more than an even share."""
    share = table["share"].sum("pretreatment").values
    above = np.flatnonzero(share >= share.mean() * (1 - 1e-9))
    runs = np.split(above, 1 + np.flatnonzero(np.diff(above) > 1))
    start, stop = table["band_start"].values, table["band_stop"].values
    ranges = [(start[run[0]], stop[run[-1]], share[run].sum()) for run in runs]
    return sorted(ranges, key=lambda found: -found[2])[:most]


def _variance_parts(values: Floats, slopes: Floats) -> Floats:
    """Each column's part of bᵀΣb, summed over the rows b of ``slopes``.

    These are squared CAR scores (Zuber and Strimmer, 2011). Column by column, a baseline that only
    cancels between bands would seem to carry the prediction.
    """
    sd = values.std(axis=0)
    standard = (values - values.mean(axis=0)) / np.where(sd > 0, sd, 1.0)
    _, sizes, axes = np.linalg.svd(standard, full_matrices=False)
    return np.sum(((slopes * sd) @ axes.T * sizes @ axes) ** 2, axis=0)


def _gradient(member: Member, features: Inputs) -> Floats:
    """The slope of the member's mean at a few rows, along the directions in which rows differ."""
    variances, directions = principal_components(features.values - features.values.mean(axis=0))
    directions, step = directions[:, :_DIRECTIONS].T, 1e-4 * np.sqrt(variances.sum())
    rows = features[:: -(-len(features) // _SLOPES)]
    moved = (rows.holding(rows.values + step * direction) for direction in directions)
    changes = np.array([member.posterior.mean(each) for each in moved])
    return (changes - member.posterior.mean(rows)).T / step @ directions
