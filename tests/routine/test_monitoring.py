import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayescal as bc
from bayescal.core.spectra import row_labels
from bayescal.routine import charts, monitoring
from bayescal.routine.agreement import Agreement
from bayescal.routine.cells import CellChart
from bayescal.routine.times import times_of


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
    with pytest.raises(ValueError, match="'01/02/2024' may have the day or the month"):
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


@pytest.mark.parametrize("marking", ["one id", "daily ids", "no ids", "three scans a day"])
def test_a_sealed_cell_is_held_to_its_own_repeatability(linear, mixtures, marking):
    rng, states = np.random.default_rng(0), []
    scans = 3 if marking == "three scans a day" else 1
    day = np.repeat(np.arange(24), scans)
    ids = {"daily ids": [f"QC-{d}" for d in day], "no ids": None}.get(marking, ["QC"] * len(day))
    time = np.datetime64("2024-03-01") + day if scans > 1 else None
    for _ in range(12):
        cell, _ = mixtures(1, rng)
        y = np.full(len(day), linear.predict(cell)[0] + 0.3)
        X = rng.normal(cell, 0.01, (len(day), 20))
        step = np.outer(day >= 20, 0.1 * linear.coef_ / (linear.coef_ @ linear.coef_))
        stable, stepped = (
            bc.monitor(linear, pd.DataFrame(S, ids), y, time=time) for S in (X, X + step)
        )
        states.append(
            [stable.attrs["in_control"], stepped["checks"]["alarm"].values[day >= 20].all()]
        )
    assert np.mean(states, axis=0).min() > 0.8
    assert stable["cells"]["visits"].item() == 24 and np.isnan(stable["summary"]["slope"])
    assert stable["cells"]["level"].item() == pytest.approx(-0.3, abs=0.02)


def test_a_cell_among_other_check_samples(linear, mixtures):
    rng = np.random.default_rng(1)
    X, y = mixtures(60, rng)
    X[::2], y[::2] = rng.normal(X[0], 0.01, (30, 20)), y[0]
    X[56::2] += 0.1 * linear.coef_ / (linear.coef_ @ linear.coef_)
    result = bc.monitor(linear, X, y)
    assert np.flatnonzero(result["checks"]["cell"]).tolist() == list(range(6, 60, 2))
    assert result["checks"]["alarm"][56::2].all() and result.attrs["in_control"] == 0


def test_a_cells_scores_are_standard_normal_from_the_start():
    rng = np.random.default_rng(0)
    z = np.array([CellChart.of(rng.normal(5, 0.01, 6), 0.0).z for _ in range(1000)])
    assert all(stats.kstest(column, "norm").pvalue > 0.01 for column in z.T)


def test_replicate_scans_raise_no_more_alarms_and_hide_no_run(linear, mixtures):
    rng, states = np.random.default_rng(2), []
    for _ in range(20):
        X, y = mixtures(20, rng)
        scans = pd.DataFrame(rng.normal(np.repeat(X, 9, 0), 0.01), np.repeat(list(range(20)), 9))
        states.append(bc.monitor(linear, scans, np.repeat(y, 9)).attrs["in_control"])
    assert np.mean(states) >= 0.85
    low = bc.monitor(linear, scans, np.repeat(linear.predict(X) - 0.1, 9))
    assert "cells" not in low.children and low["checks"]["rule"][-1] == "nine on one side"


def test_a_narrow_range_is_no_fault_of_the_slope():
    rng = np.random.default_rng(3)
    y = rng.normal(10, 0.2, 200)
    noisy = Agreement.of(rng.normal(y, 0.2), y, np.arange(200))
    assert noisy.slope < 0.6 and not list(monitoring._systematic_errors(noisy, 1000))


@pytest.mark.parametrize(
    ("dates", "dayfirst", "second"),
    [
        (["13/01/2024", "01/02/2024"], None, "2024-02-01"),
        (["1/13/2024", "1/2/2024 3:30 PM"], None, "2024-01-02T15:30"),
        (["01.01.24", "02.03.24 08:15"], None, "2024-03-02T08:15"),
        (["2024-01-01", "01/02/2024"], True, "2024-02-01"),
        (["01/03/2024", "01/02/2024"], False, "2024-01-02"),
        (["1 Jan 2024", "2024/02/03"], None, "2024-02-03"),
    ],
)
def test_dates_as_people_write_them(dates, dayfirst, second):
    assert times_of(dates, row_labels(None, 2), dayfirst)[1] == np.datetime64(second)


@pytest.mark.parametrize(
    ("dates", "dayfirst", "message"),
    [
        (["13/01/2024", "01/13/2024"], None, "different orders"),
        (["24-03-01", "24-03-02"], None, "year first or last"),
        (["01/02/2024", "01/13/2024"], True, "'01/13/2024'"),
        (["2024-01-01", "soon"], None, "'soon'"),
    ],
)
def test_dates_that_cannot_be_trusted_are_refused(dates, dayfirst, message):
    with pytest.raises(ValueError, match=message):
        times_of(dates, row_labels(None, 2), dayfirst)


def test_the_calibrations_own_scans_do_not_dilute_the_check_samples():
    data = bc.datasets.simulate(120, 30)
    model = bc.PLSR(random_state=0).fit(data.spectra[:90], "nitrogen")
    alone, among = (bc.monitor(model, X, "nitrogen") for X in (data.spectra[90:], data.spectra))
    assert among["summary"]["n_samples"] == 30
    assert among["summary"]["rmsep"] == pytest.approx(alone["summary"]["rmsep"])
    assert "90 references that the model was made from" in among.attrs["notes"]
