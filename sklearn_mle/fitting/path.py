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
#: The path ends so many steps after its best, or when the fit uses this share of the rows' df.
_PATIENCE, _MOST_DF = 15, 0.8
#: It ends too when those steps have gained less log-likelihood than this.
_LEAST_GAIN = 0.01
#: The criterion jumps as slopes enter, so it is averaged over so many steps on each side.
_NEIGHBOURS = 3
#: It is noisier with more slopes, so its least value flatters them. Each is charged this much more
#: (as by Kim and Gu, 2004), which simulation shows to match five-fold cross-validation.
_OPTIMISM = 0.1
_PATH_TOLERANCE, _ROUNDING = 1e-3, 1e-9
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

    def lasso(self, alpha: float, coefficients: Array) -> Lasso:
        """Return the penalty on the log-likelihood's scale: divided by the fitted dispersion."""
        coordinates = self.search.coordinates
        if (sensitivity := (family := coordinates.family).sensitivity) is None:
            return self.unit * alpha
        reference = np.log(coordinates.scales.spread) if family.location else 0.0
        noise = coefficients[coordinates.parts[family.noise].start]
        return self.unit * (alpha * np.exp(sensitivity * (noise - reference)))

    def _conditional(self, family: Family, coefficients: Array, part: slice) -> Conditional:
        return Conditional(
            replace(self.search.coordinates.likelihood, family=family), coefficients, part
        )

    def _inverse(
        self, lasso: Lasso, first: Array, curvature: Array
    ) -> tuple[Inverse, Array, float]:
        """Return the selected coefficients' covariance, their places, and their df."""
        kept = np.flatnonzero(lasso.selected(first))
        prior = (self.precision[self.first] + lasso.precision(first))[kept]
        inverse = Inverse.of(plus_diagonal(curvature[kept][:, kept], prior))
        return inverse, kept, float(inverse.effective_df(prior).sum())

    def solve(self, alpha: float, start: Array, stopping: Stopping, judged: bool = False) -> Step:
        """Return the solution at one strength, with its loss if it is to be ``judged``."""
        coefficients, stand_ins = start, self.family.smoothed() or [self.family]
        for family in stand_ins[:3] if stopping.tol >= _PATH_TOLERANCE else stand_ins:
            for _ in range(stopping.max_iter):
                lasso, before = self.lasso(alpha, coefficients), coefficients
                objective = self._conditional(family, coefficients, self.first)
                penalty = Penalty(self.precision[self.first], lasso=lasso)
                point = objective.evaluate(coefficients[self.first])
                solution = newton(objective, penalty, point, stopping, kinked=family.kinked)
                coefficients, point = objective.whole(solution.point.coefficients), solution.point
                if solution.stop in (Stop.NOT_FINITE, Stop.CALLBACK):
                    return Step(alpha, coefficients, np.nan, np.inf, solution.stop)
                inverse, kept, df = self._inverse(lasso, point.coefficients, point.curvature)
                if len(start) == self.search.size:
                    break
                coefficients, settled = self._with_later(family, coefficients, df, stopping)
                if judged or (settled and solution.n_iter == 1) or coefficients is before:
                    break
        loss = (
            self._left_out_loss(family, coefficients, inverse, kept, lasso, alpha)
            if judged
            else np.nan
        )
        return Step(alpha, coefficients, df, loss, solution.stop)

    def _with_later(
        self, family: Family, coefficients: Array, df: float, stopping: Stopping
    ) -> tuple[Array, bool]:
        """Fit the later parameters, and say whether they had settled already."""
        search, objective = self.search, self._conditional(family, coefficients, self.later)
        linear = search.on_noise(min(df, _MOST_DF * search.training.total))[self.later]
        penalty = Penalty(self.precision[self.later], linear * search.integrable)
        solution = newton(
            objective, penalty, objective.evaluate(coefficients[self.later]), stopping
        )
        return objective.whole(solution.point.coefficients), solution.n_iter == 1

    def _left_out_loss(
        self,
        family: Family,
        coefficients: Array,
        inverse: Inverse,
        kept: Array,
        used: Lasso,
        alpha: float,
    ) -> float:
        """Return the loss with each row's first parameter one Newton step from leaving it out."""
        likelihood, repeats = (
            self.search.coordinates.likelihood,
            self.search.training.weighting == "frequency",
        )
        raw, root = (
            likelihood.to_raw(coefficients),
            likelihood.to_raw.matrix[:, kept] @ inverse.root,
        )
        # The inverse was taken before the noise last moved.
        root = root * np.sqrt(used.l1 / self.lasso(alpha, coefficients).l1)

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
        coefficients = self.solve(
            np.finfo(float).max ** 0.25, self.start, self.search.stopping
        ).coefficients
        family = (self.family.smoothed() or [self.family])[-1]
        point = self._conditional(family, coefficients, self.first).evaluate(
            coefficients[self.first]
        )
        alpha = self.lasso(1.0, coefficients).strongest(point.gradient)
        return Step(alpha * (1 + _ROUNDING), coefficients, np.nan)

    def _by_newton(self, step: Step) -> Iterator[Step]:
        stopping = replace(self.search.stopping, tol=_PATH_TOLERANCE)
        for alpha in step.alpha * _FACTORS:
            yield (step := self.solve(alpha, step.coefficients, stopping, judged=True))

    def _of_least_squares(self, null: Step) -> Iterator[Step]:
        """Yield the steps with no further pass, judged by generalised cross-validation."""
        total, at, (log_scale,) = self.search.training.total, *np.split(null.coefficients, [-1])
        family = self.search.coordinates.family
        point = self._conditional(family, null.coefficients, self.first).evaluate(at)
        lasso, ridge = self.lasso(1.0, null.coefficients), Penalty(self.precision[self.first])
        model, last = LassoModel(lasso, ridge.curvature(point), ridge.gradient(point), at), at
        for alphas in np.split(null.alpha * _FACTORS, len(_FACTORS) // _STEPS_AT_ONCE):
            for alpha, first in zip(alphas, model.path(alphas, last)):
                move, df = first - at, float(lasso.selected(first).sum())
                if lasso.l2 or lasso.has_blocks or ridge.precision.any():
                    df = self._inverse(lasso * alpha, first, point.curvature)[2]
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
        steps, null = list[Step](), self.null()
        if not null.alpha > 0:
            return [null], null
        for step in (self._of_least_squares if self.exact else self._by_newton)(null):
            if steps and not (
                step.loss < np.inf and step.df <= _MOST_DF * self.search.training.total
            ):
                break
            steps.append(step)
            losses = [each.loss for each in steps]
            if min(losses[-_PATIENCE:]) > min(losses[:-_PATIENCE], default=np.inf) - _LEAST_GAIN:
                break
        return steps, steps[self._best(steps)]

    def _best(self, steps: list[Step]) -> int:
        df, losses = np.array([(step.df, step.loss) for step in steps]).T
        losses = losses + _OPTIMISM * df / np.maximum(
            1 - df / self.search.training.total, 1 - _MOST_DF
        )
        window = np.hanning(2 * _NEIGHBOURS + 3)[1:-1]
        return int(np.argmin(np.convolve(np.pad(losses, _NEIGHBOURS, "edge"), window, "valid")))

    def pulls(self, step: Step) -> Array:
        """Return how hard the data pull on the slope of each column of X, over the penalty."""
        coordinates, family = self.search.coordinates, (self.family.smoothed() or [self.family])[-1]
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
