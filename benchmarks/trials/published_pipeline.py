"""The paper's experiments, run with its own pipeline: an encoder, a forest index and EconML."""

from dataclasses import dataclass, replace
from functools import cache, partial

import pandas as pd

import cfmatch
from cfmatch.datasets import surrogate_trial
from trials import estimators
from trials.estimators import PAPER_DIM
from trials.published import SIZES, TARGETS
from trials.scoring import Process, cached, draw_history, evaluate

SWEEP_SIZE = 500
VIOLATIONS = {"alpha": (0, 0.25, 0.5, 0.75, 1), "delta": (0, 0.5, 1, 2)}
VIOLATED = ("InfoNCE", "Prediction", "PLS", "PCA")
DIMENSIONS = {"InfoNCE": (2, 5, 10), "PLS": (2, 3, 5, 10, 20, 50)}


@dataclass(frozen=True)
class Pipeline:
    method: str
    dim: int | str = PAPER_DIM
    index: str = "forest"
    targets: tuple[str, ...] = TARGETS

    @property
    def key(self) -> str:
        return f"{self.method}-{self.dim}-{self.index}"


PIPELINES = {
    "InfoNCE": Pipeline("infonce"),
    "MINE": Pipeline("mine"),
    "Prediction": Pipeline("prediction"),
    "PLS": Pipeline("pls"),
    "PCA": Pipeline("pca"),
    "ICA": Pipeline("ica"),
    "Autoencoder": Pipeline("autoencoder"),
    "Raw, h(X)": Pipeline("raw", "auto", "linear", targets=("outcome",)),
}
RAW_FORESTS = {  # a forest on 1,000 columns takes minutes
    "Raw, h(X)": Pipeline("raw", "auto", "covariates"),
    "Raw, h(X, S)": Pipeline("raw", "auto", targets=("index",)),
}


@cache
def _representation(pipeline: Pipeline) -> "cfmatch.Representation":
    options = {"method": pipeline.method, "dim": pipeline.dim, "index": pipeline.index}
    return estimators.pretrain(draw_history(surrogate_trial), **options)


def _run(
    pipeline: Pipeline, learner: str, process: Process, sizes: tuple[int, ...], draws: int
) -> pd.DataFrame:
    representation = _representation(pipeline)
    fits = {each: estimators.learner(representation, each, learner) for each in pipeline.targets}
    return evaluate(fits, process, sizes, draws).rename(columns={"method": "target"})


def tables(name: str, pipeline: Pipeline, draws: int) -> pd.DataFrame:
    """One method's rows of Tables 1 to 4."""
    frames = []
    for learner in ("x", "dml"):
        compute = partial(_run, pipeline, learner, surrogate_trial, SIZES, draws)
        scores = cached(f"tables-{pipeline.key}-{learner}-{draws}", compute)
        frames.append(scores.assign(method=name, learner=learner))
    return pd.concat(frames)


def sweeps(name: str, pipeline: Pipeline, draws: int) -> list[pd.DataFrame]:
    """One method's points in the sweeps that it takes part in."""
    points = [("m", m, replace(pipeline, dim=m), {}) for m in DIMENSIONS.get(name, ())]
    if name in VIOLATED:
        points += [
            (sweep, level, pipeline, {sweep: level})
            for sweep, levels in VIOLATIONS.items()
            for level in levels
        ]
    frames = []
    for sweep, level, variant, violation in points:
        process = partial(surrogate_trial, **violation)
        compute = partial(_run, variant, "dml", process, (SWEEP_SIZE,), draws)
        scores = cached(f"{sweep}-{level}-{variant.key}-{draws}", compute)
        frames.append(scores.assign(method=name, sweep=sweep, level=level))
    return frames


def index_errors(design_seed: int, index: str, draws: int) -> pd.DataFrame:
    """How far PLS's index lies from the outcome in each arm, and the error that DML then makes."""

    def compute() -> pd.DataFrame:
        design = partial(surrogate_trial, design_seed=design_seed)
        representation = estimators.pretrain(draw_history(design), method="pls", index=index)
        trial = design(1, 2_000, n_history=1, n_test=1).trial()
        squares = (trial.outcome - representation.surrogate_index(trial)) ** 2
        control, treated = squares.groupby(trial.treated).mean() ** 0.5
        dml = {index: estimators.learner(representation, "index", "dml")}
        scores = evaluate(dml, design, [SWEEP_SIZE], draws)
        return scores.assign(control=control, treated=treated)

    return cached(f"index-{design_seed}-{index}-{draws}", compute)
