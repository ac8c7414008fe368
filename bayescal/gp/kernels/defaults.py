"""The kernel that a name stands for, and the terms that covariates get by default."""

from collections.abc import Mapping

import numpy as np

from bayescal.gp.kernels.base import Kernel
from bayescal.gp.kernels.offset import Offset
from bayescal.gp.kernels.stationary import RBF, Matern32, Matern52, Stationary

NAMED: dict[str, type[Stationary]] = {"rbf": RBF, "matern32": Matern32, "matern52": Matern52}


def with_covariates(kernel: Kernel, covariates: Mapping[str, np.ndarray]) -> Kernel:
    """``kernel`` with a part for each covariate that it does not use yet.

    The function may change smoothly with a number, and has an offset for each label.
    """
    used = kernel.covariates()
    numeric = {n: c.dtype.kind in "iuf" for n, c in covariates.items() if n not in used}
    for name in (name for name in numeric if numeric[name]):
        kernel *= RBF(on=name)
    for name in (name for name in numeric if not numeric[name]):
        kernel += Offset(on=name)
    return kernel
