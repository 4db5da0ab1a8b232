"""Independent array jobs, side by side."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Job = TypeVar("Job")
Done = TypeVar("Done")


def cores() -> int:
    """Return the cores that this process may use, under its affinity and any CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


@contextmanager
def pool_of(threads: int | None) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool that is left without waiting, because Ctrl-C must not wait for a job."""
    pool = ThreadPoolExecutor(threads or cores())
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_threads(work: Callable[[Job], Done], jobs: Iterable[Job], threads: int | None) -> list[Done]:
    """The results, in the jobs' order."""
    if threads == 1:  # another thread would not reuse the memory that this one has freed
        return list(map(work, jobs))
    with pool_of(threads) as pool:
        return list(pool.map(work, jobs))
