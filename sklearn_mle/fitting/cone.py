"""Keep some slopes non-negative in every row: the coefficients then lie in a polyhedral cone.

The cone has far too many faces to list. So the nearest point in it is found by cutting planes
(Kelley, 1960): solve for the faces at hand, add those that the solution breaks most, and repeat.
Each solve is a problem of least distance, which is one of non-negative least squares (Lawson and
Hanson, 1974, chapter 23).
"""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from .._typing import Array
from ..linalg.curvature import Curvature, Inverse, solve
from ..linalg.design import dense
from ..terms.slopes import Slope
from .coordinates import Coordinates
from .ridges import Ridge

#: In units of the coefficients: how far outside a face the solver may be, and how far inside the
#: fitted model is put, so that rounding cannot turn a flat stretch the wrong way.
_SLACK, _CLEARANCE = 1e-10, 1e-9
_MOST_ROUNDS = 200
#: An indefinite curvature is given so many times its own size across the faces that bind.
_STIFFNESS = 100.0
#: Faces whose directions are within this of the others' span repeat them.
_DEPENDENT = 1e-8


class Cone:
    """The coordinates at which all monotone slopes have their signs, and the last active faces."""

    def __init__(self, coordinates: Coordinates) -> None:
        if coordinates.predictor.wide:
            raise ValueError(
                "monotonic_cst needs the coefficients' curvature as a matrix, and this sparse X "
                "has too many columns for that. Use fewer columns, or drop the constraint."
            )
        self.coordinates, bases = coordinates, coordinates.bases
        # A parameter that has been made a constant has no columns, and so no slopes to bound.
        self.slopes = [s for s in coordinates.problem.slopes if len(bases[s.parameter].columns)]
        self.units = np.ones(len(coordinates.owners))
        if coordinates.family.location:
            self.units[coordinates.parts[0]] = coordinates.scales.deviation or 1.0
        #: The coordinates that may move.
        self.free = slice(None)
        #: The inward normals of the faces on which the last point that was found lies.
        self.binding = np.empty((0, len(self.units)))

    def of_location(self) -> "Cone":
        """Return the cone in which only the location moves."""
        return self._moving(self.coordinates.parts[0])

    def with_location_held(self) -> "Cone":
        """Return the cone in which only the scale and shape parameters move."""
        return self._moving(slice(self.coordinates.parts[0].stop, len(self.units)))

    def _moving(self, free: slice) -> "Cone":
        other, parts = copy(self), self.coordinates.parts
        other.slopes = [
            s for s in self.slopes if free.start <= parts[s.parameter].start < free.stop
        ]
        other.free, other.binding = free, self.binding[:0]
        return other

    def held(self, ridges: Sequence[Ridge]) -> list[Ridge]:
        """Return the ridges with the smoothing of the constrained parameters no longer chosen."""
        parts = [self.coordinates.parts[slope.parameter] for slope in self.slopes]
        return [r._replace(automatic=r.automatic and r.part not in parts) for r in ridges]

    def _faces(self, slope: Slope, point: Array) -> Array:
        """Return the normals, one unit long, of the faces that one slope breaks most."""
        basis, columns = self.coordinates.bases[slope.parameter], slope.columns
        part = self.coordinates.parts[slope.parameter]
        to_columns = basis.transform[1 + basis.columns.searchsorted(columns)]
        coefficients = np.zeros(columns.max() + 1)
        coefficients[columns] = to_columns @ point[part]
        own = slope.violations(coefficients)[:, columns] @ to_columns
        own = own[own.any(axis=1)]
        faces = np.zeros((len(own), len(point)))
        faces[:, part] = own / np.linalg.norm(own * self.units[part], axis=1, keepdims=True)
        return faces

    def broken(self, point: Array, slack: float = _SLACK) -> Array:
        """Return some of the faces that a point lies outside, if there are any."""
        faces = np.vstack([self.binding[:0], *(self._faces(slope, point) for slope in self.slopes)])
        return faces[faces @ point < -slack]

    def _nearest(
        self, point: Array, roots: Sequence[Any], faces: Array, slack: float, clearance: float
    ) -> tuple[Array, Array]:
        """Return the nearest point, and its faces. Distance is along the columns of some roots."""
        nearest, moves = point, np.hstack([dense(faces[:, self.free] @ root) for root in roots])
        ends = np.cumsum([root.shape[1] for root in roots])
        for count in range(_MOST_ROUNDS):
            broken = self.broken(nearest, slack)
            # The faces that were given are solved for once, even if no other is broken.
            if not len(broken) and (count or not len(faces)):
                break
            added = np.hstack([dense(broken[:, self.free] @ root) for root in roots])
            faces, moves = np.vstack([faces, broken]), np.vstack([moves, added])
            multipliers = _least_distance(moves, clearance - faces @ point)
            nearest, steps = point.copy(), np.split(multipliers @ moves, ends)
            nearest[self.free] += sum(root @ step for root, step in zip(roots, steps))
            faces, moves = faces[multipliers > 0], moves[multipliers > 0]
        return nearest, faces

    def nearest(self, point: Array, covariance: Inverse) -> Array:
        """Return the point in the cone that is nearest under the free coordinates' covariance."""
        roots = covariance.roots
        nearest, self.binding = self._nearest(point, roots, self.binding, _SLACK, 0.0)
        return nearest

    def inside(self, point: Array) -> Array:
        """Return a point as it is if every slope holds, and otherwise one just within the cone."""
        root = sparse.diags_array(self.units[self.free])
        return self._nearest(point, [root], self.binding[:0], 0.0, _CLEARANCE)[0]

    def step(self, curvature: Curvature, gradient: Array, at: Array) -> Array | None:
        """Return the step to a quadratic model's minimum in the cone, or None if it has none.

        At a constrained minimum the curvature need only be definite along the binding faces. Adding
        to it across them changes no step that stays on them (Nocedal and Wright, 2006, 17.3).
        """
        free, target = self.free, at.copy()
        curvature = curvature[free, free]
        step = solve(curvature, -gradient[free])
        if step is None and len(self.binding):
            curvature = curvature + self._stiffening(curvature)
            step = solve(curvature, -gradient[free])
        if step is None:
            return None
        target[free] += step
        return self.nearest(target, Inverse.of(curvature)) - at

    def _stiffening(self, curvature: Curvature) -> Curvature:
        """Return a curvature, many times that given, in the directions that leave binding faces."""
        units, faces = self.units[self.free], self.binding[:, self.free]
        across = linalg.orth((faces * units).T, _DEPENDENT).T * faces.any(axis=0)
        sizes = np.abs(np.vecdot((across * units) @ curvature, across * units))
        root = sparse.csr_array(across / units * np.sqrt(_STIFFNESS * sizes)[:, None])
        return root.T @ root

    def coefficient_bounds(self, point: Array) -> tuple[Array, Array]:
        """Return the bounds that plain slopes put on the raw coefficients, and which are at one."""
        coordinates = self.coordinates
        starts = np.cumsum([0, *(len(basis.aliased) for basis in coordinates.bases)])
        bounds = np.outer([-np.inf, np.inf], np.ones(starts[-1]))
        is_bound = np.zeros(starts[-1], bool)
        for slope in filter(lambda slope: slope.sign, self.slopes):
            start, part = starts[slope.parameter], coordinates.parts[slope.parameter]
            basis = coordinates.bases[slope.parameter]
            place = 1 + basis.columns.searchsorted(slope.columns)
            normal = dense(basis.transform[place])[0]
            bounds[int(slope.sign == -1), start + place] = 0
            nearest = _CLEARANCE * np.linalg.norm(normal * self.units[part])
            is_bound[start + place] = abs(normal @ point[part]) < nearest
        return bounds, is_bound

    def lost_df(self, inverse: Inverse, information: Curvature) -> Array:
        """Return the effective degrees of freedom that each coordinate loses to binding faces."""
        moves = [dense(self.binding @ root) for root in inverse.roots]
        joined = np.hstack(moves)
        across = linalg.orth(joined.T / np.linalg.norm(joined, axis=1), _DEPENDENT)
        parts = np.split(across, [moves[0].shape[1]])
        held = np.sum([root @ part for root, part in zip(inverse.roots, parts)], axis=0)
        return np.vecdot(held, information @ held)


def _least_distance(moves: Array, shortfalls: Array) -> Array:
    """Return m such that ``u = m @ moves`` is the shortest u with ``moves @ u >= shortfalls``."""
    lengths = np.linalg.norm(moves, axis=1)
    if not (scale := (shortfalls / lengths).max()) > 0:
        return np.zeros(len(moves))
    matrix = np.vstack([moves.T[moves.any(axis=0)], shortfalls / scale]) / lengths
    target = np.eye(1, len(matrix), len(matrix) - 1)[0]
    solution, residual = optimize.nnls(matrix, target, maxiter=_MOST_ROUNDS * len(moves))
    # No residual means that there is no such u, as when the cone has no interior to clear.
    return solution / lengths * (scale / residual**2 if residual > _DEPENDENT else 0.0)
