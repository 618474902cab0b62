"""The data as blocks of rows. Every pass over it is "map over the blocks, then add"."""

from collections.abc import Callable
from contextlib import closing
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from ..linalg.design import WIDE
from .threads import even_slices, ordered_map

#: Values in a block: few enough to stay in cache, and enough to hide Python's overhead.
BLOCK_VALUES = 400_000
#: Sparse data is slow to convert in each pass, so it is converted once if it has no more cells.
_MOST_CACHED = 10_000_000
#: The columns that terms make are cached if they store no more values than the first number. Up to
#: the second there is room for only one copy, so only the solver's prepared blocks are cached.
_MOST_EXPANDED, _MOST_PREPARED = 25_000_000, 120_000_000
#: Blocks of those columns hold more values, since each block's sums cost more.
_EXPANDED_BLOCK_VALUES = 3_000_000
#: The range of the rows in a dense block.
_SHORTEST_BLOCK, _LONGEST_BLOCK = 2000, 32_000
#: The rows in a block of wide sparse data, each of whose sums is as long as a row.
_WIDE_BLOCK = 250_000
#: The cells in a block of narrow sparse data, zeros included.
_SPARSE_CELLS = 4_000_000
#: A first look at the data takes so many rows.
_FIRST_ROWS = 32


class Block(NamedTuple):
    """Some rows, none of zero weight. X keeps the user's dtype; y and weight are float64."""

    X: Matrix
    y: Array
    weight: Array | None
    groups: Any = None

    def weighted(self, values: Values) -> Array:
        """Return one value per row, times its weight."""
        if self.weight is not None:
            return values * self.weight
        return values if np.ndim(values) else np.full(len(self.y), values)

    def take(self, rows: Any) -> "Block":
        """Return some of the rows."""
        return Block._make([part if part is None else take_rows(part, rows) for part in self])


def take_rows(X: Matrix, rows: Any) -> Matrix:
    """Return ``X[rows]``; a run of sparse rows is cut out without SciPy's search of each one."""
    if not (isinstance(rows, slice) and sparse.issparse(X)):
        return X[rows]
    start, stop, _ = rows.indices(X.shape[0])
    entries = slice(X.indptr[start], X.indptr[stop])
    pointers = X.indptr[start : stop + 1] - entries.start
    return sparse.csr_array(
        (X.data[entries], X.indices[entries], pointers), (stop - start, X.shape[1])
    )


def add(left: Any, right: Any) -> Any:
    """Add two blocks' results: tuples field by field, anything else by its own ``+``."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    return None if left is None else left + right


def block_length(n_columns: int) -> int:
    """Return the rows in a dense block of that width."""
    return min(max(BLOCK_VALUES // n_columns, _SHORTEST_BLOCK), _LONGEST_BLOCK)


def block_slices(X: Matrix, length: int | None = None) -> list[slice]:
    """Cut the rows into blocks of equal length."""
    n_rows, n_columns = X.shape
    if length is None and not sparse.issparse(X):
        length = block_length(n_columns)
    elif length is None:  # a narrow sparse block may be multiplied into a dense one
        narrow = min(_SPARSE_CELLS // n_columns, 2 * _LONGEST_BLOCK)
        length = _WIDE_BLOCK if n_columns > WIDE else narrow
    return [slice(0, n_rows)] if n_rows <= length else even_slices(0, n_rows, length)


def map_rows(
    function: Callable[[Matrix], Array],
    X: Matrix,
    n_jobs: int | None = None,
    length: int | None = None,
) -> Array:
    """Apply a function to each block of X, and join its results along their last axis."""
    slices = block_slices(X, length)
    if len(slices) == 1:
        return function(X)
    return np.concatenate(
        list(ordered_map(lambda rows: function(take_rows(X, rows)), slices, n_jobs)), -1
    )


def _leading(count: int, block: Block) -> Block:
    return block._replace(X=block.X[:, :count])


class Rows:
    """Rows held in memory or in a memory map, which are never copied whole."""

    #: Whether rows may be drawn at will, which is not so on a cluster.
    local = True
    #: The change that makes the terms' columns, which a pass over y alone leaves out.
    _expansion: Any = None
    #: Whether a change to y reads X, which a pass over y alone must then keep.
    _y_needs_X = False
    #: Changes already made to a cached block, which a sample must make for itself.
    _applied: tuple[Callable[[Block], Block], ...] = ()

    def __init__(
        self, X: Matrix, y: Array, weight: Array | None, epsilon: Values, n_jobs: int | None = None
    ) -> None:
        #: The relative rounding of the columns, as the user held them.
        self.epsilon = epsilon
        self.n_rows, self.n_columns = X.shape
        self.dtype, self.sparse, self.n_jobs = X.dtype, sparse.issparse(X), n_jobs
        #: The number of values that a row keeps. Terms make many columns from a few.
        self.stored = self.n_columns
        self._transforms: tuple[Callable[[Block], Block], ...] = ()
        self._most_cached = _MOST_CACHED * self.sparse
        self._divide(Block(X, y, weight), block_slices(X))

    def _divide(self, whole: Block, slices: list[slice]) -> Self:
        self._whole, self._slices = whole, slices
        self._blocks = [whole] if len(slices) == 1 else list(map(whole.take, slices))
        return self

    def _apply(self, function: Callable[[Block], Any], block: Block) -> Any:
        if block.weight is not None and not block.weight.all():
            block = block.take(block.weight != 0)
        if not len(block.y):
            return None
        # Trial steps may overflow. That shows in the sums, where the solvers look for it.
        with np.errstate(all="ignore"):
            for transform in self._transforms:
                block = transform(block)
            return function(block)

    def sum(self, function: Callable[[Block], Any], combine: Callable[..., Any] = add) -> Any:
        """Return the sum of ``function(block)`` over all blocks, or None if they are empty."""
        if len(self._blocks) == 1:
            return self._apply(function, self._blocks[0])
        mapped: Any = ordered_map(lambda b: self._apply(function, b), self._blocks, self.n_jobs)
        with closing(mapped), np.errstate(all="ignore"):
            present = (result for result in mapped if result is not None)
            return reduce(combine, present, next(present, None))

    def first(self, function: Callable[[Block], Any]) -> Any:
        """Return a function of the first few rows."""
        for block in self._blocks:
            first = slice(_FIRST_ROWS)
            rows = first if block.weight is None else np.flatnonzero(block.weight)[first]
            if (result := self._apply(function, block.take(rows))) is not None:
                return result
        return None

    def map(self, transform: Callable[[Block], Block], reads_X: bool = False) -> Self:
        """Return these rows with a change that is made to each block as it is read."""
        rows = copy(self)
        rows._y_needs_X |= reads_X
        rows._transforms = (*self._transforms, transform)
        return rows

    def with_columns(
        self, transform: Callable[[Block], Block], epsilon: Array, stored: int, large: bool
    ) -> Self:
        """Return these rows with the columns that ``transform`` makes from X's.

        ``epsilon`` is each new column's rounding, and ``stored`` the values that a row keeps. The
        columns are ``large`` if most of them are a factor's levels.
        """
        rows = self.map(transform)
        rows.n_columns, rows.epsilon, rows.sparse = len(epsilon), epsilon, large
        rows._expansion, rows.stored = transform, stored
        if not self.local:
            return rows
        length = min(_EXPANDED_BLOCK_VALUES // stored, _WIDE_BLOCK if large else 2 * _LONGEST_BLOCK)
        rows._divide(self._whole, block_slices(self._whole.X, length))
        rows._most_cached = _MOST_EXPANDED * rows.n_columns // stored
        rows = rows.cached(lambda block: block)
        rows._most_cached = _MOST_PREPARED * rows.n_columns // stored
        return rows

    def leading(self, count: int) -> Self:
        """Return these rows with only their first few columns, which are not sparse."""
        if count == self.n_columns:
            return self
        rows = self.map(partial(_leading, count))
        rows.n_columns, rows.epsilon, rows.sparse = count, self.epsilon[:count], False
        return rows

    def whole(self) -> Block:
        """Return local rows as one block, which includes those of zero weight."""
        changes = self._applied + self._transforms
        return reduce(lambda block, transform: transform(block), changes, self._whole)

    def cached(self, transform: Callable[[Block], Block]) -> Self:
        """Return these rows with a change made now, if a copy is small, and else unchanged."""
        if not self.local:
            return self
        if len(self._blocks) > 1 and self.n_rows * self.n_columns > self._most_cached:
            return self
        rows = copy(self)
        rows._blocks = self.sum(lambda block: [transform(block)])
        rows._transforms, rows._applied = (), self._applied + self._transforms
        return rows

    def without_X(self) -> Self:
        """Return these rows for a pass that reads only y and the weights."""
        if len(self._blocks) == 1:
            return self
        rows = self._unexpanded()
        rows.n_jobs = 1  # starting threads would take longer
        return rows

    def _unexpanded(self) -> Self:
        rows = copy(self)
        rows._transforms = tuple(t for t in self._transforms if t is not self._expansion)
        return rows

    def _anew(self, whole: Block, slices: list[slice]) -> Self:
        """Return other rows of the user's X, to which all the changes so far are yet to be made."""
        rows = copy(self)._divide(whole, slices)
        rows._transforms, rows._applied = self._applied + self._transforms, ()
        rows.n_rows = len(whole.y)
        return rows

    def grouped(self, groups: Array) -> Self:
        """Return these rows with a label each."""
        return self._anew(self._whole._replace(groups=groups), self._slices)

    def undivided(self) -> Self:
        """Return these rows as one block."""
        return self._anew(self._whole, [slice(None)])

    def sample(self, size: int) -> Self:
        """Return a fixed random subset of the rows."""
        chosen = np.sort(np.random.default_rng(0).choice(self.n_rows, size, replace=False))
        whole = self._whole.take(chosen)
        return self._anew(whole, block_slices(whole.X))
