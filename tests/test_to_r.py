"""`to_r`, always in a fresh process: see r_session.py."""

import ast
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from r_session import RSession

ROOT = Path(__file__).parents[1]
SAVED = ROOT / "tests/fixtures/format1"
CLASSES = {
    "result": "cfmatch",
    "design": "cfmatch_design",
    "arms": "cfmatch_arms",
    "trial": "cfmatch_trial",
    "representation": "cfmatch_representation",
}


def load(kind):
    import cfmatch  # not at the top: R's process imports this file

    return cfmatch.load(SAVED / f"{kind}.cfmatch")


def in_r(kind, code):
    from rpy2 import robjects
    from rpy2.rinterface_lib.embedded import RRuntimeError
    from rpy2.robjects import pandas2ri

    with (robjects.default_converter + pandas2ri.converter).context():
        handed = load(kind).to_r()
    try:
        return list(robjects.r(f"function(x) {code}")(handed))
    except RRuntimeError as error:  # unpickling it would load R in pytest's process
        raise RuntimeError(str(error)) from None


def interrupt_handler():
    return signal.getsignal(signal.SIGINT)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    library = str(tmp_path_factory.mktemp("library"))
    with RSession() as session:
        session(
            """install.packages(source, library, NULL, type = "source", quiet = TRUE,
                                INSTALL_opts = c("--no-docs", "--no-byte-compile"))
               .libPaths(c(library, .libPaths()))
               list()""",
            source=str(ROOT / "r-wrapper"),
            library=library,
        )
        yield session


def test_r_takes_every_kind_of_result_as_its_own(installed):
    def ask(kind, code):
        return installed.submit(in_r, kind, code).result()

    for kind, name in CLASSES.items():
        assert ask(kind, "class(x)") == [name, "cfmatch_object"]
        assert ask(kind, "capture.output(print(x))")[0] == str(load(kind)).splitlines()[0]
        assert ask(kind, "capture.output(summary(x))")
    for kind in ("result", "trial"):
        fit = load(kind)
        found = ask(kind, "c(coef(x), confint(x), generics::tidy(x)$std.error)")
        assert found == pytest.approx([fit.estimate, *fit.conf_int, fit.std_error], rel=1e-12)
    assert ask("arms", "coef(x)") == pytest.approx(list(load("arms").contrasts["estimate"]))
    assert ask("design", "x$pairs$match_id") == list(load("design").pairs["match_id"] + 1)
    assert installed.submit(interrupt_handler).result() is signal.default_int_handler


def test_r_offers_only_extras_that_exist(installed):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    offered = installed("list(extras = cfmatch:::python_extras)")["extras"]
    assert {"neural"} <= set(offered) <= set(project["optional-dependencies"])


def script(first="", **variables):
    """A new Python that runs `first` and then `to_r`."""
    code = f"{first}\nimport cfmatch\ncfmatch.load({str(SAVED / 'design.cfmatch')!r}).to_r()"
    changed = os.environ | {"RPY2_CFFI_MODE": "ABI"} | variables
    kept = {name: value for name, value in changed.items() if value is not None}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=kept, capture_output=True, text=True, timeout=60)


def refusal(first="", **variables):
    ended = script(first, **variables)
    assert "cfmatch.errors.CfmatchError: " in ended.stderr, ended.stderr
    return ended.stderr.rpartition("CfmatchError: ")[2]


@pytest.fixture(scope="module")
def home(installed):
    return installed("list(home = R.home())")["home"][0]


def test_python_still_exits(installed, home):
    library = installed("list(first = .libPaths()[1])")["first"][0]
    ended = script("import rpy2.robjects", R_HOME=home, R_LIBS=library)
    assert ended.returncode == 0, ended.stderr


def test_a_missing_rpy2_is_named():
    assert 'pip install ".[r]"' in refusal("import sys; sys.modules['rpy2'] = None")


@pytest.mark.parametrize("given", [None, "/no/such/r"])
def test_a_missing_r_is_named(given):
    assert "needs R, and found none" in refusal(R_HOME=given, PATH="")


def test_a_missing_r_package_is_named(home):
    # Hidden this way even from a developer who has installed it.
    hide = "from rpy2.robjects import r; r('system.file <- function(...) character(1)')"
    assert "install.packages(" in refusal(hide, R_HOME=home)


def test_an_old_cxx_library_gets_the_way_out(home):
    # Whether the real clash happens depends on the system's libstdc++.
    clash = """
import sys
class Clash:
    def find_spec(self, name, *_):
        if name == "rpy2.robjects":
            raise OSError("libstdc++.so.6: version `CXXABI_1.3.15' not found")
sys.meta_path.insert(0, Clash())"""
    message = refusal(clash, R_HOME=home)
    assert "before any other import" in message
    assert shlex.split(re.search(r"LD_LIBRARY_PATH=(.*)\.\n", message)[1]) == [
        str(Path(home).parent)
    ]


def messages():
    """Yield the text of each string in the package's source, with 'x' for what is filled in."""
    for path in (ROOT / "python/cfmatch").rglob("*.py"):
        if {"r", "distributed", "datasets", "to_r.py"} & set(path.relative_to(ROOT).parts):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text())))
        skipped = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        skipped |= {id(v) for node in nodes if isinstance(node, ast.JoinedStr) for v in node.values}
        for node in (node for node in nodes if id(node) not in skipped):
            if isinstance(node, ast.JoinedStr):
                yield "".join(
                    v.value if isinstance(v, ast.Constant) else "'x'" for v in node.values
                )
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def test_no_message_reaches_r_with_python_in_it():
    from cfmatch.r import spelling

    python = re.compile(
        r"\b(pandas|numpy|np|pd|cfmatch|sklearn|econml)\.\w"  # a module's member
        r"|(?<!as)\.[a-z_]+[(\[]"  # a method
        r"|(?<![\w$.])(?!POSIX)[A-Z]\w+\("  # a class
        r"|(= ?|such as )[(\[{]|\{'|\b(True|False)\b"
    )
    # R sends none of these tables, and R's own tests run the advice that names a geometry.
    exempt = re.compile("Dask table|or Arrow table|table's index in another|geometry[.]'x'")
    sentences = [text for text in messages() if re.search(r"[a-z]+ [a-z]+ [a-z]+", text)]
    assert len(sentences) > 500
    spelled = [spelling.message(text) for text in sentences if not exempt.search(text)]
    assert [text for text in spelled if python.search(re.sub(r"import\(.*?\)", "", text))] == []
