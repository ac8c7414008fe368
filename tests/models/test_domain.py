import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import bayescal as bc
from bayescal.models.domain import _upper_limit, distance_limits, fit_domain


def faults(spectra):
    n, p = spectra.shape
    spiked = spectra.copy()
    spiked[np.arange(n), np.arange(n) % p] += 0.1 * np.ptp(spectra, axis=1)
    return {
        "spike": spiked,
        "saturated": np.minimum(spectra, np.quantile(spectra, 0.9, axis=1, keepdims=True)),
        "shifted": np.pad(spectra, ((0, 0), (3, 0)), "edge")[:, :p],
        "flat": np.ones_like(spectra) * spectra.mean(axis=1, keepdims=True),
    }


@pytest.fixture(scope="module", params=["raw", "derivative"])
def steps(request):
    return None if request.param == "raw" else [bc.SNV(), bc.SavitzkyGolay(5, 2, 1)]


@pytest.mark.parametrize("n", [40, 300])
def test_ordinary_spectra_pass_and_faulty_ones_do_not(steps, n):
    X = bc.datasets.simulate(n + 500, 80).spectra
    model = bc.PLSR(preprocess=steps, random_state=0).fit(X[:n], "nitrogen")
    assert model.predictive(X[n:]).out_of_domain.mean() <= 0.06
    for kind, spectra in faults(X.values[n:]).items():
        assert model.predictive(spectra).out_of_domain.all(), kind


def test_a_soil_model_flags_corn_and_faults_but_few_soils(shared, steps):
    soils, corn = (
        bc.read_spectra(shared / "sets" / name).spectra for name in ("nirsoil.csv.gz", "corn.csv")
    )
    soils = soils[soils.CEC.notnull()]
    soils = soils[np.random.default_rng(0).permutation(len(soils))]
    model = bc.PLSR(preprocess=steps, random_state=0).fit(soils[:300], "CEC")
    assert model.predictive(soils[300:]).out_of_domain.mean() <= 0.06
    for kind, spectra in (faults(soils.values[300:]) | {"corn": corn.values}).items():
        assert model.predictive(spectra).out_of_domain.mean() >= 0.95, kind


def test_each_reason_names_its_own_cause():
    rng = np.random.default_rng(0)
    bands = np.exp(-0.5 * ((np.arange(40) - np.array([[10], [20], [30]])) / 4) ** 2)
    amounts = rng.uniform(1, 2, (300, 3))
    X, y = rng.normal(amounts @ bands, 0.003), rng.normal(amounts[:, 0], 0.01)
    model = bc.GPR(inference="map").fit(X, y)
    ordinary = np.full(3, 1.5) @ bands
    cases = {
        "": ordinary,
        "spectral residual": ordinary + 0.03 * (np.arange(40) == 37),
        "outside calibrated range": ordinary + 0.6 * bands[0],
        "score distance": ordinary + 4 * bands[2],
        "predictive variance": ordinary + 40 * bands[2],
        "flat or saturated": np.minimum(ordinary, 1.5),
    }
    reasons = model.predictive(np.array(list(cases.values()))).reason.values.tolist()
    assert reasons[:3] == list(cases)[:3]
    assert all(cause in reason for cause, reason in zip(cases, reasons, strict=True))


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_flags_do_not_depend_on_units(factor):
    X = bc.datasets.simulate(400, 40).spectra
    flags = [
        bc.PLSR(random_state=0).fit(k * X[:60], k * X.nitrogen[:60]).predictive(k * X[60:]).reason
        for k in (1, factor)
    ]
    assert flags[0].values.tolist() == flags[1].values.tolist() and any(flags[0].values)


def test_a_few_faulty_calibration_spectra_do_not_hide_later_ones():
    X = bc.datasets.simulate(260, 80).spectra
    spiked = faults(X.values)["spike"]
    X[:3] = spiked[:3]
    model = bc.PLSR(random_state=0).fit(X[:200], "nitrogen")
    assert model.predictive(spiked[200:]).out_of_domain.all()


def test_a_limit_keeps_its_rate_for_a_power_law():
    values = 1 + np.random.default_rng(0).pareto(4, (200, 500))
    assert np.mean(_upper_limit(values, 0.01) ** -4) == pytest.approx(0.01, rel=0.25)


@pytest.fixture(scope="module")
def two_classes():
    """The domain of two kinds of material, new spectra of both, and blends half way between."""
    rng = np.random.default_rng(0)
    bands = np.exp(-0.5 * ((np.arange(9) - np.array([[1], [4], [7]])) / 1.5) ** 2)
    amounts = rng.normal(2, 0.05, (900, 3))
    amounts[:800, 0] += rng.choice([-1, 1], 800)
    X = rng.normal(amounts @ bands, 0.002)
    y = amounts[:400, 0]
    return fit_domain(X[:400], X[:400], None, y, y + 0.01, np.ones(400)), *np.split(X, [400, 800])


def checked(domain, X):
    return domain.check(X, X, np.full(len(X), 2.0), np.ones(len(X))).T


def test_gh_and_nh_are_mahalanobis_distances(two_classes):
    domain, old, new, _ = two_classes
    pca = PCA(3, whiten=True).fit(old * domain.space.weights)
    known, scores = (pca.transform(X * domain.space.weights) for X in (old, new))
    gh, nh, q, *_ = checked(domain, new)
    np.testing.assert_allclose(gh, np.mean(scores**2, axis=1), rtol=0.01)
    np.testing.assert_allclose(nh, cdist(scores, known, "sqeuclidean").min(axis=1) / 3, rtol=0.01)
    residuals = new * domain.space.weights - pca.inverse_transform(scores)
    np.testing.assert_allclose(q, np.mean(residuals**2, axis=1), rtol=0.01)


def test_a_distance_is_over_its_limit_just_when_it_is_flagged(two_classes):
    domain, _, new, _ = two_classes
    rng = np.random.default_rng(1)
    X = rng.normal(new + 3 * (new - new.mean(axis=0)) * rng.random((400, 1)), 0.003)
    (gh, _, q, fault, flags), limits = checked(domain, X), domain.limits
    for bit, over in ((1, (q > limits["q"]) | (fault > 1)), (2, gh > limits["gh"])):
        assert 0.05 < over.mean() < 0.95
        np.testing.assert_array_equal(flags.astype(int) & bit > 0, over)


def test_nh_finds_the_gap_between_classes_without_any_sample_s_scores(two_classes):
    domain, _, new, blends = two_classes
    anonymous = domain.anonymous()
    assert cdist(anonymous.neighbours, domain.neighbours).min() > 0.01
    assert len(anonymous.neighbours) <= len(domain.neighbours) / 4
    for each in (domain, anonymous):
        assert np.mean(checked(each, new)[1] > each.limits["nh"]) < 0.03
        assert np.median(checked(each, blends)[1]) > 5 * np.median(checked(each, new)[1])


def test_distances_in_clusters_get_a_limit_near_the_furthest_cluster():
    rng = np.random.default_rng(0)
    by_batch = np.repeat([3.0, 5.0, 8.0, 30.0], [70, 60, 50, 30])
    distances = by_batch[:, None] * rng.uniform(0.8, 1.2, (210, 5))
    ratios = distance_limits(distances) / distances.max(axis=0)
    assert ((ratios > 1) & (ratios < 1.5)).all()
