import pytest

import bayescal as bc


@pytest.fixture(scope="package")
def seeds():
    return bc.datasets.simulate(160, 40, random_state=3)


@pytest.fixture(scope="package")
def sets(seeds):
    return bc.split(seeds, 80, random_state=0)


@pytest.fixture(scope="package")
def fitted(sets):
    models = {
        "PLSR": bc.PLSR(random_state=0),
        "GPR": bc.GPR(preprocess=[bc.SNV()], inference="evidence", random_state=0),
    }
    return {name: model.fit(sets[0].spectra, "nitrogen") for name, model in models.items()}
