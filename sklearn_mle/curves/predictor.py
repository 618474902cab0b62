"""A user's function as a predictor, with numerical derivatives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._typing import Array, Matrix, Values
from ..families import differences
from ..families.links import LINKS
from .columns import named

#: Keeps a divisor from zero; and the relative rounding error of a value.
_TINY, _EPSILON = 1e-300, 2e-16
#: The first difference step, as a share of the coefficient: the cube root of the rounding error.
RELATIVE_STEP = 5e-6
#: The shortest and longest steps, in the same terms, and how many are tried.
_SHORTEST_STEP, _LONGEST_STEP, _MOST_TRIALS = 1e-15, 1e6, 8
#: What a step is multiplied by where the function is not finite, and at the least and most.
_RETREAT, _LEAST_FACTOR, _MOST_FACTOR = 1e-3, 1e-4, 1e6
#: The relative error that is sought in a derivative, and those of each kind that are tolerated.
_SOUGHT_ERROR, _MOST_ROUNDING, _MOST_TRUNCATION = 1e-10, 1e-9, 1e-8
#: Second differences lose more to rounding, so their steps are this many times longer.
_HESSIAN_STEP = 20
#: A step shrinks once truncation is so many times the rounding error. A curvature under so many
#: times that error is itself rounding.
_TRUNCATION_MARGIN, _CURVATURE_MARGIN = 100, 10


def read_only(X: Matrix) -> Array:
    """Return X in float64, safe from a function that writes to its argument."""
    X = np.asarray(X, dtype=np.float64).view()
    X.flags.writeable = False
    return X


def _by_row(outputs: dict[str, Any], X: Array) -> dict[str, Array]:
    """Return what the function gave for each family parameter, as one value per row."""
    for name, output in outputs.items():
        output = np.asarray(output, dtype=np.float64)
        if output.shape != (len(X),):
            if output.shape not in ((), (len(X), 1)):
                raise ValueError(
                    f"The model must return one value per row, of shape ({len(X)},), but "
                    f"{name!r} has shape {output.shape}. X is 2-D: its first column is X[:, 0]."
                )
            output = np.broadcast_to(output.ravel(), len(X))
        outputs[name] = output
    return outputs


def jacobian(
    function: Callable[[Array], Array], at: Array, value: Array, bounds: Array
) -> tuple[Array, Array]:
    """Return a vector function's derivatives, one row per coefficient, and their steps.

    Each step is fitted to the function and not to the coefficient's size, which may be zero or a
    Unix time: long enough to rise above rounding, and short enough that the function is straight.
    """
    result, steps = np.zeros((len(at), len(value))), RELATIVE_STEP * (np.abs(at) + (at == 0))
    rounding = _EPSILON * np.sqrt(value @ value)
    for index, (x, low, high) in enumerate(zip(at.tolist(), *bounds.tolist())):
        moved, step, longest = at.copy(), float(steps[index]), (high - low) / 4
        for _ in range(_MOST_TRIALS):
            step = (x + max(min(step, longest), _SHORTEST_STEP * abs(x))) - x
            side = int(x - step < low) - int(x + step > high)  # at a bound, look inwards only
            points = []
            for count in (side - 1, side, side + 1):
                moved[index] = x + count * step
                points.append(function(moved) if count else value)
            first = points[2] - points[0]
            second = 2 * (points[0] - points[1]) + first
            change, curvature = np.sqrt(first @ first), np.sqrt(second @ second)
            if not np.isfinite(change + curvature):
                step = longest = step * _RETREAT
                continue
            result[index] = (first - 2 * side * second if side else first) * (0.5 / step)
            steps[index], change = step, change + _TINY
            factor = _step_factor((rounding + _TINY) / change, curvature / change)
            if factor == 1 or (factor > 1 and step >= min(longest, _LONGEST_STEP * (abs(x) + 1))):
                break
            step *= factor
            longest = longest if factor > 1 else step
    return result, steps


def _step_factor(rounding: float, curvature: float) -> float:
    """Return what to multiply a difference step by (Nocedal and Wright, 2006, section 8.1).

    The derivative's relative error is ``rounding`` plus a truncation error of about
    ``curvature**2``. The first falls in proportion to the step and the second grows as its square,
    so their sum is least at the cube root of their ratio. The step changes only as far as needed.
    """
    truncation = curvature**2
    balanced = (rounding / (truncation + _TINY)) ** (1 / 3)
    if truncation > max(_MOST_TRUNCATION, _TRUNCATION_MARGIN * rounding):
        return max(_SOUGHT_ERROR**0.5 / curvature, balanced, _LEAST_FACTOR)
    if rounding > max(_MOST_ROUNDING, truncation):
        straight = curvature < _CURVATURE_MARGIN * rounding
        return min(rounding / _SOUGHT_ERROR, np.inf if straight else balanced, _MOST_FACTOR)
    return 1.0


@dataclass(frozen=True)
class CurvePredictor:
    """Raw coefficients are the function's arguments, then constants for what it omits."""

    function: Callable[..., Any]
    arguments: tuple[str, ...]
    #: The family's parameters and links, and the parameters that the function returns.
    parameters: tuple[str, ...]
    links: tuple[str, ...]
    returned: tuple[str, ...]
    #: The lower and upper bounds of the arguments.
    bounds: Array
    #: The names of X's columns, if it had any.
    columns: tuple[str, ...] = ()
    #: The function's arguments that are not fitted: by their places, and those that have none.
    fixed: tuple[tuple[int, float], ...] = ()
    keywords: tuple[tuple[str, float], ...] = ()
    #: The family's parameters that are not fitted, which count as returned.
    constants: tuple[tuple[str, float], ...] = ()

    @property
    def size(self) -> int:
        """The number of raw coefficients."""
        return len(self.arguments) + len(self.parameters) - len(self.returned)

    def outputs(self, X: Array, raw: Array) -> dict[str, Array]:
        """Return the function's own results."""
        values = list(raw[: len(self.arguments)])
        for place, value in self.fixed:
            values.insert(place, value)
        result = self.function(named(X, self.columns), *values, **dict(self.keywords))
        outputs = dict(result) if isinstance(result, Mapping) else {self.parameters[0]: result}
        return _by_row(outputs | dict(self.constants), X)

    def linked(self, X: Array, raw: Array) -> Array:
        """Return the function's results on the link scale, end to end."""
        outputs, parts = self.outputs(X, raw), []
        for name in self.returned:
            link, values = LINKS[self.links[self.parameters.index(name)]], outputs[name]
            if link.domain[0] == 0:  # a mean of exactly 0 or 1 is valid, but not its link
                values = np.where(values == 0, _TINY, values)
                values = np.where(values == link.domain[1], np.nextafter(1, 0), values)
            parts.append(link.apply(values))
        return np.concatenate(parts)

    def prepare(self, X: Matrix) -> Array:
        return read_only(X)

    def at(self, X: Matrix, raw: Array) -> "CurveBlock":
        return CurveBlock(self, read_only(X), raw)

    def in_user_units(self, raw: Array) -> Array:
        return raw

    def labels(self, parameters: tuple[str, ...], columns: list[str]) -> list[tuple[str, str]]:
        """Return the parameter and name of each raw coefficient."""
        owner = ", ".join(self.returned)
        constants = [(name, "intercept") for name in parameters if name not in self.returned]
        return [(owner, name) for name in self.arguments] + constants


class CurveBlock:
    """A curve at given coefficients."""

    def __init__(self, curve: CurvePredictor, X: Array, raw: Array) -> None:
        self.curve, self.X, self.raw, self.count = curve, X, raw, len(curve.arguments)
        self.value = curve.linked(X, raw)
        self.eta = self._by_parameter(self.value.reshape(-1, len(X)), raw[self.count :])

    def _by_parameter(self, returned: Any, constants: Any) -> list[Any]:
        returned, constants = iter(returned), iter(constants)
        names = self.curve.parameters
        return [next(returned if name in self.curve.returned else constants) for name in names]

    @cached_property
    def _differences(self) -> tuple[Array, Array]:
        function = partial(self.curve.linked, self.X)
        return jacobian(function, self.raw[: self.count], self.value, self.curve.bounds)

    @cached_property
    def jacobians(self) -> list[Array]:
        """For each parameter, its derivatives, of shape (coefficients, rows)."""
        size, rows = len(self.raw), len(self.X)
        returned = np.zeros((len(self.curve.returned), size, rows))
        derivatives = self._differences[0].reshape(self.count, -1, rows)
        returned[:, : self.count] = derivatives.swapaxes(0, 1)
        constants = [np.outer(unit, np.ones(rows)) for unit in np.eye(size)[self.count :]]
        return self._by_parameter(returned, constants)

    def gradient(self, scores: Sequence[Array]) -> Array:
        return np.sum([matrix @ score for matrix, score in zip(self.jacobians, scores)], axis=0)

    def curvature(self, weights: dict[tuple[int, int], Array], scores: list[Array] | None) -> Array:
        total = np.zeros((len(self.raw),) * 2)
        for (i, j), weight in weights.items():
            product = (self.jacobians[i] * weight) @ self.jacobians[j].T
            total += product if i == j else product + product.T
        if scores is not None:  # the curve's own second derivatives
            by_name = dict(zip(self.curve.parameters, scores))
            score = np.concatenate([by_name[name] for name in self.curve.returned])
            *_, hessian = differences.expand(
                lambda raw: score @ (self.curve.linked(self.X, np.array(raw)) - self.value),
                self.raw[: self.count],
                lambda: list(_HESSIAN_STEP * self._differences[1]),
            )
            for (i, j), entry in hessian.items():
                total[i, j] = total[j, i] = total[i, j] + (entry if np.isfinite(entry) else 0)
        return total

    def jacobian_times(self, index: int, directions: Array) -> Array:
        return self.jacobians[index].T @ directions

    def covariance(self, first: int, second: int, root: Array) -> Values:
        return np.vecdot(self.jacobian_times(first, root), self.jacobian_times(second, root))

    def variance(self, index: int, root: Array) -> Values:
        return np.square(root.T @ self.jacobians[index]).sum(axis=0)
