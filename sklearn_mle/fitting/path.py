"""Solve a lasso at one strength, or choose the strength along a warm-started path.

As in glmnet, the penalty is set against the deviance, and not the log-likelihood. So a noise that
shrinks as slopes enter does not weaken it, and the path has no jumps. The choice is by an
approximation to leave-one-out cross-validation that needs no refits (Rad and Maleki, 2020).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..families import Family
from ..linalg.curvature import Inverse, plus_diagonal
from ..linalg.design import Design, shift
from .conditional import Conditional
from .lasso import Lasso, LassoModel
from .likelihood import Likelihood
from .newton import Penalty, Solution, newton
from .ridges import Ridge, precision
from .search import Search
from .stopping import Stop, Stopping

#: Each strength is this share of the last, for at most so many steps.
_FACTORS = 0.9 ** np.arange(120)
#: A lasso with a smaller share of the penalty goes on from where one with this share would.
_LEAST_SHARE = 0.01
#: The path ends so many steps after its best, or when the fit uses this share of the rows' df.
_PATIENCE, _MOST_DF = 15, 0.8
#: It ends too when those steps have gained less log-likelihood than this.
_LEAST_GAIN = 0.01
#: The criterion jumps as slopes enter, so it is averaged over so many steps on each side.
_NEIGHBOURS = 3
#: It is noisier with more slopes, so its least value flatters them. Each is charged this much more
#: (as by Kim and Gu, 2004), which simulation shows to match five-fold cross-validation.
_OPTIMISM = 0.1
#: Along the path, a step comes within this much deviance, with a kink rounded by so many stand-ins.
_PATH_TOLERANCE, _STAND_INS = 1e-3, 2
#: A strength that keeps any slope at zero, and the margin by which the path's first one does.
_OVERWHELMING, _ROUNDING = 1e50, 1e-9
#: Steps of least squares are solved so many at a time.
_STEPS_AT_ONCE = 15
#: A strength is solved for with the later parameters on so many stand-ins, and then with them held.
_COARSE_STAND_INS = 3
#: A move is a lasting swing if it undoes this share of the last. Steps are halved down to the other
#: share, by which time the swings are about a jump, where a slope enters.
_LASTING_SWING, _LEAST_STEP_SHARE = 0.5, 1e-3
#: Under a kinked family, no row's score for the noise counts for more than this. A Laplace row
#: reaches it six scales out, and up to a sixth of the rows may lie at any distance beyond.
_MOST_NOISE_SCORE = 5.0
#: A tail's shape, such as a t's degrees of freedom, stops here. Far beyond, the likelihood is so
#: flat that the shape could not return when the slopes bring out heavy tails.
_LARGEST_SHAPE = 1000.0
#: No row is taken to have more leverage than this.
_MOST_LEVERAGE = 0.99
_GIVEN_UP = Stop.NOT_FINITE, Stop.CALLBACK


class Step(NamedTuple):
    """The solution at one strength."""

    alpha: float
    coefficients: Array
    #: The first parameter's effective degrees of freedom.
    df: float
    #: An estimate of minus the held-out log-likelihood.
    loss: float = np.nan
    stop: Stop = Stop.CONVERGED


class _Selected(NamedTuple):
    """The first parameter's coefficients that are not zero, and a root of their covariance."""

    places: Array
    root: Array
    df: float


class _Round(NamedTuple):
    step: Step
    #: None if the solver has given up.
    selected: _Selected | None
    settled: bool


def with_walls(search: Search) -> Family:
    """Return the family with its ceilings, and a floor on the noise that a wild y cannot raise."""
    family, scales = search.coordinates.family, search.coordinates.scales
    return (scales.lowered() if family.location else scales).walled(family, search.ceilings)


def _tail_shapes(family: Family) -> list[int]:
    """Return the parameters that set the weight of the tails: the positive ones after the noise."""
    later = range(family.noise + 1, len(family.links))
    return [index for index in later if family.links[index] == "log"]


def _downweighted(likelihood: Likelihood, coefficients: Array) -> Likelihood:
    """Return the likelihood with weights that cap each row's score for the noise (Huber, 1964)."""
    family, predictor = likelihood.family, likelihood.predictor
    raw = likelihood.to_raw(coefficients)

    def downweight(block: Block) -> Block:
        score = family.derivatives(block.y, predictor.at(block.X, raw).eta, 1).score[family.noise]
        shares = _MOST_NOISE_SCORE / np.maximum(score, _MOST_NOISE_SCORE)
        return block._replace(weight=block.weighted(shares))

    return replace(likelihood, rows=likelihood.rows.map(downweight))


class Path:
    """Alternates between the first parameter's lasso and the later parameters."""

    def __init__(self, search: Search, unit: Lasso, ridges: list[Ridge], start: Array) -> None:
        """``unit`` is the penalty of strength 1, and ``ridges`` are those of all but its slopes."""
        self.search, self.unit, self.start = search, unit, start
        coordinates, size = search.coordinates, search.size
        self.family = with_walls(search)
        self.precision = precision(ridges, len(start)) + search.shape_precision()
        self.first, self.later = slice(0, size), slice(size, len(start))
        #: Whether one quadratic is the first parameter's likelihood all along the path.
        self.exact = coordinates.family.gaussian and len(start) == size + 1
        #: Otherwise a step costs passes over the rows, so every other one is skipped.
        self.stride = 1 if self.exact else 2
        tails = [coordinates.parts[index].start for index in _tail_shapes(self.family)]
        bounds = np.full(len(start), np.inf) * [[-1], [1]]
        bounds[1, tails] = np.log(_LARGEST_SHAPE)
        self.later_bounds = bounds[:, self.later] if tails else None
        #: Whether a row's pull on the slopes can stop growing with its error.
        self.robust = self.family.kinked or bool(tails)
        #: Median regression ignores how far out a wild y lies, but its noise does not. With that
        #: noise, no slope would seem to matter. So the slopes are selected under a resistant one.
        self.resistant = self.family.kinked and len(start) == size + 1

    def _dispersion(self, coefficients: Array) -> float:
        """Return the fitted dispersion, over the variance of y if the family has a location."""
        coordinates = self.search.coordinates
        if (sensitivity := (family := coordinates.family).sensitivity) is None:
            return 1.0
        reference = np.log(coordinates.scales.spread) if family.location else 0.0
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

    def _conditional(self, family: Family, coefficients: Array, part: slice) -> Conditional:
        likelihood = replace(self.search.coordinates.likelihood, family=family)
        return Conditional(likelihood, coefficients, part)

    def _selected(self, lasso: Lasso, first: Array, curvature: Array) -> _Selected:
        places = np.flatnonzero(lasso.selected(first))
        prior = (self.precision[self.first] + lasso.precision(first))[places]
        inverse = Inverse.of(plus_diagonal(curvature[places][:, places], prior))
        return _Selected(places, inverse.root, float(inverse.effective_df(prior).sum()))

    def _solve_first(
        self, family: Family, lasso: Lasso, start: Array, stopping: Stopping
    ) -> tuple[Array, Solution]:
        """Solve for the first parameter, and return all the coefficients too."""
        objective = self._conditional(family, start, self.first)
        penalty = Penalty(self.precision[self.first], lasso=lasso)
        point = objective.evaluate(start[self.first])
        solution = newton(objective, penalty, point, stopping, kinked=family.kinked)
        return objective.whole(solution.point.coefficients), solution

    def _solve_later(
        self, family: Family, df: float, start: Array, stopping: Stopping
    ) -> tuple[Array, Solution]:
        """Solve for the later parameters, allowing for the ``df`` that the first has used."""
        search, objective = self.search, self._conditional(family, start, self.later)
        if self.resistant:
            objective = replace(objective, likelihood=_downweighted(objective.likelihood, start))
        cost = search.on_noise(min(df, _MOST_DF * search.training.total))
        penalty = Penalty(self.precision[self.later], cost[self.later] * search.integrable)
        point = objective.evaluate(start[self.later])
        solution = newton(objective, penalty, point, stopping, self.later_bounds)
        return objective.whole(solution.point.coefficients), solution

    def _round(self, family: Family, alpha: float, start: Array, stopping: Stopping) -> _Round:
        """Solve for the first parameter, and then for the later ones."""
        lasso = self.lasso(alpha, start)
        coefficients, first = self._solve_first(family, lasso, start, stopping)
        if first.stop in _GIVEN_UP:
            return _Round(Step(alpha, coefficients, np.nan, np.inf, first.stop), None, True)
        selected = self._selected(lasso, first.point.coefficients, first.point.curvature)
        step = Step(alpha, coefficients, selected.df, stop=first.stop)
        if len(start) == self.search.size:
            return _Round(step, selected, True)
        coefficients, later = self._solve_later(family, selected.df, coefficients, stopping)
        step = step._replace(coefficients=coefficients)
        # The slopes' covariance follows the dispersion.
        root = selected.root * np.sqrt(self._dispersion(coefficients) / self._dispersion(start))
        return _Round(step, selected._replace(root=root), first.n_iter == later.n_iter == 1)

    def _alternate(self, family: Family, alpha: float, start: Array) -> Step:
        """Take rounds until neither the first parameter nor the later ones move.

        More noise weakens the penalty, which leaves less noise. So the rounds can swing back and
        forth, and each swing that fails to die down halves the later parameters' steps.
        """
        stopping, share, last_move = self.search.stopping, 1.0, np.zeros_like(start[self.later])
        for _ in range(stopping.max_iter):
            step, _, settled = self._round(family, alpha, start, stopping)
            move = (step.coefficients - start)[self.later]
            if move @ last_move < -_LASTING_SWING * (last_move @ last_move):
                share /= 2
            if settled or step.stop is Stop.ITERATIONS or share < _LEAST_STEP_SHARE:
                break
            start = np.append(step.coefficients[self.first], start[self.later] + share * move)
            last_move = move
        return step

    def solve(self, alpha: float, start: Array) -> Step:
        """Return the solution at one strength."""
        step, stopping = Step(alpha, start, np.nan), self.search.stopping
        stand_ins = self.family.smoothed() or [self.family]
        for family in stand_ins[:_COARSE_STAND_INS]:
            step = self._alternate(family, alpha, step.coefficients)
            if step.stop in _GIVEN_UP:
                return step
        lasso = self.lasso(alpha, step.coefficients)
        for family in stand_ins[_COARSE_STAND_INS:]:
            coefficients, first = self._solve_first(family, lasso, step.coefficients, stopping)
            step = step._replace(coefficients=coefficients, stop=first.stop)
            if step.stop in _GIVEN_UP:
                break
        return step

    def _left_out_loss(self, family: Family, coefficients: Array, selected: _Selected) -> float:
        """Return the loss with each row's first parameter one Newton step from leaving it out."""
        likelihood = self.search.coordinates.likelihood
        resistant, repeats = self.resistant, self.search.training.weighting == "frequency"
        raw = likelihood.to_raw(coefficients)
        root = likelihood.to_raw.matrix[:, selected.places] @ selected.root

        def loss(block: Block) -> float:
            rows = likelihood.predictor.at(block.X, raw)
            _, (score, *_), curvature = family.derivatives(block.y, rows.eta)
            variance = rows.variance(0, root) * (1.0 if repeats else block.weighted(1.0))
            leverage = np.clip(variance * curvature[0, 0], 0, _MOST_LEVERAGE)
            eta = [rows.eta[0] - variance * score / (1 - leverage), *rows.eta[1:]]
            value, scores, _ = family.derivatives(block.y, eta, int(resistant))
            if resistant:  # past the cap on its score, a row's loss stops growing with its distance
                value = value + np.maximum(scores[family.noise] - _MOST_NOISE_SCORE, 0)
            return -block.weighted(value).sum()

        return float(np.nan_to_num(likelihood.rows.sum(loss), nan=np.inf, posinf=np.inf))

    def null(self) -> Step:
        """Return the solution with no slopes, at the least strength that gives it."""
        coefficients = self.solve(_OVERWHELMING, self.start).coefficients
        family = self.family.stand_in()
        objective = self._conditional(family, coefficients, self.first)
        gradient = objective.evaluate(coefficients[self.first]).gradient
        alpha = self.lasso(1.0, coefficients).strongest(gradient)
        return Step(alpha * (1 + _ROUNDING), coefficients, np.nan)

    def _alphas(self, null: Step) -> Array:
        """Return the strengths. Those at which the ridge holds all slopes still are skipped."""
        share = self.search.coordinates.problem.l1_ratio
        return (
            null.alpha * np.append(1, _FACTORS[1:] * min(share / _LEAST_SHARE, 1))[:: self.stride]
        )

    def _by_newton(self, step: Step) -> Iterator[Step]:
        """Yield the steps, each after one round from the last."""
        stopping = replace(self.search.stopping, tol=_PATH_TOLERANCE)
        family = self.family.stand_in(_STAND_INS)
        for alpha in self._alphas(step):
            step, selected, _ = self._round(family, alpha, step.coefficients, stopping)
            if selected is not None:
                step = step._replace(loss=self._left_out_loss(family, step.coefficients, selected))
            yield step

    def _of_least_squares(self, null: Step) -> Iterator[Step]:
        """Yield the steps with no further pass, judged by generalised cross-validation."""
        total, at, (log_scale,) = self.search.training.total, *np.split(null.coefficients, [-1])
        family = self.search.coordinates.family
        point = self._conditional(family, null.coefficients, self.first).evaluate(at)
        lasso, ridge = self.lasso(1.0, null.coefficients), Penalty(self.precision[self.first])
        model, last = LassoModel(lasso, ridge.curvature(point), ridge.gradient(point), at), at
        for alphas in np.split(self._alphas(null), len(_FACTORS) // _STEPS_AT_ONCE):
            for alpha, first in zip(alphas, model.path(alphas, last)):
                move, df = first - at, float(lasso.selected(first).sum())
                if lasso.l2 or lasso.has_blocks or ridge.precision.any():
                    df = self._selected(lasso * alpha, first, point.curvature).df
                value = point.value + move @ (point.gradient + point.curvature @ move / 2)
                squares = max(2 * (value / total - log_scale), np.finfo(float).eps)
                fitted, left = (
                    log_scale + np.log(squares) / 2,
                    max(1 - df / total, 1 - _MOST_LEVERAGE),
                )
                coefficients = np.append(first, fitted - np.log(left) / 2)
                yield Step(alpha, coefficients, df, total * (fitted - np.log(left) + 0.5))
            last = first

    def follow(self) -> tuple[list[Step], Step]:
        """Return the steps, from no slopes until well past the best, and the best of them."""
        steps, null, patience = list[Step](), self.null(), _PATIENCE // self.stride
        if not null.alpha > 0:
            return [null], null
        for step in (self._of_least_squares if self.exact else self._by_newton)(null):
            if steps and not (
                step.loss < np.inf and step.df <= _MOST_DF * self.search.training.total
            ):
                break
            steps.append(step)
            losses = [each.loss for each in steps]
            if min(losses[-patience:]) > min(losses[:-patience], default=np.inf) - _LEAST_GAIN:
                break
        return steps, steps[self._best(steps)]

    def _best(self, steps: list[Step]) -> int:
        df, losses = np.array([(step.df, step.loss) for step in steps]).T
        losses = losses + _OPTIMISM * df / np.maximum(
            1 - df / self.search.training.total, 1 - _MOST_DF
        )
        neighbours = _NEIGHBOURS // self.stride
        window = np.hanning(2 * neighbours + 3)[1:-1]
        return int(np.argmin(np.convolve(np.pad(losses, neighbours, "edge"), window, "valid")))

    def pulls(self, step: Step) -> Array:
        """Return how hard the data pull on the slope of each column of X, over the penalty."""
        coordinates, family = self.search.coordinates, self.family.stand_in()
        raw, moments = coordinates.likelihood.to_raw(step.coefficients), coordinates.moments

        def sums(block: Block) -> Array:
            eta = coordinates.predictor.at(block.X, raw).eta
            score = block.weighted(family.derivatives(block.y, eta, 1).score[0])
            return Design(
                shift(block.X[:, : len(moments.origin)], moments.origin)
            ).transposed_times(score)

        level, *slopes = coordinates.rows.sum(sums)
        pulls = np.abs(slopes + level * moments.origin) / coordinates.column_units
        return np.nan_to_num(pulls, posinf=0) / self.lasso(step.alpha, step.coefficients).l1
