"""The calls that learn from a history, and use it on a small trial."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from cfmatch._arguments import known_arguments
from cfmatch._checks import require_between, require_choice, require_weight, require_whole
from cfmatch.cohort.history import History
from cfmatch.cohort.roles import as_names
from cfmatch.cohort.trial import Trial
from cfmatch.diagnostics.repeats import repeated_rows
from cfmatch.encoders import require_device
from cfmatch.errors import CfmatchError, InputError, announce
from cfmatch.learn import Workers, serial_blas
from cfmatch.results.cautions import of_estimate
from cfmatch.results.representation import Representation
from cfmatch.results.trial_result import TrialResult
from cfmatch.trial.index import INDEXES
from cfmatch.trial.metalearners import check_learner
from cfmatch.trial.pretraining import METHODS, fit_history
from cfmatch.trial.recipe import Effort
from cfmatch.trial.study import Study

_WEIGH_SURROGATES = ("prediction", "infonce", "mine")
_NEED_TORCH = ("auto", *_WEIGH_SURROGATES, "autoencoder")


@known_arguments
def pretrain(
    history: Any,
    *,
    covariates: Sequence[Hashable],
    surrogates: Sequence[Hashable],
    outcome: Hashable,
    method: str = "auto",
    dim: int | str = "auto",
    index: str = "linear",
    categorical: Sequence[Hashable] = (),
    as_is: Sequence[Hashable] = (),
    missing: str = "error",
    surrogate_weight: float = 2.0,
    epochs: int | None = None,
    device: str = "cpu",
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Representation:
    """Learn from untreated units which combinations of covariates drive their outcomes.

    Args:
        history: A pandas, polars or Arrow table of units that were never treated.
        covariates: Columns measured before a treatment would start; also `Text`, `Image`, `Series`.
        surrogates: Earlier outcomes, numeric or 0/1. They may have gaps.
        outcome: The outcome that matters, numeric or 0/1.
        method: `"auto"`, or `"linear"`, its part that needs no torch; the paper's `"prediction"`,
            `"infonce"` or `"mine"`; or `"pls"`, `"pca"`, `"ica"`, `"autoencoder"`, `"raw"`.
        dim: The most numbers in φ. `"auto"` lets held-out rows choose; 10 for the paper's methods.
        index: `"linear"`, which extrapolates; the paper's `"forest"`; or `"covariates"`, its h(X).
        categorical: Numeric covariates that are categories.
        as_is: Columns whose values are all real, though some look like codes, as 9999 does.
        missing: `"drop"` leaves out rows without the outcome.
        surrogate_weight: λ of the paper's encoders.
        epochs: The most that they train for; 200 by default.
        device: Where torch trains.
        seed: Fixes the networks and the forest.
        threads: The most threads to use. It never changes a number.
        progress: Whether to show a progress bar; by default on long, interactive work.

    Returns:
        The representation, for `trial_cate` or as a geometry of `match`.

    Examples:
        >>> study = cfmatch.datasets.surrogate_trial(seed=0, n_trial=60, d=50)
        >>> roles = {"covariates": study.covariates, "surrogates": study.surrogates}
        >>> rep = cfmatch.pretrain(study.history(), **roles, outcome="outcome", method="linear")
    """
    require_choice("method", method, METHODS)
    require_choice("index", index, INDEXES)
    require_weight("surrogate_weight", surrogate_weight)
    require_whole("seed", seed, 0)
    size: Any = None if dim == "auto" else dim
    for name, value in (("dim", size), ("epochs", epochs), ("threads", threads)):
        if value is not None:
            require_whole(name, value, 1)
    for name, given, methods in (
        ("surrogate_weight", surrogate_weight != 2, _WEIGH_SURROGATES),
        ("epochs", epochs is not None, (*_WEIGH_SURROGATES, "autoencoder")),
        ("device", device != "cpu", _NEED_TORCH),
        ("dim", size is not None, [each for each in METHODS if each != "raw"]),
    ):
        if given and method not in methods:
            raise InputError(f"method={method!r} has no use for {name}=. Leave it out.")
    if method in _NEED_TORCH:
        try:
            require_device(device)
        except InputError:
            raise
        except CfmatchError as error:
            raise CfmatchError(
                f"{error}\nOr pass method='linear', which needs no torch."
            ) from error
    with serial_blas():
        effort = Effort(seed, device, Workers(threads, progress))
        past = History.from_table(
            history,
            covariates,
            surrogates,
            outcome,
            categorical,
            missing,
            as_names("as_is", as_is),
            threads,
            effort.workers.shown,
        )
        return Representation(
            fit_history(past, method, size, index, surrogate_weight, epochs, effort)
        )


@known_arguments
def trial_cate(
    trial: Any,
    representation: Representation,
    *,
    treatment: Hashable,
    outcome: Hashable | None = None,
    target: str = "auto",
    learner: Any = "auto",
    strata: Hashable | Sequence[Hashable] | None = None,
    treated: Any = None,
    as_is: Sequence[Hashable] = (),
    missing: str = "error",
    level: float = 0.95,
    seed: int = 0,
) -> TrialResult:
    """Estimate a randomised treatment's average effect, and who benefits.

    Args:
        trial: A table with the history's covariates, and its surrogates, the outcome or both.
        representation: What `pretrain` returned.
        treatment: The column that holds the two arms.
        outcome: The outcome's column, if it has another name than in the history.
        target: `"auto"` takes the outcome when the trial has it, and else the surrogate index.
            `"outcome"` and `"index"` insist.
        learner: `"auto"`; EconML's `"dml"`, `"x"` or `"dr"`; or an unfitted EconML estimator.
        strata: The columns within which treatment was randomised.
        treated: The treated arm's label, unless the treatment is 0/1 or boolean.
        as_is: Columns whose values are all real, though they look like codes or another unit.
        missing: `"drop"` leaves out rows without a treatment or an outcome.
        level: The coverage of every interval.
        seed: Fixes the folds of `targeting` and of an EconML learner.

    Returns:
        The average effect, and a model of the effect at any covariates.

    Examples:
        >>> result = cfmatch.trial_cate(trial, rep, treatment="treated")
        >>> ranked = result.units.sort_values("rank")
    """
    if not isinstance(representation, Representation):
        kind = type(representation).__name__
        raise InputError(f"representation is a {kind}. Give the result of cfmatch.pretrain.")
    require_choice("target", target, ("auto", "outcome", "index"))
    require_between("level", level, 0, 1, "a number between 0 and 1, such as 0.95")
    require_whole("seed", seed, 0)
    if not (isinstance(learner, str) and learner == "auto"):
        check_learner(learner)
    model = representation._model
    if target == "outcome" and outcome is None:
        outcome = model.schema.outcome
    with serial_blas():
        read = Trial.from_table(
            trial,
            model.schema,
            treatment,
            treated,
            outcome,
            strata,
            target != "index",
            missing,
            as_is,
        )
        study = Study(model, read, read.y is None, learner, seed, pads_forest=True)
        if study.on_index and read.s is None:
            raise InputError(
                " ".join(["The index needs every surrogate.", *read.cautions, *read.notes])
            )
        changes = (read.x[1:] != read.x[:-1]).any(axis=1)
        found = (*read.cautions, *repeated_rows(changes, read.arm, study.target))
        announce(found := (*found, *of_estimate(study.average())), stacklevel=3)
        return TrialResult(study, study.fit(np.ones(len(read.arm), dtype=bool)), level, found)
