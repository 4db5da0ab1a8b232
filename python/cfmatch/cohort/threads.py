"""Independent array jobs, side by side."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Done = TypeVar("Done")


def in_threads(work: Callable[[Job], Done], jobs: Iterable[Job], threads: int | None) -> list[Done]:
    """The results, in the jobs' order."""
    if threads == 1:  # another thread would not reuse the memory that this one has freed
        return list(map(work, jobs))
    pool = ThreadPoolExecutor(threads or os.cpu_count())
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a job
