"""The plainest terms: an intercept with a slope for each of some columns, and an offset."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from .._typing import Array, Matrix
from ..linalg.design import Design, KnownValues, clip, dense, shift


@dataclass(frozen=True)
class Columns:
    """Its raw coefficients are an intercept at ``origin``, and then the slopes."""

    parameter: int
    columns: Array
    origin: Array
    #: The lower and upper values, about the origin, at which the columns are held.
    winsor_limits: Array | None = None
    #: During a fit, ``[1, X]`` may be multiplied by this first. The slopes are then its columns'.
    rotation: Array | None = None

    @property
    def size(self) -> int:
        return 1 + (len(self.columns) if self.rotation is None else self.rotation.shape[1])

    @property
    def key(self) -> Hashable:
        return self.columns.tobytes(), id(self.winsor_limits), id(self.rotation)

    def design(self, X: Matrix) -> Design:
        if not len(self.columns):
            X = np.empty((X.shape[0], 0))
        else:
            X = shift(X if len(self.columns) == X.shape[1] else X[:, self.columns], self.origin)
        design = Design(X if self.winsor_limits is None else clip(X, self.winsor_limits))
        return design if self.rotation is None else Design(design.times(self.rotation))

    def labels(self, names: Sequence[str]) -> list[str]:
        return ["intercept", *(names[column] for column in self.columns)]

    def in_user_units(self, raw: Array) -> Array:
        result = raw.copy()
        result[0] -= self.origin @ raw[1:]
        return result


@dataclass(frozen=True)
class Offset:
    """A column of X that is added to the location's predictor, perhaps after a log."""

    column: int
    log: bool = False
    parameter = size = 0

    @property
    def key(self) -> Hashable:
        return self

    def values(self, X: Matrix) -> Array:
        """Return what is added to each row."""
        values = dense(X[:, [self.column]])[:, 0].astype(np.float64)
        if self.log and (values <= 0).any():
            raise ValueError(
                f"exposure must be positive, but its column of X holds {values[values <= 0][0]:g}. "
                "Drop the rows that had no exposure."
            )
        return np.log(values) if self.log else values

    def design(self, X: Matrix) -> Design:
        return KnownValues(self.values(X))

    def labels(self, names: Sequence[str]) -> list[str]:
        return []

    def in_user_units(self, raw: Array) -> Array:
        return raw
