"""Numbers as people type them: decimal commas, grouped digits and words for 'missing'."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

Cell = str | float

MISSING = frozenset(
    {"", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "nd", "n.d.", "n.d"}
)
_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
# 1,234 and 1.234 are about one or about a thousand, depending on who wrote them.
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*((?!\1)[.,]\d+)?")


@dataclass(frozen=True)
class Notation:
    """A table's decimal mark, and whether the user stated it."""

    mark: str = "."
    stated: bool = False

    def parse(self, cell: Cell) -> float | None:
        """The number in a cell, or None if it holds none or could be either of two."""
        if isinstance(cell, float):
            return cell
        text = _tidy(cell)
        if _TWO_WAYS.fullmatch(text) and self.mark not in text:
            return float(re.sub("[.,]", "", text)) if self.stated else None
        if _PLAIN.fullmatch(text):
            return float(text.replace(",", "."))
        if grouped := _GROUPED.fullmatch(text):
            return float(text.replace(grouped[1], "").replace(",", "."))
        return None

    def judged_by(self, cells: Iterable[Cell]) -> Notation:
        """The notation of these cells: this one, unless they show another."""
        if self.stated:
            return self
        numbers = (cell.strip() for cell in cells if isinstance(cell, str))
        marks = Counter(
            "," if "," in text else "."
            for text in numbers
            if ("," in text or "." in text)
            and _PLAIN.fullmatch(text)
            and not _TWO_WAYS.fullmatch(text)
        )
        return Notation(marks.most_common(1)[0][0]) if marks else self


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


def why_not_a_number(cell: Cell) -> str:
    """The end of a message about a cell that ``Notation.parse`` refused."""
    text = _tidy(cell_text(cell))
    if _TWO_WAYS.fullmatch(text):
        return (
            f"{text!r} could have a decimal mark or a thousands separator. "
            "Give the decimal mark with decimal= (--decimal)."
        )
    if text.startswith(("<", ">", "≤", "≥")):
        return f"{text!r} is a limit, not a number. Put a value in its place, or empty the cell."
    return f"{text[:40]!r} is not a number. Correct the cell, or empty it."


def _tidy(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    return text.strip()
