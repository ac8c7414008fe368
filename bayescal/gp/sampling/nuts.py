"""Sample the parameters by NUTS, on the quickest form of the likelihood that the model allows."""

import numpy as np

from bayescal.core.spectra import Floats
from bayescal.gp.fast.sampling import sample_on_table
from bayescal.gp.fast.separable import Separable, suits_a_table
from bayescal.gp.process import GaussianProcess
from bayescal.gp.sampling.arms import other_arms, rough_draws
from bayescal.gp.sampling.chains import Settings
from bayescal.gp.sampling.compiled import prior_table
from bayescal.gp.search import find_mode_of_z
from bayescal.gp.trace import Trace


def sample(
    process: GaussianProcess, settings: Settings, rng: np.random.Generator, start: Floats | None
) -> Trace:
    mode = find_mode_of_z(process, 1e-2 if process.inducing is None else 0.3, start)
    priors = prior_table(process.prior_density, mode.point)
    if suits_a_table(process):
        rough = rough_draws([mode], 0.1, rng)[1:]
        trace = sample_on_table(Separable(process), priors, rough, settings, rng)
        # Under a prior with limits, the table has no way between a posterior's arms.
        if not trace.faults or process.prior_density.unlimited:
            return trace
    # The table needs none of their compiled code.
    from bayescal.gp.sampling import general, target

    rough = rough_draws([mode, *other_arms(process, mode)], 0.5, rng)
    return general.sample_on_stand_in(target.of_process(process), priors, rough, settings, rng)
