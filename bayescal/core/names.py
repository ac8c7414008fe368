"""Match the names that people type, whatever their case and spacing."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

_MOST_LISTED = 30


def name_key(name: object) -> str:
    """A name without its case and spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def match_name(name: str, choices: Sequence[str], kind: str = "column", where: object = "") -> str:
    """The one of ``choices`` that ``name`` means. The error otherwise lists the near matches."""
    if name in choices:
        return name
    wanted = name_key(name)
    same = [choice for choice in choices if name_key(choice) == wanted]
    if len(same) == 1:
        return same[0]
    keys = {name_key(choice): choice for choice in choices}
    longer = [choice for key, choice in keys.items() if key.startswith(wanted)]
    close = [keys[key] for key in difflib.get_close_matches(wanted, keys)]
    near = list(dict.fromkeys(same or close + longer))[:5]
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    listed = ", ".join([*choices[:_MOST_LISTED], *["..."] * (len(choices) > _MOST_LISTED)])
    raise ValueError(
        f"{name!r} is not a {kind}{f' of {where}' if where else ''}.{hint} "
        f"The {kind}s are: {listed or 'none'}."
    )
