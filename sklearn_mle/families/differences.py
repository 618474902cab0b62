"""Numerical derivatives of a per-row function of the parameters."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

from .._typing import Eta, Values

#: A step, in standard deviations of one row's estimate, that balances rounding and truncation.
STEP = 3e-4


def moved(eta: Eta, steps: dict[int, Values]) -> list[Values]:
    """Return ``eta`` with some parameters moved."""
    return [values + steps[i] if i in steps else values for i, values in enumerate(eta)]


def expand(
    function: Callable[[Eta], Values], eta: Eta, find_steps: Callable[[], list[Values]]
) -> Iterator[Any]:
    """Yield a function's value, gradient and curvature by central differences."""
    value = function(eta)
    yield value
    # Steps that are exact in floating point, however far the parameter is from zero.
    steps = [(values + step) - values for values, step in zip(eta, find_steps())]
    ups = [function(moved(eta, {i: step})) - value for i, step in enumerate(steps)]
    downs = [function(moved(eta, {i: -step})) - value for i, step in enumerate(steps)]
    yield [(up - down) / (2 * step) for up, down, step in zip(ups, downs, steps)]
    seconds = [up + down for up, down in zip(ups, downs)]
    curvature = {(i, i): -seconds[i] / step**2 for i, step in enumerate(steps)}
    for i, j in combinations(range(len(steps)), 2):
        both = sum(
            function(moved(eta, {i: sign * steps[i], j: sign * steps[j]})) - value
            for sign in (1, -1)
        )
        curvature[i, j] = (seconds[i] + seconds[j] - both) / (2 * steps[i] * steps[j])
    yield curvature
