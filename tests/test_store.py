"""Saved files: the same answers after loading, no table or history inside, and clear refusals."""

import datetime as dt
import io
import subprocess
import sys
import zipfile
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import COVARIATES, match, simulate
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import cfmatch
from cfmatch import InputError, store
from cfmatch._files import replacing
from cfmatch.datasets import surrogate_trial
from cfmatch.geometry import NAMED, OCC, Blind, Coordinates, Embedding, Forest, Stretch
from cfmatch.geometry.neural import Trained
from cfmatch.learn.noise import Noise
from cfmatch.neighbors import Points
from cfmatch.results.saving import dumps, loads
from cfmatch.store import container, graph
from cfmatch.store.kinds import KINDS
from cfmatch.trial import published
from cfmatch.trial.pretraining import METHODS

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
NEW = simulate(1, 20)
TABLE = simulate(n=150).assign(
    ward=lambda t: np.where(t.c > 0, "east", "west"), site=np.arange(150) % 50, note="PRIVATE"
)
DESIGN = {"treatment": "t", "covariates": COVARIATES}
SAMPLE = surrogate_trial(0, 100, n_history=2000, n_test=20, d=40)
HEAVY = pytest.mark.heavy
ignore_drops = pytest.mark.filterwarnings("ignore::cfmatch.CfmatchWarning")


def again(saved):
    """Twice, since a loaded object may be saved too."""
    return loads(dumps(loads(dumps(saved))))


def same(first, second):
    assert_frame_equal(first, second, rtol=1e-10, atol=1e-12)


def same_result(first, second):
    assert str(first) == str(second)
    for name in ("units", "pairs", "estimates"):
        same(getattr(first, name), getattr(second, name))
    same(first.balance(), second.balance())
    same(first.by("a"), second.by("a"))
    unit = first.pairs.id.iloc[0]
    same(first.explain(unit), second.explain(unit))
    assert_series_equal(first.geometry_weights, second.geometry_weights)


def same_checks(first, second):
    assert str(first.heterogeneity(3)) == str(second.heterogeneity(3))
    assert str(first.sensitivity()) == str(second.sensitivity())
    same(*(each.sensitivity(benchmarks=["d", "b"]).benchmarks for each in (first, second)))


TRAINED = ("prediction", "infonce", "mine", "autoencoder")


def pretrain(**options):
    roles = {"covariates": SAMPLE.covariates, "surrogates": SAMPLE.surrogates, "outcome": "outcome"}
    return cfmatch.pretrain(SAMPLE.history(), **roles | {"method": "linear"} | options)


def same_trial(first, second):
    assert str(first) == str(second)
    same(first.units, second.units)
    same(first.targeting(), second.targeting())


@pytest.fixture(scope="module")
def result():
    return match(TABLE, folds=3, cluster="site")


@pytest.fixture(scope="module")
def rep():
    return pretrain()


@pytest.fixture(scope="module")
def small():
    return (FIXTURES / "design.cfmatch").read_bytes()


def test_a_loaded_result_answers_as_before(result, tmp_path):
    result.save(tmp_path / "result")
    loaded = cfmatch.load(tmp_path / "result")
    same_result(result, loaded)
    same_checks(result, loaded)
    same(result.predict(NEW), loaded.predict(NEW))
    assert dumps(result) == (tmp_path / "result").read_bytes()


def test_saving_computes_no_table_and_searches_no_neighbours():
    fresh = match(TABLE, folds=3)
    before = set(vars(fresh)), set(vars(fresh._analysis))
    dumps(fresh)
    assert (set(vars(fresh)), set(vars(fresh._analysis))) == before
    assert "matches" not in before[1]


@pytest.mark.parametrize(
    "geometry",
    [
        *(pytest.param(g, marks=[HEAVY] * isinstance(g, Trained), id=n) for n, g in NAMED.items()),
        Coordinates(["m0"]),
        Stretch(method="metric"),
        Stretch(model=Ridge()),
        Forest(model=RandomForestRegressor(5, min_samples_leaf=5), dim=4),
    ],
)
def test_every_geometry_is_saved_whole(geometry):
    geometry = replace(geometry, steps=10) if isinstance(geometry, Trained) else geometry
    fresh = match(TABLE, folds=3, geometry=geometry)
    loaded = again(fresh)
    same(fresh.units, loaded.units)
    if geometry.name != "occ_raw":
        same(fresh.predict(NEW), loaded.predict(NEW))


def test_every_tag_names_its_own_class_and_every_named_geometry_has_one():
    places = {graph._place(graph.resolve(tag)) for tag in KINDS}
    assert places == {f"cfmatch.{place}" for place in KINDS.values()}
    assert len(places) == len(KINDS)
    assert {graph._place(type(geometry)) for geometry in NAMED.values()} <= places
    with pytest.raises(cfmatch.CfmatchError, match=r"Noise cannot be saved until store/kinds"):
        store.encode(Noise(np.arange(1), 0.0, 1.0, np.ones(1)))


@ignore_drops
@pytest.mark.parametrize(
    ("options", "lost"),
    [
        ({"outcome_model": Ridge()}, "Ridge"),
        ({"propensity_model": LogisticRegression(), "caliper": {"a": 0.02}}, "LogisticRegression"),
        ({"geometry": OCC(model=Ridge())}, "Ridge"),
    ],
)
def test_without_a_users_model_only_predict_is_lost(options, lost):
    fresh = match(TABLE, folds=3, **options)
    loaded = again(fresh)
    same_result(fresh, loaded)
    same_checks(fresh, loaded)
    with pytest.raises(InputError, match=f"{lost}, which was not stored"):
        loaded.predict(NEW)


def test_without_a_users_geometry_only_predict_is_lost():
    @dataclass(frozen=True)
    class First(Blind):
        name = "first"

        def _locate(self, cohort, learning):
            return Embedding(Points(cohort.x[:, :1]), lambda rows: rows.x[:, :1])

    fresh = match(TABLE, folds=3, geometry=First())
    same_result(fresh, loaded := again(fresh))
    with pytest.raises(InputError, match="First, which was not stored"):
        loaded.predict(NEW)


@ignore_drops
@pytest.mark.parametrize(
    "options",
    [
        {"geometry": "propensity", "replace": False, "propensity_caliper": 0.2},
        {"geometry": "mahalanobis", "method": "optimal", "exact": ["ward"]},
    ],
)
def test_a_loaded_design_keeps_its_fingerprint_and_analyses_as_before(options):
    fresh = cfmatch.design(TABLE, **DESIGN, **options)
    loaded = again(fresh)
    assert (loaded.fingerprint, str(loaded)) == (fresh.fingerprint, str(fresh))
    same(fresh.units, loaded.units)
    same(fresh.matched_data(), loaded.matched_data(TABLE))
    with pytest.raises(InputError, match="does not hold the table"):
        loaded.matched_data()
    later = TABLE.assign(y=TABLE.y.mask(TABLE.index < 5))
    first, second = (d.analyze(later, "y", missing="drop", folds=3) for d in (fresh, loaded))
    same_result(first, again(second))
    same(first.matched_data(), again(second).matched_data(later))


@pytest.mark.parametrize("model", [None, Ridge()])
def test_several_arms_are_saved(model):
    table = TABLE.assign(t=pd.Categorical(np.array(["low", "high", "none"])[np.arange(150) % 3]))
    options = {"outcome": "y", "folds": 3, "repeats": 1, "outcome_model": model}
    fresh = cfmatch.match_arms(table, **DESIGN, **options, control="none")
    loaded = again(fresh)
    assert str(fresh) == str(loaded)
    same(fresh.units, loaded.units)
    same(fresh.pairs, loaded.pairs)
    if model is None:
        same(fresh.predict(NEW), loaded.predict(NEW))
    else:
        with pytest.raises(InputError, match="not stored"):
            loaded.predict(NEW)


def test_unused_columns_are_not_saved_and_come_back_with_the_table(result):
    data = dumps(result)
    assert b"PRIVATE" not in data
    assert TABLE.m0.to_numpy()[:1].tobytes() not in data
    assert TABLE.a.to_numpy()[:1].tobytes() in data
    loaded, shuffled = loads(data), TABLE.sample(frac=1, random_state=0)
    same(result.by("site"), loaded.by("site"))
    same(result.by("ward"), loaded.by("ward", data=shuffled))
    same(result.by("ward"), loaded.by("ward", data=pl.from_pandas(TABLE)))
    same(result.matched_data(), loaded.matched_data(shuffled).sort_index())
    with pytest.raises(InputError, match=r"'ward' was not saved.*data=table"):
        loaded.by("ward")
    with pytest.raises(InputError, match="does not hold the table"):
        loaded.matched_data()
    others = {
        "149 units": TABLE[1:],
        "'y'": TABLE.assign(y=-TABLE.y),
        "'b'": TABLE.assign(b=TABLE.e),
    }
    for problem, other in others.items():
        with pytest.raises(InputError, match=f"result's rows.*{problem}"):
            loaded.by("ward", data=other)


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(m, marks=[HEAVY] * (m not in ("linear", "raw", *published._LINEAR)))
        for m in METHODS
    ],
)
def test_every_representation_is_saved_whole(method):
    fresh = pretrain(method=method, **{"epochs": 1} if method in TRAINED else {})
    loaded, trial = again(fresh), SAMPLE.trial()
    assert str(fresh) == str(loaded)
    same(fresh.transform(trial), loaded.transform(trial))
    assert_series_equal(fresh.surrogate_index(trial), loaded.surrogate_index(trial), rtol=1e-10)


@pytest.mark.parametrize("target", ["outcome", "index"])
@pytest.mark.parametrize("index", ["linear", "forest"])
def test_a_loaded_trial_answers_as_before(index, target):
    options = {"treatment": "treated", "target": target}
    fresh = cfmatch.trial_cate(SAMPLE.trial(), pretrain(index=index), **options)
    same_trial(fresh, loaded := again(fresh))
    same(fresh.predict(SAMPLE.test()), loaded.predict(SAMPLE.test()))


def test_a_forest_index_is_left_out_of_a_representation():
    fresh, trial = pretrain(index="forest"), SAMPLE.trial()
    trial.outcome += np.random.default_rng(0).normal(0, 5, len(trial))  # so no slope is fitted
    loaded = again(fresh)
    with pytest.raises(InputError, match="surrogate index, which was not stored"):
        loaded.surrogate_index(trial)
    first, second = (cfmatch.trial_cate(trial, r, treatment="treated") for r in (fresh, loaded))
    same(first.units, again(second).units)
    assert "Surrogacy test" in str(again(first))
    assert str(again(first)) == str(first)
    assert "Surrogacy test" not in str(second)


@HEAVY
def test_without_an_econml_learner_only_predict_is_lost(rep):
    fresh = cfmatch.trial_cate(SAMPLE.trial(), rep, treatment="treated", learner="x")
    same_trial(fresh, loaded := again(fresh))
    with pytest.raises(InputError, match="XLearner, which was not stored"):
        loaded.predict(SAMPLE.test())


def test_no_file_holds_a_value_of_a_history_row(rep):
    past, trial = rep._model.reference, SAMPLE.trial()
    values = [SAMPLE.history().to_numpy(), past.x, past.s, past.y, rep._model.place(past.x).phi]
    values = np.concatenate([part.ravel() for part in values])
    values = values[values != values.round(3)]

    def found(data):
        words = np.frombuffer(data, "<u8", len(data) // 8)
        return np.isin(values.view("<u8"), words).sum()

    assert found(b"".join(store.encode(rep))) >= past.x.size / 2  # the search can find them
    design = cfmatch.design(trial, treatment="treated", covariates=["x0"], geometry=rep)
    holders = [cfmatch.trial_cate(trial, rep, treatment="treated"), design]
    for saved in (rep, pretrain(index="forest"), *holders, design.analyze(trial, "outcome")):
        assert found(dumps(saved)) == 0
    assert again(design).fingerprint == design.fingerprint


def test_diagnose_needs_the_history_only_for_coverage(rep):
    loaded, trial = again(rep), SAMPLE.trial()
    whole, part = (each.diagnose(trial, treatment="treated") for each in (rep, loaded))
    lost = ["cohort_auc", "coverage", "coverage_control", "coverage_treated"]
    assert part[lost].isna().all()
    assert_series_equal(part.drop(lost), whole.drop(lost))
    history = SAMPLE.history()[::-1]
    assert_series_equal(loaded.diagnose(trial, treatment="treated", history=history), whole)
    for other in (history[1:], history.assign(x3=history.x3 + 0.1)):
        with pytest.raises(InputError, match="not the table that was given to pretrain"):
            loaded.diagnose(trial, history=other)


PARIS = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris", name="day")
# One day has 23 hours. pandas 2 would go on calling them daily in another zone.
UNEVEN = pd.DatetimeIndex(PARIS, freq=None)
LABELS = [
    *("<b>\0é\ud800", 2**70, True, -0.5, float("inf"), None, b"\xff", ("a", (1, None)), pd.NA),
    *(np.int8(3), np.float32(0.1), np.str_("s"), np.datetime64("2020-01-01"), pd.NaT, PARIS[1]),
    *(dt.date(2020, 1, 2), dt.time(3, 4), dt.timedelta(1, 2, 3), pd.Timedelta(1), Decimal("1.10")),
    *(dt.datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), UUID(int=5), frozenset("ab")),
    *(pd.Period("2020Q1"), pd.Interval(0, 1, "both")),
]
INDEXES = [
    *(PARIS, UNEVEN.tz_convert("UTC"), UNEVEN.tz_convert(dt.timezone(dt.timedelta(hours=-3)))),
    *(
        PARIS.tz_localize(None).as_unit("s"),
        UNEVEN - PARIS[0],
        pd.RangeIndex(9, 0, -3, name=(1, 2)),
    ),
    *(pd.period_range("2020-01", periods=3, freq="M"), pd.interval_range(0, 3)),
    *(pd.Index(["a", None, "a\0b"], dtype=kind) for kind in (object, "str", "string")),
    *(pd.Index([1, None, 0], dtype=kind) for kind in ("Int64", "UInt8", "Float32", "boolean")),
    pd.Index([1, True, 1.0], dtype=object),
    pd.Index([2**64 - 1, 0, 1], dtype="uint64"),
    pd.Index([(1, "a"), (2, "b"), (3, "c")], tupleize_cols=False),
    pd.CategoricalIndex(["b", None, "a"], ["c", "b", "a"], ordered=True),
    pd.CategoricalIndex(pd.cut([1, 2, 3], 2)),
    pd.MultiIndex.from_arrays([PARIS, ["x", None, "x"]], names=["day", 0]),
]


def through(value):
    return store.decode(b"".join(store.encode(value)))


def test_labels_keep_their_value_and_type():
    assert [(type(v), repr(v)) for v in through(LABELS)] == [(type(v), repr(v)) for v in LABELS]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_indexes_and_columns_come_back_equal(index):
    assert_index_equal(through(index), index, exact=True)
    frame = pd.DataFrame({("a", 1): pd.Series(index.get_level_values(0)), 2: 0.5}).set_axis(index)
    assert_frame_equal(through(frame), frame, check_exact=True)


def test_a_table_of_odd_types_gives_the_same_tables():
    days = pd.date_range("2024-03-01", periods=150, tz="Europe/Paris")
    table = TABLE.assign(
        t=np.where(TABLE.t, "drug", "none"), who=[f"p{i}" for i in range(150)], b=days
    )
    table = table.assign(
        c=pd.Categorical(TABLE.ward), d=TABLE.site.astype("Int64").mask(TABLE.d > 1)
    )
    table.index = pd.MultiIndex.from_arrays([days, TABLE.ward])
    fresh = match(table, folds=3, treated="drug", id="who")
    same_result(fresh, again(fresh))


def test_a_value_of_an_unknown_type_is_refused_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "design").write_bytes(b"good")
    table = TABLE.set_axis([object() for _ in range(150)])
    with pytest.raises(InputError, match=r"type object.*cannot be saved"):
        cfmatch.design(table, **DESIGN, geometry="euclidean").save(path)
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:  # noqa: PT012
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"good", [path])


def test_bad_paths_are_named_and_permissions_are_kept(rep, tmp_path):
    for path, problem in [(tmp_path, "folder"), (tmp_path / "no" / "f", "not exist"), (3, "int")]:
        with pytest.raises(InputError, match=problem):
            rep.save(path)
    for path, problem in [(tmp_path, "not a file"), (tmp_path / "f", "no such file")]:
        with pytest.raises(InputError, match=problem):
            cfmatch.load(path)
    (usual := tmp_path / "usual").touch()
    rep.save(path)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    rep.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def predicts_without_learning_libraries(path):
    code = (
        "import sys; sys.modules.update(torch=None, sklearn=None, lightgbm=None)\n"
        "import cfmatch, pandas\n"
        "new = pandas.DataFrame([dict(a=0, b=0, c=0, d=0, site='north')])\n"
        "assert cfmatch.load(sys.argv[1]).predict(new).cate.notna().all()"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_loading_needs_no_learning_library():
    predicts_without_learning_libraries(FIXTURES / "result.cfmatch")


@HEAVY
def test_a_neural_geometry_predicts_without_torch(tmp_path):
    match(TABLE, folds=3, geometry=replace(NAMED["neural"], steps=10)).save(tmp_path / "f")
    predicts_without_learning_libraries(tmp_path / "f")


def repacked(data, change, compression=zipfile.ZIP_STORED):
    source, out = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(out, "w", compression) as archive:
        for name in source.namelist():
            content = source.read(name)
            archive.writestr(name, change(content) if name == "manifest.json" else content)
    return out.getvalue()


def test_truncated_foreign_newer_edited_and_compressed_files_are_refused(small, tmp_path):
    assert loads(repacked(small, bytes)).fingerprint == loads(small).fingerprint
    np.savez(other := io.BytesIO(), a=np.ones(3))
    cases = [
        *((small[:size], "truncated") for size in (50, len(small) // 2, len(small) - 1)),
        *((data, "not a file that cfmatch") for data in (b"", b"a,b\n1,2", other.getvalue())),
        (repacked(small, lambda m: m.replace(b'"format":1', b'"format":2')), "format 2.*upgrade"),
        (repacked(small, lambda m: m.replace(b"ATT", b"ATC")), "changed after it was saved"),
        (repacked(small, bytes, zipfile.ZIP_DEFLATED), "compressed"),
        (b"".join(store.encode([1])), "no result"),
    ]
    for data, problem in cases:
        (tmp_path / "f").write_bytes(data)
        with pytest.raises(InputError, match=f"Cannot load .*{problem}"):
            cfmatch.load(tmp_path / "f")


def test_a_flipped_bit_is_refused_or_changes_nothing(small):
    whole, refused = dumps(loads(small)), 0
    places = [*range(64), *range(64, len(small), 101), *range(len(small) - 200, len(small))]
    for place in places:
        flipped = bytearray(small)
        flipped[place] ^= 1 << place % 8
        try:
            assert dumps(loads(flipped)) == whole
        except InputError:
            refused += 1
    assert refused > len(small) // 101


def rewritten(data, tag, change):
    objects, arrays = container.unpack(data)
    change(next(node for node in objects if node[:2] == ["new", tag]))
    return b"".join(container.pack(objects, arrays))


@pytest.mark.parametrize(
    ("tag", "change", "problem"),
    [
        ("rules", lambda node: node.__setitem__(1, "pathlib.Path"), "does not know"),
        ("rules", lambda node: node[2].update(later=1), "field 'later'.*upgrade"),
        ("cohort", lambda node: node[2].pop("x"), "lacks 'x'"),
        ("cohort", lambda node: node[2].update(n_input=5), "disagree in shape"),
        ("cohort", lambda node: node[2].update(x=node[2]["y"]), "damaged"),
    ],
)
def test_unknown_types_and_wrong_shapes_are_refused(small, tag, change, problem):
    with pytest.raises(InputError, match=problem):
        loads(rewritten(small, tag, change))


def test_a_field_that_an_older_file_lacks_takes_its_default(small):
    older = loads(rewritten(small, "embedding", lambda node: node[2].pop("learned")))
    assert older._embedding.learned == {}


@pytest.mark.parametrize("role", ["multi", "index", "id", "cluster"])
def test_rows_filtered_out_before_the_fit_leave_no_label_in_the_file(role):
    names = [f"p{row}" if row < 120 else f"WITHDRAWN{row}" for row in range(150)]
    table = TABLE.assign(who=pd.Categorical(names), c=pd.Categorical(TABLE.ward))
    table["c"] = table.c.cat.add_categories("WITHDRAWN")
    if role in ("multi", "index"):
        table = table.set_index(["ward", "who"] if role == "multi" else "who")
    table = table.iloc[:120]
    fresh = match(table, folds=3, **({role: "who"} if role in ("id", "cluster") else {}))
    assert b"WITHDRAWN" not in dumps(fresh)
    loaded = again(fresh)
    for ask in (
        lambda result: result.units,
        lambda result: result.by("c"),
        lambda result: result.predict(table),
        lambda result: result.matched_data(table),
    ):
        assert ask(loaded).to_csv() == ask(fresh).to_csv()
