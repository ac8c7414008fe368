"""Which of a file's columns or blocks are spectra of samples.

What the file says about each decides. Where it says nothing and they are plainly not alike, or
where it offers several results, the user chooses with ``block=``.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import ArrayLike

from bayescal.core.spectra import Floats, listing
from bayescal.io.labels import described_by, fold, is_bare_label, names_axis, quantity_in
from bayescal.io.options import choose
from bayescal.io.scans import Scans, concatenate


class Role(Enum):
    SAMPLE = auto()  # a name that says nothing else
    RESULT = auto()  # reflectance, absorbance, or whatever the instrument computed
    RAW = auto()  # the sample's own counts
    BACKGROUND = auto()  # dark and white references
    SPREAD = auto()  # a standard deviation, or the like


_SPREAD = r"standard[ _.]*(deviation|error)|std?[ _.]*dev|std|sd|sigma|err(or)?|uncertainty|fwhm"
_WORDS = {
    Role.SPREAD: _SPREAD,
    Role.BACKGROUND: r"dark|white|ref(erence)?|background|bkg|baseline",
    Role.RESULT: r"processed|abs(orbance)?|refl(ect(ance|ion|ivity)?)?|trans(mi(ttance|ssion))?"
    r"|kubelka\W*munk|log\d*\W*1/[rt]|% ?[rt]|[rt] ?%",
    Role.RAW: r"sample|target|tgt|scope|raw|i?r?rad(iance)?|irr|norm|dn|counts|signal|intensity",
}
_PATTERNS = {role: re.compile(rf"(?<![a-z])({words})(?![a-z])") for role, words in _WORDS.items()}
_NEUTRAL = re.compile(r"\[.*?]|\(.*/.*\)|spectrum|data|value|current|unitless|percent|\ba\.?u\b")
_RATIO = re.compile(r"(tgt|target|sample)\.? ?/ ?ref(erence)?")
_OCEAN_OPTICS = {"D": "dark", "R": "reference", "S": "sample", "P": "processed"}
_ALL = "all"
_EVERY_COLUMN = {_ALL: "every column as a sample"}
_UNLIKE, _FEW_COLUMNS = 30, 5


def role_of(label: str) -> Role:
    """A label has a role only if all its words are about the measurement: White wine has none."""
    text = _NEUTRAL.sub(" ", _RATIO.sub("reflectance", fold(label)))
    found = [role for role, pattern in _PATTERNS.items() if pattern.search(text)]
    for role in found:
        text = _PATTERNS[role].sub(" ", text)
    # Ref 1 and Sample 2 are names, but Absorbance 2 is still a result.
    numbered = any(map(str.isdigit, text)) and Role.RESULT not in found
    return Role.SAMPLE if numbered or re.search(r"[^\W\d_]", text) or not found else found[0]


def samples_among(where: object, names: Sequence[str], units: Sequence[str] = ()) -> list[int]:
    """The positions of those that are not a reference, a spread, or the raw form of a result."""
    roles = _roles(names, units or [""] * len(names))
    unwanted = {Role.SPREAD}
    if Role.RESULT in roles:
        unwanted |= {Role.BACKGROUND, Role.RAW}
    elif Role.SAMPLE in roles:
        unwanted |= {Role.BACKGROUND}
    kept = [i for i, role in enumerate(roles) if role not in unwanted] or list(range(len(roles)))
    if Role.SAMPLE in roles and len(kept) < len(roles):
        skipped = [repr(name) for i, name in enumerate(names) if i not in kept]
        warnings.warn(
            f"Skipped {listing(skipped)} in {where}: dark and white references and standard "
            "deviations are not samples. If these are, give block='all' (--block all).",
            stacklevel=2,
        )
    return kept


def spectrum_columns(
    where: str, names: Sequence[str], units: Sequence[str], block: str | None
) -> tuple[list[int], str | None]:
    """The positions of the spectra by what the columns are called, and ``block`` if unused."""
    everything = list(range(len(names)))
    if block == _ALL:
        return everything, block
    roles, kept = _roles(names, units), everything if block else samples_among(where, names, units)
    one_scan = Role.RAW in roles and (Role.BACKGROUND in roles or Role.SAMPLE not in roles)
    sets: dict[str, list[int]] = defaultdict(list)
    for index in kept:
        name, unit = names[index], units[index]
        if roles[index] in (Role.SAMPLE, Role.RAW) and not one_scan:
            # That one name in many mentions a quantity does not set it apart.
            told = unit or (name if all(map(quantity_in, names)) else "")
            stated = described_by([told])
            kind = stated["quantity"] and stated["quantity"] + " %" * bool(stated["percent"])
            sets[kind or unit or "samples"].append(index)
        else:
            sets[re.sub(r"[\s._#]*\d+$", "", name or unit)].append(index)
    if len(sets) == 1:
        return kept, block
    choices = {name: f"{len(found)} column{'s' * (len(found) > 1)}" for name, found in sets.items()}
    chosen = choose(where, choices | _EVERY_COLUMN, block, "block")
    return sets.get(chosen, everything), _ALL if chosen == _ALL else None


def alike_or_chosen(where: str, names: list[str], values: Floats, block: str | None) -> list[int]:
    """All of a few columns that could be samples: of one size, and varying. Else, one of them."""
    everything = list(range(len(names)))
    series = all(names) and len({re.sub(r"\d+", "", name) for name in names}) == 1
    if series or block == _ALL or not 1 < len(names) <= _FEW_COLUMNS:
        return everything
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    sizes = np.median(np.abs(np.nan_to_num(values)), axis=1)
    if sizes.max() <= _UNLIKE * sizes.min() and len(set(low == high)) == 1:
        return everything
    numbers = {name or str(index + 1): index for index, name in enumerate(names)}
    choices = {name: f"from {low[i]:.4g} to {high[i]:.4g}" for name, i in numbers.items()}
    chosen = choose(where, choices | _EVERY_COLUMN, block, "block")
    return [numbers[chosen]] if chosen in numbers else everything


def is_other_axis(name: str, values: Floats, axis: Floats) -> bool:
    """Whether a column or row repeats the axis, in any unit, or is the axis of other spectra."""
    steps = np.diff(values)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    named = names_axis(re.split("[_./]", name)[-1]) and (is_bare_label(name) or " " not in name)
    return named or restates_axis(values, axis) or np.allclose(values, axis, rtol=0.05)


def restates_axis(values: Floats, axis: Floats) -> bool:
    """Whether these are the same channels again: as they are, in another unit, or numbered."""
    forms: list[tuple[Floats, ArrayLike]] = [(values, axis * factor) for factor in (1, 1e3, 1e-3)]
    forms += [(values * axis, product) for product in (1e7, 1e4)]
    forms += [(values, np.arange(len(axis)) + first) for first in (0, 1)]
    return any(np.allclose(found, wanted, rtol=2e-4, atol=0) for found, wanted in forms)


def one_kind(where: object, parts: list[Scans], block: str | None) -> Scans:
    """The spectra that share an axis, a quantity and a scale. If they differ, the user chooses."""
    kinds = defaultdict(list)
    for part in parts:
        kinds[part.wavelength.tobytes(), part.quantity, bool(part.percent)].append(part)
    sets = {str(number): concatenate(same) for number, same in enumerate(kinds.values(), 1)}
    if len(sets) == 1:
        return sets["1"]
    choices = {
        name: f"{len(scans)} of {scans.quantity or 'unknown quantity'}"
        f"{' in percent' * bool(scans.percent)}, {scans.describe()}"
        for name, scans in sets.items()
    }
    return sets[choose(where, choices, block, "block")]


def _roles(names: Sequence[str], units: Sequence[str]) -> list[Role]:
    if len(names) > 2 and list(names) == [name for name in _OCEAN_OPTICS if name in names]:
        names = [_OCEAN_OPTICS[name] for name in names]
    stems = {re.sub(r"[\W_]*(mean|avg|average)$", "", fold(name)) for name in names}
    roles = []
    for name, unit in zip(names, units, strict=True):
        stem = re.sub(rf"[\W_]+({_SPREAD})\W*$", "", fold(name))
        if stem != fold(name) and stem in stems:
            roles.append(Role.SPREAD)
        elif not name or role_of(unit) in (Role.SPREAD, Role.BACKGROUND):
            roles.append(role_of(unit))
        else:
            roles.append(role_of(name))
    return roles
