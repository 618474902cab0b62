"""Fewer coordinates for a ridge with more slopes than there are rows.

A ridge treats all directions alike, and the rows span no more directions than their number. Only
those are solved for. Along the others, the posterior is the prior (Hastie and Tibshirani, 2004).
"""

from dataclasses import replace

import numpy as np

from .._typing import Array
from ..data.rows import Rows
from .bases import Basis

#: An eigenvalue of the Gram matrix below this share of the largest is rounding error.
_ROUNDING = 1e-12


def row_space_basis(rows: Rows, origin: Array, basis: Basis) -> Basis:
    """Turn a penalised basis's slopes onto their principal axes, and keep those that vary."""
    assert basis.penalised is not None
    free, slopes = basis.transform[:, ~basis.penalised], basis.transform[:, basis.penalised]
    term = basis.term(0, origin)
    gram = rows.sum(lambda block: term.design(block.X).gram(block.weight))
    values, vectors = np.linalg.eigh(slopes.T @ gram @ slopes)
    spanned = values > _ROUNDING * values.max(initial=0)
    transform = np.hstack([free, slopes @ vectors[:, spanned]])
    return replace(
        basis,
        transform=transform,
        penalised=np.arange(transform.shape[1]) >= free.shape[1],
        by_block=True,
        unseen=slopes @ vectors[:, ~spanned],
    )
