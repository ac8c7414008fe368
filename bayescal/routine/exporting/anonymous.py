"""A model's predictor without its calibration data, refined until that loses little."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayescal.core import records
from bayescal.core.inputs import Inputs
from bayescal.core.progress import progress
from bayescal.core.threads import blas_threads_for
from bayescal.models.anchored import AnchoredRegression
from bayescal.models.auto.metric import Projection
from bayescal.models.auto.plausible import Plausible
from bayescal.models.domain import Space
from bayescal.models.exported import Loss
from bayescal.models.linear.regression import LinearRegression
from bayescal.models.model import Model
from bayescal.models.predictor import Predictor
from bayescal.routine.exporting.distilling import Answers, Distiller, Listener, single_precision
from bayescal.routine.exporting.synthetic import Synthesiser

_ANCHORS = (100, 200, 400, 600)
#: Anchors are chosen from so many mixes for each sample, within these bounds.
_MIXES_PER_SAMPLE, _MIXES = 5, (600, 1600)
#: The kernel models share this many axes for their anchors, but each has at least that many.
_AXES, _LEAST_AXES = 192, 48
_QUESTIONS_PER_MIX, _CHECKS = 5, 600
_MOST_KNOWN = 3000
#: Refining stops at this rise in RMSEP and change of width. A step must remove a share of them.
_SMALL_RISE, _SMALL_CHANGE, _WORTH_A_STEP = 0.0003, 0.02, 0.15
#: The step in which a histogram's bars are kept, as a ratio of densities.
_BAR = 0.1
#: Records that are calibration data. None may be left.
_PRIVATE = {"samples", "pretreated"}


@np.errstate(over="ignore", invalid="ignore")  # on a log scale, a faulty question may have no mean
def anonymous_predictor(model: Model, rng: np.random.Generator) -> tuple[Predictor, Loss]:
    full = model.predictor_
    records.to_record(full)  # which refuses a foreign step by name
    listeners = {id(leaf): Listener(leaf) for leaf in _kernel_models(full)}

    def ask(questions: Iterable[tuple[Predictor, Inputs]]) -> list[Answers]:
        for predictor, inputs in questions:
            listening = records.rebuilt(predictor, lambda part: listeners.get(id(part), part))
            listening.distribution(inputs)
        return [listener.answers() for listener in listeners.values()]

    makers = []
    for layer in _lineage(model):
        known = layer.samples_.single_scans()
        known = known[rng.permutation(len(known))[:_MOST_KNOWN]]
        seen = [answers.inputs.values for answers in ask([(layer.predictor_, known)])]
        makers.append((layer.predictor_, Synthesiser(known, rng, seen)))
    checks = makers[0][1].questions(_CHECKS)
    wanted = full.summary(checks, 0.95)

    def with_stand_ins(stand_ins: dict[int, Any]) -> tuple[Predictor, Loss]:
        predictor = records.rebuilt(full, lambda part: stand_ins.get(id(part), _anonymous(part)))
        n_anchors = max((len(s.weights) for s in stand_ins.values()), default=0)
        return predictor, _loss(full, wanted, predictor.summary(checks, 0.95), n_anchors)

    if not listeners:
        return _checked(*with_stand_ins({}))
    n_mixes = np.clip(_MIXES_PER_SAMPLE * max(p.n_samples for p, _ in makers), *_MIXES)
    each, n_axes = -(-n_mixes // len(makers)), max(_AXES // len(listeners), _LEAST_AXES)
    with blas_threads_for(1000):
        order = rng.permutation(each * len(makers))
        mixes = ask((predictor, maker.mixes(each)) for predictor, maker in makers)
        asked = ask((p, maker.questions(_QUESTIONS_PER_MIX * each)) for p, maker in makers)
        real = ask((predictor, maker.known) for predictor, maker in makers)
        ladders = [
            Distiller.best(answers, own.inputs, made.inputs[order], n_axes).stand_ins(_ANCHORS)
            for answers, own, made in zip(asked, real, mixes, strict=True)
        ]
        best = None
        for stand_ins in progress(zip(*ladders, strict=True), "Distilling", len(_ANCHORS)):
            found = with_stand_ins(dict(zip(listeners, stand_ins, strict=True)))
            if best is None or _size(found[1]) < (1 - _WORTH_A_STEP) * _size(best[1]):
                best = found
            if _size(best[1]) <= 1:
                break
    assert best is not None
    return _checked(*best)


def _size(loss: Loss) -> float:
    return max(loss.rmsep_rise / _SMALL_RISE, loss.width_change / _SMALL_CHANGE)


def _lineage(model: Any) -> Iterator[Model]:
    """The model and those under it. Each has spectra of its own conditions."""
    while model is not None:
        yield model
        model = getattr(model, "base", None)


def _is_regression(part: Any) -> bool:
    return hasattr(part, "joint_draws") and not isinstance(part, Predictor)


def _kernel_models(predictor: Predictor) -> list[Any]:
    """The regressions that predict from calibration spectra: those that wrap no other."""
    return [
        part
        for part in filter(_is_regression, records.parts(predictor))
        if not isinstance(part, LinearRegression | AnchoredRegression)
        and sum(map(_is_regression, records.parts(part))) == 1
    ]


def _anonymous(part: Any) -> Any:
    if isinstance(part, LinearRegression):
        unused = ("weights", "rotations", "y_loadings", "sizes")
        used: Any = {name: getattr(part.factors, name)[: part.n_factors] for name in unused}
        return replace(part, factors=replace(part.factors, **used))
    if isinstance(part, Space):
        return replace(part, loadings=single_precision(part.loadings))
    if isinstance(part, Projection):
        return replace(part, matrices=single_precision(part.matrices))
    if isinstance(part, Plausible):
        # From an exact smoothed histogram, a small set's references could be worked out again.
        return replace(part, heights=np.round(part.heights / part.width / _BAR) * part.width * _BAR)
    return part.anonymous() if hasattr(part, "anonymous") else part


def _loss(full: Predictor, wanted: Any, found: Any, n_anchors: int) -> Loss:
    """On the made-up spectra that the full model would not flag."""
    ordinary = wanted[:, -1] == 0
    if ordinary.sum() > 50:
        wanted, found = wanted[ordinary], found[ordinary]
    estimate, sd, lower, upper = range(4)
    gaps = (found[:, estimate] - wanted[:, estimate]) / wanted[:, sd]
    widths = (found[:, upper] - found[:, lower]) / (wanted[:, upper] - wanted[:, lower] + 1e-300)
    return Loss(
        n_anchors,
        rmsep_rise=float(np.sqrt(1 + np.mean(gaps**2)) - 1),
        width_change=float(np.median(np.abs(widths - 1))),
    )


def _checked(predictor: Predictor, loss: Loss) -> tuple[Predictor, Loss]:
    tags = {cls: tag for tag, cls in records.schema().items()}
    if left := _PRIVATE & {tags[type(part)] for part in records.parts(predictor)}:
        raise ValueError(f"This model cannot be exported without its calibration data ({left}).")
    return predictor, loss
