"""The inner solver: Newton's method on all coefficients at once, under a fixed penalty.

Each step solves ``(curvature + damping * information) @ step = -gradient``. The undamped step is
tried first. Where the curvature is indefinite or the step disappoints, the damping grows, which
shortens the step and turns it towards Fisher scoring (Levenberg-Marquardt; Nocedal and Wright,
2006, chapter 4). Both matrices follow any change of units, so the path does too. The test of
convergence is the Newton decrement: the squared distance to the optimum, in standard errors.

A likelihood with a kink, or with an edge to a link's range, is minimised by continuation: through
the family's smooth approximations, each closer than the last. A caller only says how far to go.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from .._typing import Array, Values
from ..families import Family
from ..linalg.curvature import Curvature, plus_diagonal, solve
from ..stopping import Stop, Stopping
from .cone import Cone
from .lasso import Lasso, LassoModel
from .likelihood import Likelihood, Point

#: A step is accepted if it gains the first share of what it promised, and trusted past the second.
_SUFFICIENT_GAIN, _GOOD_GAIN = 0.05, 0.5
#: The damping after a rejected undamped step, and the least before it returns to zero.
_FIRST_DAMPING, _LEAST_DAMPING = 0.25, 0.0025
#: A rejected step multiplies the damping by the first, and a trusted one divides it by the second.
_DAMPING_GROWTH, _DAMPING_DECAY = 4.0, 8.0
#: Past this damping, a step that promises no more than rounding is no progress.
_MOST_DAMPING = 100.0
#: The most dampings that one iteration tries.
_MOST_TRIALS = 40
#: A curvature is semidefinite, and not indefinite, if so little damping makes it definite.
_SEMIDEFINITE = 1e-6
#: The relative rounding of a sum over rows, and the noise that numerical derivatives add to it.
_ROUNDING, _NOISE = 1e-14, 1e-6
#: A damped step that promises less than this share of the tolerance is along a flat direction.
_NEGLIGIBLE = 1e-3
#: Near a kink, a step is divided by this until it gains that share of what its slope promises.
_BACKTRACKING, _ARMIJO, _MOST_BACKTRACKS = 3.0, 0.25, 9
#: This share of its diagonal keeps the information definite.
_JITTER = 1e-8
#: Each of a family's smooth approximations is so many times closer to it than the last.
_CLOSER = 10.0
#: The stages of a continuation. `ROUGH` comes close enough to rank fits, and `COARSE` to choose a
#: penalty or a noise. `FINE` goes on from there to the end.
ROUGH, COARSE, FINE, WHOLE = slice(2), slice(3), slice(3, None), slice(None)
#: The quadratic model is trusted, untried, for a step of this much on a scale's or shape's link.
_LONGEST_UNTRIED = 1.0

#: Where the coefficients may be: between lower and upper bounds, in a cone, or anywhere.
Region: TypeAlias = Array | Cone | None


class Objective(Protocol):
    """What the solver minimises: minus a log-likelihood, plain or restricted."""

    def evaluate(self, coefficients: Array) -> Point:
        """Return the value, which is infinite where it is not defined, and two derivatives."""

    def information(self, coefficients: Array) -> Curvature:
        """Return a positive semidefinite approximation of the curvature."""


class Penalty(NamedTuple):
    """``precision @ coefficients**2 / 2 + linear @ coefficients``, added to the objective."""

    precision: Array
    linear: Values = 0.0
    #: A part that is not smooth, and so is in neither `gradient` nor `curvature`.
    lasso: Lasso | None = None

    def change(self, coefficients: Array, step: Array) -> float:
        """Return how much a step adds to the penalty."""
        smooth = float(step @ (self.precision * (coefficients + step / 2) + self.linear))
        return smooth + self.lasso_change(coefficients, step)

    def lasso_change(self, coefficients: Array, step: Array) -> float:
        """Return the part of `change` that is not smooth."""
        if self.lasso is None:
            return 0.0
        return self.lasso.value(coefficients + step) - self.lasso.value(coefficients)

    def value(self, point: Point) -> float:
        """Return the penalised objective."""
        return point.value + self.change(0 * point.coefficients, point.coefficients)

    def gradient(self, point: Point) -> Array:
        """Return the penalised objective's gradient."""
        return point.gradient + self.precision * point.coefficients + self.linear

    def curvature(self, point: Point) -> Curvature:
        """Return the penalised objective's curvature."""
        return plus_diagonal(point.curvature, self.precision)


class Solution(NamedTuple):
    """Where the solver stopped, and why."""

    #: The optimum, if it was reached: a last, tiny step beyond the last point that was evaluated.
    point: Point
    evaluated: Point
    #: The last step. One that is long though it gains nothing is heading for infinity.
    step: Array
    stop: Stop
    n_iter: int

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    def as_start(self, size: int) -> Array:
        """Return where a loose solve ended, less its last step if that is long in a scale or shape.

        ``size`` counts the location's coefficients. The last step was never evaluated, and along a
        shape that is nearly flat it can be absurd.
        """
        last = (self.point.coefficients - self.evaluated.coefficients)[size:]
        is_short = np.abs(last).max(initial=0) < _LONGEST_UNTRIED
        return (self.point if is_short else self.evaluated).coefficients

    @classmethod
    def at(cls, point: Point, stop: Stop) -> "Solution":
        """Return the result of taking no step."""
        return cls(point, point, np.zeros_like(point.coefficients), stop, 1)


def newton(
    objective: Objective,
    penalty: Penalty,
    point: Point,
    stopping: Stopping,
    bounds: Region = None,
    kinked: bool = False,
) -> Solution:
    """Minimise the penalised objective from an evaluated point, within the bounds that it obeys.

    Near a kink, steps would circle if they were allowed to lose even as much as the tolerance.
    """
    if point.value == np.inf:
        return Solution.at(point, Stop.NOT_FINITE)
    damping, step = 0.0, np.zeros_like(point.coefficients)
    for iteration in range(1, stopping.max_iter + 1):
        model = _QuadraticModel(objective, penalty, point, bounds)
        full = last = model.step(0.0)
        if full is None and model.step(_SEMIDEFINITE) is not None:
            last = model.step(1.0)  # with no curvature, the information measures the gradient
        if last is not None and model.decrement(last) <= stopping.tol and model.unclipped:
            stopping.progress()
            step = step if full is None else full
            return Solution(_extrapolate(point, last), point, step, Stop.CONVERGED, iteration)

        for _ in range(_MOST_TRIALS):
            proposal = model.step(damping) if damping else full
            if kinked and proposal is not None:
                proposal = _shortened(objective, model, point, proposal)
            if proposal is not None and (promised := model.gain(proposal)) > 0:
                if damping > _MOST_DAMPING and promised < _ROUNDING * abs(point.value):
                    return Solution(point, point, step, Stop.NO_PROGRESS, iteration)
                trial = objective.evaluate(point.coefficients + proposal)
                gained = _gain(penalty, point, trial, proposal, promised < _NOISE and not kinked)
                if gained > _SUFFICIENT_GAIN * promised:
                    break
            damping = max(_DAMPING_GROWTH * damping, _FIRST_DAMPING)
        else:
            return Solution(point, point, step, Stop.NO_PROGRESS, iteration)
        if promised < _NEGLIGIBLE * stopping.tol and damping <= 1:
            stopping.progress()
            return Solution(trial, trial, step, Stop.CONVERGED, iteration)
        if gained > _GOOD_GAIN * promised:
            damping = damping / _DAMPING_DECAY if damping > _DAMPING_DECAY * _LEAST_DAMPING else 0.0
        point, step = trial, proposal
        if stopping.progress():
            return Solution(point, point, step, Stop.CALLBACK, iteration)
    return Solution(point, point, step, Stop.ITERATIONS, stopping.max_iter)


def _shortened(objective: Any, model: "_QuadraticModel", point: Point, step: Array) -> Array:
    """Backtrack until Armijo's condition holds, since near a kink most steps overshoot.

    Values alone cost a fraction of what a rejected step's curvature would.
    """
    for _ in range(_MOST_BACKTRACKS):
        value = objective.evaluate(point.coefficients + step, order=0).value
        sufficient = point.value + _ARMIJO * model.slope(step)
        if value + model.penalty.change(model.at, step) <= sufficient:
            break
        step = step / _BACKTRACKING
    return step


def _gain(penalty: Penalty, point: Point, trial: Point, step: Array, tiny: bool) -> float:
    """Return how much a step lowers the penalised objective, allowing for rounding."""
    if trial.value == np.inf or not np.isfinite(trial.gradient).all():
        return -np.inf
    gained = point.value - trial.value - penalty.change(point.coefficients, step)
    if tiny and gained > -_NOISE:
        # The values may be noise, so the trapezoid rule on the gradients may speak for the step too
        # (Hager and Zhang, 2005).
        slope = step @ (penalty.gradient(point) + penalty.gradient(trial)) / 2
        gained = max(gained, -slope - penalty.lasso_change(point.coefficients, step))
    return gained + _ROUNDING * abs(point.value)


def _extrapolate(point: Point, step: Array) -> Point:
    """Take a last, tiny step without another pass over the data."""
    change = point.curvature @ step
    return point._replace(
        coefficients=point.coefficients + step,
        value=point.value + step @ (point.gradient + change / 2),
        gradient=point.gradient + change,
    )


class _QuadraticModel:
    """The penalised objective near one point."""

    def __init__(
        self, objective: Objective, penalty: Penalty, point: Point, bounds: Region
    ) -> None:
        self.objective, self.at, self.bounds = objective, point.coefficients, bounds
        self.gradient, self.curvature = penalty.gradient(point), penalty.curvature(point)
        self.penalty = penalty
        self.metric: Curvature = None
        self.unclipped = True

    def slope(self, step: Array) -> float:
        return float(step @ self.gradient) + self.penalty.lasso_change(self.at, step)

    def decrement(self, step: Array) -> float:
        if isinstance(self.bounds, Cone):  # the gradient does not vanish across an active face
            return abs(float(step @ (self.curvature @ step)))
        return abs(self.slope(step))

    def gain(self, step: Array) -> float:
        return -self.slope(step) - float(step @ (self.curvature @ step)) / 2

    def step(self, damping: float) -> Array | None:
        matrix = self.curvature
        if damping:
            if self.metric is None:
                information = self.objective.information(self.at)
                jitter = _JITTER * information.diagonal() + np.finfo(float).tiny
                self.metric = plus_diagonal(information, jitter)
            matrix = matrix + self.metric * damping
        if (lasso := self.penalty.lasso) is not None:
            minimum = next(LassoModel(lasso, matrix, self.gradient, self.at).path(np.ones(1)))
            return minimum - self.at
        if self.bounds is None:
            return solve(matrix, -self.gradient)
        if isinstance(self.bounds, Cone):
            return self.bounds.step(matrix, self.gradient, self.at)
        # Coefficients that press against a bound stay there, and the rest are solved for
        # (projected Newton; Bertsekas, 1982).
        low, high = self.bounds - self.at
        free = ~((low >= 0) & (self.gradient >= 0) | (high <= 0) & (self.gradient <= 0))
        if (solution := solve(matrix[free][:, free], -self.gradient[free])) is None:
            return None
        step = np.zeros_like(self.at)
        step[free] = solution
        self.unclipped = bool(((low <= step) & (step <= high)).all())
        return np.clip(step, low, high)


def _within(bounds: Region, coefficients: Array) -> Array:
    if isinstance(bounds, Cone):
        return bounds.inside(coefficients)
    return coefficients if bounds is None else np.clip(coefficients, *bounds)


def is_smooth(family: Family) -> bool:
    """Return whether a family needs no continuation, so that gradients alone can climb it."""
    return not family.smoothed()


def approximations(family: Family, stages: slice = WHOLE) -> list[Family]:
    """Return the smooth families of those stages. A smooth family is its own first and only one."""
    return (family.smoothed() or [family])[stages]


def minimise(
    likelihood: Likelihood,
    penalty: Penalty,
    start: Array,
    stopping: Stopping,
    bounds: Region = None,
    stages: slice = WHOLE,
) -> Solution:
    """Run `newton` on a likelihood's `approximations` in turn. The value is the likelihood's own.

    Their optima approach the true one in a straight line, each ten times closer than the last,
    which predicts the next (path following; Nocedal and Wright, 2006, section 19.6).
    """
    family, n_iter, path = likelihood.family, 0, [start]
    for smooth in approximations(family, stages) or [family]:
        stage, guess = replace(likelihood, family=smooth), path[-1]
        if len(path) > 2:
            guess = _within(bounds, guess + (guess - path[-2]) / _CLOSER)
        if (point := stage.evaluate(guess)).value == np.inf and len(path) > 2:
            point = stage.evaluate(path[-1])
        solution = newton(stage, penalty, point, stopping, bounds, family.kinked)
        if family.edged:  # even a tiny step might cross the edge
            solution = solution._replace(point=solution.evaluated)
        n_iter += solution.n_iter
        path.append(solution.point.coefficients)
        if solution.stop in (Stop.NOT_FINITE, Stop.CALLBACK):
            break
    if smooth is not family and solution.point.value < np.inf:
        value = likelihood.evaluate(path[-1], order=0).value
        solution = solution._replace(point=solution.point._replace(value=value))
    return solution._replace(n_iter=n_iter)
