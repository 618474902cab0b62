"""What a linear predictor asks of a term, and what a likelihood asks of a predictor."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from .._typing import Array, Matrix, Values
from ..linalg.design import Design


class Term(Protocol):
    """A fitted part of one parameter's linear predictor."""

    @property
    def parameter(self) -> int:
        """The parameter that it adds to."""

    @property
    def size(self) -> int:
        """Its number of raw coefficients."""

    @property
    def key(self) -> Hashable:
        """Terms with equal keys have the same design, and share it."""

    def design(self, X: Matrix) -> Design:
        """Return its design matrix for a block of rows."""

    def labels(self, names: Sequence[str]) -> list[str]:
        """Return the name of each coefficient, given those of X's columns."""

    def in_user_units(self, raw: Array) -> Array:
        """Return coefficients, in a vector or the rows of a matrix, as they are reported."""


class Linearised(Protocol):
    """A predictor at given raw coefficients, on one block of rows."""

    #: Each parameter's values on the link scale.
    eta: list[Values]

    def gradient(self, scores: Sequence[Any]) -> Array:
        """Carry per-row first derivatives back to the raw coefficients."""

    def curvature(self, weights: dict[tuple[int, int], Array], scores: list[Array] | None) -> Any:
        """Carry per-row second derivatives back to the raw coefficients."""

    def jacobian_times(self, index: int, directions: Array) -> Array:
        """Return how each row's parameter ``index`` changes along each column of ``directions``."""

    def covariance(self, first: int, second: int, root: Array) -> Values:
        """Return each row's covariance of two parameters, along the columns of a raw root."""

    def variance(self, index: int, root: Matrix) -> Values:
        """Return each row's variance of that parameter, along the columns of a raw root."""


class Predictor(Protocol):
    """Maps raw coefficients to link-scale values."""

    def prepare(self, X: Matrix) -> Any:
        """Return a form of a block that `at` evaluates faster, time after time."""

    def at(self, X: Matrix, raw: Array) -> Linearised:
        """Evaluate one block."""


def after_steps(rows: Linearised, steps: Array) -> list[Array]:
    """Return each parameter after each column of steps, of shape (steps, rows) or (steps, 1)."""
    moves = (rows.jacobian_times(index, steps).T for index in range(len(rows.eta)))
    return [eta + move.reshape(steps.shape[1], -1) for eta, move in zip(rows.eta, moves)]
