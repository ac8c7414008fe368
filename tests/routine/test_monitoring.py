import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescal as bc
from bayescal.routine import charts


@pytest.mark.parametrize("seed", range(3))
def test_the_rules_are_those_of_a_plain_loop(seed):
    z = np.random.default_rng(seed).normal(0.9, 1.2, 1000)
    expected = []
    for row, value in enumerate(z):
        same_side = np.sign(value) * z[: row + 1]
        broken = [
            abs(value) > 3,
            abs(value) > 2 and (same_side[-3:] > 2).sum() >= 2,
            (same_side[-9:] > 0).sum() == 9,
        ]
        expected.append(charts.RULES[broken.index(True)] if any(broken) else "")
    assert charts.broken_rules(z, np.arange(1000)).tolist() == expected
    assert set(expected) == {"", *charts.RULES}


def test_rescans_of_one_sample_make_no_run():
    assert not any(charts.broken_rules(np.full(12, 2.5), np.zeros(12, dtype=int)))


def test_a_steady_process_is_seldom_out_of_control(linear, mixtures):
    rng = np.random.default_rng(1)
    states = [bc.monitor(linear, *mixtures(40, rng)).attrs["in_control"] for _ in range(40)]
    assert np.mean(states) >= 0.85


def test_a_step_in_the_errors_is_found_and_dated(linear, mixtures):
    X, y = mixtures(60, np.random.default_rng(2))
    result = bc.monitor(linear, X, y - 0.7 * (np.arange(60) >= 40))
    assert result.attrs["in_control"] == 0
    assert abs(result["checks"]["current"].values.argmax() - 40) <= 1
    assert result["summary"]["bias"] == pytest.approx(0.7, abs=0.12)
    assert not result["drift"]["alarm"].any()


def test_drift_too_small_to_flag_a_spectrum_shows_without_references(linear, mixtures):
    X, _ = mixtures(120, np.random.default_rng(3))
    X[60:] += 0.007 * np.cos(np.arange(20) * 2)
    result = bc.monitor(linear, X)
    drift = result["drift"]
    assert drift["out_of_domain"][60:].mean() < 0.3
    assert drift["alarm"][80:].all() and drift["alarm"][:60].mean() < 0.1
    assert "suspect the instrument" in str(result).replace("\n ", "")


def test_one_faulty_spectrum_is_no_drift(linear, mixtures):
    X, _ = mixtures(30, np.random.default_rng(4))
    X[-2, 7] += 50
    result = bc.monitor(linear, X)
    assert result.attrs["in_control"] == 1 and result["drift"]["out_of_domain"][-2]


def test_time_gives_the_order_and_rows_may_lack_references(model, seeds, tmp_path):
    X = seeds(30, 1)
    X = X.assign_coords(
        day=("sample_id", pd.date_range("2024-01-25", periods=30).strftime("%Y-%m-%d")),
        nitrogen=X.nitrogen.where(np.arange(30) % 3 == 0),
    )
    shuffled = bc.monitor(
        model, X[np.random.default_rng(0).permutation(30)], "nitrogen", time="day"
    )
    plain = bc.monitor(model, X, "nitrogen")
    np.testing.assert_allclose(shuffled["checks"]["error"], plain["checks"]["error"])
    np.testing.assert_allclose(shuffled["drift"]["score_drift"], plain["drift"]["score_drift"])
    shuffled.save(tmp_path / "chart.nc")
    assert (
        "Check samples" in bc.report.monitoring_page(bc.load_result(tmp_path / "chart.nc")).render()
    )
    with pytest.raises(ValueError, match="'01/02/2024'.*year first"):
        bc.monitor(model, X, time=["01/02/2024"] * 30)


def test_a_correction_is_the_least_squares_line(linear, mixtures):
    rng = np.random.default_rng(5)
    (X, y), (new, _) = mixtures(40, rng), mixtures(9, rng)
    line = stats.linregress(linear.predict(X), 1.3 * y - 2)
    np.testing.assert_allclose(
        bc.correct(linear, X, 1.3 * y - 2).predict(new),
        line.intercept + line.slope * linear.predict(new),
    )
    np.testing.assert_allclose(
        bc.correct(linear, X, y + 1).predict(new),
        linear.predict(new) + np.mean(y + 1 - linear.predict(X)),
    )


def test_intervals_allow_for_a_correction_from_few_samples(linear, mixtures):
    rng, covered = np.random.default_rng(6), []
    for _ in range(60):
        (X, y), (new, truth) = mixtures(5, rng), mixtures(100, rng)
        predicted = bc.correct(linear, X, y + 1).predictive(new)
        covered.append((predicted.lower <= truth + 1) & (truth + 1 <= predicted.upper))
    assert 0.94 < np.mean(covered) < 0.98


def test_on_the_log_scale_a_bias_is_a_factor(calibration, seeds):
    model = bc.PLSR(response="log", random_state=0).fit(calibration, "nitrogen")
    checks, new = seeds(30, 1), seeds(10, 2)
    corrected = bc.correct(model, checks, 1.5 * checks.nitrogen, slope=False)
    np.testing.assert_allclose(corrected.predict(new) / model.predict(new), 1.5, rtol=0.02)
    assert "on the log scale" in str(corrected)


def test_corrections_that_cannot_be_made_are_explained(linear, mixtures):
    X, y = mixtures(20, np.random.default_rng(7))
    with pytest.raises(ValueError, match="bias correction needs at least 5"):
        bc.correct(linear, X[:4], y[:4])
    with pytest.raises(ValueError, match="slope correction needs at least 10"):
        bc.correct(linear, X[:9], y[:9], slope=True)
    with pytest.raises(ValueError, match="do not clearly rise"):
        bc.correct(linear, X, y[::-1], slope=True)
    with pytest.raises(ValueError, match="bc.update"):
        bc.correct(linear, X, y).fit(X, y)
