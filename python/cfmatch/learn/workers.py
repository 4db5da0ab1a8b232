"""Running fits side by side, with a progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from threading import Lock
from typing import Any, TypeVar

from cfmatch.cohort.threads import pool_of

Job = TypeVar("Job")
Done = TypeVar("Done")

QUIET_SECONDS = 2.0


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    import_module("scipy.linalg")  # it brings a BLAS of its own, which must be found too
    return ThreadpoolController()


@lru_cache(maxsize=1)
def _openmp(modules: int) -> Any:
    """Any import may bring another runtime, so the number of `modules` keys the search."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="openmp")


_holders: set[object] = set()
_limit = ExitStack()
_changing = Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS and OpenMP to one thread, so that no sum depends on the number of cores.

    OpenBLAS can hang if its number of threads changes under a call. So while a fit that Ctrl-C
    abandoned is still running, the limit stays, and a later call lifts it.
    """
    holder = object()
    try:
        with _changing:
            if not _holders:
                _limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            _holders.add(holder)
        with _openmp(len(sys.modules)).limit(limits=1):
            yield
    finally:
        with _changing:
            _holders.discard(holder)
            if not _holders:
                _limit.close()


def _holding(openmp: Any, work: Callable[[Job], Done], job: Job) -> Done:
    """Keeps the limit without ever lifting it, which only the thread that set it can."""
    _holders.add(holder := object())
    try:
        with openmp.limit(limits=1):  # each thread has a limit of its own
            return work(job)
    finally:
        _holders.discard(holder)


@dataclass(frozen=True)
class Workers:
    """Threads go to whole fits, never inside one, so their number changes no result."""

    threads: int | None = None
    progress: bool | None = None

    @property
    def shown(self) -> bool:
        interactive = hasattr(sys, "ps1") or "ipykernel" in sys.modules or sys.stderr.isatty()
        return interactive if self.progress is None else self.progress

    def map(self, work: Callable[[Job], Done], jobs: Sequence[Job], label: str) -> list[Done]:
        from tqdm import tqdm

        with pool_of(self.threads) as pool:
            done = tqdm(
                pool.map(partial(_holding, _openmp(len(sys.modules)), work), jobs),
                desc=label,
                total=len(jobs),
                leave=False,
                disable=not self.shown,
                delay=0 if self.progress else QUIET_SECONDS,
            )
            return list(done)
