"""How the matches were made, in words."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cfmatch._types import Ints
from cfmatch.cohort.wording import listed
from cfmatch.neighbors import Rules

POPULATIONS = {
    "ATT": "the treated",
    "ATC": "the controls",
    "ATE": "everyone",
    "ATO": "those who could have had either arm",
}


@dataclass(frozen=True)
class MatchingSummary:
    estimand: str
    geometry: str
    outcomes: tuple[Hashable, ...]  # of this table, that shaped the matches
    history_outcomes: tuple[Hashable, ...]
    rules: Rules
    exact: tuple[Hashable, ...]
    calipers: Mapping[Hashable, float]
    arm_sizes: Ints  # control, treated
    used: Ints
    dropped: Ints
    neighbor_counts: Ints  # of the matched units
    fingerprint: str | None

    @property
    def whose(self) -> str:
        if not self.dropped.any():
            return f"{POPULATIONS[self.estimand]} ({self.estimand})"
        who = {"ATT": "treated units", "ATC": "control units"}.get(self.estimand, "units")
        kept = len(self.neighbor_counts)
        asked = kept + self.dropped.sum()
        how = ", weighted by overlap" * (self.estimand == "ATO")
        return f"the {kept:,} of {asked:,} {who} that were matched{how} (not the {self.estimand})"

    @property
    def shaped_by(self) -> str:
        if self.outcomes:
            return f"learned from {self.outcomes[0]} out of fold"
        if self.history_outcomes:
            history = listed(self.history_outcomes)
            return f"learned from {history} in the history; no outcome of this table shaped it"
        return "no outcome shaped it"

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
            parts.append(f"the propensity {score} within {rules.propensity_caliper:g} SD")
        return "; ".join(parts) + "."

    def lines(self) -> Iterator[str]:
        (controls, treated), counts, k = self.arm_sizes, self.neighbor_counts, self.rules.k
        yield (
            f"{treated:,} treated and {controls:,} control units; "
            f"the matches hold {self.used[1]:,} and {self.used[0]:,}."
        )
        yield f"Geometry: {self.geometry} ({self.shaped_by})."
        yield self.method
        yield (
            f"Neighbours per unit: {np.median(counts):,.0f} at the median, "
            f"from {counts.min():,} to {counts.max():,}."
        )
        if not isinstance(k, str) and (short := int((counts < k).sum())):
            yield f"{short:,} have fewer donors than k, and use all that there are."
        for arm, lost in zip(("control", "treated"), self.dropped, strict=True):
            if lost:
                yield f"{lost:,} {arm} units have no donor, and are left out."
        if self.fingerprint is not None:
            yield f"Design fingerprint: {self.fingerprint}"
