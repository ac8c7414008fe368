"""Calibration with unlabeled spectra: the literal Kalman filters, and the safe default."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr
from sklearn.cross_decomposition import PLSRegression

import bayescal as bc
from bayescal.datasets import simulate_mixtures
from bayescal.models.linear.shift import shift_p_value

RANK = 5
LABELED, UNLABELED, VALIDATION = simulate_mixtures(20, 60, 30, n_channels=40)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


def assert_same_columns(found, expected):
    """Equal but for each column's sign, which no method defines."""
    found = np.asarray(found)
    assert_close(found * np.sign(np.sum(found * expected, axis=0)), expected)


def leading_loadings(rows, rank):
    return np.linalg.svd(rows, full_matrices=False)[2][:rank].T


class Literal:
    """The published methods, written with matrices over the channels."""

    def __init__(self, X, y, unlabeled, centring):
        self.X, self.y = X - X.mean(axis=0), y - y.mean()
        both = np.vstack([X, unlabeled])
        separate = np.vstack([self.X, unlabeled - unlabeled.mean(axis=0)])
        rows = both - both.mean(axis=0) if centring == "pooled" else separate
        self.P = leading_loadings(rows, RANK)
        errors = rows - rows @ self.P @ self.P.T
        self.noise = errors.T @ errors / len(rows)

    def coefficients(self, W):
        return W @ np.linalg.solve(W.T @ self.X.T @ self.X @ W, W.T @ self.X.T @ self.y)

    def gain(self, W, X):
        S = W.T @ X.T @ X @ W / len(X)
        return np.linalg.pinv(W @ S @ W.T + self.noise, 1e-12, hermitian=True) @ W @ S

    def sequential(self, k):
        """NIPALS with each weight filtered before deflating: the weights and the scores."""
        left, weights, scores = self.X, [], []
        for _ in range(k):
            weight = left.T @ self.y
            filtered = self.gain(weight[:, None] / np.linalg.norm(weight), left)[:, 0]
            weights.append(filtered / np.linalg.norm(filtered))
            scores.append(score := left @ weights[-1])
            left = left - np.outer(score, score @ left) / (score @ score)
        return np.transpose(weights), np.transpose(scores)


@pytest.fixture(
    scope="module",
    params=[(15, 25, 90), (30, 200, 12), (12, 2500, 30)],
    ids=["wide", "tall", "several blocks"],
)
def sets(request):
    n_labeled, n_unlabeled, n_channels = request.param
    labeled, unlabeled, _ = simulate_mixtures(
        n_labeled, n_unlabeled, drift=0.5, n_species=6, n_channels=n_channels
    )
    return labeled.spectra.values, labeled.concentration.values, unlabeled.spectra.values


def fitted(model, method, centring, X, y, unlabeled, **options):
    model = model(unlabeled_method=method, centring=centring, random_state=0, **options)
    return model.fit(X, y, unlabeled=unlabeled)


def span_scores(scores):
    """An orthonormal basis of the first 1, 2, ... scores."""
    return np.linalg.qr(np.asarray(scores))[0]


@pytest.mark.parametrize("centring", ["separate", "pooled"])
class TestEqualities:
    @pytest.mark.parametrize("method", ["thomas", "kf-pcr"])
    def test_thomas_pcr_is_the_kalman_filter_pcr(self, sets, centring, method):
        literal = Literal(*sets, centring)
        gain = literal.gain(leading_loadings(literal.X, RANK), literal.X)
        fit = fitted(bc.PCR, method, centring, *sets, n_components=RANK)
        assert_close(fit.coef_, literal.coefficients(literal.P))
        assert_close(fit.coef_, literal.coefficients(gain))
        assert_same_columns(fit.factors_.weights.T, literal.P)
        scores = span_scores(fit.factors_.scores)
        assert_same_columns(scores, span_scores(literal.X @ literal.P))
        assert_close(scores @ (scores.T @ literal.X @ gain), literal.X @ gain)

    @pytest.mark.parametrize("k", [1, 3, RANK])
    def test_the_non_sequential_filter_projects_the_weights(self, sets, centring, k):
        literal = Literal(*sets, centring)
        W = PLSRegression(k, scale=False).fit(literal.X, literal.y).x_weights_
        fit = fitted(bc.PLSR, "kf-plsr", centring, *sets, n_components=k, pca_rank=RANK)
        assert_close(fit.coef_, literal.coefficients(literal.gain(W, literal.X)))
        assert_close(fit.coef_, literal.coefficients(literal.P @ literal.P.T @ W))
        filtered = literal.X @ literal.gain(W, literal.X)
        scores = span_scores(fit.factors_.scores)
        assert_close(scores @ (scores.T @ filtered), filtered)

    @pytest.mark.parametrize("method", ["sequential-kf-plsr", "pca-plsr"])
    @pytest.mark.parametrize("k", [1, 4])
    def test_the_sequential_filter_is_pca_plsr(self, sets, centring, method, k):
        literal = Literal(*sets, centring)
        weights, scores = literal.sequential(k)
        other = PLSRegression(k, scale=False).fit(literal.X @ literal.P @ literal.P.T, literal.y)
        fit = fitted(bc.PLSR, method, centring, *sets, n_components=k, pca_rank=RANK)
        assert_close(fit.factors_.scores, scores)
        assert_same_columns(fit.factors_.scores, other.x_scores_)
        assert_close(fit.coef_, literal.coefficients(weights))
        assert_close(fit.coef_, other.coef_[0])


@pytest.mark.parametrize("steps", [None, [bc.MSC()]], ids=["raw", "MSC"])
@pytest.mark.parametrize(
    ("model", "method"), [(bc.PCR, "thomas"), (bc.PLSR, "kf-plsr"), (bc.PLSR, "pca-plsr")]
)
def test_cross_validation_equals_refitting_without_each_group(model, method, steps):
    X, y, groups = LABELED.spectra.values, LABELED.concentration.values, np.arange(20) % 4
    options = {"pca_rank": 4} if model is bc.PLSR else {}
    fit = model(unlabeled_method=method, n_components=3, preprocess=steps, **options)
    expected = np.empty(20)
    for held in groups == np.arange(4)[:, None]:
        expected[held] = fit.fit(X[~held], y[~held], unlabeled=UNLABELED.spectra).predict(X[held])
    fit.fit(X, y, groups=groups, unlabeled=UNLABELED.spectra)
    assert_close(fit.idata_["cross_validation"]["estimate"], expected)


def test_cross_validation_chooses_the_rank_and_the_factors():
    arrays = LABELED.spectra, LABELED.concentration, UNLABELED.spectra
    options = {"selection": "minimum", "max_components": 6}
    fit = fitted(bc.PLSR, "pca-plsr", "separate", *arrays, **options)
    each = {
        rank: fitted(bc.PLSR, "pca-plsr", "separate", *arrays, pca_rank=rank, **options)
        for rank in range(1, 26)
    }
    best = min(each, key=lambda rank: each[rank].rmsecv_)
    assert (fit.unlabeled_.pca_rank, fit.n_components_) == (best, each[best].n_components_)
    assert_close(fit.unlabeled_.rmsecv_by_rank, [one.rmsecv_ for one in each.values()])


@pytest.mark.parametrize(("model", "method"), [(bc.PCR, "thomas"), (bc.PLSR, "pca-plsr")])
def test_no_new_spectra_give_the_ordinary_model(model, method):
    expected = model(random_state=0).fit(LABELED.spectra, "concentration")
    empty = UNLABELED.spectra[:0]
    for nothing in ([], empty, empty.values, empty.to_pandas(), LABELED.spectra):
        fit = fitted(model, method, "pooled", LABELED.spectra, "concentration", nothing)
        np.testing.assert_array_equal(fit.coef_, expected.coef_)
        assert fit.unlabeled_ is None


@pytest.mark.parametrize("model", [bc.PLSR, bc.PCR])
@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_unlabeled_spectra_do_no_harm(model, count):
    alone, fit = (
        model(random_state=0).fit(LABELED.spectra, "concentration", unlabeled=more)
        for more in (None, UNLABELED.spectra[:count])
    )
    assert fit.unlabeled_.count == count
    np.testing.assert_allclose(*(m.predict(VALIDATION.spectra) for m in (fit, alone)), atol=0.1)


def test_unlabeled_spectra_may_come_in_any_form():
    def coefficients(unlabeled):
        arrays = LABELED.spectra, "concentration", unlabeled
        return fitted(bc.PLSR, "pca-plsr", "pooled", *arrays).coef_

    more = UNLABELED.spectra
    wider = more.reindex(wavelength=[900.0, *more.wavelength.values])
    cube = xr.DataArray(more.values.reshape(6, 10, 40), dims=("y", "x", "wavelength"))
    frame = more.to_pandas()
    for form in (
        more[:, ::-1],
        more.T,
        wider,
        cube,
        frame,
        frame.astype("f4"),
        more.values.tolist(),
    ):
        np.testing.assert_allclose(coefficients(form), coefficients(more), atol=1e-5)


def test_unlabeled_spectra_that_do_not_match_are_refused():
    more = UNLABELED.spectra
    damaged = more.copy()
    damaged[7, 0] = np.nan
    for spectra, message in (
        (damaged, "unlabeled spectra contain NaN: first in sample '7' at wavelength 1100"),
        (more.assign_coords(wavelength=more.wavelength + 9), "unlabeled.*missing 40 of"),
        (more.values[:, 1:], "unlabeled.*39 features"),
        (more.assign_attrs(quantity="reflectance"), "unlabeled.*reflectance"),
        (UNLABELED, "unlabeled.*data.spectra"),
    ):
        with pytest.raises(ValueError, match=message):
            bc.PLSR().fit(LABELED.spectra, "concentration", unlabeled=spectra)


def error_ratio(model, drift, n_repeats):
    errors = np.zeros(2)
    for seed in range(n_repeats):
        labeled, unlabeled, new = simulate_mixtures(drift=drift, random_state=seed)
        for i, more in enumerate((unlabeled.spectra, None)):
            fit = model(random_state=seed).fit(labeled.spectra, "concentration", unlabeled=more)
            errors[i] += np.mean((fit.predict(new.spectra) - new.concentration.values) ** 2) ** 0.5
    return errors[0] / errors[1]


@pytest.mark.parametrize("model", [bc.PLSR, bc.PCR])
def test_the_default_helps_without_drift_and_does_no_harm_with_it(model):
    assert error_ratio(model, 0.0, 10) < 0.7
    assert error_ratio(model, 3.0, 10) < 1.05
    assert error_ratio(model, np.full(200, 0.07), 10) < 1.05


def test_the_default_falls_back_where_the_labeled_model_is_better():
    data = bc.datasets.load_tecator().spectra
    alone = bc.PLSR(random_state=0).fit(data[:60], "fat")
    fit = bc.PLSR(random_state=0, pca_rank=2).fit(data[:60], "fat", unlabeled=data[60:])
    assert not fit.unlabeled_.used and "not used" in str(fit)
    xr.testing.assert_identical(fit.predictive(data), alone.predictive(data))


@pytest.mark.parametrize("drift", [0.0, 1.0])
def test_a_shift_is_reported_and_saved(drift, tmp_path, caplog):
    labeled, unlabeled, new = simulate_mixtures(drift=drift)
    fit = bc.PLSR(random_state=0).fit(labeled.spectra, "concentration", unlabeled=unlabeled.spectra)
    fit.save(tmp_path / "model.nc")
    loaded = bc.load(tmp_path / "model.nc")
    assert bool(loaded.idata_["unlabeled"]["shifted"]) == ("have shifted" in caplog.text) == drift
    assert str(loaded) == str(fit)
    np.testing.assert_array_equal(loaded.predict(new.spectra), fit.predict(new.spectra))
    mixed = np.vstack([new.spectra[:2], unlabeled.spectra[:2].astype("f4"), labeled.spectra[:1]])
    assert loaded.used_as_unlabeled(mixed).tolist() == [False, False, True, True, False]


def test_the_shift_test_keeps_its_level():
    rng = np.random.default_rng(0)
    scales = 2.0 ** -np.arange(10)
    p_values = [
        shift_p_value(*np.split(rng.exponential(scales, (40, 10)), [10]), rng) for _ in range(200)
    ]
    assert 0.04 < np.mean(np.less(p_values, 0.1)) < 0.16
    assert 0.4 < np.mean(p_values) < 0.6


def test_many_unlabeled_spectra_are_never_copied():
    more = bc.datasets.simulate(60_000, 80).spectra[:, ::-1]
    labeled = bc.datasets.simulate(20, 80, 1).spectra
    tracemalloc.start()
    bc.PLSR(preprocess=[bc.SNV()]).fit(labeled, "nitrogen", unlabeled=more)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < more.nbytes / 2
