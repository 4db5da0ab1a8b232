"""How the matches were made, in words."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cfmatch._types import Ints
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.units import Lost
from cfmatch.cohort.wording import counted, listed
from cfmatch.geometry import Coordinates, Forest, Geometry, Propensity, RawOCC
from cfmatch.geometry.coordinates import FromHistory
from cfmatch.neighbors import Rules
from cfmatch.report.population import Whose
from cfmatch.report.text import have


def shaped_by(geometry: Geometry, rules: Rules, outcome: Hashable) -> str:
    if isinstance(geometry, RawOCC) or (isinstance(geometry, Forest) and not geometry.out_of_bag):
        return f"learned from {outcome}, each unit's own value included"
    if geometry.in_sample:
        return f"learned from {outcome}, with weights fitted to all units"
    if geometry.uses_outcomes:
        return f"learned from {outcome} out of {'bag' if isinstance(geometry, Forest) else 'fold'}"
    source = "no outcome shaped it"
    if isinstance(geometry, FromHistory):
        history = listed(geometry.learned_from)
        source = f"learned from {history} in the history; no outcome of this table shaped it"
    elif isinstance(geometry, Coordinates):
        source = f"{listed(geometry.columns)} as given, whatever shaped them"
    elif isinstance(geometry, Propensity) and rules.own_score:
        source = "the score from propensity_model"
    return source + f"; {outcome} shaped the choice of k" * isinstance(rules.k, str)


@dataclass(frozen=True)
class MatchingSummary:
    estimand: Estimand
    geometry: str
    shaped_by: str  # which outcomes shaped the matches, and how
    rules: Rules
    exact: tuple[Hashable, ...]
    calipers: Mapping[Hashable, float]
    arm_sizes: Ints  # control, treated
    used: Ints
    dropped: Ints
    neighbor_counts: Ints  # of the matched units
    fingerprint: str | None
    lost: Lost

    @property
    def whose(self) -> str:
        return str(Whose(self.estimand, self.arm_sizes, int(self.dropped.sum()), self.lost))

    @property
    def method(self) -> str:
        rules = self.rules
        if rules.replace:
            parts = ["Nearest neighbours with replacement"]
        else:
            kind = "Optimal" if rules.method == "optimal" else "Greedy"
            parts = [f"{kind} {rules.k}:1 matching without replacement"]
        if self.exact:
            parts.append(f"exact on {', '.join(map(str, self.exact))}")
        parts += [f"{name} within {width:g}" for name, width in self.calipers.items()]
        if rules.propensity_caliper is not None:
            score = "score" if rules.propensity_scale == "probability" else "logit"
            whose = "propensity_model's" if rules.own_score else "the propensity"
            parts.append(f"{whose} {score} within {rules.propensity_caliper:g} SD")
        return "; ".join(parts) + "."

    @property
    def sizes(self) -> str:
        (controls, treated), used = self.arm_sizes, self.used
        return (
            f"{treated:,} treated and {controls:,} control units; "
            f"the matches hold {used[1]:,} treated and {used[0]:,} controls."
        )

    @property
    def geometry_line(self) -> str:
        return f"Geometry: {self.geometry} ({self.shaped_by})."

    def neighbors(self) -> Iterator[str]:
        counts, k = self.neighbor_counts, self.rules.k
        fewest, most = counts.min(), counts.max()
        if fewest == most:
            yield f"Each matched unit has {counted(most, 'neighbour')}."
        else:
            yield (
                f"Matched units have {fewest:,} to {most:,} neighbours, "
                f"{np.median(counts):,.0f} at the median."
            )
        if not isinstance(k, str) and (short := int((counts < k).sum())):
            verb = "has fewer donors than k, and uses"
            if short > 1:
                verb = "have fewer donors than k, and use"
            yield f"{short:,} {verb} all that there are."
        for arm, lost in zip(("control", "treated"), self.dropped, strict=True):
            if lost:
                verb = "is" if lost == 1 else "are"
                yield f"{have(lost, f'{arm} unit')} no donor, and {verb} left out."

    def lines(self) -> Iterator[str]:
        yield from (self.sizes, self.geometry_line, self.method, *self.neighbors())
        if self.fingerprint is not None:
            yield f"Design fingerprint: {self.fingerprint}"
