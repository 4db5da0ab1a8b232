"""Every public call documents its arguments and its result, with an example that runs."""

import doctest
import inspect

import numpy as np
import pytest

import cfmatch

CLASSES = ("Result", "Design", "ArmsResult", "TrialResult", "Representation")
CALLS = {
    call.__qualname__: call
    for owner in (cfmatch, *(getattr(cfmatch, name) for name in CLASSES))
    for name, call in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_") and name != "to_r"  # the manual's page on R runs that one
}


@pytest.fixture(scope="module")
def names():
    """What the examples may use, as the reference says."""
    table = cfmatch.datasets.nuisance(seed=0, n=300, nuisance_dims=1).table()
    table["dose"] = np.arange(300) % 3
    study = cfmatch.datasets.surrogate_trial(seed=0, n_trial=60, d=50)
    past = {"covariates": study.covariates, "surrogates": study.surrogates, "outcome": "outcome"}
    rep = cfmatch.pretrain(study.history(), **past, method="linear")
    roles = {"outcome": "outcome", "covariates": ["x0", "x1", "x2"], "folds": 3, "repeats": 1}
    return {
        "cfmatch": cfmatch,
        "table": table,
        "trial": study.trial(),
        "fit": cfmatch.match(table, treatment="treated", **roles),
        "plan": cfmatch.design(table, treatment="treated", covariates=["x0", "x1"]),
        "arms": cfmatch.match_arms(table, treatment="dose", control=0, **roles),
        "rep": rep,
        "result": cfmatch.trial_cate(study.trial(), rep, treatment="treated"),
    }


@pytest.mark.parametrize("name", CALLS)
def test_a_public_call_is_documented_and_its_example_runs(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, signature = inspect.getdoc(CALLS[name]), inspect.signature(CALLS[name])
    if not any(words in text for words in ("are those of", "As in `match`")):
        assert all(f"{each}:" in text for each in signature.parameters if each != "self")
    assert "Returns:" in text or signature.return_annotation is None
    example = doctest.DocTestParser().get_doctest(text, dict(names), name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert (failed, attempted > 0) == (0, True)
