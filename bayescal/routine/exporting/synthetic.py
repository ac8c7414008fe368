"""Made-up spectra like a model's own, to be its anchors and to question it with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayescal.core.distances import squared_distances
from bayescal.core.inputs import Inputs
from bayescal.core.spectra import Floats

#: Each made-up spectrum mixes this many real ones.
MIXED = 8
#: None of which has a larger weight than this.
_MOST_WEIGHT = 0.55
#: A label that no calibration has, and the share of made-up spectra that get it.
UNSEEN, _UNSEEN_SHARE = "", 0.08
#: The share of questions that are odd spectra, so that the export fails as the model does.
_ODD_SHARE = 0.2
#: A question moves by about this share of the difference between two neighbours.
_STEP = 0.5


class Synthesiser:
    """``seen`` is the known spectra as each kernel model gets them, which says which are alike."""

    def __init__(
        self, known: Inputs, rng: np.random.Generator, seen: Sequence[Floats] = ()
    ) -> None:
        self.known, self.rng = known, rng
        centred = known.values - known.values.mean(axis=0)
        scaled = [rows / (np.linalg.norm(rows.std(axis=0)) + 1e-300) for rows in seen or [centred]]
        self.neighbours = _nearest(np.hstack(scaled))
        left, sizes, self.axes = np.linalg.svd(centred, full_matrices=False)
        self.scores = left * sizes

    def mixes(self, count: int, pull: Floats | None = None) -> Inputs:
        """Weighted sums of neighbours. Some weights are negative, so that they spread as widely.

        ``pull`` draws each one that share of the way to its own real spectrum.
        """
        rng, known = self.rng, self.known
        centres = np.resize(rng.permutation(len(known)), count)
        rows = self.neighbours[centres]
        weights = rng.standard_normal(rows.shape) / np.sqrt(rows.shape[1])
        weights[:, 0] = np.abs(weights[:, 0]) + 0.3
        for _ in range(20):
            weights += (1 - weights.sum(axis=1, keepdims=True)) / rows.shape[1]
            weights = np.clip(weights, -_MOST_WEIGHT, _MOST_WEIGHT)
        weights /= weights.sum(axis=1, keepdims=True)
        if pull is not None:
            weights += pull[:, None] * (np.eye(1, rows.shape[1]) - weights)

        def mixed(values: np.ndarray) -> Any:
            return sum((w * values[r].T).T for w, r in zip(weights.T, rows.T, strict=True))

        unseen = rng.random(count) < _UNSEEN_SHARE
        covariates = {
            name: mixed(column)
            if column.dtype.kind == "f"
            else np.where(unseen, UNSEEN, column[centres])
            for name, column in known.covariates.items()
        }
        return Inputs(mixed(known.values), covariates)

    def questions(self, count: int) -> Inputs:
        """Mixes whose minor features are fresh ones, as those of every new spectrum are."""
        rng, (n_known, rank) = self.rng, self.scores.shape
        first = np.exp(rng.uniform(np.log(min(5, rank / 3)), np.log(rank / 2), (count, 1)))
        # Questions are not kept, so unlike anchors they may come near a real, unusual sample.
        mixes = self.mixes(count, pull=np.maximum(rng.uniform(-0.6, 1.1, count), 0.0))
        mixes = self._stepped(mixes)
        is_minor = np.arange(rank) >= np.ceil(first)
        own = (mixes.values - self.known.values.mean(axis=0)) @ self.axes.T * is_minor
        minor = self.scores[rng.integers(n_known, size=count)] * is_minor
        residuals = (minor * rng.choice([-1.0, 1.0], minor.shape)) @ self.axes
        # A slow wave moves a residual out of the span of the known spectra, and keeps its texture.
        along = np.linspace(0, 2 * np.pi, residuals.shape[1])
        residuals *= np.cos(rng.uniform(0, 3, (count, 1)) * along + rng.uniform(0, 7, (count, 1)))
        spectra = mixes.values - own @ self.axes
        spectra += np.exp(rng.normal(0.2, 0.4, (count, 1))) * residuals
        odd = rng.random(count) < _ODD_SHARE
        spectra[odd] += self._faults(spectra[odd], residuals[odd])
        return mixes.holding(spectra)

    def _stepped(self, mixes: Inputs) -> Inputs:
        """A new sample differs from its neighbours as they do from each other."""
        rng, known = self.rng, self.known
        pairs = rng.permuted(self.neighbours[rng.integers(len(known), size=len(mixes))], axis=1)
        sizes = rng.normal(0, _STEP, len(mixes))

        def moved(values: np.ndarray, real: np.ndarray) -> np.ndarray:
            if real.dtype.kind != "f":
                return values
            return values + (sizes * (real[pairs[:, 0]] - real[pairs[:, -1]]).T).T

        covariates = {n: moved(own, known.covariates[n]) for n, own in mixes.covariates.items()}
        return Inputs(moved(mixes.values, known.values), covariates)

    def _faults(self, spectra: Floats, residuals: Floats) -> Floats:
        """Large residuals, spikes and bands, steps, shifts, and going too far in a known way."""
        rng, (count, n_channels) = self.rng, spectra.shape
        spread = self.known.values.std(axis=0).mean()
        apart = np.arange(n_channels) - rng.uniform(0, n_channels, (count, 1))
        widths = np.exp(rng.uniform(-1, np.log(n_channels), (count, 1)))
        others = self.known.values[rng.integers(len(self.known), size=count)]
        kinds = [
            30 * residuals,
            3 * spread * np.exp(-0.5 * (apart / widths) ** 2),
            spread * (apart > 0),
            3 * np.diff(spectra, axis=1, prepend=spectra[:, :1]),
            3 * (spectra - others),
            0.1 * spread * rng.standard_normal(spectra.shape),
            0.5 * spectra,
        ]
        size = rng.choice([-1.0, 1.0], count) * np.exp(rng.uniform(-3.5, 0.5, count))
        return size[:, None] * np.array(kinds)[rng.integers(len(kinds), size=count), range(count)]


def _nearest(rows: Floats) -> np.ndarray:
    """Each row's own position, and those of its neighbours."""
    distances = squared_distances(rows - rows.mean(axis=0))
    np.fill_diagonal(distances, -1.0)
    return np.argsort(distances, axis=1)[:, :MIXED]
