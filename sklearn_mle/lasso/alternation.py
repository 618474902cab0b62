"""Solve a lasso at one alpha, for the location and for the scale and shape parameters in turn.

As in glmnet, the penalty is set against the deviance, and not the log-likelihood. So a noise that
shrinks as slopes enter does not weaken it, and the solution moves smoothly with alpha.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..families import Family
from ..fitting.lasso import Lasso
from ..fitting.likelihood import Likelihood
from ..fitting.newton import COARSE, FINE, ROUGH, WHOLE, Penalty, Solution, approximations, newton
from ..fitting.ridges import Ridge, precision
from ..fitting.search import Search
from ..linalg.curvature import Inverse, plus_diagonal
from ..linalg.design import Design, shift
from ..stopping import Stop, Stopping
from .conditional import Conditional

#: The slopes may use at most this share of the rows' degrees of freedom.
MOST_DF_SHARE = 0.8
#: Under a kinked family, no row's score for the noise counts for more than this. A Laplace row
#: reaches it six scales out, and up to a sixth of the rows may lie at any distance beyond.
MOST_NOISE_SCORE = 5.0
#: The rounds oscillate if a move of the scale and shape undoes this share of the one before.
_OSCILLATION = 0.5
#: Steps that have been halved to this share are oscillating about a jump, where a slope enters.
_LEAST_STEP_SHARE = 1e-3
#: A tail's shape, such as a t's degrees of freedom, stops here. Far beyond, the likelihood is so
#: flat that the shape could not return when the slopes bring out heavy tails.
_LARGEST_SHAPE = 1000.0
#: A gain below this share of the loss is lost in rounding. A wild y can make that the tolerance.
_ROUNDING = 1e-13
#: After these, no further round is tried.
_GIVEN_UP = Stop.NOT_FINITE, Stop.CALLBACK


class Step(NamedTuple):
    """The solution at one alpha."""

    alpha: float
    coefficients: Array
    #: The location's effective degrees of freedom.
    df: float
    #: An estimate of minus the held-out log-likelihood.
    loss: float = np.nan
    stop: Stop = Stop.CONVERGED


class Selected(NamedTuple):
    """The location's coefficients that are not zero, and a root of their covariance."""

    places: Array
    root: Array
    df: float


class Round(NamedTuple):
    """The result of solving once for the location, and once for the scale and shape."""

    step: Step
    #: None if the solver has given up.
    selected: Selected | None
    #: Whether another round would change nothing.
    settled: bool


def with_soft_bounds(search: Search) -> Family:
    """Return the family with its ceilings, and a floor on the noise that a wild y cannot raise."""
    family, scales = search.coordinates.family, search.coordinates.scales
    return (scales.lowered() if family.location else scales).soft_bounded(family, search.ceilings)


def _tail_shapes(family: Family) -> list[int]:
    """Return the parameters that set the weight of the tails: the positive ones after the noise."""
    shapes = range(family.noise + 1, len(family.links))
    return [index for index in shapes if family.links[index] == "log"]


def _downweighted(likelihood: Likelihood, coefficients: Array) -> Likelihood:
    """Return the likelihood with weights that cap each row's score for the noise."""
    family, predictor = likelihood.family, likelihood.predictor
    raw = likelihood.to_raw(coefficients)

    def downweight(block: Block) -> Block:
        score = family.derivatives(block.y, predictor.at(block.X, raw).eta, 1).score[family.noise]
        shares = MOST_NOISE_SCORE / np.maximum(score, MOST_NOISE_SCORE)
        return block._replace(weight=block.weighted(shares))

    return replace(likelihood, rows=likelihood.rows.map(downweight))


class Alternation:
    """Alternates between the location's lasso and Newton's method on the scale and shape."""

    def __init__(self, search: Search, unit: Lasso, ridges: list[Ridge], start: Array) -> None:
        """``unit`` is the penalty at alpha = 1, and ``ridges`` penalise what it does not."""
        self.search, self.unit, self.start = search, unit, start
        coordinates, size = search.coordinates, search.size
        self.family = with_soft_bounds(search)
        #: Smooth forms of the family: one to follow a path on, and one to judge a solution by.
        self.rough, self.closest = (approximations(self.family, s)[-1] for s in (ROUGH, WHOLE))
        self.precision = precision(ridges, len(start)) + search.shape_precision()
        self.location, self.scale_shape = slice(0, size), slice(size, len(start))
        #: Whether a constant noise is the only scale or shape coefficient.
        self.one_noise = len(start) == size + 1
        tails = [coordinates.parts[index].start for index in _tail_shapes(self.family)]
        bounds = np.full(len(start), np.inf) * [[-1], [1]]
        bounds[1, tails] = np.log(_LARGEST_SHAPE)
        self.shape_bounds = bounds[:, self.scale_shape] if tails else None
        #: Whether a row's score for the slopes can stop growing with its error.
        self.robust = self.family.kinked or bool(tails)
        #: Median regression ignores how far out a wild y lies, but its noise does not. With that
        #: noise, no slope would seem to matter. So the slopes are selected under a resistant one.
        self.resistant = self.family.kinked and self.one_noise

    def _dispersion(self, coefficients: Array) -> float:
        """Return the fitted dispersion, over the variance of y if the family has a location."""
        coordinates = self.search.coordinates
        if (sensitivity := (family := coordinates.family).sensitivity) is None:
            return 1.0
        reference = np.log(coordinates.scales.deviation) if family.location else 0.0
        noise = coefficients[coordinates.parts[family.noise].start]
        return np.exp(-sensitivity * (noise - reference))

    def lasso(self, alpha: float, coefficients: Array) -> Lasso:
        """Return the penalty on the log-likelihood's scale.

        The penalty follows the noise as the score does. A squared error's score is divided by the
        dispersion. That of a robust family has a bound, which is divided only by the dispersion's
        root: under any higher power, a small noise would let the penalty overwhelm every slope.
        """
        power = 0.5 if self.robust else 1.0
        return self.unit * (alpha / self._dispersion(coefficients) ** power)

    def conditional(self, family: Family, coefficients: Array, part: slice) -> Conditional:
        """Return the likelihood of a part of the coefficients, with the rest held."""
        likelihood = replace(self.search.coordinates.likelihood, family=family)
        return Conditional(likelihood, coefficients, part)

    def selected(self, lasso: Lasso, location: Array, curvature: Array) -> Selected:
        """Describe the location's coefficients that are not zero."""
        places = np.flatnonzero(lasso.selected(location))
        prior = (self.precision[self.location] + lasso.precision(location))[places]
        inverse = Inverse.of(plus_diagonal(curvature[places][:, places], prior))
        return Selected(places, inverse.root, float(inverse.effective_df(prior).sum()))

    def _solve_location(
        self, family: Family, lasso: Lasso, start: Array, stopping: Stopping
    ) -> tuple[Array, Solution]:
        """Solve for the location, and return all the coefficients too."""
        objective = self.conditional(family, start, self.location)
        penalty = Penalty(self.precision[self.location], lasso=lasso)
        point = objective.evaluate(start[self.location])
        stopping = replace(stopping, tol=max(stopping.tol, _ROUNDING * abs(point.value)))
        solution = newton(objective, penalty, point, stopping, kinked=family.kinked)
        return objective.whole(solution.point.coefficients), solution

    def _solve_scale_shape(
        self, family: Family, df: float, start: Array, stopping: Stopping
    ) -> tuple[Array, Solution]:
        """Solve for the scale and shape, allowing for the ``df`` that the location has used."""
        search, objective = self.search, self.conditional(family, start, self.scale_shape)
        if self.resistant:
            objective = replace(objective, likelihood=_downweighted(objective.likelihood, start))
        cox_reid = search.on_noise(min(df, MOST_DF_SHARE * search.training.total))[self.scale_shape]
        penalty = Penalty(self.precision[self.scale_shape], cox_reid * search.integrable)
        point = objective.evaluate(start[self.scale_shape])
        solution = newton(objective, penalty, point, stopping, self.shape_bounds)
        return objective.whole(solution.point.coefficients), solution

    def take_round(self, family: Family, alpha: float, start: Array, stopping: Stopping) -> Round:
        """Solve for the location, and then for the scale and shape."""
        lasso = self.lasso(alpha, start)
        coefficients, location = self._solve_location(family, lasso, start, stopping)
        if location.stop in _GIVEN_UP:
            return Round(Step(alpha, coefficients, np.nan, np.inf, location.stop), None, True)
        selected = self.selected(lasso, location.point.coefficients, location.point.curvature)
        step = Step(alpha, coefficients, selected.df, stop=location.stop)
        if len(start) == self.search.size:
            return Round(step, selected, True)
        coefficients, others = self._solve_scale_shape(family, selected.df, coefficients, stopping)
        step = step._replace(coefficients=coefficients)
        # The slopes' covariance follows the dispersion.
        root = selected.root * np.sqrt(self._dispersion(coefficients) / self._dispersion(start))
        return Round(step, selected._replace(root=root), location.n_iter == others.n_iter == 1)

    def _alternate(self, family: Family, alpha: float, start: Array) -> Step:
        """Take rounds until neither the location nor the scale and shape parameters move.

        More noise weakens the penalty, which leaves less noise. So the rounds can oscillate, and
        each time that they do, the steps in the scale and shape are halved.
        """
        stopping = self.search.stopping
        share, last_move = 1.0, np.zeros_like(start[self.scale_shape])
        for _ in range(stopping.max_iter):
            step, _, settled = self.take_round(family, alpha, start, stopping)
            move = (step.coefficients - start)[self.scale_shape]
            if move @ last_move < -_OSCILLATION * (last_move @ last_move):
                share /= 2
            if settled or step.stop is Stop.ITERATIONS or share < _LEAST_STEP_SHARE:
                break
            damped = start[self.scale_shape] + share * move
            start = np.append(step.coefficients[self.location], damped)
            last_move = move
        return step

    def solve(self, alpha: float, start: Array) -> Step:
        """Return the solution at one alpha."""
        step, stopping = Step(alpha, start, np.nan), self.search.stopping
        for family in approximations(self.family, COARSE):
            step = self._alternate(family, alpha, step.coefficients)
            if step.stop in _GIVEN_UP:
                return step
        lasso = self.lasso(alpha, step.coefficients)
        for family in approximations(self.family, FINE):  # with the scale and shape held
            coefficients, solved = self._solve_location(family, lasso, step.coefficients, stopping)
            step = step._replace(coefficients=coefficients, stop=solved.stop)
            if step.stop in _GIVEN_UP:
                break
        return step

    def score_ratios(self, step: Step) -> Array:
        """Return the score of each column of X over the penalty. Past 1, its slope would enter."""
        coordinates, family = self.search.coordinates, self.closest
        raw, origin = coordinates.likelihood.to_raw(step.coefficients), coordinates.moments.origin

        def sums(block: Block) -> Array:
            eta = coordinates.predictor.at(block.X, raw).eta
            score = block.weighted(family.derivatives(block.y, eta, 1).score[0])
            return Design(shift(block.X[:, : len(origin)], origin)).transposed_times(score)

        of_intercept, *of_slopes = coordinates.rows.sum(sums)
        scores = np.abs(of_slopes + of_intercept * origin) / coordinates.column_units
        return np.nan_to_num(scores, posinf=0) / self.lasso(step.alpha, step.coefficients).l1
