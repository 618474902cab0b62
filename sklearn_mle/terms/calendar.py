"""Levels that a date's own clock and calendar give it, such as its weekday."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array, Values
from ..data.clocks import UNITS, Reading
from .functions import Entries, Levels


@dataclass(frozen=True)
class Calendar:
    """An indicator for some of the values of one of the `clocks.UNITS`."""

    column: int
    zone: str | None
    unit: str
    values: Array
    #: Whether these are all the values that were seen, and not a few that stand out from the rest.
    is_whole: bool = True
    #: Whether a `Missing` gives the missing dates an effect.
    has_missing: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.values), 1

    def _read(self, X: Array) -> Array:
        days = X[:, self.column]
        return np.where(np.isnan(days), np.nan, UNITS[self.unit](Reading(days, self.zone)))[:, None]

    def at(self, X: Array) -> Entries:
        return Levels(0, self.values).at(self._read(X))

    def novel(self, X: Array) -> Values:
        if not self.is_whole:
            return 0.0
        is_covered = self.has_missing & np.isnan(X[:, self.column])
        return Levels(0, self.values).novel(self._read(X)) * ~is_covered
