import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score

import bayescal as bc
from bayescal.evaluation.censored import fill_censored
from bayescal.routine.agreement import (
    Agreement,
    coverage_limit,
    error_limit,
    outlier_limit,
)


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


@pytest.mark.parametrize(("scans", "scan_sd"), [(10, 3.0), (10, 0.5), (3, 1.0), ("some", 1.0)])
def test_replicates_keep_the_stated_rates(scans, scan_sd):
    rng, rejected = np.random.default_rng(0), []
    sample = np.repeat(np.arange(20), rng.integers(1, 7, 20) if scans == "some" else scans)
    for _ in range(800):
        references, shared = rng.normal(10, 9, 20)[sample], rng.normal(size=20)[sample]
        errors = shared + rng.normal(0, scan_sd, len(sample))
        found = Agreement.of(references + errors, references, sample)
        rejected.append(
            [
                abs(found.bias) > found.bias_limit(0.05),
                found.sep > error_limit(np.hypot(1, scan_sd), found.df, 10**6, 0.05),
                np.abs(errors - found.bias).max()
                > found.sep * found.scan_outlier_limit(sample, 0.05),
            ]
        )
    np.testing.assert_allclose(np.mean(rejected, axis=0), 0.05, atol=0.03)


def test_figures_agree_with_other_libraries(linear, mixtures):
    rng = np.random.default_rng(5)
    X, y = mixtures(30, rng)
    scans, references = rng.normal(np.repeat(X, 3, axis=0), 0.01), np.repeat(y, 3)
    scans[4, 7] += 1
    result = bc.validate(linear, scans, references, replicates=np.arange(90) // 3)
    table, estimate = result["figures"].to_dataset().to_dataframe(), linear.predict(scans)
    line, by_sample = stats.linregress(estimate, references), estimate.reshape(30, 3)
    np.testing.assert_allclose(
        table.loc["all", ["r2", "intercept", "repeatability"]],
        [r2_score(references, estimate), line.intercept, np.sqrt(by_sample.var(1, ddof=1).mean())],
    )
    assert table.rmsep["mean of each sample's scans"] == pytest.approx(
        np.sqrt(np.mean((by_sample.mean(axis=1) - y) ** 2))
    )
    sound = ~result["samples"]["out_of_domain"].values
    squares = pd.Series((estimate - references)[sound] ** 2).groupby(np.flatnonzero(sound) // 3)
    assert not sound[4]
    assert table.rmsep["not flagged"] == pytest.approx(np.sqrt(squares.mean().mean()))
    assert result["sample_means"]["n_scans"].values.tolist() == [3] * 30


def test_figures_by_a_column(model, seeds, tmp_path):
    X = seeds(40, 1)
    site = np.array(["north", "south/east", None, "north"] * 10, dtype=object)
    X = X.assign_coords(site=("sample_id", site), mass=("sample_id", np.arange(40.0)))
    result = bc.validate(model, X, X.nitrogen + (site == "north"), by=["Site", "mass"])
    table = result["by_site"].to_dataset().to_dataframe()
    assert table.n_samples.to_dict() == {"north": 20, "south/east": 10, "(empty)": 10}
    np.testing.assert_allclose(table.bias, [-1, 0, 0], atol=0.1)
    assert result["by_mass"]["level"].values[0] == "0 to 9"
    result.save(tmp_path / "result.nc")
    assert str(bc.load_result(tmp_path / "result.nc")) == str(result)


def test_several_targets(calibration, seeds, tmp_path):
    def with_protein(X):
        return X.assign_coords({"protein/dm": 6.25 * X.nitrogen})

    cal, X = with_protein(calibration), with_protein(seeds(30, 1))
    models = [bc.PLSR(random_state=0).fit(cal, name) for name in ("nitrogen", "protein/dm")]
    result = bc.validate(models, X, max_rmsep={"protein/dm": 0.01}, alpha=0.001)
    assert result["summary"]["passed"].values.tolist() == [True, False]
    assert result.attrs["passed"] == 0 and "Tests (protein/dm)" in str(result)
    alone = bc.validate(models[0], X, "nitrogen", alpha=0.001)
    np.testing.assert_array_equal(result["nitrogen/tests"]["value"], alone["tests"]["value"])
    result.save(tmp_path / "result.nc")
    assert str(bc.load_result(tmp_path / "result.nc")) == str(result)
    with pytest.raises(ValueError, match="y is one column"):
        bc.validate(models, X, "nitrogen")


def test_censored_errors_are_scipys_maximum_likelihood_ones():
    rng = np.random.default_rng(0)
    estimate = rng.normal(0, 1, 200)
    y = estimate + rng.normal(0.3, 0.5, 200)
    sides, limits = np.select([y < -0.3, y > 1.5], [-1, 1]), np.clip(y, -0.3, 1.5)
    filled, unseen = fill_censored(estimate, np.ones(200), limits, sides, np.arange(200))
    gaps = limits - estimate
    known = stats.CensoredData(gaps[sides == 0], left=gaps[sides < 0], right=gaps[sides > 0])
    mean, sd = stats.norm.fit(known)
    found = Agreement.of(estimate, filled, np.arange(200), unseen)
    np.testing.assert_allclose([found.bias, found.rmsep], [-mean, np.hypot(mean, sd)], atol=1e-3)


def test_limits_keep_the_rates_and_the_power(linear, mixtures):
    def reported(y):
        return np.where(y < 9.6, "<9.6", y.astype(object))

    rng, rejected = np.random.default_rng(1), []
    for _ in range(60):
        X, y = mixtures(40, rng)
        rejected.append(~bc.validate(linear, X, reported(y))["tests"]["passed"].values)
    assert np.mean(rejected) < 0.07 and np.mean(rejected, axis=0).max() < 0.15
    assert "bias" in failed(bc.validate(linear, X, reported(y + 0.3)))
    wrong = bc.validate(linear, X, reported(np.where(y == y.max(), 0, y)))
    assert wrong["samples"]["outlier"].values[y.argmax()]
    with pytest.raises(ValueError, match="at least 5 numbers"):
        bc.validate(linear, X, reported(y - 3))


def test_an_exported_model_is_validated_and_monitored(linear, mixtures, tmp_path):
    X, y = mixtures(30, np.random.default_rng(1))
    bc.export(linear, tmp_path / "small.nc")
    exported, full = (bc.validate(model, X, y) for model in (tmp_path / "small.nc", linear))
    np.testing.assert_allclose(exported["tests"]["highest"], full["tests"]["highest"])
    assert "holds no calibration samples" in exported.attrs["notes"]
    assert bc.monitor(tmp_path / "small.nc", X, y + 1).attrs["in_control"] == 0


def test_a_corrected_model_is_judged_by_its_own_error(linear, mixtures):
    rng = np.random.default_rng(2)
    (checks, values), (X, y) = mixtures(40, rng), mixtures(40, rng)
    corrected = bc.correct(linear, checks, rng.normal(values + 1, 0.4))
    assert not failed(bc.validate(corrected, X, rng.normal(y + 1, 0.4), min_rpd=1)) & {"SEP"}


def test_an_odd_spectrum_on_the_right_side_of_its_limit_adds_no_large_error():
    rng, sides = np.random.default_rng(0), -(np.arange(30) == 0).astype(int)
    estimate = rng.normal(5, 1, 30)
    limits, sd = rng.normal(estimate, 0.1) + (sides < 0), np.where(sides < 0, 20, 0.1)
    filled, unseen = fill_censored(estimate, sd, limits, sides, np.arange(30))
    assert Agreement.of(estimate, filled, np.arange(30), unseen).rmsep < 0.13
