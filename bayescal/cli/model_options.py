"""Models and preprocessing by the names that the command line gives them."""

from __future__ import annotations

import argparse
from typing import Any

import bayescal as bc

MODELS = {"auto": "AutoGPR", "gpr": "GPR", "plsr": "PLSR", "pcr": "PCR", "lssvm": "LSSVM"}

_STEP_FORMS = (
    "snv, msc, emsc, detrend, absorbance, range:LOW:HIGH, sg:WINDOW:ORDER:DERIVATIVE, or none"
)


def add_preprocess_option(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    """Declare ``--preprocess``, which ``parse_steps`` reads."""
    parser.add_argument(
        "--preprocess",
        metavar="STEPS",
        help=f"steps in order, such as snv,sg:5:2:1. They are {_STEP_FORMS}",
    )


def parse_steps(text: str | None) -> list[Any] | None:
    """The steps that ``--preprocess`` names, or None if it was not given."""
    if text is None:
        return None
    words = [word.strip().lower() for word in text.split(",")]
    return [_step(word) for word in words if word != "none"]


def _step(word: str) -> Any:
    match word.split(":"):
        case ["snv" | "msc" | "emsc" as name]:
            return getattr(bc, name.upper())()
        case ["detrend" | "absorbance" as name]:
            return getattr(bc, name.title())()
        case ["range", low, high] if (low + high).replace(".", "").isdecimal():
            return bc.SelectRange(float(low), float(high))
        case ["sg", window, order, deriv] if all(map(str.isdecimal, (window, order, deriv))):
            return bc.SavitzkyGolay(window=int(window), polyorder=int(order), deriv=int(deriv))
    raise ValueError(f"--preprocess has no step {word!r}. The steps are {_STEP_FORMS}.")
