"""Stretched covariates beside predicted outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from cfmatch._checks import require_weight
from cfmatch.cohort import Cohort
from cfmatch.errors import InputError
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.geometry.occ import OCC
from cfmatch.geometry.placing import Joined
from cfmatch.geometry.samples import bounded_rows, deviation
from cfmatch.geometry.stretch import Stretch
from cfmatch.geometry.surfaces import Counterfactual
from cfmatch.learn import Nuisances
from cfmatch.neighbors import Points
from cfmatch.neighbors.placebo import placebo_errors

_SCALES = (0.0, 0.25, 1.0, 4.0, 16.0)
_ROWS_PER_ARM = 2_000


def _require_part(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} is {value!r}. Use a cfmatch.geometry.{kind.__name__}(...).")


def _require_scale(name: str, value: object) -> None:
    if value is not None:
        require_weight(name, value)


def _join(
    cohort: Cohort,
    nuisances: Nuisances,
    stretch: Stretch,
    others: Sequence[tuple[Geometry, float | None]],
) -> Embedding:
    """The stretch beside `others`. A scale of None is chosen by placebo matching."""
    parts = [geometry.embed(cohort, nuisances) for geometry in (stretch, *(g for g, _ in others))]
    blocks = [part.points.z for part in parts]
    # As wide as two surfaces that explain the whole outcome, so that scales have no unit.
    width = 2 * deviation(cohort.y, cohort.weights) or 1.0
    unit = float(width / deviation(blocks[0], cohort.weights).sum())
    choices = [_SCALES if scale is None else (scale,) for _, scale in others]
    # The stretch gives way instead of the rest growing, so distances stay in the outcome's unit.
    candidates = [
        tuple(scale / (1 + sum(scales)) for scale in (unit, *scales))
        for scales in product(*choices)
    ]
    among = np.zeros(len(cohort.arm), dtype=bool)
    among[bounded_rows(cohort, _ROWS_PER_ARM)] = True

    def points(scales: tuple[float, ...]) -> Points:
        return Points(np.hstack([s * z for s, z in zip(scales, blocks, strict=True)]))

    def loss(scales: tuple[float, ...]) -> float:
        threads = nuisances.learning.workers.threads
        errors = placebo_errors(points(scales), cohort, threads=threads, among=among)
        return float(errors[among] @ cohort.weights[among])

    best = min(candidates, key=loss) if len(candidates) > 1 else candidates[0]
    place = Joined(tuple(part.place for part in parts if part.place), best)
    return Embedding(points(best), place, parts[0].learned)


@dataclass(frozen=True)
class Hybrid(Geometry):
    """A stretch beside `alpha` times the counterfactual coordinates (Eq. 17), under L1.

    Without `alpha`, placebo matching on the out-of-fold coordinates chooses it.
    """

    alpha: float | None = None
    stretch: Stretch = field(default_factory=Stretch)
    counterfactual: Counterfactual = field(default_factory=Counterfactual)
    name = "hybrid"
    in_sample = True

    def __post_init__(self) -> None:
        _require_scale("alpha", self.alpha)
        _require_part("stretch", self.stretch, Stretch)
        _require_part("counterfactual", self.counterfactual, Counterfactual)

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        return _join(cohort, nuisances, self.stretch, [(self.counterfactual, self.alpha)])


@dataclass(frozen=True)
class HybridOCC(Geometry):
    """A stretch, the surfaces times `surface_weight` (λ) and OCC times `occ_weight` (γ).

    Placebo matching chooses the weights that are not given.
    """

    surface_weight: float | None = None
    occ_weight: float | None = None
    stretch: Stretch = field(default_factory=Stretch)
    occ: OCC = field(default_factory=OCC)
    name = "hybrid_occ"
    in_sample = True

    def __post_init__(self) -> None:
        _require_scale("surface_weight", self.surface_weight)
        _require_scale("occ_weight", self.occ_weight)
        _require_part("stretch", self.stretch, Stretch)
        _require_part("occ", self.occ, OCC)

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        surfaces = Counterfactual(propensity_weight=0.0)
        others = [(surfaces, self.surface_weight), (self.occ, self.occ_weight)]
        return _join(cohort, nuisances, self.stretch, others)
