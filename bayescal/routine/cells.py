"""Sealed check cells: one material that is scanned again and again, and charted against itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayescal.core.folds import fold_rows
from bayescal.core.repeats import combine, connected, first_rows, join
from bayescal.core.spectra import Floats, Ints
from bayescal.models.domain import Space
from bayescal.routine import charts

#: A material that is measured on this many occasions is a check cell.
_LEAST_VISITS = 5
#: A cell's first visits show its level and repeatability, so they count as any sample's would.
WARM_UP = 3
#: With no id to show it, a cell needs this many rows.
_LEAST_ROWS = 8
#: No sample has this many replicate scans in a row, unless all the others do too.
_MOST_SCANS = 16
_ONE_VISIT = np.timedelta64(4, "h")


def steps_between(space: Space, features: Floats) -> Floats:
    """Each spectrum's distance from the one before, relative to that of two calibration samples."""
    steps = np.linalg.norm(np.diff(features, axis=0) * space.weights, axis=1)
    return steps / np.sqrt(2 * space.score_sd @ space.score_sd)


def unchanged(space: Space, features: Floats) -> Ints:
    """Codes that are equal along each run of spectra that hardly differ."""
    return np.concatenate([[0], np.cumsum(steps_between(space, features) > 0.1)])


def materials(
    sample: Ints, references: Floats, estimate: Floats, sd: Floats, space: Space, features: Floats
) -> Ints:
    """``sample``, with the rows of one reference joined where the model sees one material.

    A record of one cell has no other samples to show how close its scans are; the model does.
    """
    links = [np.empty((2, 0), dtype=np.intp)]
    for rows in fold_rows(combine(references)):
        if len(rows) < _LEAST_ROWS:
            continue
        heads = rows[first_rows(combine(sample[rows]))]
        if len(heads) < _LEAST_VISITS:
            continue
        usual_sd = min(np.median(sd[heads]), np.median(sd))
        # Medians of successive differences, which a step does not move.
        steady = np.median(np.abs(np.diff(estimate[heads]))) < 0.3 * usual_sd
        alike = np.median(steps_between(space, features[heads])) < 0.3
        if steady or (alike and 3 * len(rows) > len(references)):
            links.append(np.array([rows[:-1], rows[1:]]))
    return join(combine(sample), connected(np.hstack(links), len(sample)))


def visits(material: Ints, places: Ints, times: np.ndarray) -> tuple[Ints, np.ndarray]:
    """A code for each occasion on which a material was scanned, and which materials are cells.

    ``places`` are the rows' positions among all spectra, in the order of ``times``.
    """
    new = (np.diff(material) != 0) | (np.diff(places) != 1)
    if times.dtype.kind == "M":
        new |= np.diff(times) >= _ONE_VISIT
    counts, sizes = np.bincount(material[np.r_[True, new]]), np.bincount(material)
    # Without dates, daily scans look like replicates, but for their number.
    for code in np.flatnonzero((counts < _LEAST_VISITS) & (sizes >= _LEAST_ROWS)):
        others = np.delete(sizes, code)
        usual = np.median(others) if others.size else 1
        if sizes[code] > 3 * usual or (sizes[code] >= _MOST_SCANS and others.size < 3):
            new |= (material[1:] == code) & (times[1:] != times[:-1])
    starts = np.r_[True, new]
    return np.cumsum(starts) - 1, np.bincount(material[starts]) >= _LEAST_VISITS


@dataclass(frozen=True, eq=False)
class CellChart:
    """For each visit after the warm-up, what the earlier visits in control led one to expect."""

    level: Floats
    #: The standard deviation of those visits, and their number.
    repeatability: Floats
    count: Floats
    z: Floats
    rule: np.ndarray

    @classmethod
    def of(cls, errors: Floats, least_sd: float) -> Self:
        """A self-starting chart (Hawkins 1987), whose ``z`` are independent standard normals."""
        n = len(errors) - WARM_UP
        chart = cls(np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n, dtype=object))
        count, mean = WARM_UP, errors[:WARM_UP].mean()
        squares = np.sum((errors[:WARM_UP] - mean) ** 2)
        for visit, error in enumerate(errors[WARM_UP:]):
            sd = max(np.sqrt(squares / (count - 1)), least_sd)
            t = (error - mean) / (sd * np.sqrt(1 + 1 / count))
            tail = max(special.stdtr(count - 1, -abs(t)), 1e-15)
            chart.level[visit], chart.repeatability[visit], chart.count[visit] = mean, sd, count
            chart.z[visit] = -np.sign(t) * special.ndtri(tail)
            latest = chart.z[max(visit - 8, 0) : visit + 1]
            chart.rule[visit] = charts.broken_rules(latest, np.arange(len(latest)))[-1]
            # A step must not become the new normal.
            if not chart.rule[visit]:
                count += 1
                squares += (error - mean) ** 2 * (count - 1) / count
                mean += (error - mean) / count
        return chart

    def limit(self, z: float) -> Floats:
        """The error at which each visit would have this ``z``."""
        width = self.repeatability * np.sqrt(1 + 1 / self.count)
        return self.level + width * special.stdtrit(self.count - 1, special.ndtr(z))
