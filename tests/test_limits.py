"""Each size limit, tried in a process whose memory and CPU time are capped."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import COVARIATES, simulate

from cfmatch import InputError, design
from cfmatch.kernels import Eligibility, cost, search

# No request below could be met within these caps, so only a refusal ends well.
PROGRAM = """
import resource, sys
import numpy as np, pandas as pd, cfmatch

def table(rows, width, draw="standard_normal", *bounds):
    rng = np.random.default_rng(0)
    values = getattr(rng, draw)(*bounds, size=(width, rows)).T
    data = pd.DataFrame(values, copy=False).add_prefix("x")
    roles = {"treatment": "t", "covariates": list(data), "threads": 1}
    noise = {name: rng.standard_normal(rows) for name in ("y", "age")}
    return data.assign(t=rng.random(rows) < 0.5, **noise), roles

def levels(rows, count):
    data, roles = table(rows, 1)
    return data.assign(x0=pd.Categorical(np.arange(rows) % count)), roles

class Unfittable:
    get_params = lambda self, deep=True: {}
    fit = predict = lambda *args, **options: sys.exit("A model was fitted first.")

resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    exec(sys.argv[1])
except cfmatch.InputError as error:
    print(error)
"""
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # each reserves address space
REQUESTS = {
    "columns": (
        "data, roles = levels(120_000, 60_000); cfmatch.design(data, **roles)",
        r"60,000 columns, 57.6 GB.*50,000 columns.*merge levels of 'x0'",
    ),
    "cells": (
        "data, roles = levels(500_000, 5_000); cfmatch.design(data, **roles)",
        r"500,000 rows by 5,000 columns, 20.0 GB.*fewer rows",
    ),
    "pairs": (
        "data, roles = table(100_000, 2, 'integers', 2); cfmatch.design(data, **roles).pairs",
        r"6\d\d,\d{3},\d{3} pairs, about 20 GB.*explain",
    ),
    "interactions": (
        "data, roles = table(2_000, 200); cfmatch.design(data, **roles).balance(interactions=True)",
        r"19,900 rows.*5,000.*squares=True",
    ),
    "ties in a caliper": (
        "data, roles = table(200_000, 2, 'integers', 2)\n"
        "cfmatch.match(data, outcome='y', **roles, geometry='euclidean', caliper={'age': 1},"
        " outcome_model=Unfittable())",
        r"about 1,\d{3} million of them, 1\d GB.*covariates=",
    ),
    "search": (
        "z = np.random.default_rng(0).standard_normal((2_000_000, 24))\n"
        "cfmatch.kernels.search(z, z, 1)",
        r"2,000,000 units among 2,000,000 donors.*about 32 minutes.*limit is 20.*exact=",
    ),
    "answer": (
        "z = np.arange(200_000.0); cfmatch.kernels.opposite_arm_knn(z[:, None], z % 2, 50_000)",
        r"\d GB.*fewer neighbours",
    ),
    "optimal, time": (
        "data, roles = table(900_000, 20)\n"
        "cfmatch.match(data, outcome='y', **roles, geometry='euclidean', replace=False,"
        " method='optimal', outcome_model=Unfittable())",
        r"about 27 minutes.*method='nearest'",
    ),
    "optimal, memory": (
        "data, roles = table(100_000, 2)\n"
        "cfmatch.design(data, **roles, replace=False, method='optimal', k=20_000)",
        r"needs about [\d.]+ GB.*smaller k",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
@pytest.mark.parametrize("name", REQUESTS)
def test_too_large_a_request_is_refused_with_its_size_and_the_way_out(name):
    request, message = REQUESTS[name]
    command, settings = [sys.executable, "-c", PROGRAM, request], os.environ | ONE_THREAD
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=settings)
    assert done.returncode == 0, done.stderr
    assert re.search(message, done.stdout), done.stdout


def rules(rows, strata=1, width=None):
    calipers = int(width is not None)
    values = np.random.default_rng(1).random((2, rows, calipers))
    return Eligibility(*[np.arange(rows) % strata] * 2, *values, np.array([width] * calipers))


def test_work_counts_only_the_pairs_that_a_search_must_compare():
    rng, rows = np.random.default_rng(0), 20_000
    queries, donors = rng.standard_normal((2, rows, 30))
    everything = rows * rows * 30
    assert cost.search_work(queries, donors, None) == everything
    assert cost.search_work(queries, donors, rules(rows, strata=100)) == everything / 100
    assert cost.search_work(queries, donors, rules(rows, width=0.001)) < everything / 20
    copies = np.arange(rows) % 2_000
    assert cost.search_work(queries[copies], donors[copies], None) == everything / 100
    plane = rng.standard_normal((2, 30))
    assert cost.search_work(queries[:, :2] @ plane, donors[:, :2] @ plane, None) < everything / 20


@pytest.mark.parametrize("decimals", [2, 9])
def test_the_limit_on_ties_agrees_with_the_answer_s_true_size(monkeypatch, decimals):
    rows = 4_000
    queries, donors = np.random.default_rng(0).integers(0, 2, (2, rows, 2)).astype(float)
    strata, values = np.zeros((2, rows), int), np.random.default_rng(1).random((2, rows, 1))
    eligible = Eligibility(*strata, *values.round(decimals), np.array([0.3]))
    entries = len(search(queries, donors, 1, eligible=eligible).groups)
    monkeypatch.setattr(cost, "MAX_ENTRIES", 1.2 * entries)
    search(queries, donors, 1, eligible=eligible)
    monkeypatch.setattr(cost, "MAX_ENTRIES", 0.8 * entries)
    with pytest.raises(InputError, match="tie within the calipers"):
        search(queries, donors, 1, eligible=eligible)


@pytest.mark.parametrize("caliper", [None, {"a": 3.0}])
def test_exact_strata_bring_a_refused_design_within_the_limit(monkeypatch, caliper):
    table = simulate(n=2_000).assign(site=np.arange(2_000) % 50)
    options = {"treatment": "t", "covariates": COVARIATES, "geometry": "euclidean"}
    monkeypatch.setattr(cost, "MAX_WORK", 2e6)
    monkeypatch.setattr(cost, "MAX_ENTRIES", 1e5)
    with pytest.raises(InputError, match="exact="):
        design(table, **options, caliper=caliper)
    assert len(design(table, **options, caliper=caliper, exact=["site"]).pairs) > 700
