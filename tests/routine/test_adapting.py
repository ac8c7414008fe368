import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure

import bayescal as bc
from bayescal.evaluation.metrics import rmsep
from bayescal.routine.adapting.expectation import Expectation
from bayescal.routine.adapting.moves import Move, candidate_moves


def measured(model, X):
    """RMSEP, coverage and the share flagged."""
    found, y = model.predictive(X), X.nitrogen.values
    inside = (found.lower.values <= y) & (y <= found.upper.values)
    return rmsep(found.estimate.values - y), inside.mean(), float(found.out_of_domain.mean())


@pytest.fixture(scope="module")
def new(seeds, rescan):
    return rescan(seeds(260, 5))


@pytest.fixture(scope="module")
def adapted(model, new):
    return bc.adapt(model, new[:10], "nitrogen", unlabeled=new[10:100])


def test_ten_references_mend_the_error_the_intervals_and_the_flags(model, adapted, new):
    before, after = measured(model, new[100:]), measured(adapted, new[100:])
    assert after[0] < 0.5 * before[0] and after[0] < 2 * model.rmsecv_
    others = [bc.adapt(model, new[row : row + 10], "nitrogen") for row in range(0, 100, 10)]
    assert 0.92 < np.mean([measured(other, new[100:])[1] for other in others]) < 0.98
    assert before[2] > 0.9 and after[2] < 0.12
    assert adapted.origin_.parent == model.fingerprint_
    assert bc.validate(adapted, new[100:], "nitrogen")["tests"]["passed"].sel(test="RMSEP")


def test_the_flags_are_for_the_new_conditions(adapted, new, seeds):
    spiked = new[100:].copy()
    spiked[:, 17] += 0.05
    for foreign in (spiked, seeds(60, 6)):
        assert adapted.predictive(foreign).out_of_domain.mean() > 0.95
        assert bc.check_batch(adapted, foreign).moved
    assert not bc.check_batch(adapted, new[100:]).moved


def test_faulty_unlabeled_spectra_do_not_become_ordinary(model, new):
    faulty = new[10:100].copy()
    faulty[:8, 17] += 0.3
    faulty[8] = faulty.values[8, ::-1].copy()
    adapted = bc.adapt(model, new[:10], "nitrogen", unlabeled=faulty)
    assert adapted.predictive(faulty[:9]).out_of_domain.all()
    assert measured(adapted, new[100:])[0] < 2 * model.rmsecv_


def test_it_costs_little_where_nothing_changed(model, seeds):
    X = seeds(300, 7)
    made = [bc.adapt(model, X[start : start + 10], "nitrogen") for start in range(0, 100, 10)]
    errors, coverage, _ = np.transpose([measured(each, X[100:]) for each in made])
    assert np.mean(errors) < 1.02 * measured(model, X[100:])[0] and coverage.mean() > 0.93
    surest = max(made, key=lambda each: float(each.summary_.unchanged))
    assert "Probably nothing has changed" in str(surest)
    levels = surest.idata_["posterior"]["level"]
    assert float((levels == 0).mean()) == pytest.approx(float(surest.summary_.unchanged), abs=0.04)


def test_a_bias_in_the_references_alone_is_found(model, seeds):
    X = seeds(110, 7)
    X = X.assign_coords(nitrogen=X.nitrogen + 3 * model.rmsecv_)
    found = bc.adapt(model, X[:10], "nitrogen")
    assert found.summary_.unchanged < 0.01 and measured(found, X[10:])[0] < 1.3 * model.rmsecv_


@pytest.mark.parametrize("step", [bc.adapt, bc.correct])
def test_limits_among_the_checks_leave_no_bias(linear, mixtures, step, tmp_path):
    X, y = mixtures(1040, np.random.default_rng(4))
    y += 1
    step(linear, X[:40], [value if value > 11 else "<11" for value in y[:40]]).save(
        tmp_path / "a.nc"
    )
    model = bc.load(tmp_path / "a.nc")
    found = model.predictive(X[40:])
    assert abs(np.mean(found.estimate.values - y[40:])) < 0.1 and not len(model.set_aside_)
    assert 0.9 < np.mean((found.lower < y[40:]) & (y[40:] < found.upper)) < 0.995
    assert model.rmsecv_ == pytest.approx(0.2, rel=0.35) and found.out_of_domain.mean() < 0.08
    assert "40 check samples" in str(model) and len(model.idata_["checks"].sample_id) == 40


def test_a_limit_that_cannot_be_true_is_set_aside(model, new):
    y = [*new.nitrogen.values[:9], "<0.1"]
    assert "s5-9 (<0.1, where" in str(bc.adapt(model, new[:10], y))


@pytest.mark.parametrize("step", [bc.adapt, bc.correct])
def test_calibration_samples_scanned_again_serve_and_do_not_flatter(seeds, step):
    old = seeds(30, 9)
    # Too many factors, so that it fits its own samples far better than it predicts others.
    model = bc.PLSR(n_components=22).fit(old, "nitrogen")
    found = step(model, old[:20] + 0.01, "nitrogen")
    fitted, left_out = (
        rmsep(estimate[:20] - old.nitrogen.values[:20])
        for estimate in (model.predict(old), model.out_of_fold_.moments()[0])
    )
    assert found.predictor_.n_samples == 20 and fitted < 0.4 * left_out
    assert found.rmsecv_ == pytest.approx(left_out, rel=0.25)


@pytest.mark.parametrize("step", [bc.adapt, bc.correct])
@pytest.mark.parametrize(("n", "slips"), [(5, {3: 10}), (10, {0: 0.1}), (12, {2: 10, 7: 10})])
def test_typos_are_named_and_move_nothing(model, new, step, n, slips):
    y = new.nitrogen.values[:n] * [slips.get(row, 1) for row in range(n)]
    found = step(model, new[:n], y)
    clean = (
        step(model, new[:n], np.where(np.isin(range(n), list(slips)), np.nan, y)) if n > 5 else None
    )
    assert found.set_aside_.tolist() == [f"s5-{row}" for row in slips]
    assert f"s5-{min(slips)} (" in str(found)
    assert measured(found, new[100:])[0] < (1.1 * measured(clean, new[100:])[0] if clean else 0.3)


def test_it_can_be_repeated_and_takes_a_corrected_value(model, adapted, new):
    typo = new.nitrogen.values[:6] * [1, 1, 10, 1, 1, 1]
    first = bc.adapt(model, new[:6], typo, unlabeled=new[10:100])
    again = bc.adapt(first, new[[2, 6, 7, 8, 9]], "nitrogen")
    assert len(first.set_aside_) == 1 and len(again.set_aside_) == 0
    assert len(again.samples_) == 10 and again.origin_.parent == first.fingerprint_
    np.testing.assert_allclose(again.predict(new[100:]), adapted.predict(new[100:]), atol=0.01)


def test_rows_without_a_reference_are_the_unlabeled_ones(model, adapted, new):
    y = np.where(np.arange(100) < 10, new.nitrogen[:100], np.nan)
    found = bc.adapt(model, new[:100], y)
    np.testing.assert_allclose(found.predict(new), adapted.predict(new))
    assert "Left out" not in str(found)


def test_it_saves_and_its_tree_serves_arviz(adapted, new, tmp_path):
    adapted.save(tmp_path / "adapted.nc")
    loaded = bc.load(tmp_path / "adapted.nc")
    xr.testing.assert_identical(loaded.predictive(new), adapted.predictive(new))
    assert str(loaded) == str(adapted) and str(adapted).encode("cp1252")
    tree = az.from_netcdf(tmp_path / "adapted.nc")
    table = az.summary(tree, round_to="none")
    assert table.r_hat.max() < 1.02 and table.ess_bulk.min() > 400
    assert az.loo(tree).elpd == pytest.approx(adapted.elpd().elpd, abs=2.5)
    lines = bc.plots.plot_adaptation(tree, ax=Figure().subplots()).lines
    assert rmsep(lines[-1].get_ydata()) == pytest.approx(adapted.rmsecv_)


def test_its_out_of_fold_errors_are_those_of_leaving_each_out(model, adapted, new):
    errors = [
        bc.adapt(
            model, new[np.r_[:row, row + 1 : 10]], "nitrogen", unlabeled=new[np.r_[row, 10:100]]
        )
        .predict(new[[row]])
        .item()
        - new.nitrogen.values[row]
        for row in range(10)
    ]
    assert rmsep(adapted.errors_.after.values - errors) < 0.35 * adapted.rmsecv_


def test_it_reports_a_known_bias_and_slope(linear, mixtures):
    X, y = mixtures(3040, np.random.default_rng(1))
    y = 10 + 0.7 * (y - 10) + 2
    found = bc.adapt(linear, X[:40], y[:40]).summary_
    assert found.slope == pytest.approx(0.7, abs=0.08)
    assert found.bias == pytest.approx(np.mean(linear.predict(X[:40]) - y[:40]), abs=0.05)
    assert found.error_after == pytest.approx(0.14, rel=0.3)
    assert found.error_at_best <= found.error_with_ten_more < found.error_after


def test_its_draws_share_the_deviation(adapted, new):
    rows = xr.concat([new[100:104], new[100:101]], "sample_id")
    draws = adapted.sample_posterior_predictive(rows)["predictions"]["y"].values[0]
    shared = adapted.predictor_.covariance(adapted.inputs_of(rows))[0]
    np.testing.assert_allclose(draws.std(axis=0), adapted.predictive(rows).sd, rtol=0.12)
    assert np.cov(draws.T)[0, 4] == pytest.approx(shared[0, 0], abs=0.1 * draws[:, 0].var())


def test_with_replicate_checks_the_error_is_that_of_one_scan(linear, mixtures):
    rng = np.random.default_rng(2)
    X, y = mixtures(2030, rng)
    band = np.exp(-0.5 * ((np.arange(20) - 5) / 3) ** 2)

    def scanned(rows):
        return rows + np.outer(rng.normal(0, 0.4, len(rows)), band)

    marks = np.repeat(np.arange(30), 6)
    for step in (bc.adapt, bc.correct):
        model = step(linear, scanned(X[marks]), y[marks] + 1, replicates=marks)
        found = model.predictive(scanned(X[30:]))
        assert 0.92 < np.mean((found.lower < y[30:] + 1) & (y[30:] + 1 < found.upper)) < 0.99
        assert model.rmsecv_ == pytest.approx(np.hypot(0.2, 0.4), rel=0.3)


def test_the_calibrations_groups_set_the_prior_of_the_level(mixtures):
    X, y = mixtures(240, np.random.default_rng(3))
    groups = np.arange(240) % 8
    offsets = np.resize([-1.0, 1.0], 8)[groups]
    alike, apart = (
        Expectation.of(bc.PLSR(n_components=3).fit(X, y + size * offsets, groups=groups))
        for size in (0, 1)
    )
    assert alike.level_sd < 0.12 and 0.9 < apart.level_sd < 1.3
    assert np.sqrt([alike.noise_variance, apart.noise_variance]) == pytest.approx(0.2, rel=0.25)


def test_without_references_it_needs_the_users_word(model, new, tmp_path):
    with pytest.raises(ValueError, match="cannot tell a bias.*same_population"):
        bc.adapt(model, unlabeled=new[:100])
    with pytest.raises(ValueError, match="Too few spectra: 8"):
        bc.adapt(model, unlabeled=new[:8], same_population=True)
    bc.adapt(model, unlabeled=new[:100], same_population=True).save(tmp_path / "moved.nc")
    moved = bc.load(tmp_path / "moved.nc")
    error, coverage, flagged = measured(moved, new[100:])
    assert error < 0.5 * measured(model, new[100:])[0] and coverage > 0.9 and flagged < 0.12
    assert "was not measured" in str(moved)
    assert len(bc.adapt(moved, new[:5], "nitrogen").samples_) == 5


def test_what_cannot_be_used_is_refused(model, new, calibration, tmp_path):
    with pytest.raises(ValueError, match="Too few samples: 2"):
        bc.adapt(model, new[:2], "nitrogen")
    with pytest.raises(ValueError, match="were in the calibration"):
        bc.adapt(model, calibration[:10], "nitrogen")
    with pytest.raises(ValueError, match="Only 2 of the 4 check samples have an exact reference"):
        bc.adapt(model, new[:4], [3.0, "<0.1", 3.2, ">4"])
    with pytest.raises(ValueError, match="spectra but no references"):
        bc.adapt(model, new)


def test_the_wrong_target_is_pointed_out(model, new):
    y = np.random.default_rng(0).normal(40, 5, 20)
    assert "no better than their mean" in str(bc.adapt(model, new[:20], y))


def test_references_are_paired_by_label(model, adapted, new):
    lab = pd.Series(new.nitrogen.values[:10], new.sample_id.values[:10]).sort_values()
    found = bc.adapt(model, new[:10], lab, unlabeled=new[10:100])
    np.testing.assert_allclose(found.predict(new), adapted.predict(new))


def test_the_moves_damp_a_new_direction_and_match_a_gain():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(30, 4)))[0].T
    old, clean = (rng.normal(size=(2000, 3)) * [3, 2, 1] @ basis[:3] for _ in range(2))
    disturbed = clean + 5 + np.outer(rng.normal(size=2000), basis[3])
    same, moved, damped, _ = moves = candidate_moves(old, disturbed)
    np.testing.assert_allclose(same(disturbed), disturbed)
    np.testing.assert_allclose(moved(disturbed).mean(axis=0), old.mean(axis=0), atol=1e-9)
    assert (damped(disturbed) @ basis[3]).std() < 0.2
    assert rmsep(((damped(disturbed) - clean) @ basis[:3].T).ravel()) < 0.12
    assert rmsep((candidate_moves(old, 4 * clean)[3](4 * clean) - clean).ravel()) < 0.05
    blend = Move.blend(moves, np.full(4, 0.25))
    np.testing.assert_allclose(blend(disturbed), np.mean([m(disturbed) for m in moves], axis=0))


def test_its_kernel_can_do_without_the_real_spectra(adapted, new):
    shape, features = adapted.regression_.shape, adapted.predictor_.features(new.values)
    hidden, n_checks = shape.anonymous(), len(adapted.samples_)
    places = shape.place(adapted.regression_.move(features))
    gaps = (hidden.project(places) - shape.project(places))[:, -n_checks:]
    assert rmsep(gaps @ adapted.regression_.coefficients[2:]) < 0.1 * adapted.rmsecv_
    assert np.abs(hidden.anchors[:, None] - shape.anchors).max(axis=2).min() > 1e-5


def test_covariates_and_censored_calibrations_are_carried_through(seeds):
    def warm(n, seed):
        X, heat = seeds(n, seed), np.random.default_rng(seed).normal(0, 1, n)
        return X.assign_coords(heat=("sample_id", heat), nitrogen=X.nitrogen + 0.5 * heat)

    def reported(X):
        return [value if value > 2.6 else "<2.6" for value in X.nitrogen.values]

    old, first, new = warm(70, 0), warm(20, 1), warm(60, 2) + 0.02
    model = bc.GPR(inference="map", covariates=["heat"]).fit(old, reported(old))
    updated = bc.update(model, new[:20], reported(new[:20]))
    limits = np.sum(old.nitrogen.values <= 2.6) + np.sum(new.nitrogen.values[:20] <= 2.6)
    assert np.count_nonzero(updated.samples_.censoring) == limits > 8
    made = [step(model, new[:10], "nitrogen") for step in (bc.adapt, bc.correct)]
    for found in (*made, updated, bc.transfer(model, first, first + 0.02)):
        assert measured(found, new[20:])[0] < 0.3
        assert bc.select(found, new[20:], 2)["picks"].sizes["sample_id"] == 2
        with pytest.raises(ValueError, match="heat"):
            found.predict(new.drop_vars("heat"))


def test_without_references_a_chance_difference_of_means_is_not_all_taken_for_a_bias(model, seeds):
    batches = [seeds(30, seed) for seed in range(10, 18)]
    moved = [bc.adapt(model, unlabeled=X, same_population=True).predict(X) for X in batches]
    bias = [np.mean(found - X.nitrogen.values) for found, X in zip(moved, batches, strict=True)]
    chance = [X.nitrogen.values.mean() - model.samples_.references.mean() for X in batches]
    assert rmsep(np.array(bias)) < 0.6 * rmsep(np.array(chance))


def test_a_product_that_varies_less_than_the_models_error_is_learned_afresh(model, seeds, rescan):
    X = rescan(seeds(200, 8))
    y = 3 + np.random.default_rng(0).normal(0, 0.005, 200)
    found = bc.adapt(model, X[:10], y[:10], unlabeled=X[10:100])
    error, coverage, _ = measured(found, X.assign_coords(nitrogen=("sample_id", y))[100:])
    assert error < 0.008 and coverage > 0.8 and "little use" in str(found)
    assert abs(found.idata_["posterior"]["slope"].mean()) < 0.02


def test_checks_from_one_level_do_not_flatten_the_model(model, new):
    rows = np.argsort(np.abs(new.nitrogen.values - new.nitrogen.values.mean()))[:10]
    found = bc.adapt(model, new[rows], "nitrogen", unlabeled=new)
    assert found.predict(new).std() > 0.6 * new.nitrogen.std() and "little use" not in str(found)


def test_predictive_says_that_a_batch_has_moved(model, new, seeds):
    assert "warning" not in model.predictive(seeds(60, 6)).attrs
    for X in (new[:30], new.values[:30], new[:30].T, np.tile(new.values, (3, 1))):
        assert model.predictive(X).attrs["warning"].startswith("BATCH UNLIKE")
    assert "warning" not in model.predictive(new[[0] * 8]).attrs  # one sample is no batch


def test_an_update_keeps_limits_and_rescanned_samples_of_the_checks(model, calibration, rescan):
    again = rescan(calibration[:8])
    updated = bc.update(bc.adapt(model, again, "nitrogen"))
    units = updated.samples_.units
    assert len(units) == 158 and (units[150:] == units[:8]).all()
    y = [*again.nitrogen.values[:7], f"<{again.nitrogen.values[7] + 0.1}"]
    assert bc.update(bc.adapt(model, again, y)).samples_.censoring[-1] == -1


def test_the_stated_scatter_leaves_out_the_doubt_between_moves():
    meat = bc.datasets.load_tecator().spectra
    lean, fatty = meat[meat.fat < 20], meat[meat.fat >= 20]
    model = bc.PLSR(random_state=0).fit(lean, "protein")
    adapted = bc.adapt(model, fatty[:10], "protein", unlabeled=fatty[10:])
    noise, own = adapted.regression_.noise, np.sqrt(Expectation.of(model).noise_variance)
    stated = float(adapted.summary_.noise_ratio) * own
    assert noise.excess > 0.01 * noise.usual
    assert stated**2 == pytest.approx(noise.usual - noise.excess)
