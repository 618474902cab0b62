"""Each parameter as a sum of terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._typing import Array, Matrix, Values
from ..linalg.blocks import consecutive
from ..linalg.coded import dense_variances, sparse_variances
from ..linalg.design import Design, Operator
from .base import Term

#: Compressing a covariance's root repays its cost past so many rows for each of its columns.
_ROWS_TO_COMPRESS, _FEWEST_TO_COMPRESS = 20, 1000


class Prepared(list[Design]):
    """Each term's design for a block of rows."""


@dataclass(frozen=True)
class LinearPredictor:
    """Its raw coefficients are those of its terms in turn. Those begin with one per parameter."""

    terms: tuple[Term, ...]
    #: Whether curvatures are operators, since a matrix would be too large.
    wide: bool = False
    #: Whether they are sparse matrices, since a large factor's levels are most of the coefficients.
    sparse: bool = False

    @cached_property
    def parts(self) -> list[slice]:
        """Where each term lies among the raw coefficients."""
        return consecutive([term.size for term in self.terms])

    def _each(self, make: Callable[[Term], Design]) -> Prepared:
        made: dict[Any, Design] = {}
        keys = [term.key for term in self.terms]
        for term, key in zip(self.terms, keys):
            if key not in made:
                made[key] = make(term)
        return Prepared(made[key] for key in keys)

    def prepare(self, X: Matrix) -> Prepared:
        return self._each(lambda term: term.design(X) if self.wide else term.design(X).prepared())

    def at(self, X: Any, raw: Array) -> "LinearBlock":
        designs = X if isinstance(X, Prepared) else self._each(lambda term: term.design(X))
        return LinearBlock(self, designs, raw)

    def in_user_units(self, raw: Array) -> Array:
        """Return coefficients, in a vector or the rows of a matrix, as they are reported."""
        return np.concatenate([t.in_user_units(raw[p]) for t, p in zip(self.terms, self.parts)])

    def labels(self, parameters: Sequence[str], names: Sequence[str]) -> list[tuple[str, str]]:
        """Return the parameter and the name of each raw coefficient."""
        return [(parameters[t.parameter], label) for t in self.terms for label in t.labels(names)]


class LinearBlock:
    """A linear predictor on one block of rows."""

    def __init__(self, predictor: LinearPredictor, designs: list[Design], raw: Array) -> None:
        self.predictor, self.size = predictor, len(raw)
        self.eta: list[Values] = []
        #: For each parameter, the design of each term that has coefficients, and their place.
        self.terms: list[list[tuple[Design, slice]]] = []
        for term, design, part in zip(predictor.terms, designs, predictor.parts):
            values, index = design.times(raw[part]), term.parameter
            if index == len(self.eta):
                self.eta.append(values)
                self.terms.append([])
            else:
                self.eta[index] = self.eta[index] + values
            if design.size:
                self.terms[index].append((design, part))

    def gradient(self, scores: Sequence[Any]) -> Array:
        """Scores may have a column for each of several sums. Those of a parameter may be None."""
        given = scores[1] if scores[0] is None else scores[0]
        result = np.zeros((self.size, *given.shape[1:]))
        for terms, score in zip(self.terms, scores):
            for design, part in terms if score is not None else ():
                result[part] = design.transposed_times(score)
        return result

    def curvature(self, weights: dict[tuple[int, int], Array], scores: Any = None) -> Any:
        if self.predictor.wide:
            return self._operator(weights)
        pairs = [
            (left, rows, weight, right, columns)
            for (i, j), weight in weights.items()
            for place, (left, rows) in enumerate(self.terms[i])
            for right, columns in self.terms[j][place if i == j else 0 :]
        ]
        if self.predictor.sparse:
            return self._sparse(pairs)
        result = np.zeros((self.size, self.size))
        for left, rows, weight, right, columns in pairs:
            result[rows, columns] = gram = left.gram(weight, right)
            if rows != columns:
                result[columns, rows] = gram.T
        return result

    def gram(self, index: int, weight: Array) -> Any:
        """Return the block of a curvature that belongs to one parameter's columns."""
        ((design, _),) = self.terms[index]
        return (design.sparse_gram if self.predictor.sparse else design.gram)(weight, design)

    def _sparse(self, pairs: list[tuple[Design, slice, Array, Design, slice]]) -> Any:
        parts = [part for terms in self.terms for _, part in terms]
        sizes = [part.stop - part.start for part in parts]
        blocks = [[sparse.csr_array((height, width)) for width in sizes] for height in sizes]
        for left, rows, weight, right, columns in pairs:
            i, j = parts.index(rows), parts.index(columns)
            blocks[i][j] = left.sparse_gram(weight, right)
            if i != j:
                blocks[j][i] = blocks[i][j].T.tocsr()
        return sparse.block_array(blocks, format="csr")

    def _operator(self, weights: dict[tuple[int, int], Array]) -> Operator:
        def product(vector: Array) -> Array:
            moves = [_times(terms, vector) for terms in self.terms]
            forces: list[Values] = [0.0] * len(moves)
            for (i, j), weight in weights.items():
                for row, column in {(i, j), (j, i)}:
                    forces[row] = forces[row] + weight * moves[column]
            return self.gradient(forces)

        diagonal = np.zeros(self.size)
        for index, terms in enumerate(self.terms):
            for design, part in terms:
                diagonal[part] = design.gram_diagonal(np.abs(weights[index, index]))
        return Operator(product, diagonal)

    def jacobian_times(self, index: int, directions: Array) -> Array:
        return _times(self.terms[index], directions)

    def covariance(self, first: int, second: int, root: Array) -> Values:
        places = [np.r_[tuple(part for _, part in self.terms[k])] for k in (first, second)]
        root = root[:, root[places[0]].any(axis=0) & root[places[1]].any(axis=0)]
        if len(places[1]) < root.shape[1]:  # it is quicker along the second's own coefficients
            own = np.zeros((len(root), len(places[1])))
            own[places[1], range(len(places[1]))] = 1
            pair = root @ root[places[1]].T, own
        else:
            pair = root, root
        return np.vecdot(*map(self.jacobian_times, (first, second), pair)) if root.size else 0.0

    def variance(self, index: int, root: Matrix) -> Values:
        terms = self.terms[index]
        if sparse.issparse(root):  # an intercept has no part in a sparse root
            return sum(share for each in _slopes(terms, root) for share in sparse_variances(*each))
        own = slice(terms[0][1].start, terms[-1][1].stop)
        size, n_rows = own.stop - own.start, np.size(self.eta[index])
        if size < root.shape[1] < (n_rows - _FEWEST_TO_COMPRESS) / _ROWS_TO_COMPRESS:
            # The same covariance, from no more columns than this parameter has coefficients.
            compressed = np.tril(lapack.dgeqrf(root[own].T)[0].T[:, :size])
            root = np.zeros((len(root), size))
            root[own] = compressed
        intercept = sum(root[part.start] for _, part in terms)
        return dense_variances(np.asarray(intercept), _slopes(terms, root))


def _slopes(terms: list[tuple[Design, slice]], root: Matrix) -> list[tuple[Matrix, Matrix]]:
    """Return the columns of each term that has any, with their slopes' rows of a root."""
    return [(d.X, root[part.start + 1 : part.stop]) for d, part in terms if d.size > 1]


def _times(terms: list[tuple[Design, slice]], coefficients: Array) -> Values:
    (design, part), *others = terms
    total = design.times(coefficients[part])
    for design, part in others:
        total = total + design.times(coefficients[part])
    return total
