"""A bounded sample of each arm, which also shows every level, gap and extreme of the table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cfmatch._checks import require_whole
from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort, Roles, units
from cfmatch.cohort.levels import factorize
from cfmatch.cohort.numbers import numbers_if_any
from cfmatch.cohort.order import Hashes
from cfmatch.distributed.source import Part, Source
from cfmatch.distributed.tasks import Rows, join, take, task
from cfmatch.errors import InputError

_SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 20_000_000
_MOST_LEVELS = 10_000
_MADE_TEXT = (
    "Dask makes text of a column of Python objects, so convert it before the table reaches Dask."
)
_KEY, _ARM, _TWIN, _WEIGHT = (f"\0{name}" for name in ("key", "arm", "twin", "weight"))


def setting(name: str, default: int) -> int:
    import dask

    value = dask.config.get(f"cfmatch.{name}", default)
    require_whole(f"The Dask setting cfmatch.{name}", value, 100)
    return int(value)


def _lowest(blocks: Sequence[Rows], count: int) -> Rows:
    rows = join(blocks)
    order = np.argsort(rows["key"])
    return take(rows, np.concatenate([order[rows["arm"][order] == a][:count] for a in (0, 1)]))


def _witnesses(frame: pd.DataFrame, roles: Roles) -> Bools:
    """In each arm, the row of lowest key for each thing that the reader must know of."""
    chosen, order = np.zeros(len(frame), dtype=bool), np.argsort(frame[_KEY].to_numpy())
    arms = [rows for a in (0, 1) if len(rows := order[frame[_ARM].to_numpy()[order] == a])]
    for name in {roles.treatment, roles.outcome, *roles.covariates} - {None}:
        labelled = name in (roles.treatment, *roles.categorical)
        if not labelled and (numbers := numbers_if_any(frame[name])) is not None:
            for rows in arms:
                values = numbers.values[rows]
                gaps = np.isnan(values)
                marks = (gaps, values == np.fmin.reduce(values), values == np.fmax.reduce(values))
                for mark in (*marks, ~gaps & (values != 0) & (values != 1)):
                    chosen[rows[mark.argmax()]] |= mark.any()
            continue
        codes, levels = factorize(frame[name])
        if len(levels) > _MOST_LEVELS:
            raise InputError(
                f"Column {name!r} has over {_MOST_LEVELS:,} distinct labels, the limit on a Dask "
                "table. Convert it to numbers, merge its levels, or leave it out."
            )
        for rows in arms:
            chosen[rows[np.unique(codes[rows], return_index=True)[1]]] = True
    return chosen


def _stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1])


def _thin(frames: Sequence[pd.DataFrame], roles: Roles) -> pd.DataFrame:
    frame = _stack(frames)
    return frame[_witnesses(frame, roles)]


def _is_drawn(frame: pd.DataFrame, cuts: Hashes) -> Bools:
    return frame[_KEY].to_numpy() <= cuts[frame[_ARM].to_numpy(dtype=int)]


def _draw(part: Part, keys: Rows, roles: Roles, cuts: Hashes) -> tuple[pd.DataFrame, pd.DataFrame]:
    added = {_KEY: keys["key"], _ARM: part.arm, _TWIN: part.twin, _WEIGHT: part.weights}
    frame = pd.DataFrame(part.columns | added)
    return frame[_is_drawn(frame, cuts)], _thin([frame], roles)


def _gather(source: Source, roles: Roles, cuts: Hashes) -> pd.DataFrame:
    """The drawn rows go straight to the client, so that no worker has to hold them all."""
    cluster, shared = source.cluster, source.cluster.share(roles)
    both = source.each(_draw, source.keys, shared, cuts)
    kept = cluster.keep([each[i] for each in both for i in (0, 1)])
    witnesses = cluster.reduce(_thin, kept[1::2], shared)
    return _stack([*cluster.fetch(kept[::2]), witnesses[~_is_drawn(witnesses, cuts)]]).sort_index()


@dataclass(frozen=True)
class Sample:
    cohort: Cohort  # its weights restore the arms' shares
    stands_for: Floats  # in each arm, the table's units for each one drawn
    rows: Ints  # each of its units' position in the whole table
    twin: Hashes
    lowest: Rows  # the lowest keys of each arm, in order
    first: pd.DataFrame  # one row

    @classmethod
    def draw(cls, source: Source, threads: int | None) -> "Sample":
        cluster, roles, sizes = source.cluster, source.roles, source.powers[0].astype(int)
        bound = setting("sample-rows", min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(roles.covariates)))
        quotas = np.minimum(sizes, np.maximum(bound // 2, bound - sizes[::-1]))
        lowest = cluster.reduce(_lowest, [task(_lowest, [k], bound) for k in source.keys], bound)
        cuts = _cuts(lowest, quotas)
        # Partitions may hold different categories, which joining them turns into plain values.
        declared = [n for n in roles.covariates if source.meta[n].dtype == "category"]
        roles = replace(roles, categorical=list(dict.fromkeys([*roles.categorical, *declared])))
        frame, notes = _gather(source, roles, cuts), []
        stands_for = np.ones(2)
        if len(frame) < sizes.sum():
            arm, drawn = frame[_ARM].to_numpy(dtype=int), _is_drawn(frame, cuts)
            # A row that is here only as a witness stands for itself alone.
            stands_for = (sizes - np.bincount(arm[~drawn], minlength=2)) / np.maximum(quotas, 1)
            frame[_WEIGHT] *= np.where(drawn, stands_for[arm], 1.0)
            roles = replace(roles, sampling_weights=_WEIGHT)
            notes.append(f"Models were fitted on {len(frame):,} of the {sizes.sum():,} units.")
        try:
            cohort = Cohort.from_table(frame, roles, threads)
        except InputError as error:
            parts = [str(error), _MADE_TEXT * ("as text" in str(error))]
            if len(frame) < sizes.sum() or source.left_out:
                parts.append(f"Counts and positions are those of a sample of {len(frame):,} rows.")
            raise type(error)(" ".join(filter(None, parts))) from None
        lost = units.lost_by_arm(source.left_out, cohort.labels)
        notes = units.noted(source.left_out, cohort.labels) + notes
        cohort = replace(cohort, notes=(*notes, *cohort.notes), lost=lost)
        rows, twin = frame.index.to_numpy()[cohort.rows], frame[_TWIN].to_numpy()[cohort.rows]
        return cls(cohort, stands_for, rows, twin, lowest, frame.iloc[:1].copy())

    def cuts(self, count: int) -> Hashes:
        """The key in each arm that `count` of its units do not exceed, as far as they were kept."""
        return _cuts(self.lowest, np.full(2, count))


def _cuts(lowest: Rows, counts: Ints) -> Hashes:
    return np.array(
        [lowest["key"][lowest["arm"] == a][: counts[a]].max(initial=0) for a in (0, 1)], np.uint64
    )
