"""What a saved result keeps of a geometry that the user wrote."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from cfmatch.cohort import Cohort
from cfmatch.geometry.base import Geometry
from cfmatch.learn import Nuisances
from cfmatch.store import NotStored


@dataclass(frozen=True)
class Absent(Geometry):
    model: NotStored
    columns: Sequence[Hashable] = ()
    name: str = "custom"  # type: ignore[misc]
    uses_outcomes: bool = True  # type: ignore[misc]
    in_sample: bool = False  # type: ignore[misc]

    @classmethod
    def of(cls, geometry: Geometry) -> "Absent":
        traits = geometry.name, geometry.uses_outcomes, geometry.in_sample
        return cls(NotStored.of(geometry), tuple(geometry.columns), *traits)

    def read(self, table: Any) -> NoReturn:
        self.model.predict()

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> NoReturn:
        self.model.predict()
