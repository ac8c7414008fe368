import numpy as np
import pytest
from scipy import stats

import bayescal as bc
from bayescal.routine.agreement import Agreement, coverage_limit, error_limit, outlier_limit


def failed(result):
    passed = result["tests"]["passed"].to_series()
    return set(passed.index[~passed])


def test_statistics_and_limits_agree_with_scipy(linear, mixtures):
    X, y = mixtures(30, np.random.default_rng(1))
    tests = bc.validate(linear, X, y)["tests"].to_dataset().to_dataframe()
    estimate = linear.predict(X)
    errors, line = estimate - y, stats.linregress(estimate, y)
    sep = errors.std(ddof=1)
    np.testing.assert_allclose(
        tests.value[["bias", "SEP", "slope", "RMSEP", "RPD"]],
        [errors.mean(), sep, line.slope, np.sqrt(np.mean(errors**2)), y.std(ddof=1) / sep],
    )
    interval = stats.ttest_1samp(errors, 0).confidence_interval()
    np.testing.assert_allclose(
        tests.highest[["bias", "SEP", "slope"]],
        [
            interval.high - errors.mean(),
            linear.rmsecv_ * np.sqrt(stats.f.ppf(0.95, 29, 1999)),
            1 + stats.t.ppf(0.975, 28) * line.stderr,
        ],
    )


def test_grubbs_limit_is_the_tabulated_one():
    limits = [outlier_limit(n, 0.05) for n in (10, 20, 50)]
    np.testing.assert_allclose(limits, [2.290, 2.709, 3.128], atol=1e-3)


@pytest.mark.parametrize("n", [10, 37, 200])
def test_the_coverage_limit_is_the_strictest_that_keeps_the_rate(n):
    least = round(n * coverage_limit(n, 0.95, 0.05))
    assert stats.binom.cdf(least - 1, n, 0.95) <= 0.05 < stats.binom.cdf(least, n, 0.95)


@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_each_test_rejects_at_its_stated_rate(alpha):
    rng, n, rejected = np.random.default_rng(0), 15, []
    for _ in range(3000):
        estimate, errors = rng.normal(10, 3, n), rng.normal(size=n)
        rmsecv = np.sqrt(rng.chisquare(40) / 40)
        found = Agreement.of(estimate, estimate - errors, np.arange(n))
        rejected.append(
            [
                abs(found.bias) > found.bias_limit(alpha),
                abs(found.slope - 1) > found.slope_limit(alpha),
                found.sep > error_limit(rmsecv, n - 1, 40, alpha),
                np.abs(errors - found.bias).max() > found.sep * outlier_limit(n, alpha),
            ]
        )
    np.testing.assert_allclose(np.mean(rejected, axis=0), alpha, atol=0.055 * np.sqrt(alpha))


def test_each_fault_fails_its_own_test(linear, mixtures):
    rng = np.random.default_rng(4)
    X, y = mixtures(60, rng)
    sound = bc.validate(linear, X, y)
    assert sound.attrs["passed"] == 1 and "Passed all 7 tests on 60" in str(sound)
    biased = bc.validate(linear, X, y + 0.3)
    assert "bias" in failed(biased) and not failed(biased) & {"SEP", "slope"}
    assert "Predictions are too low" in str(biased)
    assert "slope" in failed(bc.validate(linear, X, 10 + 1.2 * (y - 10)))
    assert {"SEP", "RMSEP", "coverage"} <= failed(bc.validate(linear, X, rng.normal(y, 0.4)))
    typed = bc.validate(linear, X, y + 3 * (np.arange(60) == 7))
    assert np.flatnonzero(typed["samples"]["outlier"]).tolist() == [7]
    assert failed(bc.validate(linear, X, y, max_rmsep=0.1, min_rpd=9)) == {"RMSEP", "RPD"}


def test_replicate_scans_do_not_count_as_more_samples(linear, mixtures):
    rng = np.random.default_rng(3)
    X, y = mixtures(20, rng)
    scans = rng.normal(np.repeat(X, 3, axis=0), 1e-4)
    once, thrice = bc.validate(linear, X, y), bc.validate(linear, scans, np.repeat(y, 3))
    assert thrice.attrs["n_samples"] == 20
    np.testing.assert_allclose(thrice["tests"]["highest"], once["tests"]["highest"], rtol=0.01)


def test_calibration_samples_are_named_and_left_out(model, calibration, seeds):
    new = seeds(20, 1)
    X = np.vstack([calibration.values[:4].round(6), new.values])
    result = bc.validate(model, X, np.r_[calibration.nitrogen[:4], new.nitrogen])
    assert "Left out 4 row(s) that were in the calibration" in result.attrs["notes"]
    alone = bc.validate(model, new, "nitrogen")
    np.testing.assert_allclose(result["tests"]["value"], alone["tests"]["value"])
    with pytest.raises(ValueError, match="has not seen"):
        bc.validate(model, calibration, "nitrogen")


def test_a_correction_is_not_validated_on_its_own_check_samples(model, seeds):
    checks = seeds(20, 1)
    corrected = bc.correct(model, checks, checks.nitrogen + 0.2)
    with pytest.raises(ValueError, match="20 row.* or its correction"):
        bc.validate(corrected, checks, checks.nitrogen + 0.2)


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (9, {}, "9 new sample.* at least 10"),
        (20, {"alpha": 5}, "alpha is 5"),
        (20, {"ci_prob": 95}, "ci_prob is 95"),
        (20, {"max_rmsep": -1}, "max_rmsep is -1"),
    ],
)
def test_bad_input_is_explained(model, seeds, n, options, message):
    with pytest.raises(ValueError, match=message):
        bc.validate(model, seeds(n, 1), "nitrogen", **options)


def test_the_page_gives_each_outcome_and_keeps_ids_as_text(model, seeds):
    X = seeds(30, 1)
    X = X.assign_coords(sample_id=["<b>$x$</b>", *X.sample_id.values[1:]])
    result = bc.validate(model, X, X.nitrogen + 2 * (np.arange(30) == 0))
    page = bc.report.validation_page(result).render()
    assert "&lt;b&gt;$x$" in page and "<b>" not in page
    assert page.count("<td>FAIL</td>") == len(failed(result)) > 0
    assert "certifies compliance with neither" in page
