"""Text, categories and dates as numbers: a code for each level, and days for each instant."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from .._extras import require
from .._typing import Array, Values
from ..exceptions import DataWarning
from .frames import LEVELLED, MIXED_ZONES, Column, as_number, columns_of, is_frame, mixed_zones
from .inputs import Table, has_only_numbers, is_lazy, table_of
from .text import canonical, folded, iso_date, iso_dates

#: The code of a level that was not seen at fit.
UNSEEN = -1
#: The names of the zone in which dates without one are read.
_UTC = (None, "UTC", "Etc/UTC", "-00:00", "+00:00")


class _Observed(NamedTuple):
    """What some rows show of a column."""

    name: Any
    kind: str
    levels: Collection[Any]
    #: Any order that its type gives the levels.
    order: Sequence[Any]
    zone: str | None

    @classmethod
    def of(cls, column: Column, as_text: bool = False) -> "_Observed":
        kind = "text" if as_text else column.kind
        levels = column.factorised[1] if kind in (*LEVELLED, "empty") else ()
        zone = column.zone if column.kind == "date" else None
        return cls(column.name, kind, levels, column.own_order(), zone)


def _observe_chunk(X: Any, texts: Collection[int]) -> list[_Observed]:
    return [_Observed.of(column, place in texts) for place, column in enumerate(columns_of(X))]


def _observe_lazily(X: Any) -> list[Sequence[_Observed]]:
    """Return what each partition shows of each column."""
    dask = require("dask", "dask")

    def observe(texts: tuple[int, ...]) -> list[Sequence[_Observed]]:
        chunks = (dask.delayed(_observe_chunk)(chunk, texts) for chunk in X.to_delayed())
        return list(zip(*dask.compute(*chunks)))

    columns = observe(())
    # Whether text is dates depends on all of it, so where partitions differ their labels are read.
    kinds = ({part.kind for part in parts} for parts in columns)
    texts = tuple(place for place, own in enumerate(kinds) if own >= {"date", "text"})
    return observe(texts) if texts else columns


def _sort_key(level: Any) -> tuple[int, Any]:
    """Put numbers first and text last, whatever types a column mixes."""
    if isinstance(level, int | float | Decimal):
        return 0, level
    return 1 + isinstance(level, str), str(level)


def _common_zone(zones: Collection[str | None]) -> str | None:
    is_mixed = MIXED_ZONES in zones or (None in zones and any(zones))
    return MIXED_ZONES if is_mixed else next(iter(zones), None)


def _joined(parts: Sequence[_Observed]) -> tuple[str, dict[Any, int], str | None]:
    """Return a column's kind, the codes of its levels and its zone, however its rows were cut."""
    kinds = {part.kind for part in parts} - {"empty"} or {"text"}
    if len(kinds) > 1 and kinds != set(LEVELLED):
        raise ValueError(
            f"The column {parts[0].name!r} has the kinds {sorted(kinds)} in different partitions. "
            "Give it one type."
        )
    if (kind := min(kinds)) not in LEVELLED:
        return kind, {}, _common_zone([part.zone for part in parts if part.kind == kind])
    values = {level for part in parts for level in part.levels}
    if kind == "text" and iso_dates(values):
        return "date", {}, max((part.zone for part in parts), key=bool)
    named = values - {None}
    # An order that lacks some levels is only that of one partition.
    order = next((part.order for part in parts if named.issubset(part.order)), ())
    rank = {level: place for place, level in enumerate(order)}
    ordered = sorted(named, key=lambda v: (rank.get(v, 0), _sort_key(v)))
    return kind, {level: code for code, level in enumerate([*ordered, *values - named])}, None


@dataclass(frozen=True)
class Schema:
    """What each column of the training rows was."""

    #: "number", "category", "text", "date" or "duration"; or "other" for one that is not read.
    kinds: tuple[str, ...]
    #: For a category or text: the code of each level. None is the missing level.
    levels: tuple[Mapping[Any, int], ...]
    #: For dates: the name of their time zone, or None. It is "" if that is not known.
    zones: tuple[str | None, ...]

    @classmethod
    def of_numbers(cls, count: int) -> "Schema":
        """Return the schema of so many columns of numbers."""
        return cls(("number",) * count, ({},) * count, (None,) * count)

    @classmethod
    def read(cls, X: Any) -> tuple["Schema | None", Any]:
        """Return the schema of a frame and its coded form; or for numbers, None and X."""
        lazy = is_lazy(X) and hasattr(X, "columns")
        if not (lazy or is_frame(X)) or has_only_numbers(X):
            return None, X
        if lazy:
            schema = cls(*zip(*map(_joined, _observe_lazily(X))))
            coded = schema.encode(X)
        else:
            columns = columns_of(X)
            schema = cls(*zip(*(_joined([_Observed.of(column)]) for column in columns)))
            coded = schema._coded(columns)
        return None if set(schema.kinds) == {"number"} else schema, coded

    @property
    def needs_frame(self) -> bool:
        """Whether any column that is read is not numbers."""
        return bool(set(self.kinds) - {"number", "other"})

    def keeping(self, codes: Mapping[int, Collection[float] | None]) -> "Schema":
        """Return the schema of only some columns, with some of their levels, or for None all."""
        kinds = tuple(kind if place in codes else "other" for place, kind in enumerate(self.kinds))
        levels = tuple(
            own if kept is None else {level: code for level, code in own.items() if code in kept}
            for own, kept in zip(self.levels, map(codes.get, range(len(kinds)), repeat(())))
        )
        return replace(self, kinds=kinds, levels=levels)

    def extended(self, coded: Array, X: Any) -> tuple["Schema", Array]:
        """Return the schema with any new levels of a frame, and some earlier rows recoded to it.

        A column that has had only missing values takes the kind of its first others.
        """
        coded, described = coded.copy(), list(zip(self.kinds, self.levels, self.zones))
        for place, column in enumerate(columns_of(X)):
            (kind, own, _), values = described[place], coded[:, place]
            blank = {None, ""} if column.kind == "date" else {None}
            is_empty = blank.issuperset(own) if own else np.isnan(values).all()
            if is_empty and set(column.factorised[1]) != {None}:
                later = _Observed.of(column)
                described[place] = _joined([later._replace(levels={None, *later.levels})])
                values[:] = described[place][1].get(None, np.nan)
            elif kind in LEVELLED:
                later = _Observed.of(column, as_text=True)._replace(kind=kind)
                described[place] = _joined([later, later._replace(levels=own, order=list(own))])
                codes = described[place][1]  # there are none if the text has proved to be dates
                moves = {
                    code: codes[level] if codes else as_number(iso_date(level))
                    for level, code in own.items()
                }
                values[:] = list(map(moves.get, values.tolist(), repeat(UNSEEN)))
        return Schema(*zip(*described)), coded

    def encode(self, X: Any) -> Any:
        """Return a frame as a `Table`, or a Dask frame as one of numbers. An array stays one."""
        if not (self.needs_frame or is_frame(X) or hasattr(X, "columns")):
            return X
        if not is_lazy(X):
            plain = not self.needs_frame and has_only_numbers(X)
            return X if plain else self._coded(columns_of(X))
        pandas = require("pandas", "pandas")

        def encode(chunk: Any) -> Any:
            values = self._coded(columns_of(chunk)).values
            return pandas.DataFrame(values, chunk.index, chunk.columns)

        return X.map_partitions(encode, meta=dict.fromkeys(X.columns, float))

    def _coded(self, columns: list[Column]) -> Table:
        return table_of(columns, list(map(self._numbers, columns, range(len(columns)))))

    @cached_property
    def _canonical_levels(self) -> list[dict[Any, int]]:
        return [{canonical(level): code for level, code in own.items()} for own in self.levels]

    def _numbers(self, column: Column, place: int) -> Values:
        if (kind := self.kinds[place]) == "other":
            return 0.0
        if kind in LEVELLED:
            places, values = column.factorised
            codes = np.fromiter(map(self.levels[place].get, values, repeat(UNSEEN)), float)
            for new in np.flatnonzero(codes == UNSEEN):
                codes[new] = self._canonical_levels[place].get(canonical(values[new]), UNSEEN)
            return codes[places]
        numbers = column.numbers(kind)
        if kind == "date" and not np.isnan(numbers).all():
            _compare_zones(column.name, self.zones[place], column.zone)
        return numbers

    @cached_property
    def spellings(self) -> list[dict[str, Any]]:
        """Each column's levels, by their `folded` names."""
        return [{folded(level): level for level in own} for own in self.levels]

    def levels_in(self, X: Any, place: int, rows: Array) -> list[Any]:
        """Return the levels in some rows of one of a frame's columns."""
        places, values = columns_of(X)[place].factorised
        return [values[each] for each in np.unique(places[rows])]


def _compare_zones(name: Any, fitted: str | None, given: str | None) -> None:
    """Warn if only one of two sets of dates has a zone, so that their clocks may differ."""
    if fitted == MIXED_ZONES:  # which a fit refuses if it uses the column
        return
    if given == MIXED_ZONES:
        raise ValueError(mixed_zones(name))
    if fitted != "" and None in (fitted, given) and not (fitted in _UTC and given in _UTC):
        warnings.warn(
            f"The dates in {name!r} had the time zone {fitted} at fit, and now have {given}. Those "
            f"without one count as UTC. If they are on the clock of {fitted or given}, give them "
            "that zone, as by tz_localize.",
            DataWarning,
            stacklevel=2,
        )
