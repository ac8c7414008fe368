"""The reader's options, and the errors that every format shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import RLock

from bayescal.core.names import match_name
from bayescal.core.spectra import listing

# pandas swaps the warning filters for a moment, and two threads at once would leave them swapped.
PANDAS_LOCK = RLock()
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_ALLOWED = {
    "separator": tuple(SEPARATORS),
    "layout": ("rows", "columns"),
    "decimal": (".", ","),
    "units": ("nm", "cm-1"),
    "quantity": ("absorbance", "reflectance", "transmittance"),
}


class NoSpectraError(ValueError):
    """A file or sheet holds something other than spectra."""


@dataclass(frozen=True)
class Options:
    """The user's answers to what a file may leave open. ``read_spectra`` describes them."""

    sheet: str | None = None
    block: str | None = None
    id_column: str | None = None
    layout: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    units: str | None = None
    quantity: str | None = None
    separator: str | None = None
    join_sheets: bool = False
    keep_faulty: bool = False

    def __post_init__(self) -> None:
        for name, allowed in _ALLOWED.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                raise ValueError(
                    f"{name}={value!r} is unknown. Use {' or '.join(map(repr, allowed))}."
                )


def choose(where: object, choices: dict[str, str], chosen: str | None, option: str) -> str:
    """The name of the part to read, from the names and descriptions of those that could be."""
    if chosen is not None:
        return match_name(str(chosen), list(choices), option, where)
    if len(choices) == 1:
        return next(iter(choices))
    described = [f"{name!r} ({description})" for name, description in choices.items()]
    raise ValueError(
        f"{where} holds several sets of spectra: {listing(described, 20)}. "
        f"Choose one with {option}= (--{option})."
    )


@contextmanager
def reading(path: Path | str, format_name: str) -> Iterator[None]:
    """Turn any failure of a format's library into one message."""
    try:
        yield
    except Exception as error:
        raise ValueError(
            f"{path} cannot be read as {format_name} ({str(error) or type(error).__name__}). It is "
            "truncated, damaged, or of a kind that is not supported. Export it again, as CSV if "
            "this happens again."
        ) from error
