"""The GP of format 1."""

from bayescal.core.records import Record
from bayescal.storage.format1 import common
from bayescal.storage.format1.common import retagged


def _process(old: Record) -> Record:
    """Its level was the mean reference, plugged in."""
    samples, bands = old["samples_"], old["n_bands_"]
    y, laboratory = common.on_response_scale(samples)
    kernel = {"bands": bands if bands > 1 else None, "priors": common.as_mapping({})}
    return {
        "tag": "gp_process",
        "kernel": {"tag": f"kernel_{old['kernel_']}", **kernel},
        "features": common.pretreated(old),
        "y": y,
        "offset": float(y.mean()),
        "groups": samples["group_labels"],
        "noise": {"tag": "gp_noise", "laboratory": laboratory, "scale": samples["noise_scale"]},
        "inducing": old["inducing_"],
        "priors": old["priors_"],
    }


def _gpr(old: Record) -> Record:
    chains = len(old["trace_"]["theta"])
    regression = old["posterior_"] | {"process": _process(old), "chains": chains}
    fitted = common.model(old, common.predictor(old, regression))
    return {"tag": "gpr", **common.options(old), **fitted, "trace": old["trace_"]}


def _posterior(old: Record) -> Record:
    """The same weighted draws, on the same grid. The factorisations are made again when needed."""
    draws = {name: old[name] for name in ("theta", "rows", "weights")}
    if old["grid"] is None:
        return {"tag": "gp_draws", **draws}
    return {"tag": "gp_interpolated", "grid": old["grid"], **draws}


CONVERTERS = {
    "GPR": _gpr,
    "Posterior": _posterior,
    "Grid": retagged("gp_grid"),
    "Metric": dict,
    "Node": dict,
    "Prior": retagged("prior"),
    "Trace": retagged("trace"),
}
