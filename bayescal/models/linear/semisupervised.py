"""Fit with unlabeled spectra, and decide whether that beats the labeled samples alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayescal.folds import fold_rows
from bayescal.models.classical import chain_without
from bayescal.models.linear import shift
from bayescal.models.linear.candidate import Candidate, choose_factors, mean_squared_errors
from bayescal.models.linear.projection import METHODS, in_channels, joint_loadings, thomas_pcr
from bayescal.models.linear.unlabeled import Scatter, Unlabeled
from bayescal.models.results import units_of
from bayescal.models.samples import Samples
from bayescal.serialization import saveable
from bayescal.spectra import WAVELENGTH, Axis, Floats, Ints
from bayescal.threads import blas_threads_for

if TYPE_CHECKING:
    from bayescal.models.linear.model import FactorModel

_SHIFT_LEVEL = 0.01
# The eigenvalues of noise lie closer together than this ratio.
_CLEAR_DROP = 1.25
# In standard errors of a cross-validated squared error. The best of many noisy errors is lucky,
# so a choice against the prior expectation needs this much.
_CLEAR_GAIN = 3.0
# Folds see this many times the highest rank of the unlabeled scatter's directions.
_DIRECTIONS_PER_RANK = 4


@saveable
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


def fit_with_unlabeled(
    model: FactorModel, X: Floats, source: Unlabeled, alone: Candidate, rng: np.random.Generator
) -> tuple[Candidate, UnlabeledUse]:
    """The model to keep, of the projected one and the labeled-only ``alone``, and the record."""
    samples, n = model.samples_, len(X)
    automatic = model.unlabeled_method == "auto"
    name = model.unlabeled_methods[0] if automatic else model.unlabeled_method
    scatter = source.scatter(model.preprocess_.apply)
    with blas_threads_for(min(n + len(scatter.rows), X.shape[1])):
        highest = model.pca_rank or max(model.max_components, model.n_components or 0)
        pooled = model.centring == "pooled"
        squares, loadings = joint_loadings(X, scatter, pooled, highest + 1, exact=True)
        signal_rank = _signal_rank(squares, highest)
        ranks = _ranks_to_try(model, name, signal_rank, min(highest, len(loadings)))
        paths = _cross_validate(model, name, X, source, scatter, ranks)
        errors = mean_squared_errors(paths[:, 0], samples)
        given = model.n_components and min(model.n_components, errors.shape[1])
        errors = errors[:, given - 1] if given else errors.min(axis=1)
        standard_error = np.sqrt(2 / n)
        tolerance = 1 + _CLEAR_GAIN * standard_error if model.selection == "simplest" else 1.0
        best = np.flatnonzero(errors <= tolerance * errors.min())[-1]
        loadings = loadings[: ranks[best]]
        (factors,) = METHODS[name](X, samples.y, loadings, ranks[[best]], paths.shape[-1])
        factors = in_channels(factors, loadings, X)
        projected = choose_factors(
            factors, paths[best], samples, model.n_components, model.selection
        )
        others = model.preprocess_.apply(source.subsample(shift.MOST_ROWS, rng))
        p_value = shift.shift_p_value(X[rng.permutation(n)[: shift.MOST_ROWS]], others, rng)
    use = UnlabeledUse(
        count=len(source),
        method=name,
        centring=model.centring,
        pca_rank=projected.k if METHODS[name] is thomas_pcr else int(ranks[best]),
        used=True,
        shift_p_value=p_value,
        shift=scatter.mean - factors.centre,
        rmsecv_with=projected.squared_error**0.5,
        rmsecv_without=alone.squared_error**0.5,
        ranks=ranks,
        rmsecv_by_rank=np.sqrt(errors),
        fingerprints=source.fingerprints,
    )
    # Averaging out noise is all that unlabeled spectra do. It can be expected to help when a few
    # components stand on a floor of noise, and the labeled samples are enough to regress on them.
    expected = signal_rank < min(n - 2, 0.8 * max(highest, model.max_components))
    allowance = 1 + standard_error if expected else 1 / (1 + _CLEAR_GAIN * standard_error)
    if automatic and not _is_better(projected, alone, allowance, use, samples.y):
        return alone, replace(use, used=False)
    return projected, use


def _is_better(
    projected: Candidate, alone: Candidate, allowance: float, use: UnlabeledUse, y: Floats
) -> bool:
    if not projected.squared_error < allowance * alone.squared_error:
        return False
    if not use.shifted:
        return True
    # A shift may be all drift, so how far it moves a model's predictions counts as that one's bias.
    with_them, without = (
        np.mean((model.paths[0, :, model.k - 1] - y) ** 2) + (use.shift @ model.coefficients) ** 2
        for model in (projected, alone)
    )
    return bool(with_them < without)


def _signal_rank(squares: Floats, highest: int) -> int:
    """The number of components before the last clear drop in their eigenvalues."""
    padded = np.append(squares, 0.0)[: highest + 1]
    drops = np.flatnonzero(padded[:-1] > _CLEAR_DROP * padded[1:])
    return int(drops[-1]) + 1 if drops.size else highest


def _ranks_to_try(model: FactorModel, method: str, signal_rank: int, highest: int) -> Ints:
    lowest = min(model.n_components or 1, highest)
    if model.pca_rank is None and model.selection == "simplest":
        highest = max(signal_rank, lowest)
    if model.pca_rank is not None or METHODS[method] is thomas_pcr:
        lowest = highest  # Thomas' PCR has the lower ranks in its path over numbers of factors
    return np.arange(lowest, highest + 1)


def _cross_validate(
    model: FactorModel, method: str, X: Floats, source: Unlabeled, scatter: Scatter, ranks: Ints
) -> Floats:
    """Out-of-fold paths, as (ranks, 2, samples, numbers of factors).

    A fold's own spectra stay out of its principal components too.
    """
    highest, pooled = int(ranks[-1]), model.centring == "pooled"
    n_models = min(highest, len(X) - 1, max(model.max_components, model.n_components or 0))
    paths = np.empty((len(ranks), 2, len(X), n_models))
    for rows, features, own in _fold_views(model, X, source, scatter):
        training, y = np.delete(features, rows, axis=0), np.delete(model.samples_.y, rows)
        own = replace(own, rows=own.rows[: _DIRECTIONS_PER_RANK * max(highest, 25)])
        loadings = joint_loadings(training, own, pooled, highest, exact=False)[1]
        scores = features[rows] @ loadings.T
        for path, fit in zip(
            paths, METHODS[method](training, y, loadings, ranks, n_models), strict=True
        ):
            path[:, rows] = fit.path(scores, n_models)
    return paths


def _fold_views(
    model: FactorModel, X: Floats, source: Unlabeled, scatter: Scatter
) -> Iterator[tuple[Ints, Floats, Scatter]]:
    """Each fold's rows, and all the spectra as its own preprocessing gives them."""
    samples = model.samples_
    for rows in fold_rows(model.folds_):
        if model.preprocess_.learns:
            chain = chain_without(rows, model.preprocess, samples)
            yield rows, chain.apply(samples.spectra), source.scatter(chain.apply)
        else:
            yield rows, X, scatter
