"""Keep a modelled noise from pulling a wrong mean away from the data.

A joint likelihood follows the quiet rows. If the mean's form is right, that is the efficient fit,
and the fit with constant noise estimates the same coefficients. If the two differ by more than
chance (Hausman, 1978), the form is wrong. They are then blended in the proportion that predicts
best when each row is left out, and the noise is fitted again around the blend.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from .._typing import Array
from ..data.rows import Block
from ..fitting.cone import Cone
from ..fitting.leave_one_out import leave_out
from ..fitting.newton import Region
from ..fitting.policy import is_latent
from ..fitting.search import Found, Search
from ..linalg.curvature import Inverse, plus_diagonal
from ..stopping import Stop

#: A gap whose mean square is below this share of the residuals' is not worth testing.
IMMATERIAL = 2e-3
#: A false alarm throws away the joint fit's efficiency. So the test's level is at most this
#: multiple of the joint fit's variance, as a share of the constant-noise fit's.
_LEVEL, _LEVEL_PER_VARIANCE = 0.1, 0.3


class Blend(NamedTuple):
    """The location's coefficients, as a blend of two fits."""

    #: The constant-noise fit's share.
    share: float
    #: A root of the blend's covariance, but for what a large factor's levels have alone.
    root: Array
    note: str
    #: The raw coefficients and the inverse curvature's root of the two fits, each with its share.
    equations: list[tuple[Array, Array]]
    joint: Found
    constant: Found


def blend_note(parameter: str, share: float) -> str:
    """Return what a reader of the summary should know of a blend."""
    return (
        f"The fit of {parameter!r} favoured the least noisy rows and missed the others, so it has "
        f"been moved {share:.0%} of the way to a fit with constant noise."
    )


def doubt(search: Search, joint: Found) -> float:
    """Return how sure it is, from 0 to 1, that a modelled noise has pulled a wrong mean away."""
    coordinates, size = search.coordinates, search.size
    modelled = len(coordinates.owners) > size + len(coordinates.parts) - 1
    if not (modelled and size) or coordinates.predictor.wide or coordinates.family.truncated:
        return 0.0
    if is_latent(coordinates.family) or joint.solution.stop in (Stop.CALLBACK, Stop.NOT_FINITE):
        return 0.0
    return float(np.fmax(_hausman_test(search, joint), 0))


def protect_mean(search: Search, joint: Found) -> tuple[Found, Blend | None]:
    """Return the joint fit, or if its mean is misleading, the fit around a blended one."""
    coordinates, size = search.coordinates, search.size
    if not (confidence := doubt(search, joint)):
        return joint, None
    constant = Search(coordinates.with_constant_noise()).run()
    if not constant.solution.converged:
        return joint, None
    plain = np.zeros(len(coordinates.owners))
    plain[:size] = constant.coefficients[:size]
    plain[coordinates.intercepts] = constant.coefficients[size:]
    fits = [_Fit.of(search, joint.coefficients, joint), _Fit.of(search, plain, constant)]
    share = confidence * _best_share(search, *fits)
    if not share > 0:
        return joint, None
    start = joint.coefficients.copy()
    start[:size] += share * (plain - start)[:size]
    start[size:] = plain[size:]
    bounds: Region = np.where(coordinates.owners == 0, start, [[-np.inf], [np.inf]])
    ridges = [r._replace(automatic=r.automatic and r.part.start > 0) for r in joint.ridges]
    start = search.noise_around(joint, start)
    if any(slope.parameter for slope in coordinates.problem.slopes):
        bounds = cone = Cone(coordinates).with_location_held()
        start, ridges = cone.inside(start), cone.held(ridges)
    found = search.refine(joint.likelihood, ridges, start, joint.restricted, bounds)
    is_worse = joint.solution.converged and not found.solution.converged
    if is_worse or found.solution.stop is Stop.NOT_FINITE:
        return joint, None
    root = _blend_root(search, found, fits, [1 - share, share])
    equations = [(fit.raw, fit.raw_root * np.sqrt(s)) for fit, s in zip(fits, [1 - share, share])]
    note = blend_note(coordinates.family.parameters[0], share)
    note += " terms='auto' or a network may fit better." * (not coordinates.groups[0])
    return found._replace(cone=joint.cone), Blend(share, root, note, equations, joint, constant)


class _Fit(NamedTuple):
    """One of the two fits, as weighted least squares on its working residuals."""

    raw: Array
    precision: Array
    #: The inverse of the location's penalised information, and its raw roots.
    inverse: Inverse
    raw_roots: list[Any]

    @property
    def raw_root(self) -> Array:
        return self.raw_roots[0]

    @property
    def triangle(self) -> Array:
        """A root for the coefficients that are compared: all but those of a large factor."""
        return self.inverse.root[self.inverse.kept]

    @classmethod
    def of(cls, search: Search, coefficients: Array, found: Found) -> "_Fit":
        likelihood, size = search.coordinates.likelihood, search.size
        precision = found.penalty.precision[:size]
        information = likelihood.first_information(coefficients)[:size, :size]
        inverse = Inverse.of(plus_diagonal(information, precision))
        raw_roots = [likelihood.to_raw.directions(root) for root in inverse.roots]
        return cls(likelihood.to_raw(coefficients), precision, inverse, raw_roots)


def _repeats(search: Search, block: Block) -> tuple[Any, Any]:
    """Return how many rows each row stands for, and the weight of each of those."""
    weight = 1.0 if block.weight is None else block.weight
    return (1.0, weight) if search.training.weighting == "relative" else (weight, 1.0)


def _outer_products(influence: Array) -> Array:
    """Return the meat of a sandwich, from influences of shape (coefficients, rows)."""
    influence = np.atleast_2d(influence)  # a constant location gives a vector
    return influence @ influence.T


def _hausman_test(search: Search, joint: Found) -> float:
    """Test the gap in fitted values between the joint and a constant-noise fit.

    That fit is one scoring step away, on the joint scores weighted as constant noise would weight
    them. Those are unbiased under the joint model, even in a skewed family. The gap's variance is a
    sandwich, and its square is referred to a scaled chi-squared (Satterthwaite, 1946).

    The result is ``1 - p / level``, so that the fit does not jump where the test begins to reject.
    """
    coordinates, size, coefficients = search.coordinates, search.size, joint.coefficients
    likelihood = coordinates.likelihood
    family, predictor = likelihood.family, likelihood.predictor
    raw, precision = likelihood.to_raw(coefficients), joint.penalty.precision[:size]
    typical = coefficients[coordinates.intercepts]

    def reweighted(block: Block) -> tuple[Any, ...]:
        rows = predictor.at(block.X, raw)
        score = family.derivatives(block.y, rows.eta, 1).score[0]
        flat = family.first_information(block.y, [rows.eta[0], *typical])
        return rows, score, score * flat / family.first_information(block.y, rows.eta), flat

    def sums(block: Block) -> tuple[Any, ...]:
        rows, _, score, flat = reweighted(block)
        return (
            rows.gradient([block.weighted(score), *[None] * len(typical)]),
            rows.curvature({(0, 0): block.weighted(flat)}, None),
            block.weighted(score * score / flat).sum(),
        )

    gradient, information, squares = likelihood.rows.sum(sums)
    inverse = Inverse.of(
        plus_diagonal(likelihood.to_raw.curvature(information)[:size, :size], precision)
    )
    root = inverse.root
    gap = (likelihood.to_raw.gradient(gradient)[:size] - precision * coefficients[:size]) @ root
    if not gap @ gap > IMMATERIAL * squares:
        return 0.0
    own, raw_root = _Fit.of(search, coefficients, joint), likelihood.to_raw.directions(root)
    own_root = linalg.solve_triangular(
        root[inverse.kept], own.triangle, lower=True, check_finite=False
    )
    own_influence = own.raw_root @ own_root.T

    def meat(block: Block) -> Array:
        rows, own_score, score, flat = reweighted(block)
        score = score - flat * rows.jacobian_times(0, raw_root @ gap)
        count, weight = _repeats(search, block)
        factor = np.sqrt(count) * weight
        influence = rows.jacobian_times(0, raw_root).T * (factor * score)
        influence -= rows.jacobian_times(0, own_influence).T * (factor * own_score)
        return _outer_products(influence)

    variance = likelihood.rows.sum(meat)
    own_variance, scale = np.square(own_root).sum(), np.square(variance).sum() / variance.trace()
    p_value = special.chdtrc(variance.trace() / scale, gap @ gap / scale)
    level = min(_LEVEL_PER_VARIANCE * own_variance / (own_variance + variance.trace()), _LEVEL)
    return float(1 - p_value / level)


def _best_share(search: Search, joint: _Fit, constant: _Fit) -> float:
    """Return the constant-noise fit's share that minimises its own leave-one-out squared error."""
    likelihood = search.coordinates.likelihood
    family, predictor = likelihood.family, likelihood.predictor

    def sums(block: Block) -> Array:
        (count, weight), left_out = _repeats(search, block), []
        for fit in (joint, constant):
            rows = predictor.at(block.X, fit.raw)
            score = family.derivatives(block.y, rows.eta, 1).score[0]
            information = family.first_information(block.y, rows.eta)
            variance = weight * sum(rows.variance(0, root) for root in fit.raw_roots)
            move, _, possible = leave_out(variance * score, variance * information)
            left_out.append(rows.eta[0] + move)
        weight = count * weight * information * possible
        gap, error = left_out[1] - left_out[0], rows.eta[0] + score / information - left_out[0]
        return np.array([np.sum(weight * gap * error), np.sum(weight * gap * gap)])

    return float(np.clip(np.divide(*likelihood.rows.sum(sums)), 0, 1))


def _blend_root(search: Search, found: Found, fits: list[_Fit], shares: list[float]) -> Array:
    """Return a root of the blend's covariance, if the rows have the noise that was last fitted."""
    likelihood = search.coordinates.likelihood
    family, predictor = likelihood.family, likelihood.predictor
    raw = likelihood.to_raw(found.coefficients)
    influences = [fit.raw_root @ fit.triangle.T for fit in fits]

    def meat(block: Block) -> Array:
        def information(raw: Array) -> Any:
            return family.first_information(block.y, predictor.at(block.X, raw).eta)

        rows, deviation = predictor.at(block.X, raw), np.sqrt(block.weighted(1 / information(raw)))
        influence: Any = sum(
            rows.jacobian_times(0, influences[place]).T * (share * deviation * information(fit.raw))
            for place, (fit, share) in enumerate(zip(fits, shares))
        )
        return _outer_products(influence)

    covariance = likelihood.rows.sum(meat)
    if fits[0].precision.any():
        shrinkage: Any = sum(
            s * fit.triangle @ fit.inverse.root.T * fit.precision for fit, s in zip(fits, shares)
        )
        precision = fits[1].precision
        prior = np.divide(1, precision, where=precision > 0, out=np.zeros_like(precision))
        covariance = covariance + shrinkage * prior @ shrinkage.T
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(np.maximum(values, 0))
    if (constant := fits[1]).inverse.sparse_root is None:
        return root
    # A large factor's levels move with the other coefficients as they do under constant noise.
    return constant.inverse.root @ np.linalg.solve(constant.triangle, root)
