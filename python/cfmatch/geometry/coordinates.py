"""Matching on columns that the user made."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from cfmatch._checks import require_choice
from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.roles import as_names
from cfmatch.errors import InputError
from cfmatch.geometry.base import Blind, Embedding
from cfmatch.learn import Learning, Predicted
from cfmatch.neighbors import Points


@dataclass(frozen=True)
class Given:
    """Rows that bring their own coordinates."""

    def __call__(self, rows: Predicted) -> Floats:
        if rows.coordinates is None:
            raise InputError("New rows need the columns that were given to Coordinates.")
        return rows.coordinates


@dataclass(frozen=True)
class Coordinates(Blind):
    """Numeric columns of the table, taken as they are, under the `"l1"` or `"l2"` norm."""

    columns: Sequence[Hashable] = ()
    metric: str = "l1"
    name = "coordinates"

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", as_names("columns", self.columns))
        if not self.columns:
            raise InputError("Name the columns to match on: Coordinates(['score']).")
        require_choice("metric", self.metric, ("l1", "l2"))

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        return Embedding(Points(cohort.coordinates, self.metric), Given())


@dataclass(frozen=True)
class FromHistory(Blind):
    """A representation's φ, under the L2 norm. No outcome of the matched table has shaped it."""

    transform: Callable[[Any], Floats]
    learned_from: tuple[Hashable, ...]  # outcomes of the history
    name = "history"

    def read(self, table: Any) -> Floats:
        return self.transform(table)

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        return Embedding(Points(cohort.coordinates, "l2"), Given())
