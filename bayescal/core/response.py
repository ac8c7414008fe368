"""The scale on which a model sees the references, and the way back from it."""

import numpy as np

from bayescal.core.spectra import Floats

RESPONSES = ("identity", "log", "sqrt")


def forward(response: str, y: Floats) -> Floats:
    if response == "identity":
        return y
    with np.errstate(divide="ignore"):
        result = np.log(np.maximum(y, 0.0)) if response == "log" else np.sqrt(np.maximum(y, 0.0))
    return np.where(y < 0, -np.inf, result)


def backward(response: str, z: Floats) -> Floats:
    """Monotone, so it maps quantiles to quantiles. A negative square root means zero."""
    if response == "identity":
        return z
    with np.errstate(over="ignore"):
        return np.exp(z) if response == "log" else np.maximum(z, 0.0) ** 2


def slope(response: str, y: Floats) -> Floats:
    """The derivative of :func:`forward`."""
    if response == "identity":
        return np.ones_like(y)
    with np.errstate(divide="ignore"):
        return 1.0 / y if response == "log" else 0.5 / np.sqrt(np.maximum(y, 0.0))


def require_valid(response: str, y: Floats, ids: np.ndarray) -> None:
    if response not in RESPONSES:
        raise ValueError(f"response={response!r} is unknown. Choose from {', '.join(RESPONSES)}.")
    bad = ~np.isfinite(forward(response, y))
    if bad.any():
        need = "above zero" if response == "log" else "of zero or more"
        raise ValueError(
            f"response={response!r} needs references {need}, but sample {str(ids[bad][0])!r} has "
            f"{y[bad][0]:g}. Correct it, or choose another response."
        )
