"""The adaptation as a PyMC model, which defines what ``deviation.py`` computes quickly."""

import numpy as np
import pymc as pm

from bayescal.core.spectra import SAMPLE, Floats
from bayescal.routine.adapting.deviation import SCALES, Deviation


def build_model(deviation: Deviation, y: Floats, ids: np.ndarray) -> pm.Model:
    """``y`` are the references on the response scale. Level, slope and shape are integrated out."""
    with pm.Model(coords={SAMPLE: ids}) as model:
        change = pm.Normal("change")
        priors = zip(
            SCALES, np.log(deviation.medians), deviation.shared_sd, deviation.own_sd, strict=True
        )
        level, slope, shape, noise = (
            pm.LogNormal(name, centre + shared * change, own)
            for name, centre, shared, own in priors
        )
        covariance = (
            level**2
            + slope**2 * np.outer(deviation.centred, deviation.centred)
            + shape**2 * deviation.shape
            + noise**2 * np.diag(deviation.noise)
        )
        old = pm.Data("old_prediction", y - deviation.residuals, dims=SAMPLE)
        if (limited := np.flatnonzero(deviation.sides)).size:
            beyond = pm.HalfFlat(
                "beyond_limit", shape=len(limited), initval=deviation.medians[[3] * len(limited)]
            )
            true = y + (np.eye(len(y)) * deviation.sides)[:, limited] @ beyond
            pm.Potential("y", pm.logp(pm.MvNormal.dist(old, cov=covariance), true))
        else:
            pm.MvNormal("y", old, cov=covariance, observed=y, dims=SAMPLE)
    return model
