"""Solve a lasso at one strength, or choose the strength along a warm-started path.

As in glmnet, the penalty is set against the deviance. So the noise does not change the slopes, each
strength has one solution, and the path has no jumps. The choice is by an approximation to
leave-one-out cross-validation that needs no refits (Rad and Maleki, 2020).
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
from .newton import Penalty, newton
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
#: No row is taken to have more leverage than this.
_MOST_LEVERAGE = 0.99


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


class Path:
    """Alternates between the first parameter's lasso and the later parameters."""

    def __init__(self, search: Search, unit: Lasso, ridges: list[Ridge], start: Array) -> None:
        """``unit`` is the penalty of strength 1, and ``ridges`` are those of all but its slopes."""
        self.search, self.unit, self.start = search, unit, start
        coordinates, size = search.coordinates, search.size
        self.family = coordinates.scales.walled(coordinates.family, search.ceilings)
        self.precision = precision(ridges, len(start)) + search.shape_precision()
        self.first, self.later = slice(0, size), slice(size, len(start))
        #: Whether one quadratic is the first parameter's likelihood all along the path.
        self.exact = coordinates.family.gaussian and len(start) == size + 1
        #: Otherwise a step costs passes over the rows, so every other one is skipped.
        self.stride = 1 if self.exact else 2

    def lasso(self, alpha: float, coefficients: Array) -> Lasso:
        """Return the penalty on the log-likelihood's scale: divided by the fitted dispersion."""
        coordinates = self.search.coordinates
        if (sensitivity := (family := coordinates.family).sensitivity) is None:
            return self.unit * alpha
        reference = np.log(coordinates.scales.spread) if family.location else 0.0
        noise = coefficients[coordinates.parts[family.noise].start]
        return self.unit * (alpha * np.exp(sensitivity * (noise - reference)))

    def _conditional(self, family: Family, coefficients: Array, part: slice) -> Conditional:
        likelihood = replace(self.search.coordinates.likelihood, family=family)
        return Conditional(likelihood, coefficients, part)

    def _selected(self, lasso: Lasso, first: Array, curvature: Array) -> _Selected:
        places = np.flatnonzero(lasso.selected(first))
        prior = (self.precision[self.first] + lasso.precision(first))[places]
        inverse = Inverse.of(plus_diagonal(curvature[places][:, places], prior))
        return _Selected(places, inverse.root, float(inverse.effective_df(prior).sum()))

    def _round(self, family: Family, alpha: float, start: Array, stopping: Stopping) -> _Round:
        """Solve for the first parameter, and then for the later ones."""
        search, lasso = self.search, self.lasso(alpha, start)
        objective = self._conditional(family, start, self.first)
        penalty = Penalty(self.precision[self.first], lasso=lasso)
        point = objective.evaluate(start[self.first])
        first = newton(objective, penalty, point, stopping, kinked=family.kinked)
        coefficients = objective.whole(first.point.coefficients)
        if first.stop in (Stop.NOT_FINITE, Stop.CALLBACK):
            return _Round(Step(alpha, coefficients, np.nan, np.inf, first.stop), None, True)
        selected = self._selected(lasso, first.point.coefficients, first.point.curvature)
        step = Step(alpha, coefficients, selected.df, stop=first.stop)
        if len(start) == search.size:
            return _Round(step, selected, True)
        objective = self._conditional(family, coefficients, self.later)
        cost = search.on_noise(min(selected.df, _MOST_DF * search.training.total))
        penalty = Penalty(self.precision[self.later], cost[self.later] * search.integrable)
        later = newton(objective, penalty, objective.evaluate(coefficients[self.later]), stopping)
        step = step._replace(coefficients=objective.whole(later.point.coefficients))
        # The slopes' covariance follows the dispersion, as their penalty does.
        root = selected.root * np.sqrt(lasso.l1 / self.lasso(alpha, step.coefficients).l1)
        return _Round(step, selected._replace(root=root), first.n_iter == later.n_iter == 1)

    def solve(self, alpha: float, start: Array) -> Step:
        """Return the solution at one strength."""
        step, stopping = Step(alpha, start, np.nan), self.search.stopping
        for family in self.family.smoothed() or [self.family]:
            for _ in range(stopping.max_iter):
                outcome = self._round(family, alpha, step.coefficients, stopping)
                step = outcome.step
                if outcome.settled:
                    break
            if step.stop in (Stop.NOT_FINITE, Stop.CALLBACK):
                break
        return step

    def _left_out_loss(self, family: Family, coefficients: Array, selected: _Selected) -> float:
        """Return the loss with each row's first parameter one Newton step from leaving it out."""
        likelihood = self.search.coordinates.likelihood
        repeats = self.search.training.weighting == "frequency"
        raw = likelihood.to_raw(coefficients)
        root = likelihood.to_raw.matrix[:, selected.places] @ selected.root

        def loss(block: Block) -> float:
            rows = likelihood.predictor.at(block.X, raw)
            _, (score, *_), curvature = family.derivatives(block.y, rows.eta)
            variance = rows.variance(0, root) * (1.0 if repeats else block.weighted(1.0))
            leverage = np.clip(variance * curvature[0, 0], 0, _MOST_LEVERAGE)
            eta = [rows.eta[0] - variance * score / (1 - leverage), *rows.eta[1:]]
            return -block.weighted(family.derivatives(block.y, eta, 0).value).sum()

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
