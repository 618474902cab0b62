"""A distribution in which some rows are described more fully than the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._typing import Array, Values
from .base import Distribution
from .joined import Joined, Method


class Piecewise(Joined):
    """``base``, except that the rows marked in ``patched`` are those of ``patch``, in order."""

    def __init__(self, base: Distribution, patch: Distribution, patched: Array) -> None:
        self.base, self.patch, self.kind = base, patch, base.kind
        self.rows = np.flatnonzero(patched)

    def __len__(self) -> int:
        return len(self.base)

    def _take(self, rows: Any) -> Distribution:
        taken = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        places = self.rows.searchsorted(taken).clip(max=len(self.rows) - 1)
        patched, base = self.rows[places] == taken, self.base._take(rows)
        if not patched.any():
            return base
        return Piecewise(base, self.patch._take(places[patched]), patched)

    def _on_threads(self, n_jobs: int | None) -> Distribution:
        self.base.n_jobs = self.patch.n_jobs = n_jobs
        return super()._on_threads(n_jobs)

    def _parts(self) -> Sequence[Distribution]:
        return self.base, self.patch

    def _join(self, method: Method, values: Values = 0.0) -> Array:
        values = np.atleast_1d(values)
        result = method(self.base, values) + np.zeros(len(self))
        own = values[..., self.rows] if values.shape[-1] > 1 else values
        result[..., self.rows] = method(self.patch, own)
        return result

    def _has_mass(self, y: Array) -> Values:
        return self.base._has_mass(y)
