import numpy as np
import pytest

import bayescal as bc
from bayescal.models.auto import fitting

QUICK = {"inference": "map", "random_state": 0}


def censored(shape, n=80, seed=0):
    """Spectra, the true references, and those as reported with the lowest third below a limit."""
    rng = np.random.default_rng(seed)
    level = rng.uniform(0, 1, n)
    X = np.column_stack([level, rng.normal(0, 0.3, (n, 2))]) @ np.cos(
        np.outer([1, 2, 3], range(20))
    )
    y = shape(level + rng.normal(0, 0.03, n))
    limit = shape(1 / 3)
    return X + rng.normal(0, 0.01, X.shape), y, [f"<{limit}" if v < limit else v for v in y]


@pytest.mark.parametrize(
    "make", [lambda **o: bc.GPR(**QUICK, **o), bc.AutoGPR], ids=["GPR", "auto"]
)
def test_limits_near_zero_are_not_estimated_below_it(make, monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "DESIGNS", fitting.DESIGNS[:1])
    (X, _, reported), (new, truth, _) = censored(np.square), censored(np.square, 200, 1)
    model = make().set_params(random_state=0).fit(X, reported)
    plain = make(response="identity").set_params(random_state=0).fit(X, reported)
    assert plain.predict(new).min() < 0 <= model.predict(new).min()
    errors = [np.std((m.predict(new) - truth)[truth < 1 / 9]) for m in (model, plain)]
    assert errors[0] < 0.7 * errors[1] and "square-root scale" in str(model)
    model.save(tmp_path / "model.nc")
    np.testing.assert_allclose(bc.load(tmp_path / "model.nc").predict(new), model.predict(new))


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        (lambda x: x + 5, {}),
        (lambda x: x**2 - 0.2, {}),
        (np.square, {"priors": {"noise_sd": bc.Prior("HalfNormal", sigma=0.1)}}),
    ],
    ids=["far from zero", "negative", "own priors"],
)
def test_the_identity_stays(shape, options):
    X, _, reported = censored(shape)
    assert bc.GPR(**QUICK, **options).fit(X, reported).samples_.response == "identity"
