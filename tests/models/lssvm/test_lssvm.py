from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import bayescal as bc
from bayescal.models.lssvm.machine import Machine
from bayescal.models.lssvm.system import FoldErrors, SummedErrors
from bayescal.models.lssvm.tuning import anneal

DATA = bc.datasets.simulate(90, 30)
X, NEW = np.split(bc.SNV().fit_transform(DATA.spectra.values), [60])
Y = DATA.nitrogen.values[:60]
DISTANCE = np.median(pdist(X))


def direct(X, y, new, precision, length_scale):
    """Cui and Fearn's equation 13, as written: the intercept, the α and the predictions."""

    def kernel(rows):
        return np.exp(-cdist(rows, X, "sqeuclidean") / (2 * length_scale**2))

    ones = np.ones((1, len(y)))
    system = np.block([[0, ones], [ones.T, kernel(X) + np.eye(len(y)) / precision]])
    intercept, *alpha = np.linalg.solve(system, np.r_[0, y])
    return intercept, np.array(alpha), kernel(new) @ alpha + intercept


def refitted(folds, *parameters, step=None):
    estimate = np.empty(len(Y))
    for held in folds == np.unique(folds)[:, None]:
        rows = X if step is None else step.fit(X[~held], Y[~held]).transform(X)
        estimate[held] = direct(rows[~held], Y[~held], rows[held], *parameters)[2]
    return estimate


@pytest.mark.parametrize(("precision", "width"), [(0.1, 0.3), (100, 1), (1e5, 10)])
def test_it_equals_a_direct_solve(precision, width):
    fit = bc.LSSVM(noise_precision=precision, length_scale=width * DISTANCE).fit(X, Y)
    intercept, alpha, expected = direct(X, Y, NEW, precision, width * DISTANCE)
    assert fit.intercept_ == pytest.approx(intercept, rel=1e-8)
    np.testing.assert_allclose(fit.dual_coef_, alpha, atol=1e-8 * np.abs(alpha).max())
    np.testing.assert_allclose(fit.predict(NEW), expected, rtol=1e-8)
    np.testing.assert_allclose(fit.predictive(NEW).estimate, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("cv", "groups"), [(10, None), (7, None), ("loo", None), (10, np.arange(60) ** 2 % 7)]
)
def test_closed_form_errors_equal_refitting(cv, groups):
    fit = bc.LSSVM(cv=cv, random_state=0).fit(X, Y, groups=groups)
    expected = refitted(fit.folds_, fit.noise_precision_, fit.length_scale_)
    np.testing.assert_allclose(fit.idata_["cross_validation"]["estimate"], expected, rtol=1e-6)


def test_with_its_intercept_fixed_the_mean_is_the_gps():
    """Section 5.3 of Cui and Fearn, where γ is the GP's signal variance over its noise variance."""
    fit = bc.LSSVM(noise_precision=500.0, length_scale=3 * DISTANCE).fit(X, Y)
    kernel = ConstantKernel(7.0) * RBF(3 * DISTANCE)
    gp = GaussianProcessRegressor(kernel, alpha=7 / 500, optimizer=None).fit(X, Y - fit.intercept_)
    np.testing.assert_allclose(fit.predict(NEW), gp.predict(NEW) + fit.intercept_, rtol=1e-9)


def test_leverage_is_the_variance_of_a_gp_with_a_free_constant():
    fit = bc.LSSVM(noise_precision=500.0, length_scale=3 * DISTANCE, cv="loo").fit(X, Y)
    gp = GaussianProcessRegressor(RBF(3 * DISTANCE) + 1e5, alpha=1 / 500, optimizer=None)
    leverage = 500 * gp.fit(X, Y).predict(NEW, return_cov=True)[1]
    np.testing.assert_allclose(fit.machine_.leverage_matrix(NEW), leverage, atol=1e-3)
    spread = fit.distribution(NEW).scale[:, 0] / fit.regression_.error_scale
    np.testing.assert_allclose(spread**2, 1 + np.diag(leverage), rtol=1e-4)
    left_out = 500 * gp.fit(X[1:], Y[1:]).predict(X[:1], return_std=True)[1] ** 2
    assert (fit.out_of_fold_.scale[0] / fit.regression_.error_scale) ** 2 == pytest.approx(
        1 + left_out, 1e-4
    )


@pytest.mark.parametrize("given", [{}, {"length_scale": 2.0}, {"noise_precision": 300.0}], ids=str)
def test_tuning_is_no_worse_than_a_grid(given):
    fit = bc.LSSVM(cv=5, random_state=0, **given).fit(X, Y)
    grid = {
        "noise_precision": np.logspace(0, 9, 10),
        "length_scale": DISTANCE * np.logspace(-0.5, 2.5, 10),
    } | {name: [value] for name, value in given.items()}
    least = min(
        np.mean((refitted(fit.folds_, precision, length_scale) - Y) ** 2)
        for precision in grid["noise_precision"]
        for length_scale in grid["length_scale"]
    )
    assert fit.rmsecv_**2 <= 1.002 * least
    assert all(getattr(fit, name + "_") == pytest.approx(value) for name, value in given.items())


def test_tuning_minimises_the_error_with_the_steps_refitted():
    from sklearn.decomposition import PCA

    step = PCA(6, whiten=True)
    fit = bc.LSSVM(preprocess=[step], cv=3, random_state=0).fit(X, Y)
    for factors in ((1.3, 1), (1 / 1.3, 1), (1, 1.1), (1, 1 / 1.1)):
        nearby = np.multiply(factors, (fit.noise_precision_, fit.length_scale_))
        assert fit.rmsecv_**2 < np.mean((refitted(fit.folds_, *nearby, step=step) - Y) ** 2)


@pytest.mark.parametrize("summed", [False, True])
def test_the_gradient_equals_finite_differences(summed):
    distances, folds = cdist(X, X, "sqeuclidean"), np.arange(60) % 7
    parts = [FoldErrors(distances * (1 + k), Y, np.where(folds == k, 0, -1)) for k in range(7)]
    errors = SummedErrors(parts) if summed else FoldErrors(distances, Y, folds)
    at, steps = np.log([2 * DISTANCE, 1e-3]), 1e-5 * np.eye(2)
    expected = [(errors.cost(*np.exp(at + h)) - errors.cost(*np.exp(at - h))) / 2e-5 for h in steps]
    np.testing.assert_allclose(errors.cost_and_gradient(*np.exp(at))[1], expected, rtol=1e-4)


def test_annealing_finds_the_deeper_of_two_valleys():
    def cost(point):
        return min(np.sum((point - 2) ** 2) / 20, 0.5 + np.sum((point + 2) ** 2) / 100)

    for seed in range(10):
        points = anneal(cost, np.array([[-5.0, 5], [-5, 5]]), np.random.default_rng(seed))
        assert min(map(cost, points)) < 0.1


def test_duplicated_spectra_with_different_references_are_solved():
    fit = bc.LSSVM(random_state=0).fit(np.r_[X, X[:9]], np.r_[Y, Y[:9] + 0.05])
    assert np.sqrt(np.mean((fit.predict(NEW) - DATA.nitrogen.values[60:]) ** 2)) < 0.3 * Y.std()


def test_a_set_far_too_large_is_refused_with_the_way_out():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="500,000 samples needs about 10,000 GB.*Use GPR"):
        bc.LSSVM().fit(rng.random((500_000, 2)), rng.random(500_000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_precision": 0}, "noise_precision is 0"),
        ({"length_scale": "auto"}, "length_scale is 'auto'"),
        ({"noise_precision": 1e300, "length_scale": 1e9}, "singular. Lower noise_precision"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bc.LSSVM(**options).fit(X, Y)


def test_leverage_keeps_its_digits_when_the_fit_nearly_interpolates():
    spectra = bc.datasets.simulate(30, 20).spectra
    X, y = bc.SNV().fit_transform(spectra.values), spectra.nitrogen.values
    length_scale, ridge = 10.0, 1e-12

    def kernel(a, b):
        squared = sum((Decimal(p) - Decimal(q)) ** 2 for p, q in zip(a, b, strict=True))
        return (-squared / Decimal(2 * length_scale**2)).exp()

    def exact(x):
        """The GP's variance with a flat level, by elimination in 60 digits."""
        rows = [*X[:24], x]
        system = np.array([[kernel(a, b) + 10**20 for b in rows] for a in rows])
        system[range(24), range(24)] += Decimal(ridge)
        for _ in range(24):
            system = system[1:, 1:] - np.outer(system[1:, 0], system[0, 1:]) / system[0, 0]
        return float(system[0, 0]) / ridge

    with localcontext(prec=60):
        expected = [exact(x) for x in X[21:27]]
    found = Machine(X[:24], y[:24], length_scale, ridge).predict_with_leverage(X[21:27])[1]
    np.testing.assert_allclose(found, expected, rtol=1e-4)
