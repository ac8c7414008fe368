"""Predict block after block with several models, and remember what deserves a warning."""

import argparse
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from bayescal.cli import options
from bayescal.cli.batch import Results, warn
from bayescal.core.repeats import by_label, first_rows
from bayescal.core.spectra import SAMPLE, WAVELENGTH
from bayescal.models.batch import MOST, BatchCheck, judge_batch

_MOST_LISTED = 10


@dataclass
class _Tally:
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, results: Results, flag: str, describe: Any) -> None:
        """Count the rows that any model marks with ``flag``, and describe the first few."""
        marked = np.any([result[flag] for result in results.values()], axis=0)
        self.count += int(marked.sum())
        if marked.ndim > 1:
            return
        first = next(iter(results.values()))
        ids = first["id" if "id" in first.coords else SAMPLE].values
        for row in np.flatnonzero(marked)[: _MOST_LISTED - len(self.examples)]:
            rows = {target: result.isel({SAMPLE: row}) for target, result in results.items()}
            named = {target: f" ({target})" * (len(rows) > 1) for target in rows}
            found = [describe(each) + named[target] for target, each in rows.items() if each[flag]]
            self.examples.append(f"{ids[row]}: {'; '.join(found)}")


class Predicting:
    def __init__(
        self, models: dict[str, Any], limits: dict[str, dict[str, float]], args: argparse.Namespace
    ) -> None:
        self.models, self.limits, self.args = models, limits, args
        self.count, self._flagged, self._disagreeing = 0, _Tally(), _Tally()
        #: By target, spectra of different samples that stand for the whole batch.
        self._some: dict[str, np.ndarray] = {}
        self._n_samples = 0

    def predict(self, spectra: xr.DataArray) -> Results:
        args, results = self.args, {}
        groups = options.column_name(spectra, args.groups)
        samples = self._samples(spectra) if args.per_sample else None
        for target, model in self.models.items():
            result = model.predictive(spectra, args.ci_prob, groups=groups, replicates=samples)
            if limits := self.limits[target]:
                decisions = self._decisions(model, spectra, limits, groups)
                names = list(result.data_vars)
                names[(at := names.index("reason") + 1) : at] = decisions
                result = result.assign(decisions)[names]
            results[target] = result
        if spectra.ndim == 2:
            self._keep_some(spectra)
        self.count += int(result.estimate.count())
        self._flagged.add(results, "out_of_domain", lambda row: row.reason.item())
        if args.per_sample:
            scatter = "their estimates have a standard deviation of {:.3g}"
            self._disagreeing.add(
                results, "scans_disagree", lambda r: scatter.format(r.scan_sd.item())
            )
        return results

    def report(self) -> bool:
        """Give the warnings, and say whether there were any."""
        of = f"of {self.count:,} {'samples' if self.args.per_sample else 'spectra'}"
        warn(
            f"{self._flagged.count:,} {of} are OUT OF DOMAIN. They are unlike the calibration, so "
            "do not trust their predictions. Scan them again, and if the flag stays, send them to "
            "the laboratory.",
            self._flagged.examples,
            self._flagged.count,
        )
        warn(
            f"The scans of {self._disagreeing.count:,} {of} DISAGREE. Check their ids, or scan "
            "them again.",
            self._disagreeing.examples,
            self._disagreeing.count,
        )
        if moved := self.moved:
            check = replace(next(iter(moved.values())), n_samples=self._n_samples)
            which = [f"This holds for {', '.join(moved)}."] if len(self.models) > 1 else []
            warn(str(check), which, 1)
        return bool(self._flagged.count or self._disagreeing.count or moved)

    @cached_property
    def moved(self) -> dict[str, BatchCheck]:
        """Once all is predicted: the targets for which the batch is unlike the calibration."""
        checks = {t: judge_batch(self.models[t].predictor_, X) for t, X in self._some.items()}
        return {target: check for target, check in checks.items() if check.moved}

    def _keep_some(self, spectra: xr.DataArray) -> None:
        """Keep a fair draw of the samples so far, so that memory does not grow."""
        name = options.column_name(spectra, self.args.replicates) or "id"
        marks = spectra[name if name in spectra.coords else SAMPLE].values
        rng = np.random.default_rng(0)
        rows = rng.permutation(first_rows(by_label(marks)))
        self._n_samples += len(rows)
        new = spectra[rows[: max(MOST * len(rows) // self._n_samples, 1)]]
        for target, model in self.models.items():
            added = model.spectra_of(new)
            earlier = rng.permutation(self._some.get(target, added[:0]))
            self._some[target] = np.vstack([added, earlier])[:MOST]

    def _samples(self, spectra: xr.DataArray) -> Any:
        from bayescal.routine.decision import samples_of

        if self.args.replicates:
            return options.column_name(spectra, self.args.replicates)
        if "id" not in spectra.coords:
            raise ValueError(
                "These spectra have no ids, so --per-sample cannot tell which scans are of one "
                "sample. Name their column with --id-column or --replicates."
            )
        return samples_of(next(iter(self.models.values())), spectra)

    def _decisions(
        self, model: Any, spectra: xr.DataArray, limits: dict[str, float], groups: str | None
    ) -> dict[str, Any]:
        """Each row gets its sample's decision. Each pixel of a cube is a sample, unless masked."""
        from bayescal.routine.decision import decide, samples_of

        dims, shape = spectra.dims[:-1], spectra.shape[:-1]
        if spectra.ndim > 2:
            usable = np.isfinite(spectra.values).all(axis=-1)
            pixels = zip(dims, np.nonzero(usable), strict=True)
            spectra = spectra.isel({dim: xr.DataArray(at, dims=SAMPLE) for dim, at in pixels})
            sample = rows = np.arange(usable.sum())
        else:
            sample = samples_of(model, spectra, options.column_name(spectra, self.args.replicates))
            rows = np.arange(sample.max() + 1) if self.args.per_sample else sample
            usable, shape = np.ones(len(rows), dtype=bool), rows.shape
        probability, decision = np.full(shape, np.nan), np.full(shape, "", dtype=object)
        if usable.any():
            found = decide(
                model,
                spectra.transpose(SAMPLE, WAVELENGTH),
                **limits,
                confidence=self.args.confidence,
                replicates=sample,
                groups=groups,
            )["samples"].to_dataset()
            probability[usable] = found["probability"].values[rows]
            decision[usable] = found["decision"].values[rows]
        return {"probability": (dims, probability), "decision": (dims, decision)}
