"""The cycles that ``terms="auto"`` gives a date, as far as its span and its spacing allow."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from .._typing import Array
from ..data.clocks import UNITS, Reading, local
from ..data.rows import Block
from . import splines
from .builder import Builder
from .calendar import Calendar
from .functions import Curves, Functions, Product, factors
from .piece import Piece
from .priors import Prior

#: A date's cycles, in days.
PERIODS = {"yearly": 365.2425, "weekly": 7.0, "daily": 1.0}
#: A cycle is used if the dates span one of it, at so many different phases.
_FEWEST_PHASES = 3
#: Phases are the same if they agree to so many decimals of a day.
_PHASE_DECIMALS = 4
#: Dates that are never closer than this many days are months, quarters or years.
_SHORTEST_MONTH = 27.5
#: The knots of a curve that stands beside a level for each phase, and of one for each weekday.
_BESIDE_LEVELS, _BY_WEEKDAY = 4, 6
#: The most knots of a day's curve.
_MOST_IN_A_DAY = 16


def is_cyclic(functions: Functions) -> bool:
    """Return whether some functions of a single column repeat themselves."""
    return isinstance(functions, Calendar) or getattr(functions, "period", None) is not None


def is_season(piece: Piece, column: int) -> bool:
    """Return whether a piece depends on nothing but the cycles of one column."""
    return all(part.column == column and is_cyclic(part) for part in factors(piece.functions))


class Seasons:
    """The cycles of one column of dates, on its own clock."""

    def __init__(self, builder: Builder, column: int) -> None:
        self.builder, self.column, self.zone = builder, column, builder.schema.zones[column]
        self.days = builder.values(column)

    @cached_property
    def is_monthly(self) -> bool:
        return bool(np.diff(self.days).min() > _SHORTEST_MONTH)

    def curves(self, cycle: str, knots: int) -> Curves | None:
        """Return a smooth cycle, if the dates can show it."""
        period = PERIODS[cycle]
        phases = len(np.unique(np.round(local(self.days, self.zone) % period, _PHASE_DECIMALS)))
        if np.ptp(self.days) < period or phases < _FEWEST_PHASES:
            return None
        curves = self.builder.curves(splines.cycle, self.column, period, min(knots, phases))
        return self.builder.centred(curves)

    def _seen(self, unit: str, block: Block) -> Array:
        days = block.X[:, self.column].astype(np.float64)
        return np.unique(UNITS[unit](Reading(days[~np.isnan(days)], self.zone)))

    def levels(self, unit: str, cycle: str) -> Calendar | None:
        """Return a level for each value of a unit, if there are several in a whole cycle."""
        if np.ptp(self.days) < PERIODS[cycle]:
            return None
        values = self.builder.rows.sum(partial(self._seen, unit), np.union1d) * 1.0
        has_missing = self.builder.has_missing(self.column)
        levels = Calendar(self.column, self.zone, unit, values, has_missing=has_missing)
        return levels if len(values) > 1 else None

    def _functions(self, knots: int) -> Iterator[tuple[str, str, Functions | None]]:
        """Levels give a cycle its sharp turns, and say which phases were never seen."""
        if self.is_monthly:
            if months := self.levels("month", "yearly"):
                yield "yearly", "", self.curves("yearly", _BESIDE_LEVELS)
                yield "yearly", " months", months
        else:
            yield "yearly", "", self.curves("yearly", knots)
        # The weekday on which a month begins says which weekdays it has five of.
        yield "weekly", " days", (weekdays := self.levels("weekday", "weekly"))
        if self.is_monthly or not (daily := self.curves("daily", min(knots, _MOST_IN_A_DAY))):
            return
        yield "daily", "", daily
        yield "daily", " hours", self.levels("hour", "daily")
        if weekend := self.levels("weekend", "weekly"):
            yield "weekly", " weekend", Product(weekend, daily)
        if weekdays and (few := self.curves("daily", _BY_WEEKDAY)):
            yield "weekly", " shapes", Product(weekdays, few)

    def pieces(self, knots: int) -> Iterator[Piece]:
        """Yield the location's cycles."""
        for cycle, part, functions in self._functions(knots):
            label = f"Smooth({self.builder.names[self.column]}, {cycle})"
            if functions is not None:
                yield Piece.numbered(label, functions, Prior("smooth", label + part), part)
