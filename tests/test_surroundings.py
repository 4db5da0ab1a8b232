"""cfmatch in a container, on a path made at run time, and when its core fails."""

import subprocess
import sys
import sysconfig
from types import SimpleNamespace

import numpy as np
import pytest

from cfmatch import CfmatchError, _core
from cfmatch.cohort.threads import pool_of


def test_the_solvers_child_finds_packages_that_were_added_at_run_time():
    script = f"""
import site
site.addsitedir({sysconfig.get_path("purelib")!r})
import numpy as np
from cfmatch.neighbors import simplex
simplex.LARGEST_IN_PROCESS = 0
print(simplex.cheapest_flow(*np.array([[1, -1], [0, 0], [1, 1], [1, 1], [7, 3]]))[0])
"""
    command = [sys._base_executable, "-c", script]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[0 1]\n"


def test_the_pool_keeps_to_the_limit_that_joblib_finds(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # read beside the container's quota
    with pool_of(None) as pool:
        assert pool._max_workers == 1


def test_a_rust_panic_is_an_ordinary_error_and_the_core_works_afterwards():
    def gather(group):
        ends = {"start": np.array([0]), "stop": np.array([1]), "threads": 2}
        lists = SimpleNamespace(**ends, groups=np.array([group], "u4"), distances=np.zeros(1))
        return _core.gather(lists, np.array([4.0]), False)

    with pytest.raises(CfmatchError, match="index out of bounds"):
        gather(7)
    assert gather(0).tolist() == [4.0]
