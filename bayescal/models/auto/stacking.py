"""The pool of the members, from their estimates for samples that they left out."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats, Ints
from bayescal.models.auto.ensemble import Pool
from bayescal.models.auto.plausible import Plausible

# The pull towards equal weights, in samples. Members' errors are so alike that unshrunk weights
# follow the noise.
_RIDGE = 30.0
# Residuals count as Student's t, so that a few wild samples do not choose the members.
_DF = 4.0
_LEAST_WEIGHT = 0.03


def make_pool(samples: Samples, weights: Floats, means: Floats, variances: Floats) -> Pool:
    """``means`` and ``variances`` are (member, sample), with the sample left out."""
    pool = Pool(weights, np.median(variances, axis=1))
    mean, variance = pool(means, variances)
    bounded = samples.response != "identity"
    y = completed(samples, mean, variance)
    return replace(pool, plausible=Plausible.of(y, float(np.median(variance)), bounded=bounded))


def completed(samples: Samples, mean: Floats, variance: Floats) -> Floats:
    """The references, with each censored one at its mean beyond the limit."""
    if samples.censoring is None:
        return samples.y
    side, sd = samples.censoring, np.sqrt(variance)
    hazard = np.sqrt(2 / np.pi) / special.erfcx(side * (samples.y - mean) / sd / np.sqrt(2))
    return np.where(side == 0, samples.y, mean + side * sd * hazard)


def stack(residuals: Floats, most: int) -> tuple[Ints, Floats]:
    """At most ``most`` rows of (candidate, sample), heaviest first, and weights that sum to one."""
    kept = np.arange(len(residuals))
    while True:
        weights = _robust_weights(residuals[kept].T)
        if len(kept) <= most and weights.min() >= _LEAST_WEIGHT:
            order = np.argsort(-weights, kind="stable")
            return kept[order], weights[order]
        kept = np.delete(kept, weights.argmin())


def _robust_weights(residuals: Floats) -> Floats:
    weights = _on_simplex(residuals)
    for _ in range(2):
        errors = np.abs(residuals @ weights)
        z = errors / (1.48 * np.median(errors) or 1.0)
        weights = _on_simplex(residuals / np.sqrt(_DF + z**2)[:, None])
    return weights


def _on_simplex(residuals: Floats) -> Floats:
    """The non-negative weights of sum one with the least penalised squared error."""
    n_samples, n_members = residuals.shape
    gram = residuals.T @ residuals
    gram = gram / (gram.diagonal().min() or 1.0) + _RIDGE / n_samples * np.eye(n_members)
    # The loss is homogeneous, so a soft constraint on the sum gives the right direction.
    system = np.vstack([np.linalg.cholesky(gram).T, np.ones(n_members)])
    weights = optimize.nnls(system, np.eye(n_members + 1)[-1])[0]
    return weights / weights.sum()
