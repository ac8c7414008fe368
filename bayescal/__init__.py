"""Bayesian calibration of near-infrared spectra."""

from bayescal.core.caches import provide_caches
from bayescal.core.lazy import on_first_use

__version__ = "0.2.0"

# Names are imported on first use, so that the command line starts at once.
_EXPORTS = {
    "io": ["read_spectra", "write_predictions"],
    "core.splits": ["split"],
    "preprocessing": [
        "SNV",
        "SavitzkyGolay",
        "MSC",
        "EMSC",
        "Detrend",
        "SelectRange",
        "Resample",
        "Absorbance",
    ],
    "models.gpr": ["GPR", "Prior"],
    "models.custom": ["CustomGP"],
    "models.auto.estimator": ["AutoGPR"],
    "models.linear.estimators": ["PLSR", "PCR"],
    "models.linear.pretreatment": ["choose_preprocessing"],
    "models.lssvm": ["LSSVM"],
    "models.file": ["load"],
    "models.batch": ["check_batch"],
    "evaluation.comparison": ["compare"],
    "evaluation.studies": ["repeated_splits", "learning_curve", "inference_study"],
    "core.results": ["load_result"],
    "evaluation.drift": ["drift_study"],
    "routine.validation": ["validate"],
    "routine.decision": ["decide"],
    "routine.monitoring": ["monitor"],
    "routine.correction": ["correct"],
    "routine.adapting.adaptation": ["adapt"],
    "routine.transferring.search": ["transfer"],
    "routine.selection": ["select"],
    "routine.updating": ["update"],
    "routine.exporting": ["export"],
}
_SUBPACKAGES = {
    "datasets": "datasets",
    "kernels": "gp.kernels",
    "plots": "plots",
    "report": "report",
}

__all__ = [*(name for names in _EXPORTS.values() for name in names), *_SUBPACKAGES]
__getattr__ = on_first_use(__name__, _EXPORTS, _SUBPACKAGES)

provide_caches()


def __dir__() -> list[str]:
    return sorted(__all__)
