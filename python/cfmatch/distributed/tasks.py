"""Pure tasks on the user's cluster, and the blocks of rows that they pass around."""

import math
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any
from uuid import uuid4

import numpy as np

from cfmatch.errors import InputError
from cfmatch.learn import serial_blas

Rows = dict[str, np.ndarray]  # columns of equal length
Lazy = Any  # a value that the cluster holds, or can work out

_FAN = 16  # the most blocks that one task joins or makes


def take(rows: Rows, chosen: Any) -> Rows:
    return {name: values[chosen] for name, values in rows.items()}


def join(blocks: Sequence[Rows]) -> Rows:
    filled = [block for block in blocks if len(block["row"])] or blocks[:1]
    return {name: np.concatenate([block[name] for block in filled]) for name in filled[0]}


@dataclass(frozen=True)
class _Packed:
    """A pickle that each task opens. Arrays that Dask moves may be too misaligned for Rust."""

    data: bytes


def _run(work: Callable[..., Any], lengths: tuple[int | None, ...], *flat: Any) -> Any:
    values = (pickle.loads(each.data) if isinstance(each, _Packed) else each for each in flat)
    args = [next(values) if length is None else list(islice(values, length)) for length in lengths]
    with serial_blas():
        return work(*args)


def task(work: Callable[..., Any], *args: Any) -> Lazy:
    """Lists are passed flat: Dask rebuilds their graphs, and lets go of the futures in them."""
    from dask import delayed

    lengths = tuple(len(arg) if isinstance(arg, list) else None for arg in args)
    flat = [each for arg in args for each in (arg if isinstance(arg, list) else [arg])]
    key = f"cfmatch-{work.__name__.strip('_')}-{uuid4().hex}"
    return delayed(_run)(work, lengths, *flat, dask_key_name=key)


def _split(rows: Rows, step: int, fan: int) -> list[Rows]:
    digit = rows["to"] // step % fan
    return [take(rows, np.flatnonzero(digit == each)) for each in range(fan)]


@dataclass(frozen=True)
class Cluster:
    client: Any

    @classmethod
    def current(cls) -> "Cluster":
        try:
            from distributed import get_client

            return cls(get_client())
        except (ImportError, ValueError):
            raise InputError(
                "A Dask table needs a dask.distributed client, and there is none. Start one, with "
                "`from dask.distributed import Client; client = Client()`, or pass data.compute() "
                "if it fits in memory. Is it not installed? In a clone of cfmatch, run: "
                'pip install ".[dask]"'
            ) from None

    def keep(self, lazy: Sequence[Lazy]) -> list[Lazy]:
        return list(self.client.persist(list(lazy)))

    def fetch(self, lazy: Sequence[Lazy]) -> list[Any]:
        return list(self.client.compute(list(lazy), sync=True))

    def share(self, value: Any) -> Lazy:
        """Through the graph: a scattered value would be lost with its worker."""
        import cloudpickle
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
            return self.keep([task(_Packed, cloudpickle.dumps(value))])[0]

    def reduce(self, combine: Callable[..., Any], parts: list[Lazy], *args: Any) -> Any:
        """In a fixed tree, so that no sum depends on which task ends first."""
        while True:
            parts = [task(combine, parts[i : i + _FAN], *args) for i in range(0, len(parts), _FAN)]
            if len(parts) == 1:
                return self.fetch(parts)[0]

    def route(self, parts: Sequence[Lazy], count: int) -> list[Lazy]:
        """Send each row to the block in its column "to", settling one digit of it at a time."""
        slots = max(len(parts), count, 2)
        stages = math.ceil(math.log(slots, _FAN))
        fan = math.ceil(slots ** (1 / stages))
        held = dict(enumerate(parts))
        for step in (fan**stage for stage in range(stages)):
            arriving: dict[int, list[Lazy]] = {}
            for slot, part in held.items():
                pieces, base = task(_split, part, step, fan), slot - slot // step % fan * step
                for digit in range(fan):
                    if (to := base + digit * step) % (step * fan) < count:
                        arriving.setdefault(to, []).append(pieces[digit])
            joined = self.keep([task(join, pieces) for pieces in arriving.values()])
            held = dict(zip(arriving, joined, strict=True))
        return [held[slot] for slot in range(count)]
