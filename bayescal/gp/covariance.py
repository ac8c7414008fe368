"""A kernel set on its columns: its parameters' names, its matrix and that matrix's gradient."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add, mul
from typing import Any

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.columns import Columns
from bayescal.gp.kernels.base import Basic, Derivative, Kernel, Values
from bayescal.gp.pairs import Pairs, Points
from bayescal.gp.priors import REFERENCES, Prior, ScaledPrior


@dataclass(frozen=True, eq=False)
class Factor:
    kernel: Basic
    #: From each of its parameters' own names to the model's.
    names: dict[str, str]

    def values(self, values: Values) -> Values:
        return {own: values[name] for own, name in self.names.items()}


class Parameters:
    """The names and priors of a kernel's parameters, which need no data."""

    def __init__(self, kernel: Kernel) -> None:
        basics, terms = kernel.factors(), kernel.terms()
        labels = _labels(basics) if len(basics) * len(terms) > 1 else [""]
        position = {id(basic): index for index, basic in enumerate(basics)}
        self.factors = [
            Factor(basic, {own: label + own for own in basic.parameters()})
            for basic, label in zip(basics, labels, strict=True)
        ]
        members = [[position[id(basic)] for basic in term] for term in terms]
        uses = Counter(index for term in members for index in term)
        # A term is named after the first factor that is its alone, or else after all of them.
        owners = [[index for index in term if uses[index] == 1][:1] or term for term in members]
        signals = _numbered(["".join(labels[index] for index in owner) for owner in owners])
        #: The name of each term's ``signal_sd``, and the positions of its factors.
        self.terms = {f"{s}signal_sd": term for s, term in zip(signals, members, strict=True)}
        #: Each parameter's prior, and the factor whose columns may give that its scale.
        self.priors: dict[str, tuple[Prior | ScaledPrior, int]] = {}
        for signal, term in self.terms.items():
            for index in term:
                basic, names = basics[index], self.factors[index].names
                for own, prior in basic.parameters().items():
                    self.priors[names[own]] = basic.priors.get(own, prior), index
            rarest_first = [basics[index] for index in sorted(term, key=uses.__getitem__)]
            self.priors[signal] = _signal_prior(rarest_first), term[0]


def _labels(basics: Sequence[Basic]) -> list[str]:
    def label(basic: Basic, in_full: bool) -> str:
        kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(basic).__name__).lower()
        if basic.name or basic.on is None:
            return basic.name or kind
        if isinstance(basic.on, str):
            return f"{basic.on}_{kind}" if in_full else basic.on
        return "{}_{:g}_{:g}".format(kind, *basic.on)

    short = Counter(label(basic, False) for basic in basics)
    chosen = (label(basic, short[label(basic, False)] > 1) for basic in basics)
    return _numbered([re.sub(r"\W+", "_", text).strip("_") + "_" for text in chosen])


def _numbered(labels: list[str]) -> list[str]:
    return [
        f"{label}{labels[: index + 1].count(label)}_" if labels.count(label) > 1 else label
        for index, label in enumerate(labels)
    ]


def _signal_prior(basics: Sequence[Basic]) -> Prior | ScaledPrior:
    for basic in basics:
        if "signal_sd" in basic.priors:
            return basic.priors["signal_sd"]
    multiple = float(np.prod([basic.signal.multiple for basic in basics]) ** (1 / len(basics)))
    return ScaledPrior(multiple, REFERENCES, max(basic.signal.sigma for basic in basics))


class Covariance(Parameters):
    def __init__(self, kernel: Kernel, columns: Columns) -> None:
        super().__init__(kernel)
        self.columns = [columns.select(f.kernel.on, f.kernel.labelled) for f in self.factors]
        self.origin = Points(np.zeros((1, len(columns.centre))), columns.variances)
        #: The length of each parameter that is a vector.
        self.sizes = {
            factor.names[own]: size
            for factor, on in zip(self.factors, self.columns, strict=True)
            for own, size in factor.kernel.sizes(self.origin.on(on)).items()
        }

    def __call__(self, values: Values, pairs: Pairs) -> KernelMatrix:
        return KernelMatrix(self, values, pairs)

    def signal_variance(self, values: Values) -> Any:
        """The sum of the terms' squared ``signal_sd``. It also takes PyTensor variables."""
        return reduce(add, (values[signal] ** 2 for signal in self.terms))

    def pymc(self, values: Values, input_dim: int) -> Any:
        parts = [
            factor.kernel.pymc(
                factor.values(values), self.origin.on(on), input_dim=input_dim, active_dims=list(on)
            )
            for factor, on in zip(self.factors, self.columns, strict=True)
        ]
        products = {s: reduce(mul, (parts[i] for i in term)) for s, term in self.terms.items()}
        return reduce(add, (values[signal] ** 2 * part for signal, part in products.items()))


class KernelMatrix:
    """K = ``constant`` + ``rest``, held apart so that the rest keeps its precision."""

    def __init__(self, covariance: Covariance, values: Values, pairs: Pairs) -> None:
        self._covariance, self._values, self._pairs = covariance, values, pairs
        self._factors = [
            (factor.kernel.constant, factor.kernel.value(factor.values(values), pairs.on(on)))
            for factor, on in zip(covariance.factors, covariance.columns, strict=True)
        ]
        self._terms = {
            signal: (values[signal] ** 2, *reduce(_product, (self._factors[i] for i in term)))
            for signal, term in covariance.terms.items()
        }
        self.constant = sum(size * constant for size, constant, _ in self._terms.values())

    @cached_property
    def rest(self) -> Any:
        """Not to be changed in place."""
        terms = self._terms.values()
        parts = [rest if np.isscalar(s) and s == 1.0 else rest * s for s, _, rest in terms]
        return reduce(add, parts)

    @property
    def constant_gradient(self) -> dict[str, float]:
        return {name: 2.0 * size * constant for name, (size, constant, _) in self._terms.items()}

    @cached_property
    def _derivatives(self) -> list[dict[str, Derivative]]:
        parts = zip(self._covariance.factors, self._covariance.columns, self._factors, strict=True)
        return [
            factor.kernel.gradient(factor.values(self._values), self._pairs.on(on), rest)
            for factor, on, (_, rest) in parts
        ]

    def row_sums(self, weights: Floats) -> dict[str, Floats]:
        """For each parameter, Σⱼ weightsᵢⱼ ∂restᵢⱼ/∂log θ. A vector weights every row alike.

        Every gradient in the package is one of these sums.
        """
        sums: dict[str, Any] = {}
        for signal, term in self._covariance.terms.items():
            size, _, rest = self._terms[signal]
            sums[signal] = 2.0 * size * _row_sums(rest, weights)
            for place, index in enumerate(term):
                if not self._derivatives[index]:
                    continue
                others = (add(*self._factors[i]) for i in term[:place] + term[place + 1 :])
                weighted = reduce(mul, others, weights)
                for own, derivative in self._derivatives[index].items():
                    name = self._covariance.factors[index].names[own]
                    sums[name] = sums.get(name, 0.0) + size * _row_sums(derivative, weighted)
        return sums


def _product(first: tuple[float, Any], second: tuple[float, Any]) -> tuple[float, Any]:
    rest = first[1] * (second[0] + second[1])
    return first[0] * second[0], rest + first[0] * second[1] if first[0] else rest


def _row_sums(derivative: Derivative, weights: Floats) -> Floats:
    if callable(derivative):
        return derivative(weights)
    return derivative @ weights if weights.ndim == 1 else np.vecdot(derivative, weights)
