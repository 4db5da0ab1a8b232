"""The one door to torch, which is optional and loaded only to train."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

from cfmatch._imports import check_device, import_extra

Tensor = Any  # so that annotations read the same with and without torch


def load_torch() -> Any:
    return import_extra("torch", "Training a network", "neural")


def require_device(device: str) -> None:
    check_device(load_torch(), device)


@contextmanager
def session() -> Iterator[Event]:
    """Hold torch to one thread, so that no sum depends on the number of cores.

    Enter it before starting threads that train. The event is set on leaving, which stops
    those threads after Ctrl-C.
    """
    torch, left = load_torch(), Event()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield left
    finally:
        left.set()
        torch.set_num_threads(threads)
