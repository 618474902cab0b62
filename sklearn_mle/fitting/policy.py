"""What the fit does about the likelihoods that are known to mislead it.

These are choices of the default method and of the search, and not facts about a distribution. So a
new family needs no entry, and a subclass has that of its base.
"""

import numpy as np

from .._typing import Limits
from ..families import (
    BoxCoxT,
    Family,
    GeneralizedExtremeValue,
    GeneralizedPareto,
    Hurdle,
    LogNormal,
    Normal,
    Ordinal,
    StudentT,
    Tweedie,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from ..families.soft_bounds import SoftBound

#: A row's scale is held below about this multiple of the largest y.
_HEADROOM = 5.0
#: Rows that are sure to be extra zeros may well have means above every y.
_ZERO_INFLATED_HEADROOM = 300.0
#: At this shape an extreme-value family's information is infinite, and at -1 so is its likelihood
#: (Smith, 1985).
_IRREGULAR_SHAPE = -0.5
#: Past this shape, the density of maxima is a spike at its lower end, which traps a search.
_SPIKED_SHAPE = 1.5
#: With a skew, a Box-Cox scale can run to infinity, where a power of y is half a t.
_WIDEST_BOX_COX = 5.0
#: Truncated counts tend to a log series as the dispersion grows, with a mean that runs to zero.
_MOST_TRUNCATED_DISPERSION = 20.0
#: Student's t has a variance from here on, even if its degrees of freedom are a little uncertain.
_FEWEST_DF = 2.5
#: From here on it is as good as normal.
_MOST_DF = 1e4
#: The usual range of a Box-Cox power.
_BOX_COX_POWERS = (-2.0, 3.0)
#: Below this power a Tweedie likelihood has several maxima, whose dispersions are in these ratios.
_LUMPY_POWER, _MODE_RATIOS = 1.1, (2, 3, 4, 5, 3 / 2, 4 / 3, 1 / 2)


def headroom(family: Family) -> float:
    """Return the multiple of the largest y below which the default method holds a row's scale."""
    is_inflated = isinstance(family.plain, ZeroInflatedPoisson | ZeroInflatedNegativeBinomial)
    return _ZERO_INFLATED_HEADROOM if is_inflated else _HEADROOM


def regular_ranges(family: Family) -> dict[str, Limits]:
    """Return the ranges, on the plain family's links, outside which its likelihood is irregular."""
    match family.plain:
        case GeneralizedExtremeValue():
            return {"shape": (_IRREGULAR_SHAPE, _SPIKED_SHAPE)}
        case GeneralizedPareto():
            return {"shape": (_IRREGULAR_SHAPE, np.inf)}
        case BoxCoxT():
            return {"scale": (-np.inf, np.log(_WIDEST_BOX_COX))}
        case Hurdle(kind="discrete", has_noise=True, family=counts):
            return {counts.parameters[counts.noise]: (-np.inf, np.log(_MOST_TRUNCATED_DISPERSION))}
        case Hurdle(family=positive):
            return regular_ranges(positive)
    return {}


def is_latent(family: Family) -> bool:
    """Return whether the location is that of an unseen variable, in units that the fit sets.

    Then the location and the other parameters grow together. So no adjustment may hold one while
    it moves the others, and the intercept of any scale is held at zero.
    """
    return isinstance(family.plain, Ordinal)


def _base(family: Family) -> Family:
    return family.plain.family if isinstance(family.plain, Hurdle) else family.plain


def is_least_squares(family: Family) -> bool:
    """Return whether the location is that of least squares on y or its log, less any zeros."""
    return isinstance(_base(family), Normal | LogNormal) and family.links == family.plain.links


def is_robust(family: Family) -> bool:
    """Return whether a y that is far enough from the rest has no pull on the location."""
    return isinstance(_base(family), StudentT | BoxCoxT)


def _as_bounds(family: Family, ranges: dict[str, Limits]) -> list[SoftBound]:
    return [
        SoftBound(index, side, limit)
        for index, name in enumerate(family.parameters)
        for side, limit in zip((-1, 1), ranges.get(name, ()))
        if abs(limit) < np.inf and family.links[index] == family.plain.links[index]
    ]


def shape_bounds(family: Family) -> list[SoftBound]:
    """Return the limits within which a family's likelihood is regular."""
    return _as_bounds(family, regular_ranges(family))


def tail_bounds(family: Family) -> list[SoftBound]:
    """Return limits on the tails' shape, for a location with very many coefficients.

    That could pass through most of the rows, and ever heavier tails would write off the rest. Or a
    high power could imitate a small scale, and so escape the Cox-Reid adjustment. And a
    quasi-Newton step could run along the flat of large df, to where the information underflows.
    """
    if not is_robust(family):
        return []
    return _as_bounds(
        family, {"df": (np.log(_FEWEST_DF), np.log(_MOST_DF)), "skew": _BOX_COX_POWERS}
    )


def mode_offsets(family: Family) -> tuple[float, ...]:
    """Return the shifts of the log noise by which one maximum may lie from another."""
    # Near power 1, y is close to a multiple of one amount, and so of any whole part of it too.
    plain = family.plain
    is_lumpy = isinstance(plain, Tweedie) and plain.power != "auto" and plain.power < _LUMPY_POWER
    return tuple(np.log(_MODE_RATIOS)) if is_lumpy else ()
