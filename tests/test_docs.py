"""Every example in the README, the manual and examples/ runs as written."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from r_session import LOCAL

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HEAVY = {"dask.md", "neural.md", "trials.md", "notes.py"}  # a cluster, torch or a model hub
EMBEDS_R = ROOT / "docs/r.md"


def code(page, language):
    text = page.read_text(encoding="utf-8")
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL))


def cases(paths):
    return [
        pytest.param(path, id=path.name, marks=[pytest.mark.heavy] * (path.name in HEAVY))
        for path in paths
    ]


def run(command, env):
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def with_r(tmp_path_factory):
    """The environment of someone who has installed the R package and has this Python."""
    env = os.environ | {
        "PATH": f"{LOCAL / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "R_LIBS": str(tmp_path_factory.mktemp("library")),
        "RETICULATE_PYTHON": sys.executable,
        "RPY2_CFFI_MODE": "ABI",
    }
    run(["R", "CMD", "INSTALL", "--no-docs", "--no-byte-compile", ROOT / "r-wrapper"], env)
    return env


@pytest.mark.parametrize("page", cases(p for p in PAGES if code(p, "python") and p != EMBEDS_R))
def test_the_python_of_a_page_runs_from_top_to_bottom(page):
    Path("page.py").write_text(code(page, "python"), encoding="utf-8")
    runpy.run_path("page.py", run_name="__main__")


def test_the_python_that_embeds_r_runs_in_a_fresh_process(with_r):
    run([sys.executable, "-c", code(EMBEDS_R, "python")], with_r)


@pytest.mark.parametrize("page", cases(p for p in PAGES if code(p, "r")))
def test_the_r_of_a_page_runs_once_the_package_is_installed(page, with_r):
    lines = code(page, "r").splitlines()
    analysis = [line for line in lines if not re.match(r"(cfmatch::)?install[._]", line)]
    Path("page.R").write_text("\n".join(analysis) + "\n", encoding="utf-8")
    run(["Rscript", "page.R"], with_r)


@pytest.mark.parametrize("script", cases(sorted((ROOT / "examples").glob("*.py"))))
def test_a_worked_example_runs(script):
    # A copy, because an example writes its report beside itself.
    runpy.run_path(shutil.copy(script, Path.cwd()), run_name="__main__")
