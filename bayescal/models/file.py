"""The model file: the fit's ArviZ groups, its options, its predictor and its calibration data."""

from importlib import import_module
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bayescal.core import records
from bayescal.core.files import FORMAT_VERSION, PathLike, reading_saved, require_format, write_bytes
from bayescal.core.threads import warning_filters_kept
from bayescal.preprocessing import STEPS
from bayescal.storage import netcdf

_PARTS = ["predictor", "calibration", "options"]
_SPECTRA = "constant_data/spectra"
#: The modules that declare tags. They are imported in turn until a tag is found, so those that
#: import little come first. A file never chooses what is imported.
PROVIDERS = (
    *("models.exported", "models.anchored", "models.linear.regression"),
    *("preprocessing.operations", "preprocessing.banded", "models.auto.ensemble"),
    *("routine.adapting.regression", "routine.transferring.maps"),
    *(f"preprocessing.{module}" for module in STEPS),
    *("models.linear.estimators", "models.gpr", "models.lssvm", "models.auto.estimator"),
    *("models.custom", "routine.updating"),
)


def save_model(model: Any, path: PathLike) -> None:
    tree, _ = model.idata_.copy(), model.domain_  # which settle the fingerprint and the limits
    record = dict(records.to_record(model))
    options = {"tag", *(model.get_params(deep=False) if hasattr(model, "fit") else ())}
    parts = {
        "predictor": record.pop("predictor"),
        "calibration": {k: v for k, v in record.items() if k not in options} | {"tag": "fit"},
        "options": {k: v for k, v in record.items() if k in options},
    }
    elsewhere = {_SPECTRA: model.samples_.spectra} if model.holds_samples else {}
    # HDF5 then notices damage to the draws, which the parts' own checksums do not cover.
    encoding = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.ndim and variable.size and variable.dtype.kind == "f"
        }
        for node in tree.subtree
    }
    for name, group in netcdf.pack(parts, elsewhere).items():
        tree[name] = group
    tree.attrs = {**tree.attrs, "bayescal_format": FORMAT_VERSION}
    write_bytes(path, tree.to_netcdf(engine="h5netcdf", encoding=encoding))


@warning_filters_kept
def load(path: PathLike, *, build: Any = None) -> Any:
    """Read a model that ``save`` wrote. It runs no code from the file.

    A ``CustomGP`` needs the ``build`` that it was fitted with. No other model imports PyMC.

    Examples
    --------
    >>> import bayescal as bc
    >>> data = bc.datasets.simulate(60, 30)
    >>> bc.PLSR(random_state=0).fit(data.spectra, "nitrogen").save("nitrogen.nc")
    >>> bc.load("nitrogen.nc").predict(data.spectra[:3]).shape
    (3,)
    """
    path = Path(path).expanduser()
    model = load_state(path, build)
    with reading_saved(path, "model"):
        tree = netcdf.read_tree(path, without=["model", *_PARTS])
    del tree.attrs["bayescal_format"]
    model.idata_ = tree
    return model


def load_state(path: Path, build: Any = None) -> Any:
    """The model without its stored ArviZ groups, which take most of the time to read."""
    with reading_saved(path, "model"), h5py.File(path) as file:
        version = np.asarray(file.attrs.get("bayescal_format")).item()
    require_format(path, "model", version)
    with reading_saved(path, "model"), h5py.File(path) as file:
        if version == 1:
            from bayescal.storage import format1

            record = format1.read(file)
        else:
            parts = netcdf.unpack(file, _PARTS)
            record = parts["calibration"] | parts["options"] | {"predictor": parts["predictor"]}
        classes: dict[str, type] = {}
        model = records.from_record(record, lambda tag: classes.setdefault(tag, _class_of(tag)))
    if "custom_imprint" in classes:
        from bayescal.models.custom.restoring import restore

        restore(model, build, path)
    return model


def _class_of(tag: str) -> type:
    for provider in PROVIDERS:
        if tag in records.schema():
            break
        import_module(f"bayescal.{provider}")
    return records.schema()[tag]
