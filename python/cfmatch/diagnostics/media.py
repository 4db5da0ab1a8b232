"""How well a note, an image or a trajectory predicts the arm."""

from collections.abc import Mapping

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.learn.spectral import Spectrum

_FEWEST_ROWS = 10


def weighted_auc(score: Floats, arm: Bools, weights: Floats) -> float:
    """The chance that a treated unit outscores a control; a tie counts half."""
    level = np.unique(score, return_inverse=True)[1]
    control, treated = (np.bincount(level, weights * (arm == side)) for side in (0, 1))
    pairs = control.sum() * treated.sum()
    return float(treated @ (control.cumsum() - control / 2) / pairs) if pairs else np.nan


def _score(block: Floats, arm: Bools, weights: Floats) -> Floats:
    head = Spectrum.of(block, block[:, :0], weights).fit(arm.astype(float))
    return head.left_out(block)


def arm_score(
    block: Floats, arm: Bools, stages: Mapping[str, Floats]
) -> tuple[Floats, dict[str, float]]:
    """Each unit's left-out score for the arm, and the AUC under each stage's weights.

    Matching on a score balances that score and perhaps nothing else. So a later stage also gets a
    model of its own, and the better of the two counts.
    """
    score, aucs = _score(block, arm, stages["before"]), {}
    for stage, weights in stages.items():
        auc, used = weighted_auc(score, arm, weights), weights > 0
        if stage != "before" and used.sum() >= _FEWEST_ROWS and np.isfinite(auc):
            again = _score(block[used], arm[used], weights[used])
            auc = max(auc, weighted_auc(again, arm[used], weights[used]))
        aucs[f"auc_{stage}"] = auc
    return score, aucs
