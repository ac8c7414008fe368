"""What the labels in a file say: wavelengths, units, quantities and the names of id columns."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from bayescal.io.numbers import Cell, cell_text

_WAVENUMBER = r"cm\W{0,3}1(?!\d)\}?|1\s?/\s?cm"
_UNITS = {
    "cm-1": re.compile(rf"{_WAVENUMBER}|wave\s?number"),
    "nm": re.compile(r"(?<![a-z])nm(?![a-z])|nanomet"),
    "um": re.compile(r"(?<![a-z])[uμ]m(?![a-z])|micromet|micron(?!ir)"),
}
_UNIT_SYMBOL = re.compile(rf"{_WAVENUMBER}|(?<![a-z])(nm|[uμ]m)(?![a-z])")
_CHANNEL = re.compile(r"(.*?)(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)(?: \+ (\d+))?(\D*)")
_AXIS_NAME = re.compile(
    r"wave\s?(length|number)|wellen|longueur d|longitud de onda|^(x|wl|wvl|wn|lambda|λ|channel)$"
)
_LOG_INVERSE = re.compile(r"log\s?(10)?\s?\(?1\s?/\s?[rt]|-\s?log")
_QUANTITIES = {
    "absorbance": re.compile(r"absorban|(?<![a-z])abs(?![a-z])"),
    "reflectance": re.compile(r"reflect|(?<![a-z])refl(?![a-z])|% ?r$|^r ?%$"),
    "transmittance": re.compile(r"transmittan|transmission|% ?t$|^t ?%$"),
    "kubelka-munk": re.compile(r"kubelka"),
    "intensity": re.compile(r"intensity|signal|counts|single beam|radiance"),
}
_SAMPLE_WORD = "(sample|spectrum|lab|probe|proben|muestra|amostra|campione|[eé]chantillon)"
_ID_NAME = re.compile(rf"id|{_SAMPLE_WORD}(id|name|no|nr|num|number|code)|sample|probe|muestra")
_ID_WORD = re.compile(r"(?<![a-z])(id|uuid|name|filename|file|code|label|nr|no|number)(?![a-z])")


class Channel(NamedTuple):
    """A header that holds a number. Headers with the same text around it are one family."""

    family: str
    position: float


@lru_cache(maxsize=1 << 14)
def parse_channel(cell: Cell) -> Channel | None:
    """The number in a header such as ``1100``, ``X1100`` or ``1100,5 nm``."""
    if isinstance(cell, float):
        return Channel("#", cell)
    found = _CHANNEL.fullmatch(_UNIT_SYMBOL.sub("", _fold(cell)))
    if found is None:
        return None
    before, number, offset, after = found.groups()
    if before == "-":
        return None
    family = "#".join(part.strip(" _.()[]") for part in (before, after))
    return Channel(family, float(number.replace(",", ".")) + float(offset or 0))


def units_in(*texts: Cell) -> str | None:
    """The axis unit that these labels name, if they name exactly one."""
    return _only_match(_UNITS, _fold(*texts))


def quantity_in(*texts: Cell) -> str | None:
    """The quantity that these labels name, if they name exactly one."""
    text = _fold(*texts)
    return "absorbance" if _LOG_INVERSE.search(text) else _only_match(_QUANTITIES, text)


def names_axis(cell: Cell) -> bool:
    """Whether a label is a name for wavelengths, such as ``Wavelength`` or ``cm-1``."""
    return bool(_AXIS_NAME.search(_fold(cell)) or units_in(cell))


def names_id(cell: Cell) -> bool:
    """Whether a header surely names the samples' ids, such as ``Sample ID``."""
    return bool(_ID_NAME.fullmatch(re.sub(r"[\W_]+", "", _fold(cell))))


def hints_at_id(cell: Cell) -> bool:
    """Whether a header may name ids, such as ``fileName`` or ``Plot no.``."""
    return bool(_ID_WORD.search(_fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", cell_text(cell)))))


def _fold(*texts: Cell) -> str:
    text = " ".join(map(cell_text, texts)).strip()
    return unicodedata.normalize("NFKC", text).replace("−", "-").casefold()


def _only_match(patterns: dict[str, re.Pattern[str]], text: str) -> str | None:
    found = [name for name, pattern in patterns.items() if pattern.search(text)]
    return found[0] if len(found) == 1 else None
