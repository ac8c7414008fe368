"""How a deviation may vary from spectrum to spectrum, beyond its level and slope.

It is free where the calibration says little, and small among the calibration's own spectra: its
covariance is the posterior's of a plain GP fitted to them. That GP is the same for every kind of
model, so that one with no posterior of its own adapts as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from bayescal.core.records import secret_generator, stored
from bayescal.core.spectra import Axis, Floats
from bayescal.models.auto.views import View

_VIEWS = ("raw", "1st derivative", "1st derivative + SNV", "2nd derivative + SNV")
#: In root mean square distances from the calibration's centre. NIR calibrations are near linear.
_LENGTH_SCALE = 6.0
#: Each round weights the channels by the last fit's slope, smoothed over this share of the axis.
_RELEVANCE_ROUNDS, _RELEVANCE_WIDTH = 2, 1 / 40
#: No channel counts for less than this share of the average.
_LEAST_RELEVANCE = 0.01
#: The ratios of signal variance to noise variance that are tried.
_SIGNALS = np.logspace(0, 8, 33)
#: An exported anchor is a mix of this many real ones.
_MIXED = 8


@stored("deviation_kernel", "views centre weights anchors variance projection")
@dataclass(frozen=True, eq=False)
class Shape:
    """An RBF kernel on weighted pretreatments, given the calibration spectra."""

    views: Sequence[View]
    centre: Floats
    weights: Floats
    #: Places in the space where the kernel's length scale is one.
    anchors: Floats
    #: The prior variance, in units of the calibration's noise variance.
    variance: float
    #: From a spectrum's kernel with the anchors to its explained part, and to any further terms.
    projection: Floats

    @classmethod
    def fit(cls, features: Floats, axis: Axis, y: Floats) -> Self:
        """From pretreated calibration spectra, and their references in units of the noise."""
        from bayescal.models.auto.pretreatments import make_views  # an export loads without it

        made = make_views(features, axis, _VIEWS)
        views = [made[name] for name in _VIEWS if name in made] or list(made.values())
        blocks = [view(features) for view in views]
        sizes = [block.shape[1] for block in blocks]
        centre = np.hstack(blocks).mean(axis=0)
        centred = np.hstack(blocks) - centre
        weights = np.repeat([block.var(axis=0).sum() ** -0.5 for block in blocks], sizes)
        plain = weights
        for left in range(_RELEVANCE_ROUNDS, -1, -1):
            weights = weights / (_LENGTH_SCALE * np.sqrt(centred.var(axis=0) @ weights**2))
            anchors = centred * weights
            kernel = rbf(anchors, anchors)
            variance, solved = _likeliest(kernel, y)
            if left:
                slope = (solved @ anchors) * weights / plain
                width = _RELEVANCE_WIDTH * np.mean(sizes)
                relevance = scipy.ndimage.gaussian_filter1d(slope**2, width) + 1e-300
                weights = plain * np.sqrt(relevance / relevance.mean() + _LEAST_RELEVANCE)
        root = scipy.linalg.cholesky(kernel + np.eye(len(y)) / variance, lower=True)
        whitening = scipy.linalg.solve_triangular(root, np.eye(len(y)), lower=True).T
        return cls(tuple(views), centre, weights, anchors, variance, whitening)

    def place(self, features: Floats) -> Floats:
        viewed = np.concatenate([view(features) for view in self.views], axis=1)
        return (viewed - self.centre) * self.weights

    def project(self, places: Floats) -> Floats:
        return rbf(places, self.anchors) @ self.projection

    def covariance(self, features: Floats) -> Floats:
        places = self.place(features)
        explained = self.project(places)
        return self.variance * (rbf(places, places) - explained @ explained.T)

    def anonymous(self) -> Self:
        """Nearly the same function on anchors that are random mixes of neighbouring ones."""
        rng, anchors = secret_generator(self.anchors), self.anchors
        near = rng.permutation(np.argsort(-rbf(anchors, anchors), axis=1)[:, :_MIXED])
        mixes = np.einsum(
            "ij,ijk->ik", rng.dirichlet(np.full(near.shape[1], 2), len(near)), anchors[near]
        )
        mixes = mixes.astype(np.float16).astype(float)  # which a file compresses to a quarter
        places = np.vstack([anchors, mixes])
        projection = np.linalg.lstsq(rbf(places, mixes), self.project(places), rcond=1e-11)[0]
        return replace(self, anchors=mixes, projection=projection)

    def with_checks(self, features: Floats) -> Self:
        """One whose projection ends in a column for the covariance with each of these spectra."""
        places = self.place(features)
        across = np.vstack([-self.projection @ self.project(places).T, np.eye(len(places))])
        explained = np.pad(self.projection, ((0, len(places)), (0, 0)))
        projection = np.hstack([explained, self.variance * across])
        return replace(self, anchors=np.vstack([self.anchors, places]), projection=projection)


def rbf(places: Floats, others: Floats) -> Floats:
    own, other = np.sum(places**2, axis=1)[:, None], np.sum(others**2, axis=1)
    return np.exp(places @ others.T - 0.5 * (own + other))


def _likeliest(kernel: Floats, y: Floats) -> tuple[float, Floats]:
    """The signal variance of the highest evidence at unit noise, and the weights of that fit."""
    means = kernel.mean(axis=0)
    eigenvalues, vectors = scipy.linalg.eigh(
        kernel - means - means[:, None] + means.mean(), driver="evd"
    )
    rotated = (y - y.mean()) @ vectors
    variances = 1 + np.outer(_SIGNALS, np.maximum(eigenvalues, 0.0))
    best = (np.log(variances) + rotated**2 / variances).sum(axis=1).argmin()
    return float(_SIGNALS[best]), vectors @ (_SIGNALS[best] * rotated / variances[best])
