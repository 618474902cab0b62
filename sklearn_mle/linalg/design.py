"""Products with one block of X, as if it had a leading column of ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from .coded import Coded
from .products import cross, crosses, product

#: Sparse data with more columns than this is fitted without a columns-squared matrix.
WIDE = 2000
#: What a sparse product costs for each stored value, and to set up, in dense cells.
_COST_OF_SPARSE_VALUE, _COST_OF_SPARSE = 10, 30_000


class Operator:
    """A matrix too large to form, known by its products and its diagonal."""

    __array_ufunc__ = None

    def __init__(self, product: Callable[[Array], Array], diagonal: Array) -> None:
        self.product, self._diagonal = product, diagonal

    def __matmul__(self, vector: Array) -> Array:
        return self.product(vector)

    def __add__(self, other: Any) -> "Operator":
        return Operator(lambda v: self @ v + other @ v, self._diagonal + other.diagonal())

    def __mul__(self, factor: float) -> "Operator":
        return Operator(lambda v: factor * (self @ v), factor * self._diagonal)

    def diagonal(self) -> Array:
        return self._diagonal


def dense(X: Matrix) -> Array:
    """Return a small matrix as an array."""
    return X if isinstance(X, np.ndarray) else X.toarray()


def is_sparse_enough(X: Matrix) -> bool:
    """Return whether a sparse block's products are quicker than a dense one's, or it is wide."""
    cost = _COST_OF_SPARSE_VALUE * X.nnz + _COST_OF_SPARSE
    return X.shape[1] > WIDE or cost < X.shape[0] * X.shape[1]


def shift(X: Matrix, origin: Array) -> Matrix:
    """Return ``X - origin`` in float64, without a copy where that changes nothing.

    Only columns far from zero have an origin. They are dense already, so sparse X stays sparse.
    Curves are centred, and have none.
    """
    if isinstance(X, Coded):
        return X.changed(lambda values, own: shift(values, origin[own])) if origin.any() else X
    if not isinstance(X, np.ndarray):
        if is_sparse_enough(X):
            X = X.astype(np.float64, copy=False)
            if origin.any():
                X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])
            return X
        X = X.toarray()
    if origin.any():
        return X - origin
    return X.astype(np.float64, copy=not (X.flags.c_contiguous or X.flags.f_contiguous))


def clip(X: Matrix, limits: Array) -> Matrix:
    """Return X with each column held between its lower and upper limit."""
    if isinstance(X, np.ndarray):
        return X.clip(*limits)
    if isinstance(X, Coded):
        return X.changed(lambda values, own: clip(values, limits[:, own]))
    limited = np.flatnonzero(np.isfinite(limits).any(axis=0))
    values = X[:, limited].toarray()
    excess = sparse.csr_array(values - values.clip(*limits[:, limited]))
    return X - excess @ sparse.eye_array(X.shape[1], format="csr")[limited]


def squared(X: Matrix) -> Matrix:
    """Return the square of each entry."""
    if isinstance(X, Coded):
        return Coded(X.merged(), X.shape).changed(lambda values, _: values**2)
    return X**2 if isinstance(X, np.ndarray) else X.multiply(X)


class Design:
    """The matrix ``[1, X]``."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.size = X, X.shape[1] + 1

    def times(self, coefficients: Array) -> Values:
        """Return ``[1, X] @ coefficients``; without columns, one value for all the rows."""
        if self.size == 1:
            return coefficients[0]
        if coefficients.ndim == 2 and isinstance(self.X, np.ndarray):
            result = (coefficients[1:].T @ self.X.T).T  # in long columns, which NumPy runs faster
        else:
            result = self.X @ coefficients[1:]
        result += coefficients[0]
        return result

    def transposed_times(self, values: Array) -> Array:
        """Return ``[1, X].T @ values``."""
        result = np.empty((self.size, *values.shape[1:]))
        result[0] = values.sum(axis=0)
        if isinstance(self.X, Coded):
            result[1:] = self.X.transposed_times(values)
        elif self.size > 1:
            result[1:] = product(self.X.T, values)
        return result

    def _margins(self, weight: Array | None, other: "Design") -> tuple[Array, Array]:
        """Return the first column and the first row of `gram`."""
        weight = np.ones(self.X.shape[0]) if weight is None else weight
        sums = self.transposed_times(weight)
        return sums, sums if other.X is self.X else other.transposed_times(weight)

    def gram(self, weight: Array | None, other: "Design | None" = None) -> Array:
        """Return ``[1, X].T @ diag(weight) @ [1, other.X]``."""
        other = other or self
        result = np.empty((self.size, other.size))
        result[:, 0], result[0] = self._margins(weight, other)
        if min(result.shape) == 1:
            return result
        if isinstance(self.X, Coded) or isinstance(other.X, Coded):
            for rows, columns, block in crosses(self.X, weight, other.X):
                result[1 + rows[:, None], 1 + columns] = dense(block)
        else:
            result[1:, 1:] = dense(cross(self.X, weight, other.X))
        return result

    def sparse_gram(self, weight: Array | None, other: "Design | None" = None) -> Any:
        """Return `gram` as a sparse matrix."""
        other = other or self
        column, row = self._margins(weight, other)
        entries = [(column, np.arange(self.size), np.zeros(self.size, int))]
        entries.append((row[1:], np.zeros(other.size - 1, int), np.arange(1, other.size)))
        for rows, columns, block in crosses(self.X, weight, other.X):
            block = sparse.coo_array(block)
            entries.append((block.data, 1 + rows[block.row], 1 + columns[block.col]))
        values, *places = map(np.concatenate, zip(*entries))
        return sparse.csr_array((values, places), (self.size, other.size))

    def prepared(self) -> "Design":
        """Return the same matrix in a form that is quicker to use many times."""
        if isinstance(self.X, Coded):
            return RememberingDesign(self.X)
        # SciPy multiplies a few long sparse columns faster than many short rows.
        dense = isinstance(self.X, np.ndarray)
        return StackedDesign(self.X) if dense else Design(sparse.csc_array(self.X))

    def gram_diagonal(self, weight: Array) -> Array:
        """Return the diagonal of `gram`."""
        return Design(squared(self.X)).transposed_times(weight)

    def gram_operator(self, weight: Array) -> Operator:
        """Return `gram` without forming it."""
        return Operator(
            lambda v: self.transposed_times(weight * self.times(v)), self.gram_diagonal(weight)
        )


class KnownValues(Design):
    """A term's values that need no coefficients."""

    def __init__(self, values: Array) -> None:
        self.values, self.size = values, 0

    def times(self, coefficients: Array) -> Values:
        return self.values

    def prepared(self) -> Design:
        return self


class RememberingDesign(Design):
    """Keeps its unweighted Gram matrix, of which that under a constant noise is a multiple."""

    def __init__(self, X: Matrix) -> None:
        super().__init__(X)
        self._kept: Any = None

    def _recall(self, gram: Callable[..., Any], weight: Any, other: Design | None) -> Any:
        if not (other is self and weight[0] == weight[-1] and (weight == weight[0]).all()):
            return gram(weight, other)
        if self._kept is None:
            self._kept = gram(None)
        return weight[0] * self._kept

    def gram(self, weight: Array | None, other: Design | None = None) -> Array:
        return self._recall(super().gram, weight, other)

    def sparse_gram(self, weight: Array | None, other: Design | None = None) -> Any:
        return self._recall(super().sparse_gram, weight, other)


class StackedDesign(Design):
    """``[1, X]`` written out column by column, which repays its copy if it is used many times."""

    def __init__(self, X: Array) -> None:
        self.columns = np.empty((X.shape[1] + 1, len(X)))
        self.columns[0], self.columns[1:] = 1, X.T
        self.matrix = self.columns.T
        super().__init__(self.columns[1:].T)

    def times(self, coefficients: Array) -> Values:
        return coefficients[0] if self.size == 1 else (coefficients.T @ self.columns).T

    def transposed_times(self, values: Array) -> Array:
        return self.columns @ values

    def gram(self, weight: Array | None, other: Any = None) -> Array:
        other = other or self
        if not isinstance(other, StackedDesign):
            return super().gram(weight, other)
        if other.size == 1 and weight is not None:
            return (self.columns @ weight)[:, None]
        return cross(self.matrix, weight, other.matrix)
