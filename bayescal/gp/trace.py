"""The hyperparameters that a fit found, and whether they can be trusted."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayescal.core.records import stored
from bayescal.core.spectra import Floats

_MAX_RHAT = 1.01
_WANTED_ESS = 1000


@stored("trace", "theta inference statistics log_prior diagnostics faults")
@dataclass(frozen=True, eq=False)
class Trace:
    #: (chain, draw, parameter). A point estimate is one chain of one draw.
    theta: Floats
    inference: str
    statistics: dict[str, Any] = field(default_factory=dict)
    log_prior: Floats | None = None
    diagnostics: dict[str, float] = field(default_factory=dict)
    #: Why the fit has not converged; empty if it has.
    faults: tuple[str, ...] = ()

    @property
    def points(self) -> Floats:
        return self.theta.reshape(-1, self.theta.shape[-1])


def wanted_ess(n_draws: int) -> float:
    return min(_WANTED_ESS, max(n_draws / 4, 100))


def diagnose(
    trace: Trace, likelihood_error: float = 0.0, allowed: float = 0.0, *, logs: bool = True
) -> Trace:
    """With ``logs``, it judges the exponentials of ``theta``, which are what a user sees."""
    from arviz_stats.base import array_stats

    chains, draws, _ = trace.theta.shape
    by_parameter = np.moveaxis(np.exp(trace.theta) if logs else trace.theta, -1, 0)
    # ArviZ wants two chains, so a single one is compared with its own second half.
    halves = by_parameter[..., : draws // 2 * 2].reshape(len(by_parameter), 2 * chains, -1)
    rhat = float(np.max(array_stats.rhat(by_parameter if chains > 1 else halves)))
    ess = float(np.min(array_stats.ess(by_parameter, method="bulk")))
    divergences = int(trace.statistics["diverging"].sum())
    wanted = wanted_ess(chains * draws)
    checks = [
        (rhat <= _MAX_RHAT, f"R-hat is {rhat:.3f}, above {_MAX_RHAT}"),
        (ess >= wanted, f"the effective sample size is {ess:.0f}, below {wanted:.0f}"),
        (divergences == 0, f"{divergences} transition(s) diverged"),
        (likelihood_error <= allowed, f"the fast log likelihood is off by {likelihood_error:.2g}"),
    ]
    diagnostics = {
        "max_rhat": rhat,
        "min_ess_bulk": ess,
        "divergences": divergences,
        "likelihood_error": likelihood_error,
    }
    faults = tuple(text for passed, text in checks if not passed)
    return replace(trace, diagnostics=diagnostics, faults=faults)
