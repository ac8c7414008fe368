"""Rows that share one laboratory value, and so its error."""

import numpy as np

from bayescal.core.inputs import Inputs
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats
from bayescal.gp.inference import point_estimate
from bayescal.gp.kernels import RBF
from bayescal.gp.kernels.defaults import with_covariates
from bayescal.gp.noise import Noise
from bayescal.gp.priors import Prior
from bayescal.gp.process import GaussianProcess
from bayescal.preprocessing.base import Chain

_MOST_SETS = 500
# The rows' agreement pulls the log noise down by about one for each row. This lets it move by 1%.
_HOLD = 0.1


def shared_noise(samples: Samples, steps: Chain) -> tuple[Floats, Prior] | None:
    """Each row's share of the noise and a prior that holds ``noise_sd``, if rows share references.

    Their perfect agreement would drive the noise to nothing. So the noise is found from one row of
    each set, and each of a set's k rows gets k times its variance: together they weigh as one.
    """
    if samples.noise_scale is not None or (shared := samples.shared_references(_MOST_SETS)) is None:
        return None
    some, counts = shared
    pilot = GaussianProcess.of(
        with_covariates(RBF(), some.covariates),
        Inputs(steps.apply(some.spectra), some.covariates),
        some.y,
        noise=Noise(some.reference_variance, censoring=some.censoring),
    )
    noise_sd = pilot.values(point_estimate(pilot, "map", None, None).points[0])["noise_sd"]
    hold = _HOLD / np.sqrt(len(samples))
    return counts.astype(float), Prior("LogNormal", mu=float(np.log(noise_sd)), sigma=float(hold))
