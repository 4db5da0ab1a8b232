"""Nothing personal leaves unasked."""

import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from conftest import COVARIATES, match
from sklearn.linear_model import Ridge

import cfmatch

QUICK = {"outcome_model": Ridge(), "folds": 3}


@pytest.fixture
def people(table):
    site = np.resize(["north", "south"], 400).astype(object)
    site[table.t.argmax()] = "Lighthouse"
    return table.assign(
        site=site,
        patient=[f"NHS{7000 + i // 10}" for i in range(400)],
        marker=np.where(table.index == table.t.argmax(), 1.0, 0.0),
    )


@pytest.mark.parametrize("call", ["match", "design", "match_arms"])
def test_a_default_report_names_no_patient_and_no_level_of_few_people(people, call, tmp_path):
    options = {"treatment": "t", "covariates": [*COVARIATES, "site", "marker"]}
    options |= {"control": 0} if call == "match_arms" else {"exact": ["patient"]}
    options |= {} if call == "design" else {"outcome": "y", **QUICK}
    fit = getattr(cfmatch, call)(people, **options)
    assert "Lighthouse" in str(fit)
    page = fit.report(tmp_path / "report.html").read_text("utf-8")
    drawn = [*fit._chart("balance", rows=False).y.names, page]
    assert "site=north" in page
    for secret in ("Lighthouse", "NHS7", "marker=1", ">marker<"):
        assert not any(secret in text for text in drawn)


def test_a_report_names_no_stray_label_nor_one_persons_flag_but_keeps_the_worst_gap(
    people, tmp_path
):
    people["person"], people["t"] = np.arange(400) // 8, people.t.astype(str)
    people["marker"] = 1.0 * (people.person == 0)
    people.loc[:7, "t"] = "1"
    people.loc[9, ["t", "y"]] = "withdrew", np.nan
    options = {"cluster": "person", "missing": "drop", "geometry": "euclidean", **QUICK}
    fit = match(people, covariates=["a", "marker"], **options)
    page = fit.report(tmp_path / "report.html").read_text("utf-8")
    assert f"after matching: {fit.balance().smd_matched['marker']:.2f} (not shown)" in page
    assert "withdrew" not in page
    assert "marker" not in page[page.index(">Balance<") : page.index(">Overlap<")]


def test_a_reports_overlap_draws_no_bin_of_few_people(fit):
    sizes = {"Treated": fit.units.treated.sum(), "Control": (~fit.units.treated).sum()}

    def fewest(rows):
        bars = [each for each in fit._chart("overlap", rows=rows).layers if each.mark == "bars"]
        return min(((b.table.ymax - b.table.ymin) * sizes[b.label[:7]]).min() for b in bars)

    assert fewest(rows=True) == pytest.approx(1)
    assert fewest(rows=False) >= 5 - 1e-9


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("call", ["match", "design", "analyze", "match_arms"])
def test_a_file_holds_only_the_id_and_status_of_a_row_that_took_no_part(people, call, tmp_path):
    people = people.assign(w=1.0, who=np.arange(400) + 500, ward=np.arange(400) % 30 + 0.5)
    people.loc[3, ["w", "a", "site", "ward"]] = 0.0, 1.2345678, "Withdrawn", 8.7654321
    people.loc[4, ["t" if call == "design" else "y", "a", "site"]] = np.nan, -9.3456789, "Died"
    people["site"] = pd.Categorical(people.site, ["Filtered", *people.site.unique()])
    roles = {"treatment": "t", "covariates": [*COVARIATES, "site"], "missing": "drop"}
    roles |= {"sampling_weights": "w", "id": "who", "cluster": "ward"}
    if call in ("design", "analyze"):
        fit = cfmatch.design(people, **roles)
        fit = fit if call == "design" else fit.analyze(people, "y", missing="drop", **QUICK)
    else:
        arms = {"control": 0} if call == "match_arms" else {}
        fit = getattr(cfmatch, call)(people, outcome="y", **roles, **QUICK, **arms)
    fit.save(tmp_path / "fit")
    held = contents(tmp_path / "fit")
    assert people.a[5].tobytes() in held
    for secret in (1.2345678, -9.3456789, 8.7654321):
        assert np.float64(secret).tobytes() not in held
    for secret in (b"Withdrawn", b"Died", b"Filtered", b"NHS7"):
        assert secret not in held
    pd.testing.assert_frame_equal(cfmatch.load(tmp_path / "fit").units, fit.units)


def test_forgetting_the_rows_without_an_outcome_leaves_the_others_coded_as_they_were(people):
    people.loc[4, ["y", "a", "site"]] = np.nan, -9.0, "Died"
    people.loc[people.b.argmax(), "y"], people.loc[7, "b"] = np.nan, np.nan
    plan = cfmatch.design(people, treatment="t", covariates=[*COVARIATES, "site"])
    fit = plan.analyze(people, "y", missing="drop", **QUICK)
    cohort = fit._analysis.cohort
    again = cohort.encoder.transform(people.iloc[cohort.rows])[0]
    np.testing.assert_allclose(again, cohort.x, atol=1e-12)
    assert fit.matched_data(people).equals(fit.matched_data())


def test_saving_over_a_file_keeps_its_group_and_mode(fit, tmp_path):
    (path := tmp_path / "fit").touch(0o640)
    others = {*os.getgroups(), *[54321] * (os.getuid() == 0)} - {path.stat().st_gid}
    if not others:
        pytest.skip("This user belongs to one group only.")
    os.chown(path, -1, group := others.pop())
    fit.save(path)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) == (group, 0o640)
    assert cfmatch.load(path).estimate == fit.estimate


def test_a_failed_save_names_the_users_path_and_loses_nothing(fit, tmp_path, monkeypatch):
    def refuse(source, target):
        raise PermissionError(13, "Permission denied", str(source))

    (path := tmp_path / "fit").write_text("earlier")
    monkeypatch.setattr(type(path), "replace", refuse)
    with pytest.raises(PermissionError) as failure:
        fit.save(path)
    assert failure.value.filename == str(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
