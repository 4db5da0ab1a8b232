"""`match` and `design` on a Dask table, against the same calls in memory."""

import gc
import os
import re
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import COVARIATES, match, simulate
from distributed import Client, LocalCluster
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import cfmatch
from cfmatch import InputError
from cfmatch.distributed import tasks
from cfmatch.distributed.source import hash_columns
from cfmatch.geometry import Coordinates

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "threads_per_worker": 1,
}
ROLES = {"treatment": "t", "covariates": COVARIATES}


@pytest.fixture(scope="module")
def shared():
    with (
        LocalCluster(n_workers=2, processes=False, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared):
    with shared.as_current(), dask.config.set({"cfmatch.cell-rows": 200}):
        yield shared


def spread(table, parts=3):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(table, npartitions=parts, sort=False)


def bounded(rows):
    return dask.config.set({"cfmatch.sample-rows": rows})


def assert_same(ours, theirs, rtol=1e-7):
    pd.testing.assert_frame_equal(ours, theirs, rtol=rtol, atol=1e-9, check_index_type=False)


def in_order(pairs):
    return pairs.sort_values(["id", "match_id"], ignore_index=True)


def untidy(n=900):
    table = simulate(1, n)
    rng = np.random.default_rng(2)
    table["site"] = rng.choice(["north", "south", "east"], n)
    table.loc[table.index[table.t == 1][:3], "site"] = "island"
    table["w"] = rng.uniform(0.5, 2, n)
    table["name"] = [f"p{i}" for i in range(n)]
    table["event"] = (table.y > 1).astype(float)
    table.loc[::7, "d"] = np.nan
    table.loc[5::50, ["y", "event"]] = np.nan
    return table.set_axis(table.index * 2 + 10)


@pytest.mark.filterwarnings("ignore:The covariates tell the arm")
@pytest.mark.parametrize(
    "options",
    [
        {"id": "name"},
        {"estimand": "ATE", "sampling_weights": "w", "outcome": "event", "k": 3},
        {"estimand": "ATO", "geometry": "counterfactual", "k": "bound", "epsilon": 0.1},
        {"estimand": "ATC", "propensity_model": "e", "estimator": "matching", "abstain": 0.4},
        {"geometry": "propensity", "estimand": "ATE", "sampling_weights": "w", "k": 2},
        {"geometry": Coordinates(["c"]), "propensity_model": 0.4, "outcome": "event"},
    ],
    ids=["default", "weighted-binary", "overlap", "known-propensity", "blind", "steep-correction"],
)
def test_a_cohort_within_the_sample_gives_every_in_memory_number(client, options):
    table = untidy()
    options = {"covariates": [*COVARIATES, "site"], "missing": "drop", "folds": 3} | options
    ours, theirs = match(spread(table), **options), match(table, **options)
    # No donor is from "island", so only a penalty of 1e-9 fixes that slope of a linear correction.
    rtol = 1e-8 if theirs._analysis.settings.geometry.uses_outcomes else 1e-6
    assert ours.conf_int == pytest.approx(theirs.conf_int, rel=rtol)
    assert_same(ours.estimates, theirs.estimates, rtol=10 * rtol)
    assert_same(ours.units.compute(), theirs.units)
    assert_same(in_order(ours.pairs.compute()), in_order(theirs.pairs))
    assert_same(ours.balance(), theirs.balance().filter(regex="^(?!ks_)"))
    pd.testing.assert_series_equal(ours.support, theirs.support)
    # The reuse is compared above; printed, it may lie on the edge between two roundings.
    words = [re.sub(r"in for \S+", "", " ".join(str(fit).split())) for fit in (ours, theirs)]
    assert words[0] == re.sub(r"; largest Kolmogorov-Smirnov distance: \S+ \(\w+\)", "", words[1])
    assert_same(ours.predict(spread(table[:40])).compute(), theirs.predict(table[:40]))


@pytest.mark.parametrize(("metric", "digits", "k"), [("l1", 0, 2), ("l2", 1, 5), ("l1", 9, 1)])
def test_the_same_coordinates_give_the_same_neighbours_and_ties(client, metric, digits, k):
    table = simulate(3, 2000)
    table[["u", "v"]] = table[["a", "b"]].round(digits).to_numpy()
    table.loc[(table.t == 1) & (table.c > 0.5), "u"] += 9  # cells without any donor
    options = ROLES | {"geometry": Coordinates(["u", "v"], metric), "k": k, "estimand": "ATE"}
    with bounded(300):
        ours, theirs = cfmatch.design(spread(table), **options), cfmatch.design(table, **options)
    assert len(ours._study.cells) >= 8
    assert (theirs.units.k > k).any() == (digits < 9)
    assert_same(in_order(ours.pairs.compute()), in_order(theirs.pairs))
    assert_same(ours.units.compute(), theirs.units)
    assert_same(ours.balance(), theirs.balance().filter(regex="^(?!ks_)"))


def test_a_cohort_far_over_the_sample_is_within_half_a_standard_error(client):
    table = simulate(4, 30_000)
    with bounded(3000), dask.config.set({"cfmatch.cell-rows": 8000}):
        ours, theirs = match(spread(table, 4)), match(table)
        units = ours.units.compute()
    assert len(ours._study.sample.rows) < 3100
    assert abs(ours.estimate - theirs.estimate) < theirs.std_error / 2
    assert ours.std_error == pytest.approx(theirs.std_error, rel=0.1)
    truth = table.y - table.m0 - 0.5 * np.random.default_rng(0).standard_normal(len(table))
    covered = truth.between(units.effect_low, units.effect_high)[units.status == "matched"]
    assert 0.93 < covered.mean() < 0.97


def test_partitions_and_row_order_change_no_number_even_among_identical_rows(client):
    table = simulate(5, 3000)
    table = (table[[*COVARIATES, "t", "y"]] > 0.5).astype(int)
    shuffled = table.sample(frac=1, random_state=0)
    with bounded(600):
        first, second = match(spread(table, 2), folds=3), match(spread(shuffled, 5), folds=3)
    sample = first._study.sample.cohort
    assert 600 <= len(sample.arm) < 630
    assert np.average(sample.arm, weights=sample.weights) == pytest.approx(table.t.mean())
    assert_same(first.estimates, second.estimates, rtol=1e-9)


def rare_arm(n):
    table, rng = simulate(0, n), np.random.default_rng(5)
    table["e"] = 1 / (1 + np.exp(4 - 0.6 * table.a))
    table["t"] = (rng.random(n) < table.e).astype(int)
    table["y"] = np.where(table.t, table.m1, table.m0) + 2 * rng.standard_normal(n)
    return table


def test_a_rare_arm_s_rows_count_in_full_towards_its_surface(client):
    table = rare_arm(30_000)
    with bounded(2000):
        cate = match(spread(table), folds=3).predict(table[:2000]).cate
    assert np.sqrt(np.mean((cate - (table.m1 - table.m0)[:2000]) ** 2)) < 0.3


@pytest.mark.parametrize("model", [None, LinearDiscriminantAnalysis()], ids=["default", "lda"])
def test_the_propensity_has_the_table_s_share_even_if_its_model_takes_no_weights(client, model):
    table = rare_arm(8000)
    with bounded(400), dask.config.set({"cfmatch.cell-rows": 8000}):
        result = match(spread(table), propensity_model=model, folds=3, k=1)
        propensity = result.units.propensity.compute()
    drawn = table.index.isin(result._study.sample.rows)
    for rows in (drawn & (table.t == 0), ~drawn):
        assert propensity[rows].mean() == pytest.approx(table.e[rows].mean(), rel=0.25)


@pytest.mark.parametrize("kind", ["int64", "Int64", "uint64", object, "datetime64[ns]"])
def test_a_huge_value_has_its_own_hash_in_any_partition(kind):
    values = np.random.default_rng(0).integers(1, 2**62, 100)
    step = 10_000 if kind == "datetime64[ns]" else 1
    column = pd.Series(np.r_[values, values + step, 7]).astype(kind)
    whole = hash_columns({"id": column}, ["id"])
    alone = [hash_columns({"id": column[i : i + 1]}, ["id"])[0] for i in column.index]
    assert list(whole) == alone
    assert len(set(alone)) == len(column)


def test_a_huge_id_repeated_in_another_partition_is_refused(client):
    table = simulate(0, 400).assign(name=np.random.default_rng(0).integers(1, 2**62, 400))
    for first in range(6):
        table.loc[350, "name"] = table.name[first]
        with (
            bounded(100),
            pytest.raises(InputError, match=r"repeats \d+ in 1 row .at position 350"),
        ):
            cfmatch.design(spread(table, 4), id="name", **ROLES)


@pytest.mark.parametrize(
    "options",
    [{"estimand": "ATE"}, {"estimand": "ATO", "propensity_model": "e"}],
    ids=["fitted", "known-propensity"],
)
def test_identical_rows_get_the_in_memory_neighbours_and_limits(client, options):
    table = simulate(0, 500)
    table[COVARIATES] = table[COVARIATES].round().clip(-1, 1)
    ours, theirs = (match(data, folds=3, **options) for data in (spread(table), table))
    assert_same(ours.units.compute(), theirs.units)
    assert_same(in_order(ours.pairs.compute()), in_order(theirs.pairs))


def test_a_geometry_that_parts_identical_rows_in_memory_parts_them_alike(client):
    table = simulate(0, 500)
    table[COVARIATES] = table[COVARIATES].round().clip(-1, 1)
    ours, theirs = (match(data, folds=3, geometry="prognostic") for data in (spread(table), table))
    assert_same(in_order(ours.pairs.compute()), in_order(theirs.pairs))
    assert_same(ours.estimates, theirs.estimates)


def test_empty_partitions_change_no_number_of_an_analysed_design(client, table):
    pieces = [table[:0], table[:150], table[:0], table[150:], table[:0]]
    data = dd.from_map(lambda i: pieces[i], range(5), meta=table[:0])
    ours, theirs = (cfmatch.design(d, **ROLES).analyze(d, "y", folds=3) for d in (data, table))
    assert_same(ours.estimates, theirs.estimates)
    assert_same(ours.units.compute(), theirs.units)
    assert_same(in_order(ours.pairs.compute()), in_order(theirs.pairs))
    assert_same(ours.balance(), theirs.balance().filter(regex="^(?!ks_)"))
    assert_same(ours.predict(data).compute(), theirs.predict(table))


def test_no_sampled_outcome_reaches_its_own_prediction(client):
    table = simulate(6, 1500).assign(name=range(1500))
    table.loc[0, "y"] = 30.0  # the largest outcome is always in the sample
    with bounded(400):
        before = match(spread(table), id="name", folds=3).units.head(1)
        table.loc[0, "y"] = 55.0
        after = match(spread(table), id="name", folds=3).units.head(1)
    assert_same(after[["mu0", "mu1"]], before[["mu0", "mu1"]])


@pytest.mark.filterwarnings("ignore:The covariates tell the arm")
def test_rare_levels_gaps_and_empty_partitions_survive_sampling(client):
    table = simulate(7, 3000).assign(site="north", rare=0.0, order=range(3000))
    table.loc[::2, "site"] = "south"
    table.loc[2500, "site"], table.loc[2600, "d"], table.loc[2700, "rare"] = "isle", np.nan, 1.0
    data = spread(table, 4)
    options = ROLES | {"covariates": [*COVARIATES, "site", "rare"]}
    with bounded(200):
        ours = cfmatch.design(data[data.order >= 750], **options)
    theirs = cfmatch.design(table[750:], **options)
    assert_same(ours.balance()[["smd_before"]], theirs.balance()[["smd_before"]])
    assert {*ours._study.sample.cohort.encoder.names} == {*theirs._matches.cohort.encoder.names}
    assert list(ours.units.compute().index) == list(range(750, 3000))
    result = ours.analyze(data[data.order >= 750], "y", folds=3)
    assert abs(result.estimate - (2 + table.a[table.t == 1].mean())) < 3 * result.std_error


def test_a_design_is_frozen_and_its_fingerprint_follows_its_content(client):
    table = simulate(8, 1200).assign(name=range(1200))
    options = ROLES | {"id": "name"}
    with bounded(500):
        design = cfmatch.design(spread(table), **options)
        backwards = spread(table[::-1], 2)
        assert cfmatch.design(backwards, **options).fingerprint == design.fingerprint
        assert cfmatch.design(backwards, k=2, **options).fingerprint != design.fingerprint
        result = design.analyze(backwards, "y", folds=3)
        with pytest.raises(InputError, match="does not hold the design's rows"):
            design.analyze(spread(table.assign(a=table.a.mask(table.index == 9, 0.0))), "y")
    assert_same(in_order(result.pairs.compute()), in_order(design.pairs.compute()))
    assert abs(result.estimate - (2 + table.a[table.t == 1].mean())) < 3 * result.std_error
    assert design.fingerprint in repr(design).replace("\n", "").replace(" ", "")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("a", np.inf, r"'a' holds inf.*position 1777"),
        ("y", np.nan, r"'y' is missing in 1 row \(at position 1777"),
        ("t", 2, "3 values, where a treatment has two"),
        ("name", 3, r"repeats 3 in 1 row \(at position 1777"),
        ("w", -1.0, "cannot be negative"),
    ],
)
def test_one_bad_row_anywhere_is_refused(client, column, value, message):
    table = simulate(9, 2000).assign(name=range(2000), w=1.0)
    table.loc[1777, column] = value
    with bounded(100), pytest.raises(InputError, match=message):
        match(spread(table), id="name", sampling_weights="w")


def test_a_table_that_changes_between_passes_is_refused(client, tmp_path):
    table, path = simulate(), tmp_path / "cohort.pickle"
    table.to_pickle(path)
    design = cfmatch.design(dd.from_map(pd.read_pickle, [path], meta=table[:0]), **ROLES)
    table[::-1].to_pickle(path)
    with pytest.raises(InputError, match="another order"):
        design.balance()


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"exact": ["a"]}, "exact="),
        ({"caliper": {"a": 1}}, "caliper="),
        ({"propensity_caliper": 0.2}, "propensity_caliper="),
        ({"cluster": "e"}, "cluster="),
        ({"replace": False}, "replace=False"),
        ({"method": "optimal"}, "method='optimal'"),
        ({"outcome_model": object()}, "outcome_model="),
        ({"geometry": "forest"}, "The geometry 'forest'"),
    ],
)
def test_an_option_that_is_not_distributed_is_refused_by_name(table, options, name):
    with pytest.raises(InputError, match=f"^{name} is not available on a Dask table"):
        match(spread(table), **options)


def test_a_method_that_is_not_distributed_is_refused_by_name(client, table):
    design = cfmatch.design(spread(table), **ROLES)
    for name in ("matched_data", "plot", "report", "save"):
        with pytest.raises(InputError, match=f"'{name}' is not available"):
            getattr(design, name)
    with pytest.raises(InputError, match="squares=True"):
        design.balance(squares=True)


def test_no_other_call_gathers_a_dask_table(table, fit):
    with pytest.raises(InputError, match="This is a Dask table"):
        cfmatch.match_arms(spread(table), outcome="y", control=0, **ROLES)
    with pytest.raises(InputError, match="This is a Dask table"):
        fit.predict(spread(table))


def test_a_missing_client_is_named(table):
    with pytest.raises(
        InputError, match=r'needs a dask\.distributed client.*pip install "\.\[dask\]"'
    ):
        match(spread(table))


@pytest.mark.parametrize(("sources", "count"), [(7, 3), (2, 11), (1, 1)])
def test_routing_in_several_stages_delivers_each_row_once(client, monkeypatch, sources, count):
    monkeypatch.setattr(tasks, "_FAN", 3)
    cluster, rows = tasks.Cluster(client), np.arange(200)
    parts = [cluster.share({"row": r, "to": r % count}) for r in np.array_split(rows, sources)]
    blocks = cluster.fetch(cluster.route(parts, count))
    assert [sorted(b["row"]) for b in blocks] == [list(rows[i::count]) for i in range(count)]


def test_a_table_outlives_the_result_that_made_it(client, table):
    design = cfmatch.design(spread(table), **ROLES)
    pairs, joined = design.pairs, tasks.task(sum, [design._study.cluster.share(i) for i in (1, 2)])
    del design
    gc.collect()
    client.submit(abs, 1).result()  # by now the scheduler has heard of any release
    assert len(pairs.compute()) == table.t.sum()
    assert client.compute(joined).result() == 3


def test_a_shared_array_reaches_rust_aligned_after_moving_between_workers(client):
    def aligned(value):
        return all(array.flags.aligned for array in value)

    cluster, (first, second) = tasks.Cluster(client), client.nthreads()
    with dask.annotate(workers=first):
        shared = cluster.share([np.zeros(size, kind) for size in (9999, 7) for kind in "?d"])
    assert client.compute(tasks.task(aligned, shared), workers=second).result()


@pytest.mark.heavy
def test_killing_a_worker_mid_run_changes_nothing(tmp_path):
    simulate(10, 6000).to_parquet(tmp_path / "cohort.parquet")
    flag, settings = tmp_path / "armed", {"cfmatch.sample-rows": 1000, "cfmatch.cell-rows": 1000}

    def trap(frame):
        try:
            flag.unlink()
        except FileNotFoundError:
            return frame
        os.kill(os.getpid(), signal.SIGKILL)

    data = dd.read_parquet(tmp_path / "cohort.parquet").repartition(npartitions=4)
    data = data.map_partitions(trap, meta=data._meta)
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster) as client:
        with dask.config.set(settings):
            calm, hit = match(data), match(data)
            expected = calm.balance(), calm.estimates, calm.units.compute(), calm.pairs.compute()
            del calm
            workers = set(client.run(os.getpid).values())
            flag.touch()  # the next pass kills the first worker to read a partition
            found = hit.balance(), hit.estimates, hit.units.compute(), hit.pairs.compute()
        assert workers - set(client.run(os.getpid).values())
    for ours, theirs in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def with_wards(n):
    table, rng = simulate(3, n), np.random.default_rng(3)
    table["ward"] = pd.qcut(table.a + rng.normal(0, 1, n), 40, labels=False)
    table["y"] += 2 * rng.normal(size=40)[table.ward]
    return table, {"covariates": [*COVARIATES, "ward"], "categorical": ["ward"]}


def test_many_levels_are_balanced_as_in_memory(client):
    table, options = with_wards(1200)
    ours, theirs = match(spread(table), **options), match(table, **options)
    assert_same(ours.estimates, theirs.estimates)


def test_the_whole_table_is_balanced_and_not_only_the_sample(client):
    table, options = with_wards(6000)
    with bounded(800):
        fit = match(spread(table), **options, estimand="ATE")
    assert fit.balance().smd_weighted.abs().max() < 0.01
    assert fit.estimate == pytest.approx(2, abs=3 * fit.std_error)


def test_codes_that_act_as_categories_are_pointed_out(client):
    table, options = with_wards(3000)
    table["ward"] = np.random.default_rng(0).integers(150, size=len(table))
    table["y"] += 2 * np.random.default_rng(1).normal(size=150)[table.ward]
    with pytest.warns(cfmatch.CfmatchWarning, match="categorical="):
        fit = match(spread(table), covariates=options["covariates"])
    assert "Caution: The values of 'ward'" in str(fit)


def test_object_columns_give_the_plain_tables_answer_or_the_way_out(client):
    table = simulate()
    table["flag"] = pd.Series(table.d > 0, dtype=object).mask(table.index % 9 == 0, None)
    table["count"] = pd.Series(np.arange(400), dtype=object)
    table.loc[::11, "y"] = np.nan
    data = dd.from_pandas(table, npartitions=3)
    options = {"covariates": ["a", "b", "flag"], "folds": 3, "missing": "drop"}
    ours, theirs = match(data, **options), match(table, **options)
    assert ours.estimate == pytest.approx(theirs.estimate, rel=1e-8)
    assert (ours.estimand, ours.notes) == (theirs.estimand, theirs.notes)
    with pytest.raises(InputError, match="before the table reaches Dask"):
        match(data, covariates=["a", "count"], missing="drop")


def test_the_users_score_and_the_check_for_codes_hold_on_dask(client):
    table = simulate()
    data, options = spread(table), {"geometry": "propensity", "folds": 3}
    for model in ("e", LogisticRegression(C=0.01)):
        ours, theirs = (match(each, propensity_model=model, **options) for each in (data, table))
        assert ours.estimate == pytest.approx(theirs.estimate, rel=1e-6)
    with pytest.raises(InputError, match="propensity_model= is not available"):
        cfmatch.design(data, **ROLES, propensity_model="e")
    with pytest.raises(InputError, match="'a' holds 9999"):
        cfmatch.design(spread(table.assign(a=table.a.mask(table.index < 5, 9999))), **ROLES)
