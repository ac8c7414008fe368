import numpy as np
import pytest
from scipy import stats

from bayescal.evaluation import paired


def errors(n, r=0.8, repeats=2000, seed=0):
    u, v = np.random.default_rng(seed).standard_normal((2, repeats, n))
    return u, r * u + np.sqrt(1 - r**2) * v


def covered(interval, truth):
    return np.mean((interval.lower <= truth) & (truth <= interval.upper))


def test_fearn_factor_for_thirty_samples_correlated_at_0_8():
    interval = paired.spread_ratio(np.array(4.0), np.array(1.0), np.array(1.6), 28, 0.95)
    assert interval == pytest.approx((2, 2 / 1.258887, 2 * 1.258887), rel=1e-6)


def test_bias_difference_is_the_paired_t_interval():
    a, b = errors(25, repeats=1)
    expected = stats.ttest_rel(a[0], b[0]).confidence_interval(0.9)
    assert paired.mean_difference(a[0], b[0], 0.9)[1:] == pytest.approx(expected)


@pytest.mark.parametrize("n", [5, 12, 160])
@pytest.mark.parametrize("r", [0.0, 0.8, 0.99])
def test_intervals_reach_their_coverage_for_normal_errors(n, r):
    a, b = errors(n, r, repeats=20_000)
    a = 1.3 * a
    u, v = a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True)
    sep = paired.spread_ratio((u * u).sum(1), (v * v).sum(1), (u * v).sum(1), n - 2, 0.95)
    assert covered(sep, 1.3) == pytest.approx(0.95, abs=0.007)
    assert covered(paired.mean_difference(a + 0.4, b, 0.95), 0.4) == pytest.approx(0.95, abs=0.007)
    a, b = a[:2000], b[:2000]
    rmsep = paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[0]
    assert covered(rmsep, 1.3) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("n", [30, 160])
@pytest.mark.parametrize("fault", ["bias", "heavy tails"])
def test_rmsep_interval_holds_where_errors_are_not_standard_normal(n, fault):
    a, b = errors(n)
    if fault == "bias":
        a, truth = a + 1, np.sqrt(2)
    else:
        scale = np.random.default_rng(1).chisquare(5, a.shape) ** -0.5
        a, b, truth = 1.3 * a * scale, b * scale, 1.3
    assert 0.93 < covered(paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[0], truth) < 0.975


def test_rmsep_interval_of_a_large_set_has_the_width_of_the_delta_method():
    a, b = (e[0] ** 2 for e in errors(20_000, repeats=1))
    b = 1 + 0.1 * b  # a bias that leaves the two models' errors very different in kind
    interval = paired.rmsep_ratio(a, b, np.sqrt(a * b), 0.95)[0]
    expected = 1.96 * stats.sem(a / a.mean() - b / b.mean())
    assert np.log(interval.upper / interval.lower) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize(("n", "tolerance"), [(12, 0.0005), (60, 0.01), (700, 0.01)])
def test_rmsep_limits_are_where_a_sign_flip_test_just_rejects(n, tolerance):
    a, b = (e[0] for e in errors(n, repeats=1))
    interval = paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[0]
    for limit in interval[1:]:
        differences = (a**2 - limit**2 * b**2,)
        test = stats.permutation_test(differences, np.mean, permutation_type="samples", rng=0)
        assert test.pvalue == pytest.approx(0.05, abs=tolerance)


def test_one_large_error_of_the_worse_model_does_not_hide_that_it_is_worse():
    a, b = (e[0] for e in errors(40, repeats=1))
    a *= 3
    a[0] = 500
    assert paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[0].lower > 1


@pytest.mark.parametrize("n", [5, 8, 80])
def test_probability_agrees_with_the_interval(n):
    a, b = errors(n, repeats=300)
    a = a * np.linspace(0.5, 2, 300)[:, None]
    interval, probability = paired.rmsep_ratio(a * a, b * b, a * b, 0.95)
    np.testing.assert_array_equal(interval.upper < 1, probability > 0.975)
    assert probability[interval.lower > 1].max() < 0.025


def test_rmsep_interval_depends_on_the_order_of_neither_samples_nor_models():
    a, b = (e[0] for e in errors(300, repeats=1))
    interval = paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[0]
    a, b = b[::-1], a[::-1]
    turned = paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[0]
    assert interval.lower * turned.upper == pytest.approx(1)


@pytest.mark.parametrize("n", [10, 50])
def test_rounding_is_no_evidence(n):
    a = errors(n, repeats=1)[0][0]
    b = a * (1 + 1e-14)
    assert paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[1] == 0.5
