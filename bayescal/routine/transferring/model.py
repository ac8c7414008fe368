"""A model for a second instrument, and the record of the transfer that made it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from bayescal.core import response as responses
from bayescal.core.inputs import Inputs
from bayescal.core.records import stored
from bayescal.core.repeats import combine
from bayescal.core.samples import Samples
from bayescal.core.spectra import SAMPLE, Axis, Floats, Ints
from bayescal.models import results
from bayescal.models.domain import Domain
from bayescal.models.model import Model
from bayescal.preprocessing.base import Chain
from bayescal.routine.adjusted import Adjusted, calibration_of, inherited_groups
from bayescal.routine.transferring.maps import Blend, StandardisedRegression


@stored("pairs", "primary secondary axis ids sample covariates")
@dataclass(frozen=True, eq=False)
class Pairs:
    """Each scan of the second instrument, beside the first instrument's spectrum of its sample."""

    primary: Floats
    secondary: Floats
    #: The second instrument's.
    axis: Axis
    ids: np.ndarray
    #: 0, 1, ..., equal for scans of one sample.
    sample: Ints
    #: Those that the model needs, as they were when the second instrument scanned each.
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict)

    def subset(self, rows: np.ndarray) -> Self:
        own = {name: getattr(self, name)[rows] for name in ("primary", "secondary", "ids")}
        columns = {name: column[rows] for name, column in self.covariates.items()}
        return replace(self, sample=combine(self.sample[rows]), covariates=columns, **own)

    def inputs(self, spectra: Floats) -> Inputs:
        return Inputs(spectra, self.covariates)

    @property
    def n_samples(self) -> int:
        return int(self.sample.max()) + 1


@stored("transfer", "pairs option blend chosen errors predicted variance notes seen")
@dataclass(frozen=True, eq=False)
class Transfer:
    """A fitted map to the first instrument, and the cross-validation that chose it."""

    pairs: Pairs
    #: The ``method`` option that it was given.
    option: str
    blend: Blend
    #: The names of the blend's maps, best first.
    chosen: tuple[str, ...]
    #: By map, each scan's out-of-fold prediction less the first instrument's prediction.
    errors: dict[str, Floats]
    #: The first instrument's predictions. Like the errors, they are on the response scale.
    predicted: Floats
    variance: float
    notes: tuple[str, ...]
    #: The second instrument's scans of samples that are in the calibration.
    seen: Floats

    @property
    def blended_errors(self) -> Floats:
        return self.blend.weights @ [self.errors[name] for name in self.chosen]

    def __repr__(self) -> str:
        others = f" and {len(self.chosen) - 1} more map(s)" if len(self.chosen) > 1 else ""
        return f"{self.chosen[0]}{others}, from {self.pairs.n_samples} samples"


@stored("transferred", "transfer")
class Transferred(Adjusted):
    """What :func:`bayescal.transfer` returns: a model for the second instrument's spectra.

    No reference was measured for that instrument. So ``idata_["cross_validation"]`` is the first
    instrument's, ``idata_["transfer"]`` has the cross-validated disagreement between the two, and
    ``rmsecv_`` adds them in squares. ``samples_`` holds the calibration spectra as the second
    instrument would have measured them.
    """

    def __init__(
        self, base: Model, transfer: Transfer, samples: Samples, domain: Domain, parent: Model
    ) -> None:
        self.transfer = transfer
        errors = transfer.blended_errors
        # To first order, an error on the response scale is this many times as large in units.
        stretch = np.mean(responses.slope(samples.response, samples.references) ** -2.0)
        self._wrap(
            base,
            parent,
            samples,
            calibration_of(base).out_of_fold_,
            rmsecv=float(np.sqrt(base.rmsecv_**2 + stretch * np.mean(errors**2))),
            axis=samples.axis,
            steps=Chain(None, samples.spectra, samples.axis),
            scan_filter=None,
            regression=StandardisedRegression(
                base.predictor_, transfer.blend, transfer.variance, transfer.pairs.n_samples
            ),
            domain=domain,
            feature_names=None,
        )

    @property
    def known_scans(self) -> Floats:
        return np.vstack([self.samples_.spectra, self.transfer.seen])

    @property
    def suspects_(self) -> np.ndarray:
        return calibration_of(self.base).suspects_

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"base": self.base, "transfer": self.transfer}

    @property
    def notes_(self) -> list[str]:
        return [*self.base.notes_, *self.transfer.notes]

    def _result_groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        transfer, samples = self.transfer, self.samples_
        methods, errors = list(transfer.errors), np.array(list(transfer.errors.values()))
        units = results.units_of(samples) if samples.response == "identity" else {}
        by_scan = xr.Dataset(
            {
                "predicted": (SAMPLE, transfer.predicted, {"long_name": samples.target, **units}),
                "error": (("map", SAMPLE), errors, units),
                "blended_error": (SAMPLE, transfer.blended_errors, units),
            },
            {SAMPLE: transfer.pairs.ids, "map": methods},
            {"response": samples.response},
        )
        weights = dict(zip(transfer.chosen, transfer.blend.weights, strict=True))
        by_method = xr.Dataset(
            {
                "rms_difference": np.sqrt((by_scan.error**2).mean(SAMPLE)).assign_attrs(
                    long_name="RMS difference", **units
                ),
                "weight": (
                    "map",
                    [weights.get(name, 0.0) for name in methods],
                    {"long_name": "Weight", "format": ".0%"},
                ),
            },
            attrs={"caption": "Cross-validated disagreement with the first instrument"},
        )
        own = {"transfer": by_scan, "transfer_methods": by_method}
        return inherited_groups(calibration_of(self.base)) | own

    def adjustments(self) -> list[str]:
        return [
            *super().adjustments(),
            f"Transferred by {self.transfer!r}",
            f"The transfer adds an error of {np.sqrt(self.transfer.variance):.3g} to the intervals"
            + self._scale_note,
        ]
