"""A distance between spectra, as the linear map of their views that makes it Euclidean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats, Ints
from bayescal.models.auto.views import View, look

# The views of a whole library at once would take several times its memory.
_ROWS = 1024


@stored("metric_projection", "view centre columns matrices kept")
@dataclass(frozen=True, eq=False)
class Projection:
    """A small matrix for each band of one view. Zeros pad them all to one shape."""

    view: str
    centre: Floats
    #: (band, column of the band): where that column is in the view.
    columns: Ints
    #: (band, column of the band, component)
    matrices: Floats
    #: Which of all the bands' components are features, and not padding.
    kept: Ints

    def __call__(self, values: Floats) -> Floats:
        bands, width, components = self.matrices.shape
        by_band = np.take(values - self.centre, self.columns.ravel(), axis=1)
        scores = by_band.reshape(-1, bands, width).transpose(1, 0, 2) @ self.matrices
        return np.take(scores.transpose(1, 0, 2).reshape(-1, bands * components), self.kept, axis=1)

    def scaled(self, gains: Floats) -> Self:
        """With each feature multiplied by its gain."""
        return replace(self, matrices=self.matrices * self._padded(gains[None])[0, :, None])

    def slopes(self, gradient: Floats) -> Floats:
        """A gradient by the features, as one by the columns of the view."""
        by_column = self._padded(gradient).transpose(1, 0, 2) @ self.matrices.mT
        result = np.zeros((len(self.centre), len(gradient)))
        np.add.at(result, self.columns, by_column.mT)
        return result.T

    def _padded(self, features: Floats) -> Floats:
        bands, _, components = self.matrices.shape
        padded = np.zeros((len(features), bands * components))
        padded[:, self.kept] = features
        return padded.reshape(-1, bands, components)


@stored("metric", "views projections rotation")
@dataclass(frozen=True, eq=False)
class Metric:
    """The features of several views, side by side."""

    views: Mapping[str, View]
    projections: Sequence[Projection]
    rotation: Floats | None = None

    def __call__(self, spectra: Floats) -> Floats:
        return self.project(look(self.views, spectra))

    def in_blocks(self, spectra: Floats) -> Floats:
        return np.vstack(
            [self(part) for part in np.split(spectra, range(_ROWS, len(spectra), _ROWS))]
        )

    def project(self, viewed: Mapping[str, Floats]) -> Floats:
        """The features of spectra whose views are at hand."""
        features = np.hstack([part(viewed[part.view]) for part in self.projections])
        return features if self.rotation is None else features @ self.rotation

    @property
    def n_features(self) -> int:
        whole = sum(len(part.kept) for part in self.projections)
        return whole if self.rotation is None else self.rotation.shape[1]

    def scaled(self, gains: Floats) -> Self:
        """With each feature, before any rotation, multiplied by its gain."""
        return replace(self, projections=[part.scaled(own) for part, own in self._split(gains)])

    def compressed(self, features: Floats, most: int) -> Self:
        """With only the ``most`` directions along which these features of it vary most."""
        if features.shape[1] <= most:
            return self
        directions = principal_components(features - features.mean(axis=0))[1][:, :most]
        rotation = directions.copy() if self.rotation is None else self.rotation @ directions
        return replace(self, rotation=rotation)

    def slopes(self, gradient: Floats) -> dict[str, Floats]:
        """A gradient by the features, as one by the columns of each view."""
        gradient = gradient if self.rotation is None else gradient @ self.rotation.T
        return {part.view: part.slopes(own) for part, own in self._split(gradient)}

    def _split(self, by_feature: Floats) -> Iterator[tuple[Projection, Floats]]:
        ends = np.cumsum([len(part.kept) for part in self.projections])
        return zip(self.projections, np.split(by_feature, ends[:-1], axis=-1), strict=True)


@stored("metric_features", "metric source rows")
@dataclass(frozen=True, eq=False)
class Features:
    """A member's training features, which are saved as the spectra that they come from."""

    metric: Metric
    #: Its ``values`` are the spectra that the metric takes.
    source: Any
    rows: Ints

    @cached_property
    def values(self) -> Floats:
        return self.metric.in_blocks(self.source.values[self.rows])


def principal_components(centred: Floats) -> tuple[Floats, Floats]:
    """The variances, largest first, and their directions as columns. None is only rounding."""
    n_rows, n_columns = centred.shape
    wide = n_columns > n_rows
    variances, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    real = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1]
    variances, vectors = variances[real], vectors[:, real]
    return variances / n_rows, centred.T @ vectors / np.sqrt(variances) if wide else vectors
