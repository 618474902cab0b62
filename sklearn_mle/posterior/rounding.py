"""Keep a large covariance to the digits of single precision, which halves the stored model."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from .covariance import Covariance

#: A root with fewer values than this is too small to matter.
_FEWEST_VALUES = 100_000
_BITS = np.finfo(np.float32).nmant + 1


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    if not (isinstance(value, np.ndarray) and value.ndim == 2):
        return value
    # Only the fraction is rounded, so that no unit of y can overflow.
    fraction, exponent = np.frexp(value)
    return np.ldexp(np.rint(fraction * 2**_BITS), exponent - _BITS)


def rounded(covariance: Covariance) -> Covariance:
    """Return it with seven digits in its dense roots. Its columns must be centred and penalised."""
    if covariance.root.size < _FEWEST_VALUES:
        return covariance
    parts = {field.name: getattr(covariance, field.name) for field in fields(covariance)}
    return replace(covariance, **{name: _rounded(part) for name, part in parts.items()})
