"""Likelihoods that depend on something known of each row: its trials, precision or entry.

Families never see X, so each of these reads its value from the last column of the records.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from .._typing import Array, Eta, Values
from .base import Family
from .links import from_link
from .observed import Observed
from .wrapper import Wrapper


def _split(records: Array) -> tuple[Array, Array]:
    """Return the wrapped family's records, and the known values."""
    return records[..., 0] if records.shape[-1] == 2 else records[..., :-1], records[..., -1]


class _Known(Wrapper):
    def __init__(self, family: Family) -> None:
        super().__init__(family)
        self.log_scale, self.unconstrained = family.log_scale, family.unconstrained

    def _given(self, known: Array, eta: Eta) -> tuple[Family, Eta]:
        """Return the family and the parameters of rows with these known values."""
        raise NotImplementedError

    def _bind(self, records: Array, eta: Eta) -> tuple[Family, Array, Eta]:
        y, known = _split(records)
        family, eta = self._given(known, eta)
        return family, y, eta

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        family, y, eta = self._bind(y, eta)
        return family._expand(y, eta)

    def information(self, y: Array, eta: Eta) -> list[Values]:
        family, y, eta = self._bind(y, eta)
        return family.information(y, eta)

    def first_information(self, y: Array, eta: Eta) -> Values:
        family, y, eta = self._bind(y, eta)
        return family.first_information(y, eta)

    def underlying(self, y: Array, eta: Eta) -> tuple[Family, Eta]:
        family, y, eta = self._bind(y, eta)
        return family.underlying(y, eta)

    def constant(self, y: Array) -> Values:
        return self.family.constant(_split(y)[0])

    def total_constant(self, y: Array, weight: Array | None, rates: bool = False) -> float:
        return self.family.total_constant(_split(y)[0], weight, rates)

    def outside(self, y: Array) -> Array:
        return self.family.outside(_split(y)[0])

    def representative(self, y: Array) -> Array:
        return self.family.representative(_split(y)[0])

    def bounds(self, y: Array) -> tuple[Array, Array]:
        return self.family.bounds(_split(y)[0])

    def initial_eta(self, y: Array, typical: float) -> Array:
        return self.family.initial_eta(_split(y)[0], typical)

    def shift(self, y: Array, origin: float) -> Array:
        y, known = _split(y)
        return np.column_stack([self.family.shift(y, origin), known])


class WithTrials(_Known):
    """Each row's successes are out of its own number of trials."""

    def _given(self, known: Array, eta: Eta) -> tuple[Family, Eta]:
        return self.family, [*eta, known]

    def initial_eta(self, y: Array, typical: float) -> Array:
        successes, trials = self.representative(y), _split(y)[1]
        log_odds = np.log((successes + 0.5) / (trials - successes + 0.5))
        return from_link(log_odds, self.plain.links[0], self.links[0], typical)


class WithPrecision(_Known):
    """Each row's dispersion, or variance, is divided by its precision."""

    def __init__(self, family: Family, typical: float) -> None:
        super().__init__(family)
        self.typical = typical

    def _given(self, known: Array, eta: Eta) -> tuple[Family, Eta]:
        return self.family, self.plain.noisier(eta, -np.log(known))

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        # The noise that was seen is that of a typical precision, and not of 1.
        return [
            list(self.plain.noisier([centre, *start], np.log(self.typical))[1:])
            for start in self.family.starts(centre, noise)
        ]


class WithEntry(_Known):
    """Each row is truncated below at its own value."""

    family: Observed

    def __init__(self, family: Observed) -> None:
        super().__init__(family)
        self.truncated = True

    def _given(self, known: Array, eta: Eta) -> tuple[Family, Eta]:
        family, (low, high) = copy(self.family), self.family.truncation
        family.truncation, family.truncated = (np.maximum(known, low), high), True
        return family, eta

    def shift(self, y: Array, origin: float) -> Array:
        return y - origin
