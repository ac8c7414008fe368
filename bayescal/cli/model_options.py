"""Models and preprocessing by the names that the command line gives them."""

import argparse
import re
from functools import reduce
from itertools import groupby, pairwise
from operator import add, mul
from typing import Any

import bayescal as bc
from bayescal.cli import options

MODELS = {"auto": "AutoGPR", "gpr": "GPR", "plsr": "PLSR", "pcr": "PCR", "lssvm": "LSSVM"}

_NUMBER = r"\d+\.?\d*"
_RANGES = re.compile(rf"range(:{_NUMBER}:{_NUMBER})+")
_CATEGORY = ":category"
_HAIR = 1e-6
_STEP_FORMS = (
    "snv, msc, emsc, detrend, absorbance, sg:WINDOW:ORDER:DERIVATIVE, range:LOW:HIGH (repeat it "
    "to keep several ranges), or none"
)
_KERNELS = {
    "rbf": "RBF",
    "matern32": "Matern32",
    "matern52": "Matern52",
    "rq": "RationalQuadratic",
    "linear": "Linear",
    "offset": "Offset",
}
KERNEL_FORMS = (
    f"{', '.join(_KERNELS)}, each alone or as NAME:COLUMN or NAME:LOW:HIGH, and joined "
    "with + or *, as in matern52+linear"
)


def add_preprocess_option(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    """Declare ``--preprocess``, which ``parse_steps`` reads."""
    parser.add_argument(
        "--preprocess",
        metavar="STEPS",
        help=f"steps in order, such as snv,sg:5:2:1. They are {_STEP_FORMS}",
    )


def add_covariates_option(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    """Declare ``--covariates``, which ``with_covariates`` reads."""
    parser.add_argument(
        "--covariates",
        action="append",
        metavar="COLUMNS",
        help="auto, gpr: columns to use beside the spectra, such as temperature,product; write "
        f"instrument{_CATEGORY} if its numbers are only labels",
    )


def with_covariates(data: Any, typed: list[str] | None) -> tuple[Any, list[str]]:
    """The data with categories as text, and the covariates' names as the data spell them."""
    from bayescal.core.covariates import as_labels
    from bayescal.io import column

    names = []
    for text in options.column_names(data, typed):
        values = column(data, text.removesuffix(_CATEGORY))
        names.append(str(values.name))
        if text.endswith(_CATEGORY):
            labels = values.copy(data=as_labels(values.values)).where(values.notnull(), "")
            data = data.assign_coords({values.name: labels.variable})
    return data, names


def parse_kernel(text: str | None) -> Any:
    """The kernel that ``--kernel`` names, or None if it was not given."""
    if text in (None, "rbf", "matern32", "matern52"):
        return text
    products = (reduce(mul, map(_kernel, term.split("*"))) for term in str(text).split("+"))
    return reduce(add, products)


def _kernel(word: str) -> Any:
    name, _, on = word.strip().partition(":")
    if name.lower() not in _KERNELS or (name.lower() == "offset" and not on):
        raise ValueError(
            f"--kernel cannot use {word!r}. The kernels are {KERNEL_FORMS}. "
            "An offset needs a column."
        )
    kernel = getattr(bc.kernels, _KERNELS[name.lower()])
    if re.fullmatch(f"{_NUMBER}:{_NUMBER}", on):
        return kernel(on=tuple(map(float, on.split(":"))))
    return kernel(on=on or None)


def parse_steps(text: str | None) -> list[Any] | None:
    """The steps that ``--preprocess`` names, or None if it was not given."""
    if text is None:
        return None
    words = [word.strip().lower() for word in text.split(",")]
    steps: list[Any] = []
    for is_range, alike in groupby(words, lambda word: bool(_RANGES.fullmatch(word))):
        run = [word for word in alike if word != "none"]
        steps += _ranges(run) if is_range else map(_step, run)
    return steps


def _ranges(words: list[str]) -> list[Any]:
    """Ranges that lie apart are all kept. Those that overlap narrow each other in turn."""
    ends = [float(number) for word in words for number in re.findall(_NUMBER, word)]
    given = list(zip(ends[::2], ends[1::2], strict=True))
    ranges = sorted(sorted(pair) for pair in given)
    gaps = [(below[1], above[0]) for below, above in pairwise(ranges)]
    if not gaps or any(start >= end for start, end in gaps):
        return [bc.SelectRange(low, high) for low, high in given]
    # An excluded band takes its ends with it, and these belong to the ranges.
    between = [(round(start + _HAIR, 9), round(end - _HAIR, 9)) for start, end in gaps]
    return [bc.SelectRange(ranges[0][0], ranges[-1][1], exclude=between)]


def _step(word: str) -> Any:
    match word.split(":"):
        case ["snv" | "msc" | "emsc" as name]:
            return getattr(bc, name.upper())()
        case ["detrend" | "absorbance" as name]:
            return getattr(bc, name.title())()
        case ["sg", window, order, deriv] if all(map(str.isdecimal, (window, order, deriv))):
            return bc.SavitzkyGolay(window=int(window), polyorder=int(order), deriv=int(deriv))
    raise ValueError(f"--preprocess has no step {word!r}. The steps are {_STEP_FORMS}.")
