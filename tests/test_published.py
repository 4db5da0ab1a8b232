"""The small-trial paper's encoders, forest and learners, against independent answers."""

import pickle
import sys

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.special import expit, log_softmax
from scipy.stats import bernoulli
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor

from cfmatch.encoders import Network, Schedule, information, losses, session, train
from cfmatch.errors import CfmatchError, InputError
from cfmatch.learn import Workers
from cfmatch.trial.metalearners import LEARNERS, check_learner, fit_metalearner
from cfmatch.trial.published import fit_encoder, fit_forest

heavy = pytest.mark.heavy


def standard(values):
    return (values - values.mean(0)) / values.std(0)


def history(n=600):
    """Twelve covariates, of which the first two drive everything."""
    rng = np.random.default_rng(0)
    x = standard(rng.normal(size=(n, 12)))
    s = standard(x[:, :2] @ [[1, 0, 1], [0, 1, -1]] + rng.normal(0, 0.1, (n, 3)))
    return x, s, standard(s[:, 0] + s[:, 1])


def fit(method, x, s, y, binary=(False,) * 4, **changes):
    settings = {"dim": 2, "surrogate_weight": 2, "epochs": 40, "seed": 0, "device": "cpu"}
    return fit_encoder(method, x, s, y, binary, workers=Workers(), **settings | changes)


def explained(z, truth):
    """The least R² of a column of `truth` on `z`."""
    residuals = np.linalg.lstsq(np.column_stack([z, np.ones(len(z))]), truth)[1]
    return (1 - residuals / len(z) / truth.var(0)).min()


def in_torch(loss, networks, arrays, **options):
    import torch

    twins = [network.convert(torch.tensor, torch.relu) for network in networks]
    return loss(*twins, *map(torch.tensor, arrays), **options).numpy()


def test_pls_gives_the_scores_of_scikit_learn():
    x, s, y = history()
    ours = fit("pls", x, s, y, dim=5)[0].encode(x)
    theirs = PLSRegression(5, tol=1e-20, max_iter=100_000, scale=False).fit(x, s).transform(x)
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs), atol=1e-5)


def test_pls_finds_the_columns_that_matter_despite_gaps():
    x, s, y = history()
    s[np.random.default_rng(1).random(s.shape) < 0.3] = np.nan
    assert explained(fit("pls", x, s, y)[0].encode(x), x[:, :2]) > 0.95


@pytest.mark.parametrize("method", ["pls", "pca", "ica"])
def test_a_linear_code_is_no_wider_than_the_rank(method):
    x, s, y = history()
    x = x[:, [0, 1, 2, 2]]
    z = fit(method, x, s, y, dim=10)[0].encode(x)
    assert z.shape[1] == 3
    assert explained(z, x) > 1 - 1e-9


def test_pca_spans_the_leading_singular_vectors_and_raw_changes_nothing():
    x, s, y = history()
    axes = fit("pca", x, s, y)[0].encode(np.eye(12))
    assert subspace_angles(axes, np.linalg.svd(x, full_matrices=False)[2][:2].T).max() < 1e-8
    np.testing.assert_array_equal(fit("raw", x, s, y)[0].encode(x), x)


@pytest.mark.parametrize("seed", [0, 2**40])
def test_ica_unmixes_two_sources(seed):
    rng, (_, s, y) = np.random.default_rng(1), history()
    sources = standard(rng.uniform(size=(600, 2)))
    x = standard(sources @ rng.normal(size=(2, 6)))
    z = fit("ica", x, s, y, seed=seed)[0].encode(x)
    assert np.abs(sources.T @ z / 600).max(1).min() > 0.99


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="infonce"):
        fit("nce", *history())
    with pytest.raises(InputError, match="surrogate_weight"):
        fit("mine", *history(), surrogate_weight=0.5)


def test_the_forest_fits_like_scikit_learn_on_any_number_of_threads():
    x, _, y = history()
    one, two = (fit_forest(x[:400, :3], y[:400], 0, Workers(n)) for n in (1, 2))
    ours = one.predict(x[400:, :3])
    theirs = RandomForestRegressor(50, random_state=0).fit(x[:400, :3], y[:400])
    np.testing.assert_array_equal(ours, two.predict(x[400:, :3]))
    assert np.std(ours - theirs.predict(x[400:, :3])) < 0.06


@heavy
def test_prediction_loss_is_by_column_and_skips_gaps():
    rng = np.random.default_rng(0)
    networks = [Network.plain(sizes, rng) for sizes in [(4, 5, 3), (3, 5, 2), (5, 5, 1)]]
    x, targets = rng.normal(size=(6, 4)), rng.normal(size=(6, 3))
    targets[:, 1] = targets[:, 1] > 0
    shares = np.tile([[2.0, 2, 1], [0, 2, 1]], (3, 1))
    z = networks[0](x)
    s, y = networks[1](z), networks[2](np.hstack([z, targets[:, :2]]))[:, 0]
    expected = shares[:, 0] * (s[:, 0] - targets[:, 0]) ** 2 + (y - targets[:, 2]) ** 2
    expected -= 2 * bernoulli.logpmf(targets[:, 1], expit(s[:, 1]))
    arrays, binary = [x, targets, shares], [False, True, False]
    found = in_torch(information.prediction, networks, arrays, binary=binary)
    np.testing.assert_allclose(found, expected)


@heavy
def test_infonce_follows_its_formula_and_the_chain_rule():
    rng = np.random.default_rng(0)
    encoder, *heads = (Network.plain((width, 8, 3), rng) for width in (4, 3, 5, 3, 4))
    x, targets = rng.normal(size=(6, 4)), rng.normal(size=(6, 5))

    def term(a, b):
        cosines = a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
        return -sum(np.trace(log_softmax(cosines / 0.07, axis)) for axis in (0, 1)) / 12

    joint = term(heads[0](encoder(x)), heads[1](targets))
    marginal = term(heads[2](encoder(x)), heads[3](targets[:, :4]))
    options = {"bound": information.infonce, "weight": 3}
    found = in_torch(information.chain_rule, [encoder, *heads], [x, targets], **options)
    assert found.mean() == pytest.approx(joint + 2 * marginal)


@heavy
def test_mine_with_the_best_critic_gives_the_information_of_two_normals():
    import torch

    rho = 0.6
    pairs = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 200_000)

    def critic(rows):
        a, b = rows[:, :1], rows[:, 1:]
        return 7 + (2 * rho * a * b - rho**2 * (a**2 + b**2)) / (2 - 2 * rho**2)

    loss = information.mine(critic, *torch.tensor(pairs).split(1, 1))
    assert -float(loss.mean()) == pytest.approx(-np.log(1 - rho**2) / 2, abs=0.01)


@heavy
@pytest.mark.parametrize("method", ["prediction", "infonce", "mine"])
def test_a_trained_code_holds_the_columns_that_matter(method):
    x, s, y = history(1500)
    s[:, 2] = s[:, 2] > 0
    s[np.random.default_rng(1).random(s.shape) < 0.1] = np.nan
    encoder, curve = fit(method, x[:1200], s[:1200], y[:1200], [False, False, True, False], dim=4)
    assert curve[-1] < curve[0]
    assert explained(pickle.loads(pickle.dumps(encoder)).encode(x[1200:]), x[1200:, :2]) > 0.9


@heavy
def test_the_autoencoder_finds_a_plane_and_repeats_itself():
    x, s, y = history()
    flat = standard(x[:, :2] @ np.random.default_rng(1).normal(size=(2, 12)))
    first, second = (fit("autoencoder", flat, s, y, dim=3)[0].encode(flat) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert explained(first, x[:, :2]) > 0.9


@heavy
def test_starting_weights_stay_unless_training_beats_them():
    x = history()[0][:, :3]
    right, wrong = Network.linear(np.eye(3)), Network.linear(np.zeros((3, 3)))
    task = losses.imitation, [x, x], np.ones(len(x)), Schedule(300, 0.05, sparsity=0.1), 0
    with session() as halt:
        assert train([right], *task, halt) == [right]
        np.testing.assert_allclose(train([wrong], *task, halt)[0](np.eye(3)), np.eye(3), atol=0.05)


@heavy
def test_an_epoch_sees_each_row_once_and_patience_ends_a_flat_run(capsys):
    x, curve = history()[0], []
    schedule = Schedule(
        50, 0.0, epochs=True, patience=4, least_gain=1e-4, hold_out=False, progress=True
    )
    start = Network.linear(np.zeros((12, 12)))
    with session() as halt:
        train([start], losses.imitation, [x, x], np.ones(len(x)), schedule, 0, halt, curve)
    assert curve == pytest.approx([12] * 5)
    assert "/50" in capsys.readouterr().err


def trial(n):
    """Two strata, with unlike chances and baselines, and the effect 1 + x0."""
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.normal(size=(n, 2)), np.arange(n) % 2, np.ones(n)])
    chance = 0.3 + 0.4 * features[:, 2]
    arm = rng.random(n) < chance
    y = 3 * features[:, 2] + arm * (1 + features[:, 0]) + rng.normal(0, 0.3, n)
    return features, arm, y, chance


@heavy
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_named_learner_finds_the_effect_and_invents_no_interval(learner):
    features, *rest = trial(1000)
    model = fit_metalearner(learner, features, *rest, 0)
    assert np.sqrt(np.mean((model.effect(features) - 1 - features[:, 0]) ** 2)) < 0.25
    assert np.isnan(model.interval(features, 0.95)).all()
    assert np.isfinite(fit_metalearner(learner, *trial(50), 2**40).effect(features)).all()
    with pytest.raises(InputError, match="each arm"):
        fit_metalearner(learner, *trial(5), 0)


@heavy
def test_an_estimator_is_copied_seeded_and_keeps_its_intervals():
    from econml.dml import LinearDML
    from econml.iv.dml import OrthoIV
    from sklearn.linear_model import LinearRegression, LogisticRegression

    features, arm, y, chance = trial(200)
    features = features[:, :3]
    settings = {"model_y": LinearRegression(), "model_t": LogisticRegression()}
    given = LinearDML(discrete_treatment=True, **settings)
    model = fit_metalearner(given, features, arm, y, chance, 3)
    order = np.random.default_rng(3).permutation(200)
    direct = LinearDML(discrete_treatment=True, random_state=3, **settings)
    direct.fit(y[order], arm[order], X=features[order])
    expected = direct.effect_interval(features, alpha=0.2)
    np.testing.assert_allclose(model.interval(features, 0.8), expected)
    check_learner(given)
    with pytest.raises(InputError, match="already fitted"):
        check_learner(direct)
    with pytest.raises(InputError, match="needs Z"):
        check_learner(OrthoIV())


@pytest.mark.parametrize("learner", ["t", None, RandomForestRegressor(), RandomForestRegressor])
def test_other_learners_are_refused(learner):
    with pytest.raises(InputError, match="EconML estimator"):
        check_learner(learner)


def test_a_missing_econml_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "econml.dml", None)
    with pytest.raises(CfmatchError, match=r'pip install "\.\[econml\]"'):
        check_learner("dml")
