"""The many small matrices of an ensemble's metrics, as one projection of a few equal tiles."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayescal.core.spectra import Floats, Ints
from bayescal.models.auto.metric import Metric, Projection

#: A tile has at least this many columns and components.
_LEAST_TILE = (64, 48)


def padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The arrays stacked, with zeros at the ends of those that are smaller."""
    shape = np.max([array.shape for array in arrays], axis=0)
    return np.stack([np.pad(a, np.c_[0 * shape, shape - a.shape]) for a in arrays])


def joined(metrics: Sequence[Metric]) -> tuple[Projection, list[str]]:
    """A projection to (row, metric, feature), and the views that it takes side by side."""
    views = {_input_of(part): part for metric in metrics for part in metric.projections}
    sizes = [len(part.centre) for part in views.values()]
    starts = dict(zip(views, np.cumsum(sizes) - sizes, strict=True))
    by_metric = [
        [band for part in metric.projections for band in _bands(part, starts[_input_of(part)])]
        for metric in metrics
    ]
    columns, matrices, places = _packed([band for bands in by_metric for band in bands])
    each = iter(places)
    kept = padded([np.concatenate([next(each) for _ in bands]) for bands in by_metric])
    centre = np.concatenate([part.centre for part in views.values()])
    return Projection("", centre, columns, matrices, kept), [name for name, _ in views]


def _input_of(projection: Projection) -> tuple[str, bytes]:
    return projection.view, projection.centre.tobytes()


def _bands(projection: Projection, start: int) -> Iterator[tuple[Ints, Floats]]:
    """Each band's columns, counted from ``start``, and its matrix without unused components."""
    n_components = projection.matrices.shape[2]
    for band, columns in enumerate(projection.columns):
        kept = projection.kept[projection.kept // n_components == band] % n_components
        yield start + columns, projection.matrices[band][:, kept]


def _packed(bands: Sequence[tuple[Ints, Floats]]) -> tuple[Ints, Floats, list[Ints]]:
    """The columns and matrices of tiles with bands on their diagonals, and the bands' outputs.

    The largest band comes first, and each goes into the first tile that has room.
    """
    shapes = np.array([matrix.shape for _, matrix in bands])
    room = np.maximum(shapes.max(axis=0), _LEAST_TILE)
    used, places = np.zeros_like(shapes), {}
    columns, matrices = np.zeros((len(bands), room[0]), np.intp), np.zeros((len(bands), *room))
    for band in np.argsort(-(shapes / room).max(axis=1)):
        tile = np.argmax((used + shapes[band] <= room).all(axis=1))
        inputs, outputs = map(slice, used[tile], used[tile] + shapes[band], strict=True)
        columns[tile, inputs], matrices[tile, inputs, outputs] = bands[band]
        places[band] = tile * room[1] + np.r_[outputs]
        used[tile] += shapes[band]
    filled = used.any(axis=1)
    return columns[filled], matrices[filled], [places[band] for band in range(len(bands))]
