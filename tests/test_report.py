import base64
import re
import shutil
import subprocess
import sys
import tomllib
import warnings
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import COVARIATES, match, simulate
from sklearn.linear_model import LinearRegression, LogisticRegression

import cfmatch
from cfmatch.datasets import surrogate_trial
from cfmatch.geometry import Coordinates, Stretch

ODD = "<b>$x$ \"年齢\" & 'o'</b><script>alert(1)</script>"
BLIND = {"geometry": "mahalanobis"}


class Parsed(HTMLParser):
    """What a reader sees, and the tags, plots and table rows that carry it."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.rows, self.plots, self.headings = html, [], [], [], []
        self.parts, self.inside = [], None
        self.feed(html)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.inside = tag
        if tag == "tr":
            self.rows.append([])
        if tag in ("th", "td"):
            self.rows[-1].append("")
        if tag == "img":
            self.plots.append(base64.b64decode(dict(attrs)["src"].split(",")[1]).decode())

    def handle_endtag(self, tag):
        self.inside = "th" if tag == "bdi" else None

    def handle_data(self, data):
        if self.inside not in ("style", "title"):
            self.parts.append(data)
        if self.inside in ("th", "td", "bdi"):
            self.rows[-1][-1] += data
        if self.inside == "h2":
            self.headings.append(data)

    def row(self, name):
        return next(row[1:] for row in self.rows if row[0] == name)


@pytest.fixture
def read(tmp_path):
    def reported(result, **options):
        return Parsed(result.report(tmp_path / "report.html", **options).read_text("utf-8"))

    return reported


def named(n=200):
    table = simulate(n=n).rename(columns={"d": ODD})
    return table.assign(who=[f"<i>patient{i:04}" + "f" * 50 for i in range(n)])


@pytest.fixture(scope="module")
def results():
    table, roles = named(), {"covariates": ["a", "b", ODD], "id": "who"}
    table["two"] = np.where(table.t, ODD, "usual")
    table["three"] = np.where(table.t, np.where(table.c > 0, ODD, "low"), "usual")
    two = {"treatment": "two", "treated": ODD, **roles}
    study = surrogate_trial(seed=0, n_trial=60, n_history=400, d=60)
    learned = {"covariates": study.covariates, "surrogates": study.surrogates}
    history, trial = (t.rename(columns={"outcome": ODD}) for t in (study.history(), study.trial()))
    representation = cfmatch.pretrain(history, outcome=ODD, method="linear", **learned)
    trial.index = table.who[:60]
    return {
        "result": match(table, **two),
        "design": cfmatch.design(table, **two),
        "arms": cfmatch.match_arms(
            table, treatment="three", control="usual", outcome="y", repeats=1, **roles
        ),
        "trial": cfmatch.trial_cate(trial, representation, treatment="treated"),
        "representation": representation,
    }


@pytest.fixture(params=["result", "design", "arms", "trial"])
def each(request, results):
    return results[request.param]


def test_the_answer_comes_first_and_the_sections_follow_in_order(fit, read):
    page = read(fit)
    pattern = (
        r"Among everyone \(ATE\), the mean of y is an estimated (\S+) higher .*?: (\S+) to (\S+)\)"
    )
    shown = re.match(f"The effect of t on y {pattern}", page.text).groups()
    assert [float(v) for v in shown] == pytest.approx([fit.estimate, *fit.conf_int], abs=0.006)
    firsts = ["Who", "Balance", "Overlap", "The", "Sensitivity", "Methods"]
    assert [heading.split()[0] for heading in page.headings] == firsts
    assert len(page.plots) == 3
    assert float(page.row("AIPW (reported)")[0]) == pytest.approx(fit.estimate, abs=1e-3)
    assert float(page.row("a")[5]) == pytest.approx(fit.balance().smd_matched["a"], abs=0.005)
    matched = fit.balance().loc["a", ["mean_treated_matched", "mean_control_matched"]]
    assert [*map(float, page.row("a")[2:4])] == pytest.approx([*matched], rel=0.005)


def test_a_fall_in_risk_is_told_in_percentage_points(table, read):
    fit = match(table.assign(y=table.y < 2), **BLIND)
    size = re.search(r"risk of y is an estimated (\S+) percentage points lower", read(fit).text)
    assert float(size[1]) == pytest.approx(-100 * fit.estimate, abs=0.06)


def test_the_counts_are_those_of_the_units_table_and_a_changed_population_leads(table, read):
    with pytest.warns(cfmatch.CfmatchWarning):
        fit = match(table, caliper={"a": 0.02}, replace=False, **BLIND)
    page, counts = read(fit), fit.units.status.value_counts()
    assert page.row("Matched, with an individual answer") == [str(counts["matched"]), "0"]
    assert page.row("Not matched: no eligible donor") == [str(counts["unmatched"]), "0"]
    assert page.row("Used as a stand-in") == ["0", str(fit.pairs.match_id.nunique())]
    assert "(not the ATT)" in page.text[:120]


def test_identifiers_appear_only_on_request(each, read, tmp_path):
    page = read(each)
    for source in (page.html, *page.plots, each._repr_html_()):
        assert "patient" not in source
        assert str(tmp_path) not in source
    assert page.text.count("Not computed") == isinstance(each, cfmatch.ArmsResult)
    assert "<i>patient0" in read(each, units=True).text


def test_names_labels_and_ids_stay_text(each, read):
    for page in (read(each, units=True), Parsed(each._repr_html_())):
        assert ODD in page.text
        assert not {"b", "i", "script"} & set(page.tags)
        assert not any("<script" in plot for plot in page.plots)


def test_the_least_supported_unit_stands_beside_its_own_neighbours(results, read):
    fit = results["result"]
    worst = fit.units.loc[fit.units.bias_bound.idxmax(), "id"]
    page, explained = read(fit, units=True), fit.explain(worst).head(6)
    assert page.row("id") == list(explained.index)
    assert [float(v) for v in page.row("y (outcome)")] == pytest.approx(explained.outcome, 1e-3)


def test_ties_do_not_swell_the_units(read):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(60_000, 2)), columns=["t", "a"])
    plan = cfmatch.design(table, treatment="t", covariates=["a"])
    with pytest.raises(cfmatch.InputError, match="ties written out"):
        _ = plan.pairs
    page = read(plan, units=True)
    assert re.search(r"the nearest 5 of its 1\d,\d\d\d neighbours", page.text)
    assert len(page.html) < 500_000


class Leaky(LinearRegression):
    def __repr__(self):
        return "secret rows"


@pytest.mark.parametrize(
    ("options", "said", "unsaid"),
    [
        ({"seed": 7, "folds": 3}, ["Seed 7", "in 3 folds.", "y out of fold", "tilted"], []),
        ({"k": 2, **BLIND}, ["k = 2", "no outcome shaped it", "Abadie"], ["out of fold"]),
        ({"replace": False, **BLIND}, ["by matched set", "Rosenbaum's Gamma"], ["Abadie", "tied"]),
        ({"geometry": "occ_raw"}, ["own value included"], ["out of fold"]),
        ({"geometry": Stretch(model=Leaky())}, ["all units", "model = Leaky"], ["secret"]),
        ({"geometry": Coordinates(["m0"])}, ["'m0' as given"], ["no outcome shaped"]),
        ({"k": "bound", "epsilon": 0.1, **BLIND}, ["y shaped the choice of k", "ε = 0.1"], []),
        ({"outcome_model": Leaky(), "abstain": 2.5}, ["model: Leaky", "exceeds 2.5"], ["secret"]),
        ({"propensity_model": "e", "level": 0.9}, ["the column e", "90%"], ["tilted", "95%"]),
        ({"sampling_weights": "e", "cluster": "g"}, ["weighted by e", "clustered by g"], []),
    ],
)
def test_the_methods_follow_the_options(options, said, unsaid, read):
    table = simulate(n=150).assign(g=np.arange(150) // 3)
    text = read(match(table, **options)).text
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []


def test_an_analysed_design_shows_its_fingerprint_and_a_tiny_arm_its_models(table, read):
    table = pd.concat([table[table.t == 1].head(3), table[table.t == 0].head(20)])
    plan = cfmatch.design(table, treatment="t", covariates=COVARIATES, **BLIND)
    with pytest.raises(cfmatch.InputError, match="propensity_model needs at least 10"):
        plan.analyze(table, "y", propensity_model=LogisticRegression())
    text = read(plan.analyze(table, "y"), units=True).text
    assert plan.fingerprint in text
    assert "too small to cross-fit" in text
    assert not re.search(r"\bnan\b", text)


def test_a_loaded_result_reports_as_before_without_its_model(table, read, tmp_path):
    fit = match(table, outcome_model=Leaky())
    fit.save(tmp_path / "fit.cfm")
    assert read(cfmatch.load(tmp_path / "fit.cfm"), units=True).text == read(fit, units=True).text


def test_a_section_that_cannot_be_computed_says_why(fit, read, monkeypatch):
    def refuse(*_, **__):
        raise cfmatch.InputError("Too few units.")

    monkeypatch.setattr(cfmatch.Result, "sensitivity", refuse)
    assert "hidden confounding Not computed: Too few units. Methods" in read(fit).text


def test_a_failure_leaves_the_old_report_and_a_repeat_gives_the_same(fit, tmp_path, monkeypatch):
    path = fit.report(str(tmp_path / "r.html"))
    first = path.read_bytes()
    assert path == tmp_path / "r.html"
    assert fit.report(path).read_bytes() == first
    with pytest.raises(cfmatch.InputError, match="units"):
        fit.report(path, units="no")
    monkeypatch.setattr(cfmatch.Result, "sensitivity", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.report(path)
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [first]


def test_a_notebook_shows_the_printed_words_under_scoped_styles(results):
    fit = results["result"]
    for shown in (*results.values(), fit.sensitivity(), fit.heterogeneity()):
        view = shown._repr_html_()
        printed = repr(shown).replace("<- reported", "")
        assert Parsed(view).text.replace("(reported)", "").split() == printed.split()
        rules = re.findall(r"([^{}]+)\{", re.search("<style>(.*)</style>", view, re.S)[1])
        assert all(s.strip().startswith(".cfmatch") for rule in rules for s in rule.split(","))


def test_the_printed_summary_reads_well(table):
    with warnings.catch_warnings(action="ignore", category=cfmatch.CfmatchWarning):
        text = str(match(table.astype({"t": float}), caliper={"a": 0.01}, **BLIND))
    assert "(1 against 0)" in text
    assert "Each matched unit has 1 neighbour." in text
    assert max(map(len, text.splitlines())) <= 88


def test_the_stated_version_is_the_package_s(fit, read):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert f"cfmatch {project['version']}," in read(fit).text


def test_importing_loads_no_template_engine():
    check = "import sys, cfmatch; assert 'jinja2' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


def faults(browser, path):
    """Console errors, requests, broken plots, and anything wider than a sheet of A4."""
    found = []
    with browser.new_context(viewport={"width": 673, "height": 900}, offline=True) as context:
        page, url = context.new_page(), path.as_uri()
        page.on("console", lambda message: found.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: found.append(f"error: {error}"))
        page.on("request", lambda r: r.url == url or found.append(f"request: {r.url}"))
        page.goto(url)
        page.emulate_media(media="print")
        if not page.evaluate("[...document.images].every(image => image.naturalWidth > 0)"):
            found.append("image: not drawn")
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            found.append("width: beyond the paper")
    return found


@pytest.mark.heavy
def test_chromium_shows_a_report_with_no_error_and_no_request(each, browser, tmp_path):
    assert faults(browser, each.report(tmp_path / "report.html", units=True)) == []


@pytest.mark.heavy
def test_the_browser_check_finds_planted_faults(fit, browser, tmp_path):
    path = fit.report(tmp_path / "report.html")
    planted = '<img src="absent.png"><script>absent()</script><hr style="width: 900px"></main>'
    html = path.read_text("utf-8").replace("</main>", planted)
    path.write_text(html, "utf-8")
    assert any("Content Security Policy" in fault for fault in faults(browser, path))
    path.write_text(re.sub("<meta http-equiv.*", "", html), "utf-8")
    kinds = {fault.split(":")[0] for fault in faults(browser, path)}
    assert kinds == {"console", "error", "request", "image", "width"}


def test_a_date_is_shown_as_one_and_a_risk_difference_stays_possible(table, tmp_path):
    table["d"] = pd.Timestamp("2021-03-04") + pd.to_timedelta(table.d, unit="min")
    fit = match(table.assign(y=table.t * (table.index > 3)))
    assert "2021-03-04" in fit.report(tmp_path / "report.html").read_text()
    assert fit.estimate + 1.96 * fit.std_error > fit.conf_int[1] == 1
