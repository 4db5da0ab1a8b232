"""Proximity in a forest that was grown to predict the effect (Eq. 8)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cfmatch._checks import require_flag, require_whole
from cfmatch._types import Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.cohort.threads import cores
from cfmatch.errors import InputError
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.geometry.samples import bounded_rows, bounded_sample
from cfmatch.learn import Nuisances, Predicted
from cfmatch.learn.occ import pseudo_outcomes
from cfmatch.neighbors import Points

_ROWS_PER_ARM = 2_500
_BLOCK = 256  # rows whose leaves are held at once, in cache
_LEVELS = 4  # descended between looks for the rows that have reached a leaf


@dataclass(frozen=True)
class Partitions:
    """The nodes of every tree, end to end. A leaf is its own child."""

    roots: Ints
    children: Ints  # nodes x 2
    feature: Ints
    threshold: Floats
    leaf: Ints  # each node's number among the leaves; -1 for a split

    @classmethod
    def of(cls, forest: Any) -> "Partitions":
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = np.array([tree.node_count for tree in trees])
        roots = np.cumsum(sizes) - sizes
        left, right, feature, threshold = (
            np.concatenate([getattr(tree, part) for tree in trees])
            for part in ("children_left", "children_right", "feature", "threshold")
        )
        is_leaf = left < 0
        children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        children[is_leaf] = np.flatnonzero(is_leaf)[:, None]
        leaf = np.where(is_leaf, np.cumsum(is_leaf) - 1, -1)
        return cls(roots, children, np.maximum(feature, 0), threshold, leaf)

    def indicators(self, x: Floats) -> Any:
        """A sparse matrix of rows x leaves, with a 1 for each leaf that a row falls in."""
        from scipy.sparse import csr_array

        trees = len(self.roots)
        node, moving = np.tile(self.roots, len(x)), np.arange(len(x) * trees)
        at, row, values = node.copy(), moving // trees * x.shape[1], x.ravel()
        while len(moving):
            for _ in range(_LEVELS):
                right = values.take(row + self.feature.take(at)) > self.threshold.take(at)
                at = self.children.take(2 * at + right)
            node[moving] = at
            going = np.flatnonzero(self.leaf.take(at) < 0)
            moving, at, row = moving.take(going), at.take(going), row.take(going)
        entries = np.ones(len(node)), self.leaf[node], np.arange(len(x) + 1) * trees
        return csr_array(entries, shape=(len(x), self.leaf.max() + 1))


@dataclass(frozen=True)
class LeafSum:
    """Places a row at the sum of its leaves' vectors."""

    partitions: Partitions
    vectors: Floats  # leaves x dimensions

    def __call__(self, rows: Predicted) -> Floats:
        blocks = np.array_split(rows.x, len(rows.x) // _BLOCK + 1)
        return np.vstack([self.partitions.indicators(x) @ self.vectors for x in blocks])


@dataclass(frozen=True)
class Forest(Geometry):
    """Units are close when they share leaves: distance² approximates 1 - proximity.

    Args:
        model: An unfitted EconML `CausalForest` or `CausalForestDML`, or a scikit-learn
            forest to grow on the AIPW scores. It replaces `trees` and `min_leaf`.
        trees: Trees in the built-in forest.
        min_leaf: The fewest rows in one of its leaves; at most a sixteenth of the rows.
        dim: Singular vectors of the leaf indicators to keep.
        out_of_bag: Place each unit by the trees that never saw its outcome. False uses
            every tree, as Eq. 8 is written.
    """

    model: Any = None
    trees: int = 100
    min_leaf: int = 10
    dim: int = 32
    out_of_bag: bool = True
    name = "forest"

    def __post_init__(self) -> None:
        for setting in ("trees", "min_leaf", "dim"):
            require_whole(setting, getattr(self, setting), 1)
        require_flag("out_of_bag", self.out_of_bag)
        if self.model is not None and (self.trees, self.min_leaf) != (
            Forest.trees,
            Forest.min_leaf,
        ):
            raise InputError("trees= and min_leaf= shape the built-in forest. Set them on model=.")
        if self.model is not None and _kind(self.model) is None:
            raise InputError(
                f"model is {self.model!r}. Use an EconML CausalForest() or CausalForestDML(), "
                "or a scikit-learn RandomForestRegressor() or ExtraTreesRegressor()."
            )

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        from sklearn.utils.extmath import randomized_svd

        rows = bounded_rows(cohort, _ROWS_PER_ARM)
        forest = self._grow(cohort, nuisances, rows)
        partitions = Partitions.of(forest)
        leaves = partitions.indicators(cohort.x[rows])
        dim, seed = min(self.dim, *leaves.shape), nuisances.learning.seed % 2**31
        axes = randomized_svd(leaves, dim, n_iter=4, random_state=seed)[2]
        place = LeafSum(
            partitions, np.ascontiguousarray(axes.T / (2 * len(partitions.roots)) ** 0.5)
        )
        z = place(nuisances.own)
        if self.out_of_bag:
            leaves.data = _out_of_bag_weights(forest, len(rows)).ravel()
            z[rows] = leaves @ place.vectors
        return Embedding(Points(z, "l2"), place)

    def _grow(self, cohort: Cohort, nuisances: Nuisances, rows: Ints) -> Any:
        from sklearn.base import clone
        from sklearn.ensemble import RandomForestRegressor

        learning, own = nuisances.learning, nuisances.own
        # Small draws leave each unit out of most trees.
        built_in = RandomForestRegressor(
            self.trees,
            min_samples_leaf=min(self.min_leaf, max(len(rows) // 16, 1)),
            max_features=1 / 3,
            max_samples=len(rows) // 2,
        )
        forest = built_in if self.model is None else clone(self.model, safe=False)
        kind = _kind(forest)
        if kind == "scores":
            target = np.diff(pseudo_outcomes(cohort, nuisances))[:, 0]
        elif kind == "causal":
            target = cohort.y - own.mu[:, 0] - own.propensity * np.diff(own.mu)[:, 0]
        else:
            target = cohort.y
        data = bounded_sample(cohort, rows, target, learning.seed)
        forest.n_jobs = learning.workers.threads or cores()
        if forest.random_state is None:
            forest.random_state = data.seed
        weights = data.weights if np.ptp(data.weights) > 0 else None
        if kind == "scores":
            return forest.fit(data.x, data.y, sample_weight=weights)
        if kind == "causal":
            surprise = data.arm - own.propensity[rows]
            return forest.fit(data.x, surprise, data.y, sample_weight=weights)
        forest.fit(data.y, data.arm.astype(int), X=data.x, sample_weight=weights)
        return forest.model_cate.estimators_[0]


def _out_of_bag_weights(forest: Any, rows: int) -> Floats:
    """Rows x trees, with mean 1 in each row. A row that every tree saw must use them all."""
    draws = forest.estimators_samples_ if _kind(forest) == "scores" else forest.get_subsample_inds()
    blind = np.column_stack([np.bincount(drawn, minlength=rows) == 0 for drawn in draws])
    blind[~blind.any(axis=1)] = True
    return blind / blind.mean(axis=1, keepdims=True)


def _kind(model: object) -> str | None:
    """How a forest is fitted, told by its ancestry so that EconML need not be imported."""
    kinds = {"ForestRegressor": "scores", "CausalForest": "causal", "CausalForestDML": "dml"}
    return next((kinds[c.__name__] for c in type(model).__mro__ if c.__name__ in kinds), None)
