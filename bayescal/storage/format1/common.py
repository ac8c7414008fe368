"""What every model of format 1 had: samples, steps, limits and an out-of-fold distribution."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayescal.core.distribution import Mixture
from bayescal.core.records import Record


def as_tuple(items: list[Any]) -> Record:
    return {"tag": "tuple", "items": items}


def as_mapping(items: Mapping[Any, Any]) -> Record:
    return {"tag": "mapping", "keys": list(items), "values": list(items.values())}


def as_dict(mapping: Record) -> dict[Any, Any]:
    return dict(zip(mapping["keys"], mapping["values"], strict=True))


def retagged(tag: str) -> Callable[[Record], Record]:
    """For a class whose attributes are today's fields, but for the mark of a fitted one."""
    return lambda old: {"tag": tag} | {name.rstrip("_"): value for name, value in old.items()}


def options(old: Record) -> Record:
    return {name: value for name, value in old.items() if name == name.strip("_")}


def rmsecv(old: Record) -> float:
    found = old["out_of_fold_"]
    mixture = Mixture(*(found[name] for name in ("loc", "scale", "weights", "df", "response")))
    return float(np.sqrt(np.mean((mixture.moments()[0] - old["samples_"]["references"]) ** 2)))


def on_response_scale(samples: Record) -> tuple[np.ndarray, np.ndarray | None]:
    """The references, and the laboratory's variance to first order."""
    y, sd = samples["references"], samples["reference_sd"]
    level = y if sd is None else np.maximum(y, sd + 1e-300)
    with np.errstate(all="ignore"):
        y, slope = {
            "identity": (y, 1.0),
            "log": (np.log(y), 1 / level),
            "sqrt": (np.sqrt(y), 0.5 / np.sqrt(level)),
        }[samples["response"]]
    return y, None if sd is None else (sd * slope) ** 2


def pretreated(old: Record) -> Record:
    return {"tag": "pretreated", "steps": old["preprocess_"], "spectra": old["samples_"]["spectra"]}


def predictor(old: Record, regression: Record) -> Record:
    samples, steps, scan_filter = old["samples_"], old["preprocess_"], old["scan_filter_"]
    if scan_filter and steps["steps"]:
        # It was learned on raw spectra, so it has to come before the pretreatment.
        steps, scan_filter = steps | {"steps": [scan_filter, *steps["steps"]]}, None
    scan_noise = None
    if samples["scan_rows"] is not None:
        counts = np.unique(samples["scan_rows"], return_counts=True)[1]
        scan_noise = {
            "tag": "scan_noise",
            "added_variance": old["scan_variance_"],
            "averaged": float(1 / np.mean(1 / counts)),
        }
    laboratory = on_response_scale(samples)[1]
    return {
        "tag": "predictor",
        **{name: samples[name] for name in ("axis", "target", "target_units", "response")},
        "steps": steps,
        "scan_filter": scan_filter,
        "regression": regression,
        "scan_noise": scan_noise,
        "laboratory_variance": None if laboratory is None else float(laboratory.mean()),
        "domain": old.get("domain") or as_dict(old["_on_demand"]).get("domain"),
        "rmsecv": rmsecv(old),
        "n_samples": len(samples["references"]),
        "feature_names": old.get("feature_names_in_"),
    }


def model(old: Record, predictor: Record) -> Record:
    """The fields that every model has."""
    return {
        "predictor": predictor,
        "steps": old["preprocess_"],
        "samples": old["samples_"],
        "out_of_fold": old["out_of_fold_"],
        "seed": old["seed_"],
        "origin": {"tag": "origin", "versions": old["versions_"]},
    }


def _scatter_correction(tag: str, old: Record) -> Record:
    fitted = {"fitted_reference": old["reference_"]} if "reference_" in old else {}
    return retagged(tag)(old) | {"reference": old["reference"]} | fitted


CONVERTERS = {
    name: retagged(tag)
    for name, tag in {
        "Absorbance": "absorbance",
        "Axis": "axis",
        "Banded": "banded",
        "Chain": "steps",
        "Detrend": "detrend",
        "Domain": "domain",
        "Mixture": "mixture",
        "Resample": "resample",
        "SNV": "snv",
        "Samples": "samples",
        "SavitzkyGolay": "savitzky_golay",
        "ScanFilter": "scan_filter",
        "SelectRange": "select_range",
        "Space": "principal_space",
        "WienerFilter": "wiener_filter",
    }.items()
} | {"EMSC": partial(_scatter_correction, "emsc"), "MSC": partial(_scatter_correction, "msc")}
