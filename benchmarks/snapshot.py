"""Record every number and printed line over a grid of options, or compare them with a record.

python benchmarks/snapshot.py before.json            # on the commit before a refactoring
python benchmarks/snapshot.py before.json --compare  # after it; exits with 1 if anything moved
"""

import argparse
import json
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

import cfmatch

TOLERANCE = 1e-9
COVARIATES = ["a", "b", "c", "site"]
LINES = {"outcome_model": Ridge(), "propensity_model": LogisticRegression()}
MEMBERS = (
    *("estimate", "std_error", "conf_int", "p_value", "estimand", "notes", "fingerprint"),
    *("estimates", "contrasts", "means", "units", "pairs", "support"),
)


def table(seed: int = 0, n: int = 300) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    found = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    found["site"], found["ward"] = rng.choice(list("xyz"), n), rng.integers(40, size=n)
    found["e"], found["w"] = 1 / (1 + np.exp(0.4 - 0.6 * found.a)), rng.uniform(1, 3, n)
    found["t"] = (rng.random(n) < found.e) * 1
    found["dose"] = found.t * rng.integers(1, 3, n)
    found["s"] = found.a + np.sin(2 * found.b) + found.t * (1 + found.a) + rng.normal(size=n) / 2
    found["y"] = found.s + rng.normal(size=n) / 2
    return found.assign(event=found.y > 1, lost=found.y.mask(rng.random(n) < 0.1))


def call(function: Callable[..., Any], data: Any = None, **options: Any) -> Any:
    usual = {"treatment": "t", "outcome": "y", "covariates": COVARIATES, "folds": 3, "repeats": 1}
    return function(table() if data is None else data, **usual | {"threads": 1} | options)


def design(analyze: bool, **options: Any) -> Any:
    plan = cfmatch.design(table(), treatment="t", covariates=COVARIATES, threads=1, **options)
    return plan.analyze(table(), "lost", missing="drop", folds=3, **LINES) if analyze else plan


def trial(method: str, index: str, **options: Any) -> Any:
    roles = {"covariates": COVARIATES, "surrogates": ["s"], "outcome": "y", "threads": 1}
    history = cfmatch.pretrain(table(1, 900).query("t == 0"), **roles, method=method, index=index)
    return cfmatch.trial_cate(table(2, 120), history, treatment="t", **options)


def distributed(**options: Any) -> dict[str, Any]:
    import dask.dataframe as dd
    from dask_cohort import LOOPBACK
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", **LOOPBACK) as cluster,
        Client(cluster),
    ):
        return dict(readings(call(cfmatch.match, dd.from_pandas(table(), 2), **options)))


def grid() -> dict[str, Callable[[], Any]]:
    match, arms = partial(call, cfmatch.match), partial(call, cfmatch.match_arms)
    samples = [{}, {"outcome": "event"}, {"cluster": "ward"}, {"sampling_weights": "w"}]
    rules = [
        {"replace": False, "propensity_caliper": 0.2},
        {"method": "optimal", "estimand": "ATC"},
        {"exact": ["site"], "k": 2, "estimand": "ATE"},
        {"caliper": {"a": 0.02}},
    ]
    estimands, slow = (
        ("ATT", "ATE", "ATC", "ATO"),
        ("neural", "distilled", "autoencoder", "propensity_net"),
    )
    cases = [
        *(partial(match, estimand=name, **each) for name, each in product(estimands, samples)),
        *(partial(match, estimand=name, propensity_model="e") for name in estimands),
        *(partial(match, geometry=g, **LINES) for g in cfmatch.geometry.NAMED if g not in slow),
        *(partial(match, geometry="pca", estimator=e, **LINES) for e in ("matching", "aipw")),
        *(partial(match, **LINES, **each) for each in rules),
        *(partial(design, analyze, **each) for analyze, each in product((False, True), rules)),
        *(partial(arms, treatment="dose", control=0, **each) for each in samples),
        *(partial(trial, *each) for each in product(("linear", "pls"), ("linear", "forest"))),
        partial(trial, "linear", "linear", target="index", strata="site"),
        *(partial(distributed, estimand=name) for name in estimands),
        partial(distributed, geometry="propensity", outcome="event", sampling_weights="w"),
    ]
    return {
        f"{at} {case.args[:2] if case.func is not call else ''} {case.keywords}": case
        for at, case in enumerate(cases)
    }


def readings(fit: Any) -> Iterator[tuple[str, Any]]:
    views = {
        "print": lambda: str(fit),
        "balance": lambda: fit.balance(),
        "predict": lambda: fit.predict(table(3, 20)),
        "by": lambda: fit.by("site"),
        "heterogeneity": lambda: fit.heterogeneity().targeting,
        "sensitivity": lambda: fit.sensitivity(benchmarks=["a"]).benchmarks,
        "targeting": lambda: fit.targeting(),
        "matched_data": lambda: fit.matched_data(),
        "report": lambda: report(fit),
    }
    for name in (*MEMBERS, *views):
        if name == "print" or hasattr(fit, name):
            try:
                value = views[name]() if name in views else getattr(fit, name)
            except cfmatch.CfmatchError as error:
                value = str(error)
            value = value.compute() if hasattr(value, "compute") else value
            yield (
                name,
                json.loads(value.to_json(orient="split", double_precision=15))
                if hasattr(value, "to_json")
                else value,
            )


def report(fit: Any) -> str:
    """Return a report's text. Its plots are left out."""
    with tempfile.TemporaryDirectory() as folder:
        page = fit.report(Path(folder) / "report.html").read_text("utf-8")
    return re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S)


def run(name: str) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):
        found = grid()[name]()
        return json.loads(json.dumps(found if isinstance(found, dict) else dict(readings(found))))


def moved(before: Any, after: Any, path: str = "") -> Iterator[str]:
    """Yield each place where `after` lacks or changes something. It may hold more names."""
    if isinstance(before, dict) and isinstance(after, dict):
        for name, value in before.items():
            yield from moved(value, after.get(name), f"{path}/{name}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for at, pair in enumerate(zip(before, after, strict=True)):
            yield from moved(*pair, f"{path}/{at}")
    elif isinstance(before, float) and isinstance(after, float):
        if not np.isclose(before, after, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True):
            yield f"{path}: {before} became {after}"
    elif before != after:
        yield f"{path}: {before!r:.80} became {after!r:.80}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument("--compare", action="store_true")
    given, names = parser.parse_args(), list(grid())
    with Pool() as pool:
        found = dict(zip(names, pool.map(run, names, 1), strict=True))
    if not given.compare:
        given.record.write_text(json.dumps(found))
        return
    changes = list(moved(json.loads(given.record.read_text()), found))
    print(*changes[:30], f"{len(changes):,} changes in {len(names)} cases", sep="\n")
    sys.exit(bool(changes))


if __name__ == "__main__":
    main()
