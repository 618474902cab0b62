"""Choose a lasso's alpha, along a path of falling values, each solved from the last solution.

Each step is judged by an approximation to leave-one-out cross-validation that needs no refits (Rad
and Maleki, 2020), or for least squares by generalised cross-validation.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..families import Family
from ..fitting.lasso import LassoModel
from ..fitting.leave_one_out import leave_out
from ..fitting.newton import Penalty
from .alternation import MOST_DF_SHARE, MOST_NOISE_SCORE, Alternation, Selected, Step

#: Each alpha is this share of the last, for at most so many steps.
_ALPHA_RATIO, _MOST_STEPS = 0.9, 120
#: Below this ``l1_ratio``, the path skips the alphas at which the ridge holds all slopes near 0.
_LEAST_L1_RATIO = 0.01
#: The path ends when so many steps have gained less log-likelihood than this.
_PATIENCE, _LEAST_GAIN = 15, 0.01
#: The criterion jumps as slopes enter, so it is averaged over so many steps on each side.
_NEIGHBOURS = 3
#: It is noisier with more slopes, so its least value flatters them. Each has this extra penalty
#: (as by Kim and Gu, 2004), which simulation shows to match five-fold cross-validation.
_OPTIMISM = 0.1
#: Along the path, each step is solved only to within this much deviance.
_PATH_TOLERANCE = 1e-3
#: An alpha that keeps every slope at zero, and the relative margin by which the path's first does.
_OVERWHELMING, _ROUNDING = 1e50, 1e-9
#: Steps of least squares are solved so many at a time.
_STEPS_AT_ONCE = 15


class Path:
    """The solutions at falling alphas, and the choice among them."""

    def __init__(self, solver: Alternation) -> None:
        self.solver, self.coordinates = solver, solver.search.coordinates
        self.training = solver.search.training
        #: Whether one quadratic is the location's likelihood all along the path.
        self.least_squares = self.coordinates.family.gaussian and solver.one_noise
        #: Otherwise a step costs passes over the rows, so every other one is skipped.
        self.stride = 1 if self.least_squares else 2

    def follow(self) -> tuple[list[Step], Step]:
        """Return the steps, from no slopes until well past the best, and the best of them."""
        null, patience = self._null(), _PATIENCE // self.stride
        if not null.alpha > 0:
            return [null], null
        steps: list[Step] = []
        for step in self._by_least_squares(null) if self.least_squares else self._by_newton(null):
            usable = step.loss < np.inf and step.df <= MOST_DF_SHARE * self.training.total
            if steps and not usable:
                break
            steps.append(step)
            losses = [each.loss for each in steps]
            earlier, recent = losses[:-patience], losses[-patience:]
            if min(recent) > min(earlier, default=np.inf) - _LEAST_GAIN:
                break
        return steps, steps[self._best(steps)]

    def _best(self, steps: list[Step]) -> int:
        """Return the place of the least loss, once that is penalised for optimism and smoothed."""
        df, losses = np.array([(step.df, step.loss) for step in steps]).T
        residual_share = np.maximum(1 - df / self.training.total, 1 - MOST_DF_SHARE)
        penalised = losses + _OPTIMISM * df / residual_share
        neighbours = _NEIGHBOURS // self.stride
        window = np.hanning(2 * neighbours + 3)[1:-1]  # without the zeros at its ends
        return int(np.argmin(np.convolve(np.pad(penalised, neighbours, "edge"), window, "valid")))

    def _null(self) -> Step:
        """Return the solution with no slopes, at the least alpha that gives it."""
        solver = self.solver
        coefficients = solver.solve(_OVERWHELMING, solver.start).coefficients
        objective = solver.conditional(solver.closest, coefficients, solver.location)
        gradient = objective.evaluate(coefficients[solver.location]).gradient
        alpha = solver.lasso(1.0, coefficients).strongest(gradient)
        return Step(alpha * (1 + _ROUNDING), coefficients, np.nan)

    def _alphas(self, null: Step) -> Array:
        """Return the alphas, which begin with that of the solution with no slopes."""
        factors = _ALPHA_RATIO ** np.arange(_MOST_STEPS)
        factors[1:] *= min(self.coordinates.problem.l1_ratio / _LEAST_L1_RATIO, 1)
        return null.alpha * factors[:: self.stride]

    def _by_newton(self, null: Step) -> Iterator[Step]:
        """Yield the steps, each after one round from the last."""
        solver, step = self.solver, null
        stopping = replace(solver.search.stopping, tol=_PATH_TOLERANCE)
        family = solver.rough
        for alpha in self._alphas(null):
            step, selected, _ = solver.take_round(family, alpha, step.coefficients, stopping)
            if selected is not None:
                step = step._replace(loss=self._left_out_loss(family, step.coefficients, selected))
            yield step

    def _left_out_loss(self, family: Family, coefficients: Array, selected: Selected) -> float:
        """Return the loss with each row's location one Newton step from leaving it out."""
        likelihood, resistant = self.coordinates.likelihood, self.solver.resistant
        # Of a row that stands for several records, only one is left out.
        repeats = self.training.weighting == "frequency"
        raw = likelihood.to_raw(coefficients)
        root = likelihood.to_raw.matrix[:, selected.places] @ selected.root

        def loss(block: Block) -> float:
            rows = likelihood.predictor.at(block.X, raw)
            _, (score, *_), curvature = family.derivatives(block.y, rows.eta)
            variance = rows.variance(0, root) * (1.0 if repeats else block.weighted(1.0))
            move = leave_out(variance * score, variance * curvature[0, 0]).move
            eta = [rows.eta[0] + move, *rows.eta[1:]]
            value, scores, _ = family.derivatives(block.y, eta, order=1 if resistant else 0)
            if resistant:  # past the cap on its score, a row's loss stops growing with its distance
                value = value + np.maximum(scores[family.noise] - MOST_NOISE_SCORE, 0)
            return -block.weighted(value).sum()

        return float(np.nan_to_num(likelihood.rows.sum(loss), nan=np.inf, posinf=np.inf))

    def _by_least_squares(self, null: Step) -> Iterator[Step]:
        """Yield the steps from the quadratic about the null solution, with no further pass."""
        solver, start = self.solver, null.coefficients[self.solver.location]
        objective = solver.conditional(self.coordinates.family, null.coefficients, solver.location)
        point = objective.evaluate(start)
        lasso = solver.lasso(1.0, null.coefficients)
        ridge = Penalty(solver.precision[solver.location])
        model = LassoModel(lasso, ridge.curvature(point), ridge.gradient(point), start)
        location = start
        for alphas in np.split(self._alphas(null), _MOST_STEPS // _STEPS_AT_ONCE):
            solutions = model.path(alphas, location)
            for alpha, location in zip(alphas, solutions):
                if lasso.l2 or lasso.has_blocks or ridge.precision.any():
                    df = solver.selected(lasso * alpha, location, point.curvature).df
                else:
                    df = float(lasso.selected(location).sum())
                move = location - start
                value = point.value + move @ (point.gradient + point.curvature @ move / 2)
                log_scale, loss = self._cross_validated(value, null.coefficients[-1], df)
                yield Step(alpha, np.append(location, log_scale), df, loss)

    def _cross_validated(self, value: float, log_scale: float, df: float) -> tuple[float, float]:
        """Return the unbiased log sigma, and the loss by generalised cross-validation.

        ``value`` is minus the normal log-likelihood at ``log_scale``, less its constant.
        """
        total = self.training.total
        mean_square = max(2 * (value / total - log_scale), np.finfo(float).eps)
        log_error = log_scale + np.log(mean_square) / 2
        log_residual_share = np.log(max(1 - df / total, 1 - MOST_DF_SHARE))
        return log_error - log_residual_share / 2, total * (log_error - log_residual_share + 1 / 2)
