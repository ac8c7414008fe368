"""Sampling a posterior that has several arms."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax

import bayescal as bc
from bayescal.gp.sampling.charts import systematic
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
