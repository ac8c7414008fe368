"""Bring new spectra onto a model's axis and quantity, or refuse them."""

import numpy as np

from bayescal.core.spectra import Axis, Floats, Ints, listing

# Files round their wavelengths differently; this is far less than any real shift.
_TOLERANCE_IN_CHANNELS = 0.02


def require_same_kind(found: Axis, wanted: Axis, whose: str) -> None:
    """Refuse another axis unit or quantity than the model's, where both are known."""
    for what, given, own in (
        ("axis unit", found.units, wanted.units),
        ("quantity", found.quantity, wanted.quantity),
    ):
        if given and own and given != own:
            raise ValueError(
                f"The {what} of {whose} is {given}, but the model was calibrated on {own}. "
                f"Export them as {own}, or calibrate on {given}."
            )


def align(values: Floats, found: Axis, wanted: Axis, owner: str) -> Floats:
    """The columns of ``values`` that ``owner``, fitted on ``wanted``, needs, in its order."""
    require_same_kind(found, wanted, "these spectra")
    if found.values is None or wanted.values is None:
        if found.size != wanted.size:
            raise ValueError(
                f"X has {found.size} features, but {owner} is expecting {wanted.size} features as "
                "input. Give the same channels as in calibration; they can be matched by "
                "wavelength only when both sets of spectra carry their wavelengths."
            )
        return values
    if found.size == wanted.size and np.array_equal(found.values, wanted.values):
        return values
    return values[..., _matching_channels(found.values, wanted.values)]


def _matching_channels(found: Floats, wanted: Floats) -> Ints:
    order = np.argsort(found)
    ascending = found[order]
    nearest = order[np.searchsorted((ascending[1:] + ascending[:-1]) / 2, wanted)]
    spacing = np.abs(np.diff(np.sort(wanted))).min() if len(wanted) > 1 else 0.0
    missing = np.abs(found[nearest] - wanted) > _TOLERANCE_IN_CHANNELS * spacing
    if missing.any():
        raise ValueError(
            f"The spectra are missing {missing.sum()} of the model's {len(wanted)} channels: "
            f"{listing(wanted[missing].tolist())}. They cover {found.min():g} to {found.max():g} "
            f"in {len(found)} channels, and the model needs {wanted.min():g} to {wanted.max():g}. "
            + _remedy(found, wanted)
        )
    return nearest


def _remedy(found: Floats, wanted: Floats) -> str:
    def spans(axis: Floats) -> bool:
        slack = 0.01 * np.ptp(wanted)
        return bool(axis.min() <= wanted.min() + slack and axis.max() >= wanted.max() - slack)

    if spans(found):
        return (
            "Resample them onto the model's axis with bc.Resample, or transfer the model if they "
            "are from another instrument."
        )
    if found.min() > 0 and spans(1e7 / found):
        return "One axis seems to be in nm and the other in cm-1. bc.Resample converts them."
    return "Measure the whole range, or calibrate on the range that they share."
