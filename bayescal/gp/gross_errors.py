"""Keep a gross error from raising the noise of a small set under Student's t.

However far off it is, such a reference multiplies the likelihood by ``noise_sd`` to the power of
the degrees of freedom. Among thirty samples that can outweigh the signal. Dividing a log-normal
prior by the same factor only moves its median, and leaves the posterior of the other samples.
"""

import numpy as np

from bayescal.gp.priors import Prior
from bayescal.gp.process import GaussianProcess
from bayescal.gp.search import find_mode

# In scales of the noise. Four degrees of freedom give one sound reference in 10,000 such an error.
_GROSS = 15.0
# Among more samples than this, one error moves the noise by under 2%.
_LARGEST = 200


def without_their_pull(process: GaussianProcess) -> GaussianProcess:
    """``process`` has the default prior for ``noise_sd``."""
    noise, prior = process.noise, process.priors["noise_sd"].parameters
    if noise.df == np.inf or len(process) > _LARGEST:
        return process
    solution = process.solve(find_mode(process, 0.05).point)
    mean, variance = solution.leave_out()
    # Errors that the function's own doubt or the laboratory's may explain do not count.
    errors = (process.y - mean) / np.sqrt(variance + noise.variances(solution.unknown))
    sides = 0 if noise.censoring is None else noise.censoring
    if not (count := int(np.sum((np.abs(errors) > _GROSS) & (sides * errors >= 0)))):
        return process
    mu = prior["mu"] - count * noise.df * prior["sigma"] ** 2
    moved = Prior("LogNormal", mu=mu, sigma=prior["sigma"])
    return process.changed(priors={**process.priors, "noise_sd": moved})
