"""Newton's method on all coefficients at once.

A full step is tried first. Where the curvature is indefinite or the step disappoints, a multiple of
the Fisher information is added, which shortens the step and turns it towards Fisher scoring. Both
matrices follow any change of units, so the path does too. The test of convergence is the Newton
decrement: the squared distance to the optimum, in standard errors.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Values
from ..linalg.curvature import plus_diagonal, solve
from .likelihood import Likelihood, Point
from .stopping import Stopping


class Prior(NamedTuple):
    """Terms added to the negative log-likelihood: a ridge, and a linear tilt."""

    precision: Array
    tilt: Values = 0.0
    #: How the tilt would change with the coefficients, if that is known.
    bend: Any = None

    def change(self, coefficients: Array, step: Array) -> float:
        return float(step @ (self.precision * (coefficients + step / 2) + self.tilt))

    def gradient(self, point: Point) -> Array:
        return point.gradient + self.precision * point.coefficients + self.tilt

    def curvature(self, curvature: Any) -> Any:
        return plus_diagonal(
            curvature if self.bend is None else curvature + self.bend, self.precision
        )


class Result(NamedTuple):
    """Where a solver stopped."""

    point: Point
    prior: Prior
    #: The last step. One that is long though it gains nothing is heading for infinity.
    step: Array
    converged: bool
    n_iter: int


def minimise(
    likelihood: Likelihood,
    start: Array,
    prior: Prior | Callable[[Point], Prior],
    stopping: Stopping,
    bounds: tuple[Array, Array] | None = None,
) -> Result:
    """Run `newton`; for a density with a kink, on each of its ever closer stand-ins in turn."""
    n_iter, reached = 0, []
    for family in likelihood.family.smoothed() or [likelihood.family]:
        stage = replace(likelihood, family=family)
        point = stage.evaluate(start)
        if point.value == np.inf:
            return Result(point, Prior(0 * start), 0 * start, False, max(n_iter, 1))
        result = newton(stage, point, prior, stopping, bounds)
        start, n_iter = result.point.coefficients, n_iter + result.n_iter
        reached.append(start)
        if len(reached) == 3:  # what is left to move is too little to change the prior
            prior = result.prior._replace(bend=None)
        if len(reached) > 1:  # the optimum moves in proportion to the rounding, which falls tenfold
            start = np.clip(start + (start - reached[-2]) / 10, *bounds or (None, np.inf))
    return result._replace(n_iter=n_iter)


def newton(
    likelihood: Likelihood,
    point: Point,
    prior: Prior | Callable[[Point], Prior],
    stopping: Stopping,
    bounds: tuple[Array, Array] | None = None,
) -> Result:
    """Minimise from ``point``. A callable prior is chosen afresh at each iteration."""
    damping, step = 0.0, np.zeros_like(point.coefficients)
    # Noise in the value must not block a good step, but near a kink slack lets steps circle.
    slack = 0.0 if likelihood.family.smoothed() else stopping.tol
    for iteration in range(1, stopping.max_iter + 1):
        current = prior if isinstance(prior, Prior) else prior(point)
        model = _QuadraticModel(likelihood, point, current, bounds)
        full = model.step(0.0)
        # Where some direction has no curvature, the gradient decides, in the information's units.
        last = model.step(1.0) if full is None and model.step(1e-6) is not None else full
        if last is not None and abs(model.gradient @ last) <= stopping.tol and model.unclipped:
            stopping.progress()
            step = step if full is None else full
            return Result(_extrapolate(point, last), current, step, True, iteration)

        for _ in range(40):
            proposal = full if damping == 0 else model.step(damping)
            if proposal is not None and (promised := model.gain(proposal)) > 0:
                trial = likelihood.evaluate(point.coefficients + proposal)
                gained = point.value - trial.value - current.change(point.coefficients, proposal)
                rounding = 1e-14 * abs(point.value) + slack
                if gained > 0.05 * promised - rounding and np.isfinite(trial.gradient).all():
                    break
            damping = max(4 * damping, 0.25)
        else:
            return Result(point, current, step, False, iteration)
        if promised < 1e-3 * stopping.tol and damping <= 1:  # the curvature is all but singular
            return Result(trial, current, step, True, iteration)
        if gained > 0.5 * promised - rounding:
            damping = damping / 8 if damping > 0.02 else 0.0
        point, step = trial, proposal
        if stopping.progress():
            break
    return Result(point, current, step, False, iteration)


def _extrapolate(point: Point, step: Array) -> Point:
    """Take a last, tiny step without another pass over the data."""
    bend = point.curvature @ step
    return point._replace(
        coefficients=point.coefficients + step,
        value=point.value + step @ (point.gradient + bend / 2),
        gradient=point.gradient + bend,
    )


class _QuadraticModel:
    """The objective near one point."""

    def __init__(
        self, likelihood: Likelihood, point: Point, prior: Prior, bounds: tuple[Array, Array] | None
    ) -> None:
        self.likelihood, self.at, self.bounds = likelihood, point.coefficients, bounds
        self.gradient, self.curvature = prior.gradient(point), prior.curvature(point.curvature)
        self.metric: Any = None
        self.unclipped = True

    def gain(self, step: Array) -> float:
        return -float(step @ (self.gradient + self.curvature @ step / 2))

    def step(self, damping: float) -> Array | None:
        matrix = self.curvature
        if damping:
            if self.metric is None:
                information = self.likelihood.information(self.at)
                self.metric = plus_diagonal(information, 1e-8 * information.diagonal() + 1e-300)
            matrix = matrix + self.metric * damping
        if self.bounds is None:
            return solve(matrix, -self.gradient)
        # Coefficients that press against a bound stay there; the rest are solved for.
        low, high = (bound - self.at for bound in self.bounds)
        free = ~((low >= 0) & (self.gradient >= 0) | (high <= 0) & (self.gradient <= 0))
        if (solution := solve(matrix[free][:, free], -self.gradient[free])) is None:
            return None
        step = np.zeros_like(self.at)
        step[free] = solution
        self.unclipped = bool(((low <= step) & (step <= high)).all())
        return np.clip(step, low, high)
