import numpy as np
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import bayescal as bc

DATA = bc.datasets.simulate(30, 50)
SPECTRA = DATA.spectra
X, WAVELENGTH = SPECTRA.values, SPECTRA.wavelength.values
STEPS = [
    bc.SNV(),
    bc.SavitzkyGolay(7, 2, 1, breaks=[1300]),
    bc.MSC(),
    bc.MSC(reference=SPECTRA.mean("sample_id")),
    bc.EMSC(interferents=np.sin(WAVELENGTH / 9)),
    bc.Detrend(),
    bc.SelectRange(1000, 1600, exclude=[(1380, 1450)]),
    bc.Resample(step=20),
    bc.Resample(SPECTRA.wavelength[3:30:2] + 1),
]


def test_snv_divides_by_n_minus_one():
    expected = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, ddof=1, keepdims=True)
    np.testing.assert_allclose(bc.SNV().fit_transform(X), expected, atol=1e-12)


@pytest.mark.parametrize("order", range(4))
def test_detrending_leaves_the_residuals_of_a_polynomial_in_wavelength(order):
    uneven = SPECTRA.assign_coords(wavelength=1e7 / WAVELENGTH)
    axis = uneven.wavelength.values
    expected = [x - np.polynomial.Polynomial.fit(axis, x, order)(axis) for x in X]
    np.testing.assert_allclose(bc.Detrend(order).fit_transform(uneven), expected, atol=1e-12)


def test_msc_regresses_new_spectra_on_the_fitted_mean():
    lines = [np.polyfit(X[:20].mean(axis=0), x, 1) for x in X[20:]]
    expected = [(x - offset) / slope for x, (slope, offset) in zip(X[20:], lines, strict=True)]
    np.testing.assert_allclose(bc.MSC().fit(X[:20]).transform(X[20:]), expected, atol=1e-12)


def test_emsc_equals_its_least_squares_definition():
    water = np.exp(-(((WAVELENGTH - 1440) / 30) ** 2))
    design = np.column_stack([X.mean(axis=0), np.vander(WAVELENGTH / 1000, 3), water])
    fitted = np.linalg.lstsq(design, X.T)[0]
    expected = (X.T - design[:, 1:] @ fitted[1:]) / fitted[0]
    found = bc.EMSC(interferents=water).fit_transform(SPECTRA)
    np.testing.assert_allclose(found, expected.T, atol=1e-9)


@pytest.mark.parametrize("step", [bc.SNV(), bc.MSC(), bc.EMSC()], ids=repr)
def test_scatter_corrections_ignore_offset_and_gain_and_survive_a_flat_spectrum(step):
    rng = np.random.default_rng(0)
    scattered = X * 10 ** rng.uniform(-4, 4, (30, 1)) + rng.normal(size=(30, 1))
    np.testing.assert_allclose(step.fit(X).transform(scattered), step.transform(X), atol=1e-8)
    np.testing.assert_array_equal(step.transform(np.full((2, 50), [[0.0], [0.7]])), 0)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_range_includes_its_ends(direction):
    spectra = SPECTRA.assign_coords(wavelength=np.arange(1000.0, 1500, 10))[:, ::direction]
    found = bc.SelectRange(1100, 1150, exclude=[(1120, 1130)]).fit_transform(spectra)
    xr.testing.assert_equal(found, spectra.sel(wavelength=[1100, 1110, 1140, 1150][::direction]))
    np.testing.assert_array_equal(bc.SelectRange(high=2).fit_transform(X), X[:, :3])


@pytest.mark.parametrize("direction", [1, -1])
def test_resampling_equals_linear_interpolation(direction):
    wanted = np.r_[950, np.random.default_rng(0).uniform(950, 1650, 70), 1650]
    found = bc.Resample(wanted).fit_transform(SPECTRA[:, ::direction])
    np.testing.assert_allclose(found, [np.interp(wanted, WAVELENGTH, x) for x in X], atol=1e-12)
    np.testing.assert_array_equal(found.wavelength, wanted)


def test_resampling_converts_to_wavenumbers():
    found = bc.Resample(step=100, units="cm-1").fit_transform(SPECTRA)
    wanted = np.arange(6100, 10600, 100)
    assert found.wavelength.units == "cm-1"
    np.testing.assert_array_equal(found.wavelength, wanted)
    np.testing.assert_allclose(found[0], np.interp(wanted, 1e7 / WAVELENGTH[::-1], X[0, ::-1]))


def test_resampling_invents_nothing_in_a_gap():
    with_gap = SPECTRA.drop_isel(wavelength=range(20, 30))
    kept = bc.Resample(step=10).fit_transform(with_gap).wavelength
    assert not ((kept > WAVELENGTH[19]) & (kept < WAVELENGTH[30])).any()
    with pytest.raises(ValueError, match="1300: nothing was measured.*with a gap"):
        bc.Resample([1000, 1300]).fit(with_gap)


@pytest.mark.parametrize("quantity", ["reflectance", "transmittance"])
@pytest.mark.parametrize("white", [1, 100])
def test_absorbance_from_fractions_and_percentages(quantity, white):
    measured = (white * 10**-SPECTRA).assign_attrs(quantity=quantity)
    step = bc.Absorbance().fit(measured)
    xr.testing.assert_allclose(step.transform(measured), SPECTRA)
    assert step.transform(measured).quantity == "absorbance"
    # A dark sample in percent is not mistaken for a fraction.
    np.testing.assert_allclose(step.transform(measured.values[:1] / 1000), X[:1] + 3)


@pytest.mark.parametrize(
    ("step", "spectra", "message"),
    [
        (bc.Absorbance(), SPECTRA, "these spectra are absorbance"),
        (bc.Absorbance(), 1e4 * X, "raw counts"),
        (bc.Absorbance(), X - X[0, 0], "above zero, but spectrum 1"),
        (bc.SelectRange(4000, 9000), SPECTRA, "runs from 950 to 1650 nm"),
        (bc.Resample([900, 1000]), SPECTRA, "Cannot resample to 900"),
        (bc.Resample(), SPECTRA, "either a list of wavelengths"),
        (bc.MSC(), X - X.mean(axis=0), "nothing but baseline"),
        (bc.MSC(reference=X[0, :9]), X, "9 features"),
        (bc.Detrend(-1), X, "order is -1"),
        (bc.SNV(), X[:, :1], "at least 2 channels"),
        (bc.SNV(), np.where(X[2, 4] == X, np.nan, X), "NaN: first in sample '2'"),
    ],
)
def test_unsuitable_spectra_and_options_are_refused(step, spectra, message):
    with pytest.raises(ValueError, match=message):
        step.fit(spectra)


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_steps_keep_labels_and_leave_their_input_alone(step):
    spectra = SPECTRA.copy()
    step = clone(step).fit(spectra)
    found = step.transform(spectra)
    xr.testing.assert_identical(spectra, SPECTRA)
    xr.testing.assert_identical(found.nitrogen, SPECTRA.nitrogen)
    assert found.wavelength.units == "nm"
    for same in (spectra[:, ::-1], spectra.T):
        xr.testing.assert_allclose(step.transform(same), found, atol=1e-12)
    np.testing.assert_allclose(step.transform(spectra[7]), found[7], atol=1e-12)
    frame = step.transform(spectra.to_pandas()[::-1])
    np.testing.assert_allclose(frame.loc[found.sample_id, found.wavelength], found, atol=1e-12)
    assert "\n" not in repr(step)


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_a_model_with_any_step_saves_and_loads(step, tmp_path):
    model = bc.PLSR(preprocess=[step], random_state=0).fit(SPECTRA, "nitrogen")
    model.save(tmp_path / "model.nc")
    loaded = bc.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict(SPECTRA), model.predict(SPECTRA))
    np.testing.assert_allclose(clone(loaded).fit(SPECTRA, "nitrogen").coef_, model.coef_)


def test_steps_in_a_model_equal_steps_in_a_pipeline():
    measured = (100 * 10**-SPECTRA).assign_attrs(quantity="reflectance")
    steps = [bc.SelectRange(1000), bc.Absorbance(), bc.EMSC(), bc.SavitzkyGolay(5, 2, 1)]
    inside = bc.PLSR(n_components=4, preprocess=steps).fit(measured, DATA.nitrogen)
    outside = make_pipeline(*steps, bc.PLSR(n_components=4)).fit(measured, DATA.nitrogen)
    np.testing.assert_allclose(inside.predict(measured), outside.predict(measured))


def test_scikit_learn_can_ask_for_frames():
    found = bc.SelectRange(1, 3).set_output(transform="pandas").fit_transform(X)
    assert list(found.columns) == ["1.0", "2.0", "3.0"]


@pytest.mark.parametrize("preprocess", [[bc.SNV], "snv", [bc.SNV(), None]])
def test_what_is_not_a_step_is_refused(preprocess):
    with pytest.raises(ValueError, match="not a step"):
        bc.PLSR(preprocess=preprocess).fit(SPECTRA, "nitrogen")
