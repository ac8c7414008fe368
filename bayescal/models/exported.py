"""A model that predicts, and holds no calibration data."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from bayescal.core.records import stored
from bayescal.models import results
from bayescal.models.model import Model
from bayescal.models.origin import Origin
from bayescal.models.predictor import Predictor


class NoCalibrationData(ValueError, AttributeError):
    """So that ``hasattr`` can ask, and a command can print the message."""


@stored("export_loss", "n_anchors rmsep_rise width_change")
@dataclass(frozen=True)
class Loss:
    """How an export differs from the full model, on made-up spectra that it was not fitted to."""

    #: Zero if nothing had to be distilled.
    n_anchors: int
    #: As shares: the expected rise in RMSEP, and the typical change in an interval's width.
    rmsep_rise: float
    width_change: float

    def __str__(self) -> str:
        if not self.n_anchors:
            return "The export gives the same predictions as the full model."
        rise, change = (
            f"{share:.1%}" if share >= 0.001 else "less than 0.1%"
            for share in (self.rmsep_rise, self.width_change)
        )
        return (
            f"In place of the calibration spectra, the export holds {self.n_anchors} made-up ones. "
            f"That should raise the RMSEP by {rise}, and it changes the width of a "
            f"typical interval by {change}."
        )


@stored("exported", "source", loss="loss_")
class Exported(Model):
    """What :func:`bayescal.export` returns, and :func:`bayescal.load` gives for its file.

    Attributes
    ----------
    loss_ : Loss
        Its ``rmsep_rise`` and ``width_change`` are what the export changed.
    """

    holds_samples = False

    def __init__(self, full: Model, predictor: Predictor, loss: Loss) -> None:
        self._predictor, self.loss_, self.source = predictor, loss, type(full).__name__
        self._origin, self.seed_ = Origin.now(parent=full.fingerprint_), 0

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("samples_", "out_of_fold_"):
            raise NoCalibrationData(
                "This model was exported, so it holds no calibration data, which this step needs. "
                "Use the full model that it was exported from."
            )
        raise AttributeError(f"An exported model has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"Exported({self.source} of {self._predictor.target})"

    def __sklearn_clone__(self) -> Exported:
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    @property
    def preprocess_(self) -> Any:  # type: ignore[override]
        return self._predictor.steps

    @property
    def notes_(self) -> list[str]:
        return []

    @property
    def suspects_(self) -> np.ndarray:
        return np.empty(0, dtype=object)

    def _describe(self) -> list[str]:
        return [f"Exported from: {self.source}", str(self.loss_)]

    @cached_property
    def idata_(self) -> xr.DataTree:
        record = results.model_record(self) | {"bayescal_exported": 1}
        return xr.DataTree.from_dict(
            {"/": xr.Dataset(attrs=record), "export": xr.Dataset(asdict(self.loss_))}
        )
