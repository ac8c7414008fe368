"""Read many files as one set of spectra: named after their files, and on one axis and scale."""

import statistics
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from bayescal.core.alignment import align
from bayescal.core.progress import progress
from bayescal.core.spectra import Axis, listing
from bayescal.io.formats import format_of, read_file
from bayescal.io.labels import names_id
from bayescal.io.options import NoSpectraError, Options
from bayescal.io.paths import distinct_names, plain_name
from bayescal.io.readers.envi import header_of
from bayescal.io.scans import UNNAMED, Scans
from bayescal.io.tables.precedent import Precedent

type OnError = Callable[[Path, str], None]

_DIGITS = str.maketrans("", "", "0123456789")
_RATIOS = (None, "reflectance", "transmittance")


def read_files(
    files: dict[Path, bool], options: Options, like: Axis | None, on_error: OnError | None
) -> Iterator[Scans]:
    """Blocks from every file, all on the axis ``like``, or else on the first file's."""
    headers = {file for file in files if file.suffix.lower() == ".hdr"}
    if headers:  # an ENVI header and its values are one file
        files = {
            f: named for f, named in files.items() if f in headers or header_of(f) not in headers
        }
    several, names = len(files) > 1, distinct_names(files)
    reader, common = _Reader(options, several), _Common(options, like)
    skipped: dict[Path, ValueError] = {}
    for path in progress(files, "Reading") if several else files:
        try:
            for scans in reader.with_ids(path, names[path]):
                yield common.adopt(path, scans)
        except (ValueError, OSError) as error:
            if isinstance(error, NoSpectraError) and several and not files[path]:
                skipped[path] = error
            elif on_error is None:
                raise
            else:
                on_error(path, str(error))
    nothing = len(skipped) == len(files)
    if nothing and on_error is None:
        raise ValueError(f"None of the {len(files)} files holds spectra. {skipped[path]}")
    read = [file for file in files if skipped and file not in skipped]
    patterns, suffixes = {f.name.translate(_DIGITS) for f in read}, {f.suffix for f in read}

    def went_wrong(path: Path) -> bool:
        """It is named like the scans but for its digits, or is of their kind and was cut short."""
        alike = path.name.translate(_DIGITS) in patterns
        return alike or (path.suffix in suffixes and on_error is not None and _has_no_line(path))

    for path in [path for path in skipped if nothing or went_wrong(path)]:
        if on_error is None:
            raise skipped[path]
        on_error(path, str(skipped.pop(path)))
    if skipped:
        listed = listing([str(names[path]) for path in skipped], 10)
        warnings.warn(f"Skipped files that hold no spectra: {listed}.", stacklevel=2)


def _has_no_line(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return b"\n" not in start and b"\r" not in start


class _Reader:
    def __init__(self, options: Options, several: bool) -> None:
        self.options, self.several = options, several
        self.precedent: Precedent | None = None

    def with_ids(self, path: Path, name: Path) -> Iterator[Scans]:
        """A file's spectra. Those without ids take its name, where that tells them from others."""
        # OPUS numbers the scans of one sample in the suffix. Others number their samples there.
        numbered = name.suffix[1:].isdecimal() and format_of(path) != "opus"
        stem, start = (name if numbered else plain_name(name).with_suffix("")).as_posix(), 0
        doubtful = ""
        blocks = self._blocks(path)
        first = list(islice(blocks, 2))
        alone = sum(map(len, first)) == 1
        for scans in chain(first, blocks):
            if self.several and scans.ids and scans.id_name and not self.options.id_column:
                # One row cannot show that a column holds ids, and each file counts from 1.
                counted = not start and scans.ids[0] == "1"
                unnamed = scans.id_name.startswith(UNNAMED) and not counted
                if (alone or counted) and not (names_id(scans.id_name) or unnamed):
                    doubtful = scans.id_name
                if scans.id_name == doubtful:
                    scans.columns[doubtful], scans.ids, scans.id_name = list(scans.ids), None, None
            if scans.ids is None and alone:
                scans.ids = [stem]
            elif scans.ids is None and self.several:
                scans.ids = [f"{stem}:{start + row + 1}" for row in range(len(scans))]
            if self.several:
                scans.columns.setdefault("file", [name.as_posix()] * len(scans))
            start += len(scans)
            yield scans

    def _blocks(self, path: Path) -> Iterator[Scans]:
        if self.precedent and (same := self.precedent.read(path)):
            yield same
            return
        for scans in read_file(path, self.options):
            if self.several and scans.lines:
                self.precedent = Precedent(path, scans, scans.lines)
            yield scans


class _Common:
    """Puts every file on one axis and one scale, or names the file that differs."""

    def __init__(self, options: Options, like: Axis | None) -> None:
        self.options, self.like = options, like
        self.first: tuple[Path, Scans] | None = None
        self.stated: dict[str, tuple[Path, str]] = {}
        self.scale: tuple[Path, bool | None, float] | None = None

    def adopt(self, path: Path, scans: Scans) -> Scans:
        units, quantity = self.options.units or scans.units, self.options.quantity or scans.quantity
        if self.like:
            found = Axis(len(scans.wavelength), scans.wavelength, units, quantity)
            scans.values = align(scans.values, found, self.like, "the model")
            scans.wavelength = scans.wavelength if self.like.values is None else self.like.values
        stated = {"axis unit": scans.units, "quantity": scans.quantity}
        for what, value in stated.items():
            if value and (earlier := self.stated.get(what, (path, value)))[1] != value:
                raise ValueError(
                    f"The {what} of {path} is {value}, but that of {earlier[0]} is {earlier[1]}. "
                    "Read them separately."
                )
        self._onto_first_axis(path, scans)
        if quantity in _RATIOS:
            self._onto_first_scale(path, scans)
        self.stated = {what: (path, value) for what, value in stated.items() if value} | self.stated
        return scans

    def _onto_first_axis(self, path: Path, scans: Scans) -> None:
        self.first = self.first or (
            path,
            replace(scans, values=scans.values[:0].copy(), columns={}),
        )
        first_path, first = self.first
        found, wanted = (Axis(len(s.wavelength), s.wavelength) for s in (scans, first))
        try:
            if found.size != wanted.size:
                raise ValueError
            scans.values = align(scans.values, found, wanted, "file")
        except ValueError:
            raise ValueError(
                f"{path} is on another axis ({scans.describe()}) than {first_path} "
                f"({first.describe()}). Move it out, or read it separately."
            ) from None
        scans.wavelength = first.wavelength

    def _onto_first_scale(self, path: Path, scans: Scans) -> None:
        if self.scale and self.scale[0] == path:
            return
        some = scans.values[:20, :: len(scans.wavelength) // 50 + 1]
        typical = statistics.median(some[np.isfinite(some)].tolist() or [np.nan])
        self.scale = first, percent, level = self.scale or (path, scans.percent, typical)
        (low, _), (high, higher_is_percent) = sorted(
            [(typical, scans.percent), (level, percent)], key=lambda pair: pair[0]
        )
        # A file that does not state its scale is judged by its values.
        apart = 0 < low <= 1.2 and 5 < high < 120 and high > 25 * low
        stated = None not in (percent, scans.percent)
        if percent != scans.percent and (stated or (apart and higher_is_percent)):
            scans.values = scans.values * (factor := 100 if percent else 0.01)
            own, other = ("fractions", "percent") if percent else ("percent", "fractions")
            warnings.warn(
                f"Some files are in {own}, but {first} is in {other}, so they were multiplied by "
                f"{factor:g}.",
                stacklevel=2,
            )
        # In a batch, a failed scan may come first, and the model flags each odd spectrum.
        elif apart and not (stated or percent or scans.percent or self.options.keep_faulty):
            raise ValueError(
                f"The values of {path} lie near {typical:.3g}, but those of {first} near "
                f"{level:.3g}, so one seems to be in percent and the other in fractions. Export "
                "them on one scale, or read them separately."
            )
