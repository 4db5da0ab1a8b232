"""A graph of listed objects as a flat list, in which each refers only to earlier ones."""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from cfmatch.errors import CfmatchError, InputError
from cfmatch.store.container import Parts, pack, unpack
from cfmatch.store.kinds import KINDS
from cfmatch.store.values import BUILDERS, Texts, split

Record = TypeVar("Record")

_TAGS = {f"cfmatch.{place}": tag for tag, place in KINDS.items()}
_PLAIN = (str, int, bool, type(None))
_WHOLE = "__whole__"  # marks a copy whose cached properties were chosen


def _place(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def resolve(tag: str) -> Any:
    module, _, name = KINDS[tag].rpartition(".")
    return getattr(import_module(f"cfmatch.{module}"), name)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _filled(kind: Any, state: dict[str, Any]) -> Any:
    """No constructor runs: it would check a model that is no longer there."""
    record = object.__new__(kind)
    vars(record).update(state)
    return record


def altered(record: Record, **changes: Any) -> Record:
    """A copy to save in place of `record`. Cached properties named in `changes` are saved too."""
    return _filled(type(record), _fields(record) | changes | {_WHOLE: True})


class _Writer:
    def __init__(self, plain: Callable[[Any], Any]) -> None:
        self.plain = plain
        self.objects: list[Any] = []
        self.arrays: list[np.ndarray] = []
        self.seen: dict[Any, tuple[Any, list[Any]]] = {}  # holding a value keeps its id its own

    def write(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is Texts:
            return ["texts", value]
        if isinstance(value, np.ndarray) and value.dtype != object:
            key = value.__array_interface__["data"][0], value.shape, value.strides, value.dtype
            if key not in self.seen:
                self.seen[key] = value, ["array", len(self.arrays)]
                self.arrays.append(value)
            return self.seen[key][1]
        shared = is_dataclass(value) or isinstance(value, pd.Index | pd.DataFrame)
        if not shared:
            return self._describe(value)
        if id(value) not in self.seen:
            self.objects.append(self._describe(value))
            self.seen[id(value)] = value, ["ref", len(self.objects) - 1]
        return self.seen[id(value)][1]

    def _describe(self, given: Any) -> list[Any]:
        value = self.plain(given)
        if callable(value) and hasattr(value, "__qualname__") and _place(value) in _TAGS:
            return ["function", _TAGS[_place(value)]]
        place = _place(type(value))
        if place in _TAGS:
            if isinstance(value, tuple):
                state = dict(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
            elif _WHOLE in vars(value):
                state = {name: v for name, v in vars(value).items() if name != _WHOLE}
            else:
                state = _fields(value)
            return ["new", _TAGS[place], {name: self.write(v) for name, v in state.items()}]
        if place.startswith("cfmatch."):
            raise CfmatchError(f"{place} cannot be saved until store/kinds.py lists it.")
        tag, *parts = split(value)
        return [tag, *map(self.write, parts)]


def encode(root: object, plain: Callable[[Any], Any] = lambda value: value) -> Parts:
    """The buffers of a file. `plain` gives what to save in place of each value."""
    writer = _Writer(plain)
    writer.objects.append(writer.write(root))
    return pack(writer.objects, writer.arrays)


def _unknown(what: str) -> InputError:
    return InputError(
        f"It holds {what}, which this cfmatch does not know. If a newer cfmatch saved it, upgrade."
    )


def _build(tag: str, state: dict[str, Any]) -> Any:
    kind = resolve(tag)
    if isinstance(kind, type) and issubclass(kind, tuple):
        return kind(**state)
    declared = {field.name: field for field in fields(kind)}
    for name in state.keys() - declared.keys():
        if not isinstance(getattr(kind, name, None), cached_property):
            raise _unknown(f"a field {name!r:.60} of {tag!r}")
    for name, field in declared.items():
        if name in state:
            continue
        if field.default_factory is not MISSING:
            state[name] = field.default_factory()
        elif field.default is not MISSING:
            state[name] = field.default
        else:
            raise ValueError(f"{tag!r} lacks {name!r}")
    return _filled(kind, state)


def decode(data: bytes, check: Callable[[Any], None] = lambda value: None) -> Any:
    """The saved object. `check` sees each listed object, and raises ValueError at a bad one."""
    objects: list[Any] = []

    def read(node: Any) -> Any:
        if not isinstance(node, list):
            return node
        tag, *parts = node
        if tag in ("ref", "array"):
            return (objects if tag == "ref" else arrays)[parts[0]]
        if tag == "texts":
            return parts[0]
        if tag in BUILDERS:
            return BUILDERS[tag](*map(read, parts))
        if tag not in ("new", "function") or parts[0] not in KINDS:
            name = parts[0] if tag in ("new", "function") else tag
            raise _unknown(f"a value of type {name!r:.60}")
        if tag == "function":
            return resolve(parts[0])
        check(record := _build(parts[0], {name: read(v) for name, v in parts[1].items()}))
        return record

    try:
        nodes, arrays = unpack(data)
        for node in nodes:
            objects.append(read(node))
        return objects[-1]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damage can surface as any error of zipfile, json, numpy or pandas
        raise InputError(f"It is damaged ({error!s:.200}). Copy or save it again.") from error
