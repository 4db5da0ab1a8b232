"""Checks of the assumptions that let a history speak for a trial."""

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort.folds import deal_in_turn
from cfmatch.inference.heterogeneity import mid_ranks
from cfmatch.kernels import search
from cfmatch.learn import Workers
from cfmatch.learn.crossfit import cross_fit
from cfmatch.learn.linear import with_constant
from cfmatch.learn.propensity import PROPENSITY_LEARNER
from cfmatch.learn.training import Training, coarse
from cfmatch.trial.selection import residualize, select
from cfmatch.trial.study import Study, mean_difference

_FOLDS = 3


def cohort_auc(history: Floats, trial: Floats) -> float:
    """How well, out of fold, a classifier tells the cohorts apart; 0.5 is not at all."""
    x, in_trial = np.vstack([history, trial]), np.repeat([False, True], [len(history), len(trial)])
    # Left as it is, the last bit of a 0/1 column could tell the cohorts apart.
    data = Training(coarse(x), in_trial, in_trial * 1.0, np.ones(len(x)), 0)
    folds = deal_in_turn(in_trial, _FOLDS, np.random.default_rng(0))
    fit = cross_fit(PROPENSITY_LEARNER, data, [folds], Workers(), "Comparing the cohorts")
    ranks = mid_ranks(fit.out_of_fold.mean[:, 0], data.weights)
    return float(0.5 + ranks[in_trial].mean() - ranks[~in_trial].mean())


def covered(history: Floats, trial: Floats) -> Bools:
    """Rows no further from the history than 95% of its own held-out rows are."""
    scale = np.maximum(history.std(axis=0), 1e-12)
    held, reference = np.split(history / scale, [len(history) // 4])

    def distances(points: Floats) -> Floats:
        found = search(points, reference, 1, metric="l2")
        return found.distances[found.start]

    return distances(trial / scale) <= np.quantile(distances(held), 0.95)


def leftover(x: Floats, responses: Floats, known: Floats) -> float:
    """The rise in cross-validated R² when the raw columns join `known`."""
    base, folds = with_constant(known), np.arange(len(x)) % _FOLDS
    if len(x) < 1.5 * (np.linalg.matrix_rank(base) + 10):
        return np.nan
    gain = 0.0
    for held in (folds == fold for fold in range(_FOLDS)):
        wider = np.hstack([base, x[:, select(x[~held], responses[~held], base[~held])]])
        for design, sign in ((base, 1), (wider, -1)):
            slopes = np.linalg.lstsq(design[~held], responses[~held], 1e-8)[0]
            gain += sign * np.sum((responses[held] - design[held] @ slopes) ** 2)
    return float(gain / (np.sum(residualize(responses, base[:, :1]) ** 2) or 1.0))


def surrogacy(study: Study) -> dict[str, float]:
    """Under surrogacy the outcome less its index has one mean and one spread in both arms."""
    trial = study.trial
    assert trial.y is not None
    rest = trial.y - study.index
    medians = np.array([np.median(rest[trial.arm == arm]) for arm in (0, 1)])
    # A 0/1 outcome's spread follows its risk, which the treatment may move through the surrogates.
    binary = study.history.schema.binary[-1]
    spread = (
        rest**2 - study.index * (1 - study.index)
        if binary
        else np.abs(rest - medians[trial.arm * 1])
    )
    mean = mean_difference(trial.arm, rest, trial.stratum, study.index_variance)
    p_values = mean.p_value, mean_difference(trial.arm, spread, trial.stratum).p_value
    return {
        "direct_effect": mean.value * study.history.schema.scale[-1],
        "surrogacy_p_mean": p_values[0],
        "surrogacy_p_spread": p_values[1],
        "surrogacy_p": min(2 * min(p_values), 1.0),
    }
