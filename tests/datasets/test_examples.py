import numpy as np
import xarray as xr
from sklearn.cross_decomposition import PLSRegression
from sklearn.kernel_ridge import KernelRidge

import bayescal as bc


def test_tecator_has_its_published_split_and_its_permission_note():
    data = bc.datasets.load_tecator()
    assert data.spectra.shape == (215, 100)
    assert [int((data.set == name).sum()) for name in "CMT"] == [129, 43, 43]
    assert (data.spectra[0, 0], data.fat[0]) == (2.61776, 22.5)
    assert "as long as this permission note is attached" in data.attrs["credit"]


def test_simulation_is_seeded():
    data = bc.datasets.simulate()
    assert data.spectra.shape == (1240, 239)
    xr.testing.assert_identical(data, bc.datasets.simulate())
    assert not np.allclose(data.nitrogen, bc.datasets.simulate(random_state=1).nitrogen)


def test_every_seed_is_one_material_with_a_non_linear_response():
    train, test = (bc.datasets.simulate(400, random_state=seed) for seed in (1, 2))
    X, new = (np.asarray(bc.SNV().fit_transform(data.spectra.values)) for data in (train, test))

    def error(model):
        estimate = model.fit(X, train.nitrogen.values - 3).predict(new) + 3
        return np.sqrt(np.mean((estimate - test.nitrogen.values) ** 2))

    linear = min(error(PLSRegression(k, scale=False)) for k in (6, 8, 10))
    assert error(KernelRidge(kernel="rbf", gamma=0.01, alpha=1e-4)) < 0.9 * linear < 0.1
