"""The steps from a Dask table to its sums. Each later step runs when it is first needed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import or_
from typing import Any

import numpy as np
import pandas as pd

from cfmatch import geometry
from cfmatch._types import add
from cfmatch.cohort import Roles
from cfmatch.distributed import aipw, balance, correction, embedding, matching, scores
from cfmatch.distributed.cells import Plan, surround
from cfmatch.distributed.embedding import Embedder, Models, Placing
from cfmatch.distributed.fitting import fit_sample
from cfmatch.distributed.sample import Sample, setting
from cfmatch.distributed.source import Source
from cfmatch.distributed.tasks import Cluster, Lazy, task
from cfmatch.errors import InputError
from cfmatch.inference.conformal import CALIBRATION_ROWS
from cfmatch.results import cautions
from cfmatch.results.analysis import Analysis
from cfmatch.results.matches import Matches
from cfmatch.results.settings import Settings

_GEOMETRIES = (
    *(geometry.Auto, geometry.Counterfactual, geometry.Prognostic, geometry.Effect),
    *(geometry.Propensity, geometry.Coordinates),
    *(geometry.Euclidean, geometry.Mahalanobis, geometry.PCA),
)
_MOST_COORDINATES = 8  # beyond this, every cell reaches every other
_CELL_ROWS = 100_000
_SCOUTS = 500


def refuse(what: str, advice: str = "Leave it out") -> InputError:
    return InputError(
        f"{what} is not available on a Dask table. {advice}, or work in memory on data.compute()."
    )


def _check_options(roles: Roles, settings: Settings) -> None:
    rules = settings.rules
    given = {
        "exact=": roles.exact,
        "caliper=": roles.caliper,
        "propensity_caliper=": rules.propensity_caliper is not None,
        "cluster=": roles.cluster is not None,
        "method='optimal'": rules.method == "optimal",
        "replace=False": not rules.replace,
        "outcome_model=": settings.learning.outcome_model is not None,
        "A design's propensity_model=": roles.outcome is None and rules.own_score,
    }
    for name, used in given.items():
        if used:
            raise refuse(name)
    if type(settings.geometry) not in _GEOMETRIES:
        names = ", ".join(repr(known.name) for known in _GEOMETRIES)
        raise refuse(f"The geometry {settings.geometry.name!r}", f"Use one of {names}")


@dataclass(frozen=True)
class Study:
    source: Source
    sample: Sample
    settings: Settings
    placing: Placing
    analysis: Analysis | None  # of the sample; a design has none
    doubts: tuple[str, ...]  # the sample's cautions
    _scored: dict[str, scores.Scored] = field(default_factory=dict)

    @classmethod
    def of(
        cls, data: Any, roles: Roles, settings: Settings, design: "Study | None" = None
    ) -> "Study":
        _check_options(roles, settings)
        source = Source.scan(data, roles, settings.learning.seed)
        if design is not None and source.blind != design.source.blind:
            raise InputError(
                "This table does not hold the design's rows, each with an outcome. "
                "Pass the table that the design was made on, with the outcomes added."
            )
        sample = Sample.draw(source, settings.rules.threads)
        cohort, chosen, analysis = sample.cohort, settings.geometry, None
        doubts: tuple[str, ...] = ()
        fewest = source.powers[0, list(settings.estimand.donor_arms)].min()
        if not isinstance(settings.rules.k, str) and settings.rules.k > fewest:
            raise refuse(f"k={settings.rules.k}, with {fewest:,.0f} donors,", "Lower it")
        if roles.outcome is None:
            assert isinstance(chosen, geometry.Blind)
            embedded = chosen.embed_blind(cohort, settings.learning)
        else:
            nuisances = fit_sample(sample, settings)
            # A design's score stays its own, whatever model its analysis is given.
            own = None if design else settings.learning.propensity_model
            learning = replace(nuisances.learning, propensity_model=own)
            embedded = chosen.embed(cohort, replace(nuisances, learning=learning))
            analysis = Analysis(cohort, settings, nuisances, embedded)
            doubts = cautions.of_analysis(analysis, len(cohort.arm) < source.powers[0].sum())
        if (width := embedded.points.z.shape[1]) > _MOST_COORDINATES:
            what = f"The geometry {chosen.name!r}, with {width} coordinates,"
            raise refuse(what, f"Use at most {_MOST_COORDINATES}")
        assert embedded.place is not None
        if analysis is None:
            wanted = settings.estimand.target(cohort)
            doubts = cautions.of_matches(Matches.find(cohort, settings, embedded, wanted))
        space = embedding.thinned(embedded.points, cohort.weights, 50_000)
        fitted_score = settings.rules.own_score and roles.propensity is None
        pools = isinstance(chosen, geometry.Auto) or fitted_score
        placing = Placing(cohort.encoder, embedded.place, space, pools)
        placing = design.placing if design else placing
        return cls(source, sample, settings, placing, analysis, doubts)

    @property
    def cluster(self) -> Cluster:
        return self.source.cluster

    def total(self, work: Any, parts: list[Lazy], *args: Any) -> dict[Any, Any]:
        return self.cluster.reduce(add, [task(work, part, *args) for part in parts])

    @cached_property
    def embedded(self) -> tuple[list[Lazy], list[Lazy]]:
        """Each partition's narrow rows, and its labels."""
        source, sample, cohort = self.source, self.sample, self.sample.cohort
        embedder = Embedder(
            source.roles,
            cohort.encoder,
            self.placing,
            None if self.analysis is None else Models.of(sample, self.analysis.nuisances),
            embedding.one_arm_values(cohort),
            source.powers[1].sum() / source.powers[0].sum(),
            {name: sample.first[name] for name in source.roles.used},
        )
        both = source.each(embedding.embed, source.keys, self.cluster.share(embedder))
        kept = self.cluster.keep([each[i] for each in both for i in (0, 1)])
        return kept[::2], kept[1::2]

    @cached_property
    def context(self) -> matching.Context:
        settings, cohort, rules = self.settings, self.sample.cohort, self.settings.rules
        noise = disagreement = np.full(2, np.nan)
        checks, deviation = None, np.nan
        if self.analysis is not None:
            nuisances, checks = self.analysis.nuisances, self.sample.cuts(CALIBRATION_ROWS)
            noise, disagreement = nuisances.noise, (nuisances.own.spread**2).mean(axis=0)
            deviation = cohort.outcome_sd
        k = rules.max_k if isinstance(rules.k, str) else rules.k
        none = pd.RangeIndex(0)
        blank = cohort.take(np.zeros_like(cohort.arm))
        return matching.Context(
            replace(blank, index=none, ids=none, covariates=pd.DataFrame()),
            Plan(self.placing.space, tuple(map(bool, settings.estimand.donor_arms)), k, checks),
            replace(rules, threads=1),
            settings.estimand,
            settings.level,
            settings.abstain,
            self.source.starts,
            self.source.powers,
            noise,
            disagreement,
            deviation,
        )

    @cached_property
    def shared_context(self) -> Lazy:
        return self.cluster.share(self.context)

    @cached_property
    def cells(self) -> list[Lazy]:
        wanted = -int(-self.source.powers[0].sum() // setting("cell-rows", _CELL_ROWS))
        plan = self.context.plan
        scouts = self.sample.cuts(
            max(min(_SCOUTS, int(self.source.powers[0].min()) // 20), plan.k + 1)
        )
        return surround(self.cluster, self.embedded[0], plan, wanted, scouts)

    @cached_property
    def matched(self) -> list[Lazy]:
        """Each partition's narrow rows, with their matches and their use as donors."""
        cluster, parts, context = self.cluster, self.embedded[0], self.shared_context
        found = cluster.keep([task(matching.match_cell, cell, context) for cell in self.cells])
        own, used = (cluster.route([each[i] for each in found], len(parts)) for i in (0, 1))
        blocks = zip(parts, own, used, strict=True)
        return cluster.keep([task(matching.collect, *each, context) for each in blocks])

    @cached_property
    def weighing(self) -> scores.Weighing:
        return scores.Weighing(self.context, float(self.sample.cohort.y.mean()))

    @cached_property
    def _balanced(self) -> list[Lazy] | None:
        if self.analysis is None or self.analysis.nuisances.assignment is None:
            return None
        return aipw.balance(self.source, self.embedded[0], self.context, self.analysis)

    def weighted(self, parts: list[Lazy], estimator: str = "aipw") -> list[Lazy]:
        """Return the partitions with whatever else `weighing` reads for the estimator."""
        if estimator != "aipw" or self._balanced is None:
            return parts
        return [task(or_, *both) for both in zip(parts, self._balanced, strict=True)]

    @cached_property
    def shared_weighing(self) -> Lazy:
        return self.cluster.share(self.weighing)

    def scored(self, estimator: str) -> scores.Scored:
        if estimator not in self._scored:
            parts = self.embedded[0] if estimator in ("aipw", "unadjusted") else self.matched
            parts, sums = self.weighted(parts, estimator), dict[str, Any]()
            if estimator in ("corrected", "answered") and not self.settings.geometry.uses_outcomes:
                parts, sums = self._under_lines(estimator)
            sums |= self.total(scores.score_sums, parts, self.shared_weighing, estimator)
            self._scored[estimator] = scores.Scored.of(sums, self.weighing, estimator)
        return self._scored[estimator]

    def _under_lines(self, estimator: str) -> tuple[list[Lazy], dict[str, Any]]:
        """The partitions under the linear correction, and the sums of the corrected effects."""
        cluster, source, cells = self.cluster, self.source, self.cells
        given = cluster.share(self.sample.cohort.encoder), self.shared_weighing, estimator
        sums = cluster.reduce(add, source.each(correction.cross_products, self.matched, *given))
        lines = cluster.share(correction.solve(sums))
        parts = cluster.keep(source.each(correction.apply, self.matched, *given, lines))
        asks = [task(correction.ask, cell, i, source.starts) for i, cell in enumerate(cells)]
        asked = zip(cluster.route(asks, len(parts)), parts, strict=True)
        answers = cluster.route([task(correction.answer, *each) for each in asked], len(cells))
        both = zip(cells, answers, strict=True)
        effects = [task(correction.corrected_effects, *each, self.shared_context) for each in both]
        return parts, cluster.reduce(add, effects)

    @cached_property
    def balance(self) -> pd.DataFrame:
        cohort = self.sample.cohort
        origins, encoder = balance.origins_of(cohort), self.cluster.share(cohort.encoder)
        parts = self.source.each(
            balance.moments, self.weighted(self.matched), encoder, origins, self.shared_weighing
        )
        sums = self.cluster.reduce(add, parts)["sums"]
        return balance.balance_table(cohort, sums, origins, self.settings.estimand)
