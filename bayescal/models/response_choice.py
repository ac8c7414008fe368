"""The response scale for references of which some are only known to be below a limit.

A limit does not tell a GP that a concentration cannot be negative. Where the limit is near zero,
the GP carries its trend on below zero, and does worse than putting in half the limit would. On the
square-root scale it cannot do that, but that scale also bends a calibration that was straight.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.samples import Samples

_MOST_JUDGED = 300
# The chance of a negative value, on average over the samples below a limit, that is a fault.
_NEGATIVE = 0.02
# So that one wrong reference cannot decide, none scores more than this below the median.
_WORST = 10.0
_NOTE = (
    "The references are modelled on the square-root scale, since those below a limit would "
    'otherwise be estimated below zero. Give response="identity" to prevent that.'
)


def with_chosen_response(samples: Samples, left_out: Callable[[Samples], Mixture]) -> Samples:
    """On the square-root scale, if the identity goes below zero and predicts less well.

    ``left_out`` fits a quick GP, and gives each of its samples' distribution given the others.
    """
    sides, references = samples.censoring, samples.references
    if samples.response != "identity" or sides is None or not (sides < 0).any():
        return samples
    if references.min() < 0 or references[sides < 0].min() == 0:
        return samples
    # Evenly spread over the references, from the lowest of those below a limit.
    order = np.lexsort([references, sides >= 0])
    places = np.linspace(0, len(order) - 1, min(len(order), _MOST_JUDGED)).astype(int)
    some = replace(samples, scans=None, scan_rows=None).subset(np.sort(order[places]))
    plain, negative = _scores(some, left_out)
    if negative < _NEGATIVE or _scores(replace(some, response="sqrt"), left_out)[0] <= plain:
        return samples
    return replace(samples, response="sqrt", notes=(*samples.notes, _NOTE))


def _scores(samples: Samples, left_out: Callable[[Samples], Mixture]) -> tuple[float, float]:
    """The log score, with "<0.1" read as from 0 to 0.1, and the chance given to less than that."""
    assert samples.censoring is not None
    predicted, below = replace(left_out(samples), response=samples.response), samples.censoring < 0
    terms = predicted.log_density(samples.references, samples.censoring)
    negative = predicted.cdf(np.zeros(len(samples)))[below]
    terms[below] = np.log(np.maximum(np.exp(terms[below]) - negative, 1e-300))
    return float(np.maximum(terms, np.median(terms) - _WORST).sum()), float(negative.mean())
