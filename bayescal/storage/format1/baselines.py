"""PLSR, PCR and the LS-SVM of format 1."""

from functools import partial

from bayescal.core.records import Record
from bayescal.storage.format1.common import model, options, predictor, retagged


def _factor_model(tag: str, old: Record) -> Record:
    regression = {
        "tag": "linear_regression",
        "factors": old["path_"],
        "n_factors": old["n_components_"],
        "coefficients": old["coef_"],
        "intercept": old["intercept_"],
        "error_scale": old["error_scale_"],
        "df": old["df_"],
    }
    return {
        "tag": tag,
        **options(old),
        **model(old, predictor(old, regression)),
        "folds": old["folds_"],
        "rmsecv_path": old["rmsecv_path_"],
        "unlabeled_use": old["unlabeled_"],
        "pretreatments": old.get("pretreatments_"),
    }


def _lssvm(old: Record) -> Record:
    regression = {
        "tag": "lssvm_regression",
        "machine": old["machine_"],
        "error_scale": old["error_scale_"],
        "df": old["df_"],
    }
    fitted = model(old, predictor(old, regression))
    return {"tag": "lssvm", **options(old), **fitted, "folds": old["folds_"]}


CONVERTERS = {
    "PLSR": partial(_factor_model, "plsr"),
    "PCR": partial(_factor_model, "pcr"),
    "LSSVM": _lssvm,
    "Factors": retagged("factors"),
    "UnlabeledUse": retagged("unlabeled_use"),
    "Machine": retagged("lssvm_machine"),
}
