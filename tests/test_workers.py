"""The limits on threads."""

import os
import sys
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cfmatch.cohort.threads import in_threads
from cfmatch.learn import Workers, serial_blas
from cfmatch.learn.estimators import fit_clone
from cfmatch.learn.training import Training


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_stays_serial_while_an_abandoned_fit_runs():
    started, release, workers = threading.Event(), threading.Event(), []

    def fit(job):
        if job == "interrupted":
            started.wait(30)
            raise KeyboardInterrupt
        workers.append(threading.current_thread())
        started.set()
        release.wait(30)

    with serial_blas():  # loads every BLAS
        pass
    with threadpool_limits(2, user_api="blas"):
        with pytest.raises(KeyboardInterrupt), serial_blas():
            Workers(2, False).map(fit, ["interrupted", "abandoned"], "Fitting")
        meanwhile = blas_threads()
        release.set()
        workers[0].join()
        with serial_blas():
            pass
        assert (meanwhile, blas_threads()) == ({1}, {2})


def test_fits_run_with_one_blas_and_one_openmp_thread():
    import sklearn.ensemble  # noqa: F401 (it brings OpenMP)

    def pools(job):
        return {(pool["user_api"], pool["num_threads"]) for pool in threadpool_info()}

    before = pools(None)
    with serial_blas():
        seen = [pools(None), *Workers(2, False).map(pools, range(2), "Fitting")]
    assert seen == [{("blas", 1), ("openmp", 1)}] * 3
    assert pools(None) == before


def test_a_model_that_would_take_every_core_takes_one_unless_the_user_chose():
    from lightgbm import LGBMRegressor
    from sklearn.pipeline import make_pipeline

    x = np.arange(40.0)[:, None]
    data = Training(x, x[:, 0] > 20, x[:, 0], np.ones(40), 0)
    for given, used in [(None, 1), (2, 2)]:
        model = make_pipeline(LGBMRegressor(n_estimators=1, n_jobs=given, verbose=-1))
        assert fit_clone(model, data)[-1].booster_.params["num_threads"] == used


@pytest.mark.skipif(sys.platform != "linux", reason="affinity is Linux's")
def test_the_default_number_of_threads_follows_affinity():
    def worker(job):
        time.sleep(0.01)
        return threading.get_ident()

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        used = Workers().map(worker, range(4), "Fitting"), in_threads(worker, range(4), None)
    finally:
        os.sched_setaffinity(0, allowed)
    assert [len(set(threads)) for threads in used] == [1, 1]
