import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import bayescal as bc
from bayescal.core.distances import median_distance
from bayescal.core.folds import fold_rows
from tests.gp.reference import DenseGP, draws_of, toy

GROUPS = np.arange(48) % 4
LABORATORY_SD = np.linspace(0.02, 0.2, 48)
CASES = {
    "plain": ({}, {}),
    "matern32": ({"kernel": "matern32"}, {}),
    "matern52": ({"kernel": "matern52"}, {}),
    "groups": ({}, {"groups": GROUPS}),
    "one laboratory sd": ({}, {"reference_sd": 0.08}),
    "laboratory sds": ({}, {"reference_sd": LABORATORY_SD}),
    "groups and laboratory sds": (
        {"kernel": "matern32"},
        {"groups": GROUPS, "reference_sd": LABORATORY_SD},
    ),
    "bands": ({"bands": 3, "chains": 2, "tune": 150, "draws": 150}, {}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """A NUTS fit, and a dense GP for each of its draws."""
    options, extras = CASES[request.param]
    X, y = toy(48)
    y = y + 0.3 * np.array([1, -1, 0.5, 0])[GROUPS] * ("groups" in extras)
    model = bc.GPR(**{"draws": 90, "tune": 200, "random_state": 0} | options).fit(X, y, **extras)
    known = np.square(extras.get("reference_sd", 0.0))
    dense = [
        DenseGP(X, y, draw, model.kernel, extras.get("groups"), known) for draw in draws_of(model)
    ]
    return model, dense


pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def stock_log_density(model, every=1):
    """Stock PyMC's log density at the draws, in the sampler's own (log) coordinates."""
    logp = model.pymc_model().compile_logp(mode="FAST_COMPILE")
    points = [{f"{k}_log__": np.log(v) for k, v in d.items()} for d in draws_of(model)[::every]]
    return np.array([logp(point) for point in points])


def test_nuts_used_the_density_of_the_stock_pymc_model(case):
    model, _ = case
    used = model.idata_["sample_stats"]["lp"].values.ravel()
    np.testing.assert_allclose(used[::4], stock_log_density(model, 4), atol=0.01)


def test_joint_likelihood_is_the_multivariate_normal(case):
    model, dense = case
    normals = [
        stats.Covariance.from_cholesky(np.linalg.cholesky(g.covariance)) for g in dense[::20]
    ]
    expected = [
        stats.multivariate_normal.logpdf(dense[0].y - dense[0].mean, cov=c) for c in normals
    ]
    found = model.idata_["sample_stats"]["log_marginal_likelihood"].values.ravel()[::20]
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_predictions_equal_a_loop_over_draws(case):
    model, dense = case
    new, _ = toy(10, seed=1)
    moments = [gp.predict(new) for gp in dense]
    means = np.array([mean for mean, _ in moments])
    sds = np.sqrt([covariance.diagonal() for _, covariance in moments])
    sd = np.sqrt((sds**2).mean(axis=0) + means.var(axis=0))
    result = model.predictive(new, ci_prob=0.9)
    np.testing.assert_allclose(model.predict(new), result.estimate, rtol=1e-9)
    slack = 10 if model.bands else 1  # off the fast path, 128 draws stand in for all
    assert np.abs((result.estimate.values - means.mean(axis=0)) / sd).max() < 1e-3 * slack
    np.testing.assert_allclose(result.sd, sd, rtol=1e-3 * slack)
    for limit, probability in ((result.lower, 0.05), (result.upper, 0.95)):
        below = stats.norm.cdf(limit.values, means, sds).mean(axis=0)
        np.testing.assert_allclose(below, probability, atol=3e-4 * slack)


def test_predictions_of_real_spectra_equal_a_loop_over_draws():
    data = bc.datasets.load_tecator()
    X, y = bc.SNV().fit_transform(data.spectra.values), data.protein.values
    model = bc.GPR(draws=250, random_state=0).fit(X[:150], y[:150])
    used = model.samples_
    moments = [DenseGP(used.spectra, used.y, draw).predict(X[150:]) for draw in draws_of(model)]
    means = np.array([mean for mean, _ in moments])
    sd = np.sqrt(np.mean([c.diagonal() for _, c in moments], axis=0) + means.var(axis=0))
    result = model.predictive(X[150:])
    assert np.abs((result.estimate.values - means.mean(axis=0)) / sd).max() < 1e-3
    np.testing.assert_allclose(result.sd, sd, rtol=1e-3)


def test_pointwise_likelihood_equals_refitting_without_each_unit(case):
    model, dense = case
    found = model.idata_["log_likelihood"]["y"].values.reshape(len(dense), -1)
    for draw in range(0, len(dense), 37):
        gp = dense[draw]
        folds = fold_rows(np.arange(48) if model.samples_.units is None else model.samples_.units)
        moments = np.hstack([gp.without(rows) for rows in folds])
        mean, variance = moments[:, np.argsort(np.concatenate(folds))]
        expected = stats.norm.logpdf(gp.y, mean, np.sqrt(variance))
        # An error of 0.002 standard deviations grows with the square of an outlier's residual.
        np.testing.assert_allclose(found[draw], expected, rtol=0.002, atol=0.01)


def test_joint_draws_give_a_lots_mean_its_spread(case):
    model, dense = case
    lot = toy(1, seed=2)[0] + np.random.default_rng(0).normal(0, 0.05, (15, 12))
    moments = [gp.predict(lot) for gp in dense]
    variance = np.mean([c.mean() for _, c in moments]) + np.var([m.mean() for m, _ in moments])
    trees = [model.sample_posterior_predictive(lot, random_state=seed) for seed in range(20)]
    lot_means = np.ravel([tree["predictions"]["y"].mean("sample_id") for tree in trees])
    assert lot_means.std() == pytest.approx(np.sqrt(variance), rel=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_evidence_reaches_scikit_learns_optimum(seed):
    X, y = toy(80, seed=seed)
    kernel = ConstantKernel() * RBF(median_distance(X)) + WhiteKernel(0.1)
    peer = GaussianProcessRegressor(kernel, alpha=0, normalize_y=True).fit(X, y)
    new, _ = toy(20, seed=9)
    mean, sd = peer.predict(new, return_std=True)
    result = bc.GPR(inference="evidence").fit(X, y).predictive(new)
    np.testing.assert_allclose(result.estimate, mean, atol=2e-3)
    np.testing.assert_allclose(result.sd, sd, rtol=5e-3)


@pytest.mark.parametrize(
    "priors",
    [
        None,
        {
            "noise_sd": bc.Prior("Uniform", lower=0.01, upper=0.5),
            "signal_sd": bc.Prior("HalfNormal", sigma=1.0),
        },
    ],
)
def test_map_is_the_stock_models_mode_over_the_log_parameters(priors):
    model = bc.GPR(inference="map", priors=priors).fit(*toy())
    from pymc.model.transform.conditioning import remove_value_transforms

    logp = remove_value_transforms(model.pymc_model()).compile_logp(mode="FAST_COMPILE")
    names, found = zip(*draws_of(model)[0].items(), strict=True)

    def cost(theta):
        return -logp(dict(zip(names, np.exp(theta), strict=True))) - theta.sum()

    best = optimize.minimize(cost, np.log(found) + 0.2, method="Nelder-Mead").x
    np.testing.assert_allclose(np.log(found), best, atol=5e-3)


@pytest.mark.parametrize("groups", [None, GROUPS])
def test_loo_tuning_minimises_the_error_and_standardises_the_residuals(groups):
    X, y = toy(48)
    model = bc.GPR(inference="loo").fit(X, y, groups=groups)
    labels = np.arange(48) if groups is None else groups
    folds = [np.flatnonzero(labels == label) for label in np.unique(labels)]

    def refitted(draw):
        gp = DenseGP(X, y, draw, groups=groups, level=False)
        return np.hstack([gp.without(rows) for rows in folds])[:, np.argsort(np.concatenate(folds))]

    found = draws_of(model)[0]
    mean, variance = refitted(found)
    np.testing.assert_allclose(model.idata_["cross_validation"]["estimate"], mean, rtol=1e-7)
    np.testing.assert_allclose(model.idata_["cross_validation"]["sd"] ** 2, variance, rtol=1e-6)
    assert np.mean((y - mean) ** 2 / variance) == pytest.approx(1, abs=1e-6)
    for name in ("length_scale", "signal_sd"):
        for factor in (0.8, 1.25):
            other = refitted(found | {name: factor * found[name]})[0]
            assert np.mean((y - other) ** 2) > np.mean((y - mean) ** 2)


def test_posterior_moments_equal_stock_nuts():
    import arviz as az
    import pymc as pm

    model = bc.GPR(random_state=0).fit(*toy(25))
    stock = pm.sample(
        1000,
        chains=2,
        target_accept=0.95,
        random_seed=0,
        progressbar=False,
        model=model.pymc_model(),
    )
    ours, theirs = (
        az.summary(np.log(tree["posterior"].to_dataset()), round_to="none").sort_index()
        for tree in (model.idata_, stock)
    )
    for moment in ("mean", "sd"):
        error = np.hypot(ours[f"mcse_{moment}"], theirs[f"mcse_{moment}"])
        assert (np.abs(ours[moment] - theirs[moment]) < 4 * error).all()


@pytest.mark.parametrize("width", [0.05, 5.0])
@pytest.mark.parametrize("n", [20, 150])
@pytest.mark.parametrize("steps", [None, [bc.SNV(), bc.SavitzkyGolay(window=5, deriv=1)]])
def test_density_holds_on_real_spectra_with_wide_and_narrow_priors(width, n, steps):
    data = bc.datasets.load_tecator().isel(sample_id=slice(n))
    defaults = bc.GPR(preprocess=steps, inference="map").fit(data.spectra, data.fat).priors_
    priors = {
        k: bc.Prior("LogNormal", mu=p.parameters["mu"], sigma=width) for k, p in defaults.items()
    }
    model = bc.GPR(preprocess=steps, priors=priors, draws=250, random_state=0)
    model.fit(data.spectra, data.fat)
    used = model.idata_["sample_stats"]["lp"].values.ravel()[::10]
    draws = draws_of(model)[::10]
    # Stock PyMC rounds its kernel to 1e-16, which shows once the noise is near that.
    ratio = np.array([(d["noise_sd"] / d["signal_sd"]) ** 2 + 1e-13 for d in draws])
    assert (np.abs(used - stock_log_density(model, 10)) < 0.01 + 1e-15 * n / ratio).all()
