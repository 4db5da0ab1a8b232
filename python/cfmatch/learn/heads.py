"""The response-head encoder: a block of embedded columns as the few coordinates that matter."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.learn.spectral import Slopes, Spectrum
from cfmatch.learn.training import Training

_NARROW = 8  # a block this narrow is also passed on whole


@dataclass(frozen=True)
class Heads:
    """The ordinary columns, then for each block its heads' standardised scores."""

    ordinary: Ints
    coefficients: Floats  # columns x heads
    center: Floats

    def __call__(self, x: Floats) -> Floats:
        return np.hstack([x[:, self.ordinary], x @ self.coefficients - self.center])

    @classmethod
    def fit(cls, data: Training) -> tuple["Heads", Training]:
        """The heads, and `data` under them with each row left out of its own coordinates.

        In-sample scores would pass a row's own noise to the next learner as a signal.
        """
        inside, narrow = np.zeros((2, data.x.shape[1]), dtype=bool)
        for start, stop in data.blocks:
            inside[start:stop], narrow[start:stop] = True, stop - start <= _NARROW
        ordinary = np.flatnonzero(~inside)
        coded, lines, centers = [data.x[:, ordinary]], [np.empty((len(inside), 0))], []

        def add(columns: slice, coefficients: Floats, scores: Floats) -> None:
            if (spread := scores.std()) > 1e-12:
                lines.append(np.zeros((len(inside), 1)))
                lines[-1][columns, 0] = coefficients / spread
                centers.append(scores.mean() / spread)
                coded.append(scores[:, None] / spread - centers[-1])

        for start, stop in data.blocks:
            block = data.x[:, start:stop]
            for head in _fit_heads(block, np.hstack(coded), data):
                add(slice(start, stop), head.coefficients, head.left_out(block))
        for column in np.flatnonzero(narrow):
            add(slice(column, column + 1), np.ones(1), data.x[:, column])
        x = np.hstack(coded)
        if not x.shape[1]:  # the blocks do not vary among these rows
            ordinary, x = np.arange(1), data.x[:, :1]
        heads = cls(ordinary, np.hstack(lines), np.array(centers))
        factors = tuple(replace(f, start=int(np.sum(ordinary < f.start))) for f in data.factors)
        return heads, replace(data, x=x, blocks=(), outcome=None, factors=factors)


def _fit_heads(block: Floats, free: Floats, data: Training) -> list[Slopes]:
    """For the treatment; with outcomes, also for what the arms share and how they differ."""
    arm, weights = data.arm.astype(float), data.weights
    heads = [Spectrum.of(block, free, weights).fit(arm)]
    if data.outcome is not None:
        y = (data.outcome - data.outcome.mean()) / (data.outcome.std() or 1.0)
        free = np.column_stack([free, arm])
        shared = Spectrum.of(block, free, weights).fit(y)
        side = (arm - np.average(arm, weights=weights))[:, None]
        heads += [shared, Spectrum.of(block * side, free, weights).fit(shared.residuals)]
    return heads


def condense(cohort: Cohort, outcomes: bool) -> tuple[Heads, Floats]:
    """For models that are fitted once, to the whole cohort. Identical rows stay identical."""
    outcome = cohort.y if outcomes else None
    data = Training(cohort.x, cohort.arm, cohort.y, cohort.weights, 0, 1.0, cohort.blocks, outcome)
    heads, coded = Heads.fit(data)
    group = cohort.twin_group
    x = [(totals(group, column) / np.bincount(group))[group] for column in coded.x.T]
    return heads, np.column_stack(x)
