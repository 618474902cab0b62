"""A fitted forest as plain arrays, since scikit-learn's trees unpickle only in like versions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._typing import Array


@dataclass(frozen=True)
class Nodes:
    """The nodes of some trees, end to end."""

    roots: Array
    #: Each node's column, which is negative in a leaf.
    columns: Array
    #: Its threshold, or a leaf's prediction.
    values: Array
    #: Its left and right children, and whether a missing value goes right.
    children: Array
    missing_right: Array

    @classmethod
    def of(cls, forest: Any) -> Self:
        trees = [each.tree_ for each in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        each = (
            (
                tree.feature.astype(np.int32),
                np.where(tree.feature < 0, tree.value.ravel(), tree.threshold),
                (np.c_[tree.children_left, tree.children_right] + root).astype(np.int32),
                tree.missing_go_to_left == 0,
            )
            for tree, root in zip(trees, roots)
        )
        return cls(roots, *map(np.concatenate, zip(*each)))

    def predict(self, X: Array) -> Array:
        """Return the trees' mean prediction. All the rows go down all the trees together."""
        count, values, children = len(self.roots), X.ravel(), self.children.ravel()
        nodes, places = np.tile(self.roots, len(X)), np.arange(len(X) * count)
        starts, leaves = places // count * X.shape[1], nodes.copy()
        has_missing = np.isnan(values).any()
        while len(nodes):
            if (columns := self.columns[nodes]).min() < 0:
                leaves[places], going = nodes, np.flatnonzero(columns >= 0)
                nodes, places, starts, columns = (
                    a[going] for a in (nodes, places, starts, columns)
                )
            is_right = (x := values[starts + columns]) > self.values[nodes]
            if has_missing:
                is_right |= np.isnan(x) & self.missing_right[nodes]
            nodes = children[2 * nodes + is_right]
        return self.values[leaves].reshape(len(X), count).mean(axis=1)
