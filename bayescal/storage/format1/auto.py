"""AutoGPR of format 1: members by NUTS, with the same weights for every spectrum."""

import numpy as np

from bayescal.core.records import Record
from bayescal.storage.format1 import common
from bayescal.storage.format1.common import retagged

_NOISE_FLOOR = 1e-13


def _autogpr(old: Record) -> Record:
    laboratory = common.on_response_scale(old["samples_"])[1]
    regression = {
        "tag": "ensemble",
        "members": [_member(*named) for named in common.as_dict(old["members_"]).items()],
        "pool": {"tag": "ensemble_pool", "weights": old["weights_"]},
        "spread": old["spread_"],
        "laboratory_variance": 0.0 if laboratory is None else float(laboratory.mean()),
    }
    variance = old["out_of_fold_"]["scale"][:, 0] ** 2
    return {
        "tag": "autogpr",
        **common.options(old),
        **common.model(old, common.predictor(old, regression)),
        "members": old["members_"],
        "set_aside": old["set_aside_"],
        # What was set aside is not among the samples of such a file.
        "sound": np.ones(len(variance), dtype=bool),
        "out_of_fold_variance": variance,
    }


def _member(name: str, gpr: Record) -> Record:
    posterior = gpr["predictor"]["regression"]
    signal, noise = np.exp(posterior["theta"][posterior["rows"], 1:3].T)
    return {
        "tag": "ensemble_member",
        "name": name,
        "metric": gpr["steps"]["steps"][0]["metric"],
        "posterior": posterior,
        "noise_variance": float(posterior["weights"] @ (noise**2 + _NOISE_FLOOR * signal**2)),
    }


def _learned_metric(old: Record) -> Record:
    step = retagged("learned_metric")(old)
    views, blocks = step.pop("views"), step.pop("blocks")
    projections = [
        _projection(name, len(view["channels"]), own)
        for name, view in common.as_dict(views).items()
        if (own := [block for block in blocks if block["view"] == name])
    ]
    metric = {"views": views, "projections": projections, "rotation": step.pop("rotation")}
    return step | {"metric": {"tag": "metric", **metric}}


def _projection(view: str, n_columns: int, blocks: list[Record]) -> Record:
    """Each block was a matrix of its own, on a run of the view's columns."""
    shapes = np.array([block["matrix"].shape for block in blocks])
    centre, matrices = np.zeros(n_columns), np.zeros((len(blocks), *shapes.max(axis=0)))
    columns = np.zeros(matrices.shape[:2], dtype=np.intp)
    for number, (block, (width, components)) in enumerate(zip(blocks, shapes, strict=True)):
        own = block["start"] + np.arange(width)
        centre[own], columns[number, :width] = block["centre"], own
        matrices[number, :width, :components] = block["matrix"]
    kept = np.flatnonzero(np.arange(matrices.shape[2]) < shapes[:, 1:])
    arrays = {"centre": centre, "columns": columns, "matrices": matrices, "kept": kept}
    return {"tag": "metric_projection", "view": view, **arrays}


CONVERTERS = {
    "AutoGPR": _autogpr,
    "Block": dict,
    "LearnedMetric": _learned_metric,
    "Spread": retagged("spread"),
    "View": retagged("view"),
}
