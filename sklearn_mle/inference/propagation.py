"""Carry a standard normal uncertainty through a function.

The standard error is the delta method's. The interval's ends are the function's own extremes within
the critical distance, as in Hasofer and Lind's (1974) first-order method. So they keep to its range
and follow any monotonic transform of it. They are Wald's on a link scale, and Fieller's for a
ratio.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._typing import Array, Values

#: Takes a point of shape (dimensions, *batch), and returns values of shape (outputs, *batch).
#: The members of a batch are separate problems, which are solved side by side.
Function = Callable[[Array], Array]

#: The difference step, in standard errors.
_STEP = 0.01
#: The step for a function that moves only by jumps, as a quantile of counts does.
_LONG_STEP = 2.0
#: The points on each side of an estimate: usually, and where the function turns back.
_FEW_POINTS, _MANY_POINTS = 3, 48
#: An end is turned at most so many times, and not once the cosine of the turn is this near to 1.
_TURNS, _ALIGNED = 3, 0.9999
#: Past so many dimensions times outputs, ends stay in the direction that is steepest at the mode.
_MOST_AIMED = 5000
#: A fall of this many typical steps, on a path that was rising, is a pole.
_POLE = 10.0
#: A member of a batch has stayed as it was if it changed by under this share of the moved ones.
_UNMOVED = 1e-6


class Propagated(NamedTuple):
    """Arrays of shape (outputs, *batch)."""

    estimate: Array
    std_error: Array
    lower: Array
    upper: Array


def _slopes(function: Function, point: Array, step: float) -> Array:
    """Return central differences, of shape (dimensions, outputs, *batch)."""
    steps = step * np.eye(len(point)).reshape(*[len(point)] * 2, *[1] * (point.ndim - 1))
    return np.array([(function(point + s) - function(point - s)) / (2 * step) for s in steps])


def _unit(vectors: Array) -> Array:
    return np.nan_to_num(vectors / np.linalg.norm(vectors, axis=0))


def _aimed(function: Function, output: int, end: Array, sign: int) -> Array:
    """Turn an end, at the same distance, towards where one output is most extreme."""
    best, distance = sign * function(end)[output], np.linalg.norm(end, axis=0)
    for _ in range(_TURNS):
        turned = sign * distance * _unit(_slopes(function, end, _STEP)[:, output])
        if np.all(np.sum(_unit(turned) * _unit(end), axis=0) > _ALIGNED):
            break
        if not (better := (value := sign * function(turned)[output]) > best).any():
            break
        best, end = np.where(better, value, best), np.where(better, turned, end)
    return end


def _limits(function: Function, output: int, ends: list[Array], centre: Array) -> Array:
    """Return one output's extremes on the way to both ends; infinite past a pole or a NaN."""

    def path(count: int) -> Array:
        shares = np.arange(1, count + 1) / count
        down, up = ([function(share * end)[output] for share in shares] for end in ends)
        return np.array([*down[::-1], centre, *up])

    if (np.diff(values := path(_FEW_POINTS), axis=0) >= 0).all():
        return values[[0, -1]]
    rises = np.diff(values := path(_MANY_POINTS), axis=0)
    falls = rises < -_POLE * np.median(np.abs(rises), axis=0)
    has_pole = (falls[1:-1] & (rises[:-2] > 0) & (rises[2:] > 0)).any(axis=0)
    below, above = (np.isnan(side).any(axis=0) for side in np.array_split(values, 2))
    lower = np.where(has_pole | below, -np.inf, np.fmin.reduce(values))
    return np.array([lower, np.where(has_pole | above, np.inf, np.fmax.reduce(values))])


@np.errstate(all="ignore")
def variance(function: Function, shape: tuple[int, ...]) -> Values:
    """Return the variance of a function's outputs, by the delta method."""
    origin = np.zeros(shape)
    found = np.square(_slopes(function, origin, _STEP)).sum(axis=0)
    if np.all(found):
        return found
    return np.where(found == 0, np.square(_slopes(function, origin, _LONG_STEP)).sum(axis=0), found)


@np.errstate(all="ignore")
def propagate(function: Function, shape: tuple[int, ...], critical: Values) -> Propagated:
    """Return a function's value at zero, with its error and its interval.

    The outputs may share the ``critical`` distance, or each have their own.
    """
    origin = np.zeros(shape)
    centre = function(origin)
    critical = np.broadcast_to(critical, centre.shape)
    slopes = _slopes(function, origin, _STEP).reshape(len(origin), *centre.shape)
    error = np.linalg.norm(slopes, axis=0)
    if len(origin) and (error == 0).any():  # a quantile of counts moves only in whole steps
        slopes = np.where(error == 0, _slopes(function, origin, critical.max()), slopes)
    limits = []
    for output, direction in enumerate(_unit(slopes).swapaxes(0, 1)):
        ends = [-critical[output] * direction, critical[output] * direction]
        if len(origin) > 1 and len(origin) * len(centre) <= _MOST_AIMED:
            ends = [_aimed(function, output, end, sign) for end, sign in zip(ends, (-1, 1))]
        limits.append(_limits(function, output, ends, centre[output]))
    lower, upper = np.where(np.isnan(error + centre), np.nan, np.stack(limits, axis=1))
    in_steps = (error == 0) | (error > upper - lower)
    error = np.where(in_steps, (upper - lower) / (2 * critical), error)
    return Propagated(centre, error, lower, upper)


@np.errstate(all="ignore")
def is_separate(function: Function, shape: tuple[int, ...]) -> bool:
    """Return whether each member of a batch depends on its own point alone.

    Any two members differ in some bit of their positions. So for each bit, those on one side are
    moved, and those on the other must stay as they were.
    """
    moves, positions = np.random.default_rng(0).normal(size=shape), np.arange(shape[1])
    centre = function(0 * moves)
    for bit in range(shape[1].bit_length()):
        for side in (0, 1):
            moved = (positions >> bit) % 2 == side
            change = np.abs(np.nan_to_num(function(moves * moved) - centre))
            if change[:, ~moved].max(initial=0) > _UNMOVED * change[:, moved].max(initial=0):
                return False
    return True
