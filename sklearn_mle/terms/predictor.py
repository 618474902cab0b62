"""Each parameter as a linear function of its own columns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._typing import Array, Matrix, Values
from ..linalg.design import Design, Operator, StackedDesign, dense, shift


@dataclass(frozen=True)
class Basis:
    """Well-scaled coordinates for one parameter's coefficients.

    ``transform`` maps them to an intercept at the origin and one slope for each of ``columns``.
    """

    columns: Array
    transform: Matrix
    #: Which of the intercept and slopes the data leave open.
    aliased: Array
    #: The coordinates that are slopes free of units, if the basis was made for a penalty.
    penalised: Array | None = None
    #: Whether the columns are so nearly dependent that blocks must be transformed before products.
    ill_conditioned: bool = False


@dataclass(frozen=True)
class Offset:
    """A column of X that is added to the first parameter's predictor, perhaps after a log."""

    column: int
    log: bool = False

    def values(self, X: Matrix) -> Array:
        values = dense(X[:, [self.column]])[:, 0].astype(np.float64)
        if self.log and (values <= 0).any():
            raise ValueError(
                f"exposure must be positive, but its column of X holds {values[values <= 0][0]:g}. "
                "Drop the rows that had no exposure."
            )
        return np.log(values) if self.log else values


class Prepared(NamedTuple):
    """What a linear predictor takes from a block of X."""

    designs: list[Design]
    offsets: list[Array]


def consecutive(sizes: list[int]) -> list[slice]:
    """Return the slices that cut a vector into parts of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


@dataclass(frozen=True)
class LinearPredictor:
    """Raw coefficients are, for each parameter, an intercept at ``origin`` and then its slopes."""

    origin: Array
    columns: list[Array]
    #: Raw coefficients are ``base + transform @ coefficients``.
    transform: Matrix
    base: Values = 0.0
    offsets: tuple[Offset, ...] = ()
    #: Each parameter's basis, if it is ill-conditioned. Its raw slopes are then its coordinates.
    rotations: tuple[Array | None, ...] = ()

    @classmethod
    def of(
        cls, origin: Array, bases: list[Basis], offsets: tuple[Offset, ...] = ()
    ) -> "LinearPredictor":
        """Join one basis per parameter."""
        sizes = [basis.transform.shape[1] for basis in bases]
        transforms = [
            np.eye(size + 1, size, -1) if basis.ill_conditioned else basis.transform
            for basis, size in zip(bases, sizes)
        ]
        rotations = tuple(basis.transform if basis.ill_conditioned else None for basis in bases)
        columns = [basis.columns for basis in bases]
        return cls(origin, columns, block_diagonal(transforms), 0.0, offsets, rotations)

    @cached_property
    def parts(self) -> list[slice]:
        """Where each parameter lies among the raw coefficients."""
        rotations = self.rotations or [None] * len(self.columns)
        return consecutive(
            [1 + (len(c) if r is None else r.shape[1]) for c, r in zip(self.columns, rotations)]
        )

    @property
    def wide(self) -> bool:
        """Whether curvatures are operators."""
        return not isinstance(self.transform, np.ndarray)

    def designs(self, X: Matrix) -> list[Design]:
        """Return each parameter's columns of a block."""
        X, designs = shift(X, self.origin), []
        for index, columns in enumerate(self.columns):
            design = Design(X if len(columns) == X.shape[1] else X[:, columns])
            if self.rotations and (rotation := self.rotations[index]) is not None:
                design = Design(design.times(rotation))
            designs.append(design)
        return designs

    def prepare(self, X: Matrix) -> "Prepared":
        designs, offsets = self.designs(X), [offset.values(X) for offset in self.offsets]
        if all(isinstance(design.X, np.ndarray) for design in designs):
            distinct = {id(design.X): design.X for design in designs}
            stacked = {key: StackedDesign(matrix) for key, matrix in distinct.items()}
            designs = [stacked[id(design.X)] for design in designs]
        elif not self.wide:  # SciPy multiplies a few long columns faster than many short rows
            designs = [
                Design(sparse.csc_array(design.X)) if sparse.issparse(design.X) else design
                for design in designs
            ]
        return Prepared(designs, offsets)

    def raw(self, coefficients: Array) -> Array:
        return self.base + self.transform @ coefficients

    def at(self, X: Any, raw: Array) -> "LinearBlock":
        if not isinstance(X, Prepared):
            X = Prepared(self.designs(X), [offset.values(X) for offset in self.offsets])
        block = LinearBlock(X.designs, self.parts, raw, self.wide)
        block.eta[0] = sum(X.offsets, start=block.eta[0])
        return block

    def gradient(self, total: Array) -> Array:
        return self.transform.T @ total

    def curvature(self, total: Any) -> Any:
        transform = self.transform
        if isinstance(total, Operator):
            # The diagonal only preconditions, so its cross terms can go.
            diagonal = transform.power(2).T @ total.diagonal()
            return Operator(lambda v: transform.T @ (total @ (transform @ v)), diagonal)
        if len(total) > 100:  # often only one parameter has any curvature
            used = np.flatnonzero(total.any(axis=0))
            transform, total = transform[used], total[used][:, used]
            moved = np.flatnonzero(transform.any(axis=0))
            result, transform = np.zeros((transform.shape[1],) * 2), transform[:, moved]
            result[np.ix_(moved, moved)] = transform.T @ total @ transform
            return result
        return transform.T @ total @ transform

    def in_user_units(self, raw: Array) -> Array:
        """Move the intercepts, in a vector or the rows of a matrix, from the origin to zero."""
        result = raw.copy()
        for part, columns in zip(self.parts, self.columns):
            result[part.start] -= self.origin[columns] @ raw[part][1:]
        return result

    def by_column(self, count: int) -> list[tuple[Values, Array]]:
        """Return each parameter's fitted intercept, and its slope in each of X's columns."""
        raw, slopes = self.in_user_units(self.base), np.zeros((len(self.parts), count))
        for row, part, columns in zip(slopes, self.parts, self.columns):
            row[columns] = raw[part][1:]
        return [(raw[part.start], row) for part, row in zip(self.parts, slopes)]

    def terms(self, parameters: tuple[str, ...], columns: list[str]) -> list[tuple[str, str]]:
        """Return the parameter and name of each raw coefficient."""
        return [
            (parameter, name)
            for parameter, used in zip(parameters, self.columns)
            for name in ["intercept", *(columns[column] for column in used)]
        ]


class LinearBlock:
    """A linear predictor on one block of rows."""

    def __init__(self, designs: list[Design], parts: list[slice], raw: Array, wide: bool) -> None:
        self.designs, self.parts, self.wide = designs, parts, wide
        self.eta = [design.times(raw[part]) for design, part in zip(designs, parts)]

    def gradient(self, scores: list[Array]) -> Array:
        return np.concatenate([d.transposed_times(s) for d, s in zip(self.designs, scores)])

    def curvature(self, weights: dict[tuple[int, int], Array], scores: Any = None) -> Any:
        if self.wide:
            return self._operator(weights)
        result = np.zeros((self.parts[-1].stop,) * 2)
        for (i, j), weight in weights.items():
            result[self.parts[i], self.parts[j]] = gram = self.designs[i].gram(
                weight, self.designs[j]
            )
            if i != j:
                result[self.parts[j], self.parts[i]] = gram.T
        return result

    def _operator(self, weights: dict[tuple[int, int], Array]) -> Operator:
        indices = range(len(self.designs))

        def product(vector: Array) -> Array:
            moves = [design.times(vector[part]) for design, part in zip(self.designs, self.parts)]
            forces: list[Values] = [0.0 for _ in indices]
            for (i, j), weight in weights.items():
                for row, column in {(i, j), (j, i)}:
                    forces[row] = forces[row] + weight * moves[column]
            return self.gradient(forces)

        diagonals = [self.designs[i].gram_diagonal(np.abs(weights[i, i])) for i in indices]
        return Operator(product, np.concatenate(diagonals))

    def jacobian_times(self, index: int, directions: Array) -> Array:
        return self.designs[index].times(directions[self.parts[index]])

    def variance(self, index: int, root: Array) -> Values:
        design, root = self.designs[index], root[self.parts[index]]
        if 1 < design.size < root.shape[1] < design.X.shape[0] / 20 - 50:
            # The same covariance, from no more columns than this parameter has coefficients.
            root = np.tril(lapack.dgeqrf(root.T)[0].T[:, : design.size])
        spread = design.times(root)
        return np.einsum("...j,...j->...", spread, spread)


def block_diagonal(blocks: list[Matrix]) -> Matrix:
    """Join matrices along a diagonal; the result is sparse if any of them is."""
    if len(blocks) == 1:
        return blocks[0]
    if not all(isinstance(block, np.ndarray) for block in blocks):
        return sparse.csr_array(sparse.block_diag(blocks))
    # SciPy's own function would be a third of a small fit.
    heights, widths = zip(*(block.shape for block in blocks))
    result, row, column = np.zeros((sum(heights), sum(widths))), 0, 0
    for block, height, width in zip(blocks, heights, widths):
        result[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return result
