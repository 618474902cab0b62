"""From the inverse curvature at a maximum to the covariance that a fitted model keeps.

Each check of the model may change it: a blended mean, the error in the terms' strengths, or
overdispersed counts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array
from ..fitting.coordinates import NEGLIGIBLE_STRENGTH, Coordinates
from ..fitting.method import Guard
from ..fitting.ridges import precision, strength_errors
from ..fitting.search import Found
from ..guards.draws import draw_coefficients
from ..guards.overdispersion import Counts, counts_of, moment_estimate, score_sums, widen
from ..guards.protected_mean import Blend
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal
from ..linalg.curvature import Inverse
from ..streaming.remembering import remember
from .unshrinking import unshrinking


@dataclass(frozen=True)
class Covariance:
    """A maximum, with the inverse of its penalised curvature."""

    coordinates: Coordinates
    found: Found
    blend: Blend | None
    inverse: Inverse
    #: From the coordinates to the fitted predictor's coefficients.
    to_raw: Affine

    def fields(self, status: list[Array], df: float, is_maximum: bool) -> dict[str, Any]:
        """Return the posterior's fields, and mark in ``status`` any that prove to be aliased."""
        coordinates, found, to_raw = self.coordinates, self.found, self.to_raw
        data, selected = coordinates.problem.data, coordinates.problem.l1_ratio
        root, has_large_factor = self.inverse.root, self.inverse.sparse_root is not None
        # Each estimating equation's solution and root, from which robust errors are found.
        equations = [(to_raw(found.coefficients), to_raw.directions(root))]
        fields, errors = dict[str, Any](), root[:, :0]
        if any(coordinates.groups):
            errors = strength_errors(found.ridges, found.coefficients, root)
            fields |= {"equations": equations, "unshrinking": self._unshrinking()}

        if self.blend is not None:
            size, count = self.blend.root.shape
            later = equations[0][0], to_raw.directions(root[:, count:])
            equations = fields["equations"] = [*self.blend.equations, later]
            root = block_diagonal([self.blend.root, root[size:, count:]])
        elif (coordinates.family.censored or coordinates.family.truncated) and not (
            has_large_factor or selected
        ):
            draws = draw_coefficients(coordinates, found, root)
            fields["draws"] = None if draws is None else to_raw.directions(draws)
        if has_large_factor:
            root, fields["undetermined"] = self._without_aliased(root, status)

        sums, levels = None, self.inverse.sparse_root
        if (counts := self._counts()) is not None:
            sums = score_sums(counts, data.training)
            if (estimate := moment_estimate(sums, df)) is not None:
                estimate, root, levels = widen(counts, data.response, estimate, sums, root, levels)
                fields |= {"overdispersion": estimate, "equations": equations}

        if is_maximum and not selected:
            fields["memory"] = remember(coordinates, found, self.blend, sums, self.inverse.root)
        fields["root"] = to_raw.directions(np.hstack([root, errors]))
        if any(basis.unseen is not None for basis in coordinates.bases):
            fields["root"] = np.hstack([fields["root"], self._unseen_root()])
        if has_large_factor:
            fields["sparse_root"] = to_raw.directions(levels)
        return fields

    def _unshrinking(self) -> Array | None:
        """Return the raw moves with which inference undoes the shrinkage of automatic effects."""
        moves = unshrinking(self.found.ridges, self.found.coefficients, self.inverse.root)
        return None if moves is None else self.to_raw.directions(moves)

    def _without_aliased(self, root: Array, status: list[Array]) -> tuple[Array, Array | None]:
        """Mark and split off the directions in which a large plain factor repeats other columns.

        Only the factor's negligible ridge holds those, so it makes up most of their precision.
        """
        ridges = [ridge for ridge in self.found.ridges if ridge.strength <= NEGLIGIBLE_STRENGTH]
        if not ridges:
            return root, None
        shares, directions = np.linalg.eigh(root.T * precision(ridges, len(root)) @ root)
        parts = root @ directions[:, shares > 0.5], root @ directions[:, shares <= 0.5]
        undetermined, rest = (np.linalg.norm(self.to_raw.directions(p), axis=1) for p in parts)
        aliased = np.split(undetermined > rest, np.cumsum(list(map(len, status)))[:-1])
        for own, marks in zip(status, aliased):
            own[marks & (own == "")] = "aliased"
        return parts[1], self.to_raw.directions(parts[0]) if parts[0].size else None

    def _counts(self) -> Counts | None:
        """Return the fitted counts, if they are to be tested for overdispersion."""
        coordinates, problem = self.coordinates, self.coordinates.problem
        wanted = Guard.OVERDISPERSION in problem.method.guards
        if not (wanted and coordinates.family.plain.fixed_dispersion):
            return None
        data, coefficients = problem.data, self.found.coefficients
        return counts_of(coordinates.likelihood, data.response, data.training, coefficients)

    def _unseen_root(self) -> Array:
        """Return a root of the prior covariance, along directions that no training row involves."""
        coordinates = self.coordinates
        roots = [basis.transform[:, :0] for basis in coordinates.bases]
        for ridge in reversed(self.found.ridges):  # the plain columns' is a parameter's first
            index = coordinates.owners[ridge.part.start]
            if (unseen := coordinates.bases[index].unseen) is not None:
                roots[index] = unseen * (ridge.unit / np.sqrt(ridge.strength))
        return block_diagonal(roots)
