"""Sample the parameters by NUTS, on the quickest form of the likelihood that the model allows."""

from __future__ import annotations

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.fast.sampling import sample_on_table
from bayescal.gp.fast.separable import Separable, is_separable
from bayescal.gp.process import GaussianProcess
from bayescal.gp.sampling.chains import Settings
from bayescal.gp.sampling.compiled import prior_table
from bayescal.gp.search import find_mode_of_z
from bayescal.gp.trace import Trace


def sample(
    process: GaussianProcess, settings: Settings, rng: np.random.Generator, start: Floats | None
) -> Trace:
    mode = find_mode_of_z(process, 1e-2 if process.inducing is None else 0.3, start)
    model = Separable(process)
    # A table of four axes is slower than a stand-in.
    separable = is_separable(process) and not (model.grouped and model.uneven)
    sizes, axes = np.linalg.eigh(mode.information)
    spread = axes / np.sqrt(np.maximum(sizes, 0.1 if separable else 0.5))
    rough = mode.point + rng.standard_normal((500, len(sizes))) @ spread.T
    priors = prior_table(process.prior_density, mode.point)
    if separable:
        return sample_on_table(model, priors, rough, settings, rng)
    from bayescal.gp.sampling import general, target

    rough = np.vstack([mode.point, rough])
    return general.sample_on_stand_in(target.of_process(process), priors, rough, settings, rng)
