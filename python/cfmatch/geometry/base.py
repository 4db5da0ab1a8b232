"""What every geometry is: a way to turn rows into points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import InputError
from cfmatch.learn import Learning, Nuisances, Predicted
from cfmatch.learn.heads import Heads, condense
from cfmatch.neighbors import Points


@dataclass(frozen=True)
class Embedding:
    """A cohort's points, the way to place new rows among them, and what was learned."""

    points: Points
    place: Callable[[Predicted], Floats] | None
    learned: Mapping[str, float] = field(default_factory=dict)


class Geometry(ABC):
    """A notion of closeness. Subclasses are frozen dataclasses whose fields are settings."""

    name: ClassVar[str]
    uses_outcomes: ClassVar[bool] = True
    in_sample: ClassVar[bool] = False  # its weights were learned from every unit's outcome
    columns: Sequence[Hashable] = ()  # of the table, read into `cohort.coordinates`

    def check_ready(self) -> None:  # noqa: B027
        """Refuse, before any model is fitted, if something that `embed` needs is missing."""

    def read(self, table: Any) -> Floats | None:
        """A point for each of the table's rows, if the geometry was learned elsewhere."""
        return None

    @abstractmethod
    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding: ...


@dataclass(frozen=True)
class Leading:
    """Places rows by their first columns alone."""

    place: Callable[[Predicted], Floats]
    columns: int

    def __call__(self, rows: Predicted) -> Floats:
        return self.place(replace(rows, x=rows.x[:, : self.columns]))


@dataclass(frozen=True)
class Condensed:
    """Places rows by their ordinary columns and their heads' coordinates."""

    place: Callable[[Predicted], Floats]
    heads: Heads

    def __call__(self, rows: Predicted) -> Floats:
        return self.place(replace(rows, x=self.heads(rows.x)))


class Blind(Geometry):
    """A geometry that needs no outcome, and no model of one."""

    uses_outcomes = False
    # It would overfit an embedding's many columns, so it reads their treatment head instead.
    condenses: ClassVar[bool] = False

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        return self.embed_blind(cohort, nuisances.learning)

    def embed_blind(self, cohort: Cohort, learning: Learning) -> Embedding:
        """On the listed covariates: as in MatchIt, a rule's column does not join the distance."""
        listed = cohort.listed_columns
        if listed >= cohort.x.shape[1]:
            return self._condense(cohort, learning)
        if not listed:
            raise InputError("Every column in covariates= is constant. List one that varies.")
        found = self._condense(replace(cohort, x=cohort.x[:, :listed]), learning)
        return replace(found, place=found.place and Leading(found.place, listed))

    def _condense(self, cohort: Cohort, learning: Learning) -> Embedding:
        if not (self.condenses and cohort.blocks):
            return self._locate(cohort, learning)
        heads, x = condense(cohort, outcomes=False)
        found = self._locate(replace(cohort, x=x), learning)
        return replace(found, place=found.place and Condensed(found.place, heads))

    @abstractmethod
    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding: ...
