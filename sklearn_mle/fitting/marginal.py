"""The outer loop: choose the ridges' strengths by the marginal likelihood.

Each round proposes the strengths that are best for a quadratic model of the likelihood (performance
iteration; Gu, 1992), solves for the coefficients, and evaluates Laplace's approximation to the
marginal likelihood. A secant rule lengthens or shortens the moves. A round that makes the criterion
worse is taken back and tried with a shorter move. The proposals ignore how the information changes
with the strengths, so a loss is allowed, which halves in each round (Li and Fukushima, 2000).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..linalg.curvature import half_log_determinant, inverse_root, plus_diagonal
from .likelihood import Point
from .newton import Objective, Penalty, Solution, newton
from .ridges import Evidence, Ridge, precision
from .stopping import Stop, Stopping

#: The strengths have settled when a move would add less than this to the log marginal likelihood.
_TOLERANCE = 1e-5
#: Until then, the coefficients need only come within this share of a move's gain, or of 1.
_FORCING = 0.3
#: A move's length, as a multiple of the proposed one, changes by at most these factors in a round.
_MOST_SHRINKAGE, _MOST_GROWTH = 4.0, 2.0


class Maximum(NamedTuple):
    """The coefficients' mode, with the ridges and the penalty under which it was found."""

    solution: Solution
    ridges: Sequence[Ridge]
    penalty: Penalty


def criterion(objective: Objective, maximum: Maximum) -> tuple[float, Array]:
    """Return minus the log marginal likelihood, less constants, and the information behind it."""
    point, penalty = maximum.solution.point, maximum.penalty
    value, information = penalty.value(point), _information(objective, point)
    if point.adjustment is not None:  # its determinant is a part of the whole one, below
        value -= point.adjustment.value
    value += half_log_determinant(inverse_root(plus_diagonal(information, penalty.precision)))
    return value - np.log(penalty.precision[penalty.precision > 0]).sum() / 2, information


def _information(objective: Objective, point: Point) -> Array:
    if point.adjustment is None:
        return objective.information(point.coefficients)
    return point.adjustment.information


class _Proposal(NamedTuple):
    """A move of the automatic strengths, on a scale that ends where the slopes vanish."""

    evidence: list[Evidence]
    strengths: Array
    best: Array

    @classmethod
    def of(
        cls, ridges: Sequence[Ridge], point: Point, fixed: Penalty, information: Array
    ) -> "_Proposal":
        automatic, gradient = [r for r in ridges if r.automatic], fixed.gradient(point)
        information = plus_diagonal(information, fixed.precision)
        evidence = [Evidence.of(r, point.coefficients, gradient, information) for r in automatic]
        strengths = np.array([ridge.strength for ridge in automatic])
        return cls(evidence, strengths, np.array([each.best() for each in evidence]))

    @property
    def gain(self) -> float:
        pairs = np.array([self.strengths, self.best]).T
        return float(sum(abs(each.at(pair) @ (-1, 1)) for each, pair in zip(self.evidence, pairs)))

    def _positions(self) -> Array:
        return np.log1p(
            [each.size for each in self.evidence] / np.array([self.strengths, self.best])
        )

    def lengths(self, last: "_Proposal", last_lengths: Array) -> Array:
        """Return the lengths at which the secant through both proposals says that moves cease."""
        now, best = self._positions()
        before, best_before = last._replace(evidence=self.evidence)._positions()
        slope = ((best_before - before) - (best - now)) / (now - before)
        secant = 1 / np.maximum(np.where(now == before, 1.0, slope), np.finfo(float).tiny)
        return np.clip(secant, last_lengths / _MOST_SHRINKAGE, last_lengths * _MOST_GROWTH)

    def apply(self, ridges: Sequence[Ridge], lengths: Array) -> list[Ridge]:
        now, best = self._positions()
        strengths = (
            np.clip(each.size / np.expm1(max(position, 0.0)), *each.range)
            for each, position in zip(self.evidence, now + lengths * (best - now))
        )
        return [r._replace(strength=float(next(strengths))) if r.automatic else r for r in ridges]


def maximise_marginal(
    objective_under: Callable[[Array], Any],
    ridges: Sequence[Ridge],
    fixed: Penalty,
    point: Point,
    stopping: Stopping,
    bounds: Array | None = None,
) -> Maximum:
    """Choose the automatic strengths, from a point that was evaluated under the given ridges.

    ``objective_under`` takes the prior precisions, on which a restricted likelihood depends if its
    first parameter is penalised. ``fixed`` is the rest of the penalty.
    """
    size = len(point.coefficients)
    objective = objective_under(precision(ridges, size))
    moves_objective = point.adjustment is not None and any(
        ridge.automatic and ridge.part.start == 0 for ridge in ridges
    )

    def solve(ridges: Sequence[Ridge], start: Point, tol: float) -> Maximum:
        penalty, own = Penalty(precision(ridges, size) + fixed.precision, fixed.linear), objective
        if moves_objective:
            own = objective_under(penalty.precision)
            start = own.readjusted(start)
        solution = newton(own, penalty, start, replace(stopping, tol=tol), bounds)
        return Maximum(solution, ridges, penalty)

    if point.value == np.inf or not any(ridge.automatic for ridge in ridges):
        return solve(ridges, point, stopping.tol)
    proposal = _Proposal.of(ridges, point, fixed, _information(objective, point))
    lengths, least = np.ones(len(proposal.best)), np.inf
    for count in range(stopping.max_iter):
        gain = proposal.gain * min(lengths.max(), 1) if count else np.inf
        settled = gain <= max(_TOLERANCE, stopping.tol)
        tol = stopping.tol if settled else max(_FORCING * min(gain, 1), stopping.tol)
        trial = solve(proposal.apply(ridges, lengths), point, tol)
        solution = trial.solution
        if settled or not solution.converged:
            return trial
        value, information = criterion(objective, trial)
        if value <= least + 0.5 ** (count - 1):
            ridges, point, least, last = trial.ridges, solution.evaluated, value, proposal
            proposal = _Proposal.of(ridges, solution.point, fixed, information)
            lengths = proposal.lengths(last, lengths) if count else lengths
        else:
            lengths = lengths / _MOST_SHRINKAGE
    return trial._replace(solution=solution._replace(stop=Stop.ITERATIONS))
