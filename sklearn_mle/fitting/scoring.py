"""Fit a few parameters at a time by Fisher scoring (Rigby and Stasinopoulos, 1996).

This is for a model with so many terms that its marginal likelihood is worth only a few Gram
matrices. Each serves to choose all of a parameter's smoothing parameters, and then starts BFGS, for
which a pass costs only the gradient.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from .._typing import Array, Eta, Values
from ..data.rows import Block
from ..families import Family
from ..linalg.affine import Affine
from ..linalg.curvature import Inverse, plus_diagonal
from ..linalg.design import KnownValues
from ..terms.predictor import Prepared
from .fellner_schall import Quadratic, Smoothed, smooth
from .leave_one_out import leave_out
from .likelihood import Likelihood, Point
from .newton import COARSE, Penalty, approximations, minimise
from .outcome import collapsed
from .policy import is_least_squares, tail_bounds
from .restricted import sensitivities
from .ridges import Ridge, precision
from .search import Found, Search
from .warm_start import descend

#: BFGS stops within this squared distance of the mode, in standard errors, for each effective df.
_TOLERANCE = 0.01
#: A Gram matrix has served if its own step came within this much of that mode.
_SETTLED = 0.3
#: And if the log of the noise's variance has since moved less than this.
_STILL_NOISE = 0.15
_MOST_CYCLES = 8


class Estimate(NamedTuple):
    """All the coefficients and ridges, with each parameter's latest posterior."""

    coefficients: Array
    ridges: Sequence[Ridge]
    smoothed: dict[int, Smoothed] = {}


def typical_noise(family: Family, eta: Eta) -> float:
    """Return the deviation of one row's estimate of the location, at some parameters."""
    plain, eta = family.working(eta)
    with np.errstate(all="ignore"):
        noise = np.power(plain.typical_information([*eta, *[1.0] * plain.has_trials]), -0.5)
    return float(noise) if 0 < noise < np.inf else 1.0


class Scoring:
    """Improves an `Estimate`, a few parameters at a time."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.coordinates = coordinates = search.coordinates
        self.family = search.soft_bounded(coordinates.family)
        tails = tail_bounds(coordinates.family) if coordinates.groups[0] else []
        bounded = coordinates.scales.soft_bounded(coordinates.family, [*search.ceilings, *tails])
        self.likelihood = replace(
            coordinates.likelihood, family=approximations(bounded, COARSE)[-1]
        )
        self.fixed = self.search.shape_precision()
        self.to_raw = [Affine(basis.to_term) for basis in coordinates.bases]

    @property
    def scale_shape(self) -> range:
        """The scale and shape parameters."""
        return range(1, len(self.coordinates.parts))

    def penalty(self, estimate: Estimate, linear: Values = 0.0) -> Penalty:
        return Penalty(precision(estimate.ridges, len(self.fixed)) + self.fixed, linear)

    def start(self) -> Estimate:
        """Return least squares on the plain columns, with the ridges as they begin."""
        coordinates = self.coordinates
        return Estimate(self.search.first_start(coordinates.starts()), coordinates.ridges())

    def left_out(self, estimate: Estimate, parameters: Sequence[int]) -> tuple[Array, Block]:
        """Return the gradient of the Cox-Reid adjustment for these parameters' leverages.

        With it come the rows, in which X is what the others predict of those parameters.
        """
        likelihood, parts = self.likelihood, self.coordinates.parts
        family, predictor = likelihood.family, self.coordinates.predictor
        raw = likelihood.to_raw(estimate.coefficients)
        counts_rows = self.search.training.weighting == "frequency"
        roots = {}
        for index in parameters:
            own, before = estimate.smoothed[index], predictor.parts[index].start
            roots[index] = [
                _padded(self.to_raw[index].directions(root), before, raw)
                for root in own.posterior.roots
            ]
        adjusts = 0 in parameters and family.has_noise and self.search.integrable

        def sums(block: Block) -> tuple[Any, ...]:
            rows, weight = predictor.at(block.X, raw), block.weighted(1.0)
            # A weight that counts rows shares their leverage between them.
            each = 1.0 if counts_rows else weight
            scores = family.derivatives(block.y, rows.eta, 1).score
            informations, columns = family.information(block.y, rows.eta), []
            slopes: list[Any] = [None] * len(parts)
            for index in parameters:
                variance = sum(rows.variance(index, root) for root in roots[index]) + 0 * weight
                leverage = variance * informations[index]
                move = leave_out(each * variance * scores[index], each * leverage).move
                columns.append(rows.eta[index] + move)
                if adjusts and not index:
                    slope = sensitivities(family, block.y, rows.eta, informations[0])
                    slopes[family.noise] = weight * leverage * slope[family.noise - 1][0] / 2
            if adjusts and slopes[1] is None:  # `gradient` takes its shape from this one
                slopes[1] = 0 * weight
            gradient = rows.gradient(slopes) if adjusts else np.zeros(len(raw))
            return gradient, [(np.column_stack(columns), block.y, weight)]

        gradient, blocks = likelihood.rows.sum(sums)
        return likelihood.to_raw.gradient(gradient), Block(*map(np.concatenate, zip(*blocks)))

    def inverse(self, estimate: Estimate) -> Inverse:
        """Return the inverse of the penalised information, of each parameter alone."""
        return Inverse.joined([estimate.smoothed[k].posterior for k in (0, *self.scale_shape)])

    def point(self, estimate: Estimate) -> Point:
        """Return the value and the parameters' ranges."""
        likelihood = self.likelihood
        raw = likelihood.to_raw(estimate.coefficients)
        extents = likelihood.extents(lambda X: likelihood.predictor.at(X, raw).eta)
        point = replace(likelihood, family=self.family).evaluate(estimate.coefficients, order=0)
        return point._replace(ranges=extents * (-1, 1))

    def is_exact(self, estimate: Estimate) -> bool:
        """Return whether the location leaves no noise."""
        constants = estimate.coefficients[[0, *self.coordinates.intercepts]]
        return collapsed(self.family, Point(constants, 0.0, ranges=constants[:, None]))

    def location(self, estimate: Estimate, linear: Values = 0.0) -> Estimate:
        """Fit the location, and with it only the intercepts of the scale and shape."""
        return self._fit(self.likelihood, estimate, [0], linear)

    def around(self, estimate: Estimate, linear: Values) -> Estimate:
        """Fit the scale and shape around the location."""
        if not self.scale_shape:
            return estimate
        raw = self.likelihood.to_raw(estimate.coefficients)[self.coordinates.predictor.parts[0]]

        def held(block: Block) -> Block:
            if not isinstance(block.X, Prepared):
                return block
            return block._replace(X=Prepared([KnownValues(block.X[0].times(raw)), *block.X[1:]]))

        likelihood = replace(self.likelihood, rows=self.likelihood.rows.cached(held))
        return self._fit(likelihood, estimate, self.scale_shape, linear)

    def finished(self, start: Estimate) -> Found:
        """Return the joint maximum, with the Cox-Reid adjustment held at its tangent."""
        estimate = self.location(start)
        tangent = self.left_out(estimate, [0])[0] if self.search.integrable else 0.0
        if len(estimate.coefficients) > self.search.size + len(self.scale_shape):
            estimate = self.around(estimate, tangent)
            estimate = self._fit(self.likelihood, estimate, [0, *self.scale_shape], tangent)
        likelihood = replace(self.likelihood, family=self.family)
        penalty = self.penalty(estimate, tangent)
        solution = minimise(likelihood, penalty, estimate.coefficients, self.search.stopping)
        return Found(likelihood, solution, estimate.ridges, penalty, self.search.integrable)

    def _fit(
        self, likelihood: Likelihood, estimate: Estimate, moved: Sequence[int], linear: Values
    ) -> Estimate:
        for _ in range(_MOST_CYCLES):
            estimate, is_settled = self._cycle(likelihood, estimate, moved, linear)
            if is_settled or self.is_exact(estimate):
                break
        return estimate

    def _expand(
        self, likelihood: Likelihood, coefficients: Array, moved: Sequence[int]
    ) -> tuple[Point, list[Any], Array]:
        """Return the value and gradient, those parameters' information, and Pearson's sums."""
        family, predictor = likelihood.family, self.coordinates.predictor
        raw = likelihood.to_raw(coefficients)

        def sums(block: Block) -> tuple[Any, ...]:
            rows = predictor.at(block.X, raw)
            value, scores, _ = family.derivatives(block.y, rows.eta, 1)
            weights = list(map(block.weighted, family.information(block.y, rows.eta)))
            scores, pearson = list(map(block.weighted, scores)), []
            grams = [rows.gram(index, weights[index]) for index in moved]
            for score, weight in zip(scores, weights):
                squares = np.divide(score**2, weight, where=weight > 0, out=0 * weight)
                pearson.append([squares.sum(), block.weighted(score != 0).sum(), weight.sum()])
            return block.weighted(value).sum(), rows.gradient(scores), np.array(pearson), *grams

        value, gradient, pearson, *grams = likelihood.rows.sum(sums)
        point = Point(coefficients, -value, -likelihood.to_raw.gradient(gradient))
        return point, [self.to_raw[k].curvature(gram) for k, gram in zip(moved, grams)], pearson

    def _cycle(
        self, likelihood: Likelihood, estimate: Estimate, moved: Sequence[int], linear: Values
    ) -> tuple[Estimate, bool]:
        """Choose the ``moved`` parameters' smoothing from their Gram matrices, and run BFGS.

        Return the new estimate, and whether it is so near that those matrices still hold.
        """
        coordinates, family = self.coordinates, self.family
        parts, at = coordinates.parts, estimate.coefficients
        point, informations, pearson = self._expand(likelihood, at, moved)
        score, guess = -point.gradient - linear, at.copy()
        ridges, smoothed, roots = list(estimate.ridges), dict(estimate.smoothed), {}
        for index, information in zip(moved, informations):
            part = parts[index]
            places = [place for place, ridge in enumerate(ridges) if ridge.part == part]
            if index:  # an intercept at its boundary has no information, and would step anywhere
                information = plus_diagonal(information, np.eye(1, len(at[part]))[0])
            quadratic = Quadratic(at[part], score[part], information, *pearson[index, :2])
            rescales = not index and self._rescales
            own = smoothed[index] = smooth(
                quadratic, [ridges[place] for place in places], self.fixed[part], rescales
            )
            for place, ridge in zip(places, own.ridges):
                ridges[place] = ridge
            guess[part] = own.mode
            roots[index] = own.posterior.roots
            if rescales:
                shifts = family.plain.noisier([0.0] * len(parts), np.log(own.dispersion))
                guess[parts[family.noise].start] += shifts[family.noise]
        if 0 in moved:
            for index in set(self.scale_shape) - set(moved):  # only their intercepts move
                size = parts[index].stop - parts[index].start
                total = pearson[index, 2] + self.fixed[parts[index].start] + 1
                roots[index] = [np.eye(size, 1) / np.sqrt(total)]
            df = smoothed[0].effective_df.sum()
            if not np.ndim(linear) and self.search.integrable:
                linear = self.search.on_noise(df)
        estimate = Estimate(at, ridges, smoothed)
        penalty = self.penalty(estimate, linear)
        trial = likelihood.evaluate(guess, order=1)
        start = trial if penalty.value(trial) < penalty.value(point) else point
        df = 1 + sum(smoothed[index].effective_df.sum() for index in moved)
        stopping = replace(self.search.stopping, tol=_TOLERANCE * df)
        found = descend(likelihood, start, penalty, _joined(roots, parts), stopping)
        # The squared distances, in standard errors, from the start and from the scoring step.
        distances = np.zeros(2)
        for index, information in zip(moved, informations):
            misses = (found - [at, guess])[:, parts[index]]
            distances += np.vecdot(misses, (information @ misses.T).T) / smoothed[index].dispersion
        is_settled = distances.min() < _SETTLED * df
        if 0 in moved:
            # The information was taken before the noise moved.
            dispersion = (self._noise(found) / self._noise(at)) ** 2
            is_settled &= abs(np.log(dispersion / smoothed[0].dispersion)) < _STILL_NOISE
            smoothed[0] = smoothed[0]._replace(dispersion=dispersion)
        return Estimate(found, ridges, smoothed), is_settled

    def _noise(self, coefficients: Array) -> float:
        centre = self.coordinates.scales.centre
        return typical_noise(self.family, [centre, *coefficients[self.coordinates.intercepts]])

    @property
    def _rescales(self) -> bool:
        """Whether the working residuals' variance can stand for the noise."""
        family, response = self.family, self.coordinates.problem.data.response
        is_free = family.noise not in family.pinned and response.complete
        return is_free and is_least_squares(family)


def _padded(root: Any, before: int, raw: Array) -> Any:
    """Return a root for one parameter's raw coefficients, with rows of zeros for the others'."""
    return sparse.eye_array(len(raw), root.shape[0], k=-before, format="csr") @ root


def _joined(roots: dict[int, list[Any]], parts: Sequence[slice]) -> Any:
    """Return the block diagonal of some parameters' roots, as an operator."""
    blocks = [(parts[index], root) for index, own in roots.items() for root in own]
    ends = np.cumsum([root.shape[1] for _, root in blocks])

    def times(vector: Array) -> Array:
        result = np.zeros(parts[-1].stop)
        for (part, root), own in zip(blocks, np.split(vector.ravel(), ends)):
            result[part] += root @ own
        return result

    def transposed_times(vector: Array) -> Array:
        return np.concatenate([vector.ravel()[part] @ root for part, root in blocks])

    return LinearOperator((parts[-1].stop, ends[-1]), times, transposed_times, dtype=float)
