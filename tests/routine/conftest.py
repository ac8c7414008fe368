import numpy as np
import pytest

import bayescal as bc


@pytest.fixture(scope="session")
def seeds():
    """Makes simulated seeds, each with an id of its own."""

    def make(n, seed, channels=40):
        X = bc.datasets.simulate(n, channels, random_state=seed).spectra
        ids = np.array([f"s{seed}-{row}" for row in range(n)], dtype=object)
        return X.assign_coords(sample_id=ids, id=("sample_id", ids))

    return make


@pytest.fixture(scope="session")
def rescan():
    """Measures spectra on an instrument with another axis, gain, baseline and noise."""

    def measure(X, seed=0):
        axis = X.wavelength.values
        moved = np.array([np.interp(axis + 4.0, axis, row) for row in X.values])
        noise = np.random.default_rng(seed).normal(0, 3e-4, X.shape)
        return X.copy(data=1.06 * moved + 0.03 * np.sin(axis / 90) + noise)

    return measure


@pytest.fixture(scope="session")
def calibration(seeds):
    return seeds(150, 0)


@pytest.fixture(scope="session")
def model(calibration):
    gpr = bc.GPR(preprocess=[bc.SNV()], inference="map", random_state=0)
    return gpr.fit(calibration, "nitrogen")


@pytest.fixture(scope="session")
def mixtures():
    """Makes linear mixtures whose references have a normal error of 0.2."""
    bands = np.exp(-0.5 * ((np.arange(20) - np.array([[5], [10], [14]])) / 3) ** 2)

    def make(n, rng):
        amounts = rng.normal(10, 1, (n, 3))
        X = amounts @ bands + rng.normal(0, 0.01, (n, 20))
        return X, amounts[:, 0] + rng.normal(0, 0.2, n)

    return make


@pytest.fixture(scope="session")
def linear(mixtures):
    return bc.PLSR(n_components=3, random_state=0).fit(*mixtures(2000, np.random.default_rng(0)))
