"""Weigh the accounts of the check samples against each other, by their evidence.

There is one for each move of the spectra. One more says that nothing has changed, and another that
the old model is of no use.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayescal.core.distribution import Mixture
from bayescal.core.samples import Samples
from bayescal.core.spectra import Floats
from bayescal.models.batch import FEWEST
from bayescal.routine.adapting.checks import (
    sides_of,
)
from bayescal.routine.adapting.deviation import Posterior

#: The prior probability that the old model is of no use under the new conditions.
_USELESS = 0.002
#: The prior odds that nothing has changed, if the new spectra are like the calibration's.
_UNCHANGED = 0.15


@dataclass(frozen=True, eq=False)
class Weighing:
    #: Each move's posterior probability. That of the first includes ``unchanged``.
    move_weights: Floats
    unchanged: float
    #: False if the old model is of no use.
    trusted: bool
    #: The variance between the moves' predictions, which their one blend would hide.
    between: float
    #: Each check's error, were it left out of the weighing too.
    left_out: Mixture


def weigh(
    posteriors: list[Posterior],
    log_prior: Floats,
    checks: Samples,
    as_before: Mixture | None,
    may_be_useless: bool,
) -> Weighing:
    """``as_before`` is the checks' distribution if nothing has changed, where that is possible."""
    evidence = log_prior + [posterior.log_evidence for posterior in posteriors]
    exact, trusted = checks.y[sides_of(checks) == 0], True
    if may_be_useless and len(exact) >= FEWEST and np.ptp(exact):
        fresh = [each.given.deviation.afresh(checks.y).posterior() for each in posteriors]
        rival = log_prior + np.log(_USELESS) + [each.log_evidence for each in fresh]
        if np.logaddexp.reduce(rival) > np.logaddexp.reduce(evidence):
            posteriors, evidence, trusted = fresh, rival, False

    errors, n_moves = [posterior.left_out() for posterior in posteriors], len(posteriors)
    if trusted and as_before is not None:
        errors.append(replace(as_before, loc=as_before.loc - checks.y[:, None]))
    own = np.column_stack([part.log_density(0.0, checks.censoring) for part in errors])
    evidence = np.append(evidence, np.log(_UNCHANGED) + own[:, n_moves:].sum(axis=0))
    weights, unchanged = np.split(special.softmax(evidence), [n_moves])
    weights[0] += unchanged.sum()

    means, variances = np.transpose([part.latent_moments() for part in errors], (1, 2, 0))
    apart = means[:, :n_moves] - (means[:, :n_moves] @ weights)[:, None]
    return Weighing(
        weights,
        float(unchanged.sum()),
        trusted,
        float(np.mean(apart**2 @ weights)),
        Mixture(means, np.sqrt(variances), special.softmax(evidence - own, axis=1)),
    )
