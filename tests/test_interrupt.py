"""Long work can be stopped, and a fit leaves the process fit to fork."""

import multiprocessing
import signal
import threading

import pytest
from conftest import match, simulate
from sklearn.linear_model import LinearRegression

started, release, finished = threading.Event(), threading.Event(), threading.Event()


class Stuck(LinearRegression):
    def fit(self, x, y):
        started.set()
        release.wait(60)
        finished.set()
        return super().fit(x, y)


def test_ctrl_c_does_not_wait_for_a_running_fit(table):
    def interrupt():
        started.wait(60)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            match(table, outcome_model=Stuck())
        assert not finished.is_set()
    finally:
        release.set()
        signal.signal(signal.SIGINT, previous)


def estimate():
    return match(simulate()).estimate


def test_a_forked_child_can_fit_after_its_parent():
    expected = estimate()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(estimate).get(timeout=120) == expected
