"""The effects that a column of labels has, and their normal prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._typing import Array
from ..linalg.blocks import consecutive

#: A variance is at least this share of what one level's rows can resolve, and a correlation this
#: far from 1. So a prior always has a precision, and the fit cannot tell it from a singular one.
_JITTER = 1e-6
#: The curvature in a log deviation that the data say nothing of, which keeps its steps finite.
_LEAST_CURVATURE = 1e-2


class Prior(NamedTuple):
    """The covariance of one level's effects, ``factor @ factor.T``, with its derivatives.

    Those are whitened: they describe ``whitening @ effects``, whose covariance is the identity.
    """

    covariance: Array
    whitening: Array
    #: The derivatives of the factor, and of the covariance, in each of the factor's free entries.
    factor_slopes: Array
    slopes: Array
    n_levels: int
    #: The curvature in its entries that the data cannot give.
    least_curvature: float

    @property
    def precision(self) -> Array:
        return self.whitening.T @ self.whitening

    @property
    def cost(self) -> float:
        """Minus the log of all the levels' normalising constant."""
        return -self.n_levels * float(np.log(self.whitening.diagonal()).sum())

    def pull(self, effects: Array) -> Array:
        """Return the gradient of minus the log density, for effects of shape (effects, levels)."""
        return (self.precision @ effects).ravel()

    def moments(self, left: Array, right: Array) -> Array:
        """Return two sets of effects' products, summed over the levels and any further axis."""
        return left.reshape(len(left), -1) @ right.reshape(len(right), -1).T

    def whitened(self, moments: Array) -> Array:
        return self.whitening @ moments @ self.whitening.T

    def squares(self, moments: Array) -> float:
        """Return the sum of the squares of the whitened effects that have these moments."""
        return float(np.trace(self.whitened(moments)))

    def shortfall(self, moments: Array) -> Array:
        """Return how far the levels' whitened second moments are below the prior's, in all."""
        return self.n_levels * np.eye(len(moments)) - self.whitened(moments)

    def gradient(self, shortfall: Array) -> Array:
        """Return that of minus the log-likelihood, by Fisher's identity."""
        return np.einsum("aij,ij->a", self.slopes, shortfall) / 2

    def bending(self, shortfall: Array) -> Array:
        """Return the curvature that comes from the covariance being quadratic in its factor."""
        values, vectors = np.linalg.eigh(shortfall)
        positive, slopes = vectors * np.maximum(values, 0) @ vectors.T, self.factor_slopes
        least = self.least_curvature * np.eye(len(slopes))
        return np.einsum("aik,ij,bjk->ab", slopes, positive, slopes) + least

    def profile(self, effects: Array) -> tuple[Array, Array]:
        """Return how `pull` changes with each entry, and those changes' whitened products."""
        moves = self.slopes @ (self.whitening @ effects)
        border = -(self.whitening.T @ moves).reshape(len(moves), -1).T
        return border, np.einsum("aig,big->ab", moves, moves)


@dataclass(frozen=True)
class Grouping:
    """A few effects for each level. Each multiplies a column, in one of the family's parameters."""

    #: Each row's level.
    codes: Array
    n_levels: int
    #: Of shape (effects, rows): ones for an intercept, and a slope's column.
    values: Array
    parameters: tuple[int, ...]
    #: The entries of the covariance's lower Cholesky factor that are estimated.
    free: Array

    @property
    def size(self) -> int:
        return len(self.values) * self.n_levels

    @property
    def n_entries(self) -> int:
        """The number of its prior's arguments."""
        return int(self.free.sum())

    def totals(self, values: Array) -> Array:
        """Return the sum of some rows' values in each level."""
        return np.bincount(self.codes, values, self.n_levels)

    def blocks(self, weights: dict[tuple[int, int], Array]) -> Array:
        """Return each level's weighted cross-products, of shape (effects, effects, levels)."""
        count = len(self.values)
        result = np.empty((count, count, self.n_levels))
        for a, b in zip(*np.triu_indices(count)):
            weight = weights[self.parameters[a], self.parameters[b]]
            result[a, b] = result[b, a] = self.totals(weight * self.values[a] * self.values[b])
        return result

    def by_row(self, matrices: Array) -> dict[tuple[int, int], Any]:
        """Return what a covariance of each level's effects gives each row's parameters."""
        result: dict[tuple[int, int], Any] = {}
        for a, b in np.ndindex(matrices.shape[:2]):
            key, product = (self.parameters[a], self.parameters[b]), self.values[a] * self.values[b]
            result[key] = result.get(key, 0.0) + product * matrices[a, b][self.codes]
        return result

    def prior(self, entries: Array, resolution: Array) -> Prior:
        """Return the prior whose factor has these free entries, in units of ``resolution``."""
        factor, moves = np.zeros(self.free.shape), self._moves * resolution[:, None]
        factor[self.free] = entries
        factor *= resolution[:, None]
        covariance = factor @ factor.T
        covariance += np.diag(_JITTER * (resolution**2 + _JITTER**0.5 * covariance.diagonal()))
        whitening = lapack.dtrtri(lapack.dpotrf(covariance, lower=True)[0], lower=True)[0]
        moves = whitening @ moves
        half = moves @ (whitening @ factor).T
        least = _LEAST_CURVATURE / (1 + entries @ entries)
        return Prior(covariance, whitening, moves, half + half.mT, self.n_levels, least)

    @cached_property
    def _moves(self) -> Array:
        return np.eye(self.free.size)[self.free.ravel()].reshape(-1, *self.free.shape)


class Effects:
    """The effects of several groupings, as one vector: by grouping, then effect, then level."""

    def __init__(self, groupings: Sequence[Any]) -> None:
        self.groupings = groupings
        self.parts = consecutive([grouping.size for grouping in groupings])
        self.size = self.parts[-1].stop
        #: For each effect of each grouping: its parameter, its column, and each row's place.
        self.slots = [
            (parameter, values, part.start + effect * each.n_levels + each.codes)
            for each, part in zip(groupings, self.parts)
            for effect, (parameter, values) in enumerate(zip(each.parameters, each.values))
        ]
        #: The design of each parameter that has effects, and its transpose.
        self.designs = {index: self._design(index) for index in sorted({s[0] for s in self.slots})}
        self._transposes = {index: design.T for index, design in self.designs.items()}

    def _design(self, parameter: int) -> Any:
        _, values, places = zip(*(slot for slot in self.slots if slot[0] == parameter))
        entries = np.column_stack(values).ravel(), np.column_stack(places).ravel()
        pointers = np.arange(0, len(entries[0]) + 1, len(values))
        return sparse.csr_array((*entries, pointers), (len(values[0]), self.size))

    def split(self, vector: Array) -> list[Array]:
        """Return views of a vector, or of columns, in shape (effects, levels, ...) by grouping."""
        return [
            vector[part].reshape(len(each.values), each.n_levels, *vector.shape[1:])
            for each, part in zip(self.groupings, self.parts)
        ]

    def gather(self, values: Any) -> Any:
        """Return the transposed designs' products with each parameter's values."""
        return sum(transpose @ values[index] for index, transpose in self._transposes.items())

    def cross_products(self, weights: dict[tuple[int, int], Array]) -> Any:
        """Return the columns of ``Z' W Z`` that belong to the groupings after the first."""
        return sum(
            rows
            @ sparse.csr_array(
                (Z.data * weights[i, j].repeat(Z.indptr[1]), Z.indices, Z.indptr), Z.shape
            )
            for i, rows in self._rows.items()
            for j, Z in self._later.items()
        )

    @cached_property
    def _rows(self) -> dict[int, Any]:
        return {index: transpose.tocsr() for index, transpose in self._transposes.items()}

    @cached_property
    def _later(self) -> dict[int, Any]:
        return {index: design[:, self.parts[0].stop :] for index, design in self.designs.items()}
