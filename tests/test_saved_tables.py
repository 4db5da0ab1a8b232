"""A cohort as people save it, read with pandas' defaults: the clean answer, or the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import cfmatch
from cfmatch.cohort import Cohort, Roles

N = 120
rng = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "id": np.arange(N) + 1,
        "t": rng.permutation(N) % 3 // 2,
        "sex": rng.integers(0, 2, N),
        "age": rng.integers(20, 80, N),
        "v": rng.permutation(N) % 30 * 101 / 10 + 900,
        "y": rng.integers(100, 200, N),
        "z": rng.integers(20, 50, N),
    }
)
DAYS = pd.Timestamp("2020-01-03") + pd.to_timedelta(rng.permutation(N) % 30 * 17, unit="D")
YES = rng.random(N) < 0.5
ROLES = {
    "covariate": {"covariates": ["age", "v"]},
    "outcome": {"outcome": "v"},
    "exact": {"exact": ["v"]},
    "caliper": {"caliper": ["v"]},
    "weights": {"sampling_weights": "v"},
    "treatment": {"treatment": "v"},
}
MEASURED = [role for role in ROLES if role != "treatment"]


def cohort(data, role):
    usual = {"treatment": "t", "outcome": "y", "covariates": ["age"]}
    return Cohort.from_table(data, Roles(**usual | ROLES[role]))


def saved(data=CLEAN, **options):
    return data.to_csv(index=False, lineterminator="\n", **options)


def read(text):
    return pd.read_csv(io.BytesIO(text.encode()))


def column(values):
    return read(saved(CLEAN.assign(v=values)))


def assert_same(a, b):
    for field in ("x", "arm", "y", "weights", "strata", "calipers"):
        assert_array_equal(getattr(a, field), getattr(b, field), err_msg=field)


HEADER, *ROWS = saved().splitlines()


def lines(*rows):
    return "\n".join(rows) + "\n"


HARMLESS = {
    "blank rows": lines("", HEADER, *ROWS[:9], "", ",,,,,,", *ROWS[9:], ",,,,,,", ""),
    "byte-order mark": "\ufeff" + saved(CLEAN.iloc[:, 1:]),
    "trailing delimiters in the header too": saved().replace("\n", ",\n"),
    "Windows line ends": saved().replace("\n", "\r\n"),
    "padded cells": lines(HEADER, *(row.replace(",", ", ") for row in ROWS)),
    "a note at the foot": lines(HEADER, *ROWS, "Source: registry"),
}
HARMFUL = {
    "semicolons": (saved(sep=";"), "name holds semicolons"),
    "semicolons and decimal commas": (saved(sep=";", decimal=","), "name holds semicolons"),
    "tabs": (saved(sep="\t"), "name holds tabs"),
    "title": (lines("Cohort,,,,,,", HEADER, *ROWS), "real header is in row 2"),
    "bare title": (lines("Cohort", HEADER, *ROWS), "real header is in row 2"),
    "title and gap": (lines("Cohort,,,,,,", ",,,,,,", HEADER, *ROWS), "real header is in row 3"),
    "units": (lines(HEADER, ",0/1,0/1,years,mg,mmHg,cm", *ROWS), "row of units"),
    "some units": (lines(HEADER, ",,,years,mg,mmHg,cm", *ROWS), "row of units"),
    "repeated header": (lines(HEADER, *ROWS[:50], HEADER, *ROWS[50:]), "header is repeated"),
    "totals": (lines(HEADER, *ROWS, "Total,40,60,6000,125580,18000,4000"), "row of totals"),
    "some totals": (lines(HEADER, *ROWS, "Total,,,,125580,18000,"), "row of totals"),
    "padded header": (lines(HEADER.replace(",", " , "), *ROWS), "' t '. That name has extra sp"),
}


@pytest.mark.parametrize("role", MEASURED)
@pytest.mark.parametrize("layout", HARMLESS)
def test_a_harmless_layout_gives_the_clean_cohort(layout, role):
    assert_same(cohort(read(HARMLESS[layout]), role), cohort(CLEAN, role))


@pytest.mark.parametrize("layout", HARMFUL)
def test_a_misread_layout_is_refused_with_its_cause(layout):
    text, cause = HARMFUL[layout]
    data = read(text)
    for role in MEASURED:
        with pytest.raises(cfmatch.InputError, match=cause):
            cohort(data, role)
    with pytest.raises(cfmatch.InputError, match=cause):
        cfmatch.design(data, treatment="t", covariates=["age", "v"])
    with pytest.raises(cfmatch.InputError, match=cause):
        cfmatch.match(data, treatment="t", outcome="y", covariates=["age", "v"])


def marked(marker):
    return CLEAN.v.astype(object).mask(CLEAN.id % 11 == 0, marker)


SPELLINGS = {
    "decimal commas": (CLEAN.v.astype(str).str.replace(".", ","), r",\d' is not a number"),
    "thousands": (CLEAN.v.map("{:,.1f}".format), r"'1,\d+\.\d' is not a number"),
    "percent": (CLEAN.v.map("{}%".format), "%' is not a number"),
    "dd/mm/yyyy": (DAYS.strftime("%d/%m/%Y"), "dates or times as text"),
    "dd.mm.yy": (DAYS.strftime("%d.%m.%y"), "dates or times as text"),
    "3 Jan 2020": (DAYS.strftime("%d %b %Y").str.lstrip("0"), "dates or times as text"),
    "yyyymmdd": (DAYS.strftime("%Y%m%d"), "yyyymmdd"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelled_numbers_and_dates_are_refused_wherever_their_size_matters(spelling):
    values, cause = SPELLINGS[spelling]
    data, clean = column(values), CLEAN.assign(v=DAYS) if "not a" not in cause else CLEAN
    for role in ("covariate", "outcome", "caliper", "weights")[: 3 + (spelling != "yyyymmdd")]:
        with pytest.raises(cfmatch.InputError, match=f"'v'.*{cause}"):
            cohort(data, role)
    with pytest.raises(cfmatch.InputError, match=r"'v'.*30 values"):
        cohort(data, "treatment")
    ours, theirs = cohort(data, "exact"), cohort(clean, "exact")
    pairs = zip(ours.strata[ours.rows.argsort()], theirs.strata[theirs.rows.argsort()], strict=True)
    assert len(set(pairs)) == len(set(ours.strata)) == len(set(theirs.strata))


@pytest.mark.parametrize("role", ROLES)
def test_a_missing_marker_is_missing_or_is_shown(role):
    with pytest.raises(cfmatch.InputError, match=r"'v'.*'\.'"):
        cohort(column(marked(".") if role != "treatment" else CLEAN.t.mask(~YES, ".")), role)
    for marker in ("NA", "n/a"):
        if role in ("covariate", "exact", "caliper"):
            assert_same(cohort(column(marked(marker)), role), cohort(column(marked(None)), role))
        else:
            with pytest.raises(cfmatch.InputError, match="'v' is missing in 10 rows"):
                cohort(column(marked(marker)), role)


@pytest.mark.parametrize("role", ROLES)
def test_true_and_false_are_one_and_zero(role):
    spelled = np.where(YES, np.resize(["TRUE", "True", "true"], N), "FALSE")
    assert_same(cohort(column(spelled), role), cohort(column(YES * 1), role))


def test_yes_and_no_are_levels_unless_spelled_in_several_ways():
    data = column(np.where(YES, "yes", "no"))
    for role in ("covariate", "exact"):
        assert_same(cohort(data, role), cohort(column(YES * 1), role))
        with pytest.raises(cfmatch.InputError, match="several ways"):
            cohort(column(np.where(YES, np.resize(["yes", "Y"], N), "no")), role)
    causes = {"treatment": "treated='yes'", "outcome": "which is the event"}
    for role in ("treatment", "outcome", "caliper", "weights"):
        with pytest.raises(cfmatch.InputError, match=causes.get(role, "is not a number")):
            cohort(data, role)


def test_totals_are_found_where_no_treatment_gives_them_away():
    data = pd.concat([CLEAN, CLEAN.sum().to_frame().T], ignore_index=True)
    with pytest.raises(cfmatch.InputError, match=r"'y'.*row of totals"):
        cfmatch.pretrain(data, covariates=["age"], surrogates=["v"], outcome="y", method="linear")


def test_tables_that_only_resemble_a_misread_are_taken():
    empty = CLEAN.assign(notes=np.nan)
    for data in (
        empty.sample(frac=1, random_state=0),
        empty.set_index("id"),
        CLEAN.assign(key=np.uint64(1), notes=np.nan).set_axis(CLEAN.id.to_numpy()),
        CLEAN.set_axis([f"p{i}" for i in range(N)]),
        CLEAN.assign(**{"Unnamed: 7": np.nan}).set_axis(CLEAN.id.to_numpy()),
    ):
        assert_same(cohort(data, "covariate"), cohort(CLEAN, "covariate"))
    assert cohort(column(20_000_000 + CLEAN.id * 977), "covariate").x.shape == (N, 2)


def test_a_filtered_table_of_whole_numbers_is_not_taken_for_a_shifted_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": rng.integers(2, size=300), "centile": rng.integers(100, size=300)})
    kept = table[table.index % 3 > 0]
    assert len(cfmatch.design(kept, treatment="t", covariates=["centile"]).units) == 200
