import io
import subprocess
import sys
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from conftest import COVARIATES, match, simulate
from matplotlib.figure import Figure
from matplotlib.text import Text

import cfmatch
from cfmatch import InputError
from cfmatch.datasets import surrogate_trial
from cfmatch.report.plots import short
from cfmatch.report.plots.chart import MARKS

NAMES = ["<b>a</b>", "$x_$ \\frac{", "_hidden", "a 'very' long name " * 20]


def table_of(chart, label):
    (found,) = [layer.table for layer in chart.layers if layer.label.startswith(label)]
    return found


def words(chart):
    names = [*(chart.x.names or ()), *(chart.y.names or ()), *(e.label for e in chart.layers)]
    return " ".join([chart.title, chart.subtitle, chart.x.label, chart.y.label, *names])


def drawn(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


@pytest.fixture(scope="module")
def rough():
    """Odd names, sampling weights, abstentions and unmatched units, all at once."""
    data = simulate(n=300).rename(columns=dict(zip(COVARIATES, NAMES, strict=True)))
    data["w"] = np.where(data[NAMES[0]] > 0, 4.0, 1.0)
    data["id"] = [f"$person_{row}_$" for row in range(len(data))]
    data["t"] = data.t.map({0: "_none", 1: "$drug_$"})
    options = {"id": "id", "sampling_weights": "w", "caliper": {NAMES[0]: 0.05}, "abstain": 1.0}
    with pytest.warns(cfmatch.CfmatchWarning, match="no eligible donor"):
        return data, match(data, covariates=NAMES, treated="$drug_$", estimand="ATE", **options)


@pytest.fixture(scope="module")
def study():
    sample = surrogate_trial(seed=0, n_trial=80, n_history=800, d=20)
    roles = {"covariates": sample.covariates, "surrogates": sample.surrogates, "outcome": "outcome"}
    learned = cfmatch.pretrain(sample.history(), method="linear", **roles)
    return sample, roles, learned, cfmatch.trial_cate(sample.trial(), learned, treatment="treated")


@pytest.fixture(scope="module")
def arms():
    data = simulate().assign(t=lambda d: np.where(d.t, np.where(d.d > 0, "_b", "$c_$"), "a"))
    return cfmatch.match_arms(
        data, treatment="t", control="a", outcome="y", covariates=["a", "b", "c"], repeats=1
    )


@pytest.fixture(scope="module")
def plots(rough, study, arms):
    design = cfmatch.design(simulate(), treatment="t", covariates=COVARIATES, geometry="euclidean")
    units = rough[1].units
    needed = {
        (cfmatch.Result, "unit"): {"id": units.id[units.status == "matched"].iloc[0]},
        (cfmatch.Representation, "overlap"): {"trial": study[0].trial()},
    }
    sources = rough[1], design, arms, *study[2:]
    return [(s, kind, needed.get((type(s), kind), {})) for s in sources for kind in s._PLOTS]


def test_every_chart_is_plain_finite_tables(plots):
    assert len(plots) == 18
    for source, kind, options in plots:
        for rows in (True, False)[: 1 + (kind != "unit")]:
            chart = source._chart(kind, rows=rows, **options)
            assert chart.layers
            for layer in chart.layers:
                assert list(layer.table.columns.drop("size", errors="ignore")) == [
                    *MARKS[layer.mark]
                ]
                assert np.isfinite(layer.table.to_numpy()).all()


def test_every_plot_fits_its_figure_and_ignores_tex_settings(plots):
    settings = {"text.usetex": True, "axes.formatter.use_mathtext": True, "font.size": 30}
    with matplotlib.rc_context(settings):
        before = matplotlib.rcParams.copy()
        for source, kind, options in plots:
            figure = source.plot(kind, **options)
            figure.savefig(io.BytesIO(), format="raw")
            assert not any(text.get_usetex() for text in drawn(figure))
            box = figure.get_tightbbox()
            assert (box.min >= 0).all(), kind
            assert (box.max <= figure.get_size_inches()).all(), kind
        assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_names_stay_text_on_the_users_axes(rough, arms):
    with matplotlib.rc_context({"text.usetex": True}):
        figure = Figure((12, 5), layout="constrained")
        left, right = figure.subfigures(1, 2)
        assert rough[1].plot(ax=left.add_subplot()) is figure
        arms.plot("overlap", right.add_subplot())
        figure.savefig(io.BytesIO(), format="svg")
    assert {*NAMES[:3], "_b", "$c_$"} <= {text.get_text() for text in drawn(figure)}


def test_long_names_keep_both_ends_on_one_line():
    assert short("region\n" + "x" * 99 + "=north", 21) == "region xxx…xxxx=north"
    assert len(short("年" * 99, 21)) <= 11


def test_a_font_is_found_for_letters_that_the_usual_one_lacks(table):
    design = cfmatch.design(table.rename(columns={"a": "𝒜"}), treatment="t", covariates=["𝒜", "b"])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")  # matplotlib's own STIX has this letter
        assert design.plot()._repr_png_().startswith(b"\x89PNG")


def test_plotting_leaves_pyplot_unloaded():
    code = (
        "import sys; from cfmatch.report.plots import *;"
        "from cfmatch.report.plots.draw import draw;"
        "draw(Chart('a', 'b', Axis(), Axis(), (layer('points', 1, 2),)))._repr_png_();"
        "sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_balance_of_many_covariates_shows_the_worst_and_says_so():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300, 60))).add_prefix("x")
    data["t"] = rng.random(300) < 0.3
    design = cfmatch.design(data, treatment="t", covariates=[*data][:60], geometry="euclidean")
    chart, left = design._chart(), design.balance().smd_matched.abs()
    shape = np.abs(np.log(design.balance().variance_ratio_matched)) / 2
    worst = np.maximum(np.maximum(left, shape), design.balance().ks_matched)
    assert set(chart.y.names) == set(worst.nlargest(25).index)
    assert "25 of 60" in chart.subtitle
    points = table_of(chart, "Matched")
    assert tuple(points.y) == chart.y.ticks
    np.testing.assert_allclose(points.x, left[list(chart.y.names)])


def test_overlap_bars_are_weighted_shares_of_each_arm(rough):
    data, fit = rough
    units, chart = fit.units, fit._chart("overlap")
    odds, weights = np.log(units.propensity / (1 - units.propensity)), data.w * units.treated
    for label, counted in (("Treated (", True), ("Treated, unm", units.status == "unmatched")):
        bars = table_of(chart, label)
        nearest = np.abs(odds.to_numpy()[:, None] - (bars.xmin + bars.xmax).to_numpy() / 2).argmin(
            1
        )
        np.testing.assert_allclose(
            bars.ymax, np.bincount(nearest, weights * counted) / weights.sum()
        )


def test_one_known_propensity_is_one_bar(table):
    bars = table_of(match(table, propensity_model=0.5)._chart("overlap"), "Treated")
    assert bars.ymax.tolist() == pytest.approx([1])
    assert bars.xmin[0] == pytest.approx(-bars.xmax[0])


@pytest.mark.parametrize("chance", [0.002, 0.01, 0.03, 0.995])
def test_ticks_of_a_rare_treatment_stay_apart(table, chance):
    x = (
        match(table, propensity_model=chance, estimand="ATT" if chance < 0.5 else "ATC")
        ._chart("overlap")
        .x
    )
    assert np.diff(np.sort(x.ticks)).min() > 0.08 * np.ptp(x.limits)


def test_geometry_lines_are_real_pairs_and_abstentions_are_marked(rough):
    fit = rough[1]
    chart, at = fit._chart("geometry"), fit.units.set_index("id")[["mu0", "mu1"]]
    pairs = np.hstack([at.loc[fit.pairs.id], at.loc[fit.pairs.match_id]])
    assert set(map(tuple, table_of(chart, "Match").to_numpy())) <= set(map(tuple, pairs))
    abstained = fit.units.query("status == 'abstained'")
    assert sorted(table_of(chart, "Abstained").x) == sorted(abstained.mu0)


def test_effects_give_the_unanswered_their_weighted_share(rough):
    data, fit = rough
    chart = fit._chart("effects")
    for status in ("abstained", "unmatched"):
        band = table_of(chart, status.capitalize()).iloc[0]
        share = np.average(fit.units.status == status, weights=data.w)
        assert band.xmax - band.xmin == pytest.approx(share)
    assert set(table_of(chart, "Effect").y) <= set(fit.units.effect)
    assert table_of(chart, "Effect").y.is_monotonic_increasing


def test_infinite_limits_run_off_the_plot_and_are_counted():
    fit = match(simulate(n=150), level=0.98, abstain=None)
    infinite, chart = np.isinf(fit.units.effect_low).sum(), fit._chart("effects")
    endless = table_of(chart, "Unbounded")
    assert len(endless) == infinite > 0
    assert set(zip(endless.y, endless.yend, strict=True)) == {chart.y.limits}
    assert f"infinite for {infinite} unit" in fit._chart("effects", rows=False).subtitle


def test_support_curve_is_what_abstain_would_answer(rough):
    data, fit = rough
    chart, units = fit._chart("support"), fit.units
    limit, typical = table_of(chart, "Largest"), table_of(chart, "Root mean")
    for step in (10, len(limit) // 2):
        inside = units.rmse <= limit.y[step]
        assert limit.x[step] == pytest.approx(np.average(inside, weights=data.w))
        square = np.average(units.rmse[inside] ** 2, weights=data.w[inside])
        assert typical.y[step] ** 2 == pytest.approx(square)


def test_sensitivity_ribbons_are_the_reported_bounds(fit):
    chart = fit._chart("sensitivity", rho=0.5)
    bounds, limits = table_of(chart, "Bounds"), table_of(chart, "95%")
    for step in (0, 9, 30, 70):
        found = fit.sensitivity(bounds.x[step], bounds.x[step], rho=0.5, benchmarks=[])
        assert tuple(bounds.iloc[step, 1:]) == pytest.approx(found.bounds)
        wider = (limits.iloc[step, 1:].to_numpy() - found.conf_bounds) * [-1, 1] / found.std_error
        assert ((wider > -1e-9) & (wider < 0.05)).all()
    zero = table_of(chart, "Bound reaches").x[0]
    assert np.interp(zero, bounds.x, bounds.ymin) == pytest.approx(0, abs=1e-9)


def test_without_rows_no_chart_holds_an_id_or_a_units_value(rough):
    fit = rough[1]
    private = fit.units[["outcome", "mu0", "mu1", "effect", "effect_low"]].to_numpy()
    for kind in set(fit._PLOTS) - {"unit"}:
        chart = fit._chart(kind, rows=False)
        assert "person" not in words(chart)
        assert not any(np.isin(layer.table, private).any() for layer in chart.layers)


def test_tables_are_bounded_and_ignore_row_order():
    data = simulate(n=4000)
    fits = [match(rows, geometry="euclidean") for rows in (data, data[::-1])]
    for kind in ("overlap", "geometry", "effects", "support"):
        first, second = (fit._chart(kind) for fit in fits)
        assert ("are drawn" in first.subtitle) == (kind in ("geometry", "effects"))
        for one, other in zip(first.layers, second.layers, strict=True):
            assert len(one.table) <= 1200
            pd.testing.assert_frame_equal(one.table, other.table)


def test_a_binary_outcome_is_shown_as_a_risk(table):
    fit = match(table.assign(y=(table.y > 1).astype(int)))
    assert "risk difference" in fit._chart("effects").y.label
    for layer in fit._chart("geometry", rows=False).layers[:2]:
        assert layer.table[["x", "y"]].stack().between(0, 1).all()


def test_an_abstained_unit_gets_no_counterfactual(rough):
    fit = rough[1]
    first = fit.units.groupby("status").first()
    answered, abstained = (fit._chart("unit", id=first.id[s]) for s in ("matched", "abstained"))
    assert table_of(answered, "Counterfactual").x[0] == first.counterfactual["matched"]
    assert "Counterfactual" not in words(abstained)


def test_contrasts_and_targeting_draw_their_tables(arms, study):
    joint = table_of(arms._chart(), "Joint")
    np.testing.assert_array_equal(joint[["x", "xend"]], arms.contrasts[["joint_low", "joint_high"]])
    points = table_of(study[3]._chart("targeting"), "Mean effect")
    np.testing.assert_array_equal(points.y, study[3].targeting().estimate)


def test_the_curve_by_rank_is_the_error_on_new_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 4))
    # Each response is half noise, and each dimension explains the other half of two of the four.
    responses = x[:, [0, 0, 1, 1]] + rng.normal(size=x.shape)
    history = pd.DataFrame(np.hstack([x, responses]), columns=[*"abcdrsty"])
    learned = cfmatch.pretrain(
        history, covariates=[*"abcd"], surrogates=[*"rst"], outcome="y", method="linear"
    )
    assert learned.losses[:2] == pytest.approx([0.75, 0.5], abs=0.04)
    assert table_of(learned._chart(), "Kept").x[0] == learned.dim == 2


def test_a_method_without_a_curve_says_so(study):
    sample, roles, _, _ = study
    figure = cfmatch.pretrain(sample.history(), method="pca", **roles).plot()
    assert "no training curve" in " ".join(text.get_text() for text in drawn(figure))


def test_a_shifted_trial_falls_outside_its_history(study):
    sample, _, learned, _ = study
    moved = sample.history()[sample.covariates] * 50
    same, far = (learned._chart("overlap", trial=rows) for rows in (sample.history(), moved))
    assert all("(1% outside)" in name for name in same.y.names)
    assert all("(9" in name for name in far.y.names)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "balanse"}, "Did you mean 'balance'"),
        ({"kind": "unit"}, "needs id="),
        ({"kind": "unit", "id": "nobody"}, "No unit has the id"),
        ({"kind": "unit", "id": 0, "rows": False}, "single units"),
        ({"kind": "overlap", "id": 0}, "takes no id="),
        ({"kind": "effects", "rows": "no"}, "True or False"),
        ({"ax": "left"}, "matplotlib Axes"),
    ],
)
def test_bad_requests_are_refused(fit, arguments, message):
    with pytest.raises(InputError, match=message):
        fit.plot(**arguments)
