"""What every geometry is: a way to turn rows into points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.learn import Nuisances, Predicted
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
