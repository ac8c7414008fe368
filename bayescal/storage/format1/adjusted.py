"""Corrected and transferred models of format 1."""

import numpy as np

from bayescal.core.records import Record
from bayescal.core.repeats import means_by
from bayescal.storage.format1 import common
from bayescal.storage.format1.common import retagged

_LINE = ("centre", "bias", "slope", "bias_sd", "slope_sd")


def _corrected(old: Record) -> Record:
    base, line = old["base"]["predictor"], old["correction"]
    # The old model's own variance stood as it was, with the excess added.
    noise = {"variance": 1.0, "typical": 1.0, "power": 1.0, "excess": line["excess_variance"]}
    regression = {
        "tag": "deviated_regression",
        "base": base["regression"],
        "centre": line["centre"],
        "coefficients": np.array([-line["bias"], line["slope"] - 1]),
        "quadratic_form": np.diag([line["bias_sd"] ** 2, line["slope_sd"] ** 2]),
        "noise": {"tag": "deviation_noise", **noise},
    }
    own = {"regression": regression, "domain": old["domain"], "rmsecv": common.rmsecv(old)}
    checks = _checks(line, old["samples_"])
    return {
        "tag": "corrected",
        **common.model(old, base | own),
        "base": old["base"],
        "correction": {"tag": "correction"} | {name: line[name] for name in _LINE},
        "option": line["option"],
        "checks": checks,
        "slips": np.zeros(len(checks["ids"]), dtype=bool),
    }


def _checks(line: Record, calibration: Record) -> Record:
    """The check samples, whose ids were not kept."""
    sample, spectra = line["sample"], line["spectra"]
    repeated = np.bincount(sample)[sample] > 1
    return {
        "tag": "samples",
        **{name: calibration[name] for name in ("axis", "target", "target_units", "response")},
        "spectra": means_by(sample, spectra),
        "references": means_by(sample, line["references"]),
        "ids": np.array([f"check {row + 1}" for row in range(sample.max() + 1)], dtype=object),
        "scans": spectra[repeated] if repeated.any() else None,
        "scan_rows": sample[repeated] if repeated.any() else None,
    }


def _transferred(old: Record) -> Record:
    base, transfer, axis = old["base"]["predictor"], old["transfer"], old["samples_"]["axis"]
    regression = {
        "tag": "standardised_regression",
        "base": base,
        "blend": transfer["blend"],
        "variance": transfer["variance"],
        "n_pairs": int(transfer["pairs"]["sample"].max()) + 1,
    }
    predictor = base | {
        "axis": axis,
        "steps": {"tag": "steps", "steps": [], "axis": axis},
        "scan_filter": None,
        "regression": regression,
        "domain": old["domain"],
        "rmsecv": common.rmsecv(old),
        "feature_names": None,
    }
    fitted = common.model(old, predictor)
    return {"tag": "transferred", **fitted, "base": old["base"], "transfer": transfer}


CONVERTERS = {
    "Corrected": _corrected,
    "Transferred": _transferred,
    "Blend": retagged("blend"),
    "Correction": retagged("correction"),
    "Pairs": retagged("pairs"),
    "Standardisation": retagged("standardisation"),
    "Transfer": retagged("transfer"),
}
