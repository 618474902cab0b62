"""From the inverse curvature at a maximum to the covariance that a fitted model keeps.

Each check of the model may change it: a blended mean, the error in the terms' smoothing parameters,
or overdispersed counts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ..fitting.coordinates import NEGLIGIBLE_SMOOTHING, Coordinates
from ..fitting.method import Guard
from ..fitting.ridges import precision, smoothing_errors
from ..fitting.search import Found
from ..fitting.unshrinking import followed, is_orthogonal, unshrinking, weak_precision
from ..guards.draws import draw_coefficients
from ..guards.overdispersion import Counts, counts_of, moment_estimate, score_sums, widen
from ..guards.protected_mean import Blend
from ..least_squares.bases import undetermined_moves
from ..linalg.affine import Affine
from ..linalg.blocks import block_diagonal
from ..linalg.curvature import Inverse
from ..posterior.covariance import covariance_of
from ..streaming.remembering import remember
from .modelled_noise import allow_for_noise, matters

#: A direction is aliased if the negligible ridges give it more than this share of its precision.
_ALIASED_SHARE = 0.5


def undetermined(coordinates: Coordinates, root: Array) -> Any:
    """Return `Covariance.undetermined` for the plain columns, given a root in the coordinates."""
    errors = [float(np.linalg.norm(root[part][:1])) for part in coordinates.parts]
    return undetermined_moves(coordinates.bases, errors)


@dataclass(frozen=True)
class InvertedMaximum:
    """A maximum, with the inverse of its penalised curvature."""

    coordinates: Coordinates
    found: Found
    blend: Blend | None
    inverse: Inverse
    #: From the coordinates to the fitted predictor's coefficients.
    to_raw: Affine

    def fields(
        self, status: list[Array], df: float, is_maximum: bool, withheld: str | None
    ) -> dict[str, Any]:
        """Return the posterior's fields, and mark in ``status`` any that prove to be aliased."""
        coordinates, found, raw = self.coordinates, self.found, self._raw
        family = coordinates.family
        data, selected = coordinates.problem.data, coordinates.problem.l1_ratio
        root, levels = self.inverse.root, self.inverse.sparse_root
        fields, parts = dict[str, Any](), dict[str, Any](withheld=withheld)
        curvature_root, errors = root, root[:, :0]
        is_interior = not selected and found.cone is None
        if any(coordinates.groups):
            errors = smoothing_errors(found.ridges, found.coefficients, root)

        if self.blend is not None:
            size, count = self.blend.root.shape
            origin = coordinates.origin * np.eye(1, len(self.blend.equations[0][0]))[0]
            parts["blend"] = tuple((mode + origin, own) for mode, own in self.blend.equations)
            curvature_root = root[:, count:]
            root = block_diagonal([self.blend.root, root[size:, count:]])
        elif (family.censored or family.truncated) and levels is None and is_interior:
            parts["draws"] = raw(draw_coefficients(coordinates, found, root))
        parts |= self._for_tests(root, is_maximum)
        parts["undetermined"] = undetermined(coordinates, root)
        if levels is not None:
            root, parts["undetermined"] = self._without_aliased(root, status, parts["undetermined"])

        sums = None
        if (counts := self._counts()) is not None:
            sums = score_sums(counts, data.training)
            if (estimate := moment_estimate(sums, df)) is not None:
                estimate, root, levels = widen(counts, data.response, estimate, sums, root, levels)
                fields["overdispersion"] = estimate

        if any(coordinates.groups) or root is not self.inverse.root:
            parts["curvature_root"] = raw(curvature_root)
        if is_maximum and is_interior:
            fields["memory"] = remember(coordinates, found, self.blend, sums, self.inverse.root)
        covariance = covariance_of(raw(np.hstack([root, errors])), sparse_root=raw(levels), **parts)
        if any(basis.unseen is not None for basis in coordinates.bases):
            covariance = covariance.widened(self._unseen_root())
        return fields | {"covariance": covariance}

    def _raw(self, columns: Any) -> Any:
        """Convert directions to the raw coefficients, if there are any."""
        return None if columns is None else self.to_raw.directions(columns)

    def _for_tests(self, root: Array, is_maximum: bool) -> dict[str, Any]:
        """Return the fields that only inference reads, given the root of the fit or its blend."""
        coordinates, found = self.coordinates, self.found
        if coordinates.problem.l1_ratio:  # a lasso has no tests
            return {}
        fitted = found.penalty.precision
        weak = weak_precision(found.ridges, fitted)
        size, own = coordinates.parts[0].stop, self.inverse.root
        apart = size if self.blend or is_orthogonal(coordinates.family) else 0
        is_regular = is_maximum and self.inverse.sparse_root is None
        moves = unshrinking(found.coefficients, own, fitted, weak, apart)
        if moves is not None and is_regular and found.cone is None:
            moves = followed(found, own, moves, size, apart)
        parts = {"unshrinking": self._raw(moves)}
        if is_regular and matters(coordinates, own, moves):
            parts |= allow_for_noise(coordinates, coordinates.likelihood, found, root, self._raw)
        return parts

    def _without_aliased(self, root: Array, status: list[Array], known: Any) -> tuple[Array, Any]:
        """Mark and split off the directions in which a large plain factor repeats other columns.

        Only the factor's negligible ridge holds those, so it makes up most of their precision.
        """
        ridges = [ridge for ridge in self.found.ridges if ridge.smoothing <= NEGLIGIBLE_SMOOTHING]
        if not ridges:
            return root, known
        shares, directions = np.linalg.eigh(root.T * precision(ridges, len(root)) @ root)
        aliased = root @ directions[:, shares > _ALIASED_SHARE]
        identified = root @ directions[:, shares <= _ALIASED_SHARE]
        loose, rest = (np.linalg.norm(self._raw(each), axis=1) for each in (aliased, identified))
        ends = np.cumsum(list(map(len, status)))
        for own, marks in zip(status, np.split(loose > rest, ends[:-1])):
            own[marks & (own == "")] = "aliased"
        if not aliased.size:
            return identified, known
        # They are as long as the negligible ridge allows. Bring them to the size of the errors.
        size = np.linalg.norm(identified) / np.sqrt(len(shares)) / np.linalg.norm(aliased, axis=0)
        moves = sparse.csr_array(self._raw(aliased * size))
        return identified, moves if known is None else sparse.hstack([known, moves], "csr")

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
        for ridge in reversed(self.found.ridges):  # so that the plain columns' ridge comes last
            index = coordinates.owners[ridge.part.start]
            if (unseen := coordinates.bases[index].unseen) is not None:
                roots[index] = unseen * (ridge.unit / np.sqrt(ridge.smoothing))
        return block_diagonal(roots)
