"""The end of a table: totals and remarks that are not samples, and a file that was cut off."""

import re
import statistics
import warnings
from collections.abc import Iterable, Iterator, Sequence

from bayescal.io.numbers import Cell, cell_text, looks_numeric
from bayescal.io.tables.grid import Grid, Row

_SUMMARY_WORD = (
    r"(grand )?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count|std?\.? ?dev\.?"
    r"|summe|gesamt|mittelwert|moyenne|promedio"
)
_SUMMARY = re.compile(rf"({_SUMMARY_WORD}):?", re.IGNORECASE)
# Too much like ids to count unless they follow another summary.
_SPREAD = re.compile(r"sd|std|se|cv|n|range", re.IGNORECASE)
_FOOTNOTE = re.compile(rf"#.*|.*:|({_SUMMARY_WORD}|rows|page|exported|printed)\b.*", re.IGNORECASE)
_FEWEST_PEERS = 5
# One whole number in a thousand is this much shorter than usual, by ending in zeros.
_DIGITS_LOST = 3


def without_summaries[T](grid: Grid, rows: Iterable[Row | T], labelled: bool) -> Iterator[Row | T]:
    """The rows, short of any at the end that are labelled as a total, a mean or the like."""
    held: list[Row] = []
    given: set[str] = set()
    for index, row in enumerate(rows):
        label = row.label() if labelled and isinstance(row, Row) else ""
        summary = _SUMMARY.fullmatch(label) or (held and _SPREAD.fullmatch(label))
        if summary and isinstance(row, Row) and index and label not in given:
            held.append(row)
            continue
        if held or summary:
            given |= {label, *(other.label() for other in held)}
            yield from held
            held = []
        yield row
    report_skipped(grid, held, "a summary of the others")


def could_be_summary(label: str) -> bool:
    return bool(_SUMMARY.fullmatch(label) or _SPREAD.fullmatch(label))


def is_remark(row: Row, width: int, previous: Row | None) -> bool:
    """Whether a row is a few words, such as a footer, rather than a sample that was cut short."""
    if 2 * row.width > width and row.width > 2:
        return False
    if is_footnote(row) or not any(map(str.isalnum, str(row))):
        return True
    if previous and len(row.cells) < width and _shape(row.label()) == _shape(previous.label()):
        return False
    return not any(map(looks_numeric, filter(cell_text, row.cells)))


def is_footnote(row: Row) -> bool:
    """Whether a row begins as a comment or a footer does, such as ``Total samples: 24``."""
    return bool(_FOOTNOTE.fullmatch(row.label()))


def report_skipped(
    grid: Grid, rows: Sequence[Row], what: str = "not a spectrum", column: int | None = None
) -> None:
    if rows:
        more = f" and {len(rows) - 1} more like it" if len(rows) > 1 else ""
        place = grid.place(rows[0].number, column)
        warnings.warn(f"Skipped {place} ({str(rows[0])!r}){more}: {what}.", stacklevel=2)


def _shape(label: str) -> str:
    return re.sub(r"[\d\W_]+", "", label)


def require_whole_ending(grid: Grid, row: Row, peers: Iterable[Cell]) -> None:
    """Raise if the file stops in this row's last cell, and ``peers`` show that it was longer."""
    last = cell_text(row.cells[-1])
    if not row.unfinished or (last and not looks_numeric(last)):
        return
    texts = [cell_text(cell) for cell in peers if looks_numeric(cell)]
    lengths, length = [_decimals(text) for text in texts], _decimals(last)
    if len(texts) < _FEWEST_PEERS or length >= min(lengths):
        return
    padded = len(set(lengths)) == 1 and any(text.endswith("0") for text in texts)
    if (padded and last) or length <= statistics.median(lengths) - _DIGITS_LOST:
        raise ValueError(
            f"{grid.place(row.number)}: the file stops at {last!r}, among values such as "
            f"{texts[-1]!r}, so it seems truncated. Copy it again, or, if that value is whole, "
            "end the file with a line break."
        )


def _decimals(text: str) -> int:
    return len(re.sub(r"^.*[.,]|^[^.,]*$", "", text))
