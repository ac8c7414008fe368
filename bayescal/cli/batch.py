"""Work through a batch in which some files or spectra may be bad, and account for each of them."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayescal.cli import options
from bayescal.core.alignment import align
from bayescal.core.repeats import blank, first_rows
from bayescal.core.spectra import SAMPLE, axis_of, listing
from bayescal.io import iter_spectra, read_spectra
from bayescal.io.columns import keep_rows, rows_meeting, select_rows

#: By target, a row for each spectrum or sample.
Results = dict[str, xr.Dataset]

_MOST_LISTED = 10
#: Instruments write an overflow as the largest number that they have, such as 3.4e38.
_LARGEST = 1e30
_PREDICTED, _FAILED = "predicted", "failed"
#: What a failed row holds, so that a reader who checks only the flag or the decision is safe.
_IF_FAILED = {"out_of_domain": True, "decision": "undecided"}
_EMPTY = {"f": np.nan, "b": False, "i": 0, "u": 0, "M": np.datetime64("NaT")}


class Failure(NamedTuple):
    name: Any
    reason: str
    #: What is known of the row, by column.
    labels: dict[Any, Any]


class Batch:
    """The spectra of ``sources``, for ``models`` to predict. They may be ``combined`` by sample."""

    def __init__(
        self,
        sources: Sequence[str],
        models: dict[str, Any],
        args: argparse.Namespace,
        combined: bool,
    ) -> None:
        self._combined, self._any_done = combined, False
        self.sources, self.models, self.args = sources, models, args
        self.failures: list[Failure] = []
        self._unread: list[Failure] = []

    def results(
        self, work: Callable[[xr.DataArray], Results], whole: bool, per_sample: bool = False
    ) -> Iterator[Results]:
        """What ``work`` makes of the good spectra, with a row for each failure and a ``status``.

        With ``whole``, it gets them all at once. A failed scan of a sample that has others is
        then named in that sample's ``reason``, if the rows are ``per_sample``.
        """
        waiting: list[Failure] = []
        results: Results = {}
        for spectra in self._blocks(whole):
            problems = self._missing_values(spectra)
            done = self._attempt(work, spectra, problems)
            failed: dict[Any, Failure] = {
                row: _failure(spectra, row, problems[row]) for row in np.flatnonzero(problems)
            }
            self.failures += failed.values()
            if done is None:
                waiting += failed.values()
                continue
            results, self._any_done = done, True
            if per_sample:
                failed = self._into_their_samples(failed, results, spectra)
            failed = dict(enumerate(waiting, -len(waiting))) | failed
            failed |= dict(enumerate(self._unread if whole else [], len(spectra)))
            waiting, index = [], spectra.indexes[SAMPLE]
            yield {
                target: _with_failures(result, index.get_indexer(result[SAMPLE].values), failed)
                for target, result in results.items()
            }
        if not results and not self.failures:
            others = f" Nor could {len(self._unread) - 1} more files be read."
            raise ValueError(self._unread[0].reason + (others if self._unread[1:] else ""))
        self.failures += self._unread
        if rest := dict(enumerate(waiting + ([] if whole and results else self._unread))):
            results = results or dict.fromkeys(self.models, _no_predictions())
            yield {
                target: _with_failures(result.isel({SAMPLE: slice(0)}), np.empty(0), rest)
                for target, result in results.items()
            }

    def sound_spectra(self) -> xr.DataArray:
        """All the spectra that can be predicted, for work that gives no row to the others."""
        for spectra in self._blocks(whole=True):
            problems = self._missing_values(spectra)
            self._attempt(self._predict, spectra, problems)
            self.failures += [_failure(spectra, r, problems[r]) for r in np.flatnonzero(problems)]
            if not all(problems):
                self.failures += self._unread
                return spectra[problems == ""]
        raise ValueError(f"No spectrum could be used. {[*self.failures, *self._unread][0].reason}")

    def note_failures(self, result: xr.DataTree) -> None:
        """Put each failure on record in a result that has no row for it."""
        notes = [
            f"Left out {each.name}, which could not be used. {each.reason}"
            for each in self.failures[:_MOST_LISTED]
        ]
        if more := [each.name for each in self.failures[_MOST_LISTED:]]:
            notes.append(f"Also left out: {listing(more, len(more))}.")
        result.attrs["notes"] = "\n".join([*notes, result.attrs["notes"]]).strip()

    def report_failures(self) -> None:
        lines = [f"{failure.name}: {failure.reason}" for failure in self.failures[:_MOST_LISTED]]
        warn(f"Spectra or files that FAILED: {len(self.failures):,}.", lines, len(self.failures))

    def _blocks(self, whole: bool) -> Iterator[xr.DataArray]:
        def on_error(path: Path, reason: str) -> None:
            self._unread.append(Failure(path.name, reason, {"id": path.name, "file": path.name}))

        axis = next(iter(self.models.values())).predictor_.axis
        settings: dict[str, Any] = options.reading_options(self.args) | {
            "on_error": on_error,
            "like": axis,
        }
        if references := getattr(self.args, "references", None):
            settings["references"] = references
        data, found = None, False
        try:
            for data in (_read_whole if whole else iter_spectra)(self.sources, **settings):
                if (keep := rows_meeting(data, self.args.where)).any():
                    found = True
                    yield keep_rows(data, keep).spectra
        except ValueError:
            if data is not None or not self._unread:
                raise  # otherwise it says only that nothing was read, and the files say why
        if data is not None and not found:
            select_rows(data, self.args.where)  # says which values there are

    def _attempt[T](
        self, work: Callable[[xr.DataArray], T], spectra: xr.DataArray, problems: np.ndarray
    ) -> T | None:
        """The work on the good rows, if there are any. Those that it refuses join ``problems``."""
        good = np.flatnonzero(problems == "")
        if not len(good):
            return None
        try:
            return work(spectra if len(good) == len(spectra) else spectra[good])
        except ValueError:
            # A fault of the whole batch, such as a missing column, reads the same for every row.
            probes = {self._refusal(spectra[[good[at]]]) for at in (0, len(good) // 2, -1)}
            if len(probes) == 1 and probes != {""} and not self._any_done:
                raise
            self._find_refused(spectra, good, problems)
            if self._combined:
                self._find_mixed(spectra, np.flatnonzero(problems == ""), problems)
            if not any(problems[good]):
                raise
        good = np.flatnonzero(problems == "")
        return work(spectra[good]) if len(good) else None

    def _missing_values(self, spectra: xr.DataArray) -> np.ndarray:
        problems = np.full(len(spectra), "", dtype=object)
        rows = np.flatnonzero(~(np.abs(spectra.values).max(axis=1) < _LARGEST))
        # The reader's own account of a row that it could not read.
        faults = spectra["fault"].values if "fault" in spectra.coords else problems
        for model in self.models.values() if len(rows) else ():
            axis = model.predictor_.axis
            values = align(spectra.values[rows], axis_of(spectra), axis, type(model).__name__)
            for row, missing in zip(rows, ~(np.abs(values) < _LARGEST), strict=True):
                if missing.any():
                    place = f"{axis.positions[missing.argmax()]:g} {axis.units or ''}".rstrip()
                    problems[row] = faults[row] or (
                        f"The spectrum has {missing.sum()} missing or infinite value(s), "
                        f"the first at {place}. Scan it again."
                    )
        return problems

    def _predict(self, spectra: xr.DataArray) -> None:
        groups = options.column_name(spectra, getattr(self.args, "groups", None))
        for model in self.models.values():
            model.predict(spectra, groups=groups)

    def _refusal(self, spectra: xr.DataArray) -> str:
        try:
            self._predict(spectra)
        except ValueError as error:
            return str(error)
        return ""

    def _find_refused(self, spectra: xr.DataArray, rows: np.ndarray, problems: np.ndarray) -> None:
        if not (reason := self._refusal(spectra[rows])):
            return
        if len(rows) == 1:
            problems[rows] = reason
            return
        for half in np.array_split(rows, 2):
            self._find_refused(spectra, half, problems)

    def _find_mixed(self, spectra: xr.DataArray, rows: np.ndarray, problems: np.ndarray) -> None:
        """Scans cannot be averaged if they differ in a category, such as their product."""
        from bayescal.routine.decision import samples_of

        groups, replicates = (
            options.column_name(spectra, name) for name in (self.args.groups, self.args.replicates)
        )
        for model in self.models.values() if len(rows) else ():
            inputs = model.inputs_of(spectra[rows], groups)
            sample = samples_of(model, spectra[rows], replicates)
            for name, values in {**inputs.covariates, groups: inputs.groups}.items():
                if values is not None and values.dtype.kind != "f":
                    differing = sample[values != values[first_rows(sample)][sample]]
                    problems[rows[np.isin(sample, differing)]] = (
                        f"The scans of this sample differ in {name}, so they cannot be averaged. "
                        "Correct it, or tell the samples apart with --replicates."
                    )

    def _into_their_samples(
        self, failed: dict[Any, Failure], results: Results, spectra: xr.DataArray
    ) -> dict[Any, Failure]:
        """Name failed scans in their samples' rows. Gives one failure for each sample with none."""
        if not failed or not (self.args.replicates or "id" in spectra.coords):
            return failed
        marks = spectra[options.column_name(spectra, self.args.replicates) or "id"]
        present = marks.sel({SAMPLE: next(iter(results.values()))[SAMPLE].values}).values
        alone, seen, unmarked = {}, set(), blank(marks.values)
        for row, failure in failed.items():
            mark = marks.values[row]
            own = np.flatnonzero(present == mark)[:1]
            if unmarked[row] or (not len(own) and mark not in seen):
                alone[row] = failure
            else:
                for reasons in (result["reason"].values for result in results.values()):
                    note = f"Scan {failure.name} was left out. {failure.reason}"
                    reasons[own] = ["; ".join(filter(None, [why, note])) for why in reasons[own]]
            seen.add(mark)
        return alone


def warn(opening: str, examples: list[str], count: int) -> None:
    """A warning about ``count`` rows, if there are any, with a line for some of them."""
    if count:
        more = [f"and {count - len(examples):,} more"] if 0 < len(examples) < count else []
        sys.stdout.flush()
        print("\n  ".join([f"WARNING: {opening}", *examples, *more]), file=sys.stderr)


def _read_whole(sources: Sequence[str], **settings: Any) -> list[xr.Dataset]:
    return [read_spectra(sources, **settings)]


def _failure(spectra: xr.DataArray, row: Any, reason: str) -> Failure:
    columns = spectra.coords.variables.items()
    labels = {name: each.values[row] for name, each in columns if each.dims == (SAMPLE,)}
    return Failure(labels[SAMPLE], reason, labels)


def _no_predictions() -> xr.Dataset:
    kinds = dict.fromkeys(("estimate", "sd", "lower", "upper"), float)
    empty = {name: (SAMPLE, np.empty(0, kind)) for name, kind in kinds.items()}
    empty |= {"out_of_domain": (SAMPLE, np.empty(0, bool)), "reason": (SAMPLE, np.empty(0, object))}
    return xr.Dataset(empty, {SAMPLE: np.empty(0, object)})


def _with_failures(result: xr.Dataset, rows: np.ndarray, failed: dict[Any, Failure]) -> xr.Dataset:
    """``result``, whose places in the batch are ``rows``, with the failures in their places."""
    result = result.assign(status=(SAMPLE, np.full(len(rows), _PREDICTED, dtype=object)))
    if not failed:
        return result
    order = np.argsort(np.concatenate([rows, list(failed)]))
    given = [
        {"id": f.name, **f.labels, SAMPLE: f.name, "reason": f.reason, "status": _FAILED}
        for f in failed.values()
    ]

    def extended(name: Any, variable: xr.Variable) -> xr.Variable:
        if variable.dims != (SAMPLE,):
            return variable
        empty = _IF_FAILED.get(name, _EMPTY.get(variable.dtype.kind, ""))
        known = name in result.coords or name in ("reason", "status")
        added = np.array([row.get(name, empty) if known else empty for row in given])
        values = np.concatenate([variable.values, added], dtype=_common(variable.values, added))
        return xr.Variable(SAMPLE, values[order], variable.attrs)

    variables = {name: extended(name, variable) for name, variable in result.variables.items()}
    coords = {name: variables.pop(name) for name in result.coords}
    return xr.Dataset(variables, coords, result.attrs)


def _common(old: np.ndarray, added: np.ndarray) -> Any:
    """Row numbers become text if a file's name joins them."""
    if old.dtype.kind in "iu" and added.dtype.kind == "U":
        return np.result_type(old.astype(str), added)
    return object if old.dtype.kind in "OU" else None
