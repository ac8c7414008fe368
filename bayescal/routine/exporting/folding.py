"""Rearrange a predictor so that its trace has few, large operations. It predicts the same.

For one spectrum, ONNX Runtime spends longer in starting a small operation than in doing it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import groupby, product
from typing import Any

import numpy as np

from bayescal.core import records
from bayescal.core.distances import kernel_less_one
from bayescal.core.inputs import Inputs
from bayescal.core.spectra import Floats
from bayescal.models.anchored import AnchoredRegression
from bayescal.models.auto.ensemble import Ensemble, Member, Moments
from bayescal.models.auto.metric import Metric
from bayescal.models.auto.views import look
from bayescal.models.domain import Space
from bayescal.models.predictor import Predictor
from bayescal.routine.exporting.packing import joined, padded

#: Single precision may move an end of an interval by this share of the references' sd.
_MOST_CHANGE = 1.5e-4
_PROBES = 200

type Precision = Callable[[Floats], Floats]


def folded(predictor: Predictor) -> Predictor:
    """With single precision wherever that changes too little to see."""

    def fold(part: Any) -> Any:
        # Covariates follow each member's own features, and so would not line up.
        if isinstance(part, Ensemble) and not predictor.covariates:
            return _fastest(part, predictor)
        if isinstance(part, Space):
            return replace(part, loadings=part.loadings.astype(np.float32))
        return part

    return records.rebuilt(predictor, fold)


class _Single(np.ndarray):
    """A matrix by which NumPy multiplies as a trace does: in single precision."""

    def __rmatmul__(self, values: Any) -> Any:
        return (values.astype(np.float32) @ np.asarray(self)).astype(float)


def _single(matrix: Floats) -> Any:
    return matrix.astype(np.float32).view(_Single)


def _fastest(ensemble: Ensemble, predictor: Predictor) -> Ensemble:
    """The first of several ways that gives the same intervals for some made-up spectra."""
    parts = ensemble.members, ensemble.pool, ensemble.spread, ensemble.laboratory_variance
    assert predictor.domain is not None
    space, rng = predictor.domain.space, np.random.default_rng(0)
    scores = rng.normal(0, 1.5 * space.score_sd, (_PROBES, len(space.score_sd)))
    probes = Inputs(space.mean + rng.normal(scores @ space.loadings.T) / space.weights)
    wanted = np.array(ensemble.distribution(probes).interval(0.95))
    either: list[Precision] = [_single, np.asarray]
    for precisions in sorted(product(either, repeat=3), key=lambda each: each.count(np.asarray)):
        way = _StackedEnsemble(*parts, *precisions)
        change = np.abs(way.distribution(probes).interval(0.95) - wanted).max()
        if change < _MOST_CHANGE * ensemble.spread.estimate_sd:
            break
    return way


@dataclass(frozen=True, eq=False)
class _StackedEnsemble(Ensemble):
    """One projection gives all members' features, and their stand-ins are evaluated as one."""

    for_stand_ins: Precision = np.asarray
    for_projections: Precision = np.asarray
    for_views: Precision = np.asarray

    def pooled(self, inputs: Inputs) -> Moments:
        order = np.argsort([member.posterior.kernel for member in self.members], kind="stable")
        members = [self.members[index] for index in order]
        features = self._features([member.metric for member in members], inputs.values)
        means, variances = self._stand_ins(members).moments(Inputs(features))
        usual = None if self.pool.usual is None else self.pool.usual[order]
        pool = replace(self.pool, weights=self.pool.weights[order], usual=usual)
        return pool(means, variances + np.array([[member.noise_variance] for member in members]))

    def _features(self, metrics: Sequence[Metric], spectra: Floats) -> Floats:
        """(member, row, feature). The padding is any number, since its gain is zero."""
        views = {name: replace(view, lowered=self.for_views) for name, view in self.views.items()}
        viewed, (projection, names) = look(views, spectra), joined(metrics)
        projection = replace(projection, matrices=self.for_projections(projection.matrices))
        features = projection(np.hstack([viewed[name] for name in names])).transpose(1, 0, 2)
        if all(metric.rotation is None for metric in metrics):
            return features
        rotations = [np.eye(m.n_features) if m.rotation is None else m.rotation for m in metrics]
        return features @ self.for_projections(padded(rotations))

    def _stand_ins(self, members: Sequence[Member]) -> AnchoredRegression:
        stacked, lowered = _stacked([member.posterior for member in members]), self.for_stand_ins
        anchors, remoteness = stacked.anchors, stacked.spread.remoteness
        axes = None if anchors.axes is None else lowered(anchors.axes)
        remoteness = replace(remoteness, directions=lowered(remoteness.directions))
        return replace(
            stacked,
            anchors=replace(anchors, counts=lowered(anchors.counts), axes=axes),
            spread=replace(stacked.spread, remoteness=remoteness),
        )


@dataclass(frozen=True, eq=False)
class _StackedStandIns(AnchoredRegression):
    """Each field has one entry for each stand-in."""

    def kernel_at(self, distances: Floats) -> Floats:
        parts, scales = [], np.asarray(self.length_scale)
        for family, run in groupby(range(len(scales)), self.kernel.__getitem__):
            own = slice((places := list(run))[0], places[-1] + 1)
            parts.append(kernel_less_one(family, distances[own], scales[own]))  # type: ignore[arg-type]
        return np.concatenate(parts)


def _stacked(parts: Sequence[Any]) -> Any:
    """Dataclasses as one, whose numbers and arrays are (part, row, column), padded with zeros."""
    first = parts[0]
    if is_dataclass(first):
        each = {own.name: _stacked([getattr(p, own.name) for p in parts]) for own in fields(first)}
        cls: Any = _StackedStandIns if isinstance(first, AnchoredRegression) else type(first)
        return cls(**each)
    if isinstance(first, str):
        return list(parts)
    if isinstance(first, np.ndarray | int | float):
        return padded([np.atleast_2d(part) for part in parts])
    return first
