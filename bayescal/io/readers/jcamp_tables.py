"""The tables of numbers in JCAMP-DX, plain or compressed.

The forms are those of McDonald and Wilks, Applied Spectroscopy 42 (1988): plain (AFFN), parted by
signs alone (PAC), with a letter for the sign and first digit (SQZ), as differences from the value
before (DIF), and as a count of repeats (DUP). A line may mix them.
"""

import math
import re
from collections.abc import Iterator
from itertools import chain

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)"
_PLAIN = re.compile(rf"{_NUMBER}(?:[Ee][+-]?\d+)?|NaN|-?Infinity|[^\s,;]")
# E and e are also SQZ digits, so here an exponent needs a decimal point before it and a sign.
_COMPRESSED = re.compile(rf"[+-]?\d*\.\d*[Ee][+-]\d+|{_NUMBER}|[@%A-Za-s]\d*\.?\d*|[^\s,;]")
_FIRST_DIGITS = {
    letter: (form, f"{sign}{digit}")
    for form, sign, letters, lowest in [
        ("SQZ", "", "@ABCDEFGHI", 0),
        ("SQZ", "-", "abcdefghi", 1),
        ("DIF", "", "%JKLMNOPQR", 0),
        ("DIF", "-", "jklmnopqr", 1),
        ("DUP", "", "STUVWXYZs", 1),
    ]
    for digit, letter in enumerate(letters, lowest)
}


def ordinates(table: str, count: int) -> list[float]:
    """The ``count`` values of an ``(X++(Y..Y))`` table, whose lines each begin with an x."""
    lines = table.splitlines()
    if not re.search(r"[@%A-DF-Za-df-s]", table):
        tokens = list(chain(*(_PLAIN.findall(line)[1:] for line in lines)))
        if len(tokens) == count and not {"E", "e"} & set(tokens):
            return list(map(_value, tokens))
    values: list[float] = []
    unchecked: list[float] = []
    check, mismatch = False, None
    for number, line in enumerate(lines, 1):
        pairs = list(_expanded(_COMPRESSED.findall(line)[1:], count + 1 - len(values)))
        if not pairs:
            continue
        own = [value for value, _ in pairs]
        unchecked += own
        # After a difference, the next line repeats the last value. Some writers end with a zero.
        if check and not math.isclose(own[0], values[-1], abs_tol=1e-9):
            closing = own == [0] and len(values) == count
            mismatch = mismatch or (None if closing else number)
        values += own[check:]
        check = pairs[-1][1]
    if len(unchecked) == count and mismatch:  # it was written without those repeats
        return unchecked
    if mismatch:
        raise ValueError(f"line {mismatch} of its compressed values fails their own check")
    if len(values) != count:
        raise ValueError(f"it has {len(values)} values where ##NPOINTS says {count}")
    return values


def pairs_in(table: str) -> tuple[list[float], list[float]]:
    """The x and y of an ``(XY..XY)`` table."""
    numbers = list(map(_value, _PLAIN.findall(table)))
    return numbers[::2], numbers[1::2]


def _expanded(tokens: list[str], most: int) -> Iterator[tuple[float, bool]]:
    """A line's values, and for each whether it was given as a difference."""
    value, step = None, None
    for token in tokens:
        form, digit = _FIRST_DIGITS.get(token[0], ("AFFN", token[0]))
        number, repeats = _value(digit + token[1:]), 1
        if form in ("DIF", "DUP") and value is None:
            raise ValueError(f"a line begins with {token!r}, which needs a value before it")
        if form == "DUP":
            if number - 1 > most:
                raise ValueError("it has more values than ##NPOINTS says")
            repeats = int(number) - 1
        elif form == "DIF":
            step = number
        else:
            value, step = number, None
        for _ in range(repeats):
            value = (value or 0.0) + (step or 0.0)
            most -= 1
            yield value, step is not None


def _value(token: str) -> float:
    return math.nan if token == "?" else float(token)
