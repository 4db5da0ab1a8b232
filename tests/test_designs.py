import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from conftest import COVARIATES, match, simulate

import cfmatch
from cfmatch import CfmatchWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::cfmatch.CfmatchWarning")


def design(table, **options):
    return cfmatch.design(table, **{"treatment": "t", "covariates": COVARIATES} | options)


def with_rule_columns(seed, n=300, sites=4):
    table, rng = simulate(seed, n), np.random.default_rng(seed + 1000)
    table["site"] = [f"site {i}" for i in rng.integers(sites, size=n)]
    table["age"] = rng.integers(30, 60, n).astype(float)
    table["name"] = [f"unit {i}" for i in range(n)]
    return table


def logistic_score(table, scale):
    fit = sm.Logit(table.t, sm.add_constant(table[COVARIATES])).fit(disp=0, tol=1e-12)
    return fit.predict(which="linear" if scale == "logit" else "mean")


def check_every_rule(table, result, options):
    """Against the rows themselves. Ids must be row positions."""
    pairs, status = result.pairs, result.units.status.to_numpy()
    arm, k = table.t.to_numpy(), options.get("k", 1)
    allowed = arm[:, None] != arm
    for name in options.get("exact", ()):
        codes = pd.factorize(table[name], use_na_sentinel=False)[0]
        allowed &= codes[:, None] == codes
    for name, width in options.get("caliper", {}).items():
        values = table[name].to_numpy()
        both_missing = np.isnan(values)[:, None] & np.isnan(values)
        allowed &= (np.abs(values[:, None] - values) <= width + 1e-12) | both_missing
    if width := options.get("propensity_caliper"):
        score = logistic_score(table, options.get("propensity_scale"))
        allowed &= np.abs(score[:, None] - score) <= width * score.std(ddof=1)
    asking = {"ATT": arm == 1, "ATC": arm == 0}.get(options["estimand"], arm >= 0)
    counts = np.bincount(pairs.id, minlength=len(table))

    assert allowed[pairs.id, pairs.match_id].all()
    assert not pairs.duplicated(["id", "match_id"]).any()
    assert np.allclose(pairs.groupby("id").weight.sum(), 1)
    assert (counts == result.units.k).all()
    assert ((status == "donor") == ~asking).all()
    assert ((status == "unmatched") == (asking & (counts == 0))).all()
    assert (result.estimand == options["estimand"]) == counts[asking].all()
    if options.get("replace", True) and options.get("method") != "optimal":
        least = np.minimum(allowed.sum(axis=1), 1 if k == "auto" else k)
        assert (counts >= least)[asking].all()
    else:
        k = 1 if k == "auto" else k
        assert pairs.match_id.is_unique
        assert counts.max() <= k
        allowed[:, pairs.match_id] = False
        assert not allowed[asking & (counts < k)].any()


def random_options(rng, geometries):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    options = pick({}, {"replace": False}, {"method": "optimal"})
    options["estimand"] = pick("ATT", "ATC") if options else pick("ATT", "ATC", "ATE")
    options |= {"geometry": pick(*geometries), "k": pick("auto", 1, 2, 4)}
    options |= pick({}, {"exact": ["site"]}, {"exact": ["site", "age"]})
    options |= pick({}, {"caliper": {"age": 3}}, {"caliper": {"a": 0.5, "age": 0}})
    scale = pick("logit", "probability")
    return options | pick({}, {"propensity_caliper": pick(0.2, 1), "propensity_scale": scale})


@pytest.mark.parametrize("seed", range(80))
def test_every_pair_of_a_design_meets_every_rule(seed):
    rng = np.random.default_rng(seed)
    options = random_options(rng, ["propensity", "mahalanobis", "euclidean", "pca"])
    table = with_rule_columns(seed, 400, sites=2 if len(options.get("exact", ())) > 1 else 70)
    table.loc[rng.random(len(table)) < 0.1, "age"] = np.nan
    try:
        plan = design(table, **options)
    except InputError as error:
        assert "too few" in str(error)  # noqa: PT017
        assert "exact" in options and "caliper" in options  # noqa: PT018
        return
    check_every_rule(table, plan, options)
    shuffled = design(table.sample(frac=1, random_state=0), **options)
    assert shuffled.fingerprint == plan.fingerprint


@pytest.mark.parametrize("seed", range(16))
def test_every_pair_of_a_learned_geometry_meets_every_rule(seed):
    geometries = ["auto", "counterfactual", "hybrid", "stretch", "occ", "prognostic", "forest"]
    options = random_options(np.random.default_rng(seed), geometries)
    table = with_rule_columns(seed, 400, sites=2)
    fit = match(table, **options)
    check_every_rule(table, fit, options)
    assert np.isfinite(fit.estimates).all(axis=None)
    assert (fit.units.weight[fit.units.status == "unmatched"] == 0).all()
    assert fit.sensitivity(benchmarks=[]).estimate == pytest.approx(fit.estimate)
    assert fit.sensitivity(benchmarks=[]).std_error == pytest.approx(fit.std_error)


def test_a_design_equals_match_and_no_outcome_moves_it(table):
    plan = design(table.drop(columns="y"), replace=False)
    fit, direct = plan.analyze(table, "y"), match(table, geometry="propensity", replace=False)
    assert fit.estimate == pytest.approx(direct.estimate)
    assert fit.std_error == pytest.approx(direct.std_error)
    pd.testing.assert_frame_equal(plan.analyze(table, "m0").pairs, plan.pairs)
    assert plan.fingerprint == design(table, replace=False).fingerprint
    assert plan.fingerprint in str(fit)
    assert "no outcome shaped it" in str(plan)


def test_the_fingerprint_follows_the_rows_and_the_matches(table):
    changed = table.copy()
    changed.loc[5, "a"] += 1e-6
    plans = [design(table), design(table, k=2), design(table, replace=False), design(changed)]
    assert len({plan.fingerprint for plan in plans}) == 4


def test_a_design_refuses_a_geometry_that_learns_from_outcomes(table):
    with pytest.raises(InputError, match="learns from the outcome"):
        design(table, geometry="auto")


def test_analyze_refuses_other_rows(table):
    plan = design(table)
    with pytest.raises(InputError, match="399 units"):
        plan.analyze(table[1:], "y")
    with pytest.raises(InputError, match=r"differ in 'b'\."):
        plan.analyze(table.assign(b=table.b + (table.index == 7)), "y")
    with pytest.raises(InputError, match="differ in 't'"):
        plan.analyze(table.assign(t=table.t.to_numpy()[::-1]), "y")
    with pytest.raises(InputError, match="both outcome= and covariates="):
        plan.analyze(table, "a")


def test_analyze_takes_the_rows_in_any_order_if_it_can_tell_them_apart():
    table = with_rule_columns(0).round(dict.fromkeys(COVARIATES, 0))
    shuffled = table.sample(frac=1, random_state=1)
    plan = design(table, replace=False, id="name")
    assert plan.analyze(shuffled, "y").estimate == plan.analyze(table, "y").estimate
    with pytest.raises(InputError, match="another order"):
        design(table, replace=False).analyze(shuffled, "y")
    with pytest.raises(InputError, match="differ in 'name'"):
        plan.analyze(table.assign(name=table.name.to_numpy()[::-1]), "y")


@pytest.mark.parametrize("replace", [True, False])
def test_rows_without_an_outcome_leave_their_matches(table, replace):
    plan = design(table, k=2, replace=replace)
    table.loc[::7, "y"] = np.nan
    with pytest.raises(InputError, match="missing='drop'"):
        plan.analyze(table, "y")
    fit = plan.analyze(table, "y", missing="drop", estimator="matching")
    pairs = plan.pairs.assign(gap=lambda p: table.y[p.id].values - table.y[p.match_id].values)
    assert fit.estimate == pytest.approx(pairs.dropna().groupby("id").gap.mean().mean())
    assert f"the {pairs.dropna().id.nunique()} of {table.t.sum()} treated units" in fit.estimand
    assert (fit.units.status[::7] == "dropped").all()


def test_the_outcome_never_chooses_among_identical_donors():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(2, size=4000), "t": rng.random(4000) < 0.1})
    table["y"] = table.a + rng.standard_normal(4000)
    for method in ("nearest", "optimal"):
        options = {"covariates": ["a"], "replace": False, "method": method}
        fit = match(table, geometry="euclidean", **options)
        assert abs(fit.estimate) < 3 * fit.std_error < 0.25
        ordered = table.sort_values("y")
        assert abs(design(ordered, **options).analyze(ordered, "y").estimate) < 0.25


def test_dropping_units_renames_the_estimand_and_every_estimator_follows():
    table = simulate(1, 6000)
    table["site"] = np.where((table.a > 0.5) & (table.t == 1), "north", "south")
    with pytest.warns(CfmatchWarning, match="not the ATT"):
        fit = match(table, exact="site")
    kept = table[(table.t == 1) & (table.site == "south")]
    assert fit.estimand.startswith(f"effect on the {len(kept):,} of {table.t.sum():,} treated")
    assert "(not the ATT)" in str(fit)
    truth = (kept.m1 - kept.m0).mean()
    assert np.abs(fit.estimates.estimate.iloc[1:] - truth).max() < 0.1
    assert fit.balance().smd_weighted[COVARIATES].abs().max() < 0.1


@pytest.mark.parametrize("sites", [8, 600])
def test_aipw_adjusts_for_a_confounder_named_only_in_exact(sites):
    table, rng = simulate(2, 3000), np.random.default_rng(5)
    table["site"] = rng.integers(sites, size=3000)
    level = rng.standard_normal(sites)[table.site]
    table["t"] = rng.random(3000) < 1 / (1 + np.exp(-level))
    table["y"] = table.m0 + 3 * level + 2 * table.t + rng.standard_normal(3000)
    fit = match(table, exact=["site"])
    assert abs(fit.estimate - 2) < 3 * fit.std_error < 0.3
    assert abs(fit.predict(table).cate.mean() - 2) < 0.4


def test_with_ids_no_outcome_moves_a_blind_match_among_identical_rows():
    table = with_rule_columns(0).round(dict.fromkeys(COVARIATES, 0))
    options = {"geometry": "propensity", "replace": False, "id": "name"}
    pd.testing.assert_frame_equal(match(table, **options).pairs, design(table, **options).pairs)


def test_later_views_count_only_the_units_that_the_rules_kept():
    table = with_rule_columns(0)
    fit = match(table, caliper={"a": 0.005})
    assert fit.by("site").n_treated.sum() == fit.pairs.id.nunique() < table.t.sum()
    assert "overlap-weighted" in match(table, caliper={"a": 0.005}, estimand="ATO").estimand
    with pytest.raises(InputError, match="Leave out exact="):
        cfmatch.compare_geometries(
            table, treatment="t", outcome="y", covariates=["a"], exact="site"
        )


def test_a_design_survives_a_trip_through_a_text_file(table, tmp_path):
    table = table.astype("float32")
    table.to_csv(tmp_path / "table.csv")
    fit = design(table).analyze(pd.read_csv(tmp_path / "table.csv"), "y")
    assert fit.estimate == pytest.approx(design(table).analyze(table, "y").estimate)


def test_a_rule_column_stays_out_of_the_score():
    table = with_rule_columns(3)
    plan = design(table, exact=["site"], caliper={"age": 10})
    assert np.allclose(plan.units.score, logistic_score(table, None))
    assert {"age", "site=site 0"} < set(plan.balance().index)


def test_no_shared_stratum_is_refused(table):
    with pytest.raises(InputError, match="fewer or coarser"):
        design(table.assign(site=table.t * 2), exact=["site"])


def test_calipers_take_typed_decimals_and_dates():
    table = pd.DataFrame({"t": [1, 1, 0, 0], "a": [0.4, 1.4, 0.1, 1.1]})
    table["day"] = pd.to_datetime(["2020-01-01", "2020-03-01", "2020-01-08", "2020-03-08"])
    for caliper in ({"a": 0.3}, {"day": 7}, {"day": pd.Timedelta(weeks=1)}):
        plan = design(table, covariates=["a"], geometry="euclidean", k=2, caliper=caliper)
        assert plan.pairs.match_id.tolist() == [2, 3]
        assert "2 have fewer donors than k" in str(plan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"caliper": 0.2}, "propensity_caliper"),
        ({"caliper": {"a": -1}}, "caliper on 'a'"),
        ({"caliper": {"site": 1}}, "site"),
        ({"caliper": {"a": 1e-9}}, "too few"),
        ({"exact": ["t"]}, "both treatment= and exact="),
        ({"replace": False, "estimand": "ATE"}, "replacement"),
        ({"replace": "no"}, "True or False"),
        ({"method": "optimum"}, "optimal"),
        ({"propensity_caliper": 0}, "positive"),
    ],
)
def test_bad_rules_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        design(with_rule_columns(0), **options)


def test_matched_data_gives_statsmodels_the_same_answer(table):
    fit = match(table, geometry="mahalanobis", replace=False, k=2, estimator="matching")
    rows = fit.matched_data()
    model = sm.WLS(rows.y, sm.add_constant(rows.t), rows.weight)
    theirs = model.fit(cov_type="cluster", cov_kwds={"groups": rows.set, "use_correction": False})
    assert theirs.params.t == pytest.approx(fit.estimate)
    assert theirs.bse.t == pytest.approx(fit.std_error)
    assert (rows.groupby("set").t.sum() == 1).all()
    assert np.isfinite(sm.PHReg(np.exp(rows.y), rows[["t"]], strata=rows.set).fit().params).all()


@pytest.mark.parametrize("by_set", [False, True])
def test_matched_data_with_replacement_keeps_the_tables_type(table, by_set):
    fit = match(pl.from_pandas(table), geometry="propensity", k=3, estimator="matching")
    rows = fit.matched_data(by_set=by_set)
    assert isinstance(rows, pl.DataFrame)
    assert ("set" in rows.columns) == by_set
    means = [
        np.average(arm["y"], weights=arm["weight"]) for arm in rows.sort("t").partition_by("t")
    ]
    assert means[1] - means[0] == pytest.approx(fit.estimate)


def test_matched_data_overwrites_no_column(table):
    plan = design(table.assign(weight=70.0))
    with pytest.raises(InputError, match="already has a column 'weight'"):
        plan.matched_data()
    assert (plan.matched_data(weight="w").weight == 70).all()


def test_a_design_on_a_representation_names_the_historys_outcomes(table):
    history = simulate(9, 1000).assign(s=lambda rows: rows.m0 + rows.a, y=lambda rows: rows.m0)
    roles = {"covariates": COVARIATES, "surrogates": ["s"], "outcome": "y"}
    rep = cfmatch.pretrain(history, method="linear", **roles)
    plan = design(table, geometry=rep, replace=False)
    assert "'s' and 'y' in the history" in " ".join(str(plan.analyze(table, "y")).split())


@pytest.mark.parametrize("replace", [True, False])
def test_the_error_counts_the_corrections_slopes_when_matches_are_poor(replace):
    rng = np.random.default_rng(0)
    t = np.arange(300) < 140
    x = rng.standard_normal((300, 4)) + 0.9 * t[:, None]
    table = pd.DataFrame(x, columns=COVARIATES).assign(t=t, y=rng.standard_normal(300))
    options = {"geometry": "mahalanobis", "replace": replace, "k": 20 if replace else 1}
    fit = match(table, **options)
    use = fit.units.weight[~t].to_numpy()
    donors = sm.add_constant(x[~t])
    solver = np.linalg.solve(donors.T * use @ donors, donors.T * use)
    implied = np.r_[1, x[t].mean(axis=0)] @ solver
    assert fit.std_error == pytest.approx(np.sqrt(1 / 140 + implied @ implied), rel=0.2)
