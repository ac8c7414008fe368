"""Move a calibration to a second instrument."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from bayescal.domain import Domain, fit_domain, representative_rows
from bayescal.evaluation.metrics import rmsep
from bayescal.files import PathLike
from bayescal.folds import assign_folds, fold_rows
from bayescal.kernels import squared_distances
from bayescal.models.adjusted import Pairs, Transfer, Transferred
from bayescal.models.base import Calibration
from bayescal.models.samples import Samples
from bayescal.preprocessing.transfer import Standardisation, WienerFilter
from bayescal.routine.inputs import fitted, response_estimates
from bayescal.routine.pairing import pair_scans
from bayescal.spectra import Floats, Ints, listing
from bayescal.threads import blas_threads_for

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
_FILTERS = {"noise": (10.0, 0.0), "variance": (0.0, 0.01)}
_FOLDS = 10
#: Calibration spectra enough for a covariance. The filter's cost grows with their square.
_MAX_PRIOR_ROWS = 400
#: A pair is suspect beyond this many robust standard deviations.
_SUSPECT = 6.0


def transfer(
    model: Calibration | PathLike, primary: Any, secondary: Any, *, method: str = "auto"
) -> Transferred:
    """Make a model for a second instrument from a few samples scanned on both.

    No reference values are needed. The map is chosen by cross-validation over the samples, for the
    least disagreement between the two instruments' predictions, and the disagreement that remains
    is added to the intervals.

    Parameters
    ----------
    model : fitted model or path
    primary, secondary : DataArray, DataFrame or array
        The samples on the model's instrument and on the new one, whose wavelengths may differ.
        Rows are paired by id, or by position if either has none. Twenty samples is usual.
    method : {"auto", "offset", "pds", "wiener"}
        Subtract the mean difference; piecewise direct standardisation; either of these followed by
        a Wiener filter; or whichever does best.

    Returns
    -------
    model
        It takes the second instrument's spectra, and predicts and saves like any other.
    """
    if method not in METHODS:
        raise ValueError(f"method={method!r} is unknown. Choose from {', '.join(METHODS)}.")
    model = fitted(model)
    return fit_transfer(model, pair_scans(model, primary, secondary), method)


def fit_transfer(model: Calibration, pairs: Pairs, option: str) -> Transferred:
    """The transferred model, from scans that are already paired."""
    rng = np.random.default_rng(model.seed_)
    folds = fold_rows(assign_folds(len(pairs.ids), _FOLDS, rng, pairs.sample))
    prior = model.samples_.spectra[rng.permutation(len(model.samples_))[:_MAX_PRIOR_ROWS]]
    search = _Search(model, pairs, folds, prior)
    with blas_threads_for(len(prior)):
        recipes = search.run(option)
        spread = {name: np.nan_to_num(rmsep(search.errors[name]), nan=np.inf) for name in recipes}
        best = min(spread, key=spread.__getitem__)
        standardisation, wiener = search.fit(*recipes[best], np.arange(len(pairs.ids)), prior)
        samples, domain = _as_second_instrument(model, pairs, folds)
    if not np.isfinite(spread[best]):
        raise ValueError(
            "The model gives no prediction for the standardised spectra. Check that both "
            "instruments' spectra are the same quantity, such as absorbance."
        )
    # The variance of Student's t, since the spread itself comes from few samples.
    variance = float(spread[best] ** 2 * pairs.n_samples / (pairs.n_samples - 2))
    notes = tuple(_cautions(model, pairs, search.errors[best]))
    found = Transfer(
        pairs,
        option,
        best,
        standardisation,
        wiener,
        search.errors,
        search.predicted,
        variance,
        notes,
    )
    largest_sd = np.sqrt(model.domain_.largest_sd**2 + variance)
    return Transferred(model, found, samples, replace(domain, largest_sd=float(largest_sd)))


class _Search:
    """Cross-validates maps by what they do to the model's predictions."""

    def __init__(self, model: Calibration, pairs: Pairs, folds: list[Ints], prior: Floats) -> None:
        self.model, self.pairs, self.folds, self.prior = model, pairs, folds, prior
        self.axes = (pairs.axis.positions, model.samples_.axis.positions)
        self.predicted = response_estimates(model, pairs.primary)
        self.errors: dict[str, Floats] = {}
        centre = prior.mean(axis=0)
        self.nearest = squared_distances(pairs.primary - centre, prior - centre).argmin(axis=1)

    def run(self, option: str) -> dict[str, tuple[str, str | None]]:
        """The standardisation and the filter of each map that ``option`` allows, by name."""
        unchanged = Standardisation.interpolating(self.axes)(self.pairs.secondary)
        self._record("none", unchanged)
        plain = ["offset"] if option == "offset" else list(_STANDARDISATIONS)
        recipes: dict[str, tuple[str, str | None]] = {name: (name, None) for name in plain}
        self._cross_validate(recipes)
        if option in ("auto", "wiener"):
            best_pds = min(plain[1:], key=lambda name: rmsep(self.errors[name]))
            filtered: dict[str, tuple[str, str | None]] = {
                f"wiener ({kind}) after {name}": (name, kind)
                for name in ("offset", best_pds)
                for kind in _FILTERS
            }
            self._cross_validate(filtered)
            recipes |= filtered
        return {name: r for name, r in recipes.items() if option in ("auto", name.split()[0])}

    def fit(
        self, name: str, kind: str | None, rows: Ints, prior: Floats
    ) -> tuple[Standardisation, WienerFilter | None]:
        given, wanted = self.pairs.secondary[rows], self.pairs.primary[rows]
        standardisation = Standardisation.fit(given, wanted, self.axes, *_STANDARDISATIONS[name])
        if kind is None:
            return standardisation, None
        differences = standardisation(given) - wanted
        return standardisation, WienerFilter.fit(prior, differences, *_FILTERS[kind])

    def _cross_validate(self, recipes: dict[str, tuple[str, str | None]]) -> None:
        for name, recipe in recipes.items():
            mapped = np.empty_like(self.pairs.primary)
            for rows in self.folds:
                # Transfer samples are often calibration samples, which the filter would recognise.
                prior = np.delete(self.prior, self.nearest[rows], axis=0)
                others = np.delete(np.arange(len(mapped)), rows)
                standardisation, wiener = self.fit(
                    *recipe, others, prior if len(prior) > 2 else self.prior
                )
                spectra = standardisation(self.pairs.secondary[rows])
                mapped[rows] = spectra if wiener is None else wiener(spectra)
            self._record(name, mapped)

    def _record(self, name: str, mapped: Floats) -> None:
        self.errors[name] = response_estimates(self.model, mapped) - self.predicted


def _as_second_instrument(
    model: Calibration, pairs: Pairs, folds: list[Ints]
) -> tuple[Samples, Domain]:
    """The calibration set as the second instrument would have measured it, and its domain.

    That is each spectrum standardised in reverse, plus the held-out residual of one of the pairs.
    """
    samples = model.samples_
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
    estimate, sd = model.out_of_fold_.moments()
    domain = fit_domain(
        pairs.secondary, spectra[rows], pairs.sample[donor[rows]], samples.references, estimate, sd
    )
    return replace(samples, spectra=spectra, axis=pairs.axis, scans=None, scan_rows=None), domain


def _cautions(model: Calibration, pairs: Pairs, errors: Floats) -> Iterator[str]:
    own, other = model.samples_.axis.positions, pairs.axis.positions
    if missing := np.sum((own < other.min()) | (own > other.max())):
        yield f"The second instrument's range leaves out {missing} of the model's channels."
    deviations = np.abs(errors - np.median(errors))
    suspect = deviations > _SUSPECT * np.median(deviations) / special.ndtri(0.75)
    if (suspect := suspect & (deviations > model.out_of_fold_.scale.mean())).any():
        yield (
            f"The two instruments disagree grossly on {listing(pairs.ids[suspect])}, which widens "
            "every interval. Check that these scans are of the same sample."
        )
    if model.predictive(pairs.primary).out_of_domain.mean() > 0.5:
        yield (
            "Most transfer samples are outside the model's domain, so the transfer's error on "
            "ordinary samples is not known. Transfer with samples like those to be predicted."
        )
