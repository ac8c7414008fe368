"""A learned metric as a preprocessing step, so that a member can be shown as a GPR."""

from typing import Self

from bayescal.core.records import stored
from bayescal.core.spectra import Axis, Floats
from bayescal.models.auto.metric import Metric
from bayescal.preprocessing.base import Step


@stored("learned_metric", "metric")
class LearnedMetric(Step):
    """It is fitted when it is made."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.metric)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"LearnedMetric({', '.join(self.metric.views)})"

    def _fit(self, values: Floats, axis: Axis) -> Axis:
        return Axis(self.metric.n_features)

    def _apply(self, values: Floats) -> Floats:
        return self.metric.in_blocks(values)

    @property
    def operation(self) -> Metric:
        return self.metric
