"""The limit on BLAS's threads."""

import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from cfmatch.learn import Workers, serial_blas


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
