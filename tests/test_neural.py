"""The training loop, and the geometries that networks learn."""

import pickle
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from conftest import COVARIATES, match, simulate
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

import cfmatch
from cfmatch import CfmatchError, InputError, datasets
from cfmatch.api import prepare
from cfmatch.encoders import Network, Schedule, losses, session, train
from cfmatch.encoders.alignment import onto_anchors, procrustes
from cfmatch.geometry import Forest
from cfmatch.geometry.neural import Autoencoder, Distilled, Neural, PropensityNet
from cfmatch.learn import fit_nuisances

heavy = pytest.mark.heavy
QUICK = {"outcome_model": LinearRegression(), "propensity_model": "e", "threads": 1, "folds": 3}
BLIND = [Autoencoder(steps=40), PropensityNet(steps=40)]
LEARNED = [Neural(steps=40), Distilled(steps=40, forest=Forest(trees=5))]


def each(geometries):
    return pytest.mark.parametrize("geometry", geometries, ids=lambda geometry: geometry.name)


def learn(table, **options):
    roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES, "repeats": 1}
    cohort, settings = prepare(table, **roles | QUICK | options)
    return cohort, fit_nuisances(cohort, settings.learning)


def coordinates(geometry, table, **options):
    cohort, nuisances = learn(table, **options)
    z = geometry.embed(cohort, nuisances).points.z
    return z[np.argsort(table.index[cohort.rows])]


def fit_line(x, y, weights=None, steps=300, sparsity=0.0, loss=losses.imitation):
    weights = np.ones(len(x)) if weights is None else weights
    with session() as halt:
        schedule = Schedule(steps, 0.02, sparsity)
        return train([(x.shape[1], 16, 1)], loss, [x, y[:, None]], weights, schedule, 0, halt)[0]


def test_importing_cfmatch_does_not_load_torch():
    code = "import sys, cfmatch.geometry.neural as n; n.Neural(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@each(BLIND + LEARNED)
def test_without_torch_the_error_says_how_to_install_it(geometry, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(CfmatchError, match=r'pip install "\.\[neural\]"'):
        match(table, geometry=geometry, **QUICK)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Autoencoder, "dim", 0),
        (Autoencoder, "hidden", 32),
        (PropensityNet, "hidden", (8, 0)),
        (PropensityNet, "steps", 1.5),
        (Neural, "dim", 1),
        (Neural, "metric_weight", -1),
        (Neural, "learning_rate", 0),
        (Neural, "device", 0),
        (Distilled, "alpha", 1.01),
        (Distilled, "sparsity", np.nan),
        (Distilled, "forest", "forest"),
    ],
)
def test_a_bad_setting_is_named(kind, name, value):
    with pytest.raises(InputError, match=name):
        kind(**{name: value})


def test_a_linear_map_folds_into_a_network():
    rng = np.random.default_rng(0)
    network = replace(Network.initial((3, 5, 2), rng), skip=rng.normal(size=(3, 2)))
    x, matrix, offset = rng.normal(size=(40_000, 3)), rng.normal(size=(2, 4)), rng.normal(size=4)
    np.testing.assert_allclose(network.then(matrix, offset).encode(x), network(x) @ matrix + offset)


def test_procrustes_undoes_a_turn_a_stretch_and_a_shift():
    target = np.random.default_rng(0).normal(3, [1, 5], (50, 2))
    z = 7 * target @ ortho_group.rvs(4, random_state=0)[:2] - 2
    matrix, offset = procrustes(z, target)
    np.testing.assert_allclose(z @ matrix + offset, target)


def test_anchored_coordinates_keep_distances_and_forget_axes():
    rng = np.random.default_rng(0)
    z, anchors = rng.normal(size=(30, 3)), rng.normal(size=(30, 2000))
    turned = z @ ortho_group.rvs(5, random_state=0)[:3] + 1
    np.testing.assert_allclose(onto_anchors(turned, anchors), onto_anchors(z, anchors), atol=1e-9)
    np.testing.assert_allclose(pdist(onto_anchors(z, anchors)), pdist(z), rtol=0.1)


@heavy
def test_numpy_weights_compute_what_torch_did():
    import torch

    rng = np.random.default_rng(0)
    network, x = Network.initial((3, 5, 5, 2), rng), rng.normal(size=(9, 3))
    in_torch = network.convert(torch.tensor, torch.nn.functional.silu)
    np.testing.assert_allclose(network(x), in_torch(torch.tensor(x)).numpy())


@heavy
def test_training_finds_a_curve_among_idle_columns_and_heeds_weights():
    x = np.random.default_rng(0).normal(size=(1000, 20))
    counts = np.arange(len(x)) % 2 == 0
    y = np.abs(x[:, 0])
    network = fit_line(x, np.where(counts, y, -y), np.where(counts, 1, 1e-6), sparsity=1.0)
    assert np.mean((network(x)[:, 0] - y) ** 2) < 0.1 * y.var()


@heavy
def test_held_out_rows_stop_training_on_noise():
    rng, calls = np.random.default_rng(0), []

    def counted(*batch):
        calls.append(None)
        return losses.imitation(*batch)

    fit_line(rng.normal(size=(200, 20)), rng.normal(size=200), steps=5000, loss=counted)
    assert len(calls) < 500


@heavy
def test_training_leaves_torch_as_it_found_it(table):
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    state = torch.get_rng_state()
    try:
        coordinates(LEARNED[0], table, threads=2)
        assert torch.get_num_threads() == 3
        assert torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(before)


@heavy
def test_ctrl_c_stops_the_thread_that_trains(table, monkeypatch):
    trainers = []

    def ever_better(encoder, decoder, x):
        trainers.append(threading.current_thread())
        if len(trainers) == 50:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return 0 * decoder(encoder(x)).sum(1) + 1 / len(trainers)

    monkeypatch.setattr(losses, "reconstruction", ever_better)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            coordinates(Autoencoder(steps=20_000), table)
    finally:
        signal.signal(signal.SIGINT, previous)
    trainers[0].join()
    assert len(trainers) < 5_000


@heavy
def test_an_unknown_device_is_refused(table):
    with pytest.raises(InputError, match="device is 'abacus'"):
        coordinates(Neural(device="abacus"), table)


@heavy
@each(BLIND + LEARNED)
def test_row_order_threads_and_the_outcomes_unit_change_no_distance(geometry, table):
    other = table.assign(y=1000 * table.y + 50).sample(frac=1, random_state=0)
    unit = 1000 if geometry.uses_outcomes else 1
    np.testing.assert_allclose(
        pdist(coordinates(geometry, other, threads=3)),
        unit * pdist(coordinates(geometry, table)),
        rtol=1e-7,
    )


@heavy
@each(LEARNED)
def test_no_outcome_reaches_its_own_coordinates(geometry, table):
    options = {"outcome_model": None, "propensity_model": None}
    before = coordinates(geometry, table, **options)
    table.loc[7, "y"] += 25
    after = coordinates(geometry, table, **options)
    np.testing.assert_array_equal(after[7], before[7])
    assert not np.allclose(after, before)


@heavy
@each(BLIND)
def test_outcome_blind_networks_read_no_outcome(geometry, table):
    cohort, nuisances = learn(table)
    own = replace(nuisances.own, mu=None, spread=None)
    blind = replace(nuisances, own=own, fitted=None, residuals=None, surfaces=None)
    np.testing.assert_array_equal(
        geometry.embed(replace(cohort, y=None), blind).points.z,
        geometry.embed(cohort, nuisances).points.z,
    )


@heavy
@each(BLIND + LEARNED)
def test_a_pickled_encoder_places_rows_without_torch(geometry, table, monkeypatch):
    cohort, nuisances = learn(table)
    embedding = geometry.embed(cohort, nuisances)
    saved = pickle.dumps(embedding.place)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert b"torch" not in saved
    placed, z = pickle.loads(saved)(nuisances.own), embedding.points.z
    assert np.square(placed - z).sum() < 0.1 * np.square(z - z.mean(axis=0)).sum()


@heavy
@each([Neural(), Distilled(alpha=0), Distilled(alpha=1)])
def test_the_folds_share_their_axes(geometry):
    cohort, nuisances = learn(simulate(n=900))
    fits = geometry.embed(cohort, nuisances).place.encoders.final.fits
    first, second = (fit.network(cohort.x) for fit in fits[:2])
    # Unrelated axes would put a row as far from itself as from any other row.
    assert np.square(first - second).sum() < 0.25 * np.square(first - second[::-1]).sum()


@heavy
def test_the_autoencoder_finds_the_plane_that_holds_the_data(table):
    table = table.assign(c=table.a + table.b + 0.05 * table.c, d=table.a - table.b + 0.05 * table.d)
    z, plane = coordinates(Autoencoder(dim=2), table), PCA(2).fit_transform(table[COVARIATES])
    assert LinearRegression().fit(z, plane).score(z, plane) > 0.95


@heavy
def test_the_propensity_net_finds_a_rule_that_no_line_can():
    table = simulate(n=1500)
    logit = 2 * table.a * table.b
    table["t"] = np.random.default_rng(1).logistic(size=len(table)) < logit
    assert np.corrcoef(coordinates(PropensityNet(), table)[:, 0], logit)[0, 1] > 0.85


@heavy
@pytest.mark.parametrize(
    "design", [datasets.nuisance, datasets.equal_effect, datasets.misspecified]
)
def test_learned_neighbours_are_a_quarter_nearer_than_raw_ones(design):
    sample = design(0)
    distance = cfmatch.compare_geometries(
        sample.table(),
        treatment="treated",
        outcome="outcome",
        covariates=sample.covariates,
        geometries=["euclidean", Neural(), Distilled()],
        mu0=sample.mu0,
        mu1=sample.mu1,
        estimand="ATE",
        repeats=1,
        threads=1,
    ).oracle_distance
    assert (distance[["neural", "distilled"]] < 0.75 * distance["euclidean"]).all()
