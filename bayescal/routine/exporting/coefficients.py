"""A linear model as a table that a spreadsheet or an instrument can use."""

import numpy as np
import pandas as pd

from bayescal.core.inputs import Inputs
from bayescal.models.model import Model


def coefficient_table(model: Model) -> pd.DataFrame:
    """The intercept, then one row for each channel of the pretreated spectrum.

    The coefficients are read off the predictor itself, so they include whatever it does after the
    pretreatment, such as a scan filter or a correction.
    """
    predictor = model.predictor_
    steps, axis = predictor.steps, predictor.steps.axis

    def mean(features: np.ndarray) -> np.ndarray:
        filtered = predictor.scan_filter(features) if predictor.scan_filter else features
        return predictor.regression.mean(Inputs(filtered))

    if not predictor.covariates:
        known = steps.apply(model.samples_.spectra[:200])
        centre, step = known.mean(axis=0), known.std()
        level = mean(centre[None])[0]
        coefficients = (mean(centre + step * np.eye(axis.size)) - level) / step
        intercept = level - coefficients @ centre
    if predictor.covariates or not np.allclose(
        known @ coefficients + intercept, mean(known), rtol=0, atol=1e-6 * mean(known).std()
    ):
        raise ValueError(
            f"This {type(model).__name__} model is not linear in its pretreated spectra, so it has "
            "no table of coefficients. Export it to a .nc or .onnx file, or fit PLSR or PCR."
        )
    parts = [
        pd.DataFrame({"term": ["intercept"], "wavelength": np.nan, "coefficient": intercept}),
        pd.DataFrame(
            {"term": "channel", "wavelength": axis.positions, "coefficient": coefficients}
        ),
    ]
    for step in getattr(steps, "steps", ()):
        if hasattr(step, "reference_"):  # MSC cannot be repeated without its reference
            term = f"reference spectrum of {type(step).__name__}"
            own = {"wavelength": step.axis_in_.positions, "reference": step.reference_}
            parts.append(pd.DataFrame({"term": term, **own}))
    scale = {"identity": "{}", "log": "natural log of {}", "sqrt": "square root of {}"}
    return pd.concat(parts, ignore_index=True).assign(
        pretreatment=", then ".join(steps.names) or "none",
        predicts=scale[predictor.response].format(predictor.target),
        model_fingerprint=model.fingerprint_,
    )
