"""A change of coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix, Values
from .blocks import nonzero_span
from .design import Operator

#: Past this size, it pays to leave out the parameters that have no curvature.
_LARGE = 100
#: And below this share of nonzero entries, to skip the zeros.
_SPARSE = 0.02


@dataclass(frozen=True)
class Affine:
    """Takes a solver's coefficients to raw ones, and raw derivatives back.

    Blocks of rows work in raw coefficients, so this is applied once per pass and not per block.
    """

    matrix: Matrix
    origin: Values = 0.0

    @cached_property
    def _compact(self) -> Matrix:
        """The matrix, as a sparse one if most columns are penalised, and so only rescaled."""
        matrix = self.matrix
        large = isinstance(matrix, np.ndarray) and len(matrix) > _LARGE
        few = large and np.count_nonzero(matrix) < _SPARSE * matrix.size
        return sparse.csr_array(matrix) if few else matrix

    def __call__(self, coefficients: Array) -> Array:
        return self.origin + self._compact @ coefficients

    def directions(self, leading: Any) -> Any:
        """Return the raw form of some columns of steps in the first few coefficients."""
        return self._compact[:, : leading.shape[0]] @ leading

    def gradient(self, raw: Array) -> Array:
        """Express a raw gradient in the solver's coordinates."""
        return self.matrix.T @ raw

    def curvature(self, raw: Any) -> Any:
        """Express a raw curvature in the solver's coordinates."""
        matrix = self._compact
        if isinstance(raw, Operator):
            # The diagonal only preconditions, so its cross terms can go.
            diagonal = matrix.power(2).T @ raw.diagonal()
            return Operator(lambda v: matrix.T @ (raw @ (matrix @ v)), diagonal)
        if not isinstance(raw, np.ndarray):
            return sparse.csr_array(matrix.T) @ raw @ matrix
        if len(raw) <= _LARGE:
            return matrix.T @ raw @ matrix
        used = nonzero_span(raw.any(axis=0))
        moved = nonzero_span(abs(matrix[used]).sum(axis=0))
        result, matrix = np.zeros((matrix.shape[1],) * 2), matrix[used, moved]
        result[moved, moved] = matrix.T @ (matrix.T @ raw[used, used]).T
        return result
