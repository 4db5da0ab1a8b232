"""Files that the release of format 1 saved still open, with the numbers that they reported."""

import json
import runpy
import zipfile
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import cfmatch

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
READINGS = runpy.run_path(FIXTURES / "readings.py")
NAMES = sorted({path.stem for path in FIXTURES.glob("*.json")} - {"tags"})
# Drawing is slow, so the other reports wait for the heavy tests.
QUICK_REPORTS = {"result_caliper", "result_own_models", "design", "arms", "trial"}


@cache
def loaded(name):
    return cfmatch.load(FIXTURES / f"{name}.cfmatch")


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def flat(value, path=""):
    """Give each number or text under its path, so that a failure names it."""
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in flat(part, f"{path}/{key}").items()}


def assert_as_recorded(saved, name):
    expected = recorded(name)
    found = READINGS["kept"](saved, pd.DataFrame(expected["new"]), expected["estimator"])
    assert flat(found) == {
        path: pytest.approx(value, rel=1e-8, abs=1e-10) if isinstance(value, float) else value
        for path, value in flat(expected["kept"]).items()
    }


def tags_in(node):
    """Read the manifest directly, since loading may put newer objects in place of the saved."""
    if isinstance(node, list) and node[:1] in (["new"], ["function"]):
        yield node[1]
    if isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            yield from tags_in(part)


@pytest.mark.parametrize("name", NAMES)
def test_files_of_format_1_give_their_recorded_numbers(name):
    assert_as_recorded(loaded(name), name)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_is_saved_again_keeps_those_numbers(name, tmp_path):
    loaded(name).save(tmp_path / "again")
    assert_as_recorded(cfmatch.load(tmp_path / "again"), name)


@pytest.mark.parametrize("name", NAMES)
def test_the_other_tables_build_in_their_recorded_shapes(name):
    saved, expected = loaded(name), recorded(name)["rebuilt"]
    if isinstance(saved, cfmatch.Result):  # these have gained a column each
        expected["by"][1] += "estimator" in saved.by("a")
        expected["units"][1] += "score" in saved.units
    assert READINGS["rebuilt"](saved) == expected


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.heavy] * (name not in QUICK_REPORTS))
        for name in NAMES
        if not name.startswith("representation")
    ],
)
def test_the_report_builds(name, tmp_path):
    assert "</html>" in loaded(name).report(tmp_path / "report.html", units=True).read_text("utf-8")


def test_every_tag_of_the_release_occurs_in_a_file_with_recorded_numbers():
    assert sorted(path.stem for path in FIXTURES.glob("*.cfmatch")) == NAMES
    found = set()
    for name in NAMES:
        with zipfile.ZipFile(FIXTURES / f"{name}.cfmatch") as archive:
            manifest = json.loads(archive.read("manifest.json"))
        assert manifest["format"] == 1
        found.update(tags_in(manifest["body"]["objects"]))
    assert found == set(recorded("tags"))
    assert len(found) == 106


def test_a_result_with_calibrated_weights_says_so_once_and_a_new_one_does_not(fit, tmp_path):
    loaded("result_caliper").save(tmp_path / "old")
    assert str(cfmatch.load(tmp_path / "old")).count("saved with calibrated") == 1
    fit.save(tmp_path / "new")
    assert str(cfmatch.load(tmp_path / "new")) == str(fit)
