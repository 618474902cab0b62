"""Carry a standard normal uncertainty through a function.

The standard error is the delta method's. The interval's ends are the function's own extremes within
the critical distance, as in Hasofer and Lind's (1974) first-order method. So they keep to its range
and follow any monotonic transform of it. They are Wald's on a link scale, and Fieller's for a
ratio.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._typing import Array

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
#: A null value is sought to this accuracy in so many steps, or out to this multiple of an
#: interval's end. Where a function is level, the search goes on by this factor.
_ACCURACY, _MOST_SECANTS, _FAR, _GROWTH = 1e-4, 12, 10.0, 4.0
#: A member of a batch has stayed as it was if it changed by under this share of the moved ones.
_UNMOVED = 1e-6


class Propagated(NamedTuple):
    """Arrays of shape (outputs, *batch)."""

    estimate: Array
    std_error: Array
    lower: Array
    upper: Array
    #: The signed distance, in standard errors, at which the interval would reach a null value.
    statistic: Array
    df: Array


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


def _crossing(function: Function, output: int, end: Array, start: Array, null: float) -> Array:
    """Return the multiple of ``end`` at which one output first reaches ``null`` from ``start``.

    The secant method finds it, within a bracket once there is one.
    """
    near, far, point = np.zeros_like(start), np.full_like(start, np.inf), np.ones_like(start)
    last, at_last = near, np.ones_like(start)
    for _ in range(_MOST_SECANTS):
        left = (function(point * end)[output] - null) / (start - null)
        near, far = np.where(left > 0, point, near), np.where(left > 0, far, point)
        secant = point - left * (point - last) / (left - at_last)
        is_inside = (near <= secant) & (secant <= far) & np.isfinite(secant)
        following = np.where(is_inside, secant, np.minimum((near + far) / 2, _GROWTH * point))
        last, at_last, point = point, left, following
        if np.all((np.abs(left) < _ACCURACY) | (point > _FAR) | (start == null)):
            break
    return np.where(start == null, 0, point)


@np.errstate(all="ignore")
def slopes(function: Function, shape: tuple[int, ...]) -> Array:
    """Return a function's slopes at zero, of shape (dimensions, outputs, *batch)."""
    origin = np.zeros(shape)
    found = _slopes(function, origin, _STEP)
    if (moved := found.any(axis=0)).all():
        return found
    return np.where(moved, found, _slopes(function, origin, _LONG_STEP))


@np.errstate(all="ignore")
def propagate(
    function: Function,
    shape: tuple[int, ...],
    df_of: Callable[[Array], Array],
    critical_of: Callable[[Array], Array],
    null: float,
) -> Propagated:
    """Return a function's value at zero, with its error, its interval and its test of ``null``.

    The outputs' degrees of freedom follow from their errors, and their critical distances from
    those.
    """
    origin = np.zeros(shape)
    centre = function(origin)
    steepest = _slopes(function, origin, _STEP).reshape(len(origin), *centre.shape)
    error = np.linalg.norm(steepest, axis=0)
    if len(origin) and (error == 0).any():  # a quantile of counts moves only in whole steps
        steepest = np.where(error == 0, _slopes(function, origin, _LONG_STEP), steepest)
    critical = critical_of(df := df_of(np.linalg.norm(steepest, axis=0)))
    is_aimed = len(origin) > 1 and len(origin) * len(centre) <= _MOST_AIMED
    found = []
    for output, direction in enumerate(_unit(steepest).swapaxes(0, 1)):
        ends = [-critical[output] * direction, critical[output] * direction]
        if is_aimed:
            ends = [_aimed(function, output, end, sign) for end, sign in zip(ends, (-1, 1))]
        sign = np.sign(centre[output] - null)
        share = _crossing(function, output, np.where(sign > 0, *ends), centre[output], null)
        found.append([*_limits(function, output, ends, centre[output]), sign * share])
    lower, upper, shares = np.where(np.isnan(error + centre), np.nan, np.stack(found, axis=1))
    in_steps = (error == 0) | (error > upper - lower)
    error = np.where(in_steps, (upper - lower) / (2 * critical), error)
    return Propagated(centre, error, lower, upper, shares * critical, df)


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
