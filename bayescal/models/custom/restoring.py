"""Give a loaded model its ``build``, and check that this is the one that it was fitted with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from bayescal.core.records import fields_of, stored
from bayescal.core.spectra import Floats
from bayescal.models.custom.regression import Problem

_N_POINTS = 3
# Well above what rounding does on another machine.
_TOLERANCE = 1e-7
_PARTS = ("mean", "covariance", "noise", "priors")


@stored("custom_imprint", "problem name parameters points values")
@dataclass(frozen=True, eq=False)
class Imprint:
    """What a ``build`` gave at a few values of its parameters. Its code may be written anew."""

    problem: Problem
    name: str
    parameters: str
    points: Floats
    #: For each of ``_PARTS``, an array with a row for each point.
    values: list[Floats]

    @classmethod
    def of(cls, problem: Problem, draws: Floats) -> Self:
        # A point estimate alone would not tell priors that cross there apart.
        points = draws.mean(axis=0) + np.linspace(-0.2, 0.2, _N_POINTS)[:, None]
        name = getattr(problem.build, "__name__", type(problem.build).__name__)
        return cls(problem, name, _parameters(problem), points, _values(problem, points))

    def difference(self) -> str | None:
        """How the problem's present ``build`` differs, if it does."""
        if (found := _parameters(self.problem)) != self.parameters:
            return f"its parameters are ({found}), and the saved ones are ({self.parameters})"
        differing = [
            part
            for part, saved, now in zip(
                _PARTS, self.values, _values(self.problem, self.points), strict=True
            )
            if not np.allclose(now, saved, rtol=0, atol=_TOLERANCE * np.abs(saved).max())
        ]
        return f"it differs in its {' and '.join(differing)}" if differing else None


def _parameters(problem: Problem) -> str:
    shapes = zip(problem.graphs.model.free_RVs, problem.graphs.layout.values(), strict=True)
    return ", ".join(f"{variable.name}{list(shape) or ''}" for variable, shape in shapes)


def _values(problem: Problem, points: Floats) -> list[Floats]:
    probe = np.cos(np.arange(len(problem.y)) ** 2)
    rows = [
        (mean, signal @ probe, noise @ probe, np.atleast_1d(log_prior))
        for mean, signal, noise, log_prior in map(problem.graphs.calibration, points)
    ]
    return [np.nan_to_num(part, posinf=0, neginf=0) for part in zip(*rows, strict=True)]


def restore(model: Any, build: Callable[[Floats], Any] | None, path: Path) -> None:
    """Also for a corrected, adapted or transferred model, which holds a ``CustomGP``."""
    parts = list(_stored_parts(model, set()))
    for part in parts:
        if isinstance(part, Problem) or isinstance(getattr(part, "imprint_", None), Imprint):
            vars(part)["build"] = build
    for imprint in (part for part in parts if isinstance(part, Imprint)):
        remedy = (
            f"Open it in Python with the function that it was fitted with ({imprint.name}), as "
            "bc.load(path, build=...)."
        )
        if build is None:
            raise ValueError(f"{path} holds a CustomGP, and a file never holds code. {remedy}")
        if difference := imprint.difference():
            raise ValueError(f"This build is not the model in {path}: {difference}. {remedy}")


def _stored_parts(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _stored_parts(item, seen)
    elif (attributes := fields_of(type(value)).values()) and id(value) not in seen:
        seen.add(id(value))
        yield value
        for attribute in attributes:
            yield from _stored_parts(getattr(value, attribute, None), seen)
