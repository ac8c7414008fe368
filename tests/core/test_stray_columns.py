import numpy as np
import pytest

import bayescal as bc

DATA = bc.datasets.simulate(40, 20)
SPECTRA, Y = DATA.spectra.values, DATA.nitrogen.values


@pytest.mark.parametrize("header", ["{:g}", "X{:.1f}", "{:.0f} nm"])
@pytest.mark.parametrize("column", [Y, np.arange(40) % 3, ["wheat", "rye"] * 20])
def test_a_tables_other_columns_are_not_taken_for_channels(header, column):
    channels = DATA.spectra.to_pandas().rename(columns=header.format)
    table, model = channels.assign(extra=column), bc.PLSR(n_components=2).fit(channels, Y)
    for use in (lambda: bc.PLSR().fit(table, Y), lambda: model.predictive(table)):
        with pytest.raises(ValueError, match="extra"):
            use()


def test_a_column_that_is_a_covariate_is_no_stray():
    table = DATA.spectra.to_pandas().assign(product=["wheat", "rye"] * 20)
    model = bc.GPR(covariates=["product"], inference="map").fit(table, Y)
    assert model.predictor_.axis.size == 20


@pytest.mark.parametrize(
    ("column", "message"), [(Y, "references themselves"), (np.arange(1, 41), "counts the rows")]
)
def test_an_array_of_a_whole_table_is_refused(column, message):
    with pytest.raises(ValueError, match=f"Column 1 of the spectra.*{message}"):
        bc.PLSR().fit(np.column_stack([column, SPECTRA]), Y)


@pytest.mark.parametrize(
    ("axis", "remedy"),
    [(lambda nm: 1e7 / nm, "cm-1"), (lambda nm: nm + 3, "transfer"), (lambda nm: nm / 2, "whole")],
)
def test_missing_channels_get_the_remedy_that_fits(axis, remedy):
    model = bc.PLSR(n_components=2).fit(DATA.spectra, Y)
    with pytest.raises(ValueError, match=remedy):
        model.predict(DATA.spectra.assign_coords(wavelength=axis(DATA.wavelength.values)))
