"""A large matrix as stored, without loss: its columns, less the zeros at their ends.

A covariance's roots are nearly triangular, and share most of their columns. Equal columns become
one object, which a pickle writes once. Values that single precision holds exactly are kept in it.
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


def pack(matrix: Array, seen: dict[bytes, bytes]) -> dict[str, Any]:
    """Return the arguments of `unpack`. ``seen`` gathers the columns of one model's matrices."""
    with np.errstate(over="ignore", under="ignore"):
        dtype = "<f4" if np.array_equal(matrix.astype(np.float32), matrix) else "<f8"
    columns = np.ascontiguousarray(matrix.T, dtype)
    spans = list(map(nonzero_span, columns))
    runs = (column[span].tobytes() for column, span in zip(columns, spans))
    return {
        "height": len(matrix),
        "dtype": dtype,
        # Products round differently in the other order.
        "order": "F" if matrix.flags.f_contiguous else "C",
        "starts": np.array([span.start or 0 for span in spans]),
        "runs": [seen.setdefault(run, run) for run in runs],
    }


def unpack(height: int, dtype: str, order: Any, starts: Array, runs: list[bytes]) -> Array:
    """Return the matrix that was packed."""
    matrix = np.zeros((height, len(runs)), order="F")
    for column, start, run in zip(matrix.T, starts, runs):
        values = np.frombuffer(run, dtype)
        column[start : start + len(values)] = values
    return np.asarray(matrix, order=order)
