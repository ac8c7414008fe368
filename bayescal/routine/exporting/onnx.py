"""An exported model as an ONNX graph, from raw spectra to estimate, interval and flag."""

import json
import operator
from functools import reduce
from typing import Any

import numpy as np

from bayescal import __version__
from bayescal.core.inputs import Inputs
from bayescal.models.exported import Exported


def as_onnx(model: Exported, ci_prob: float) -> bytes:
    try:
        import onnx

        from bayescal.routine.exporting.folding import folded
        from bayescal.routine.exporting.graph import Graph
        from bayescal.routine.exporting.tracing import Traced
    except ImportError as error:
        raise ValueError(
            f"Writing ONNX needs the extra of that name ({error}). In bayescal's folder, run "
            'pip install ".[onnx]", or export to a .nc file.'
        ) from error
    predictor = folded(model.predictor_)
    graph = Graph()
    spectra = Traced.argument(graph, "spectra", predictor.axis.size)
    columns = {
        name: Traced.argument(graph, name, dtype=float if kind.dtype.kind == "f" else object)
        for name, kind in predictor.covariates.items()
    }
    mixture = predictor.distribution(Inputs(spectra, columns))
    results = [*mixture.moments(), *mixture.interval(ci_prob)]
    outputs: dict[str, Any] = dict(zip(("estimate", "sd", "lower", "upper"), results, strict=True))
    sd = np.sqrt(mixture.latent_moments()[1])
    assert predictor.domain is not None
    distances = predictor.domain.space.distances(predictor.features(spectra))
    reasons = predictor.domain.reasons(spectra, distances, results[0], sd)
    # A graph cannot refuse a spectrum with a missing value, so it flags it.
    missing = ~(np.abs(spectra.sum(axis=1)) < np.inf)
    outputs["out_of_domain"] = reduce(operator.or_, reasons, missing)
    built = graph.model(
        {name: (value.name, value.empty) for name, value in outputs.items()},
        producer_name="bayescal",
        producer_version=__version__,
        doc_string=str(model),
    )
    axis = predictor.axis
    record = {
        "target": predictor.target,
        "target_units": predictor.target_units,
        "ci_prob": ci_prob,
        "wavelengths": None if axis.values is None else json.dumps(axis.values.tolist()),
        "wavelength_units": axis.units,
        "quantity": axis.quantity,
        "fingerprint": model.fingerprint_,
        "parent": model.origin_.parent,
        "created": model.origin_.created,
    }
    onnx.helper.set_model_props(built, {k: str(v) for k, v in record.items() if v is not None})
    return built.SerializeToString()
