"""The outer loop: choose the ridges' smoothing parameters by the marginal likelihood.

Each round proposes the values that are best for a quadratic model of the likelihood (performance
iteration; Gu, 1992), solves for the coefficients, and evaluates Laplace's approximation to the
marginal likelihood. A secant rule lengthens or shortens the moves. A round that makes the criterion
worse is taken back and tried with a shorter move. The proposals ignore how the information changes
with the smoothing parameters, so a loss is allowed, which halves in each round (Li and Fukushima,
2000).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .._typing import Array
from ..linalg.curvature import Inverse, plus_diagonal
from ..stopping import Stop, Stopping
from .likelihood import Point
from .newton import Penalty, Region, Solution, newton
from .ridges import Evidence, Ridge, choose_smoothings, precision

#: Smoothing parameters have settled when a move gains less than this, times their number squared.
_TOLERANCE = 1e-5
#: Until then, the coefficients need only come within this share of a move's gain, or of 1.
_FORCING = 0.3
#: Smoothing parameters are rounded to one part in this, or each secant would magnify their noise.
_RESOLUTION = 2**14
#: A move that changes no smoothing parameter by more than this share is at that resolution.
_STILL = 4 / _RESOLUTION
#: A move's length, as a multiple of the proposed one, changes by at most these factors in a round.
_MOST_SHRINKAGE, _MOST_GROWTH = 4.0, 2.0
#: The loss that a round is allowed starts at 1, and is multiplied by this in each round.
_ALLOWANCE_DECAY = 0.5


class Maximum(NamedTuple):
    """The coefficients' mode, with the ridges and the penalty under which it was found."""

    solution: Solution
    ridges: Sequence[Ridge]
    penalty: Penalty

    @property
    def converged(self) -> bool:
        return self.solution.converged


class _Fitted(Protocol):
    """The end of a search under some ridges."""

    @property
    def ridges(self) -> Sequence[Ridge]: ...

    @property
    def converged(self) -> bool: ...


Trial = TypeVar("Trial", bound=_Fitted)


class Expansion(NamedTuple):
    """The normal posterior that each parameter has, alone, under a quadratic log-likelihood."""

    means: list[Array]
    inverses: list[Inverse]

    @classmethod
    def at(
        cls,
        objective: Any,
        penalty: Penalty,
        point: Point,
        parts: Sequence[slice],
        maximised: Array,
    ) -> "Expansion":
        inverses, start = [], 0
        if point.adjustment is None:
            information = objective.information_at(point)
        else:  # the adjustment has already inverted the location's information
            inverses, start = [point.adjustment.inverse], parts[0].stop
            information = point.adjustment.information[1]
        for part in parts[len(inverses) :]:
            own = slice(part.start - start, part.stop - start)
            inverses.append(
                Inverse.given(
                    plus_diagonal(information[own, own], penalty.precision[part]), maximised[part]
                )
            )
        gradient = penalty.gradient(point)
        means = [point.coefficients[p] - each @ gradient[p] for p, each in zip(parts, inverses)]
        return cls(means, inverses)


def _criterion(maximum: Maximum, expansion: Expansion) -> float:
    """Return minus the log marginal likelihood, less constants."""
    point, precision = maximum.solution.point, maximum.penalty.precision
    # A restricted likelihood's value already includes the location's log determinant.
    inverses = expansion.inverses[point.adjustment is not None :]
    value = maximum.penalty.value(point) + sum(each.half_log_determinant for each in inverses)
    return value - np.log(precision[precision > 0]).sum() / 2


class _Proposal(NamedTuple):
    """A move of the automatic smoothing parameters, on a scale that ends where slopes vanish."""

    evidence: Sequence[Evidence]
    smoothings: Array
    best: Array
    gain: float

    @classmethod
    def of(
        cls, ridges: Sequence[Ridge], expansion: Expansion, parts: Sequence[slice]
    ) -> "_Proposal":
        automatic, choices = [ridge for ridge in ridges if ridge.automatic], []
        for part, mean, inverse in zip(parts, *expansion):
            if own := [ridge for ridge in automatic if ridge.part == part]:
                choices += choose_smoothings(own, mean, inverse)
        evidence, best, gains = zip(*choices)
        return cls(
            evidence, np.array([ridge.smoothing for ridge in automatic]), np.array(best), sum(gains)
        )

    def _positions(self) -> Array:
        return np.log1p(
            [each.size for each in self.evidence] / np.array([self.smoothings, self.best])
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
        smoothings = (
            np.clip(each.size / np.expm1(max(position, 0.0)), *each.range)
            for each, position in zip(self.evidence, now + lengths * (best - now))
        )
        return [
            r._replace(smoothing=_rounded(next(smoothings))) if r.automatic else r for r in ridges
        ]


def _rounded(smoothing: float) -> float:
    fraction, exponent = math.frexp(smoothing)
    return math.ldexp(round(fraction * _RESOLUTION) / _RESOLUTION, exponent)


def maximise_marginal(
    objective_under: Callable[[Array], Any],
    ridges: Sequence[Ridge],
    fixed: Penalty,
    point: Point,
    parts: Sequence[slice],
    stopping: Stopping,
    bounds: Region = None,
    maximised: Array | None = None,
) -> Maximum:
    """Choose the automatic smoothing parameters, from a point evaluated under the given ridges.

    ``objective_under`` takes the prior precisions, on which a restricted likelihood depends if the
    location is penalised. ``fixed`` is the rest of the penalty. ``maximised`` marks any
    coefficients that are not integrated out.
    """
    size = len(point.coefficients)
    maximised = np.zeros(size, bool) if maximised is None else maximised
    objective = objective_under(precision(ridges, size))
    moves_objective = point.adjustment is not None and any(
        ridge.automatic and ridge.part.start == 0 for ridge in ridges
    )

    def penalty_under(ridges: Sequence[Ridge]) -> Penalty:
        return Penalty(precision(ridges, size) + fixed.precision, fixed.linear)

    def solve(ridges: Sequence[Ridge], last: Maximum, tol: float) -> Maximum:
        start = last.solution.evaluated
        penalty, own = penalty_under(ridges), objective
        if moves_objective:
            own = objective_under(penalty.precision)
            start = own.readjusted(start)
        solution = newton(own, penalty, start, replace(stopping, tol=tol), bounds)
        return Maximum(solution, ridges, penalty)

    penalty = penalty_under(ridges)
    start = Maximum(Solution.at(point, Stop.NOT_FINITE), ridges, penalty)
    if point.value == np.inf or not any(ridge.automatic for ridge in ridges):
        return solve(ridges, start, stopping.tol)
    expansion = Expansion.at(objective, penalty, point, parts, maximised)
    if not np.isfinite(np.concatenate(expansion.means)).all():
        return start

    def judge(trial: Maximum) -> tuple[Expansion, float]:
        expansion = Expansion.at(objective, trial.penalty, trial.solution.point, parts, maximised)
        return expansion, _criterion(trial, expansion)

    last, has_settled = choose_ridges(start, expansion, solve, judge, parts, stopping)
    if has_settled:
        return last
    return last._replace(solution=last.solution._replace(stop=Stop.ITERATIONS))


def choose_ridges(
    accepted: Trial,
    expansion: Expansion,
    solve: Callable[[Sequence[Ridge], Trial, float], Trial],
    judge: Callable[[Trial], tuple[Expansion, float]],
    parts: Sequence[slice],
    stopping: Stopping,
) -> tuple[Trial, bool]:
    """Return the last fit of the module's outer loop, and False if that ran out of rounds.

    ``solve`` goes on from a fit under other ridges, to a tolerance. ``judge`` gives a fit's
    expansion, and minus its log marginal likelihood.
    """
    proposal = _Proposal.of(accepted.ridges, expansion, parts)
    tolerance = max(_TOLERANCE * len(proposal.best) ** 2, stopping.tol)
    lengths, least = np.ones(len(proposal.best)), np.inf
    for count in range(stopping.max_iter):
        gain = proposal.gain * min(lengths.max(), 1) if count else np.inf
        moved = proposal.apply(accepted.ridges, lengths)
        # Proposals can flip between two peaks for ever, or press against the end of their range.
        still = all(
            math.isclose(new.smoothing, old.smoothing, rel_tol=_STILL)
            for new, old in zip(moved, accepted.ridges)
        )
        settled = gain <= tolerance or (still and count > 0)
        tol = stopping.tol if settled else max(_FORCING * min(gain, 1), stopping.tol)
        trial = solve(moved, accepted, tol)
        if settled or not trial.converged:
            return trial, True
        expansion, value = judge(trial)
        if value <= least + _ALLOWANCE_DECAY ** (count - 1):
            accepted, least, last = trial, value, proposal
            proposal = _Proposal.of(accepted.ridges, expansion, parts)
            lengths = proposal.lengths(last, lengths) if count else lengths
        else:
            lengths = lengths / _MOST_SHRINKAGE
    return trial, False
