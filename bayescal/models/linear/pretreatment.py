"""Choose a pretreatment by the cross-validated error of PLSR."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from bayescal.core.progress import progress
from bayescal.core.samples import Samples, collect_samples
from bayescal.models.linear.estimators import PLSR
from bayescal.models.results import seed_from
from bayescal.preprocessing import MSC, SNV, Detrend, SavitzkyGolay

logger = logging.getLogger("bayescal")


def usual_pretreatments() -> dict[str, list[Any]]:
    """The candidates that :func:`choose_preprocessing` tries by default."""
    candidates = {"none": [], "SNV": [SNV()], "MSC": [MSC()], "SNV, detrend": [SNV(), Detrend()]}
    for order, window in ((1, 5), (1, 15), (2, 15)):
        name, step = f"derivative {order} (window {window})", SavitzkyGolay(window, 2, order)
        candidates |= {name: [step], f"SNV, {name}": [SNV(), step]}
    return candidates


def choose_preprocessing(
    X: Any,
    y: Any,
    candidates: Mapping[str, Any] | Sequence[Any] | None = None,
    *,
    replicates: Any = None,
    groups: Any = None,
    random_state: Any = None,
    **options: Any,
) -> PLSR:
    """Cross-validate PLSR after each pretreatment, on the same folds, and return the best fit.

    Parameters
    ----------
    X, y, replicates, groups
        As in ``PLSR.fit``.
    candidates : dict or list, optional
        Lists of steps, with or without names. By default ten: none, SNV, MSC, SNV with detrending,
        and three derivatives with and without SNV.
    random_state : int, optional
        Seed of the folds.
    **options
        For :class:`PLSR`, such as ``max_components``.

    Returns
    -------
    PLSR
        Fitted. Its ``preprocess`` holds the chosen steps, for use in any model. Printing it ranks
        the candidates, as does ``idata_["preprocessing"]``.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(60, 30)
    >>> best = bc.choose_preprocessing(data.spectra, "nitrogen", [[], [bc.SNV()]], random_state=0)
    >>> best.preprocess
    [SNV()]
    """
    template = PLSR(random_state=seed_from(random_state), **options)
    samples = collect_samples(X, y, replicates, groups, response=template.response, censored=True)
    best = best_pretreated(template, samples, candidates)
    for note in best.notes_:
        logger.warning(note)
    return best


def best_pretreated(
    template: PLSR, samples: Samples, candidates: Mapping[str, Any] | Sequence[Any] | None = None
) -> PLSR:
    """The template, fitted after the candidate of least cross-validated error."""
    named = usual_pretreatments() if candidates is None else candidates
    if not isinstance(named, Mapping):
        named = {repr(steps) if steps else "none": steps for steps in named}
    if not named:
        raise ValueError(
            "There are no candidates. Give lists of steps, or None for the usual ones."
        )
    fits = {}
    for name, steps in progress(named.items(), "Trying pretreatments"):
        try:
            model = PLSR(**template.get_params() | {"preprocess": steps})
            fits[str(name)] = model.fit_samples(samples)
        except ValueError:
            # A usual step may not suit the axis; "none" comes first and shows any other fault.
            if candidates is not None or not fits:
                raise
    ranked = sorted(fits.items(), key=lambda item: item[1].rmsecv_)
    best = ranked[0][1]
    best.pretreatments_ = {name: (fit.rmsecv_, fit.n_components_) for name, fit in ranked}
    return best
