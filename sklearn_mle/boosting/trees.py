"""The built-in learners, which are scikit-learn's trees.

Gradient boosting learns the whole working response afresh, so its errors differ from the readable
model's. Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) learn what that model leaves,
and in a second forest, how large the last residuals are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor

from .._typing import Array
from ..data.rows import Block
from .inputs import TreeInputs
from .nodes import Nodes

#: Boosting takes steps of this size, up to so many, until so many in a row gain nothing.
_LEARNING_RATE, _MOST_TREES, _PATIENCE = 0.18, 200, 10
#: Its trees have a leaf for each so many rows, within a range.
_ROWS_PER_LEAF, _LEAVES = 35, (4, 28)
#: The share of the columns from which a split is chosen: in boosting, and in a forest.
_BOOSTED_COLUMNS, _FOREST_COLUMNS = 0.25, 0.5
#: A boosted split is chosen from at least so many.
_FEWEST_COLUMNS = 2
#: The fewest rows in a boosted leaf, and the rows at zero that shrink its value.
_LEAF_ROWS = 5
#: A forest's tree takes at most so many rows.
_MOST_FOREST_ROWS = 20_000


#: Takes the training rows, the test rows, each column's constraint and a seed. Returns a fit.
Grow = Callable[[Block, Block, Array | None, int], Any]


def boost(train: Block, test: Block, constraints: Array | None, seed: int) -> Any:
    """Return boosted trees that stopped when the test rows ceased to gain."""
    return HistGradientBoostingRegressor(
        learning_rate=_LEARNING_RATE,
        max_iter=_MOST_TREES,
        max_leaf_nodes=int(np.clip(len(train.X) // _ROWS_PER_LEAF, *_LEAVES)),
        min_samples_leaf=_LEAF_ROWS,
        l2_regularization=_LEAF_ROWS,
        max_features=min(max(_BOOSTED_COLUMNS, _FEWEST_COLUMNS / train.X.shape[1]), 1.0),
        monotonic_cst=constraints,
        early_stopping=True,
        n_iter_no_change=_PATIENCE,
        random_state=seed,
    ).fit(*train[:3], X_val=test.X, y_val=test.y, sample_weight_val=test.weight)


@dataclass(frozen=True)
class Forest:
    """The size of a forest: its trees in each fold, their smallest leaves and their most leaves."""

    n_trees: int
    leaf_rows: int
    most_leaves: int

    def __call__(self, train: Block, _: Block, constraints: Array | None, seed: int) -> Any:
        count = min(len(train.X), _MOST_FOREST_ROWS)
        is_sampled = count < len(train.X)
        forest = ExtraTreesRegressor(
            self.n_trees,
            min_samples_leaf=max(self.leaf_rows, ceil(count / self.most_leaves)),
            max_features=_FOREST_COLUMNS,
            bootstrap=is_sampled,
            max_samples=count if is_sampled else None,
            monotonic_cst=constraints,
            random_state=seed,
        )
        return Nodes.of(forest.fit(*train[:3]))


RESIDUAL_FOREST, NOISE_FOREST = Forest(12, 2, 2000), Forest(8, 10, 600)


@dataclass(frozen=True)
class Trees:
    """One fold's fitted trees, with the scaling of what they were given."""

    regressor: Any
    level_means: list[Array]
    #: The mean and the deviation of the target.
    centre: float
    unit: float
    #: Those of the readable model's location, if the trees see it.
    location_scale: tuple[float, float] | None

    def columns(self, inputs: TreeInputs, X: Array, location: Array) -> Array:
        """Return what the trees see of some coded rows."""
        columns = inputs.encode(X, self.level_means)
        if self.location_scale is None:
            return columns
        centre, unit = self.location_scale
        standard = ((inputs.less_offsets(X, location) - centre) / unit).astype(np.float32)
        return np.column_stack([columns, np.nan_to_num(standard)])

    def predict(self, inputs: TreeInputs, X: Array, location: Array) -> Array:
        """Return the target for some coded rows, given the readable model's location."""
        columns = np.ascontiguousarray(self.columns(inputs, X, location))
        return self.centre + self.unit * self.regressor.predict(columns)
