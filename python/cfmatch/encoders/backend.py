"""The one door to torch, which is optional and loaded only to train."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import Any

from cfmatch._imports import import_optional
from cfmatch.errors import CfmatchError, InputError

Tensor = Any  # so that annotations read the same with and without torch


def load_torch() -> Any:
    try:
        return import_optional("torch")
    except ImportError as error:
        raise CfmatchError(
            'Training a network needs torch. In a clone of cfmatch, run: pip install ".[neural]"'
        ) from error


def require_device(device: str) -> None:
    torch = load_torch()
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # each of torch's backends raises a type of its own
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"device is {device!r}, which torch cannot use here ({reason}). Use 'cpu'."
        ) from error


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
