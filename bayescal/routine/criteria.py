"""The tests of a validation, each with its limits and its finding in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayescal.core.spectra import listing
from bayescal.models.predictor import Predictor
from bayescal.routine.agreement import Agreement, coverage_limit, error_limit


@dataclass(frozen=True)
class Criterion:
    """A statistic, the range in which it passes, and what each outcome means."""

    name: str
    value: float
    lowest: float
    highest: float
    if_passed: str
    if_failed: str

    @property
    def passed(self) -> bool:
        """A limit that is NaN does not apply."""
        return not (np.isnan(self.value) or self.value < self.lowest or self.value > self.highest)

    @property
    def finding(self) -> str:
        return self.if_passed if self.passed else self.if_failed


def error_tests(
    found: Agreement,
    chance: Agreement,
    predictor: Predictor,
    alpha: float,
    max_rmsep: float | None,
    min_rpd: float,
) -> Iterator[Criterion]:
    """``chance`` is ``found`` for the rows that are independent, and so sets the limits."""
    expected, n_calibration = predictor.rmsecv, predictor.n_samples
    limit = chance.bias_limit(alpha)
    yield Criterion(
        "bias",
        found.bias,
        -limit,
        limit,
        f"The bias of {found.bias:+.3g} is within the ±{limit:.3g} that chance explains.",
        f"Predictions are too {'high' if found.bias > 0 else 'low'} by {abs(found.bias):.3g} on "
        f"average, more than the ±{limit:.3g} that chance explains.",
    )
    limit = error_limit(expected, chance.df, n_calibration - 1, alpha)
    yield Criterion(
        "SEP",
        found.sep,
        np.nan,
        limit,
        f"The scatter of the errors, {found.sep:.3g}, agrees with the cross-validated "
        f"{expected:.3g}.",
        f"The scatter of the errors, {found.sep:.3g}, is larger than the cross-validated "
        f"{expected:.3g} allows ({limit:.3g} at most).",
    )
    limit = chance.slope_limit(alpha)
    yield Criterion(
        "slope",
        found.slope,
        1 - limit - found.flattening,
        1 + limit,
        f"The slope of reference on predicted, {found.slope:.3f}, cannot be told from 1.",
        f"The slope of reference on predicted is {found.slope:.3f}, not 1 ± {limit:.3f}: the "
        "error depends on the level.",
    )
    source = "that is required"
    if max_rmsep is None:
        max_rmsep = error_limit(expected, chance.df + 1, n_calibration, alpha)
        source = "that cross-validation allows"
    yield Criterion(
        "RMSEP",
        found.rmsep,
        np.nan,
        max_rmsep,
        f"The total error, {found.rmsep:.3g}, is within the {max_rmsep:.3g} {source}.",
        f"The total error, {found.rmsep:.3g}, is above the {max_rmsep:.3g} {source}.",
    )
    rpd = found.rpd
    yield Criterion(
        "RPD",
        rpd,
        min_rpd,
        np.nan,
        f"The references vary {rpd:.3g} times as much as the errors; {min_rpd:g} is required.",
        f"The references vary only {rpd:.3g} times as much as the errors; {min_rpd:g} is required.",
    )


def outlier_test(deviation: np.ndarray, ids: np.ndarray, limit: float) -> Criterion:
    order = np.argsort(-deviation)
    return Criterion(
        "outliers",
        float(deviation.max()),
        np.nan,
        limit,
        f"No error is an outlier: the largest is {deviation.max():.3g} SEP from the bias.",
        f"The error is more than {limit:.3g} SEP from the bias for sample(s) "
        f"{listing(ids[order][deviation[order] > limit], 10)}. Check the reference and the scan.",
    )


def coverage_test(covered: float, n: int, ci_prob: float, alpha: float) -> Criterion:
    limit = coverage_limit(n, ci_prob, alpha)
    held = f"The {100 * ci_prob:g}% intervals hold {covered:.1%} of the references"
    return Criterion(
        "coverage",
        covered,
        limit,
        np.nan,
        f"{held}, which is within chance of what they should.",
        f"{held}, fewer than the {limit:.1%} that chance explains.",
    )


def as_group(tests: list[Criterion]) -> xr.Dataset:
    shown = {"value": "Value", "lowest": "Lower limit", "highest": "Upper limit"}
    columns: dict[str, Any] = {
        name: ("test", [getattr(t, name) for t in tests], {"long_name": title, "format": "#.3g"})
        for name, title in shown.items()
    }
    columns["passed"] = ("test", [test.passed for test in tests], {"long_name": "Passed"})
    labels = {"test": [t.name for t in tests], "finding": ("test", [t.finding for t in tests])}
    return xr.Dataset(columns, labels, {"caption": "Tests"})
