"""A distribution whose rows come from several others, such as the folds of a cross-validation."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._typing import Array, Values
from .base import Distribution
from .joined import Joined, Method


class Gathered(Joined):
    """Row i is the next row of ``parts[owners[i]]``."""

    def __init__(self, parts: Sequence[Distribution], owners: Array) -> None:
        self.parts, self.owners = list(parts), owners
        kinds = {part.kind for part in parts}
        self.kind = kinds.pop() if len(kinds) == 1 else "mixed"
        order = np.argsort(owners, kind="stable")
        #: The rows of each part, and each row's place within its part.
        self.rows = np.split(order, np.bincount(owners, minlength=len(parts)).cumsum()[:-1])
        self.places = np.empty(len(owners), int)
        self.places[order] = np.concatenate([np.arange(len(rows)) for rows in self.rows])

    def __len__(self) -> int:
        return len(self.owners)

    def _take(self, rows: Any) -> Self:
        owners, places = self.owners[rows], self.places[rows]
        used = np.unique(owners) if len(owners) else np.zeros(1, int)
        parts = [self.parts[owner][places[owners == owner]] for owner in used]
        return type(self)(parts, used.searchsorted(owners))

    def _parts(self) -> Sequence[Distribution]:
        return self.parts

    def _join(self, method: Method, values: Values = 0.0) -> Array:
        values, results = np.atleast_1d(values), []
        for part, rows in zip(self.parts, self.rows):
            result = method(part, values[..., rows] if values.shape[-1] > 1 else values)
            results.append(np.broadcast_to(result, (*np.shape(result)[:-1], len(rows))))
        return np.concatenate(results, axis=-1)[..., np.argsort(np.concatenate(self.rows))]

    def _has_mass(self, y: Array) -> Values:
        return self._join(lambda part, y: part._has_mass(y), y)

    def _limits(self) -> tuple[float, ...]:
        return self.parts[0]._limits()

    def _as_recorded(self, y: Array) -> Array:
        return self._join(lambda part, y: part._as_recorded(y), y)
