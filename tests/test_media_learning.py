"""Embedded covariates: the heads, and every view of a result. Vectors are ready-made."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cfmatch
from cfmatch.diagnostics.media import weighted_auc
from cfmatch.learn.spectral import Spectrum

NOTE = cfmatch.Text("note")
ROLES = {"treatment": "arm", "covariates": ["age", NOTE]}
QUICK = {"outcome": "y", "folds": 3, "repeats": 1}


def draw(rows, width=40, seed=0):
    """The effect is 1. The confounder is the weakest of nine directions."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(np.random.default_rng(1).normal(size=(width, 9)))[0]
    factors, age = rng.normal(size=(rows, 9)), rng.normal(size=rows)
    vectors = factors * np.r_[np.full(8, 5), 1] @ axes.T + rng.normal(0, 0.05, (rows, width))
    hidden = factors[:, -1]
    arm = rng.random(rows) < 1 / (1 + np.exp(0.4 - hidden))
    y = 2 * hidden + age + arm + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"arm": arm, "y": y, "age": age, "note": list(vectors), "hidden": hidden})


@pytest.fixture(scope="module")
def table():
    table = draw(500)
    table.loc[:9, "note"] = None
    return table


@pytest.fixture(scope="module")
def fit(table):
    return cfmatch.match(table, **ROLES, **QUICK)


def test_a_weak_direction_is_adjusted_for(table, fit):
    naive = table.y[table.arm].mean() - table.y[~table.arm].mean()
    assert naive > 2.3
    assert fit.estimate == pytest.approx(1, abs=0.3)


def test_no_outcome_reaches_its_own_surfaces(table, fit):
    changed = table.assign(y=table.y + 25 * (table.index == 77))
    before, after = (
        each._analysis.nuisances.own.mu[np.argsort(each._analysis.cohort.rows)]
        for each in (fit, cfmatch.match(changed, **ROLES, **QUICK))
    )
    assert (before[77] == after[77]).all()
    assert (before != after).any()


def test_row_order_and_threads_change_nothing(table, fit):
    again = cfmatch.match(table.sample(frac=1, random_state=0), **ROLES, **QUICK, threads=1)
    assert (again.estimate, again.std_error) == (fit.estimate, fit.std_error)


def test_left_out_scores_agree_with_refitting():
    rng = np.random.default_rng(0)
    block, weights = rng.normal(size=(120, 60)), np.ones(120)
    y = block @ rng.normal(0, 0.2, 60) + rng.normal(size=120)

    def head(rows):
        return Spectrum.of(block[rows], block[rows, :0], weights[rows]).fit(y[rows])

    exact = np.array([block[i] @ head(np.arange(120) != i).coefficients for i in range(120)])
    whole = head(slice(None))
    assert np.std(whole.left_out(block) - exact) < 0.4 * np.std(block @ whole.coefficients - exact)


def test_the_auc_is_scikit_learns():
    rng = np.random.default_rng(0)
    score, arm, weights = rng.integers(9, size=200), rng.random(200) < 0.4, rng.random(200)
    expected = roc_auc_score(arm, score, sample_weight=weights)
    assert weighted_auc(score, arm, weights) == pytest.approx(expected)


def test_balance_has_one_row_for_the_column(table, fit):
    balance = fit.balance()
    assert list(balance.index) == ["age", "note", "note (missing)"]
    row = balance.loc["note"]
    assert row.auc_before == pytest.approx(roc_auc_score(table.arm, table.hidden), abs=0.05)
    assert row.auc_matched < row.auc_before - 0.08
    assert abs(row.smd_matched) < row.smd_before / 3


def test_every_view_works_and_survives_saving(table, fit, tmp_path):
    fit.save(tmp_path / "fit")
    loaded, new = cfmatch.load(tmp_path / "fit"), draw(50, seed=1)
    assert fit.predict(new).cate.mean() == pytest.approx(1, abs=0.4)
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    pd.testing.assert_frame_equal(loaded.balance(squares=True), fit.balance(squares=True))
    assert "note" in str(loaded)
    assert "note" in str(loaded.sensitivity())
    loaded.explain(20)
    loaded.report(tmp_path / "report.html")
    assert "note[" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("geometry", ["propensity", "mahalanobis"])
def test_a_design_copes_with_more_dimensions_than_treated_units(geometry, tmp_path):
    table = draw(400, width=192)
    design = cfmatch.design(table.drop(columns="y"), **ROLES, geometry=geometry)
    design.save(tmp_path / "design")
    fit = cfmatch.load(tmp_path / "design").analyze(table, outcome="y")
    assert fit.estimate == pytest.approx(1, abs=0.3)
    assert fit.std_error < 0.2
    assert fit.predict(table[:5]).cate.notna().all()
    with pytest.raises(cfmatch.InputError, match="note"):
        design.analyze(table.assign(note=[*table.note[:-1], table.note[0]]), outcome="y")


def test_a_history_teaches_the_weak_direction(tmp_path):
    history, trial = draw(1500).assign(y=lambda t: t.y - t.arm), draw(120, seed=2)
    history["early"] = history.y + np.random.default_rng(0).normal(size=1500)
    learned = cfmatch.pretrain(
        history, covariates=["age", NOTE], surrogates=["early"], outcome="y", method="linear"
    )
    learned.save(tmp_path / "learned")
    arm = np.arange(120) % 2
    trial = trial.assign(y=trial.y - trial.arm + arm, arm=arm)
    fit = cfmatch.trial_cate(trial, cfmatch.load(tmp_path / "learned"), treatment="arm")
    assert fit.estimate == pytest.approx(1, abs=0.3)
    assert fit.std_error < 0.13  # 0.09 if the confounder were a column, and 0.38 without it
    fit.report(tmp_path / "report.html")


def test_uses_that_are_not_supported_are_refused_by_name(table):
    with pytest.raises(cfmatch.InputError, match=r"'note'.*match_arms"):
        cfmatch.match_arms(table, **ROLES, outcome="y", control=False)
    with pytest.raises(cfmatch.InputError, match=r"'note' is embedded.*exact"):
        cfmatch.match(table, **ROLES, **QUICK, exact=["note"])
    dask = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=2)
    with pytest.raises(cfmatch.InputError, match=r"'note'.*Dask"):
        cfmatch.match(dask, **ROLES, outcome="y")


def test_vectors_of_another_width_are_refused(fit):
    with pytest.raises(cfmatch.InputError, match="'note' embeds to 12 numbers"):
        fit.predict(draw(5, width=12))


@pytest.mark.parametrize("width", [2, 150])
def test_a_column_that_is_balanced_already_gives_no_arm_away(width):
    """Each vector is held by one unit in each arm, which a left-out score would tell apart."""
    rng = np.random.default_rng(0)
    vectors = list(rng.normal(size=(150, width))) * 2
    table = pd.DataFrame({"arm": np.arange(300) < 150, "age": rng.random(300), "note": vectors})
    design = cfmatch.design(table, **ROLES)
    assert design.balance().loc["note"].auc_before == pytest.approx(0.5, abs=0.05)
    assert np.ptp(design._embedding.points.z) < 0.3


def test_the_units_of_a_trajectorys_channels_change_no_estimate(tmp_path):
    """The second channel confounds, and the first may be in far larger numbers."""
    table, rng = draw(400), np.random.default_rng(0)
    paths = np.c_[rng.normal(size=400), table.hidden][:, None] + rng.normal(0, 0.2, (400, 20, 2))
    roles = {"treatment": "arm", "covariates": ["age", cfmatch.Series("note")]}
    tables = [table.assign(note=list(paths * units)) for units in ([1, 1], [2**16, 2**-8])]
    even, uneven = (cfmatch.match(each, **roles, **QUICK) for each in tables)
    assert uneven.estimate == pytest.approx(1, abs=0.3)
    assert uneven.estimate == pytest.approx(even.estimate)
    uneven.save(tmp_path / "fit")
    new = cfmatch.load(tmp_path / "fit").predict(tables[1][:5])
    pd.testing.assert_frame_equal(new, even.predict(tables[0][:5]))
