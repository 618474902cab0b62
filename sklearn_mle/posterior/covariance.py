"""The covariance of a model's raw coefficients: dense, with a large factor, or with draws.

Each is kept as a root, whose columns are independent moves of one standard deviation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, sparse, special

from .._typing import Array, Matrix, Values
from ..linalg.design import dense
from ..terms.base import Linearised

#: An estimating equation's solution in raw coefficients, and a root of its inverse curvature.
Equation = tuple[Array, Array]
#: Returns uniform draws, given the length of each axis.
Uniform = Callable[..., Array]
#: Returns the places of the coefficients that some rows depend on. It costs a pass over them.
Reach = Callable[[], Array]


@dataclass(frozen=True, kw_only=True)
class Covariance:
    """That of a normal posterior, as ``root @ root.T``."""

    root: Array
    #: A root of the inverse penalised curvature, if ``root`` corrects that: for overdispersion, or
    #: for the error in the smoothing parameters. In a blend it covers only the scale and shape.
    curvature_root: Array | None = None
    #: If the location is a blend: the fits that it sums, each scaled by its share.
    blend: tuple[Equation, ...] = ()
    #: What tests and intervals add, to undo the priors that the user did not ask for: a move of the
    #: mode, and then further columns of the root.
    unshrinking: Array | None = None
    #: If the noise has slopes: what tests use in place of the first columns of ``root``.
    noise_root: Array | None = None
    #: Some directions, and how the covariance along them changes with each independent standard
    #: error of the noise, in shape (errors, directions, directions).
    noise_axes: Array | None = None
    noise_errors: Array | None = None
    #: If the effects are conditional means: how many of the first columns of ``curvature_root``
    #: move them while the other coefficients stay.
    n_conditional: int | None = None
    #: As sparse columns, the moves that change no training row, if some columns repeat others.
    #: Each is about as large as a standard error.
    undetermined: Any = None
    #: Why there are no standard errors or intervals, if there are none.
    withheld: str | None = None

    #: The fields that have a row for each coefficient.
    _MOVES: ClassVar[tuple[str, ...]] = (
        "root",
        "curvature_root",
        "unshrinking",
        "noise_root",
        "noise_axes",
        "undetermined",
    )

    @classmethod
    def unknown(cls, size: int, reason: str) -> Self:
        """Return one with no columns, for so many coefficients that none can be formed."""
        return cls(root=np.empty((size, 0)), withheld=reason)

    def variance(self, rows: Linearised, index: int) -> Values:
        """Return each row's variance of one parameter, on the link scale."""
        return rows.variance(index, self.root) + self.level_variance(rows, index)

    def errors(self, gradients: Array) -> Array:
        """Return the standard errors of quantities whose raw gradients are these columns."""
        moves = np.vstack([self.root.T @ gradients, self.level_root().T @ gradients])
        return np.linalg.norm(moves, axis=0)

    def draw(self, uniform: Uniform, count: int, known: Array, reach: Reach) -> Array:
        """Return so many steps from the mode, as columns, given the coefficients marked known."""
        root = self.root @ linalg.null_space(self.root[known]) if known.any() else self.root
        roots = root, self.reached_root(reach)
        return np.add(*(each @ special.ndtri(uniform(each.shape[1], count)) for each in roots))

    def level_root(self, places: Array | slice = slice(None)) -> Any:
        """Return some coefficients' rows of a sparse root of what a factor's levels have alone."""
        return sparse.csr_array(self.root[:, :0][places].shape)

    def reached_root(self, reach: Reach) -> Any:
        """Return the columns of `level_root` that move some rows."""
        return self.level_root()

    def level_variance(self, rows: Linearised, index: int) -> Values:
        """Return the part of `variance` that comes from `level_root`."""
        return 0.0

    def null_space(self, places: Array, tolerance: float) -> Array:
        """Return an orthonormal basis of what the data leave open among some aliased coefficients.

        It is for each coefficient times its row of ``root``'s length.
        """
        root, sizes = unit_rows(self.root[places])
        if self.undetermined is not None:
            return linalg.orth(dense(self.undetermined[places]) * sizes[:, None])
        # The solution has the least norm, so its root spans all that the data determine.
        return linalg.null_space(np.linalg.qr(root.T, mode="r"), tolerance)

    @property
    def is_corrected(self) -> bool:
        """Whether it is anything but the inverse curvature."""
        return self.curvature_root is not None

    @property
    def _own_root(self) -> Array:
        return self.root if self.curvature_root is None else self.curvature_root

    def equations(self, mode: Array) -> list[Equation]:
        """Return the estimating equations whose errors add up to the estimate's."""
        return [*self.blend, (mode, self._own_root)]

    def uncorrected(self) -> Self:
        """Return the inverse penalised curvature. A blend has none, and stays as it is."""
        return self if self.blend else replace(self, root=self._own_root)

    def with_noise_error(self) -> Self:
        """Return it with `noise_root` in its place."""
        if self.noise_root is None:
            return self
        rest = self.root[:, self.noise_root.shape[1] :]
        return replace(self, root=np.hstack([self.noise_root, rest]))

    def conditional(self) -> Self:
        """Return that of the random effects, given the other coefficients."""
        return replace(self, root=self._own_root[:, : self.n_conditional])

    def widened(self, columns: Array) -> Self:
        """Return it with further independent moves."""
        return replace(self, root=np.hstack([self.root, columns]))

    def mapped(self, matrix: Matrix) -> Self:
        """Return that of ``matrix`` times the coefficients."""
        moves = {name: getattr(self, name) for name in self._MOVES}
        return replace(
            self,
            blend=tuple((matrix @ solution, matrix @ root) for solution, root in self.blend),
            **{name: matrix @ columns for name, columns in moves.items() if columns is not None},
        )

    def given(self, places: list[int]) -> Self:
        """Return it once some coefficients are known."""
        is_free = np.ones(len(self.root))
        is_free[places] = 0
        curvature_root = self.curvature_root
        return replace(
            self.mapped(sparse.diags_array(is_free, format="csr")),
            root=_given(self.root, places),
            curvature_root=None if curvature_root is None else _given(curvature_root, places),
            blend=tuple((solution, _given(root, places)) for solution, root in self.blend),
        )


@dataclass(frozen=True, kw_only=True)
class LargeFactor(Covariance):
    """With an eliminated factor, as ``root @ root.T + sparse_root @ sparse_root.T``."""

    #: What each level has alone. No intercept has a part in it.
    sparse_root: Any

    _MOVES = (*Covariance._MOVES, "sparse_root")

    def level_root(self, places: Array | slice = slice(None)) -> Any:
        return self.sparse_root[places]

    def reached_root(self, reach: Reach) -> Any:
        return self.sparse_root[:, np.unique(self.sparse_root[reach()].indices)]

    def level_variance(self, rows: Linearised, index: int) -> Values:
        return rows.variance(index, self.sparse_root) if self.sparse_root.nnz else 0.0

    def dense(self, design_effects: Array | None) -> Self:
        """Return it with ``sparse_root`` moved into the dense roots.

        ``design_effects`` say how overdispersion has grown the variance along each of its columns.
        """
        used = np.unique(self.sparse_root.indices)
        own = self.sparse_root[:, used].toarray()
        plain = own if design_effects is None else own / np.sqrt(design_effects[used])
        return replace(
            self,
            root=np.hstack([own, self.root]),
            curvature_root=np.hstack([plain, self._own_root]),
            sparse_root=self.sparse_root[:, :0],
        )


@dataclass(frozen=True, kw_only=True)
class Draws(Covariance):
    """That of a posterior far from normal. Predictions use its draws, and tests its root."""

    #: Equally likely steps from the mode, as columns.
    draws: Array

    _MOVES = (*Covariance._MOVES, "draws")

    def draw(self, uniform: Uniform, count: int, known: Array, reach: Reach) -> Array:
        return self.draws[:, (uniform(count) * self.draws.shape[1]).astype(int)]


def covariance_of(root: Array, **parts: Any) -> Covariance:
    """Return the kind of covariance that has these fields, less any that are None."""
    parts = {name: part for name, part in parts.items() if part is not None}
    kind = LargeFactor if "sparse_root" in parts else Draws if "draws" in parts else Covariance
    return kind(root=root, **parts)


def unit_rows(root: Array) -> tuple[Array, Array]:
    """Return a root's rows at unit length, so that no units matter, and their lengths."""
    sizes = np.linalg.norm(root, axis=1)
    sizes[sizes == 0] = 1
    return root / sizes[:, None], sizes


def _given(root: Array, places: list[int]) -> Array:
    """Return a root of the covariance once some coefficients are known, with fewer columns."""
    moving = root[places].any(axis=0)
    if not moving.any():
        return root
    rest = root[:, moving] @ linalg.null_space(unit_rows(root[places][:, moving])[0])
    root = np.hstack([root[:, ~moving], rest])
    root[places] = 0
    return root
