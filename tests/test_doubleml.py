"""AIPW and its sensitivity figures against DoubleML's, on the same folds and nuisances."""

import numpy as np
import pytest
from conftest import COVARIATES, match, simulate
from scipy import optimize, special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression

pytestmark = pytest.mark.heavy


def self_normalised(table):
    """A propensity whose inverse weights need no normalising, for the ATE."""
    score, t = special.logit(table.e), table.t

    def excess(line):
        e = special.expit(line[0] + line[1] * score)
        return [np.mean(t / e) - 1, np.mean((1 - t) / (1 - e)) - 1]

    line = optimize.fsolve(excess, [0.0, 1.0], xtol=1e-12)
    assert np.abs(excess(line)).max() < 1e-12
    return special.expit(line[0] + line[1] * score)


def odds_normalised(table):
    """A propensity whose odds over the controls sum to the number treated."""
    odds = table.e / (1 - table.e)
    odds *= table.t.sum() / odds[table.t == 0].sum()
    return odds / (1 + odds)


def both(table, estimand, normalize=False):
    import doubleml
    from doubleml.utils import PSProcessorConfig

    ours = match(table, estimand=estimand, propensity_model="e", threads=1)
    theirs = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData(table, "y", "t", COVARIATES),
        LinearRegression(),
        LogisticRegression(),
        score={"ATE": "ATE", "ATT": "ATTE"}[estimand],
        normalize_ipw=normalize,
        ps_processor_config=PSProcessorConfig(clipping_threshold=1e-12),
    )
    # Out-of-fold predictions carry the folds with them.
    columns = {"ml_g0": "mu0", "ml_g1": "mu1", "ml_m": "propensity"}
    given = {key: ours.units[[name]].to_numpy(copy=True) for key, name in columns.items()}
    return ours, theirs.fit(external_predictions={"t": given})


def quantile(fit):
    return (fit.conf_int[1] - fit.estimate) / fit.std_error


@pytest.fixture(scope="module", params=["ATE", "ATT"])
def pair(request):
    table = simulate(1, n=600)
    aligned = self_normalised if request.param == "ATE" else odds_normalised
    return both(table.assign(e=aligned(table)), request.param)


def test_aipw_equals_doubleml(pair):
    ours, theirs = pair
    assert ours.estimate == pytest.approx(theirs.coef[0], abs=1e-8)
    assert ours.std_error == pytest.approx(theirs.se[0], abs=1e-8)


def test_normalised_weights_equal_doublemls_for_the_ate():
    ours, theirs = both(simulate(2), "ATE", normalize=True)
    assert ours.estimate == pytest.approx(theirs.coef[0], abs=1e-8)
    assert ours.std_error == pytest.approx(theirs.se[0], abs=1e-8)


@pytest.mark.parametrize(("cf_y", "cf_d", "rho"), [(0.03, 0.03, 1.0), (0.4, 0.15, -0.6)])
def test_sensitivity_equals_doubleml(pair, cf_y, cf_d, rho):
    ours, theirs = pair
    found = ours.sensitivity(cf_y, cf_d, rho=rho, benchmarks=[])
    # DoubleML's limits are one-sided and normal: ask for the level that has our t quantile.
    level = float(stats.norm.cdf(quantile(ours)))

    def figures(cf_y, cf_d):
        return theirs.sensitivity_analysis(cf_y, cf_d, rho, level).sensitivity_params

    def limits(figures):
        # DoubleML gives each bound the other's standard error; the jackknife below settles it.
        bound, error = figures["theta"], figures["se"]
        low = bound["lower"] - quantile(ours) * error["upper"]
        return low[0], (bound["upper"] + quantile(ours) * error["lower"])[0]

    wanted = figures(cf_y, cf_d)
    bounds = wanted["theta"]["lower"][0], wanted["theta"]["upper"][0]
    assert found.bounds == pytest.approx(bounds, abs=1e-8)
    assert found.conf_bounds == pytest.approx(limits(wanted), abs=1e-8)
    # DoubleML's own search stops at 1e-5, so also check its bounds at our values.
    value, nearer = found.robustness_value, found.robustness_value_interval
    assert value == pytest.approx(wanted["rv"][0], abs=1e-5)
    assert figures(value, value)["theta"]["lower"][0] == pytest.approx(0, abs=1e-8)
    assert limits(figures(nearer, nearer))[0] == pytest.approx(0, abs=1e-8)
    print(f"interval's robustness value: {nearer:.4f}, DoubleML {wanted['rva'][0]:.4f}")


def test_each_bound_has_the_jackknifes_error_where_doubleml_swaps_them():
    table = simulate(1, n=600)
    # Skewed noise ties the estimate to the residual variance, and so parts the two errors.
    table["y"] += table.t * np.random.default_rng(0).exponential(2, len(table))
    ours, theirs = both(table.assign(e=self_normalised(table)), "ATE")
    units, n = ours.units, len(table)
    e, residual = units.propensity, table.y - np.where(table.t, units.mu1, units.mu0)
    weight = table.t / e - (1 - table.t) / (1 - e)
    terms = [units.mu1 - units.mu0 + weight * residual, residual**2, 2 / e / (1 - e) - weight**2]
    # The infinitesimal jackknife: take a sliver of each row's weight away, not all of it.
    step = 1e-4
    effect, noise, spread = ((term.sum() - step * term) / (n - step) for term in terms)
    bias = 0.5 * np.sqrt(noise * spread)
    jackknife = [np.sqrt(n) * np.std(effect + sign * bias) / step for sign in (-1, 1)]
    found = ours.sensitivity(0.25, 0.5, benchmarks=[])
    errors = np.abs(np.subtract(found.conf_bounds, found.bounds)) / quantile(ours)
    other = theirs.sensitivity_analysis(0.25, 0.5, 1.0).sensitivity_params["se"]
    assert jackknife[1] > 1.2 * jackknife[0]
    assert errors == pytest.approx(jackknife, rel=1e-5)
    assert [other["upper"][0], other["lower"][0]] == pytest.approx(jackknife, rel=1e-5)
