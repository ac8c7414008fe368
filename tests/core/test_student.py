import numpy as np
import pytest
from scipy import stats

from bayescal.core.student import quantile


@pytest.mark.parametrize("df", [1.0, 2.5, 4.0, 7.3, 60.0, 3000.0, 1e6, np.inf])
def test_quantiles_agree_with_scipy(df):
    probabilities = [1e-9, 2e-5, 0.005, 0.025, 0.3, 0.5, 0.9, 0.975, 0.99998]
    found = [quantile(df, probability) for probability in probabilities]
    np.testing.assert_allclose(found, stats.t.ppf(probabilities, df), rtol=1e-8, atol=1e-14)
