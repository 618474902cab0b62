"""A large matrix as stored, without loss: its columns, less the zeros at their ends.

A covariance's roots are nearly triangular, and share most of their columns. Equal columns become
one object, which a pickle writes once. A column that a narrower type holds exactly is kept in that.
"""

from typing import Any

import numpy as np

from .._typing import Array
from ..linalg.blocks import nonzero_span

#: A matrix with fewer values than this is stored as it is.
_FEWEST_VALUES = 20_000


def is_large_matrix(value: Any) -> bool:
    """Return whether a value is worth packing."""
    is_matrix = isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == np.float64
    return is_matrix and value.size >= _FEWEST_VALUES


def _narrowest(column: Array) -> tuple[Array, int]:
    """Return a column over a power of two, in the narrowest type that is exact, and that power."""
    exponent = int(np.frexp(np.abs(column).max(initial=0))[1])
    with np.errstate(all="ignore"):
        for dtype in ("<f2", "<f4"):
            values = np.ldexp(column, -exponent).astype(dtype)
            if np.array_equal(np.ldexp(values.astype(float), exponent), column):
                return values, exponent
    return column.astype("<f8"), 0


def pack(matrix: Array, seen: dict[bytes, bytes]) -> dict[str, Any]:
    """Return the arguments of `unpack`. ``seen`` gathers the columns of one model's matrices."""
    columns = []
    for column in np.ascontiguousarray(matrix.T):
        values, exponent = _narrowest(column[span := nonzero_span(column)])
        run = values.tobytes()
        columns.append((int(span.start or 0), values.itemsize, exponent, seen.setdefault(run, run)))
    # Products round differently in the other order.
    order = "F" if matrix.flags.f_contiguous else "C"
    return {"height": len(matrix), "order": order, "columns": columns}


def unpack(height: int, order: Any, columns: list[tuple[int, int, int, bytes]]) -> Array:
    """Return the matrix that was packed."""
    matrix = np.zeros((height, len(columns)), order="F")
    for column, (start, size, exponent, run) in zip(matrix.T, columns):
        values = np.frombuffer(run, f"<f{size}").astype(float)
        column[start : start + len(values)] = np.ldexp(values, exponent)
    return np.asarray(matrix, order=order)
