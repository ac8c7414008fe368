"""Sampling a posterior that has several arms."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

import bayescal as bc
from bayescal.gp.sampling import nuts, stand_in
from bayescal.gp.sampling.charts import Charts, systematic
from bayescal.gp.sampling.compiled import prior_table
from tests.gp.reference import toy


def test_systematic_draws_are_in_order_and_as_frequent_as_their_weights():
    rng, weights = np.random.default_rng(0), np.array([0.0, 0.55, 0.0, 0.05, 0.4, 0.0])
    rows = systematic(np.tile(7 * weights, (4000, 1)), 3, rng)
    assert (np.diff(rows, axis=1) >= 0).all() and (rows == 1).sum(axis=1).min() == 1
    np.testing.assert_allclose(
        np.bincount(rows.ravel(), minlength=6) / rows.size, weights, atol=0.01
    )


def test_both_arms_of_a_sum_get_the_mass_that_weighted_prior_draws_give_them():
    X, _ = toy(16)
    y = X[:, 0] + 0.3 * np.random.default_rng(1).normal(size=16)
    kernel = bc.kernels.RBF() + bc.kernels.Linear()
    model = bc.GPR(kernel=kernel, draws=500, tune=200, random_state=0).fit(X, y)
    process = model.process_
    prior = process.prior_density.draw(60_000, np.random.default_rng(2))
    v = {name: values[:, None, None] ** 2 for name, values in process.values(prior).items()}
    centred = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    C = v["rbf_signal_sd"] * np.exp(-cdist(X, X, "sqeuclidean") / v["rbf_length_scale"] / 2)
    C += v["linear_signal_sd"] * (centred @ centred.T) + v["noise_sd"] * np.eye(16)
    C += process.level_sd**2
    misfit = np.linalg.solve(C, (y - y.mean())[None, :, None])[..., 0] @ (y - y.mean())
    weights = softmax(-(misfit + np.linalg.slogdet(C)[1]) / 2)

    draws, mean = model.trace_.points, weights @ prior
    sd = np.sqrt(weights @ (prior - mean) ** 2)
    assert model.converged_ and (np.abs(draws.mean(axis=0) - mean) < 0.1 * sd).all()
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.15)  # an arm is a long tail
    faded = [process.values(theta)["linear_signal_sd"] < 0.3 * y.std() for theta in (draws, prior)]
    assert 0.02 < weights @ faded[1] == pytest.approx(faded[0].mean(), abs=0.025)


def test_an_arm_with_no_noise_gets_the_mass_that_the_table_gives_it(shared, monkeypatch):
    soil = bc.read_spectra(shared / "sets" / "nirsoil.csv.gz").spectra
    soil = soil[soil.Nt.notnull()]
    soil = soil[~soil.to_pandas().duplicated().to_numpy()]
    soil = soil[np.random.default_rng(0).permutation(len(soil))[:360]]
    X = bc.SavitzkyGolay(5, 2, 1).fit_transform(bc.SNV().fit_transform(soil)).values
    classes = 1.0 * (soil.Nt > soil.Nt.median()).values

    def share_without_noise():
        model = bc.GPR(random_state=0).fit(X, classes)
        return np.mean(model.process_.values(model.trace_.points)["noise_sd"] < 0.1)

    on_table = share_without_noise()
    monkeypatch.setattr(nuts, "suits_a_table", lambda process: False)
    assert 0.08 < on_table == pytest.approx(share_without_noise(), abs=0.04)


def test_a_stand_in_follows_the_values_where_the_slopes_are_known_to_be_off():
    theta, new = np.random.default_rng(0).normal(size=(2, 80, 3))
    informations = np.tile(np.eye(3), (80, 1, 1))
    known = stand_in.Evaluations(theta, -(theta**2).sum(axis=1) / 2, 0.25 - theta, informations)
    X, y = toy(16)
    prior = bc.GPR(inference="map").fit(X, y).process_.prior_density
    errors = []
    for slope_error in (0.0, 0.25):
        fitted = stand_in.fit(np.eye(3), known, slope_error)
        surface = stand_in.Surface(fitted, prior_table(prior, np.zeros(3)), Charts.plain(3), 1.0)
        found = surface.density(new)[0] - prior.log_density_of_z(new).sum(axis=1)
        errors.append(np.median(np.abs(found + (new**2).sum(axis=1) / 2)))
    assert errors[1] < 0.02 and errors[0] > 3 * errors[1]
