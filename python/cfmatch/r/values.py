"""Arguments from R, and answers for it."""

import dataclasses
from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cfmatch import geometry, media
from cfmatch._arguments import require_known
from cfmatch._checks import require_choice
from cfmatch.errors import InputError
from cfmatch.r import columns, live, spelling
from cfmatch.r.columns import Packed, as_list
from cfmatch.results.reporting import Shown

# R has no scalars, so these stay sequences at length one.
_LISTS = {"geometries", "benchmarks", "columns", "hidden", "covariates", "surrogates"}


def from_r(packed: Packed | None, name: str = "") -> Any:
    if packed is None:
        return None
    match packed["kind"]:
        case "python":
            return packed["value"]
        case "object":
            return live.get(packed["key"])
        case "table":
            return columns.unpack_table(packed)
        case "geometry":
            return _geometry(from_r(packed["name"]), arguments(packed["options"]))
        case "media":
            return checked_call(getattr(media, packed["name"]), [], arguments(packed["options"]))
        case "array":
            shape = [int(size) for size in as_list(packed["shape"])]
            values = columns.unpack_column(packed["column"])
            gaps = {"dtype": float, "na_value": np.nan} if values.hasnans else {}
            return values.to_numpy(**gaps).reshape(shape, order="F")
        case "list":
            items = [from_r(item) for item in packed["items"]]
        case _:
            items = [*map(_scalar, columns.unpack_column(packed).tolist())]
    if names := as_list(packed.get("names")):
        if len(set(names) - {""}) < len(names):
            raise InputError(f"Give each entry of {name}= a name of its own.")
        return dict(zip(names, items, strict=True))
    return items[0] if len(items) == 1 and name not in _LISTS else items


def _scalar(value: Any) -> Any:
    """R writes whole numbers as doubles. Its bare NA becomes NaN, which checks can compare."""
    if value is pd.NA:
        return np.nan
    whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if whole else value


def arguments(packed: Any) -> dict[str, Any]:
    """An empty R list has no names, so it does not arrive as a dict."""
    return {name: from_r(value, name) for name, value in dict(packed).items()}


def _geometry(name: str, options: dict[str, Any]) -> geometry.Geometry:
    kinds: dict[str, Any] = {known: type(each) for known, each in geometry.NAMED.items()}
    kinds["coordinates"] = geometry.Coordinates
    require_choice("The geometry", name, kinds)
    options = {key: tuple(v) if isinstance(v, list) else v for key, v in options.items()}
    return checked_call(kinds[name], [], options)


def checked_call(function: Callable[..., Any], given: list[Any], options: dict[str, Any]) -> Any:
    """A wrong argument is the user's to correct, not a TypeError."""
    require_known(function, options)
    try:
        signature(function).bind(*given, **options)
    except TypeError as error:
        raise InputError(f"The call is wrong: {error}.") from None
    return function(*given, **options)


def to_r(value: Any) -> Packed | None:
    if value is None:
        return None
    if isinstance(value, pd.DataFrame):
        return columns.pack_table(value)
    if isinstance(value, pd.Series):
        return columns.pack_series(value)
    if isinstance(value, np.ndarray):
        shape = [float(size) for size in value.shape] if value.ndim > 1 else None
        return columns.pack_column(pd.Series(value.ravel(order="F"))) | {"shape": shape}
    if dataclasses.is_dataclass(value):
        return to_r(_public(value))
    if isinstance(value, Mapping):
        return {"kind": "list", "items": [*map(to_r, value.values())], "names": [*map(str, value)]}
    if not isinstance(value, list | tuple):
        return columns.pack_column(pd.Series([str(value) if isinstance(value, Path) else value]))
    if value and all(map(pd.api.types.is_scalar, value)):
        return columns.pack_column(pd.Series(value))
    return {"kind": "list", "items": [*map(to_r, value)]}


def _public(value: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(value)]
    names += [name for name, each in vars(type(value)).items() if isinstance(each, property)]
    found = {name: getattr(value, name) for name in names if not name.startswith("_")}
    if "subtitle" in found:
        found["subtitle"] = spelling.prose(found["subtitle"])
    if isinstance(value, Shown):
        found["text"] = str(spelling.page(value._page(), []))
    return found
