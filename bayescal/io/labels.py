"""What the labels in a file say: wavelengths, units, quantities and the names of id columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from bayescal.io.numbers import Cell, Notation, cell_text

_WAVENUMBER = r"cm\W{0,3}1(?!\d)\}?|1\s?/\s?cm"
_UNITS = {
    "cm-1": re.compile(rf"{_WAVENUMBER}|wave\s?number"),
    "nm": re.compile(r"(?<![a-z])nm(?![a-z])|nanomet"),
    "um": re.compile(r"(?<![a-z])[uμ]m(?![a-z])|micromet|micron(?!ir)"),
}
_UNIT_SYMBOL = re.compile(rf"{_WAVENUMBER}|(?<![a-z])(nm|[uμ]m)(?![a-z])")
_CHANNEL = re.compile(r"(.*?)(\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)(?: \+ (\d+))?(\D*)")
# 1 100, 1,100.5 and 1.100,5, as a spreadsheet's number format writes a wavelength.
_GROUPED = re.compile(r"[1-9]\d?(?:[ '.,]\d{3})(?:[.,]\d+)?(?![\d.,e])")
# MATLAB and R's janitor make 1100.5 a name as x1100_5.
_MADE_A_NAME = re.compile(r"^(x\d{3,5})_(\d+)$")
_AXIS_NAME = re.compile(
    r"wave\s?(length|number)|wellen|longueur d|longitud de onda|raman.?shift|длина волны"
    r"|^(x|w|wl|wvl|wave|wn|lambda|λ|channel|chan\W*|pixel)$"
)
_LOG_INVERSE = re.compile(r"log\s?(10)?\s?\(?1\s?/\s?[rt]|-\s?log")
_QUANTITIES = {
    "absorbance": re.compile(r"absorban|(?<![a-z])abs(?![a-z])"),
    "reflectance": re.compile(r"reflect|tgt\.?/ref|(?<![a-z])refl(?![a-z])|% ?r$|^r ?%$"),
    "transmittance": re.compile(r"transmittan|transmission|% ?t$|^t ?%$"),
    "kubelka-munk": re.compile(r"kubelka"),
    "intensity": re.compile(r"intensity|signal|counts|single beam|radiance"),
}
# What may stand beside a unit or a quantity in a label that is about nothing else.
_FILLER = re.compile(
    r"\b([xy]|axis|units?|mode|data|type|quantity|values?|samples?|in|a\.?u)\b|[\W\d_]"
)
_LONGEST_TERM = len("transmittance")
_STATEMENT = re.compile(
    r"\W*(?:[xy][\s_-]*(?:axis[\s_-]*)?(?:units?|label|axis|type)|measurement(?: type| mode)?"
    r"|(?:data|photometric) (?:mode|type))\s*[:=\s](.*)",
    re.IGNORECASE,
)
_LETTERS = {"a": "absorbance", "r": "reflectance", "t": "transmittance"}
_SAMPLE_WORD = "(sample|spectrum|lab|probe|proben|muestra|amostra|campione|[eé]chantillon)"
_ID_NAME = re.compile(rf"id|{_SAMPLE_WORD}(id|name|no|nr|num|number|code)|sample|probe|muestra")
_ID_WORD = re.compile(r"(?<![a-z])(id|uuid|name|filename|file|code|label|nr|no|number)(?![a-z])")


class Channel(NamedTuple):
    """A header that holds a number. Headers with the same text around it are one family."""

    family: str
    position: float


@lru_cache(maxsize=1 << 14)
def parse_channel(cell: Cell, mark: str | None = None) -> Channel | None:
    """The number in a header such as ``1100``, ``X1100`` or ``1100,5 nm``.

    In a table whose decimal ``mark`` is known, the other mark groups thousands.
    """
    if isinstance(cell, float):
        return Channel("#", cell)
    text = _MADE_A_NAME.sub(r"\1.\2", _UNIT_SYMBOL.sub("", fold(cell)))
    if grouped := _GROUPED.match(text):
        notation = Notation(mark, grouping=mark is not None and units_in(cell) != "um")
        if (whole := notation.parse(grouped[0])) is not None:
            text = f"{whole}{text[grouped.end() :]}"
    found = _CHANNEL.fullmatch(text)
    if found is None:
        return None
    before, number, offset, after = found.groups()
    if before == "-":
        before, number = "", f"-{number}"
    family = "#".join(part.strip(" _.()[]") for part in (before, after))
    return Channel(family, float(number.replace(",", ".")) + float(offset or 0))


def units_in(*texts: Cell) -> str | None:
    """The axis unit that these labels name, if they name exactly one."""
    return _only_match(_UNITS, fold(*texts))


def quantity_in(*texts: Cell) -> str | None:
    """The quantity that these labels name, if they name exactly one."""
    text = fold(*texts)
    return "absorbance" if _LOG_INVERSE.search(text) else _only_match(_QUANTITIES, text)


def names_axis(cell: Cell) -> bool:
    """Whether a label is a name for wavelengths, such as ``Wavelength`` or ``cm-1``."""
    return bool(_AXIS_NAME.search(fold(cell)) or units_in(cell))


def is_bare_label(cell: Cell) -> bool:
    """Whether a label names an axis or a quantity and no more, unlike ``Particle size (µm)``."""
    text = fold(cell)
    if _AXIS_NAME.search(text):
        return len(text.split()) <= 4
    rest = _FILLER.sub("", _UNIT_SYMBOL.sub("", text))
    if quantity_in(text) or units_in(rest):
        return len(rest) <= _LONGEST_TERM and quantity_in(text) != "intensity"
    return bool(units_in(text)) and not rest


def statements_in(lines: Iterable[str]) -> list[str]:
    """What the lines above a table say about its axis and values, as in ``X Units: nm``."""
    found = ((line, _STATEMENT.fullmatch(line)) for line in lines)
    return [said[1] if said else line for line, said in found if said or _is_heading(line)]


def _is_heading(line: str) -> bool:
    return not re.search(r"[:=]|\s\d|\d\d", line) and is_bare_label(line)


def described_by(*sources: Sequence[Cell]) -> dict[str, Any]:
    """The unit, quantity and scale that labels state, each from the first source that does."""
    texts = [fold(*labels) for labels in sources]
    quantities = (_LETTERS.get(text) or quantity_in(text) for text in texts)
    # In '5% salt' the sign belongs to a name.
    percent = (re.search(r"(?<![\d ])\s*%|^%|percent|(fraction|\[1\.0])", text) for text in texts)
    scale = next(filter(None, percent), None)
    return {
        "units": next(filter(None, map(units_in, texts)), None),
        "quantity": next(filter(None, quantities), None),
        "percent": scale and not scale[1],
    }


def names_id(cell: Cell) -> bool:
    """Whether a header surely names the samples' ids, such as ``Sample ID``."""
    return bool(_ID_NAME.fullmatch(re.sub(r"[\W_]+", "", fold(cell))))


def hints_at_id(cell: Cell) -> bool:
    """Whether a header may name ids, such as ``fileName`` or ``Plot no.``."""
    return bool(_ID_WORD.search(fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", cell_text(cell)))))


def fold(*texts: Cell) -> str:
    """Labels as one text, without their case and typographic variants."""
    text = " ".join(map(cell_text, texts)).strip()
    return unicodedata.normalize("NFKC", text).replace("−", "-").casefold()


def _only_match(patterns: dict[str, re.Pattern[str]], text: str) -> str | None:
    found = [name for name, pattern in patterns.items() if pattern.search(text)]
    return found[0] if len(found) == 1 else None
