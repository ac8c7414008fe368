"""The probability that a sample meets a specification."""

from typing import Any

import numpy as np
import xarray as xr

from bayescal import __version__
from bayescal.core.distribution import Mixture
from bayescal.core.files import PathLike
from bayescal.core.kinship import kinship_by_columns, marks_of, typed_ids
from bayescal.core.repeats import by_label, combine
from bayescal.core.results import Result, result_tree
from bayescal.core.spectra import SAMPLE, Floats, Ints, listing, row_labels
from bayescal.models.batch import judge_batch
from bayescal.models.model import Model
from bayescal.routine.inputs import fitted

DECISIONS = ("accept", "reject", "undecided")
_MOST_ROWS_SHOWN = 30
_LEAST_REPEATS_TO_JUDGE = 20
#: The other variables are coordinates, which are not printed.
_SHOWN = ("estimate", "sd", "lower", "upper", "probability", "decision", "out_of_domain", "reason")


def decide(
    model: Model | PathLike,
    X: Any,
    *,
    lower: float | None = None,
    upper: float | None = None,
    confidence: float = 0.95,
    replicates: Any = None,
    groups: Any = None,
) -> Result:
    """The probability that a reference measurement of each sample would be within the limits.

    Parameters
    ----------
    model : fitted model or path
    X : DataArray, DataFrame or array of shape (samples, channels)
    lower, upper : float, optional
        The specification, in the units of the references. Give one or both.
    confidence : float
        How sure a decision must be. A sample is always undecided if it is outside the model's
        domain, or if its scans disagree.
    replicates : array-like or str, optional
        Equal for scans of one sample, which is decided once, from all of them. By default, the ids.
    groups : array-like or str, optional
        As for the model's ``predictive``.

    Returns
    -------
    xarray.DataTree
        ``samples`` has the predictions, ``probability`` and ``decision``: "accept", "reject" or
        "undecided". ``summary`` counts them.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(63, 30).spectra
    >>> model = bc.PLSR(random_state=0).fit(X[:60], "nitrogen")
    >>> result = bc.decide(model, X[[60, 60, 61]], lower=0, replicates=["a", "a", "b"])
    >>> result["samples"]["decision"].values.tolist()
    ['accept', 'accept']
    """
    require_specification(lower, upper)
    if not 0.5 <= confidence < 1:
        raise ValueError(f"confidence is {confidence}. Give a probability from 0.5 to below 1.")
    model = fitted(model)
    sample = samples_of(model, X, replicates)
    repeated = sample.max() + 1 < len(sample)
    samples, distribution = model.forecast(
        X, groups=groups, replicates=sample if repeated else None
    )
    samples, probability = (
        samples.reset_coords(drop=True),
        probability_within(distribution, lower, upper),
    )
    flagged = samples.out_of_domain.values
    disagree = samples.scans_disagree.values if repeated else np.zeros_like(flagged)
    trusted = ~(flagged | disagree)
    sure = [trusted & (probability >= confidence), trusted & (1 - probability >= confidence)]
    decision = np.select(sure, DECISIONS[:2], DECISIONS[2])
    samples["probability"] = (SAMPLE, probability, {"format": ".3f"})
    samples["decision"] = (SAMPLE, decision)
    details = [name for name in samples.data_vars if name not in _SHOWN]
    samples = samples[[*_SHOWN, *details]].set_coords(set(details) - {"n_scans"})
    limits = {name: v for name, v in (("lower", lower), ("upper", upper)) if v is not None}
    samples.attrs.update(limits, confidence=confidence)
    if len(decision) <= _MOST_ROWS_SHOWN:
        samples.attrs["caption"] = "Samples"
    counts = [int(np.sum(decision == name)) for name in DECISIONS]
    expected = [probability[decision == name].sum() for name in DECISIONS]
    summary = xr.Dataset(
        {
            "count": ("decision", counts, {"long_name": "Samples"}),
            "expected_within": (
                "decision",
                expected,
                {"long_name": "Expected within specification", "format": ".1f"},
            ),
        },
        {"decision": list(DECISIONS)},
        {"caption": "Decisions"},
    )
    wording = {"lower": "at least", "upper": "at most"}
    specification = " and ".join(f"{wording[name]} {value:g}" for name, value in limits.items())
    notes = [
        f"Undecided because {why} ({which.sum()} of {len(which)}): "
        f"{listing(samples[SAMPLE].values[which], 10)}."
        for why, which in (("they are OUT OF DOMAIN", flagged), ("their SCANS DISAGREE", disagree))
        if which.any()
    ]
    if (batch := judge_batch(model.predictor_, model.spectra_of(X), sample)).moved:
        notes.insert(0, str(batch))
    if repeated:
        notes.append(f"The {len(sample)} scans are of {len(decision)} samples, each decided once.")
    return result_tree(
        f"Specification: {model.predictor_.target} {specification}",
        {"summary": summary, "samples": samples},
        verdict=[
            f"With {100 * confidence:g}% confidence, {counts[0]} of {len(decision)} samples meet "
            f"the specification and {counts[1]} do not; {counts[2]} need a reference measurement."
        ],
        notes=[*notes, f"Decided with model {model.fingerprint_} and bayescal {__version__}."],
        batch_moved=int(batch.moved),
        model_fingerprint=model.fingerprint_,
        bayescal_version=__version__,
    )


def samples_of(model: Model, X: Any, replicates: Any = None) -> Ints:
    """Codes 0, 1, ... that are equal for the scans of one sample, among spectra to predict.

    Every id needs its own result, so rows with different ids are never joined. Rows with one id
    are, however faulty a scan, unless the batch shows that its ids are used again, as cups' are.
    """
    spectra = model.spectra_of(X)
    labels = row_labels(X, len(spectra))
    marks = typed_ids(labels) if replicates is None else marks_of(replicates, labels)
    if marks is None or marks is False:
        return np.arange(len(spectra))
    named = by_label(marks)
    repeats = len(named) - named.max() - 1
    if replicates is not None or repeats < _LEAST_REPEATS_TO_JUDGE:
        return named
    kinship = kinship_by_columns(spectra, labels)
    borne_out = len(named) - combine(named, kinship.related).max() - 1
    return named if 2 * borne_out >= repeats else combine(named, kinship.sample)


def require_specification(lower: float | None, upper: float | None) -> None:
    if lower is None and upper is None:
        raise ValueError("There is no specification. Give a lower limit, an upper limit or both.")
    if not (-np.inf if lower is None else lower) < (np.inf if upper is None else upper):
        raise ValueError(
            f"Nothing can meet a lower limit of {lower} and an upper limit of {upper}. "
            "Give numbers, with the lower below the upper."
        )


def probability_within(distribution: Mixture, lower: float | None, upper: float | None) -> Floats:
    cdf = distribution.cdf
    # On the square-root scale exactly zero has a probability, and it meets a lower limit of zero.
    below = 0.0 if lower is None else cdf(np.nextafter(lower, -np.inf))
    return np.clip((1.0 if upper is None else cdf(upper)) - below, 0.0, 1.0)
