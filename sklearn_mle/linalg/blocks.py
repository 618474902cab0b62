"""Vectors and matrices that are made of parts."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array, Matrix


def consecutive(sizes: list[int]) -> list[slice]:
    """Return the slices that cut a vector into parts of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def as_slice(places: Array) -> Any:
    """Return consecutive places as a slice, which indexes without a copy."""
    first, stop = places[0], places[-1] + 1
    return slice(first, stop) if np.array_equal(places, np.arange(first, stop)) else places


def nonzero_span(values: Any) -> slice:
    """Return the shortest run that holds all the nonzero values."""
    places = np.flatnonzero(values)
    return slice(places[0], places[-1] + 1) if places.size else slice(0)


def block_diagonal(blocks: list[Matrix]) -> Matrix:
    """Join matrices along a diagonal; the result is sparse if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    if not all(isinstance(block, np.ndarray) for block in blocks):
        return sparse.csr_array(sparse.block_diag(blocks, "csr"))
    # SciPy's own function would be a third of a small fit.
    heights, widths = zip(*(block.shape for block in blocks))
    result, row, column = np.zeros((sum(heights), sum(widths))), 0, 0
    for block, height, width in zip(blocks, heights, widths):
        result[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return result
