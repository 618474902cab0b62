"""Processes in time. `mixed` integrates them out."""

from collections.abc import Iterator, Sequence
from typing import Any

from .builder import Builder
from .dynamics import Kind
from .functions import Levels
from .paths import Timeline
from .piece import Piece
from .priors import PROCESS, Prior
from .specifications import Specification


class _Process(Specification):
    """A term with a path through time, or one for each series."""

    def __init__(self, time: Any, by: Any = None) -> None:
        self.columns, self.by = (time,), by

    @property
    def _kind(self) -> Kind:
        raise NotImplementedError

    def pieces(self, builder: Builder, plain: set[int], terms: Sequence[Any]) -> Iterator[Piece]:
        (time,), name = self.columns, builder.names[self.columns[0]]
        series = "" if self.by is None else f", by={builder.names[self.by]}"
        label = f"{type(self).__name__}({name}{series})"
        if len(builder.values(time)) < 2:
            raise ValueError(f"{label} needs at least two different times in {name!r}.")
        alike = [(term.columns, term.by) for term in terms if type(term) is type(self)]
        if alike.count((self.columns, self.by)) > 1:
            raise ValueError(f"{label} is given twice for one parameter.")
        by = None if self.by is None else Levels(self.by, builder.counts(self.by)[0])
        yield from builder.missing(f"Missing({name})", time, Prior("smooth", f"gap {time}"))
        timeline = Timeline(self._kind, time, by, builder.has_missing(time))
        yield Piece.numbered(label, timeline, PROCESS)


class Trend(_Process):
    """A level, and a damped slope, that wander in time.

    The level is a random walk. The slope is an autoregression about zero, so a forecast follows the
    latest slope and then levels off. For a lasting slope, list the time as a plain column too.

    Parameters
    ----------
    time : str or int
        A column of dates, durations or numbers. They may be uneven, repeated, unsorted or missing.
    by : str or int, optional
        A column of labels. Each series gets its own path and its own starting level, and all share
        their variances.
    order : {1, 2}, default=2
        With 1 there is no slope.

    Examples
    --------
    >>> [Trend("day"), Trend("day", by="shop", order=1)]
    [Trend('day'), Trend('day', by='shop', order=1)]
    """

    order = 2

    def __init__(self, time: Any, by: Any = None, order: int = 2) -> None:
        if order not in (1, 2):
            raise ValueError(f"order must be 1 for a level, or 2 for a slope too. Got {order!r}.")
        super().__init__(time, by)
        if order == 1:  # the default is not printed
            self.order = 1

    @property
    def _kind(self) -> Kind:
        return "level" if self.order == 1 else "trend"


class Autoregressive(_Process):
    """A stationary process, whose correlation over a gap in time is ``exp(-gap / range)``.

    At even gaps it is an AR(1) process with a positive coefficient.

    Parameters
    ----------
    time : str or int
        A column of dates, durations or numbers. They may be uneven, repeated, unsorted or missing.
    by : str or int, optional
        A column of labels. Each series gets its own path, and all share a deviation and a range.

    Examples
    --------
    >>> Autoregressive("visit", by="patient")
    Autoregressive('visit', by='patient')
    """

    @property
    def _kind(self) -> Kind:
        return "autoregression"
