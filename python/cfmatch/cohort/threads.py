"""Independent array jobs, side by side."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Done = TypeVar("Done")


def cores() -> int:
    """Those that this process may use, which a scheduler or `taskset` can make fewer than all."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(work: Callable[[Job], Done], jobs: Iterable[Job], threads: int | None) -> list[Done]:
    """The results, in the jobs' order."""
    if threads == 1:  # another thread would not reuse the memory that this one has freed
        return list(map(work, jobs))
    pool = ThreadPoolExecutor(threads or cores())
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a job
