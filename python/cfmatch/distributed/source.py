"""The first pass: check every row, count the arms, and give each unit a random key."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints, add, totals
from cfmatch.cohort import Roles, units
from cfmatch.cohort.levels import read_levels
from cfmatch.cohort.numbers import EXACT_IN_FLOAT, Numbers, numbers_if_any, read_numbers
from cfmatch.cohort.order import Hashes, mix_bits
from cfmatch.cohort.table import Columns, Table
from cfmatch.distributed.tasks import Cluster, Lazy, Rows, take, task
from cfmatch.errors import InputError


def _hash_numbers(column: pd.Series, numbers: Numbers) -> Hashes:
    """An origin is the partition's own, so no value may be rounded by way of it."""
    values, present, kind = numbers.in_user_units(), ~numbers.missing, column.dtype.kind
    if kind in "Mm":
        values = column.to_numpy(dtype=f"{kind}8[us]").view("i8") / 1e6 / numbers.per_unit
    elif numbers.origin and numbers.per_unit == 1:
        values[present] = column[present].to_numpy(dtype=float)
    hashes = np.where(present, values.view("u8"), np.uint64(1))
    if (big := np.abs(values) >= EXACT_IN_FLOAT).any():  # add the digits that a float drops
        hashes[big] += mix_bits(np.array([int(v) % 2**64 for v in column[big].tolist()], np.uint64))
    return hashes


def hash_columns(columns: Columns, names: Iterable[Hashable]) -> Hashes:
    """Of each row's values alone, whatever their dtype and the order of the names."""
    hashes = np.zeros(len(next(iter(columns.values()))), dtype=np.uint64)
    for name in sorted(names, key=str):
        column = columns[name]
        categories = isinstance(column.dtype, pd.CategoricalDtype)
        if not categories and (numbers := numbers_if_any(column)) is not None:
            values = _hash_numbers(column, numbers)
        else:
            levels = read_levels(column)
            names_hashed = pd.util.hash_array(np.array(levels.names, dtype=object))
            values = np.append(names_hashed, np.uint64(1))[levels.codes]
        hashes = mix_bits(hashes + values)
    return hashes


@dataclass(frozen=True)
class Part:
    """The units of one partition. Its columns are indexed by position in the whole table."""

    columns: Columns
    labels: pd.Series  # every row's id, under the user's index
    left_out: units.LeftOut
    arm: Bools
    y: Floats
    weights: Floats
    twin: Hashes  # of the covariates
    blind: Hashes  # of all that a design sees
    content: Hashes

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, start: int) -> "Part":
        positions = pd.RangeIndex(start, start + len(frame))
        whole = Table.read(frame, roles.used, start).columns
        columns, left_out = units.kept_rows(whole, roles)
        codes, keys, _ = units.read_labels(columns[roles.treatment])
        chosen = units.label_key(1 if roles.treated is None else roles.treated)
        arm = np.array([key == chosen for key in keys], dtype=bool)[codes]
        y, weights = np.full(len(arm), np.nan), np.ones(len(arm))
        if roles.outcome is not None:
            if numbers_if_any(columns[roles.outcome]) is None:
                units.read_outcome(columns[roles.outcome])
            y = read_numbers(columns[roles.outcome]).in_user_units()
        if roles.sampling_weights is not None:
            weights = units.read_weights(columns[roles.sampling_weights])
        if roles.propensity is not None:
            units.read_propensity(columns[roles.propensity])
        for name in roles.coordinates:
            units.read_complete(columns[name])
        twin = hash_columns(columns, roles.covariates)
        seen = {roles.id, roles.sampling_weights, *roles.coordinates} - {None}
        blind = mix_bits(twin + arm) + hash_columns(columns, seen)
        content = mix_bits(blind) + hash_columns(
            columns, {roles.outcome, roles.propensity} - {None}
        )
        # A view would keep the whole partition in memory.
        labels = pd.Series(positions) if roles.id is None else whole[roles.id].copy()
        return cls(
            columns, labels.set_axis(frame.index), left_out, arm, y, weights, twin, blind, content
        )

    @property
    def rows(self) -> Ints:
        return next(iter(self.columns.values())).index.to_numpy()

    @property
    def digest(self) -> int:
        return int(mix_bits(self.content ^ np.arange(len(self.arm), dtype=np.uint64)).sum())


def reread(frame: pd.DataFrame, roles: Roles, start: int, digest: int) -> Part:
    """Later passes find a unit by its position, so the rows must not have moved."""
    part = Part.read(frame, roles, start)
    if part.digest != digest:
        raise InputError(
            "The Dask table gave other rows, or another order, when it was read again. A shuffle, "
            "a merge or a changed file does that. Write it with to_parquet, and read that back."
        )
    return part


def _scan(frame: pd.DataFrame, roles: Roles) -> tuple[Any, Rows]:
    try:
        part = Part.read(frame, roles, 0)
    except InputError:  # raised again once this partition's position is known
        return (len(frame), None, None), {}
    rows = {"row": part.rows, "arm": part.arm, "hash": part.content}
    if roles.id is not None:
        rows["hash"] = hash_columns(part.columns, [roles.id])
        rows["id"] = part.columns[roles.id].to_numpy(copy=True)
    powers = np.array([totals(part.arm, part.weights**power, 2) for power in range(3)])
    sums: dict[Any, Any] = {"powers": powers, "blind": int(mix_bits(part.blind).sum())}
    return (len(frame), part.digest, sums | part.left_out), rows


def _to_bucket(scanned: tuple[Any, Rows], start: int, buckets: int) -> Rows:
    rows = scanned[1]
    return rows | {"row": rows["row"] + start, "to": (rows["hash"] % buckets).astype(np.intp)}


def _number(rows: Rows, id: Hashable | None, seed: int, starts: Ints) -> Rows:
    """Identical rows get different keys, or a sample would take all of them or none."""
    rows = take(rows, np.lexsort((rows["row"], rows["hash"])))
    if id is not None:
        units.check_ids(pd.Series(rows["id"], index=rows["row"], name=id).sort_index())
    copy = np.arange(len(rows["row"])) - np.searchsorted(rows["hash"], rows["hash"])
    key = mix_bits(mix_bits(rows["hash"] ^ np.uint64(seed % 2**64)) + copy.astype(np.uint64))
    return {"row": rows["row"], "arm": rows["arm"], "key": key, "to": home(starts, rows["row"])}


def home(starts: Ints, rows: Ints) -> Ints:
    """The partition that each position lies in."""
    return np.searchsorted(starts, rows, side="right") - 1


def _in_order(rows: Rows) -> Rows:
    return take({name: rows[name] for name in ("row", "arm", "key")}, np.argsort(rows["row"]))


@dataclass(frozen=True)
class Source:
    """The user's table, which each pass reads again and none keeps."""

    cluster: Cluster
    roles: Roles
    meta: pd.DataFrame
    frames: list[Lazy]
    starts: Ints
    digests: list[int]
    keys: list[Lazy]  # by partition
    powers: Floats  # each arm's sum of the sampling weights to the power 0, 1 and 2
    blind: int  # a digest of all that a design sees, in any order
    left_out: units.LeftOut

    @classmethod
    def scan(cls, data: Any, roles: Roles, seed: int) -> "Source":
        cluster = Cluster.current()
        Table.read(data._meta, roles.used)
        data = data[list(roles.used)]
        frames, shared = data.to_delayed(), cluster.share(roles)
        scanned = cluster.keep([task(_scan, frame, shared) for frame in frames])
        lengths, digests, sums = zip(*cluster.fetch([each[0] for each in scanned]), strict=True)
        starts, count = np.cumsum([0, *lengths[:-1]]), len(frames)
        if None in digests:
            at = digests.index(None)
            cluster.fetch([task(reread, frames[at], shared, int(starts[at]), None)])
        left_out = add(sums)
        powers, blind = left_out.pop("powers"), left_out.pop("blind") % 2**64
        if not powers[0].any():
            raise InputError(" ".join(["The table has no rows to use.", *units.noted(left_out)]))
        hashed = [task(_to_bucket, s, at, count) for s, at in zip(scanned, starts, strict=True)]
        keyed = [task(_number, b, roles.id, seed, starts) for b in cluster.route(hashed, count)]
        keys = cluster.keep([task(_in_order, rows) for rows in cluster.route(keyed, count)])
        found = (frames, starts, list(digests), keys, powers, blind, left_out)
        return cls(cluster, roles, data._meta, *found)

    def each(self, work: Any, beside: list[Lazy], *args: Any) -> list[Lazy]:
        """`work(part, its block of beside, *args)` for every partition."""
        roles = self.cluster.share(self.roles)
        return [
            task(_on_part, work, frame, roles, int(start), digest, block, *args)
            for frame, start, digest, block in zip(
                self.frames, self.starts, self.digests, beside, strict=True
            )
        ]


def _on_part(
    work: Any, frame: pd.DataFrame, roles: Roles, start: int, digest: int, *args: Any
) -> Any:
    return work(reread(frame, roles, start, digest), *args)
