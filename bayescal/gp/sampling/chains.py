"""One run of nutpie's NUTS on a log density."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from bayescal.core.progress import progress
from bayescal.core.spectra import Floats
from bayescal.gp.prior_density import PriorDensity
from bayescal.gp.trace import Trace, wanted_ess

type LogDensity = Callable[[Floats], tuple[float, Floats]]

_MAX_THIN = 8
# nutpie's names for its statistics, and ArviZ's.
_STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "depth": "tree_depth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True)
class Settings:
    draws: int
    tune: int
    chains: int
    target_accept: float
    #: Keep one draw in this many.
    thin: int = 1
    #: A fixed step, for a density that is known to be near a standard normal.
    step_size: float | None = None

    def more_careful(self, trace: Trace) -> Self:
        """For another run. Few samples give a posterior with several arms, and a short warm-up
        adapts to just one of them.
        """
        accept, thin = self.target_accept, self.thin
        if diverged := trace.diagnostics["divergences"] > 0:
            accept = 1 - (1 - accept) / 4
        shortfall = wanted_ess(self.chains * self.draws) / trace.diagnostics["min_ess_bulk"]
        if shortfall > 1 or not diverged:
            thin = min(math.ceil(thin * np.clip(2 * shortfall, 2, 6)), _MAX_THIN)
        return replace(self, target_accept=accept, thin=thin, tune=max(self.tune, 800))

    def steps_per_draw(self, last: Self, trace: Trace) -> float:
        """The leapfrog steps to expect for each kept draw, from those of the last run."""
        smaller = ((1 - last.target_accept) / (1 - self.target_accept)) ** 0.3
        return self.thin * smaller * float(trace.statistics["n_steps"].mean())


def run_chains(
    density: LogDensity, starts: Floats, settings: Settings, rng: np.random.Generator
) -> tuple[Floats, dict[str, Any]]:
    """Draws, as (chain, draw, parameter), and their statistics. Each chain picks its start."""
    size, draws = starts.shape[1], settings.draws * settings.thin
    model = from_pyfunc(
        size,
        lambda: density,
        lambda *_: partial(dict.fromkeys, ["z"]),
        [np.dtype(float)],
        [(size,)],
        ["z"],
        make_initial_point_fn=lambda seed: starts[seed % len(starts)].copy(),
    )
    adaptation: dict[str, Any] = {"adaptation": "low_rank"}
    if settings.step_size is not None:
        adaptation = {"adaptation": "diag", "step_size_adapt_method": str(settings.step_size)}
    with progress(None, "Sampling", settings.chains * (settings.tune + draws)) as bar:
        running = nutpie.sample(
            model,
            draws=draws,
            tune=settings.tune,
            chains=settings.chains,
            cores=1,  # the density holds the GIL
            seed=int(rng.integers(2**63)),
            target_accept=settings.target_accept,
            **adaptation,
            save_warmup=False,
            progress_bar=False,
            progress_callback=lambda chains: bar.update(
                sum(c.finished_draws for c in chains) - bar.n
            ),
            blocking=False,  # the blocking call would return half a trace after Ctrl-C
        )
        try:
            tree = running.wait()
        except BaseException:
            running.cancel()
            raise
    named = {ours: tree["sample_stats"][theirs].values for theirs, ours in _STATISTICS.items()}
    # A divergence counts even if its draw is thinned away.
    diverging = named["diverging"].reshape(settings.chains, settings.draws, -1).any(axis=2)
    thinned = {name: values[:, :: settings.thin] for name, values in named.items()}
    return tree["posterior"]["z"].values[:, :: settings.thin], thinned | {"diverging": diverging}


def trace_of(density: PriorDensity, z: Floats, statistics: dict[str, Any]) -> Trace:
    theta = density.theta(z)[0]
    likelihood = statistics["lp"] - density.log_density_of_z(z).sum(axis=-1)
    statistics = statistics | {"log_marginal_likelihood": likelihood}
    return Trace(theta, "nuts", statistics, density.log_density(theta))


class Effort:
    """A limit on the leapfrog steps of all runs together, for each draw that is kept.

    A posterior that needs more has separate modes, between which longer runs would not help.
    """

    def __init__(self, settings: Settings, limit: float) -> None:
        self.settings, self._left = settings, limit

    def spend(self, trace: Trace) -> None:
        self._left -= self.settings.thin * float(trace.statistics["n_steps"].mean())

    @property
    def exhausted(self) -> bool:
        return self._left < 0

    def try_harder(self, trace: Trace) -> bool:
        """Whether a run with these diagnostics is to be made again, with the new ``settings``."""
        if not trace.faults or self.settings.draws < 100:
            return False
        last, careful = self.settings, self.settings.more_careful(trace)
        affordable = int(careful.thin * self._left / careful.steps_per_draw(last, trace))
        careful = replace(careful, thin=min(careful.thin, affordable))
        same = (careful.thin, careful.target_accept) == (last.thin, last.target_accept)
        if same or careful.thin < last.thin:
            return False
        self.settings = careful
        return True
