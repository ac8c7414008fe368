"""The whole model in a few lines, for ``print``."""

from collections.abc import Mapping

import numpy as np

from bayescal.core.spectra import listing
from bayescal.gp.covariance import Parameters
from bayescal.gp.kernels import Kernel
from bayescal.gp.noise import Noise
from bayescal.gp.priors import Prior, ScaledPrior
from bayescal.gp.process import GaussianProcess
from bayescal.gp.trace import Trace


def formula(kernel: Kernel, noise: Noise, level: str, grouped: bool) -> list[str]:
    parameters = Parameters(kernel)

    def factor(index: int) -> str:
        basic, names = parameters.factors[index].kernel, parameters.factors[index].names
        on = "{:g} to {:g}".format(*basic.on) if isinstance(basic.on, tuple) else basic.on
        own = f"; {', '.join(names.values())}" if names else ""
        return f"{type(basic).__name__}({on or 'spectrum'}{own})"

    terms = [" × ".join([f"{s}²", *map(factor, term)]) for s, term in parameters.terms.items()]
    unknown = (
        "Normal(0, noise_sd)" if noise.df == np.inf else f"StudentT({noise.df:g}, 0, noise_sd)"
    )
    parts = ["level", "f", *["group offset"] * grouped, "noise"]
    parts += ["laboratory error"] * (noise.laboratory is not None)
    lines = [
        f"Model: reference = {' + '.join(parts)}",
        f"  level {level}",
        f"  f ~ GP with covariance {terms[0]}",
        *(f"      + {term}" for term in terms[1:]),
        *["  group offset ~ Normal(0, group_sd)"] * grouped,
        f"  noise ~ {unknown}",
    ]
    if noise.censoring is not None:
        below, above = ((noise.censoring == side).sum() for side in (-1, 1))
        lines.append(
            f"  {below} references are only known to be below a limit, and {above} above one"
        )
    return lines


def prior_lines(priors: Mapping[str, Prior | ScaledPrior]) -> list[str]:
    return [f"  {name} ~ {prior}" for name, prior in priors.items()]


def convergence(trace: Trace, noise: Noise | None = None) -> str:
    if trace.faults:
        remedy = "Raise draws, tune or target_accept, or narrow the priors."
        if trace.inference != "nuts":
            remedy = "Try inference='nuts'."
        elif noise is not None and noise.df == np.inf:
            remedy += " If a reference may be grossly wrong, correct it or use noise='student_t'."
        faults = "; ".join(trace.faults)
        return f"The fit did not converge: {faults}. Do not rely on its intervals. {remedy}"
    if not trace.diagnostics:
        return "Converged."
    rhat, ess = trace.diagnostics["max_rhat"], trace.diagnostics["min_ess_bulk"]
    return f"Converged: R-hat at most {rhat:.3f}, bulk ESS at least {ess:.0f}, no divergences."


def fitted_lines(process: GaussianProcess, trace: Trace) -> list[str]:
    level = f"= {process.offset:.4g}, the mean reference"
    if process.level_sd:
        level = f"~ Normal({process.offset:.4g}, {process.level_sd:.3g}), integrated out"
    lines = formula(process.kernel, process.noise, level, process.groups is not None)
    if process.groups is not None:
        lines.append(f"  Groups: {listing(process.group_levels, 8)}")
    form, method = "exact", trace.inference
    if process.inducing is not None:
        form = f"sparse, {len(process.inducing)} inducing points"
    if method == "nuts":
        method = "NUTS, {} × {} draws".format(*trace.theta.shape[:2])
    lines.append(f"Inference: {method} ({form}). {convergence(trace, process.noise)}")
    width = max(13, *map(len, process.layout))
    for name, median in process.values(np.median(trace.points, axis=0)).items():
        value = ", ".join(f"{v:.3g}" for v in np.atleast_1d(median))
        prior = f"  prior {process.priors[name]}" if trace.inference in ("nuts", "map") else ""
        lines.append(f"  {name:<{width}} {value:<9}{prior}".rstrip())
    return lines
