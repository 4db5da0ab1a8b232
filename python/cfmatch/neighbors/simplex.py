"""Minimum-cost flow by LEMON's network simplex. Run as a script, it solves one pickled network."""

import os
import pickle
import subprocess
import sys
from typing import Any

import numpy as np

# The solver holds the interpreter, so a network that may take a second gets its own process.
LARGEST_IN_PROCESS = 150_000


def _solve(network: tuple[Any, ...]) -> tuple[Any, Any]:
    from pylmcf.pylmcf_cpp import lmcf

    flow, potential = lmcf(*network, return_potentials=True)
    _, tail, head, capacity, cost = network
    reduced = cost + potential[tail] - potential[head]
    # The solver does not notice an overflow, so its proof is checked.
    if np.any((reduced < 0) & (flow < capacity) | (reduced > 0) & (flow > 0)):
        raise RuntimeError("The flow solver gave an answer that is not optimal.")
    return flow, potential


def cheapest_flow(supply: Any, tail: Any, head: Any, capacity: Any, cost: Any) -> tuple[Any, Any]:
    """Flows and potentials, from int64 arrays. An arc's reduced cost is cost + tail's - head's."""
    network = (supply, tail, head, capacity, cost)
    if len(tail) <= LARGEST_IN_PROCESS:
        return _solve(network)
    command = [sys.executable, "-P", __file__]
    # The child must find the packages that were put on the path while this process ran.
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    done = subprocess.run(command, input=pickle.dumps(network), capture_output=True, env=env)
    if done.returncode:
        reason = done.stderr.decode(errors="replace")
        raise RuntimeError(f"The flow solver stopped with status {done.returncode}. {reason}")
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    pickle.dump(_solve(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
