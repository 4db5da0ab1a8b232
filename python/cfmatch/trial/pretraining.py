"""Everything that a history teaches: φ, the untreated responses, and the surrogate index."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort.coding import LevelCoding
from cfmatch.cohort.encoder import Layout
from cfmatch.cohort.history import History, Schema
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.encoders import Network
from cfmatch.encoders.linear import Identity
from cfmatch.errors import InputError
from cfmatch.trial import published
from cfmatch.trial.gaps import fill_gaps
from cfmatch.trial.index import ForestIndex, LinearIndex
from cfmatch.trial.recipe import Effort, baseline_of, fit_recipe

METHODS = ("auto", "linear", *published.METHODS)
_PUBLISHED_DIM = 10
_KEPT_ROWS = 4000
_FILLING_AXES = 20
PHI_LEVELS = np.linspace(0.005, 0.995, 101)


@dataclass(frozen=True)
class Placed:
    """Rows' representation, and their untreated responses as the history predicts them."""

    phi: Floats
    baseline: Floats


@dataclass(frozen=True, eq=False)
class Pretrained:
    method: str
    schema: Schema
    encoder: Any
    baseline: Network
    index: LinearIndex | ForestIndex
    losses: Floats
    rows: int
    reference: History  # the last rows, for diagnostics
    phi_quantiles: Floats  # the history's φ at PHI_LEVELS: 101 x dim
    outcome_sufficiency: float | None = None  # all that a saved file keeps of `reference`

    def place(self, x: Floats) -> Placed:
        phi = self.encoder.encode(x)
        return Placed(phi, self.baseline.encode(phi))

    def index_of(self, s: Floats, placed: Placed) -> Floats:
        return self.index.predict(s, placed.phi, placed.baseline)


def complete(s: Floats, placed: Placed, arm: Bools | None = None) -> tuple[Floats, Floats]:
    """Fill gaps within each arm: filling from the history would hide the treatment's effect."""
    predictors = np.hstack([placed.phi[:, :_FILLING_AXES], placed.baseline])
    if arm is None:
        return fill_gaps(s, predictors)
    filled, variance = s.copy(), np.zeros(s.shape[1])
    for side in (arm, ~arm):
        filled[side], added = fill_gaps(s[side], predictors[side])
        variance += added
    return filled, variance


def _last_rows(history: History, s: Floats) -> History:
    x, s, y = (values[-_KEPT_ROWS:].copy() for values in (history.x, s, history.y))
    return replace(history, x=x, s=s, y=y)


def reference_from(model: Pretrained, table: Any) -> History:
    """The rows for diagnostics, from the table that `model` was learned on."""
    ours = model.schema
    levels = [c.name for c in ours.encoder.codings if isinstance(c, LevelCoding)]
    covariates = [c.media if isinstance(c, VectorCoding) else c.name for c in ours.encoder.codings]
    every = [*ours.covariates, *ours.surrogates, ours.outcome]
    read = covariates, ours.surrogates, ours.outcome, levels, "drop", every
    past = History.from_table(table, *read, ours.encoder.threads)

    def moments(schema: Schema) -> Floats:
        encoder, order = schema.encoder, np.argsort(schema.encoder.names)
        return np.r_[schema.center, schema.scale, encoder.center[order], abs(encoder.scale[order])]

    problem = None
    if len(past.y) != model.rows:
        problem = f"it has {len(past.y):,} rows with an outcome, and that had {model.rows:,}"
    elif sorted(past.schema.encoder.names) != sorted(ours.encoder.names):
        problem = "the covariates' levels or gaps differ"
    elif not np.allclose(moments(past.schema), moments(ours), rtol=1e-6, atol=1e-9):
        problem = "the columns' means or spreads differ"
    if problem:
        raise InputError(f"history= is not the table that was given to pretrain: {problem}.")
    # An earlier release laid the columns out in another order.
    theirs = past.schema.encoder
    at = np.argsort(theirs.names)[np.argsort(np.argsort(ours.encoder.names))]
    past = replace(past, x=Layout(at, np.sign(theirs.sd[at] * ours.encoder.sd))(past.x))
    return _last_rows(past, complete(past.s, model.place(past.x))[0])


def fit_history(
    history: History,
    method: str,
    dim: int | None,
    index: str,
    surrogate_weight: float,
    epochs: int | None,
    effort: Effort,
) -> Pretrained:
    x, y, binary = history.x, history.y, history.schema.binary
    responses = np.column_stack([fill_gaps(history.s, y[:, None])[0], y])
    how = effort if method == "auto" else None
    encoder: Any
    if method in published.METHODS:
        encoder, losses = published.fit_encoder(
            method,
            x,
            history.s,
            y,
            binary,
            dim=min(dim or _PUBLISHED_DIM, x.shape[1]),
            surrogate_weight=surrogate_weight,
            epochs=epochs,
            seed=effort.seed,
            device=effort.device,
            workers=effort.workers,
        )
        if method == "raw":  # its dimensions are the covariates, as the user listed them
            encoder = Identity(history.schema.encoder.as_listed)
        baseline = baseline_of(encoder.encode(x), responses)
    else:
        encoder, baseline, losses = fit_recipe(x, responses, dim, how)
    phi = encoder.encode(x)
    placed = Placed(phi, baseline.encode(phi))
    s = complete(history.s, placed)[0]  # without the outcome, which a trial will not have
    model: LinearIndex | ForestIndex
    if index == "linear":
        model = LinearIndex.fit(s, phi, placed.baseline, y, bool(binary[-1]), how)
    else:
        features = np.hstack([phi, s]) if index == "forest" else phi
        forest = published.fit_forest(features, y, effort.seed, effort.workers)
        model = ForestIndex(forest, index == "forest")
    reference = _last_rows(history, s)
    quantiles = np.quantile(phi, PHI_LEVELS, axis=0)
    fitted = encoder, baseline, model, np.array(losses)
    return Pretrained(method, history.schema, *fitted, len(y), reference, quantiles)
