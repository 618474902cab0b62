"""Keep a fitted model's large matrices to fewer digits, which makes the stored model smaller."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from .._typing import Array
from .covariance import Covariance

#: A matrix with fewer values than this is too small to matter.
_FEWEST_VALUES = 40_000
_BITS = np.finfo(np.float32).nmant + 1


def to_single(matrix: Array) -> Array:
    """Return a matrix with seven digits in each value, if it is large."""
    if matrix.size < _FEWEST_VALUES:
        return matrix
    # Only the fraction is rounded, so that no unit of y can overflow.
    fraction, exponent = np.frexp(matrix)
    return np.ldexp(np.rint(fraction * 2**_BITS), exponent - _BITS)


def to_half(matrix: Array) -> Array:
    """Return a matrix with three digits in each value, if it is large.

    Values under a ten-thousandth of their column's largest keep fewer.
    """
    if matrix.size < _FEWEST_VALUES:
        return matrix
    exponents = np.frexp(np.abs(matrix).max(axis=0))[1]
    with np.errstate(under="ignore"):
        return np.ldexp(np.ldexp(matrix, -exponents).astype(np.float16).astype(float), exponents)


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    return to_single(value) if isinstance(value, np.ndarray) and value.ndim == 2 else value


def rounded(covariance: Covariance) -> Covariance:
    """Round a covariance's dense roots `to_single`. Its columns must be centred and penalised."""
    parts = {field.name: getattr(covariance, field.name) for field in fields(covariance)}
    return replace(covariance, **{name: _rounded(part) for name, part in parts.items()})
