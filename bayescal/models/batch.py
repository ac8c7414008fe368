"""Whether a batch as a whole is unlike the calibration, although no one spectrum need be.

Ordinary spectra depart from the calibration's centre in all directions. Those of a new site or
instrument depart in one, and lie further out than usual.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayescal.core.repeats import first_rows
from bayescal.core.spectra import Floats, Ints, row_labels

if TYPE_CHECKING:
    from bayescal.models.domain import Domain
    from bayescal.models.predictor import Predictor

#: Fewer samples than this are no batch, and more than that add nothing.
FEWEST, MOST = 5, 500
#: The columns of the domain's distances that are judged: the minor scores and the residuals.
_JUDGED = [1, 2]
#: However large the batch, it has not moved if it lies less far out than this.
_LEAST_DISTANCE = 0.2
#: One wild spectrum counts as this many standard deviations and no more.
_WILD = 2.5
#: A batch with less than this share of the ordinary variation is partly one sample many times.
_VARIED = 0.7
_TINY, _LEAST_LOG_SPREAD = 1e-4, 0.05
#: For a file that kept only the limits: the ordinary log distance's median and sd, from its limit.
_BELOW_THE_LIMIT, _LOG_SPREAD = 1.0, 0.3


def usual_distances(held_out: Floats) -> Floats:
    """The median and a robust sd of the log of each column of held-out distances."""
    middle, high = np.quantile(np.log(held_out + _TINY), [0.5, 0.84], axis=0)
    return np.array([middle, np.maximum(high - middle, _LEAST_LOG_SPREAD)])


@dataclass(frozen=True)
class BatchCheck:
    """What :func:`bayescal.check_batch` returns. Printed, it says what to do.

    Attributes
    ----------
    moved : bool
        Whether the batch is unlike the calibration.
    n_samples : int
    shared : float
        The share of their departure from the calibration that the samples have in common.
    distance : float
        How much further out than usual they lie, in standard deviations of ordinary spectra.
    """

    moved: bool
    n_samples: int
    shared: float = np.nan
    distance: float = np.nan

    @classmethod
    def of(cls, domain: Domain, features: Floats) -> Self:
        """From one pretreated spectrum of each sample."""
        features = features[np.isfinite(features.sum(axis=1))]
        if (n := len(features)) < FEWEST:
            return cls(False, n)
        space, usual = domain.space, _usual(domain)
        distance = _standard(space.distances(features), usual)[:, _JUDGED].mean(axis=0).max()
        weighted = (features - space.mean) * space.weights
        scores = weighted @ space.loadings
        residuals = weighted - scores @ space.loadings.T
        shared = max(_mean_cosine(scores / space.score_sd), _mean_cosine(residuals))
        varied = residuals.var(axis=0, ddof=1).mean() / np.exp(2 * usual[0, 2])
        chance = np.sqrt(1 / n + 2 * max(1 - varied / _VARIED, 0.0) + 1 / domain.n_independent)
        together = shared > _shared_limit(n, domain.n_independent)
        moved = distance > (_LEAST_DISTANCE + 1.3 * chance if together else 1.0 + 2.0 * chance)
        return cls(bool(moved), n, float(shared), float(distance))

    def __str__(self) -> str:
        if self.n_samples < FEWEST:
            return f"A batch needs at least {FEWEST} samples to be judged as a whole."
        if not self.moved:
            return f"As a whole, these {self.n_samples} samples are like the calibration's."
        return (
            f"BATCH UNLIKE THE CALIBRATION: these {self.n_samples} samples lie further from it "
            f"than usual, and {max(self.shared, 0):.0%} of the difference is common to them all. "
            "Their predictions may share a bias that the intervals do not show, even where no "
            "spectrum is flagged. Have about ten of them analysed (select picks them), then "
            "validate or adapt the model."
        )


def check_batch(model: Any, X: Any, *, replicates: Any = None) -> BatchCheck:
    """Say whether a batch of spectra has moved away from the calibration. It needs no references.

    Fewer than 5% of ordinary batches are said to have moved.

    Parameters
    ----------
    model : fitted or exported model
    X : DataArray, DataFrame or array of shape (samples, channels)
        At least 5 samples.
    replicates : array-like or str, optional
        Equal for scans of one sample, which count once. By default they are found as in ``fit``.

    Examples
    --------
    >>> import bayescal as bc
    >>> X = bc.datasets.simulate(130, 30, random_state=0).spectra
    >>> model = bc.PLSR(random_state=0).fit(X[:100], "nitrogen")
    >>> bc.check_batch(model, X[100:]).moved, bc.check_batch(model, X[100:] ** 1.2).moved
    (False, True)
    """
    from bayescal.core.kinship import kinship_by_columns

    spectra = model.spectra_of(X)
    sample = kinship_by_columns(spectra, row_labels(X, len(spectra)), replicates).sample
    return judge_batch(model.predictor_, spectra, sample)


def with_batch_verdict(result: xr.Dataset, model: Any, X: Any) -> xr.Dataset:
    """``result``, the model's ``predictive`` of ``X``, with a ``warning`` if the batch has moved.

    Only a batch with raised residuals is judged, so that an ordinary one costs no time. Images and
    arrays that are read lazily are not.
    """
    q = result.variables["q"]
    if q.ndim != 1 or q.size < FEWEST or q.chunks:
        return result
    rows, domain = np.flatnonzero(np.isfinite(q.values)), model.predictor_.domain
    if len(rows) < FEWEST:
        return result
    raised = _standard(np.sqrt(q.values[rows]), _usual(domain)[:, 2]).mean()
    if raised <= _LEAST_DISTANCE + 1 / np.sqrt(len(rows)):
        return result
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST])
    if isinstance(X, xr.DataArray):
        X = X.isel({q.dims[0]: rows})
    else:
        X = X.iloc[rows] if isinstance(X, pd.DataFrame) else np.asarray(X)[rows]
    found = check_batch(model, X)
    return result.assign_attrs(batch_moved=1, warning=str(found)) if found.moved else result


def judge_batch(predictor: Predictor, spectra: Floats, sample: Ints | None = None) -> BatchCheck:
    """For spectra on the predictor's axis. ``sample`` is 0, 1, ..., equal for replicates."""
    assert predictor.domain is not None
    rows = np.arange(len(spectra)) if sample is None else first_rows(sample)
    rows = rows[np.isfinite(spectra.sum(axis=1))[rows]]
    if len(rows) < FEWEST:
        return BatchCheck(False, len(rows))
    chosen = rows[np.random.default_rng(0).permutation(len(rows))[:MOST]]
    domain, features = predictor.domain, predictor.features(spectra[chosen])
    found = BatchCheck.of(domain, features)
    like_one_added = (
        BatchCheck.of(domain, features - batch.centre + domain.space.mean).shared
        <= _shared_limit(len(chosen), batch.size)
        for batch in predictor.widenings
        if batch.size >= FEWEST
    )
    return replace(found, moved=found.moved and not any(like_one_added), n_samples=len(rows))


def _usual(domain: Domain) -> Floats:
    if domain.usual is not None:
        return domain.usual
    middle = np.log(domain.distance_limits) - _BELOW_THE_LIMIT
    return np.array([middle, np.full(len(middle), _LOG_SPREAD)])


def _standard(distances: Floats, usual: Floats) -> Floats:
    return np.clip((np.log(distances + _TINY) - usual[0]) / usual[1], -_WILD, _WILD)


def _shared_limit(n_samples: int, n_known: int) -> float:
    """The constant is the least that matters, so that no large batch fails for a trifle."""
    return 0.06 + 0.8 / n_samples + 1 / n_known


def _mean_cosine(rows: Floats) -> float:
    """Over all pairs of different rows."""
    total = (rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _TINY)).sum(axis=0)
    return float((total @ total - len(rows)) / (len(rows) * (len(rows) - 1)))
