"""Fit with unlabeled spectra, and decide whether that beats the labeled samples alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayescal.core.folds import fold_rows
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, Ints
from bayescal.core.threads import blas_threads_for
from bayescal.models.classical import chain_without
from bayescal.models.linear import shift
from bayescal.models.linear.choice import FactorChoice, choose_factors, mean_squared_errors
from bayescal.models.linear.projection import METHODS, in_channels, joint_loadings, thomas_pcr
from bayescal.models.linear.record import UnlabeledUse
from bayescal.models.linear.unlabeled import Scatter, Unlabeled
from bayescal.preprocessing.base import Chain

# The eigenvalues of noise lie closer together than this ratio.
_CLEAR_DROP = 1.25
# On a floor of noise, eigenvalues this many places apart are still within this ratio.
_FLOOR_LENGTH, _FLOOR_RATIO = 5, 1.5
# In standard errors of a cross-validated squared error. The best of many noisy errors is lucky,
# so a choice against what is expected needs this much.
_CLEAR_GAIN = 3.0
# In standard errors, how far the mean prediction of unlabeled spectra may move with no drift.
_BY_CHANCE = 2.0
# The eigenvalues are examined at least this far, however few factors are asked for.
_RANKS_EXAMINED = 25
# Folds see this many directions of the unlabeled scatter for each rank examined.
_DIRECTIONS_PER_RANK = 4


@dataclass(frozen=True)
class ProjectedFit:
    """The data and options of one fit with unlabeled spectra."""

    samples: Samples
    features: Floats
    folds: Ints
    chain: Chain
    unlabeled: Unlabeled
    method: str
    centring: str
    pca_rank: int | None
    n_components: int | None
    most_factors: int
    selection: str

    def run(
        self, alone: FactorChoice, may_fall_back: bool, rng: np.random.Generator
    ) -> tuple[FactorChoice, UnlabeledUse]:
        """The model to keep, of the projected one and the labeled-only ``alone``, and a record."""
        X, pooled = self.features, self.centring == "pooled"
        scatter = self.unlabeled.scatter(self.chain.apply)
        with blas_threads_for(min(len(X) + len(scatter.rows), X.shape[1])):
            squares, loadings = joint_loadings(
                X, scatter, pooled, self._examined + _FLOOR_LENGTH + 1, exact=True
            )
            signal_rank = rank_above_noise(squares, self._examined)
            ranks = self._ranks_to_try(signal_rank, len(loadings))
            paths = self._cross_validate(scatter, ranks)
            errors, best = self._choose_rank(paths)
            projected = self._fit(loadings[: ranks[best]], paths[best])
            others = self.chain.apply(self.unlabeled.subsample(shift.MOST_ROWS, rng))
            p_value = shift.shift_p_value(
                X[rng.permutation(len(X))[: shift.MOST_ROWS]], others, rng
            )
        use = UnlabeledUse(
            count=len(self.unlabeled),
            method=self.method,
            centring=self.centring,
            pca_rank=projected.k if self._is_pcr else int(ranks[best]),
            used=True,
            shift_p_value=p_value,
            shift=scatter.mean - X.mean(axis=0),
            rmsecv_with=projected.squared_error**0.5,
            rmsecv_without=alone.squared_error**0.5,
            ranks=np.arange(1, len(projected.factors) + 1) if self._is_pcr else ranks,
            rmsecv_by_rank=np.sqrt(projected.squared_errors if self._is_pcr else errors),
            fingerprints=self.unlabeled.fingerprints,
        )
        if may_fall_back and not self._is_better(projected, alone, signal_rank, squares, use):
            return alone, replace(use, used=False)
        return projected, use

    @property
    def _is_pcr(self) -> bool:
        """Whether the rank is the number of factors, so that one path holds every rank."""
        return METHODS[self.method] is thomas_pcr

    @property
    def _examined(self) -> int:
        return max(_RANKS_EXAMINED, self.most_factors, self.pca_rank or 0)

    @property
    def _standard_error(self) -> float:
        """Of a mean squared error, relative to it."""
        return (2 / len(self.samples)) ** 0.5

    def _ranks_to_try(self, signal_rank: int, available: int) -> Ints:
        lowest = self.pca_rank or self.n_components or 1
        highest = self.pca_rank or (signal_rank if self.selection == "simplest" else self._examined)
        highest = min(max(lowest, highest), available)
        return np.arange(highest if self._is_pcr else min(lowest, highest), highest + 1)

    def _cross_validate(self, scatter: Scatter, ranks: Ints) -> Floats:
        """Out-of-fold paths, as (ranks, 2, samples, numbers of factors).

        A fold's own spectra stay out of its principal components too.
        """
        highest, pooled, n = int(ranks[-1]), self.centring == "pooled", len(self.samples)
        n_models = min(highest, n - 1, self.most_factors)
        paths = np.empty((len(ranks), 2, n, n_models))
        for rows, features, own in self._fold_views(scatter):
            training, y = np.delete(features, rows, axis=0), np.delete(self.samples.y, rows)
            own = replace(own, rows=own.rows[: _DIRECTIONS_PER_RANK * self._examined])
            loadings = joint_loadings(training, own, pooled, highest, exact=False)[1]
            fits = METHODS[self.method](training, y, loadings, ranks, n_models)
            scores = features[rows] @ loadings.T
            paths[:, :, rows] = [fit.path(scores, n_models) for fit in fits]
        return paths

    def _fold_views(self, scatter: Scatter) -> Iterator[tuple[Ints, Floats, Scatter]]:
        """Each fold's rows, and all the spectra as its own preprocessing gives them."""
        for rows in fold_rows(self.folds):
            if self.chain.learns:
                chain = chain_without(rows, self.chain.steps, self.samples)
                yield rows, chain.apply(self.samples.spectra), self.unlabeled.scatter(chain.apply)
            else:
                yield rows, self.features, scatter

    def _choose_rank(self, paths: Floats) -> tuple[Floats, int]:
        """Each rank's error, and the highest rank that is not clearly worse than the best."""
        errors = mean_squared_errors(paths[:, 0], self.samples)
        given = self.n_components and min(self.n_components, errors.shape[1])
        errors = errors[:, given - 1] if given else errors.min(axis=1)
        tolerance = _CLEAR_GAIN * self._standard_error if self.selection == "simplest" else 0.0
        return errors, int(np.flatnonzero(errors <= (1 + tolerance) * errors.min())[-1])

    def _fit(self, loadings: Floats, paths: Floats) -> FactorChoice:
        X, rank = self.features, np.array([len(loadings)])
        (factors,) = METHODS[self.method](X, self.samples.y, loadings, rank, paths.shape[-1])
        factors = in_channels(factors, loadings, X)
        return choose_factors(factors, paths, self.samples, self.n_components, self.selection)

    def _is_better(
        self,
        projected: FactorChoice,
        alone: FactorChoice,
        signal_rank: int,
        squares: Floats,
        use: UnlabeledUse,
    ) -> bool:
        y, floor = self.samples.y, squares[signal_rank:][: _FLOOR_LENGTH + 1]
        gains = (alone.estimates - y) ** 2 - (projected.estimates - y) ** 2
        # All that unlabeled spectra do is average out noise. That is expected to help when a few
        # components stand on a floor of noise, and there are enough labels to regress on them.
        if signal_rank < len(y) - 2 and len(floor) > 1 and floor[0] < _FLOOR_RATIO * floor[-1]:
            needed = -self._standard_error * float(np.mean((alone.estimates - y) ** 2))
        else:
            needed = _CLEAR_GAIN * gains.std(ddof=1) / np.sqrt(len(y))
        with_them, without = (use.shift @ model.coefficients for model in (projected, alone))
        # Drift that looks like the analyte does the most harm, so it gets a keener test of its own.
        chance = _BY_CHANCE * np.std(y, ddof=1) * np.sqrt(1 / len(y) + 1 / use.count)
        if use.shifted or abs(with_them) > chance:
            # A shift may be all drift, so how far it moves a model's predictions counts as bias.
            needed = max(float(needed), float(with_them**2 - without**2))
        return bool(gains.mean() > needed)


def rank_above_noise(squares: Floats, highest: int) -> int:
    """The number of components, up to ``highest``, before the last clear drop in size."""
    padded = np.append(squares, 0.0)[: highest + 1]
    drops = np.flatnonzero(padded[:-1] > _CLEAR_DROP * padded[1:])
    return int(drops[-1]) + 1 if drops.size else highest
