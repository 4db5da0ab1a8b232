"""A sound table is never refused, and what is really wrong in a used column is named."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import COVARIATES, match, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge

import cfmatch
from cfmatch import CfmatchWarning, InputError

QUICK = {"outcome_model": Ridge(), "propensity_model": LogisticRegression(), "folds": 3}


def registry(seed=0, n=300):
    """Whole numbers, a postcode, a 0-9 score, and an outcome that is not yet collected."""
    rng = np.random.default_rng(seed)
    columns = {"t": (0, 2), "age": (18, 100), "postcode": (1000, 10_000), "score": (0, 10)}
    table = pd.DataFrame({name: rng.integers(*ends, n) for name, ends in columns.items()})
    return table.assign(who=np.arange(n), later=np.nan)


def pairs(table):
    roles = {"treatment": "t", "covariates": ["age", "postcode", "score"], "id": "who"}
    return cfmatch.design(table, **roles).pairs.sort_values(["id", "match_id"]).to_numpy()


STEPS = {
    "filter": lambda table: table[table.age % 7 > 0],
    "first row": lambda table: table.iloc[1:],
    "concat": lambda table: pd.concat(
        [table, registry(len(table)).assign(who=lambda t: t.who + 1 + table.who.max())]
    ),
    "sample": lambda table: table.sample(frac=0.9, random_state=0),
    "from one": lambda table: table.set_axis(np.arange(len(table)) + 1),
    "one label": lambda table: table.set_axis(["x"] * len(table)),
    "two levels": lambda table: table.set_index(["score", "age"], drop=False),
    "unused": lambda table: table.assign(notes=[[1]] * len(table), empty=np.nan),
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.lists(st.sampled_from(sorted(STEPS)), max_size=4))
def test_filters_concat_sampling_and_a_new_index_leave_a_table_sound(seed, steps):
    table = registry(seed)
    for step in steps:
        table = STEPS[step](table)
    bare = table[["t", "age", "postcode", "score", "who"]].reset_index(drop=True)
    np.testing.assert_array_equal(pairs(table), pairs(bare))


def design(table, **options):
    return cfmatch.design(table, **{"treatment": "t", "covariates": [*COVARIATES, "v"]} | options)


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3a", "3b"],
        ["0", "1", "2", "3+"],
        ["<=20", "20-50", ">50"],
        ["0", "1", "2 or more"],
        pd.Categorical(["0%", "50%", "100%"]),
    ],
)
def test_grades_are_categories(table, levels):
    table["v"] = pd.Series(levels).take(np.arange(400) % len(levels)).array
    assert set(design(table).balance().index) == {*COVARIATES, *(f"v={v}" for v in levels)}


@pytest.mark.parametrize(
    ("rest", "codes"),
    [
        (np.linspace(18, 45, 400), [9999] * 8),
        (np.linspace(18, 45, 400), [999]),
        (np.linspace(18, 45, 400, dtype="f4"), [999.9] * 3),
        (np.linspace(18, 45, 400), [999, 999, 998, 997, 888, -99, -99]),
        (np.arange(400) % 2, [9, 9, 8]),
        (np.arange(400) % 2 + 1, [9] * 120),
        (np.linspace(1556, 4773, 400), [9999] * 20),
        (np.arange(400) % 31 + 17, [99] * 19),
        (np.linspace(18, 45, 400), [999999.99] * 3),
        (np.linspace(18, 45, 400), [999, 995, 990]),
        (np.linspace(18, 45, 400), [-999, -991, -1000]),
        (np.linspace(0, 500_000, 400), [-99] * 4),
    ],
)
def test_a_code_for_missing_is_refused_by_name_unless_it_is_kept(table, rest, codes):
    table["v"] = np.r_[np.array(codes, rest.dtype), rest[len(codes) :]]
    for options in ({}, {"covariates": COVARIATES, "caliper": {"v": 1e6}}):
        with pytest.raises(InputError, match=rf"'v' holds {codes[0]} .*as_is=\['v'\]"):
            design(table, **options)
        assert len(design(table, **options, as_is=["v"]).units) == 400
    assert len(design(table, categorical=["v"], geometry="euclidean").units) == 400


@pytest.mark.parametrize(
    "values",
    [
        np.arange(10),
        np.arange(18, 100),
        [0, 99],
        [0, 1, 2, 3, 5, 9],
        [9, 19, 29, 99],
        [0.99, 1.99, 2.99, 9.99],
        [1, 3, 9],
        [*range(0, 90_000, 300), 99_999],
    ],
)
def test_nines_among_their_neighbours_are_values(table, values):
    assert len(design(table.assign(v=np.resize(values, 400))).units) == 400


def test_codes_among_dates_and_durations_are_refused(table):
    days = np.arange(400).astype("timedelta64[D]")
    for values, code in (
        (np.datetime64("2020-01-01") + days, np.datetime64("9999-12-31")),
        (np.datetime64("1950-01-01") + 40 * days, np.datetime64("1900-01-01")),
        (days, np.timedelta64(9999, "D")),
    ):
        assert len(design(table.assign(v=values)).units) == 400
        with pytest.raises(InputError, match=f"'v' holds {str(code).split()[0]} in 8 rows"):
            design(table.assign(v=np.where(np.arange(400) < 8, code, values)))


def test_a_code_in_an_outcome_is_refused_by_every_call(table):
    table.loc[::20, "y"] = -999
    roles = {"outcome": "y", "covariates": COVARIATES}
    past = {"covariates": COVARIATES, "surrogates": ["m0"], "outcome": "y", "method": "linear"}
    history, plan = cfmatch.pretrain(simulate(1), **past), design(table, covariates=COVARIATES)
    for call in (
        lambda **more: cfmatch.match(table, treatment="t", **roles, **QUICK, **more),
        lambda **more: cfmatch.match_arms(
            table, treatment="t", control=0, **roles, **QUICK, **more
        ),
        lambda **more: plan.analyze(table, "y", **QUICK, **more),
        lambda **more: cfmatch.pretrain(table, **past, **more),
        lambda **more: cfmatch.trial_cate(table, history, treatment="t", **more),
    ):
        with pytest.raises(InputError, match="'y' holds -999 in 20 rows"):
            call()
        with pytest.raises(InputError, match="'m1', which this call does not use"):
            call(as_is=["y", "m1"])
        call(as_is=["y"])


def test_equal_means_do_not_hide_unlike_distributions(tmp_path):
    rng = np.random.default_rng(0)
    t = np.arange(1200) % 4 == 0
    nodes = np.where(t, 1 + rng.poisson(3, 1200), (rng.random(1200) < 0.4) * rng.poisson(10, 1200))
    table = pd.DataFrame({"t": t, "nodes": nodes, "age": rng.normal(size=1200) + t / 2})
    with pytest.warns(CfmatchWarning, match=r"differ greatly in nodes \(Kolmogorov"):
        plan = cfmatch.design(table, treatment="t", covariates=["nodes", "age"], replace=False)
    row = plan.balance().loc["nodes"]
    assert abs(row.smd_matched) < 0.25 < 0.4 < row.ks_matched
    for text in (str(plan), plan.report(tmp_path / "r.html").read_text("utf-8")):
        assert f"distance: {row.ks_matched:.2f} (nodes)" in " ".join(text.split())
        assert f"{row.variance_ratio_matched:.2f} (nodes)" in " ".join(text.split())
    (drawn,) = (each for each in plan._chart().layers if "KS" in each.label)
    assert drawn.table.x.max() == pytest.approx(row.ks_matched)
    with pytest.warns(CfmatchWarning, match="differ greatly in nodes"):
        plan.analyze(table.assign(y=rng.normal(size=1200)), "y", **QUICK)


def test_randomised_arms_are_not_called_unbalanced():
    for seed in range(30):
        table = registry(seed, [40, 200, 1000][seed % 3])
        table["cost"] = np.random.default_rng(seed).lognormal(0, 2, len(table))
        assert (
            cfmatch.design(table, treatment="t", covariates=["age", "cost"], id="who").notes == ()
        )


@pytest.mark.parametrize("imputed", [0.3, 1.0])
@pytest.mark.parametrize("copies", [2, 5])
def test_stacked_imputations_warn_that_rows_repeat(table, copies, imputed):
    rng, gaps = np.random.default_rng(0), np.arange(400) < 400 * imputed
    stacked = pd.concat(
        [table.assign(d=table.d.mask(gaps, rng.normal(size=400))) for _ in range(copies)]
    )
    with pytest.warns(CfmatchWarning, match=f"repeat {copies} times"):
        match(stacked, **QUICK)
    assert match(stacked.assign(who=stacked.index), cluster="who", **QUICK).notes == ()


def test_stacked_copies_of_a_coarse_table_warn_too(table):
    coarse = table.assign(**{name: table[name] > 0.5 for name in (*COVARIATES, "y")})
    with pytest.warns(CfmatchWarning, match="repeat 5 times"):
        match(pd.concat([coarse] * 5), **QUICK)


@pytest.mark.parametrize("n", [150, 600, 5000])
def test_rows_that_are_alike_by_chance_or_by_plan_raise_no_warning(n):
    table = simulate(0, n)
    planned = table.assign(a=np.arange(n) // 4, t=np.arange(n) % 2, y=table.y > 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Many rows repeat")
        for data in (table.round(), table.round(1), table.round().assign(y=table.y > 2)):
            assert match(data, **QUICK).std_error > 0
        match(table.assign(y=pd.qcut(table.y, n // 5, labels=False)), **QUICK)
        match(planned, covariates=["a"], **QUICK)


@pytest.mark.parametrize("kinds", [["f4"], ["f4", "f8"]])
def test_float32_values_one_caliper_apart_are_within_it(kinds):
    low = 5.1 + 2 * np.arange(10)
    table = pd.DataFrame({"t": np.repeat([1, 0], 10), "v": np.r_[low, low + 0.3].round(1)})
    for kind in kinds:
        table["v"] = table.v.astype(kind)
    rules = {"covariates": ["v"], "geometry": "euclidean"}
    assert len(design(table, **rules, caliper={"v": 0.3}).pairs) == 10
    with pytest.raises(InputError, match="10 of 10"):
        design(table, **rules, caliper={"v": 0.2999})


def test_coarse_float32_values_do_not_widen_a_caliper(table):
    table["v"] = 2_459_000 + np.arange(400) % 90 / 2
    pairs = design(table, covariates=["a"], caliper={"v": 1}).pairs
    assert np.abs(table.v[pairs.id].to_numpy() - table.v[pairs.match_id].to_numpy()).max() == 1


def test_the_zeros_of_a_sas_transport_file_are_zeros(table):
    table = table.assign(t=table.t * 1.0, y=(table.y > 2) * 1.0, w=np.arange(400) % 5 * 1.0)
    clean = match(table, sampling_weights="w", **QUICK)
    for read in (table.replace(0.0, 16.0**-65), table.replace({"w": {0.0: 5e-79}})):
        found = match(read, sampling_weights="w", **QUICK)
        pd.testing.assert_frame_equal(found.estimates, clean.estimates)


def cohort():
    table = simulate(3, 300)[[*COVARIATES, "t", "y"]].round(2)
    stage = np.resize(["1", "2", "3a", "3b", "2"], 300)
    smoker = pd.Series(table.d > 0.3, dtype=object).mask(table.index % 9 == 0, None)
    return table.assign(
        t=np.where(table.t, "drug", "none"),
        stage=stage,
        smoker=smoker,
        site=np.resize(["Genève", "Oslo", "Lyon"], 300),
    )


def through(write, read):
    def copy(table):
        write(table, file := io.BytesIO())
        return read(io.BytesIO(file.getvalue()))

    return copy


COPIES = {
    "csv": through(pd.DataFrame.to_csv, pd.read_csv),
    "csv by polars": through(pd.DataFrame.to_csv, pl.read_csv),
    "csv as Arrow types": through(
        pd.DataFrame.to_csv, lambda f: pd.read_csv(f, dtype_backend="pyarrow")
    ),
    "parquet": through(pd.DataFrame.to_parquet, pd.read_parquet),
    "json": through(pd.DataFrame.to_json, pd.read_json),
    "stata": through(
        lambda t, f: t.astype({"smoker": float}).to_stata(f, version=118), pd.read_stata
    ),
    "bytes": lambda t: t.assign(**{n: t[n].str.encode("utf-8") for n in ("t", "site", "stage")}),
    "record batch": pa.RecordBatch.from_pandas,
    "nullable": pd.DataFrame.convert_dtypes,
    "categories": lambda t: t.astype({"t": "category", "site": "category", "stage": "category"}),
    "booleans as text": lambda t: t.astype({"smoker": "string"}),
    "padded": lambda t: t.assign(site=" " + t.site + " ", t=t.t.str.upper()),
}


@pytest.mark.parametrize("copy", COPIES)
def test_a_resaved_or_retyped_cohort_gives_the_same_answer(copy):
    roles = {"covariates": [*COVARIATES, "stage", "smoker", "site"], "treated": "drug", **QUICK}
    clean, found = (match(table, **roles) for table in (cohort(), COPIES[copy](cohort())))
    assert (found.estimate, found.std_error) == pytest.approx((clean.estimate, clean.std_error))
    assert found.by("site").estimate.to_numpy() == pytest.approx(clean.by("site").estimate)
    assert len(found.matched_data()) == len(clean.matched_data())


def test_an_enum_and_an_arrow_dictionary_keep_their_order(table):
    order = ["low", "middle", "high"]
    table["dose"] = pd.Categorical(np.resize(order, 400), order)
    enum = pl.from_pandas(table).with_columns(pl.col("dose").cast(pl.String).cast(pl.Enum(order)))
    for data in (enum, pa.Table.from_pandas(table)):
        assert list(match(data, **QUICK).by("dose").index) == order


def test_predicting_at_an_unseen_level_names_it(table):
    table["site"] = np.resize(["north", "south", "east"], 400)
    roles = {"treatment": "t", "outcome": "y", "covariates": ["a", "site"], **QUICK}
    past = {"covariates": ["a", "site"], "surrogates": ["m0"], "outcome": "y", "method": "linear"}
    history = cfmatch.pretrain(table, **past)
    for predict in (
        cfmatch.match(table, **roles).predict,
        cfmatch.match_arms(table, **roles, control=0).predict,
        cfmatch.trial_cate(table, history, treatment="t").predict,
        history.transform,
    ):
        with pytest.warns(CfmatchWarning, match="2 rows .* a gap in 'a'; 'west' in 'site'"):
            predict(pd.DataFrame({"a": [0, 0, np.nan], "site": ["east", "west", "east"]}))
