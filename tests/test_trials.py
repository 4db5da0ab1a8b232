"""Pretraining and small trials, against simulated truth and textbook formulas."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ttest_ind, ttest_rel

import cfmatch
from cfmatch.datasets import nonlinear_trial, normalised_pehe, surrogate_trial
from cfmatch.trial.study import mean_difference


def study(n=100, seed=0, **options):
    return surrogate_trial(seed, n, **{"n_history": 2000, "n_test": 300, "d": 40} | options)


def pretrain(sample, history=None, **options):
    roles = {"covariates": sample.covariates, "surrogates": sample.surrogates, "outcome": "outcome"}
    history = sample.history() if history is None else history
    return cfmatch.pretrain(history, **roles | {"method": "linear"} | options)


def analyse(trial, rep, **options):
    return cfmatch.trial_cate(trial, rep, treatment="treated", **options)


def error(sample, result):
    return normalised_pehe(result.predict(sample.test()).cate, sample.test_cate)


@pytest.fixture(scope="module")
def rep():
    return pretrain(study())


@pytest.mark.parametrize("target", ["outcome", "index"])
def test_a_hundred_people_show_who_benefits(rep, target):
    sample = study()
    result = analyse(sample.trial(), rep, target=target)
    predicted = result.predict(sample.test())
    assert result.target == target
    assert error(sample, result) < 0.11
    assert (
        pd.Series(sample.test_cate).between(predicted.cate_low, predicted.cate_high).mean() > 0.85
    )
    assert (
        ("surrogate index" in str(result))
        == ("Comparability" in str(result))
        == (target == "index")
    )


@pytest.mark.parametrize("violation", [{"alpha": 1}, {"delta": 1}])
def test_the_trial_recovers_what_the_history_cannot_show(rep, violation):
    sample = study(250, **violation)
    assert error(sample, analyse(sample.trial(), rep)) < 0.1


def test_without_strata_the_error_is_welchs():
    rng = np.random.default_rng(0)
    arm, y = np.arange(40) < 15, rng.standard_normal(40)
    found = mean_difference(arm, y, np.zeros(40, dtype=int))
    assert found.value / found.std_error == pytest.approx(
        ttest_ind(y[arm], y[~arm], equal_var=False).statistic
    )


def test_strata_remove_the_bias_of_unequal_chances(rep):
    trial = study(1200).trial()
    trial["site"] = np.arange(1200) % 4 < 2
    trial["outcome"] += 10 * trial.site
    kept = trial[(trial.site == trial.treated) | (np.arange(1200) % 5 == 0)]
    whole, within = analyse(trial, rep, strata="site"), analyse(kept, rep, strata="site")
    assert within.estimate == pytest.approx(whole.estimate, abs=2 * within.std_error)
    assert analyse(kept, rep).estimate > whole.estimate + 5
    gap = within.predict(trial).cate - whole.predict(trial).cate
    assert gap.abs().mean() < 0.2


def test_average_intervals_cover(rep):
    truth = study(n_test=200_000, n_history=1).test_cate.mean()
    limits = np.array(
        [analyse(study(40, seed, n_history=1).trial(), rep).conf_int for seed in range(150)]
    )
    assert np.mean((limits[:, 0] < truth) & (truth < limits[:, 1])) >= 0.92


def test_targeting_finds_the_true_gain(rep):
    sample = study(400)
    table = analyse(sample.trial(), rep).targeting([0.25, 1.0])
    best = np.sort(sample.test_cate)[-75:].mean()
    assert table.estimate[0.25] == pytest.approx(best, abs=0.3 * sample.test_cate.std())
    assert table.value[1.0] == pytest.approx(analyse(sample.trial(), rep).estimate)


def test_order_library_and_units_change_nothing(rep):
    sample = study()
    expected = analyse(sample.trial(), rep)
    history = sample.history().sample(frac=1, random_state=0)
    other = pretrain(sample, pl.from_pandas(history.assign(outcome=10 * history.outcome)))
    trial = sample.trial().sample(frac=1, random_state=1)
    found = analyse(trial.assign(outcome=10 * trial.outcome), other)
    assert found.conf_int == pytest.approx(10 * np.array(expected.conf_int))
    assert found.units.cate.sort_index().to_numpy() == pytest.approx(
        10 * expected.units.cate, rel=1e-4
    )


def test_a_messy_history_and_trial_are_taken():
    sample, rng = study(300), np.random.default_rng(0)

    def spoil(table):
        table = table.assign(s0=table.s0 > 0, site=rng.choice(list("ABC"), len(table)))
        for name in ("s1", "s2", "x0"):
            table[name] = table[name].mask(rng.random(len(table)) < 0.2)
        return table

    rep = pretrain(sample, spoil(sample.history()), covariates=[*sample.covariates, "site"])
    result = analyse(spoil(sample.trial()), rep)
    predicted = result.predict(sample.test().assign(site=["A"] * 299 + ["Z"])).cate
    assert normalised_pehe(predicted[:-1], sample.test_cate[:-1]) < 0.35
    assert np.isnan(predicted.iloc[-1])


def test_a_history_with_fewer_rows_than_columns_works():
    sample = study(200, n_history=150, d=300)
    assert error(sample, analyse(sample.trial(), pretrain(sample))) < 0.2


def test_the_index_extrapolates(rep):
    trial = study(alpha=1).trial()
    assert np.std(rep.surrogate_index(trial) - trial.outcome) < 0.12  # the noise is 0.1


def test_diagnostics_tell_which_assumption_fails(rep):
    def diagnose(shift=0, **options):
        trial = study(300, seed=1, **options).trial()
        trial[study().covariates] += shift
        return rep.diagnose(trial, treatment="treated")

    sound, hidden, direct, shifted = diagnose(), diagnose(alpha=1), diagnose(delta=1), diagnose(1)
    assert sound.cohort_auc < 0.56 < 0.95 < shifted.cohort_auc
    assert shifted.coverage < 0.85 < sound.coverage
    assert abs(sound.outcome_sufficiency) < 0.001
    assert sound.surrogate_sufficiency_treated < 0.005 < hidden.surrogate_sufficiency_treated
    assert direct.surrogacy_p < 0.001 < min(sound.surrogacy_p, hidden.surrogacy_p)
    assert rep.diagnose(study().trial()).cohort_auc < 0.6


def test_a_representation_is_a_geometry(rep):
    trial = study().trial()
    fit = cfmatch.match(
        trial, treatment="treated", outcome="outcome", covariates=["x0"], geometry=rep, repeats=1
    )
    phi, treated = rep.transform(trial), trial.treated == 1
    nearest = trial.index[~treated][cdist(phi[treated], phi[~treated]).argmin(axis=1)]
    assert fit.pairs.match_id.tolist() == nearest.tolist()
    assert len(pickle.loads(pickle.dumps(fit)).predict(trial)) == len(trial)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.drop(columns="x3"), {}, "lacks the covariate 'x3'"),
        (lambda t: t.assign(outcome=t.outcome[:60]), {}, "60 of.*target='index'"),
        (lambda t: t[t.treated == 1], {}, "one arm only"),
        (lambda t: t.drop(columns=["outcome", "s1"]), {}, "every surrogate"),
        (lambda t: t.drop(columns="outcome"), {"target": "outcome"}, "'outcome' is not in"),
        (lambda t: t.assign(g=t.treated), {"strata": "g"}, "strata hold one arm"),
        (lambda t: t, {"learner": "forest"}, "learner"),
    ],
)
def test_a_bad_trial_is_refused(rep, change, options, message):
    with pytest.raises(cfmatch.InputError, match=message):
        analyse(change(study().trial()), rep, **options)


def test_a_surrogate_cannot_be_a_covariate():
    with pytest.raises(cfmatch.InputError, match="'s0' is in both"):
        pretrain(study(), covariates=["x0", "s0"])


def test_the_worked_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/small_trial.py"))
    assert "predicted effects are off by 0.0" in capsys.readouterr().out


@pytest.mark.heavy
def test_the_network_helps_only_where_the_history_curves(rep):
    sample = nonlinear_trial(0, 200, n_history=5000, n_test=500)
    curved, straight = (pretrain(sample, method=method) for method in ("auto", "linear"))
    errors = [error(sample, analyse(sample.trial(), each)) for each in (curved, straight)]
    assert errors[0] < 0.8 * errors[1]
    table = study().test()
    assert pretrain(study(), method="auto").transform(table).equals(rep.transform(table))


@pytest.mark.heavy
@pytest.mark.parametrize("learner", ["dml", "x", "dr"])
def test_the_papers_pipeline_beats_a_constant(learner):
    sample = study(400)
    published = pretrain(sample, method="pls", index="forest")
    assert error(sample, analyse(sample.trial(), published, learner=learner)) < 0.8


def test_pairs_have_the_paired_t_tests_error():
    rng = np.random.default_rng(0)
    y = np.repeat(rng.normal(0, 5, 30), 2) + rng.standard_normal(60)
    found = mean_difference(np.arange(60) % 2 == 1, y, np.arange(60) // 2)
    assert found.p_value == pytest.approx(ttest_rel(y[1::2], y[::2]).pvalue)


def test_a_paired_trial_can_lose_a_row_and_score_new_people(rep):
    sample = study()
    trial = sample.trial().assign(pair=lambda t: t.groupby("treated").cumcount())
    trial.loc[0, "outcome"] = np.nan
    result = analyse(trial, rep, strata="pair", missing="drop")
    assert result.units.cate.isna().sum() == 2
    assert error(sample, result) < 0.15
    assert result.targeting([0.5]).units.tolist() == [49]


def test_an_arm_without_events_is_not_called_safe():
    sample = study()
    history = sample.history().assign(outcome=np.arange(2000) % 10 == 0)
    trial = sample.trial()[:60].assign(treated=np.arange(60) < 10, outcome=np.arange(60) >= 54)
    assert analyse(trial, pretrain(sample, history)).p_value > 0.2  # Fisher's test gives 0.58


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(x0=t.x0.mask(t.index == 0, -999)), "'x0' holds -999"),
        (lambda t: t.assign(x0=t.x0.mask(t.index == 0, -500)), "'x0' lies far outside"),
        (lambda t: t.assign(s1=t.s1.mask(t.index == 0, 5000000)), "'s1' has a value"),
        (lambda t: t.assign(s1=18 * t.s1), "'s1' is unlike the history's"),
    ],
)
def test_a_code_or_another_unit_cannot_move_the_index(rep, change, message):
    with pytest.raises(cfmatch.InputError, match=message):
        analyse(change(study().trial()), rep, target="index")


def test_a_code_in_the_history_is_refused():
    history = study().history()
    history.loc[0, "s1"] = 999999999
    with pytest.raises(cfmatch.InputError, match="'s1'"):
        pretrain(study(), history)


def test_an_outcome_in_another_unit_keeps_its_adjustment(rep):
    trial = study().trial()
    result = analyse(trial.assign(outcome=1000 * trial.outcome), rep)
    assert result.std_error < 1000 * 1.05 * analyse(trial, rep).std_error
    assert "Surrogacy test" not in str(result)


def test_limits_allow_for_weak_columns_beside_one_that_was_found(rep):
    def hidden(table):
        return table.x0 + 0.06 * table[[f"x{j}" for j in range(10, 40)]].sum(axis=1)

    covered = []
    for seed in range(12):
        sample = study(150, seed, n_history=1)
        trial, new = sample.trial(), sample.test()
        trial["outcome"] += trial.treated * hidden(trial)
        trial["outcome"] += np.random.default_rng(seed).normal(0, 0.5, 150)
        limits = analyse(trial.drop(columns="s0"), rep).predict(new)
        covered.append((sample.test_cate + hidden(new)).between(limits.cate_low, limits.cate_high))
    assert np.mean(covered) >= 0.9
