"""Renewable estimation (Luo and Song, 2020): maximise a batch's likelihood with the earlier rows'.

The earlier rows enter as a quadratic. The sum is expanded at its mode, to give the next quadratic.
"""

from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._typing import Array
from ..fitting.likelihood import Likelihood, Point
from ..fitting.marginal import maximise_marginal
from ..fitting.newton import Penalty
from ..fitting.outcome import collapsed, stopped_message
from ..fitting.ridges import precision
from ..linalg.affine import Affine
from ..linalg.blocks import consecutive
from ..linalg.curvature import Inverse, plus_diagonal
from ..posterior.memory import Memory, Quadratic
from ..stopping import Stopping
from .remembering import ridges_of, stored_ridges

#: Newton's method comes down an exponential by a factor of e a step, so a start with a greater loss
#: is passed over. These moves of an intercept are tried instead.
_HOPELESS = 1e20
_MOVES = (0.1, -0.1, 0.5, -0.5, 2.0, -2.0, 5.0, -5.0, 10.0, -10.0)


class NotAddedError(ValueError):
    """A batch and the earlier rows' quadratic have no maximum that could be found."""


class _Exponential(NamedTuple):
    """A loss that is a line plus an exponential, as of a dispersion or a Poisson mean, to order 2.

    The location's curvature is a factor of the exponential. So when a sudden change makes
    the noise grow, the earlier rows' hold on the mean weakens as it should.
    """

    #: The exponential's value, and the gradient of its exponent, averaged over the rows.
    level: float
    mean: Array
    #: The rest of the curvature: the part that it multiplies, and that of the noise's own slopes.
    #: If those could fade too, nothing would stop them from running away.
    scaled: Array
    fixed: Array

    @classmethod
    def of(cls, curvature: Array, place: int, slope: float, size: int) -> "_Exponential":
        """Divide a curvature whose exponent is ``slope`` times the intercept at ``place``."""
        own = curvature[place, place]
        level, mean = own / slope**2, slope * curvature[place] / own
        rest, fixed = curvature - level * np.outer(mean, mean), np.zeros_like(curvature)
        if len(curvature) > size + 1:  # the noise has slopes
            explained = np.linalg.lstsq(rest[:size, :size], rest[:size, size:])[0]
            fixed[size:, size:] = rest[size:, size:] - rest[size:, :size] @ explained
        return cls(level, mean, rest - fixed, fixed)

    def after(self, step: Array) -> tuple[float, Array, Array]:
        """Return the loss less its tangent, and two derivatives."""
        level, mean, scaled, fixed = self
        move, gradient = mean @ step, scaled @ step
        growth, quadratic, mixed = np.exp(move), step @ gradient / 2, np.outer(mean, gradient)
        factor = level + quadratic
        return (
            level * (np.expm1(move) - move) + growth * quadratic + step @ fixed @ step / 2,
            growth * (factor * mean + gradient) - level * mean + fixed @ step,
            growth * (factor * np.outer(mean, mean) + mixed + mixed.T + scaled) + fixed,
        )


@dataclass(frozen=True)
class _Sum:
    """A batch's likelihood, and the quadratic of the earlier rows."""

    batch: Likelihood
    centre: Array
    gradient: Array
    curvature: Array
    exponential: _Exponential | None

    def earlier(self, step: Array) -> tuple[float, Array, Array]:
        """Return the earlier rows' loss less its tangent, and two derivatives."""
        if self.exponential is not None:
            return self.exponential.after(step)
        gradient = self.curvature @ step
        return step @ gradient / 2, gradient, self.curvature

    def evaluate(self, coefficients: Array) -> Point:
        if (point := self.batch.evaluate(coefficients)).value == np.inf:
            return point
        step = coefficients - self.centre
        value, gradient, curvature = self.earlier(step)
        return point._replace(
            value=point.value + step @ self.gradient + value,
            gradient=point.gradient + self.gradient + gradient,
            curvature=point.curvature + curvature,
        )

    def information(self, coefficients: Array) -> Array:
        return self.batch.information(coefficients) + self.curvature

    def information_at(self, point: Point) -> Array:
        return self.information(point.coefficients)


class Updated(NamedTuple):
    """The next quadratic, with the mode and the objective that it came from."""

    quadratic: Quadratic
    #: Its value is what the batch has added to minus the log-likelihood.
    point: Point
    total: _Sum

    @property
    def step(self) -> Array:
        return self.point.coefficients - self.total.centre

    @property
    def prior(self) -> Array:
        own = self.quadratic
        return precision(ridges_of(own), len(own.places)) + own.precision

    @property
    def inverse(self) -> Inverse:
        return Inverse.of(plus_diagonal(self.quadratic.curvature, self.prior))


@dataclass(frozen=True)
class Batch:
    """New rows, which can be added to any of a stream's quadratics."""

    likelihood: Likelihood
    memory: Memory
    #: What the earlier rows' weights are multiplied by.
    decay: float
    #: The share of their weight that is forgotten, over the total weight.
    renewal: float
    stopping: Stopping

    def _exponential(self, curvature: Array, owners: Array) -> _Exponential | None:
        """Return the earlier rows' loss, if it is exponential in a dispersion or a Poisson mean."""
        family, size = self.likelihood.family, int(np.sum(owners == 0))
        if family.plain.follows_variance and family.sensitivity:
            intercept = int(owners.searchsorted(family.noise))
            return _Exponential.of(curvature, intercept, family.sensitivity, size)
        has_intercept = not self.memory.transform[1:, :1].any()
        if family.quadratic and family.links == ("log",) and has_intercept:
            return _Exponential.of(curvature, 0, 1.0, size)
        return None

    def _faded(self, old: Quadratic, parts: list[slice]) -> tuple[Array, Array]:
        """Return the earlier rows' gradient and curvature, after forgetting.

        Each direction is left about a row's information, even if no row renews it. That holds a
        free coefficient where it is, and lets a penalised one return to zero.
        """
        own, prior = old.curvature.diagonal(), precision(ridges_of(old), len(old.places))
        largest = np.concatenate([np.full(len(own[p]), own[p].max(initial=0)) for p in parts])
        scale = np.outer(*[np.sqrt(np.maximum(largest, np.finfo(float).tiny))] * 2)
        values, vectors = np.linalg.eigh(self.decay * old.curvature / scale)
        values = np.maximum(values, 0) + self.renewal  # a few rows may have been concave
        gradient = -(prior + old.precision) * old.coefficients - old.linear
        returning = self.renewal * largest * (prior > 0) * old.coefficients
        return self.decay * gradient + returning, vectors * values @ vectors.T * scale

    @staticmethod
    def _start(total: _Sum, parts: list[slice], owners: Array) -> Point:
        """Begin at the last mode, unless a new row is all but impossible there, or noiseless."""
        centre, identity = total.centre, np.eye(len(total.centre))
        intercepts = identity[[part.start for part in reversed(parts)]]
        without_slopes = centre * ((owners == 0) | intercepts.any(axis=0))
        moved = (centre + size * direction for size in _MOVES for direction in intercepts)
        for point in map(total.evaluate, chain([centre, without_slopes], moved)):
            if point.value < _HOPELESS and not collapsed(total.batch.family, point):
                return point
        return total.evaluate(centre)

    def add_to(self, old: Quadratic, held: Array) -> Updated:
        """Return a quadratic with this batch in it, with any other coefficients as in ``held``."""
        to_raw, others = self.likelihood.to_raw, held.copy()
        others[old.places] = 0
        own = Affine(to_raw.matrix[:, old.places], to_raw(others))
        batch = replace(self.likelihood, to_raw=own)
        owners = np.repeat(np.arange(len(self.memory.sizes)), self.memory.sizes)[old.places]
        parts = consecutive(np.unique(owners, return_counts=True)[1].tolist())
        gradient, faded = self._faded(old, parts)
        total = _Sum(batch, old.coefficients, gradient, faded, self._exponential(faded, owners))
        solution, chosen, _ = maximise_marginal(
            lambda _: total,
            ridges_of(old),
            Penalty(old.precision, old.linear),
            self._start(total, parts, owners),
            parts,
            self.stopping,
        )
        if not solution.converged:
            message = stopped_message(solution.stop, batch.family.parameters[0])
            raise NotAddedError(f"This batch was not added. {message}")
        point = solution.point
        curvature = batch.usable_curvature(point, added=total.curvature)
        new = replace(
            old, coefficients=point.coefficients, curvature=curvature, ridges=stored_ridges(chosen)
        )
        return Updated(new, point, total)
