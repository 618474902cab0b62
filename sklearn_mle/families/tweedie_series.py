"""The series over the number of amounts in the Tweedie density (Dunn and Smyth, 2005).

Its term for a count j is ``exp(j * z) / (j! * gamma(j * shape))``, given one amount's gamma shape.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import special

from .._typing import Array, Values

#: The spacing of the grid on which the series is summed, which leaves an error of about 1e-14.
_STEP = 1 / 32
#: The terms are summed out to so many standard deviations, at least so many to each of those.
_WIDTHS, _TERMS_PER_WIDTH = 8.5, 1.3
#: The grid is used if it needs no more than so many points for each value, and so many in all.
_POINTS_EACH, _MOST_POINTS = 4, 20_000
#: Past this count, the higher cumulants that it needs are mostly rounding.
_HIGHEST_PEAK = 2e4
#: It is made of whole sections of so many points, so that successive passes ask for the same one.
_SECTION = 64


def likely_counts(peak: Array, shape: Values, widths: Values) -> tuple[Array, Array]:
    """Return the numbers of amounts around the likeliest, and the stride between them.

    The terms form a smooth bell, so a wide one is summed exactly by every few of its terms.
    """
    peak = np.nan_to_num(peak, posinf=0)
    width = np.sqrt(peak / (1 + shape))
    stride = np.maximum(np.floor(width / _TERMS_PER_WIDTH), 1)
    reach = np.ceil(widths * width / stride)
    below = np.minimum(reach, np.maximum(np.round(peak) - 1, 0) // stride)
    first = np.maximum(np.round(peak) - below * stride, 1)
    # Where the peak is low the bell is skewed, and needs a few more terms.
    steps = np.arange(np.nanmax(below + reach + 6 / (1 + shape), initial=0) + 5)
    return first + np.multiply.outer(steps, stride), stride


def _log_factorials(counts: Array, shape: Values) -> Array:
    top = np.max(counts, initial=0)
    if top < counts.size / 2 and not np.ndim(shape):  # the same few counts recur in every row
        return _log_factorials(np.arange(top + 1), shape)[counts.astype(np.intp)]
    return special.gammaln(counts + 1) + special.gammaln(counts * shape)


def _peak(z: Array, shape: Values) -> Array:
    """Return the count whose term is the largest in the series."""
    return np.exp((z - shape * np.log(shape)) / (1 + shape))


def _cumulants(z: Array, shape: Values) -> Array:
    """Return the log of the series at z, and its first five derivatives.

    The series is a power series in exp(z), so those are the cumulants of the count.
    """
    counts, stride = likely_counts(_peak(z, shape), shape, _WIDTHS)
    terms = counts * z - _log_factorials(counts, shape)
    largest = terms.max(axis=0)
    terms = np.exp(terms - largest)
    total = terms.sum(axis=0)
    mean = np.einsum("ij,ij->j", terms, counts) / total
    counts -= mean
    terms *= counts
    m2, m3, m4, m5 = (np.multiply(terms, counts, terms).sum(axis=0) / total for _ in range(4))
    log_total = largest + np.log(total * stride)
    return np.array([log_total, mean, m2, m3, m4 - 3 * m2**2, m5 - 10 * m2 * m3])


@lru_cache(16)
def _grid(shape: float, start: float, stop: float) -> list[Array]:
    """Return the Taylor coefficients, in steps, of the first three `_cumulants` at each point."""
    cumulants = _cumulants(np.arange(start, stop) * _STEP, shape)
    powers = np.arange(len(cumulants))[:, None]
    factors = _STEP**powers / special.factorial(powers)
    return [cumulants[order:] * factors[: len(factors) - order] for order in range(3)]


def log_series(z: Array, shape: Values) -> Iterator[Array]:
    """Yield the first three of `_cumulants`: for many z, by Taylor series about a grid."""
    nearest = np.rint(steps := z / _STEP)
    low, high = nearest.min(initial=np.inf), nearest.max(initial=-np.inf)
    crowded = not np.ndim(shape) and 0 <= high - low < min(_POINTS_EACH * len(z), _MOST_POINTS)
    if not (crowded and _peak(high * _STEP, shape) < _HIGHEST_PEAK):
        yield from _cumulants(z, shape)[:3]
        return
    low, high = low // _SECTION * _SECTION, (high // _SECTION + 1) * _SECTION
    points, gap = (nearest - low).astype(np.intp), steps - nearest
    for table in _grid(float(shape), low, high):
        total, *rest = table.take(points, axis=1, mode="clip")[::-1]
        for coefficient in rest:  # Horner's rule
            total *= gap
            total += coefficient
        yield total
