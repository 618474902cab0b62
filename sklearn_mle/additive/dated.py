"""A column of dates, with what an automatic fit has left there, and the terms that it calls for.

That fit is a screen. Its curve in time, and the pairs that only let a cycle or a series follow that
curve, were chosen as if the rows were independent. Processes take their place.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.rows import Block
from ..posterior.coefficients import Posterior
from ..selection.dates import names_series, persists, prefers_log, special_days
from ..terms.builder import Builder
from ..terms.calendar import Calendar
from ..terms.functions import Curves, Levels, factors, width
from ..terms.paths import Timeline
from ..terms.piece import Piece
from ..terms.priors import PROCESS, Prior
from ..terms.seasons import PERIODS, Seasons, is_cyclic, is_season
from ..terms.slopes import follows
from ..terms.time import Autoregressive, Trend

#: A cycle may change if the dates span so many of it, and if the number of times, multiplied by
#: the square of the number of its phases, is at most this.
_FEWEST_PERIODS, _MOST_WORK = 3, 3e6
#: A panel with more series than this has no shared path, which would widen the band too far.
_MOST_SHARING = 12
#: More distinct times than this are rounded to as many.
_MOST_TIMES = 20_000


class Residuals(NamedTuple):
    """Some training rows under a fit."""

    X: Array
    y: Array
    predictions: Array
    #: Each row's weight in the location's scoring step, and its residual there.
    information: Array
    working: Array


def residuals_of(model: Posterior, block: Block) -> list[Residuals]:
    """Return those of some coded rows, in a list, so that blocks add up."""
    family, X = model.response.recorded, block.X.astype(np.float64, copy=False)
    eta = model.eta(model.expander.expand(X))
    information = np.maximum(family.first_information(block.y, eta), np.finfo(float).tiny)
    working = np.nan_to_num(family.derivatives(block.y, eta, 1).score[0] / information)
    plain, own = family.underlying(block.y, eta)
    predictions = plain.prediction(own) + np.zeros(len(X))
    y = family.representative(block.y)
    return [Residuals(X, y, predictions, block.weighted(information), working)]


@dataclass
class Dated:
    """One column of dates."""

    builder: Builder
    model: Posterior
    residuals: Residuals
    column: int
    #: The location's automatic columns, of which one may name a panel's series.
    columns: list[int]

    @cached_property
    def _is_known(self) -> Array:
        return ~np.isnan(self.residuals.X[:, self.column])

    def _known(self, column: int) -> Array:
        return self.residuals.X[self._is_known, column]

    @cached_property
    def _seasons(self) -> Seasons:
        return Seasons(self.builder, self.column)

    @cached_property
    def by(self) -> int | None:
        """The category with the fewest levels that makes the rows a panel."""
        builder, times = self.builder, self._known(self.column)
        categories = filter(builder.has_levels, self.columns)
        ordered = sorted(categories, key=lambda column: len(builder.counts(column)[0]))
        return next((c for c in ordered if names_series(self._known(c), times)), None)

    @cached_property
    def _instants(self) -> Array:
        return (0 if self.by is None else self._known(self.by)) + 1j * self._known(self.column)

    @cached_property
    def _has_shared_trend(self) -> bool:
        """Whether all rows share a `Trend`, whose slope then stands in for the date's line."""
        return self.by is None or len(self.builder.counts(self.by)[0]) <= _MOST_SHARING

    def owns(self, piece: Piece) -> bool:
        """Return whether a piece depends only on the date, and on any panel's labels."""
        return {part.column for part in factors(piece.functions)} <= {self.column, self.by}

    def is_automatic_in(self, piece: Piece) -> bool:
        """Return whether a piece is shrunk, and depends on the date."""
        return (
            piece.prior.has_variance
            and not piece.is_random
            and follows(piece.functions, self.column)
        )

    def gives_way(self, piece: Piece) -> bool:
        """Return whether a piece is automatic, and the processes do its work."""
        if not (self.owns(piece) and piece.prior.has_variance and not piece.is_random):
            return False
        parts = factors(piece.functions)
        if is_season(piece, self.column):
            return len(parts) > 1 and not isinstance(parts[0], Calendar)  # two cycles' pair
        if any(isinstance(part, Levels) for part in parts):
            return not any(map(is_cyclic, parts))
        is_line = isinstance(parts[0], Curves) and width(piece.functions) == 1
        return self._has_shared_trend if is_line else width(piece.functions) > 1

    def _is_bend(self, piece: Piece) -> bool:
        """Return whether a piece bends with time, as a cycle does that is not seen twice."""
        if is_season(piece, self.column):
            return np.ptp(self._seasons.days) < 2 * (getattr(piece.functions, "period", None) or 0)
        return self.gives_way(piece) and width(piece.functions) > 1

    def effects(self, pieces: list[Piece]) -> Array:
        """Return what some of the location's pieces add to each row."""
        expander, own = self.model.expander, self.model.predictor.terms[0].columns
        columns, slopes = expander.columns(pieces), np.zeros(len(expander.names))
        slopes[columns] = self.model.mode[1 + own.searchsorted(columns)]
        return self.model.map(lambda X: X @ slopes, self.residuals.X)

    def _standardised(self, residuals: Array) -> Array:
        return (residuals * np.sqrt(self.residuals.information))[self._is_known]

    @cached_property
    def persists(self) -> bool:
        """Whether rows are like their neighbours in time, but for the pieces that stay."""
        pieces = self.model.expander.pieces_of(0)
        taken = self.effects([p for p in pieces if self._is_bend(p)])
        return persists(self._instants, self._standardised(self.residuals.working + taken))

    @cached_property
    def prefers_log(self) -> bool:
        """Whether a positive y is better forecast by its log."""
        _, y, predictions, *_ = (values[self._is_known] for values in self.residuals)
        return prefers_log(self._instants, y, predictions, self.model.response.family.log_scale)

    @cached_property
    def special_days(self) -> list[Piece]:
        """The effects of the days that stand out, such as 25 December."""
        label, zone = f"Days({self.builder.names[self.column]})", self._seasons.zone
        # Not the working residuals, since a heavy-tailed family's are small for the wildest days.
        residuals = (self.residuals.y - self.residuals.predictions)[self._is_known]
        found = (
            () if self._seasons.is_monthly else special_days(self._instants.imag, zone, residuals)
        )
        return [
            Piece.numbered(
                label,
                Calendar(self.column, zone, unit, values, is_whole=False),
                Prior("smooth", label),
                f" {unit}",
            )
            for unit, values in found
        ]

    def _changing_cycle(self, times: Array) -> Iterator[Piece]:
        """Yield an autoregression for each phase of the shortest cycle, which lets that change."""
        seasons, name = self._seasons, self.builder.names[self.column]
        units = (
            {"month": "yearly"} if seasons.is_monthly else {"hour": "daily", "weekday": "weekly"}
        )
        for unit, cycle in units.items():
            if phases := seasons.levels(unit, cycle):
                periods = np.ptp(times) / PERIODS[cycle]
                count = max(len(phases.values), len(times) / periods)  # of times in a period
                if periods >= _FEWEST_PERIODS and len(times) * count**2 <= _MOST_WORK:
                    timeline = Timeline("autoregression", self.column, phases, phases.has_missing)
                    timeline = replace(timeline, period=PERIODS[cycle])
                    yield Piece.numbered(f"Autoregressive({name}, by={unit})", timeline, PROCESS)
                return

    def processes(self) -> Iterator[Piece]:
        """Yield a trend and an autoregression for each series, and what else they can afford."""
        times = np.unique(self._instants.imag)
        terms = [Trend(self.column, self.by), Autoregressive(self.column, self.by)]
        if self.by is None:
            yield from self._changing_cycle(times)
        elif self._has_shared_trend:
            terms.append(Trend(self.column))
        yield from self.paths(terms)

    def paths(self, terms: list[Any]) -> list[Piece]:
        """Return the pieces of some time terms, with their times rounded if those are very many."""
        times, pieces = np.unique(self._instants.imag), self.builder.pieces(np.empty(0, int), terms)
        tick = float(np.ptp(times)) / _MOST_TIMES if len(times) > _MOST_TIMES else None
        return [
            replace(piece, functions=replace(piece.functions, tick=tick))
            for piece in pieces
            if isinstance(piece.functions, Timeline)
        ]
