"""From each model's scores for each row to the columns of the tables.

Every physical sample has the same weight, however often it was scanned. Errors are those of single
scans, and intervals count samples, so that replicate scans add no false evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np

from bayescal.core.censoring import Censoring
from bayescal.core.repeats import combine
from bayescal.core.spectra import Floats, Ints
from bayescal.evaluation import metrics, paired
from bayescal.evaluation.censored import fill_censored

Columns = dict[str, np.ndarray]


def pairs_of(n_models: int) -> Ints:
    """The first and the second model of each pair, as two rows."""
    return np.array(list(combinations(range(n_models), 2)), dtype=np.intp).reshape(-1, 2).T


@dataclass(frozen=True, eq=False)
class Scored:
    """Several models' predictions of the same rows."""

    names: list[str]
    reference: Floats
    #: A code 0, 1, ... for each row, shared by the scans of one sample.
    sample: Ints
    #: Arrays of (models, rows), named in ``scoring.POINTWISE``.
    values: Columns
    ci_prob: float
    censoring: Censoring | None = None
    #: The same kind of code, shared by samples that may share their errors.
    related: Ints | None = None
    #: How far the logarithm of a ratio of errors may be off, beyond what the samples show.
    margin: float = 0.0

    @classmethod
    def stack(
        cls, each: dict[str, Columns], reference: Floats, sample: Ints, ci_prob: float, **more: Any
    ) -> Self:
        values = stack_columns(list(each.values()))
        return cls(list(each), reference, sample, values, ci_prob, **more)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            reference=self.reference[rows],
            sample=combine(self.sample[rows]),
            values={name: array[:, rows] for name, array in self.values.items()},
            censoring=None if self.censoring is None else self.censoring[rows],
            related=None if self.related is None else self.related[rows],
        )

    @property
    def exact(self) -> np.ndarray:
        """Which rows have a reference that is not a limit."""
        return np.ones(len(self.sample), bool) if self.censoring is None else self.censoring == 0

    @cached_property
    def blocks(self) -> Ints | None:
        """For each sample, a code of those related to it. None if all stand alone, or none does."""
        if self.related is None:
            return None
        blocks = combine(self.related[np.unique(self.sample, return_index=True)[1]])
        return blocks if 1 < blocks.max() + 1 < len(blocks) else None

    @property
    def n_samples(self) -> int:
        return int(self.sample.max()) + 1

    def per_sample(self, values: np.ndarray) -> Floats:
        """The mean over each sample's scans."""
        counts = np.bincount(self.sample)
        order = np.argsort(self.sample, kind="stable")
        starts = np.cumsum(counts) - counts
        return np.add.reduceat(values[..., order].astype(float), starts, axis=-1) / counts

    def extreme(self, share: float, highest: bool) -> Self:
        """The samples with the lowest or the highest exact references, and any that tie."""
        exact = self[self.exact]
        count = min(max(round(share * exact.n_samples), paired.MIN_SAMPLES), exact.n_samples)
        inward = exact.per_sample(exact.reference) * (-1 if highest else 1)
        return exact[(inward <= np.sort(inward)[count - 1])[exact.sample]]

    def accuracy(self) -> Columns:
        """For each model, the size of its errors."""
        references, unseen = self._completed
        errors, reference = self.values["estimate"] - references, self.per_sample(references)
        hidden = self.per_sample(unseen).mean(axis=-1)
        mean_square = self.per_sample(errors**2).mean(axis=-1) + hidden
        sep = np.sqrt(self._covariance(errors, errors) + hidden)
        estimate = self.per_sample(self.values["estimate"])
        variance = reference.var(axis=-1) + hidden
        n = self.n_samples
        return {
            "n": np.full(len(self.names), n),
            "rmsep": np.sqrt(mean_square),
            "bias": metrics.bias(self.per_sample(errors)),
            "sep": sep,
            "slope": metrics.slope(reference, estimate) * (1 - metrics.ratio(hidden, variance)),
            "r2": 1 - metrics.ratio(mean_square, variance),
            "rpd": metrics.ratio(np.sqrt(metrics.ratio(variance * n, n - 1)), sep),
        }

    def paired_accuracy(self) -> Columns:
        """For each pair, the first model's errors against the second's."""
        first, second = pairs_of(len(self.names))
        a, b = self.least_errors[first], self.least_errors[second]
        moments = [(a, a), (b, b), (a, b)]
        aa, bb, ab = (self.per_sample(u * v) for u, v in moments)
        rmsep, probability = paired.rmsep_ratio(aa, bb, ab, self.ci_prob)
        va, vb, cross = (self._covariance(u, v) for u, v in moments)
        sep = paired.spread_ratio(va, vb, cross, self.n_samples - 2, self.ci_prob)
        if self.blocks is not None or self.margin:
            # Each sample's part in the logarithm of the ratio, to first order.
            parts = [metrics.ratio(v, v.mean(axis=-1, keepdims=True)) for v in (aa, bb)]
            reaches = [
                paired.reach_of_mean(parts[0] - parts[1], self.ci_prob, blocks)
                for blocks in (self.blocks, None)
            ]
            factor = np.fmax(metrics.ratio(*reaches), 1)
            rmsep, sep = (paired.widened(found, factor, self.margin) for found in (rmsep, sep))
            probability = paired.probability_below_one(rmsep, self.ci_prob)
        intervals = {
            "rmsep_ratio": rmsep,
            "sep_ratio": sep,
            "bias_difference": paired.mean_difference(
                self.per_sample(a), self.per_sample(b), self.ci_prob, self.blocks
            ),
        }
        names = np.array(self.names, dtype=object)
        clear = (rmsep.upper < 1) | (rmsep.lower > 1)
        winner = names[np.where(rmsep.upper < 1, first, second)]
        columns: Columns = {"better": np.where(clear, winner, "unclear")}
        for name, interval in intervals.items():
            columns |= dict(zip((name, f"{name}_lower", f"{name}_upper"), interval, strict=True))
        return columns | {"probability": probability}

    def scores(self) -> Columns:
        """For each model, how well its predictive distribution fits the references."""
        columns = self._means_with_errors(self._distribution_scores())
        widths = self.per_sample(self.values["upper"] - self.values["lower"])
        return columns | {"width": widths.mean(axis=-1)}

    def paired_scores(self) -> Columns:
        """For each pair, the first model's scores less the second's."""
        first, second = pairs_of(len(self.names))
        with np.errstate(invalid="ignore"):  # both may give a reference no density at all
            differences = {
                f"{name}_difference": values[first] - values[second]
                for name, values in self._distribution_scores().items()
            }
        return self._means_with_errors(differences)

    def trends(self) -> Columns:
        """For each model, the line and the parabola of predicted on exact references."""
        exact = self[self.exact]
        reference = exact.per_sample(exact.reference)
        fits = [
            [*metrics.trend(reference, estimate, 1), *metrics.trend(reference, estimate, 2)]
            for estimate in exact.per_sample(exact.values["estimate"])
        ]
        names = ("intercept", "slope", "quadratic_0", "quadratic_1", "quadratic_2")
        return dict(zip(names, np.transpose(fits), strict=True))

    @cached_property
    def least_errors(self) -> Floats:
        """The errors. That from a limit is the least that it allows, which assumes nothing."""
        errors = self.values["estimate"] - self.reference
        return errors if self.censoring is None else errors * (self.censoring * errors <= 0)

    @cached_property
    def _completed(self) -> tuple[Floats, Floats]:
        """For each model, the references with limits filled in, and their variances about that."""
        estimates, sds = self.values["estimate"], self.values["sd"]
        references, variances = np.tile(self.reference, (len(sds), 1)), np.zeros_like(sds)
        if self.exact.all():
            return references, variances
        if len(set(self.sample[self.exact])) < paired.MIN_SAMPLES:
            return references * np.nan, variances
        for row, (estimate, sd) in enumerate(zip(estimates, sds, strict=True)):
            sd = np.nan_to_num(sd, nan=float(metrics.rmsep(self.least_errors[row])) or 1.0)
            references[row], unseen = fill_censored(
                estimate, sd, self.reference, self.censoring, self.sample
            )
            assert unseen is not None
            variances[row] = unseen.variance
        return references, variances

    def _covariance(self, a: Floats, b: Floats) -> Floats:
        """Of single scans' errors: between samples, on n − 1, and within them."""
        means = [self.per_sample(errors) for errors in (a, b)]
        u, v = (mean - mean.mean(axis=-1, keepdims=True) for mean in means)
        within = (a - means[0][..., self.sample]) * (b - means[1][..., self.sample])
        between = metrics.ratio(np.sum(u * v, axis=-1), self.n_samples - 1)
        return between + self.per_sample(within).mean(axis=-1)

    def _distribution_scores(self) -> Columns:
        names = {"log_score": "log_score", "crps": "crps", "coverage": "inside"}
        return {name: self.per_sample(self.values[own]) for name, own in names.items()}

    def _means_with_errors(self, scores: Columns) -> Columns:
        columns: Columns = {}
        with np.errstate(invalid="ignore"):
            for name, values in scores.items():
                error = paired.error_of_mean(values, self.blocks)
                columns |= {name: values.mean(axis=-1), f"{name}_se": error}
        return columns


def stack_columns(parts: Sequence[Columns]) -> Columns:
    """The same columns of several parts, along a new first axis."""
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}
