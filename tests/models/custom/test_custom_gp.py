import pickle
import subprocess
import sys

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import bayescal as bc
from bayescal.gp.pymc_priors import INTERPRETED
from bayescal.models.custom.likelihood import log_posterior

cov = pm.gp.cov
STEPS = [bc.SNV()]


def plain(X, alpha=2.0, median=2.0, level=0.0, floor=0.0):
    shape = cov.RatQuad(X.shape[1], alpha, pm.LogNormal("l", 0, 1.5))
    gp = pm.gp.Marginal(
        mean_func=pm.gp.mean.Constant(level), cov_func=pm.LogNormal("s", median, 1) ** 2 * shape
    )
    return gp, floor + pm.LogNormal("n", -1, 1)


def hierarchical(X):
    n = X.shape[1]
    pm.modelcontext(None).add_coord("half", ["short", "long"])
    scales = pm.LogNormal("l", pm.Normal("centre", 0, 1), pm.HalfNormal("spread", 1), dims="half")
    signal = pm.Deterministic("variance", pm.Gamma("s", 2, 1) ** 2)
    covariance = signal * cov.Matern52(n, ls=pt.repeat(scales, n // 2)) + cov.Linear(n, 0.0)
    mean = pm.gp.mean.Linear(pm.Normal("slope", 0, 1) * np.eye(n)[0], pm.Normal("level", 2, 2))
    noise = cov.WhiteNoise(pm.HalfNormal("n", 1)) * cov.Linear(n, -3.0, active_dims=[3])
    return pm.gp.Marginal(mean_func=mean, cov_func=covariance), noise


@pytest.fixture(scope="module")
def data():
    return bc.datasets.simulate(70, 20, random_state=2)


@pytest.fixture(scope="module")
def cal(data):
    return data.spectra[:30]


@pytest.fixture(scope="module")
def new(data):
    return data.spectra[30:]


@pytest.fixture(scope="module")
def model(cal):
    return bc.CustomGP(plain, preprocess=STEPS, draws=400, tune=200, chains=2, random_state=0).fit(
        cal, "nitrogen"
    )


def at_mode(build, cal, y="nitrogen", groups=None, **options):
    model = bc.CustomGP(build, preprocess=STEPS, inference="map", random_state=0, **options)
    return model.fit(cal, y, groups=groups)


def point_of(model, z):
    layout = model.regression_.problem.graphs.layout
    parts = np.split(z, np.cumsum([np.prod(shape, dtype=int) for shape in layout.values()]))
    return {name: part.reshape(shape) for (name, shape), part in zip(layout.items(), parts)}  # noqa: B905


@pytest.mark.parametrize(
    ("build", "groups"), [(plain, None), (plain, np.arange(30) % 3), (hierarchical, None)]
)
def test_density_gradient_and_predictions_are_those_of_stock_pymc(cal, new, build, groups):
    model = at_mode(build, cal, groups=groups)
    stock, z = model.pymc_model(), model.trace_.points[0]
    value, gradient = log_posterior(model.regression_.problem.graphs, z + 0.3)
    point = point_of(model, z + 0.3)
    assert value == pytest.approx(stock.compile_logp(mode=INTERPRETED)(point), abs=1e-6)
    np.testing.assert_allclose(gradient, stock.compile_dlogp(mode=INTERPRETED)(point), atol=1e-5)
    assert model.converged_

    with stock:
        fresh = stock.gp.conditional("new", model.pymc_inputs(new), pred_noise=True, jitter=0.0)
    moments = stock.replace_rvs_by_values(fresh.owner.op.dist_params(fresh.owner))
    mean, covariance = stock.compile_fn(
        moments, inputs=stock.value_vars[:-1], on_unused_input="ignore", mode=INTERPRETED
    )(point_of(model, z))
    found = model.predictive(new)
    np.testing.assert_allclose(found.estimate, mean, atol=1e-6)
    np.testing.assert_allclose(model.predict(new), mean, atol=1e-6)
    np.testing.assert_allclose(found.sd**2, np.diag(covariance), rtol=1e-5)
    apart = ~np.eye(len(new), dtype=bool)
    np.testing.assert_allclose(
        model.posterior_covariance(new)[0][apart], covariance[apart], atol=1e-6
    )
    draws = model.sample_posterior_predictive(new).predictions.y.values[0]
    assert draws.sum(axis=1).var() == pytest.approx(covariance.sum(), rel=0.15)


def by_hand(X, log_l, log_s, log_n):
    """The covariance of ``plain`` with its noise, for arrays of parameters."""
    squares = ((X[:, None] - X) ** 2).sum(axis=-1)
    length, signal, noise = (np.exp(2 * v)[:, None, None] for v in (log_l, log_s, log_n))
    return signal * (1 + squares / (4 * length)) ** -2.0 + noise * np.eye(len(X))


def test_the_posterior_and_what_follows_from_it_agree_with_quadrature(model, cal, new):
    z = model.trace_.points
    steps = np.stack(np.meshgrid(*[np.linspace(-5, 5, 17)] * 3), axis=-1).reshape(-1, 3)
    grid = z.mean(axis=0) + steps @ np.linalg.cholesky(np.cov(z.T)).T
    X, y = np.vstack([model.pymc_inputs(cal), model.pymc_inputs(new[:5])]), cal.nitrogen.values
    K = by_hand(X, *grid.T)

    def log_joint(rows):
        part = K[:, rows][:, :, rows]
        fit = np.linalg.solve(part, y[rows][None, :, None])[..., 0] @ y[rows]
        prior = stats.norm([0, 2, -1], [1.5, 1, 1]).logpdf(grid).sum(axis=1)
        return prior - (fit + np.linalg.slogdet(part)[1] + len(rows) * np.log(2 * np.pi)) / 2

    everything = log_joint(np.arange(30))
    weights = special.softmax(everything)
    centre, sd = weights @ grid, np.sqrt(np.diag(np.cov(grid.T, aweights=weights, ddof=0)))
    found = np.log(model.idata_.posterior.to_dataset()[["l", "s", "n"]].to_dataarray())
    assert (abs(found.mean(["chain", "draw"]) - centre) < 0.25 * sd).all()
    np.testing.assert_allclose(found.std(["chain", "draw"]), sd, rtol=0.15)

    solved = np.linalg.solve(K[:, :30, :30], K[:, :30, 30:])
    means = y @ solved
    variances = np.diagonal(K[:, 30:, 30:] - K[:, 30:, :30] @ solved, axis1=1, axis2=2)
    spread = np.sqrt(weights @ (variances + means**2) - (weights @ means) ** 2)
    predicted = model.predictive(new[:5])
    assert (abs(predicted.estimate - weights @ means) < 0.06 * spread).all()
    np.testing.assert_allclose(predicted.sd, spread, rtol=0.04)

    without = [special.logsumexp(log_joint(np.delete(np.arange(30), row))) for row in range(6)]
    exact = special.logsumexp(everything) - without
    # The one outlier's weights have a long tail, for which 800 draws are few.
    allowed = np.where(exact < 0, 0.25, 0.1) * np.abs(exact)
    stated = model.idata_.cross_validation.log_density, az.loo(model.idata_, pointwise=True).elpd_i
    for terms in stated:
        assert (abs(terms[:6] - exact) < allowed).all()


def test_power_scaling_gets_the_joint_likelihood(model, cal):
    K = by_hand(model.pymc_inputs(cal), *model.trace_.points[:1].T)[0]
    found = model.sensitivity_idata().log_likelihood.y[0, 0]
    assert found == pytest.approx(stats.multivariate_normal(cov=K).logpdf(cal.nitrogen), abs=0.02)
    assert set(model.prior_sensitivity().index) == {"l", "s", "n"}
    with pytest.raises(Exception, match="prior_sensitivity"):
        az.psense_summary(model.idata_)


def test_groups_are_left_out_whole_and_seen_ones_keep_their_offsets(cal, new):
    groups = np.arange(30) % 5
    y = cal.nitrogen.values + np.array([-2, -1, 0, 1, 2])[groups]
    model = at_mode(plain, cal, y, groups)
    *z, log_group = model.trace_.points.T
    K = by_hand(model.pymc_inputs(cal), *z)[0] + np.exp(2 * log_group) * (groups[:, None] == groups)
    out = groups == 2
    solved = np.linalg.solve(K[~out][:, ~out], K[~out][:, out])
    mean, sd = model.out_of_fold_[out].moments()
    np.testing.assert_allclose(mean, y[~out] @ solved, atol=1e-6)
    np.testing.assert_allclose(sd**2, np.diag(K[out][:, out] - K[out][:, ~out] @ solved), 1e-6)
    seen, unseen = (model.predictive(new, groups=np.full(40, label)) for label in (4, 9))
    assert float((seen.estimate - new.nitrogen).mean()) == pytest.approx(2, abs=0.2)
    assert (seen.sd < unseen.sd / 2).all()
    np.testing.assert_allclose(unseen.sd, model.predictive(new).sd)


def test_covariates_are_the_last_columns(cal, new):
    def build(X):
        n = X.shape[1]
        spectra = cov.ExpQuad(n, pm.LogNormal("l", 0, 1.5), active_dims=range(n - 1))
        products = cov.Coregion(n, B=9 * np.eye(2), active_dims=[n - 1])
        covariance = pm.LogNormal("s", 2, 1) ** 2 * spectra + products
        return pm.gp.Marginal(cov_func=covariance), pm.LogNormal("n", -1, 1)

    def of(spectra, labels):
        return spectra.assign_coords(product=("sample_id", np.resize(labels, len(spectra))))

    y = cal.nitrogen.values + np.resize([3, 0], 30)
    model = at_mode(build, of(cal, ["rye", "oat"]), y, covariates=["product"])
    gap = model.predict(of(new, ["rye"])) - model.predict(of(new, ["oat"]))
    np.testing.assert_allclose(gap, 3, atol=0.2)
    with pytest.raises(ValueError, match="no term for product spelt.*knows oat, rye"):
        model.predict(of(new, ["spelt"]))


def test_the_tree_has_the_names_and_dimensions_of_the_model(cal):
    tree = at_mode(hierarchical, cal).idata_
    assert list(tree.posterior.l.half) == ["short", "long"]
    assert tree.posterior.variance.item() == pytest.approx(tree.posterior.s.item() ** 2)


def test_an_improper_prior_fits_and_has_no_prior_group(cal):
    def flat(X):
        return plain(X, level=pm.Flat("level"))

    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = bc.CustomGP(flat, preprocess=STEPS, draws=10, tune=20, chains=1).fit(
            cal, "nitrogen"
        )
    assert "level" in model.idata_.posterior
    assert "prior" not in model.idata_.children


def test_prior_draws_need_no_fit(cal):
    tree = bc.CustomGP(plain, preprocess=STEPS).sample_prior_predictive(cal, "nitrogen", 2000, 0)
    assert set(tree.prior) == {"l", "s", "n"}
    standard = tree.prior_predictive.y[..., 0] / np.hypot(tree.prior.s, tree.prior.n)
    assert stats.kstest(standard.values.ravel(), "norm").pvalue > 0.01


def test_a_gp_with_nothing_to_learn_fits_and_saves(cal, new, tmp_path):
    def fixed(X):
        return pm.gp.Marginal(cov_func=25 * cov.RatQuad(X.shape[1], 2.0, 2.0)), 0.25

    model = bc.CustomGP(fixed, preprocess=STEPS).fit(cal, "nitrogen")
    X = np.vstack([model.pymc_inputs(cal), model.pymc_inputs(new)])
    K = by_hand(X, *np.log([[2.0], [5.0], [0.25]]))[0]
    expected = K[30:, :30] @ np.linalg.solve(K[:30, :30], cal.nitrogen.values)
    model.save(tmp_path / "own.nc")
    np.testing.assert_allclose(bc.load(tmp_path / "own.nc", build=fixed).predict(new), expected)


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("custom") / "own.nc")
    return path


def test_a_saved_model_opens_with_its_build(model, path, new):
    loaded = bc.load(path, build=lambda X: plain(X))
    xr.testing.assert_allclose(loaded.predictive(new), model.predictive(new))
    xr.testing.assert_equal(loaded.idata_, model.idata_)
    assert str(loaded) == str(model)
    assert "LogNormal(0, 1.5)" in str(model)
    assert clone(loaded).build is loaded.build


def test_a_fitted_model_pickles(model, new):
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (None, r"never holds code.*\(plain\)"),
        (hierarchical, r"parameters are \(centre, spread, l\[2\].*saved ones are \(l, s, n\)"),
        (lambda X: plain(X, alpha=2.1), "differs in its covariance\\."),
        (lambda X: plain(X, median=2.1), "differs in its priors"),
        (lambda X: plain(X, level=0.1), "differs in its mean"),
        (lambda X: plain(X, floor=1e-3), "differs in its noise"),
    ],
)
def test_a_missing_or_other_build_is_refused(path, build, message):
    with pytest.raises(ValueError, match=message):
        bc.load(path, build=build)


def test_naming_the_class_does_not_import_pymc():
    code = "import sys, bayescal.models.custom; sys.exit('pymc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_routine_steps_take_it(cal, new, tmp_path):
    model = at_mode(plain, cal)
    shifted = new.assign_coords(nitrogen=new.nitrogen + 1)
    made = {
        "corrected": (bc.correct(model, shifted[:12], "nitrogen"), shifted[12:]),
        "adapted": (bc.adapt(model, shifted[:12], "nitrogen"), shifted[12:]),
        "transferred": (bc.transfer(model, new[:15], new[:15] * 1.02 + 0.1), new[15:] * 1.02 + 0.1),
        "updated": (bc.update(model, new[:12], "nitrogen"), new[12:]),
    }
    for name, (other, X) in made.items():
        other.save(tmp_path / f"{name}.nc")
        errors = bc.load(tmp_path / f"{name}.nc", build=plain).predict(X) - X.nitrogen.values
        assert np.sqrt(np.mean(errors**2)) < 1.6 * model.rmsecv_
    assert any(node.sizes.get("sample_id") == 5 for node in bc.select(model, new, 5).subtree)
    assert bc.validate(model, new, "nitrogen").attrs["verdict"]
    assert model.predictive(
        new[:, ::-1].assign_coords(wavelength=new.wavelength)
    ).out_of_domain.all()


def wrong(gp=None, noise=0.1, extra=None):
    def build(X):
        if extra:
            extra()
        return gp or pm.gp.Marginal(cov_func=cov.ExpQuad(X.shape[1], 1.0)), noise

    return build


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ("rbf", "Give a function"),
        (lambda X: pm.gp.Marginal(), "returned a Marginal. It must return the GP and"),
        (wrong(gp=pm.gp.Latent()), "is a Latent"),
        (wrong(noise=np.ones(30)), "several standard deviations"),
        (wrong(noise=pm.HalfNormal.dist(1)), "that build did not make"),
        (wrong(noise=np.nan), "no density at any starting value"),
        (wrong(extra=lambda: pm.Poisson("k", 2)), "discrete parameter"),
        (wrong(extra=lambda: pm.Normal("y")), "variable 'y'"),
    ],
)
def test_a_build_that_cannot_work_is_told_why(cal, build, message):
    with pytest.raises(ValueError, match=message):
        at_mode(build, cal)
