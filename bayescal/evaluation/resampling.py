"""Seeded splits of one data set, and fits on them that give the same result on any worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

from bayescal.core.covariates import split_covariates
from bayescal.core.progress import progress
from bayescal.core.references import numbers_per_row
from bayescal.core.repeats import blank, combine, first_rows
from bayescal.core.samples import MIN_SAMPLES, collect_samples
from bayescal.core.spectra import Ints, listing, per_row, row_labels
from bayescal.core.splits import fill
from bayescal.core.threads import one_blas_thread
from bayescal.evaluation.evidence import score_validation
from bayescal.evaluation.forecasts import covariates_of, forecast, without_others
from bayescal.evaluation.paired import MIN_SAMPLES as MIN_VALIDATION
from bayescal.evaluation.scored import Scored
from bayescal.evaluation.validation_set import ValidationSet, collect_validation
from bayescal.models.base import Calibration
from bayescal.models.gpr import GPR
from bayescal.models.linear.estimators import PCR, PLSR
from bayescal.models.linear.pretreatment import best_pretreated
from bayescal.models.lssvm import LSSVM
from bayescal.models.results import seed_from

CI_PROB = 0.95
_DEFAULT_SHARE = 0.7
_ATTEMPTS = 50


@dataclass(frozen=True, eq=False)
class Split:
    #: Codes of physical samples. The calibration's are shuffled, so its first few are a random set.
    calibration: Ints
    validation: Ints
    seed: int


class Resampler:
    """Random splits that keep each group, or else each run of related samples, on one side."""

    def __init__(
        self,
        models: dict[str, Any],
        X: Any,
        y: Any,
        replicates: Any,
        groups: Any,
        random_state: Any,
    ) -> None:
        for name, model in models.items():
            if not hasattr(model, "fit"):
                raise ValueError(
                    f"{name!r} is a {type(model).__name__}, which cannot be fitted again. "
                    "A study takes models, such as bc.PLSR(). To score this one, use bc.compare."
                )
        self.models, covariates = models, covariates_of(models.values())
        self.data = data = collect_validation(X, y, replicates, covariates, censored=True)
        self.seed = seed_from(random_state)
        self.groups = None
        self._unit = combine(data.related[first_rows(data.sample)])
        if not self._unit.any():
            self._unit = np.arange(data.n_samples)
        if groups is not None:
            marks = per_row(groups, data.labels, "groups")
            if (empty := blank(marks[data.rows])).any():
                raise ValueError(
                    f"groups is empty for sample(s) {listing(data.ids[empty])}. "
                    "Give every sample a group."
                )
            self.groups = marks
            self._unit = combine(marks[data.rows][first_rows(data.sample)])

    def splits(self, n_splits: int, n_calibration: int | float | None) -> list[Split]:
        n = self.data.n_samples
        if not isinstance(n_splits, Integral) or n_splits < 1:
            raise ValueError(f"n_splits is {n_splits!r}. Give a whole number of at least 1.")
        wanted = _DEFAULT_SHARE if n_calibration is None else n_calibration
        if isinstance(wanted, float) and 0 < wanted < 1:
            wanted = int(wanted * n + 1e-9)
        if not isinstance(wanted, Integral) or not MIN_SAMPLES <= wanted <= n - MIN_VALIDATION:
            raise ValueError(
                f"Cannot calibrate on {wanted!r} of {n} samples. Give a whole number or a share "
                f"that leaves at least {MIN_SAMPLES} to calibrate and {MIN_VALIDATION} to validate."
            )
        return [self._split(number, int(wanted)) for number in range(n_splits)]

    def _split(self, number: int, wanted: int) -> Split:
        rng = np.random.default_rng([self.seed, number])
        chosen = np.zeros(len(self._unit), dtype=bool)
        # Groups of uneven sizes may leave one side nearly empty, and another order may not.
        for _ in range(_ATTEMPTS):
            order = rng.permutation(self._unit.max() + 1)
            # Groups may be too large to fit in a small calibration set; it then samples from one.
            tried = fill(order, self._unit, max(wanted, np.sum(self._unit == order[0])))
            if np.sum(~tried) >= MIN_VALIDATION and tried.sum() > chosen.sum():
                chosen = tried
            if 2 * chosen.sum() >= wanted:
                break
        if chosen.sum() < MIN_SAMPLES:
            raise ValueError("The groups leave no samples to validate on. Give more groups.")
        calibration = rng.permutation(np.flatnonzero(chosen))[:wanted]
        return Split(calibration, np.flatnonzero(~chosen), int(rng.integers(2**31)))

    def run(
        self,
        trials: Sequence[tuple[Split, int | None]],
        choose_preprocess: bool,
        n_jobs: int | None,
    ) -> list[Scored]:
        """Score every model on each split, fitted on so many of its calibration samples."""
        tasks = (
            delayed(_trial)(
                self.models,
                self._part(split.calibration[:size]),
                self._part(split.validation),
                self.groups,
                split.seed,
                choose_preprocess,
            )
            for split, size in trials
        )
        # Workers that are threads of this process share its limit, so it is held here too.
        with one_blas_thread:
            results = Parallel(n_jobs=n_jobs, return_as="generator")(tasks)
            return list(progress(results, "Fitting", total=len(trials)))

    def _part(self, samples: Ints) -> ValidationSet:
        return self.data.subset(np.isin(self.data.sample, samples))


def with_chosen_preprocessing(
    models: dict[str, Any], X: Any, y: Any, *, random_state: int, **marks: Any
) -> dict[str, Any]:
    """The models, with the steps that PLSR prefers in those that have none and need some."""
    bare = [
        name
        for name, model in models.items()
        if isinstance(model, PLSR | PCR | LSSVM | GPR) and model.preprocess is None
    ]
    if not bare:
        return models
    X = split_covariates(X, covariates_of(models.values()))[0]
    references, sides = numbers_per_row(y, row_labels(X, len(X)), "y", censored=True)
    # PLSR takes no limits, so the exact references choose.
    exact = np.where(sides == 0, references, np.nan)
    # Not through choose_preprocessing, which would log the same notes for every split.
    samples = collect_samples(X, exact, **marks, censored=True)
    steps = best_pretreated(PLSR(random_state=random_state), samples).preprocess
    return models | {name: clone(models[name]).set_params(preprocess=steps) for name in bare}


def _trial(
    models: dict[str, Any],
    calibration: ValidationSet,
    validation: ValidationSet,
    groups: np.ndarray | None,
    seed: int,
    choose_preprocess: bool,
) -> Scored:
    if groups is not None:
        groups = groups[calibration.rows]
        if len(set(groups[first_rows(calibration.sample)])) < 2:
            groups = None
    forecasts, covariates = {}, covariates_of(models.values())
    # Rounding depends on the number of BLAS threads, and a sampler magnifies it.
    with one_blas_thread:
        X, y, marks = calibration.spectra, calibration.reported, calibration.sample
        if choose_preprocess:
            models = with_chosen_preprocessing(
                models, X, y, replicates=marks, groups=groups, random_state=seed
            )
        for name, template in models.items():
            model = clone(template)
            unseeded = [
                key
                for key, value in model.get_params().items()
                if key.endswith("random_state") and value is None
            ]
            model.set_params(**dict.fromkeys(unseeded, seed))
            X = without_others(model, calibration, covariates).spectra
            if isinstance(model, Calibration):
                # Not through fit, which would log the same notes for every split.
                options: dict[str, Any] = {"covariates": model.covariate_names(), "censored": True}
                model.fit_samples(
                    collect_samples(X, y, marks, groups, None, model.response, **options)
                )
            elif calibration.censoring is not None:
                raise ValueError(
                    f"{name!r} cannot be fitted on references that are only limits, such as "
                    f"{y[calibration.censoring != 0][0]}. Study GPR or AutoGPR, which can."
                )
            else:
                model.fit(X, y)
            forecasts[name] = forecast(name, model, without_others(model, validation, covariates))
    return score_validation(forecasts, validation, CI_PROB)
