import numpy as np
import pytest
from scipy.signal import savgol_filter

import bayescal as bc


@pytest.mark.parametrize("n_channels", [20, 333])
@pytest.mark.parametrize(("window", "deriv"), [(3, 0), (5, 1), (15, 2)])
def test_one_spectrum_is_filtered_as_a_batch_is(n_channels, window, deriv):
    spectra = np.random.default_rng(0).normal(size=(2, n_channels))
    step = bc.SavitzkyGolay(window, 2, deriv).fit(spectra)
    wanted = savgol_filter(spectra, window, 2, deriv)
    np.testing.assert_allclose(step.transform(spectra), wanted, atol=1e-9)
    np.testing.assert_allclose(step.transform(spectra[:1]), wanted[:1], atol=1e-9)
