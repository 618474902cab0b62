"""The curvature of the log posterior of the effects, given everything else.

No row has two levels of one grouping, so each grouping's own block is block-diagonal. The largest
is eliminated level by level. What remains is dense for crossed groupings, and falls apart into
small blocks for nested ones. Only those entries of the inverse are formed that some row reads.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from .._typing import Array, Matrix
from ..linalg.blocks import consecutive
from ..linalg.design import dense
from ..linalg.elimination import check_remaining
from ..terms.expander import MOST_DENSE_LEVELS
from .groupings import Effects, Prior

Weights = dict[tuple[int, int], Array]

#: A border with fewer entries than this is quicker as a dense array.
_SMALL = 50_000
#: Small nested groupings stay dense, as tests need them, up to so many entries of the root.
_MOST_VALUES = 10_000_000


def block_roots(blocks: Array) -> Array:
    """Return upper triangular roots of the inverses of many small matrices, on the last axis.

    They are NaN unless a matrix is positive definite. The method is Gram and Schmidt's.
    """
    roots = np.eye(len(blocks))[:, :, None].repeat(blocks.shape[2], axis=2)
    for j in range(len(blocks)):
        image = np.einsum("abg,bg->ag", blocks, roots[:, j])
        length = np.sqrt(np.einsum("ag,ag->g", image, roots[:, j]))
        roots[:, j] /= length
        overlaps = np.einsum("ag,abg->bg", image / length, roots[:, j + 1 :])
        roots[:, j + 1 :] -= roots[:, j, None] * overlaps
    return roots


def as_sparse(blocks: Array) -> Any:
    """Return blocks of shape (effects, effects, levels) as a matrix, by effect and then level."""
    count, _, levels = blocks.shape
    places = np.arange(count * levels).reshape(count, levels).T
    entries = blocks.transpose(0, 2, 1).ravel(), np.tile(places.ravel(), count)
    return sparse.csr_array((*entries, np.arange(0, blocks.size + 1, count)))


def _dense_root(matrix: Array) -> Array:
    factor, failed = lapack.dpotrf(matrix)
    return np.full_like(matrix, np.nan) if failed else lapack.dtrtri(factor, overwrite_c=True)[0]


def _inverse_root(matrix: Matrix, total: int) -> Matrix:
    """Return a triangular root of the inverse. It is sparse if the matrix falls apart."""
    if not sparse.issparse(matrix):
        return _dense_root(matrix)
    labels = connected_components(matrix, directed=False)[1]
    sizes = np.bincount(labels)[labels]
    is_small = len(labels) <= min(MOST_DENSE_LEVELS, _MOST_VALUES // total)
    if is_small or 2 * sizes.max() > len(labels):
        check_remaining(len(labels), total)
        return _dense_root(matrix.toarray())
    check_remaining(sizes.max(), sizes.max())
    order, entries = np.argsort(labels, kind="stable"), []
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        rows, columns = (
            a.ravel() for a in np.broadcast_arrays(members[..., None], members[:, None])
        )
        blocks = matrix[rows, columns].reshape(-1, size, size)
        if len(members) > size:
            roots = block_roots(blocks.T).transpose(2, 0, 1)
        else:
            roots = np.array(list(map(_dense_root, blocks)))
        entries.append((roots.ravel(), rows, columns))
    values, *places = map(np.concatenate, zip(*entries))
    return sparse.csr_array((values, places), matrix.shape)


class Curvature:
    """The factors of ``Z' W Z`` plus the priors' precisions. The first grouping is the largest."""

    def __init__(self, effects: Effects, weights: Weights, priors: Sequence[Prior]) -> None:
        self.effects, self.main = effects, effects.groupings[0]
        #: A root of each level's covariance, given the other groupings' effects.
        self.roots = block_roots(self.main.blocks(weights) + priors[0].precision[:, :, None])
        self._inverses = np.einsum("acg,bcg->abg", self.roots, self.roots)
        #: It is NaN unless the curvature is positive definite.
        self.half_log_determinant = -float(np.log(self.roots.diagonal()).sum())
        #: The main effects' regression on the others, and a root of the others' covariance.
        self._regression: Matrix = None
        self._rest: Matrix = None
        if len(priors) > 1 and np.isfinite(self.half_log_determinant):
            self._eliminate(weights, priors[1:])

    def _eliminate(self, weights: Weights, priors: Sequence[Prior]) -> None:
        effects, size = self.effects, self.main.size
        products = effects.cross_products(weights)
        border, corner = products[:size], products[size:]
        own = zip(priors, effects.groupings[1:])
        blocks = [as_sparse(np.repeat(p.precision[:, :, None], g.n_levels, 2)) for p, g in own]
        corner = corner + (blocks[0] if len(blocks) == 1 else sparse.block_diag(blocks, "csr"))
        if size * corner.shape[0] < _SMALL:
            border, corner = border.toarray(), corner.toarray()
            self._regression = self._within_levels(border)
        else:
            self._regression = as_sparse(self._inverses) @ border
        self._rest = _inverse_root(corner - border.T @ self._regression, effects.size)
        self.half_log_determinant -= float(np.log(self._rest.diagonal()).sum())

    def _within_levels(self, values: Array) -> Array:
        shaped = values.reshape(*self.roots.shape[1:], -1)
        return np.einsum("abg,bgj->agj", self._inverses, shaped).reshape(values.shape)

    def solve(self, values: Array) -> Array:
        """Return the inverse's product with a vector, or with some columns."""
        own, others = values[: self.main.size], values[self.main.size :]
        if self._rest is None:
            return self._within_levels(own)
        rest = self._rest @ (self._rest.T @ (others - self._regression.T @ own))
        return np.concatenate([self._within_levels(own) - self._regression @ rest, rest])

    @cached_property
    def _covariances(self) -> tuple[Array, Matrix, Matrix]:
        """Those within each main level, those of the main effects with the others, and theirs."""
        if self._rest is None:
            return self._inverses, None, None
        rest = self._rest @ self._rest.T
        between, within = -self._regression @ rest, self._inverses.copy()
        own = consecutive([self.main.n_levels] * len(within))
        for a, b in np.ndindex(within.shape[:2]):
            within[a, b] -= (self._regression[own[a]] * between[own[b]]).sum(axis=1)
        return within, between, rest

    def _entries(self, rows: Array, columns: Array) -> Array:
        """Return entries of the inverse, between two effects of which the first is the earlier."""
        (within, between, rest), size = self._covariances, self.main.size
        if columns[0] < size:
            (a, level), b = divmod(rows[0], self.main.n_levels), columns[0] // self.main.n_levels
            return within[a, b][rows - (rows[0] - level)]
        return (
            between[rows, columns - size] if rows[0] < size else rest[rows - size, columns - size]
        )

    def level_sums(self) -> list[Array]:
        """Return, for each grouping, the sum of its levels' covariances."""
        sums = [self._covariances[0].sum(axis=2)]
        for places in self.effects.split(np.arange(self.effects.size))[1:]:
            sums.append(np.array([[self._entries(a, b).sum() for b in places] for a in places]))
        return sums

    def row_covariances(self) -> Weights:
        """Return each row's covariance of the parameters that have effects, both ways round."""
        slots, result = self.effects.slots, dict[tuple[int, int], Any]()
        for index, (i, left, rows) in enumerate(slots):
            for j, right, columns in slots[index:]:
                product = left * right * self._entries(rows, columns)
                for key in [(i, j)] if rows is columns else [(i, j), (j, i)]:
                    result[key] = result.get(key, 0.0) + product
        return result

    def root(self, roots: Array) -> tuple[Any, Array]:
        """Return the sparse and dense columns of a root of the inverse, given the main levels'."""
        own, size = as_sparse(roots), self.effects.size
        own.eliminate_zeros()
        own.resize(size, self.main.size)
        if self._rest is None:
            return own, np.empty((size, 0))
        carried = -self._regression @ self._rest
        if sparse.issparse(self._rest):
            return sparse.hstack([own, sparse.vstack([carried, self._rest])], "csr"), np.empty(
                (size, 0)
            )
        return own, np.vstack([dense(carried), self._rest])
