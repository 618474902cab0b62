"""Finish an automatic model in two steps, so that its noise cannot pull its mean away.

A joint likelihood weighs each row by 1 / sigma², and so follows the quiet rows. That is efficient
only if the mean's form is right, which is never quite so for terms that were guessed. An error in
the mean adds to a row's CRPS in proportion to 1 / sigma, so those weights are used (Seitzer et al.,
2022). The noise is then fitted around that mean (Carroll and Ruppert, 1988).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._typing import Array, Values
from ..data.rows import Block
from ..fitting.cone import Cone
from ..fitting.newton import Solution, minimise
from ..fitting.scoring import Estimate, Scoring
from ..fitting.search import Found
from ..linalg.curvature import Inverse, plus_diagonal
from ..stopping import Stop
from .protected_mean import Blend

#: The share of their size that the noise's slopes keep while the location is fitted.
_TEMPERING = 0.5
#: The score's variance is about 1 in the units of its information. This keeps it definite.
_JITTER = 1e-8
#: A monotone fit stops within this squared distance of the mode, in standard errors, for each df.
_TOLERANCE = 0.3
_NOTE = "Quiet rows count for more than noisy ones, but less so than in a joint likelihood."


def can_temper(scoring: Scoring) -> bool:
    """Return whether there is a modelled noise, which can be fitted apart from the location."""
    coordinates, family = scoring.coordinates, scoring.family
    is_modelled = bool(family.spread) and coordinates.bases[family.noise].size > 1
    return is_modelled and coordinates.problem.data.response.complete and not family.kinked


def tempered_fit(scoring: Scoring, start: Estimate) -> tuple[Found, Blend, Inverse]:
    """Return the fit, its location as a blend of one equation, and each parameter's inverse."""
    noise = scoring.coordinates.parts[scoring.family.noise]
    is_slope = np.isin(np.arange(len(start.coefficients)), range(noise.start + 1, noise.stop))
    tempered = np.where(is_slope, _TEMPERING, 1) * start.coefficients
    located = scoring.location(start._replace(coefficients=tempered))
    tangent, _ = scoring.left_out(located, [0])
    cone = Cone(scoring.coordinates) if scoring.coordinates.problem.slopes else None
    if cone is not None:
        located = _within(scoring, located, first := cone.of_location(), [0], 0.0)
    restored = np.where(is_slope, start.coefficients, located.coefficients)
    estimate = scoring.around(located._replace(coefficients=restored), tangent)
    if cone is not None:
        later = cone.with_location_held()
        estimate = _within(scoring, estimate, later, scoring.scale_shape, tangent)
        cone.binding = np.vstack([first.binding, later.binding])

    likelihood = replace(scoring.likelihood, family=scoring.family)
    stop = Stop.CALLBACK if scoring.search.stopping.progress() else Stop.CONVERGED
    solution = Solution.at(scoring.point(estimate), stop)
    penalty = scoring.penalty(estimate, tangent)
    found = Found(likelihood, solution, estimate.ridges, penalty, scoring.search.integrable)
    found = found._replace(cone=cone if cone and len(cone.binding) else None)
    bread = located.smoothed[0].posterior.root
    variance = _score_variance(scoring, located, estimate)
    meat = plus_diagonal(variance, penalty.precision[: len(bread)])
    equation = likelihood.to_raw(located.coefficients), likelihood.to_raw.directions(bread)
    root = bread @ np.linalg.cholesky(
        plus_diagonal(bread.T @ (meat @ bread), np.full(bread.shape[1], _JITTER))
    )
    blend = Blend(1 - _TEMPERING, root, _NOTE, [equation], found, found)
    return found, blend, scoring.inverse(estimate)


def _within(
    scoring: Scoring, estimate: Estimate, cone: Cone, moved: Sequence[int], linear: Values
) -> Estimate:
    """Refit some parameters so that their monotone slopes hold. They keep their smoothing."""
    if not len(cone.broken(estimate.coefficients)):
        return estimate
    smoothed = [estimate.smoothed[index] for index in moved]
    start = cone.nearest(estimate.coefficients, Inverse.joined([s.posterior for s in smoothed]))
    df = 1 + sum(own.effective_df.sum() for own in smoothed)
    stopping = replace(scoring.search.stopping, tol=_TOLERANCE * df)
    solution = minimise(
        scoring.likelihood, scoring.penalty(estimate, linear), start, stopping, cone
    )
    return estimate._replace(coefficients=solution.point.coefficients)


def _score_variance(scoring: Scoring, located: Estimate, estimate: Estimate) -> Any:
    """Return the variance of the location's tempered score, under the noise that was fitted."""
    likelihood = scoring.likelihood
    raws: list[Array] = [likelihood.to_raw(each.coefficients) for each in (located, estimate)]

    def sums(block: Block) -> Any:
        rows = [scoring.coordinates.predictor.at(block.X, raw) for raw in raws]
        used, true = (likelihood.family.first_information(block.y, each.eta) for each in rows)
        return rows[0].gram(0, block.weighted(used**2 / true))

    return scoring.to_raw[0].curvature(likelihood.rows.sum(sums))
