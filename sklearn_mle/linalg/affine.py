"""A change of coordinates."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from .design import Operator

#: Past this size, it pays to leave out the parameters that have no curvature.
_LARGE = 100
#: And below this share of nonzero entries, to skip the zeros.
_SPARSE = 0.02


class Affine(NamedTuple):
    """Takes a solver's coefficients to raw ones, and raw derivatives back.

    Blocks of rows work in raw coefficients, so this is applied once per pass and not per block.
    """

    matrix: Matrix
    origin: Values = 0.0

    def __call__(self, coefficients: Array) -> Array:
        return self.origin + self.matrix @ coefficients

    def gradient(self, raw: Array) -> Array:
        """Express a raw gradient in the solver's coordinates."""
        return self.matrix.T @ raw

    def curvature(self, raw: Any) -> Any:
        """Express a raw curvature in the solver's coordinates."""
        matrix = self.matrix
        if isinstance(raw, Operator):
            # The diagonal only preconditions, so its cross terms can go.
            diagonal = matrix.power(2).T @ raw.diagonal()
            return Operator(lambda v: matrix.T @ (raw @ (matrix @ v)), diagonal)
        if len(raw) <= _LARGE:
            return matrix.T @ raw @ matrix
        used = np.flatnonzero(raw.any(axis=0))
        matrix, raw = matrix[used], raw[used][:, used]
        moved = np.flatnonzero(matrix.any(axis=0))
        result, matrix = np.zeros((matrix.shape[1],) * 2), matrix[:, moved]
        if np.count_nonzero(matrix) < _SPARSE * matrix.size:  # penalised columns are only centred
            matrix = sparse.csr_array(matrix)
        result[np.ix_(moved, moved)] = matrix.T @ (matrix.T @ raw).T
        return result
