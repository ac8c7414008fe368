"""Hand a calibration over without the library that it was made from."""

import logging
from pathlib import Path
from typing import Any

from bayescal.core.file_kinds import Kind
from bayescal.core.files import PathLike, check_output, write_bytes
from bayescal.core.records import secret_generator
from bayescal.models.exported import Exported
from bayescal.models.model import Model
from bayescal.routine.exporting.anonymous import anonymous_predictor
from bayescal.routine.exporting.coefficients import coefficient_table
from bayescal.routine.exporting.onnx import as_onnx
from bayescal.routine.inputs import fitted, require_probability

KINDS = {
    ".nc": Kind.EXPORTED,
    ".onnx": Kind.ONNX,
    ".csv": Kind.COEFFICIENTS,
    ".xlsx": Kind.COEFFICIENTS,
}
#: A larger rise in RMSEP is worth a warning.
_NOTABLE_LOSS = 0.02

logger = logging.getLogger("bayescal")


def export(model: Model | PathLike, path: PathLike, *, ci_prob: float = 0.95) -> Exported:
    """Write a predictor that holds no calibration spectrum, reference or id.

    A GP or LS-SVM is distilled onto made-up anchor spectra, with more of them until little is lost.
    The same model always gives the same export.

    Parameters
    ----------
    model : fitted model or path
        An exported model can be written again in another form.
    path : str or Path
        Ending in ``.nc`` for bayescal, ``.onnx`` for ONNX Runtime, or, for PLSR and PCR, ``.csv``
        or ``.xlsx`` for a table of coefficients.
    ci_prob : float
        The probability of the intervals in an ONNX file.

    Returns
    -------
    model
        The exported model. ``loss_`` is what the export changed, and printing it says so.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(60, 30)
    >>> model = bc.PLSR(random_state=0).fit(data.spectra, "nitrogen")
    >>> exported = bc.export(model, "nitrogen.nc")
    >>> bc.load("nitrogen.nc").holds_samples
    False
    """
    kind = kind_for(path)
    require_probability("ci_prob", ci_prob, 0.95)
    check_output(path, kind)
    full = fitted(model)
    if kind is Kind.COEFFICIENTS:
        from bayescal.io.write import write_table

        write_table(coefficient_table(full), path)
    exported = full if isinstance(full, Exported) else _exported(full)
    if kind is Kind.ONNX:
        write_bytes(path, as_onnx(exported, ci_prob))
    elif kind is Kind.EXPORTED:
        exported.save(path)
    notable = exported.loss_.rmsep_rise > _NOTABLE_LOSS
    logger.log(logging.WARNING if notable else logging.INFO, str(exported.loss_))
    return exported


def kind_for(path: PathLike) -> Kind:
    suffix = Path(path).suffix.lower()
    if suffix not in KINDS:
        raise ValueError(f"Cannot export to {path}. Give a name ending in {', '.join(KINDS)}.")
    return KINDS[suffix]


def _exported(model: Any) -> Exported:
    return Exported(model, *anonymous_predictor(model, secret_generator(model.samples_.spectra)))
