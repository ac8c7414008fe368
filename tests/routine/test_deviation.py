"""The fast path of an adaptation, against its PyMC definition and plain linear algebra."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayescal as bc
from bayescal.routine.adapting.definition import build_model
from bayescal.routine.adapting.deviation import SCALES, Conditional, Deviation
from bayescal.routine.adapting.expectation import Expectation, calibration_shape


def made_up(n, rng):
    root = rng.normal(size=(n, 4))
    medians = np.array([1.0, 0.1, 1.2, 1.0])
    return Deviation(
        rng.normal(2, 2, n), rng.normal(0, 5, n), root @ root.T / 4, rng.uniform(0.5, 2, n), medians
    )


def covariance(deviation, scales):
    level, slope, shape, noise = scales**2
    line = level + slope * np.outer(deviation.centred, deviation.centred)
    return line + shape * deviation.shape + np.diag(noise * deviation.noise)


def test_limits_are_integrated_out_as_by_rejection():
    rng = np.random.default_rng(1)
    exact, sides = made_up(7, rng), np.array([0, 0, 0, 0, -1, 1, -1], np.int8)
    limited, scales = replace(exact, censoring=sides), np.array([2.0, 0.2, 1.0, 1.5])
    full, known = covariance(exact, scales), exact.residuals[:4]
    gain = np.linalg.solve(full[:4, :4], full[:4, 4:]).T
    drawn = rng.multivariate_normal(gain @ known, full[4:, 4:] - gain @ full[:4, 4:], 400_000)
    beyond = (sides[4:] * (drawn - exact.residuals[4:]) > 0).all(axis=1)
    wanted = stats.multivariate_normal(cov=full[:4, :4]).logpdf(known) + np.log(beyond.mean())

    given = Conditional(limited, np.tile(scales, (5000, 1)), rng.random((5000, 3)))
    assert special.logsumexp(given.log_likelihood) - np.log(5000) == pytest.approx(wanted, abs=0.06)
    completed = np.append(known, drawn[beyond].mean(axis=0))
    level = scales[0] ** 2 * np.linalg.solve(full, completed).sum()
    found = special.softmax(given.log_likelihood) @ given.coefficients[:, 0]
    assert found == pytest.approx(level, abs=0.03)

    # A limit that is left out is predicted as if that sample had never been there.
    mean, variance = limited.posterior().left_out().latent_moments()
    others = limited.subset(np.arange(6)).posterior()
    terms = np.array([1.0, exact.centred[6], *exact.shape[6, :6]])
    wanted = terms @ (others.weights @ others.given.coefficients)
    assert abs(mean[6] + exact.residuals[6] - wanted) < 0.1 * np.sqrt(variance[6])


def test_the_definition_has_a_value_beyond_each_limit():
    exact = made_up(5, np.random.default_rng(2))
    limited = replace(exact, censoring=np.array([0, -1, 0, 0, 1], np.int8))
    definition = build_model(limited, exact.residuals + 7, np.arange(5))
    point = {f"{name}_log__": 0.0 for name in SCALES} | {"change": 0.0}
    found = definition.compile_logp(definition.potentials, mode="FAST_COMPILE")(
        point | {"beyond_limit_log__": np.log([0.5, 2.0])}
    )
    normal = stats.multivariate_normal(cov=covariance(exact, np.ones(4)))
    assert found == pytest.approx(normal.logpdf(exact.residuals + [0, -0.5, 0, 0, 2]))


@pytest.mark.parametrize("n", [3, 12])
def test_likelihood_and_leave_one_out_are_the_normal_distributions(n):
    rng = np.random.default_rng(n)
    deviation = made_up(n, rng)
    scales = deviation.scales(rng.normal(size=(5, 4)))
    given = Conditional(deviation, scales)
    for row, (errors, sd) in enumerate(zip(*given.left_out(), strict=True)):
        full = covariance(deviation, scales[row])
        wanted = stats.multivariate_normal(cov=full).logpdf(deviation.residuals)
        assert given.log_likelihood[row] == pytest.approx(wanted)
        gain = np.linalg.solve(full[1:, 1:], full[0, 1:])
        assert errors[0] == pytest.approx(deviation.residuals[0] - gain @ deviation.residuals[1:])
        assert sd[0] ** 2 == pytest.approx(full[0, 0] - gain @ full[0, 1:])


def test_the_evidence_is_the_priors_mean_likelihood():
    rng = np.random.default_rng(0)
    deviation = made_up(12, rng)
    plain = Conditional(deviation, deviation.scales(rng.normal(size=(40_000, 4)))).log_likelihood
    wanted = special.logsumexp(plain) - np.log(len(plain))
    assert deviation.posterior().log_evidence == pytest.approx(wanted, abs=0.05)


def test_posterior_and_predictions_agree_with_stock_pymc(model, seeds, rescan):
    new = rescan(seeds(16, 5))
    adapted = bc.adapt(model, new[:10], "nitrogen")
    definition, rng = adapted.pymc_model(), np.random.default_rng(0)
    # PyMC's own prior draws, weighted by its likelihood, which is first shown to be the normal's.
    drawn = pm.draw([definition[name] for name in SCALES], 12_000, rng, mode="FAST_COMPILE")
    prior = np.column_stack(drawn)
    likelihood = Conditional(adapted.deviation, prior).log_likelihood
    observed = definition.compile_logp(definition.observed_RVs, mode="FAST_COMPILE")
    for scales, wanted in zip(prior[:5], likelihood, strict=False):
        point = {f"{name}_log__": value for name, value in zip(SCALES, np.log(scales), strict=True)}
        assert observed(point | {"change": 0.0}) == pytest.approx(wanted)
    theirs = rng.choice(prior, 3000, p=special.softmax(likelihood))
    ours = np.column_stack([adapted.idata_["posterior"][name].values.ravel() for name in SCALES])
    spread = np.log(theirs).std(axis=0)
    assert (np.abs(np.log(ours).mean(axis=0) - np.log(theirs).mean(axis=0)) < 0.15 * spread).all()
    np.testing.assert_allclose(np.log(ours).std(axis=0), spread, rtol=0.12)

    # The textbook's conditional at each of PyMC's draws, for the six other spectra.
    regression, checks = adapted.regression_, adapted.deviation
    moved = regression.moved(adapted.predictor_.pretreated(adapted.inputs_of(new)))
    old, old_variance = regression.base.distribution(moved).latent_moments()
    kernel = calibration_shape(model, Expectation.of(model))[0].covariance(moved.values)
    noise = regression.noise.scaled(old_variance) / regression.noise.variance
    centred, units = old - regression.centre, Expectation.of(model).noise_variance
    everything = Deviation(0 * old, centred, units * kernel, noise, checks.medians)
    means, variances = [], []
    for scales in theirs:
        full = covariance(everything, scales)
        gain = np.linalg.solve(full[:10, :10], full[:10, 10:]).T
        means.append(old[10:] + gain @ (new.nitrogen.values[:10] - old[:10]))
        variances.append((full[10:, 10:] - gain @ full[:10, 10:]).diagonal())
    sd, found = (
        np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0) + regression.noise.excess),
        adapted.predictive(new[10:]),
    )
    assert (np.abs(found.estimate.values - np.mean(means, axis=0)) < 0.04 * sd).all()
    np.testing.assert_allclose(found.sd, sd, rtol=0.04)
