"""Find the map from a second instrument that changes the predictions least."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from bayescal.core.distances import squared_distances
from bayescal.core.files import PathLike
from bayescal.core.folds import assign_folds, fold_rows
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, Ints, listing
from bayescal.core.threads import blas_threads_for
from bayescal.evaluation.metrics import rmsep
from bayescal.evaluation.validation_set import same_spectra
from bayescal.models.domain import Domain, fit_domain, representative_rows
from bayescal.models.model import Model
from bayescal.preprocessing.wiener import WienerFilter, scatter_root
from bayescal.routine.adjusted import calibration_of
from bayescal.routine.inputs import known_scans, with_samples
from bayescal.routine.transferring.maps import Blend, Standardisation
from bayescal.routine.transferring.model import Pairs, Transfer, Transferred
from bayescal.routine.transferring.pairing import MIN_TRANSFER_SAMPLES, pair_scans

METHODS = ("auto", "offset", "pds", "wiener")

#: The reach and the ridge of each standardisation that is tried.
_STANDARDISATIONS = {
    "offset": (1, np.inf),
    "pds (narrow, stiff)": (3, 1e-2),
    "pds (narrow, supple)": (3, 1e-4),
    "pds (wide, stiff)": (10, 1e-2),
    "pds (wide, supple)": (10, 1e-4),
}
#: The ``noise`` and the ``share`` of each filter.
_FILTERS = {"noise": (100.0, 0.0), "variance": (0.0, 0.01)}
_FOLDS = 10
#: The best maps are averaged. One whose error is 9% above the best's gets half its weight.
_MOST_MAPS, _SHARPNESS, _LEAST_WEIGHT = 5, 8, 0.02
#: The correlation that scans of the same samples exceed, in their level or their prediction.
_MATCHED = 0.5
#: Calibration spectra enough for a covariance. The filter's cost grows with their square.
_MAX_PRIOR_ROWS = 400
#: A pair is suspect beyond this many robust standard deviations.
_SUSPECT = 6.0
#: So is a scan this many times as far from its own sample as from another, and as is usual.
_SWAPPED = 4.0

logger = logging.getLogger("bayescal")

#: The names of a standardisation and of the filter after it, if any.
type _Recipe = tuple[str, str | None]


def transfer(
    model: Model | PathLike, primary: Any, secondary: Any, *, method: str = "auto"
) -> Transferred:
    """Make a model for a second instrument from a few samples scanned on both.

    No reference values are needed. Several maps are cross-validated over the samples, and those
    that leave the least disagreement between the two instruments' predictions are averaged. The
    disagreement that remains is added to the intervals.

    Parameters
    ----------
    model : fitted model or path
    primary, secondary : DataArray, DataFrame or array
        The samples on the model's instrument and on the new one, whose wavelengths may differ.
        Rows are paired by id, or by position if either has none. Twenty samples is usual.
    method : {"auto", "offset", "pds", "wiener"}
        Subtract the mean difference; piecewise direct standardisation; either of these followed by
        a Wiener filter; or the best of them all.

    Returns
    -------
    model
        It takes the second instrument's spectra, and predicts and saves like any other.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(80, 30, random_state=0).spectra
    >>> model = bc.PLSR(random_state=0).fit(X[:60], "nitrogen")
    >>> moved = bc.transfer(model, X[60:], X[60:] + 0.02)
    >>> bool(abs(moved.predict(X[:5] + 0.02) - model.predict(X[:5])).max() < 0.01)
    True
    """
    if method not in METHODS:
        raise ValueError(f"method={method!r} is unknown. Choose from {', '.join(METHODS)}.")
    model = with_samples(model, "transferred")
    pairs, notes = pair_scans(model, primary, secondary), []
    swapped = _swapped(pairs, model.predictor_.axis.positions)
    if (
        0 < swapped.sum() <= len(swapped) / 3
        and pairs.subset(~swapped).n_samples >= MIN_TRANSFER_SAMPLES
    ):
        notes.append(
            f"Left out {listing(pairs.ids[swapped], 20)}, whose scans on the two instruments are "
            "not of the same sample. Check their ids."
        )
        pairs = pairs.subset(~swapped)
    moved = fit_transfer(model, pairs, method, parent=model, notes=notes)
    for note in moved.transfer.notes:
        logger.warning(note)
    return moved


def fit_transfer(
    model: Model,
    pairs: Pairs,
    option: str,
    parent: Model,
    seen: Floats | None = None,
    notes: Sequence[str] = (),
) -> Transferred:
    """The transferred model, from scans that are already paired.

    ``seen`` are the second instrument's scans of calibration samples, if not just the pairs'.
    """
    rng = np.random.default_rng(model.seed_)
    folds = fold_rows(assign_folds(len(pairs.ids), _FOLDS, rng, pairs.sample))
    first = _calibration_as_measured_now(model)
    prior = first.spectra[rng.permutation(len(first))[:_MAX_PRIOR_ROWS]]
    search = _Search(model, pairs, folds, prior)
    with blas_threads_for(len(prior)):
        recipes = search.run(option)
        _require_matching(pairs, search.predicted, search.errors["offset"])
        chosen, weights = _best_maps({name: search.errors[name] for name in recipes})
        maps = search.fit([recipes[name] for name in chosen], np.arange(len(pairs.ids)), prior)
        samples, domain = _as_second_instrument(model, first, pairs, folds)
    errors = np.array([search.errors[name] for name in chosen])
    # The maps' own errors, not their mean's, which the choice flatters. The factor makes it the
    # variance of Student's t, since it comes from few samples.
    variance = float(weights @ rmsep(errors) ** 2 * pairs.n_samples / (pairs.n_samples - 2))
    found = Transfer(
        pairs,
        option,
        Blend(weights, tuple(maps)),
        chosen,
        search.errors,
        search.predicted,
        variance,
        (*notes, *_cautions(model, pairs, weights @ errors)),
        pairs.secondary[same_spectra(pairs.primary, known_scans(model))] if seen is None else seen,
    )
    if calibration_of(model) is not model:  # its calibration was measured under other conditions
        known = samples.spectra[representative_rows(len(samples))]
        domain = domain.moved_to(known, pairs.secondary, pairs.secondary)
    own = model.domain_
    widest = max((widening.ratio for widening in model.predictor_.widenings), default=1.0)
    largest_sd = float(np.sqrt((widest * own.largest_sd) ** 2 + variance))
    domain = replace(domain, largest_sd=largest_sd, lowest=own.lowest, highest=own.highest)
    return Transferred(model, found, samples, domain, parent)


def _calibration_as_measured_now(model: Model) -> Samples:
    """The calibration set, moved to the mean of the check samples if the model has any."""
    samples = calibration_of(model).samples_
    if (checks := getattr(model, "checks", None)) is None:
        return samples
    shift = checks.spectra.mean(axis=0) - samples.spectra.mean(axis=0)
    return replace(samples, spectra=samples.spectra + shift)


def _best_maps(errors: dict[str, Floats]) -> tuple[tuple[str, ...], Floats]:
    """The best few maps and their weights. A few pairs cannot tell which is really the best."""
    spread = {name: float(rmsep(e)) + 1e-300 for name, e in errors.items() if np.isfinite(e).all()}
    if not spread:
        raise ValueError(
            "The model gives no prediction for the standardised spectra. Check that both "
            "instruments' spectra are the same quantity, such as absorbance."
        )
    ranked = sorted(spread, key=spread.__getitem__)[:_MOST_MAPS]
    weights = np.array([spread[ranked[0]] / spread[name] for name in ranked]) ** _SHARPNESS
    weights = weights[weights > _LEAST_WEIGHT]
    return tuple(ranked[: len(weights)]), weights / weights.sum()


def _require_matching(pairs: Pairs, predicted: Floats, errors: Floats) -> None:
    """Refuse pairs whose spectra and predictions both agree no better than different samples'."""

    def agree(first: Floats, second: Floats) -> bool:
        first, second = first - first.mean(), second - second.mean()
        lengths = np.linalg.norm(first) * np.linalg.norm(second)
        return bool(np.vdot(first, second) > _MATCHED * lengths)

    levels = agree(pairs.primary.mean(axis=1), pairs.secondary.mean(axis=1))
    if np.isfinite(errors).all() and not (levels or agree(predicted, predicted + errors)):
        raise ValueError(
            "The paired scans do not look like the same samples: neither their levels nor their "
            "predictions rise and fall together. Check the ids or the order of the rows, and use "
            "samples that differ from each other."
        )


class _Search:
    """Cross-validates maps by what they do to the model's predictions."""

    def __init__(self, model: Model, pairs: Pairs, folds: list[Ints], prior: Floats) -> None:
        self.model, self.pairs, self.folds, self.prior = model, pairs, folds, prior
        self.axes = (pairs.axis.positions, model.samples_.axis.positions)
        self.predicted = model.predictor_.mean(pairs.inputs(pairs.primary))
        self.errors: dict[str, Floats] = {}
        centre = prior.mean(axis=0)
        self.nearest = squared_distances(pairs.primary - centre, prior - centre).argmin(axis=1)

    def run(self, option: str) -> dict[str, _Recipe]:
        """The maps that ``option`` allows, by name."""
        unchanged = Standardisation.interpolating(self.axes)(self.pairs.secondary)
        self._record("none", unchanged)
        plain = ["offset"] if option == "offset" else list(_STANDARDISATIONS)
        recipes: dict[str, _Recipe] = {name: (name, None) for name in plain}
        self._cross_validate(recipes)
        if option in ("auto", "wiener"):
            best_pds = min(plain[1:], key=lambda name: rmsep(self.errors[name]))
            filtered: dict[str, _Recipe] = {
                f"wiener ({kind}) after {name}": (name, kind)
                for name in ("offset", best_pds)
                for kind in _FILTERS
            }
            self._cross_validate(filtered)
            recipes |= filtered
        return {name: r for name, r in recipes.items() if option in ("auto", name.split()[0])}

    def fit(
        self, recipes: Collection[_Recipe], rows: Ints, prior: Floats
    ) -> Iterator[tuple[Standardisation, WienerFilter | None]]:
        """Each recipe's map from these pairs. What several of them need is found once."""
        given, wanted = self.pairs.secondary[rows], self.pairs.primary[rows]
        standardisations = {
            name: Standardisation.fit(given, wanted, self.axes, *_STANDARDISATIONS[name])
            for name in {name for name, _ in recipes}
        }
        moments = cache(lambda: (prior.mean(axis=0), scatter_root(prior)))
        for name, kind in recipes:
            standardise, wiener = standardisations[name], None
            if kind:
                wiener = WienerFilter.fit(*moments(), standardise(given) - wanted, *_FILTERS[kind])
            yield standardise, wiener

    def _cross_validate(self, recipes: dict[str, _Recipe]) -> None:
        mapped = np.empty((len(recipes), *self.pairs.primary.shape))
        for rows in self.folds:
            # Transfer samples are often calibration samples, which the filter would recognise.
            prior = np.delete(self.prior, self.nearest[rows], axis=0)
            others = np.delete(np.arange(len(self.pairs.ids)), rows)
            maps = self.fit(recipes.values(), others, prior if len(prior) > 2 else self.prior)
            for result, one in zip(mapped, maps, strict=True):
                result[rows] = Blend(np.ones(1), (one,))(self.pairs.secondary[rows])
        for name, result in zip(recipes, mapped, strict=True):
            self._record(name, result)

    def _record(self, name: str, mapped: Floats) -> None:
        self.errors[name] = self.model.predictor_.mean(self.pairs.inputs(mapped)) - self.predicted


def _as_second_instrument(
    model: Model, samples: Samples, pairs: Pairs, folds: list[Ints]
) -> tuple[Samples, Domain]:
    """The calibration set as the second instrument would have measured it, and its domain.

    That is each spectrum standardised in reverse, plus the held-out residual of one of the pairs.
    """
    axes = (samples.axis.positions, pairs.axis.positions)

    def reverse(without: Any) -> Standardisation:
        given, wanted = (np.delete(a, without, axis=0) for a in (pairs.primary, pairs.secondary))
        return Standardisation.fit(given, wanted, axes, *_STANDARDISATIONS["pds (narrow, stiff)"])

    residuals = np.empty_like(pairs.secondary)
    for rows in folds:
        residuals[rows] = pairs.secondary[rows] - reverse(rows)(pairs.primary[rows])
    donor = np.arange(len(samples)) % len(residuals)
    spectra = reverse([])(samples.spectra) + residuals[donor]
    rows = representative_rows(len(samples))
    estimate, sd = calibration_of(model).out_of_fold_.moments()
    domain = fit_domain(
        pairs.secondary, spectra[rows], pairs.sample[donor[rows]], samples.references, estimate, sd
    )
    return replace(samples, spectra=spectra, axis=pairs.axis, scans=None, scan_rows=None), domain


def _swapped(pairs: Pairs, wavelengths: Floats) -> np.ndarray:
    """Which scans are far more like another sample. They spoil the maps, which then hide them."""
    scans = Standardisation.interpolating((pairs.axis.positions, wavelengths))(pairs.secondary)
    apart = np.sqrt(squared_distances(*(X - X.mean(axis=0) for X in (scans, pairs.primary))))
    own = apart.diagonal()
    return own > _SWAPPED * np.maximum(apart.min(axis=1), np.median(own) + 1e-6 * apart.max())


def _cautions(model: Model, pairs: Pairs, errors: Floats) -> Iterator[str]:
    own, other = model.samples_.axis.positions, pairs.axis.positions
    if missing := np.sum((own < other.min()) | (own > other.max())):
        yield f"The second instrument's range leaves out {missing} of the model's channels."
    deviations = np.abs(errors - np.median(errors))
    suspect = deviations > _SUSPECT * np.median(deviations) / special.ndtri(0.75)
    suspect &= deviations > calibration_of(model).out_of_fold_.scale.mean()
    if (suspect := suspect | _swapped(pairs, own)).any():
        yield (
            f"The two instruments disagree grossly on {listing(pairs.ids[suspect])}, which widens "
            "every interval. Check that these scans are of the same sample."
        )
    if np.mean(model.predictor_.summary(pairs.inputs(pairs.primary), 0.95)[:, -1] > 0) > 0.5:
        yield (
            "Most transfer samples are outside the model's domain, so the transfer's error on "
            "ordinary samples is not known. Transfer with samples like those to be predicted."
        )
