"""Numbers as people type them: decimal commas, grouped digits and words for 'missing'."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayescal.core.spectra import Floats

Cell = str | float

MISSING = frozenset(
    {
        "",
        "?",
        "-",
        "--",
        "–",
        "—",
        ".",
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "nan",
        "null",
        "nd",
        "n.d.",
        "n.d",
    }
)
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
# 1,234 and 1.234 are about one or about a thousand, depending on who wrote them.
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")
_LIMIT = re.compile(r"(?:([<≤])|[>≥])=?(.+)")
# Spectral libraries mark a deleted channel with -1.23e34.
_DELETED = -1e34


@dataclass(frozen=True)
class Notation:
    """A table's decimal mark, if known, and whether the other mark surely groups thousands."""

    mark: str | None = "."
    grouping: bool = False

    def parse(self, cell: Cell) -> float | None:
        """The number in a cell, or None if it holds none or could be either of two."""
        if isinstance(cell, float):
            return cell
        text = _tidy(cell)
        if _TWO_WAYS.fullmatch(text) and (self.mark is None or self.mark not in text):
            return float(re.sub("[.,]", "", text)) if self.grouping else None
        if _PLAIN.fullmatch(text):
            return float(text.replace(",", "."))
        if grouped := _GROUPED.fullmatch(text):
            return float(text.replace(grouped[1], "").replace(",", "."))
        return None

    def standard(self, cell: Cell) -> str | None:
        """A number or a limit with a decimal point, ``""`` if missing, and otherwise None."""
        side, rest = split_limit(cell) or ("", cell)
        if (number := self.parse(rest)) is None or number != number:
            return "" if is_missing(cell) else None
        text = cell_text(number)
        return side + text + "0" * bool(_TWO_WAYS.fullmatch(text))

    def judged_by(self, cells: Iterable[Cell]) -> Notation:
        """The notation of these cells: this one, unless it is a guess and they show another."""
        if self.grouping:
            return self
        shown = (_notation_of(cell) for cell in cells if isinstance(cell, str))
        votes = Counter(filter(None, shown))
        return max(votes, key=lambda found: (found.grouping, votes[found]), default=self)


_POINT, _COMMA = Notation("."), Notation(",")


def _notation_of(cell: str) -> Notation | None:
    text = _tidy(cell).lstrip("<>≤≥= ")
    if _PLAIN.fullmatch(text):
        plain = _COMMA if "," in text else _POINT if "." in text else None
        return None if _TWO_WAYS.fullmatch(text) else plain
    grouped = _GROUPED.fullmatch(text)
    return Notation(grouped[2][0], grouped[1] in ".,") if grouped and grouped[2] else None


def cell_text(cell: Cell) -> str:
    """A cell as it was typed. Spreadsheets hold the id 17 as 17.0."""
    return cell.strip() if isinstance(cell, str) else repr(cell).removesuffix(".0")


def is_missing(cell: Cell) -> bool:
    return cell_text(cell).casefold() in MISSING


def looks_numeric(cell: Cell) -> bool:
    """Whether a cell is a number under some notation."""
    if isinstance(cell, float):
        return True
    text = _tidy(cell)
    return bool(_PLAIN.fullmatch(text) or _GROUPED.fullmatch(text))


def split_limit(cell: Cell) -> tuple[str, str] | None:
    """The side and the number of a limit such as ``< 0,1``."""
    found = isinstance(cell, str) and _LIMIT.fullmatch(_tidy(cell))
    return ("<" if found[1] else ">", found[2]) if found and looks_numeric(found[2]) else None


def looks_measured(cell: Cell) -> bool:
    """Whether a cell is a number, or a limit on one."""
    return looks_numeric(cell) or split_limit(cell) is not None


def without_deleted(values: Floats) -> Floats:
    return np.where(values > _DELETED, values, np.nan)


def why_not_a_number(cell: Cell) -> str:
    """The end of a message about a cell that ``Notation.parse`` refused."""
    text = _tidy(cell_text(cell))
    if _TWO_WAYS.fullmatch(text.lstrip("<>≤≥= ")):
        return (
            f"{text!r} could have a decimal mark or a thousands separator. "
            "Give the decimal mark with decimal= (--decimal)."
        )
    if text.startswith(("<", ">", "≤", "≥")):
        if not split_limit(text):
            return f"{text!r} is a limit without its number. Write it as, for example, <0.1."
        return f"{text!r} is a limit, not a number. Put a value in its place, or empty the cell."
    return f"{text[:40]!r} is not a number. Correct the cell, or empty it."


def _tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    return text.strip()
