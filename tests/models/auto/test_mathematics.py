from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, ndimage, optimize, signal, stats
from sklearn.gaussian_process.kernels import Matern

import bayescal as bc
from bayescal.core import student
from bayescal.core.samples import Samples, collect_samples
from bayescal.core.spectra import Axis
from bayescal.models.auto import errors, fitting, stacking
from bayescal.models.auto.designs import DESIGNS, PILOT
from bayescal.models.auto.ensemble import Pool
from bayescal.models.auto.learning import Candidate, Options
from bayescal.models.auto.plausible import Plausible
from bayescal.models.auto.pretreatments import PRETREATMENTS, make_views
from bayescal.models.auto.references import Pilot, noise_scale
from bayescal.models.auto.views import broad, look


def bare(y, censoring=None):
    return Samples(np.zeros((len(y), 1)), y, Axis(1), np.arange(len(y)), censoring=censoring)


@pytest.fixture(scope="module")
def small():
    """Samples, their views, and those views' values."""
    data = bc.datasets.simulate(40, 48, random_state=3).spectra
    samples = collect_samples(data, "nitrogen", None, None, None, "identity")
    views = make_views(samples.spectra, samples.axis)
    return samples, views, look(views, samples.spectra)


def test_views_are_scipys_filter_at_some_channels():
    spectra = 100 + np.random.default_rng(0).standard_normal((4, 700)).cumsum(axis=1)
    views = make_views(spectra, Axis(700))
    assert list(views) == list(PRETREATMENTS)
    for name, view in views.items():
        how = PRETREATMENTS[name]
        values = np.log1p(spectra / view.knee) if how.log else spectra
        values = signal.savgol_filter(values, view.window, min(2, view.window - 1), how.deriv)
        values = values[:, view.channels]
        values = values - broad(values) if how.baseline else values
        values = stats.zscore(values, axis=1, ddof=1) if how.snv else values
        np.testing.assert_allclose(
            view.filtered(spectra) if how.local else view(spectra), values, atol=1e-9
        )


def test_the_broad_shape_is_a_gaussian_smoothing():
    rows = np.random.default_rng(0).standard_normal((3, 500)).cumsum(axis=1)
    expected = ndimage.gaussian_filter1d(rows, 500 / 25, axis=1)
    np.testing.assert_allclose(broad(rows)[:, 80:-80], expected[:, 80:-80], atol=0.02)


def test_signals_about_zero_get_no_logarithm():
    views = make_views(np.random.default_rng(0).standard_normal((9, 50)), Axis(50))
    assert len(views) > 10 and not any(view.knee for view in views.values())


def test_a_candidate_is_at_the_mode_of_a_dense_posterior(small):
    samples, views, viewed = small
    found = Candidate.untrained(PILOT, views, viewed, samples, Options()).trained(tolerance=1e-6)
    features, priors = found.metric.project(viewed), list(found.process.priors.values())[:3]

    def log_posterior(point):
        length, size, noise = np.exp(point[:3])
        scaled = features * np.repeat(np.exp(found.basis @ point[3:]), found.widths)
        covariance = size**2 * Matern(length, nu=1.5)(scaled) + noise**2 * np.eye(40)
        level = np.linalg.solve(covariance, np.ones(40))
        residuals = samples.y - level @ samples.y / level.sum()
        data = stats.multivariate_normal(cov=covariance).logpdf(residuals) - np.log(level.sum()) / 2
        single = [
            stats.norm(*p.parameters.values()).logpdf(v)
            for p, v in zip(priors, point[:3], strict=True)
        ]
        return data + sum(single) - point[3:] @ point[3:] / 2

    slopes = optimize.approx_fprime(found.point, log_posterior, 1e-5)
    assert np.abs(slopes).max() < 0.02
    assert np.abs(optimize.approx_fprime(found.point + 0.3, log_posterior, 1e-5)).max() > 1


def test_a_nested_estimate_does_not_depend_on_its_own_reference(small):
    samples, views, viewed = small
    options, everything = Options(), np.arange(40)
    candidates = [Candidate.untrained(d, views, viewed, samples, options) for d in DESIGNS[:3]]
    pilot = Pilot.fit(samples, everything, views, viewed)

    def estimate(error):
        y = samples.y + error * (everything == 7)
        moved = [replace(c, process=c.process.changed(y=y)) for c in candidates]
        with_error = replace(pilot, samples=replace(samples, references=y))
        return fitting._without(moved, with_error, np.array([7, 20, 31]), options)[0][0]

    assert abs(estimate(0.15) - estimate(-0.15)) < 0.02 * 0.3


def test_weights_solve_the_constrained_least_squares():
    rng = np.random.default_rng(0)
    residuals = rng.standard_normal((200, 1)) + rng.standard_normal((200, 5)) * [1, 1, 2, 3, 9]
    gram = residuals.T @ residuals
    gram = gram / gram.diagonal().min() + 30 / 200 * np.eye(5)
    on_simplex = {
        "bounds": [(0, 1)] * 5,
        "constraints": {"type": "eq", "fun": lambda w: sum(w) - 1},
    }
    expected = optimize.minimize(lambda w: w @ gram @ w, np.full(5, 0.2), tol=1e-12, **on_simplex)
    np.testing.assert_allclose(stacking._on_simplex(residuals), expected.x, atol=1e-5)
    kept, weights = stacking.stack(residuals.T, 2)
    assert set(kept) == {0, 1} and weights.sum() == pytest.approx(1.0)


def test_a_censored_reference_is_completed_by_the_truncated_mean():
    found = stacking.completed(
        bare(np.ones(3), np.array([-1, 0, 1])), np.full(3, 1.5), np.full(3, 4.0)
    )
    below, above = (stats.truncnorm(*ends, 1.5, 2).mean() for ends in [(-99, -0.25), (-0.25, 99)])
    np.testing.assert_allclose(found, [below, 1.0, above])


def test_a_member_that_is_unsure_of_a_spectrum_loses_its_weight():
    pool = Pool(np.array([0.5, 0.5]), usual=np.array([1.0, 4.0]))
    mean, _ = pool(np.array([[0.0, 0.0], [10.0, 10.0]]), np.array([[1.0, 1.0], [4.0, 396.0]]))
    np.testing.assert_allclose(mean, [5.0, 0.1])


def test_the_plausible_estimate_is_a_posterior_mean():
    y = np.random.default_rng(0).lognormal(0, 0.8, 200)
    plausible = Plausible.of(y, usual=0.3, bounded=False)
    grid = np.linspace(-8, 15, 4000)
    ratio = (
        1 + stats.norm(plausible.centres, plausible.width).pdf(grid[:, None]) @ plausible.heights
    )
    assert ratio.min() > 0.1
    for mean in (-0.3, 1.0, 4.0):
        density = stats.norm(mean, 0.3**0.5).pdf(grid) * ratio
        expected = integrate.trapezoid(grid * density) / integrate.trapezoid(density)
        assert plausible(np.array([mean]), np.array([0.3]))[0] == pytest.approx(expected)
    estimate, variance = plausible(np.array([300.0]), np.array([200.0**2]))
    assert y.min() < estimate < y.max() and variance > 200.0**2


def test_noise_grows_for_unusual_spectra_and_for_outliers():
    rng, latent = np.random.default_rng(0), np.linspace(0.01, 0.1, 600)
    y = rng.standard_normal(600) * np.exp(0.4 * stats.norm.ppf(np.linspace(0.001, 0.999, 600)))
    y[300] = 12.0
    scale = noise_scale(bare(y), np.zeros(600), latent, np.ones(600))
    assert scale[300] > 20 and np.median(scale[-100:]) > 5 * np.median(scale[:100])


def simulated_errors(n, point, rng):
    estimate, variance = rng.standard_normal(n), np.exp(rng.standard_normal(n))
    blank = errors.Errors(estimate, None, estimate, variance, np.zeros(n), np.arange(n))
    scale, df = blank.scales(point[None])
    drawn = replace(blank, y=estimate + scale[0] * rng.standard_t(df[0], n))
    vars(drawn)["frame"] = blank.frame
    return drawn


def test_the_error_models_posterior_passes_simulation_based_calibration():
    rng, ranks = np.random.default_rng(0), []
    for point in rng.normal(errors.PRIOR_MEAN, errors.PRIOR_SD, (150, 4)):
        ranks.append(np.mean(simulated_errors(30, point, rng).sample(2, 40, rng) < point, (0, 1)))
    for column in np.transpose(ranks):
        assert stats.kstest(column, "uniform").pvalue > 0.005


def test_the_error_models_density_is_scipys():
    rng = np.random.default_rng(0)
    sides, point = np.array([-1, 0, 1, 0]), errors.PRIOR_MEAN[None] + 0.2
    model = replace(simulated_errors(4, point[0], rng), censoring=sides)
    scale, df = model.scales(point)
    t = stats.t(df[0], model.estimate, scale[0])
    expected = np.choose(sides + 1, [t.logcdf(model.y), t.logpdf(model.y), t.logsf(model.y)])
    np.testing.assert_allclose(model.log_densities(point)[0], expected)


@pytest.mark.parametrize("point", [[-0.4, 1.0, 0.0, 4.0], [-2.0, 0.7, 0.3, 3.0]])
def test_the_error_model_is_found_from_thousands_of_references_with_limits(point):
    exact = simulated_errors(4000, np.array(point), np.random.default_rng(0))
    limit = np.quantile(exact.y, 0.3)
    limited = replace(exact, y=np.maximum(exact.y, limit), censoring=-1 * (exact.y < limit))
    vars(limited)["frame"] = exact.frame
    np.testing.assert_allclose(limited.mode[:3], point[:3], atol=0.2)


@pytest.mark.parametrize(("df", "z"), [(400.0, -200.0), (400.0, -1e6), (5.0, -3.0), (5.0, 2.0)])
def test_the_log_of_students_tail_is_the_integral_even_where_that_underflows(df, z):
    top, width = stats.t.logpdf(z, df), max(abs(z) / df, 1.0)
    area = integrate.quad(lambda u: np.exp(stats.t.logpdf(z - u * width, df) - top), 0, np.inf)[0]
    assert student.log_cdf(np.array(z), df) == pytest.approx(top + np.log(area * width), abs=1e-3)
