"""What the trees see of a readable model's coded rows, and how far beyond those a new row lies."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Array
from ..data.clocks import UNITS, Reading
from ..data.frames import LEVELLED
from ..data.schema import Schema
from ..posterior.model import Model
from ..terms.columns import Offset

#: A level's mean is shrunk as if by so many rows at the mean of them all.
_PRIOR_ROWS = 10.0
#: The parts of a date that trees see, beside the date itself.
_CALENDAR = ("hour", "weekday", "day of month", "date")
#: A missing value goes well below the rest, where one split can set it apart.
_MISSING = -1.0


def _calendar(days: Array, zone: str | None) -> Array:
    """Return the parts of each date that recur, on its own clock."""
    reading = Reading(days, zone)
    return np.where(np.isnan(days), _MISSING, [UNITS[unit](reading) for unit in _CALENDAR]).T


@dataclass(frozen=True)
class TreeInputs:
    """The columns that the readable model reads, with their kinds, ranges and constraints."""

    columns: Array
    has_levels: Array
    is_date: Array
    low: Array
    high: Array
    #: 1 or -1 where predictions are monotone, and else 0.
    signs: Array
    #: The time zone of each of X's columns.
    zones: tuple[str | None, ...]
    #: The known parts of the location, which no learner may change.
    offsets: tuple[Offset, ...]

    @classmethod
    def of(cls, model: Model, X: Array, columns: Array, offsets: tuple[Offset, ...]) -> Self:
        """Describe some of the columns of a model's coded training rows."""
        schema = model.expander.schema if model.expander else Schema.of_numbers(X.shape[1])
        own, signs = np.array(schema.kinds)[columns], dict(model.monotone)
        low, high = (np.nan_to_num(end.reduce(X)[columns]) for end in (np.fmin, np.fmax))
        constraints = np.array([signs.get(column, 0) for column in columns], int)
        return cls(
            columns,
            np.isin(own, LEVELLED),
            own == "date",
            low,
            high,
            constraints,
            schema.zones,
            offsets,
        )

    @property
    def _cyclic(self) -> Array:
        return self.columns[self.is_date & (self.signs == 0)]

    @property
    def constraints(self) -> Array:
        """The sign of each column that `encode` returns."""
        return np.append(self.signs, np.zeros(len(_CALENDAR) * len(self._cyclic), int))

    def less_offsets(self, X: Array, location: Array) -> Array:
        """Return the part of some rows' location that their features gave."""
        return location - sum(offset.values(X) for offset in self.offsets)

    def level_means(self, X: Array, target: Array, weight: Array) -> list[Array]:
        """Return a shrunken mean for each level of each category, and last for a new level."""
        excess, tables = weight * (target - np.average(target, weights=weight)), []
        for column, last in zip(self.columns[self.has_levels], self.high[self.has_levels]):
            known = X[:, column] >= 0
            codes, size = X[known, column].astype(int), int(last) + 2
            totals = np.bincount(codes, weight[known], size) + _PRIOR_ROWS * weight.mean()
            tables.append(np.bincount(codes, excess[known], size) / totals)
        return tables

    def encode(self, X: Array, level_means: list[Array]) -> Array:
        """Return numbers as shares of their ranges, levels as their means, and dates' calendars."""
        values = X[:, self.columns]
        shares = (values - self.low) / np.where(self.high > self.low, self.high - self.low, 1)
        shares = np.nan_to_num(shares.clip(0, 1), nan=_MISSING)
        for place, means in zip(np.flatnonzero(self.has_levels), level_means):
            codes = np.nan_to_num(values[:, place], nan=-1).astype(int)
            shares[:, place] = means[codes.clip(-1, len(means) - 1)]
        calendars = (_calendar(X[:, column], self.zones[column]) for column in self._cyclic)
        return np.hstack([shares, *calendars], dtype=np.float32)

    def trust(self, X: Array, forecasts: bool) -> Array:
        """Return 1 within the training range, and less beyond: 0 from a whole range away.

        Unless the learners were judged on ``forecasts``, it is 0 for any earlier or later date.
        """
        values, free = X[:, self.columns], ~self.has_levels & (self.signs == 0)
        free &= (self.high > self.low) & ~(self.is_date & forecasts)
        beyond = np.maximum(self.low - values, values - self.high)[:, free]
        ranges = np.nan_to_num(beyond / (self.high - self.low)[free]).clip(0, 1)
        return 1 - np.where(self.is_date[free], ranges > 0, ranges).max(axis=1, initial=0)
