"""What users bring, and what the cohort makes of it."""

import datetime as dt
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cfmatch.cohort import Cohort, Roles, deal_folds
from cfmatch.errors import InputError

N = 120
STEPS = np.random.default_rng(1).permutation(N)


def table(n=N, seed=0, **columns):
    rng = np.random.default_rng(seed)
    base = {
        "t": rng.permutation(n) % 3 // 2,
        "y": rng.normal(size=n),
        "age": rng.integers(18, 90, n),
        "bmi": rng.normal(25, 4, n),
        "race": rng.choice(["black", "other", "white"], n),
    }
    return pd.DataFrame(base | columns)


def read(data, covariates=("age", "bmi", "race"), **roles):
    return Cohort.from_table(data, Roles("t", "y", covariates, **roles))


def listed_names(encoder):
    return [encoder.names[at] for at in encoder.as_listed.columns]


def read_one(values, **roles):
    return read(table(v=values), "v", **roles)


def cycle(*values):
    return pd.Series([values[i % len(values)] for i in range(N)], dtype=object)


def in_input_order(cohort):
    return (cohort.x * cohort.encoder.scale + cohort.encoder.center)[np.argsort(cohort.rows)]


def assert_same(a, b):
    for field in ("x", "arm", "y", "weights", "cluster", "one_arm_level", "coordinates"):
        assert_array_equal(getattr(a, field), getattr(b, field), err_msg=field)


def refused(*words):
    return pytest.raises(InputError, match="".join(f"(?=.*{word})" for word in words))


# The table


def every_type():
    return table(
        count=pd.Series(STEPS + 2**60, dtype="Int64").mask(STEPS < 9),
        flag=pd.Series(STEPS % 2 == 0, dtype="boolean").mask(STEPS % 7 == 0),
        seen=pd.to_datetime(STEPS**3 * 1001, unit="ms", utc=True).tz_convert("Asia/Tokyo"),
        born=[dt.date(1950 + i % 41, 1, 1) if i % 11 else None for i in STEPS.tolist()],
        stay=pd.to_timedelta(STEPS % 13, unit="h"),
        cost=[Decimal(int(i) % 17) / 4 for i in STEPS],
        site=pd.Categorical(cycle("z", "a", None, "m"), categories=["z", "unused", "m", "a"]),
        lab=np.where(STEPS % 5, np.sqrt(STEPS), np.nan),
    )


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
        lambda d: d.astype(object).astype({"site": "category"}),
        pa.table,
        pl.from_pandas,
        lambda d: pl.from_pandas(d).lazy(),
        lambda d: pl.from_pandas(d).with_columns(pl.col("lab").fill_null(np.nan)),
        lambda d: pl.from_pandas(d).with_columns(pl.col("seen").dt.cast_time_unit("ns")),
    ],
)
def test_every_table_library_gives_the_same_numbers(convert):
    data = every_type()
    names = list(data.columns[2:])
    ours, theirs = read(data, names), read(convert(data), names)
    assert_same(ours, theirs)
    assert ours.encoder.names == theirs.encoder.names
    for (_, a), (_, b) in zip(ours.features(), theirs.features(), strict=True):
        assert_array_equal(a, b)
    x, unseen = ours.encoder.transform(convert(data))
    assert_array_equal(x[ours.rows], ours.x)
    assert not unseen.any()


def test_a_new_process_without_pyarrow_or_polars_gives_the_same_order():
    script = (
        "import sys; sys.modules.update(pyarrow=None, polars=None)\n"
        "import pandas as pd; from cfmatch.cohort import Cohort, Roles\n"
        f"data = pd.DataFrame({table().to_dict('list')})\n"
        "print(Cohort.from_table(data, Roles('t', 'y', {'age', 'bmi', 'race'})).rows.tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == str(read(table()).rows.tolist())


def test_index_and_column_names_are_labels_only():
    data = table().set_axis([0, "a + b", 2.5, ("x", 1), ""], axis=1).set_axis(["same"] * N)
    cohort = Cohort.from_table(data, Roles(0, "a + b", [2.5, ("x", 1), ""]))
    assert_same(cohort, read(table()))
    assert cohort.index.equals(data.index)
    assert list(cohort.covariates.columns) == [2.5, ("x", 1), ""]
    assert list(cohort.ids) == list(range(N))


def test_the_cohort_and_the_table_leave_each_other_alone():
    data = table(key=STEPS * 1.0)
    before = data.copy()
    cohort = read(data, id="key", coordinates="bmi")
    pd.testing.assert_frame_equal(data, before)
    arrays = [cohort.x, cohort.y, cohort.arm, cohort.rows, cohort.weights, cohort.coordinates]
    assert not any(array.flags.writeable for array in arrays)
    for array in [*arrays, cohort.ids.to_numpy(), cohort.covariates["bmi"].to_numpy()]:
        assert not any(np.shares_memory(array, data[c].to_numpy()) for c in ("y", "bmi", "key"))
    assert cohort.x.flags.c_contiguous
    assert_allclose(cohort.x.mean(axis=0), 0, atol=1e-14)
    assert_allclose(cohort.x.std(axis=0), 1)
    assert_array_equal(cohort.coordinates[:, 0], data.bmi[cohort.rows])


@pytest.mark.parametrize("seed", range(12))
def test_shuffling_rows_changes_no_bit(seed):
    rng = np.random.default_rng(seed)
    data = table(seed=seed, w=rng.integers(0, 3, N) / 7, c=rng.integers(0, 40, N), key=STEPS)
    data["bmi"] = data.bmi.mask(rng.random(N) < 0.1)
    data["old"], data["y"] = data.age > 50, data.y.round(seed % 2)
    covariates = ["old", "race"] if seed % 3 else ["age", "bmi", "race", "old"]
    roles = {"sampling_weights": "w", "cluster": "c" if seed % 4 else None, "id": "key"}
    a = read(data, covariates, **roles)
    b = read(data.sample(frac=1, random_state=seed), covariates, **roles)
    assert_same(a, b)
    assert_array_equal(a.ids[a.rows], b.ids[b.rows])
    assert_array_equal(deal_folds(a, 5, seed), deal_folds(b, 5, seed))
    assert a.notes == b.notes


def test_units_listing_order_and_outcome_do_not_move_the_rows():
    data = table(sex=STEPS % 2, smokes=STEPS % 5 < 2)
    other = data.assign(age=data.age * 12 + 7, bmi=data.bmi / 1e200, y=-data.y)
    names = ["age", "bmi", "race", "sex", "smokes"]
    assert_array_equal(read(data, names).rows, read(other, names[::-1]).rows)
    assert_array_equal(read(data, names[2:]).rows, read(data, names[:1:-1]).rows)
    design = Cohort.from_table(data, Roles("t", None, names))
    assert np.isnan(design.y).all()
    assert_array_equal(design.rows, read(data, names).rows)


@pytest.mark.parametrize(
    "values",
    [
        (2 * STEPS - 120).astype(np.int8),
        STEPS.astype(np.float32),
        STEPS.astype(np.float16),
        STEPS + 1e15,
        STEPS * 1e250,
        STEPS + 1_700_000_000_000_000_000,
        (STEPS - 60) * 2**57,
        STEPS.astype(np.uint64) + np.uint64(2**63),
        [int(i) + 10**30 for i in STEPS],
        [Decimal(int(i)) + 10**20 for i in STEPS],
        pd.to_datetime(STEPS + 1_700_000_000_000_000_000, unit="ns"),
        pd.period_range("2020-01-01", periods=N, freq="D")[STEPS],
        [dt.time(i // 60, i % 60) for i in STEPS],
        pd.arrays.SparseArray(STEPS),
    ],
)
def test_narrow_types_and_huge_offsets_lose_nothing(values):
    assert_allclose(read_one(values).x, read_one(STEPS).x, atol=1e-14)


def test_unused_columns_have_no_effect():
    junk = pd.DataFrame({"a": [[1]] * N, "b": np.inf}).set_axis(["junk", "junk"], axis=1)
    assert_same(read(pd.concat([junk, table()], axis=1)), read(table()))
    nested = pa.array([[1]] * N)
    arrow = pa.table(table()).append_column("junk", nested).append_column("junk", nested)
    assert_same(read(arrow), read(table()))


def test_empty_rows_are_left_out_and_counted():
    data = table(key=STEPS).reindex(range(N + 3))
    data.loc[N, "race"] = "  "
    cohort = read(data, id="key")
    assert_same(cohort, read(table()))
    assert cohort.n_input == len(cohort.ids) == N + 3
    assert cohort.notes == ("Left out 3 rows with nothing in any used column.",)


@pytest.mark.parametrize(
    ("roles", "words"),
    [
        ({"covariates": ["age", "age"]}, ["'age' twice"]),
        ({"covariates": ["BMi"]}, ["Did you mean 'bmi'"]),
        ({"covariates": ["age", "y"]}, ["'y'", "outcome=", "covariates="]),
        ({"covariates": []}, ["empty"]),
        ({"sampling_weights": "t"}, ["'t'", "treatment="]),
        ({"sampling_weights": np.ones(N)}, ["column's name"]),
        ({"covariates": "bmi", "categorical": "age"}, ["'age'", "both"]),
        ({"covariates": "bmi", "id": "age"}, ["'age' repeats", "cluster="]),
        ({"missing": "omit"}, ["'omit'", "'drop'"]),
    ],
)
def test_bad_roles_are_refused(roles, words):
    with refused(*words):
        read(table(), **roles)


def test_what_is_not_a_usable_table_is_refused():
    with refused("2 columns named 'age'"):
        read(pd.concat([table(), table().age], axis=1))
    with refused("not a str"):
        read("cohort.csv")
    for empty in (table()[:0], pl.from_pandas(table()[:0])):
        with refused("no rows"):
            read(empty)


def test_a_table_too_large_to_encode_is_refused_with_its_size():
    with refused("GB", "merge levels of 'v'"):
        read(table(50_001, v=np.arange(50_001)), "v", categorical="v")


def test_memory_stays_near_twice_the_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100_000, 21))).rename(columns={20: "y"})
    data["t"] = rng.integers(0, 2, len(data))
    tracemalloc.start()
    read(data, range(20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # Without copy-on-write, only one more copy keeps the user's table apart from ours.
    copies = 2.5 + pd.__version__.startswith("2.")
    assert peak < copies * data.memory_usage().sum()


# Treatment, outcome and weights


@pytest.mark.parametrize(
    ("recode", "treated", "labels"),
    [
        (lambda t: t == 1, None, (False, True)),
        (lambda t: t * 1.0, None, (0, 1)),
        (lambda t: t.astype("category"), None, (0, 1)),
        (lambda t: 1 - t, 0, (1, 0)),
        (lambda t: t + 1.0, 2, (1, 2)),
        (lambda t: pd.Categorical.from_codes(t, ["placebo", "drug"]), "drug", ("placebo", "drug")),
        (lambda t: pd.Categorical.from_codes(1 - t, ["a", "b"]), "a", ("b", "a")),
        (lambda t: np.where(t, np.where(STEPS % 5, "Yes", "yes "), " No"), "YES", ("No", "Yes")),
    ],
)
def test_any_two_labels_agree_with_zero_and_one(recode, treated, labels):
    cohort = read(table(t=recode(table().t)), treated=treated)
    assert_same(cohort, read(table()))
    assert cohort.labels == labels
    assert_array_equal(cohort.arm, table().t[cohort.rows] == 1)


@pytest.mark.parametrize(
    ("columns", "roles", "words"),
    [
        ({"t": cycle(1, 2)}, {}, ["1 and 2", "treated="]),
        ({"t": cycle("drug", "placebo")}, {}, ["'drug' and 'placebo'", "treated="]),
        ({"t": cycle("drug", "placebo")}, {"treated": "pill"}, ["not treated='pill'"]),
        ({"t": cycle(0, 1, 2)}, {}, ["3 values"]),
        ({"t": 1}, {}, ["120 rows", "one arm"]),
        ({"t": cycle(0, 1, " ")}, {}, ["'t'", "40 rows", "2, 5, 8", "missing='drop'"]),
        ({"y": cycle(0.5, 1, None)}, {}, ["'y'", "40 rows", "missing='drop'"]),
        ({"y": cycle("alive", "dead")}, {}, ["'dead': "]),
        ({"y": cycle("1.5", "2", "n/a")}, {}, ["'n/a' is not a number"]),
        ({"y": 3.0}, {}, ["3.0 in all 120 rows"]),
        ({"y": cycle(1, 2, np.inf)}, {}, ["'y'", "infinite", "40 rows"]),
        ({"bmi": cycle(1.0, -np.inf).astype(float)}, {}, ["'bmi'", "-inf", "60 rows"]),
        ({"w": cycle(1, -2)}, {"sampling_weights": "w"}, ["'w'", "-2", "negative"]),
        ({"w": cycle(1, None)}, {"sampling_weights": "w"}, ["'w' is missing"]),
        ({"w": cycle(1, np.inf)}, {"sampling_weights": "w"}, ["infinite"]),
        ({"w": 0}, {"sampling_weights": "w"}, ["no rows", "zero weight"]),
        ({"p": cycle(0.5, 1.0)}, {"propensity": "p"}, ["'p' holds 1.0", "strictly"]),
        ({"c": cycle("a", "")}, {"cluster": "c"}, ["'c' is missing"]),
        ({"z": cycle(1, None)}, {"coordinates": "z"}, ["'z' is missing"]),
        ({"k": np.where(STEPS, STEPS, np.nan)}, {"id": "k"}, ["'k' is missing in 1 row"]),
    ],
)
def test_bad_values_are_refused(columns, roles, words):
    with refused(*words):
        read(table(**columns), **roles)


def test_only_a_zero_one_outcome_is_binary():
    outcomes = [STEPS % 2, STEPS % 2 == 0, STEPS % 2 + 1]
    assert [read(table(y=y)).binary for y in outcomes] == [True, True, False]


def test_a_duration_outcome_is_in_days_and_says_so():
    cohort = read(table(y=pd.to_timedelta(STEPS * 12, unit="h")))
    assert_array_equal(cohort.y, STEPS[cohort.rows] / 2)
    assert "days" in cohort.notes[0]


def test_dropped_rows_are_reported():
    data = table()
    cohort = read(data.assign(y=data.y.mask(STEPS < 4)), missing="drop")
    assert_same(cohort, read(data[STEPS >= 4]))
    assert_array_equal(cohort.y, data.y[cohort.rows])
    assert cohort.notes == ("Left out 4 rows where 'y' is missing: 3 with t = 0, 1 with t = 1.",)


def test_a_zero_weight_deletes_the_row_whatever_it_holds():
    junk = {"t": 7, "y": np.inf, "age": "n/a", "race": "BLACK", "w": 0, "key": 0}
    data = pd.concat([pd.DataFrame([junk]), table(w=0.1, key=STEPS)])
    cohort = read(data, sampling_weights="w", id="key")
    assert_same(cohort, read(table()))
    assert len(list(cohort.features())) == 5


def test_weights_keep_their_ratios_and_propensities_their_values():
    cohort = read(table(w=STEPS + 1, p=(STEPS + 1) / 200), sampling_weights="w", propensity="p")
    assert_allclose(cohort.weights, (STEPS[cohort.rows] + 1) / 60.5)
    assert_array_equal(cohort.propensity, (STEPS[cohort.rows] + 1) / 200)


# Covariates


def test_a_missing_number_is_the_median_with_an_indicator():
    cohort = read_one(cycle(1, 2, 10, None))
    assert cohort.encoder.names == ("v", "v (missing)")
    assert_allclose(in_input_order(cohort)[:4], [[1, 0], [2, 0], [10, 0], [2, 1]], atol=1e-12)
    features = dict(cohort.features())
    assert_array_equal(np.isnan(features["v"]), cohort.rows % 4 == 3)
    assert_array_equal(features["v (missing)"], cohort.rows % 4 == 3)


@pytest.mark.parametrize(
    ("values", "declared", "names"),
    [
        (cycle("f", "m", " m\u00a0"), False, ["v=m"]),
        (cycle("b", "a", "", None, " "), False, ["v=a", "v=b", "v (missing)"]),
        (cycle("\u00e9", "e\u0301", "a"), False, ["v=é"]),
        (cycle("18-24", "25-64", "65+"), False, ["v=18-24", "v=25-64", "v=65+"]),
        (cycle("5 mg", "10 mg"), False, ["v=5 mg"]),
        (cycle(b"a", b"b "), False, ["v=b"]),
        (cycle("Jan", "May"), False, ["v=May"]),
        (cycle("AA", "Aa", "aa"), True, ["v=AA", "v=Aa", "v=aa"]),
        (cycle("AA", "Aa").astype("category"), False, ["v=Aa"]),
        (cycle("1", "2").astype("category"), False, ["v=2"]),
        (cycle(10.0, 2, "1"), True, ["v=1", "v=2", "v=10"]),
        (cycle(True, False, None), False, ["v", "v (missing)"]),
        (cycle(5, None), False, ["v (missing)"]),
        (cycle(1.5, 2, "", Decimal(3)), False, ["v", "v (missing)"]),
    ],
)
def test_columns_are_encoded_under_the_users_names(values, declared, names):
    cohort = read_one(values, categorical=["v"] * declared)
    assert listed_names(cohort.encoder) == names


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (cycle("Male", "male", "female"), ["'Male' and 'male'", "categorical="]),
        (cycle("900", "1,200"), ["'1,200' is not a number"]),
        (cycle("3,5", "4,25"), ["'3,5' is not a number"]),
        (cycle("1.200,50", "1 300,00"), ["'1.200,50' is not a number"]),
        (cycle("$40", "-$5", "12 €"), ["40' is not a number"]),
        (cycle("12%", "7.5 %"), ["'12%' is not a number"]),
        (cycle("1.5", "2e3", "n/a"), ["'n/a' is not a number"]),
        (cycle(1.5, 2, "."), ["'.' is not a number"]),
        (cycle("1", "<5", *["not measured"] * 20), ["'<5' is not a number"]),
        (cycle("1", "2"), ["numbers as text", "categorical="]),
        (cycle(*(f"{i} kg" for i in range(60, 80))), ["'60 kg' is not a number"]),
        (cycle(*(f"{i}/80" for i in range(110, 130))), ["'110/80' is not a number"]),
        (cycle("2021-03-04", "2021-03-05T10:00:00Z"), ["dates"]),
        (cycle("3/4/2021", "4/4/2021", "unknown"), ["dates"]),
        (cycle("04.03.2021", "05.03.2021"), ["dates"]),
        (cycle("04MAR2021", "05MAR2021"), ["dates"]),
        (cycle("March 4, 2021", "May 5, 2021"), ["dates"]),
        (cycle("1 days 02:00:00", "0 days 03:00:00"), ["dates or times"]),
        ([f"P{i % 110}" for i in STEPS], ["110 different values", "identifier"]),
        (cycle("low", "mid", "high", 3), ["mixes text", "3"]),
        (cycle(dt.date(2020, 1, 1), 3), ["one type"]),
        (cycle(dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)), ["time zone"]),
        (cycle([1], [2]), ["nested"]),
        (STEPS * 1j, ["one type"]),
        (np.ones(N), ["constant"]),
    ],
)
def test_a_covariate_that_could_be_misread_is_refused(values, words):
    with refused("'v'", *words):
        read_one(values)


def test_dates_are_days_whatever_the_time_zone():
    noon = pd.to_datetime(STEPS + 0.5, unit="D", utc=True)
    assert_allclose(in_input_order(read_one(noon))[:, 0], STEPS + 0.5)
    zones = [time.tz_convert(dt.timezone(dt.timedelta(hours=i % 9))) for i, time in enumerate(noon)]
    assert_same(read_one(pd.Series(zones, dtype=object)), read_one(noon))


@pytest.mark.parametrize(
    "redundant",
    [
        lambda d: 7,
        lambda d: "same",
        lambda d: None,
        lambda d: cycle(0.3, 0.1 + 0.2),
        lambda d: 3 - d.age / 7,
        lambda d: (d.age + d.bmi).astype(np.float32),
        lambda d: d.race == "white",
        lambda d: d.race.str[::-1],
    ],
)
def test_a_redundant_covariate_is_named_and_changes_nothing(redundant):
    cohort = read(table(v=redundant(table())), ["age", "bmi", "race", "v"])
    assert_same(cohort, read(table()))
    assert "'v'" in cohort.notes[0]
    assert any(name.startswith("v") for name, _ in cohort.features())


def test_a_nearly_collinear_covariate_stays():
    assert read(table(v=table().bmi + STEPS * 1e-5), ["bmi", "v"]).x.shape == (N, 2)


def test_with_more_columns_than_rows_only_duplicates_go():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 80)))
    wide[80] = 1 - 2 * wide[70]
    cohort = read(wide.join(table(30)), range(81))
    assert listed_names(cohort.encoder) == list(map(str, range(80)))


@pytest.mark.parametrize(
    "leak",
    [
        lambda t: t,
        lambda t: STEPS / N - t,
        lambda t: t.mask(STEPS < 10),
        lambda t: np.where(t, STEPS, np.nan),
        lambda t: np.where(t, cycle("a", "c"), cycle("b", "d")),
    ],
)
def test_a_covariate_that_separates_the_arms_is_refused(leak):
    with refused("'v' separates"):
        read(table(v=leak(table().t)), ["age", "v"])


def test_separation_that_could_be_luck_is_not_refused():
    read(table(6, t=[0, 0, 0, 1, 1, 1], v=np.arange(6)), "v")
    assert read_one(STEPS, categorical="v").one_arm_level.all()


def test_a_number_shared_by_each_treated_site_is_not_separation():
    assert not read(table(t=STEPS % 2, v=STEPS % 10), "v").one_arm_level.any()


@pytest.mark.parametrize(
    ("usual", "odd", "name"),
    [(cycle("a", "b"), "c", "v=c"), (cycle(0), 1, "v=1"), (pd.Series(STEPS), None, "v (missing)")],
)
def test_a_level_in_one_arm_flags_its_units(usual, odd, name):
    rare = np.flatnonzero(table().t)[:2]
    cohort = read_one(usual.mask(usual.index.isin(rare), odd))
    assert sorted(cohort.rows[cohort.one_arm_level]) == list(rare)
    assert name in cohort.notes[0]
    assert np.isfinite(cohort.x).all()


def test_new_rows_with_an_unseen_level_or_gap_are_flagged():
    encoder = read(table()).encoder
    new = pd.DataFrame(
        {"race": ["white ", "asian", None, "black"], "bmi": [20, 20, 20, None], "age": 40}
    )
    x, unseen = encoder.transform(new)
    assert list(unseen) == [False, True, True, True]
    assert np.isfinite(x).all()
    values = x[0] * encoder.scale + encoder.center
    assert_allclose(values[encoder.as_listed.columns], [40, 20, 0, 0, 1], atol=1e-12)
    assert encoder.transform(new[:0])[0].shape == (0, 5)
    with refused("'age'", "'old' is not a number"):
        encoder.transform(new.assign(age="old"))
    with refused("'age' held numbers"):
        encoder.transform(new.assign(age=pd.Timestamp("2020")))


# Folds


@pytest.mark.parametrize("folds", [3, 5, 7])
def test_folds_spread_each_arm_evenly(folds):
    cohort = read(table())
    fold = deal_folds(cohort, folds, 0)
    for units in (fold, fold[cohort.arm], fold[~cohort.arm]):
        assert np.ptp(np.bincount(units, minlength=folds)) <= 1
    assert (fold != deal_folds(cohort, folds, 1)).any()


@pytest.mark.parametrize(("n", "clusters"), [(N, 30), (9000, 3000)])
def test_clusters_stay_whole_whatever_their_labels_and_outcomes(n, clusters):
    site = np.arange(n) % clusters
    data = table(n, c=site, t=site % 3 // 2)
    cohort = read(data, cluster="c")
    fold = deal_folds(cohort, 5, 0)
    assert (pd.Series(fold).groupby(site[cohort.rows]).nunique() == 1).all()
    assert np.ptp(np.bincount(fold[cohort.arm])) <= n / clusters
    relabelled = read(data.assign(c=[f"s{-i}" for i in site], y=-data.y), cluster="c")
    assert_array_equal(cohort.cluster, relabelled.cluster)


@pytest.mark.parametrize("seed", range(10))
def test_three_clusters_an_arm_are_enough(seed):
    site = np.r_[np.arange(12) // 2, np.random.default_rng(seed).geometric(0.5, N - 12) % 6]
    cohort = read(table(c=site, t=site % 2), cluster="c")
    for folds in (3, 5):
        assert len(set(deal_folds(cohort, folds, seed)[cohort.arm])) == 3


def test_folds_that_cannot_work_say_why():
    with refused("treated arm has 24 rows in 2 clusters of 'c'", "three clusters"):
        deal_folds(read(table(c=STEPS % 10, t=STEPS % 10 < 2), cluster="c"), 5, 0)
    with refused("control arm has 3 rows"):
        deal_folds(read(table(t=STEPS > 2)), 5, 0)
