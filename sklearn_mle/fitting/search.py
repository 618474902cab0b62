"""The way from a linear model's start values to its maximum, under any method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..families import Family
from ..linalg.curvature import Inverse, inverse_root, plus_diagonal
from ..stopping import Stop, Stopping
from .cone import Cone
from .coordinates import Coordinates
from .likelihood import Likelihood, Point
from .marginal import Maximum, maximise_marginal
from .newton import (
    COARSE,
    FINE,
    Objective,
    Penalty,
    Region,
    Solution,
    approximations,
    is_smooth,
    minimise,
)
from .outcome import Examination, collapsed, location_is_unbounded
from .policy import is_latent, mode_offsets
from .restricted import RestrictedLikelihood
from .ridges import Ridge, precision
from .start import best_start
from .warm_start import descend, has_many_coefficients, subsample, warm_start

MAX_ITER = 200
#: With many coefficients or ridges, smoothing parameters are found to about 3% of a standard error.
_COARSE_TOLERANCE, _MANY_RIDGES = 1e-3, 10
#: With so many rows for each coefficient, the plain likelihood is a safe guide for a pilot fit.
_AMPLE_ROWS, _PILOT_TOLERANCE = 10, 1.0
#: The precision, for each row, that holds at zero a coefficient which the data cannot identify.
_HELD = 1e8


class Found(NamedTuple):
    """A maximum, and the likelihood that it belongs to, with its soft bounds."""

    likelihood: Likelihood
    solution: Solution
    ridges: Sequence[Ridge]
    penalty: Penalty
    #: Whether the location's coefficients were integrated out: under ML, the penalised ones.
    restricted: bool
    #: The cone of monotone slopes, if the maximum without it lay outside.
    cone: Cone | None = None

    @property
    def coefficients(self) -> Array:
        return self.solution.point.coefficients

    @property
    def is_maximum(self) -> bool:
        """Whether the solver converged, with the noise above its floor."""
        solution = self.solution
        return solution.converged and not collapsed(self.likelihood.family, solution.point)


class Search:
    """Maximises a linear model's likelihood, or its marginal likelihood."""

    def __init__(self, coordinates: Coordinates) -> None:
        self.coordinates, problem = coordinates, coordinates.problem
        self.method = problem.method
        self.training, self.size = problem.data.training, coordinates.parts[0].stop
        self.stopping = Stopping.of(
            self.training.total, problem.tol, problem.max_iter or MAX_ITER, problem.progress
        )
        self.unconstrained = coordinates.family.unconstrained
        self.ceilings = coordinates.ceilings()
        # A smoothing parameter means little unless the noise allows for what its term has fitted.
        smoothings = [coordinates.smoothings[0], *(g.smoothing for g in coordinates.groups[0])]
        wanted = problem.method.restricted or "auto" in smoothings
        self.integrable = wanted and self._is_integrable()

    @property
    def _noise(self) -> slice:
        """Where the noise's coefficients lie."""
        return self.coordinates.parts[self.coordinates.family.noise]

    @property
    def _has_ample_rows(self) -> bool:
        return self.training.total > _AMPLE_ROWS * len(self.coordinates.owners)

    @property
    def _pilot_stopping(self) -> Stopping:
        return replace(self.stopping, tol=_PILOT_TOLERANCE)

    def _is_integrable(self) -> bool:
        """Return whether there is a scale or shape to adjust, and a finite integral to do it."""
        coordinates, family = self.coordinates, self.coordinates.family
        # Far outside a truncation limit, the likelihood is flat.
        if len(coordinates.parts) == 1 or coordinates.predictor.wide or family.truncated:
            return False
        if not family.censored:
            return not is_latent(family)

        # For a large noise sigma, each free coefficient multiplies the integral by sigma, and each
        # row with two finite bounds divides it by sigma. So those rows must be the more numerous.
        def bounded(block: Block) -> float:
            lower, upper = family.bounds(block.y)
            inside = (lower == upper) | (lower > family.support[0]) & (upper < family.support[1])
            return block.weighted(inside).sum()

        penalised = coordinates.bases[0].penalised
        free = self.size if penalised is None else np.count_nonzero(~penalised)
        return coordinates.rows.without_X().sum(bounded) > free

    def examine(self, found: Found) -> Examination:
        """Return what is needed to judge a maximum."""
        units, owners = self.coordinates.units(found.coefficients), self.coordinates.owners
        return Examination(found.likelihood, found.penalty, found.solution, units, owners)

    def soft_bounded(self, family: Family) -> Family:
        """Return a family with a floor under its noise, and with the method's ceilings."""
        return self.coordinates.scales.soft_bounded(family, self.ceilings)

    def first_start(self, starts: list[Array]) -> Array:
        # On a family's own links, least squares is the better start unless it overflows.
        if self.unconstrained:
            return starts[0]
        likelihood = self.coordinates.likelihood
        return best_start(subsample(likelihood, len(starts[0])) or likelihood, starts)

    def rough(self) -> Array:
        """Return the maximum to about a standard error, at the initial smoothing parameters."""
        coordinates, start = self.coordinates, self.first_start(self.coordinates.starts())
        likelihood = replace(coordinates.likelihood, family=self.soft_bounded(coordinates.family))
        penalty = Penalty(precision(coordinates.ridges(), len(start)) + self.shape_precision())
        return self._safe_end(minimise(likelihood, penalty, start, self._pilot_stopping))

    def run(self) -> Found:
        """Return the maximum, among the coefficients at which any monotone slopes hold."""
        return self.within_cone(self._without_cone())

    def within_cone(self, found: Found) -> Found:
        """Go on from a maximum, if some monotone slope does not hold there."""
        if not self.coordinates.problem.slopes or found.solution.stop is Stop.NOT_FINITE:
            return found
        cone = Cone(self.coordinates)
        return self._constrained(found, cone) if len(cone.broken(found.coefficients)) else found

    def _constrained(self, free: Found, cone: Cone) -> Found:
        """Go on within a cone. The parameters that it bounds keep their smoothing."""
        coordinates, likelihood = self.coordinates, free.likelihood
        level = coordinates.starts()[-1]
        information = likelihood.information(free.coefficients if free.is_maximum else level)
        metric = Inverse.of(plus_diagonal(information, free.penalty.precision))
        start = best_start(
            likelihood, [cone.nearest(free.coefficients, metric), cone.inside(level)]
        )
        found = self.refine(likelihood, cone.held(free.ridges), start, free.restricted, cone)
        ridges = [
            new._replace(automatic=old.automatic) for new, old in zip(found.ridges, free.ridges)
        ]
        return found._replace(ridges=ridges, cone=cone)

    def _without_cone(self) -> Found:
        """Climb from least squares, and again if the noise collapses or has several maxima."""
        coordinates = self.coordinates
        starts, family = coordinates.starts(), self.soft_bounded(coordinates.family)
        start = self.first_start(starts)
        if (found := self._climb(family, start)).solution.stop is Stop.NOT_FINITE:
            found = self._climb(family, best_start(coordinates.likelihood, starts))
        if collapsed(family, found.solution.point):
            rival = self._climb_again(found, starts[0])
            return rival if rival.is_maximum else found
        if not (offsets := mode_offsets(family)) or family.links[family.noise] != "log":
            return found
        intercept = np.arange(len(coordinates.owners)) == self._noise.start
        for _ in offsets:
            starts = [found.coefficients + offset * intercept for offset in (0, *offsets)]
            if (start := best_start(coordinates.likelihood, starts)) is starts[0]:
                break
            found = self._climb(family, start)
        return found

    def _climb_again(self, stuck: Found, start: Array) -> Found:
        """Start again, in case one wild value has driven the noise to its floor.

        A wild y raises the floor, so that is lowered. A wild x can be either fitted exactly or
        written off as noisy, so the noise's slopes are reversed.
        """
        coordinates = self.coordinates
        lowered = coordinates.scales.lowered().soft_bounded(coordinates.family, self.ceilings)
        mirrored, slopes = start.copy(), slice(self._noise.start + 1, self._noise.stop)
        mirrored[slopes] = -stuck.coefficients[slopes] / 2
        return self._climb(lowered, mirrored)

    def _climb(self, family: Family, start: Array) -> Found:
        coordinates, ridges = self.coordinates, self.coordinates.ridges()
        likelihood = replace(coordinates.likelihood, family=family)
        # For a GLM with one dispersion, the Cox-Reid adjustment is linear in its coefficient.
        is_linear = family.sensitivity is not None and len(start) == self.size + 1 and not ridges
        linear = self.on_noise(self.size) if self.integrable and is_linear else 0.0
        penalty = Penalty(precision(ridges, len(start)) + self.shape_precision(), linear)
        # The terms' initial smoothing parameters are guesses, so this optimum need not be exact.
        stopping = self._pilot_stopping if any(coordinates.groups) else self.stopping
        cold = start
        start = warm_start(likelihood, penalty, cold, stopping, coordinates.bases)
        if (self.integrable and not is_linear) or any(ridge.automatic for ridge in ridges):
            return self._climb_marginal(likelihood, ridges, penalty, start, start is not cold)
        solution = minimise(likelihood, penalty, start, self.stopping)
        return Found(likelihood, solution, ridges, penalty, self.integrable)

    def _safe_end(self, solution: Solution) -> Array:
        """Return where a rough solve ended, less its last step if that might leave the domain."""
        if self.unconstrained:
            return solution.as_start(self.size)
        return solution.evaluated.coefficients

    def shape_precision(self) -> Array:
        """Return the precision of the default method's priors on the intercepts of shapes."""
        coordinates = self.coordinates
        family, precision = coordinates.family.plain, np.zeros(len(coordinates.owners))
        for name, deviation in family.shape_priors.items():
            index = family.parameters.index(name)
            on_own_link = family.links[index] == coordinates.family.links[index]
            if self.method.default_priors and on_own_link:
                precision[coordinates.parts[index].start] = deviation**-2
        if is_latent(family) and "scale" in family.parameters:
            precision[self._noise.start] = _HELD * self.training.total
        return precision

    def on_noise(self, count: float) -> Array:
        """Return the gradient of the Cox-Reid adjustment for that many free coefficients."""
        gradient = np.zeros(len(self.coordinates.owners))
        gradient[self._noise.start] = (self.coordinates.family.sensitivity or 0) * count / 2
        return gradient

    def _climb_marginal(
        self,
        likelihood: Likelihood,
        ridges: Sequence[Ridge],
        penalty: Penalty,
        start: Array,
        warm: bool,
    ) -> Found:
        """Start from a pilot fit, which is quicker and says where to take the information."""
        family, integrable = likelihood.family, self.integrable
        # If some rows' location can run away, so can their own noise, and the integral is infinite.
        modelled = len(start) > self.size + len(self.coordinates.intercepts)
        may_diverge = integrable and modelled and (family.closed or family.censored)
        useful = not warm and (self._has_ample_rows or (integrable and not family.stabilised))
        if may_diverge or useful or not is_smooth(family):
            stopping = self.stopping if may_diverge else self._pilot_stopping
            pilot = minimise(likelihood, penalty, start, stopping, stages=COARSE)
            found, start = Found(likelihood, pilot, ridges, penalty, False), self._safe_end(pilot)
            if pilot.stop in (Stop.NOT_FINITE, Stop.CALLBACK):
                return found
            if may_diverge and location_is_unbounded(self.examine(found).findings()):
                integrable = False
        return self.refine(likelihood, ridges, start, integrable)

    def noise_around(self, found: Found, start: Array) -> Array:
        """Return ``start`` with the scale and shape roughly fitted, by gradients alone."""
        likelihood, scale_shape = found.likelihood, slice(self.size, None)
        dense = isinstance(found.solution.point.curvature, np.ndarray)
        if not (dense and self._has_ample_rows and is_smooth(likelihood.family)):
            return start
        if (point := likelihood.evaluate(start, order=1)).value == np.inf:
            return start
        penalty = Penalty(found.penalty.precision)
        information = plus_diagonal(likelihood.information(start), penalty.precision)
        root = np.pad(inverse_root(information[scale_shape, scale_shape]), ((self.size, 0), (0, 0)))
        return descend(likelihood, point, penalty, root, self._pilot_stopping)

    def refine(
        self,
        likelihood: Likelihood,
        ridges: Sequence[Ridge],
        start: Array,
        restricted: bool,
        bounds: Region = None,
    ) -> Found:
        """Maximise the marginal likelihood, from a start that is already a fair fit."""
        family, size = likelihood.family, self.size
        *coarse, smooth = approximations(family, COARSE)
        stage = replace(likelihood, family=smooth)
        maximised = np.zeros(len(start), bool)
        if not self.method.restricted:
            maximised = self.coordinates.free(precision(ridges, len(start)))

        def objective_under(precision: Array) -> Objective:
            if not restricted:
                return stage
            return RestrictedLikelihood(
                stage, self.training, precision[:size], start[:size], maximised[:size]
            )

        point = objective_under(precision(ridges, len(start))).evaluate(start)
        if restricted and point.value == np.inf:  # the information is not finite
            return self.refine(likelihood, ridges, start, False, bounds)
        fixed = self._fixed_penalty(point, ridges, restricted)
        many = bounds is None and has_many_coefficients(self.training.n_rows, len(start))
        if any(self.coordinates.groups):  # with few terms, each smoothing parameter is of interest
            many = sum(ridge.automatic for ridge in self.coordinates.ridges()) >= _MANY_RIDGES
        stopping = self.stopping
        if many:
            stopping = replace(stopping, tol=_COARSE_TOLERANCE * len(start))
        maximum = maximise_marginal(
            objective_under,
            ridges,
            fixed,
            point,
            self.coordinates.parts,
            stopping,
            bounds,
            maximised,
        )
        if (coarse or many) and maximum.solution.stop not in (Stop.NOT_FINITE, Stop.CALLBACK):
            maximum = self._finish(likelihood, maximum, bounds)
        return Found(likelihood, *maximum, restricted)

    def _fixed_penalty(self, point: Point, ridges: Sequence[Ridge], restricted: bool) -> Penalty:
        """Return the part of the penalty that does not depend on the smoothing parameters."""
        family = self.coordinates.family
        linear = 0.0 if point.adjustment is None else point.adjustment.weighting
        # The log information levels off along a shape, where its tangent would gain for ever.
        if shapes := [family.parameters.index(name) for name in family.plain.shape_priors]:
            linear = np.where(np.isin(self.coordinates.owners, shapes), 0.0, linear)
        chosen = any(ridge.automatic for ridge in ridges if not ridge.part.start)
        interpolates = chosen and self.size >= self.training.n_rows
        if restricted and interpolates and self.method.default_priors:
            # A mean that can pass through every row leaves the likelihood flat as the noise
            # vanishes. So the prior is flat on sigma, and not on its log (Chung et al., 2013).
            linear = linear + self.on_noise(1)
        return Penalty(self.shape_precision(), linear)

    def _finish(self, likelihood: Likelihood, coarse: Maximum, bounds: Region) -> Maximum:
        """Converge fully from a coarse maximum, with the smoothing parameters held fixed.

        The Cox-Reid adjustment is replaced by its tangent there, a linear term in the penalty.
        """
        point, penalty = coarse.solution.point, coarse.penalty
        start = self._safe_end(coarse.solution)
        if (adjustment := point.adjustment) is not None:
            slope = adjustment.gradient_after(start - coarse.solution.evaluated.coefficients)
            penalty = penalty._replace(linear=penalty.linear + slope)
        dense = isinstance(point.curvature, np.ndarray)
        if is_smooth(likelihood.family) and bounds is None and dense and likelihood.rows.local:
            root = inverse_root(penalty.curvature(point))
            if (first := likelihood.evaluate(start, order=1)).value < np.inf:
                start = descend(likelihood, first, penalty, root, self.stopping)
        solution = minimise(likelihood, penalty, start, self.stopping, bounds, FINE)
        return Maximum(solution, coarse.ridges, penalty)
