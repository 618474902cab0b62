"""Text, categories and dates as numbers: a code for each level, and days for each instant."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import repeat
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._extras import require
from .._typing import Array
from ..linalg.design import dense
from .inputs import Table, column_names, column_precision, is_lazy, read_X

#: The code of a level that was not seen at fit.
_UNSEEN = -1
_MICROSECONDS_A_DAY = 86_400e6
#: Text that is really a number, such as "1,5" or "$1,200", or a date.
_NUMBER = re.compile(r"\s*[-+(]?[$€£¥]?\s*[-+]?\d[\d.,' ]*([eE][-+]?\d+)?\s*[%$€£)]?\s*")
_DATE = re.compile(r"\s*\d{1,4}([-/.])\d{1,2}\1\d{2,4}([ T].*)?")
#: The share of its levels that must look so, since a few may be "n/a" and the like.
_MOSTLY = 0.8


def as_frame(X: Any, names: Any = ()) -> Any:
    """Return X, or a frame of it if it is a list of dicts, in the order of any ``names``."""
    if not (isinstance(X, list) and X and isinstance(X[0], Mapping)):
        return X
    frame = require("pandas", "pandas").DataFrame(X)
    return frame[list(names)] if set(names) == set(frame) else frame


def _kind(column: Any) -> str:
    dtype = column.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return "category"
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return "duration" if dtype == nw.Duration else "date"
    held = set(map(type, column.to_list())) if dtype == nw.Object else set()
    if dtype == nw.String or any(issubclass(kind, str) for kind in held):
        return "text"
    return "date" if any(issubclass(kind, date) for kind in held) else "number"


def _factorise(column: Any) -> tuple[Array, list[Any]]:
    """Return each row's place among the column's distinct values. None stands for missing."""
    if nw.dependencies.is_pandas_series(native := column.to_native()):  # ten times as quick
        places, values = native.factorize()
        return places, [*values.tolist(), *[None] * int((places < 0).any())]
    values = column.to_list()
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(places.get, values), np.intp, len(values)), list(places)


def _own_order(column: Any) -> list[Any]:
    if column.dtype == nw.Enum:
        return list(column.dtype.categories)
    ordered = column.dtype == nw.Categorical and not column.implementation.is_polars()
    return column.cat.get_categories().to_list() if ordered else []


def _observe(X: Any) -> list[tuple[str, set[Any], list[Any]]]:
    """Return each column's kind, the levels that occur, and any order that its type gives them."""
    found = []
    for column in nw.from_native(X, eager_only=True).iter_columns():
        has_levels = (kind := _kind(column)) in ("category", "text")
        found.append((kind, set(_factorise(column)[1] if has_levels else ()), _own_order(column)))
    return found


def _has_only_numbers(X: Any) -> bool:
    if is_lazy(X) or nw.dependencies.is_pandas_dataframe(X):  # narwhals is a third of a small fit
        return all(dtype.kind in "fiub" for dtype in set(X.dtypes.tolist()))
    schema = nw.from_native(X).collect_schema()
    return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in schema.values())


@dataclass(frozen=True)
class Schema:
    """What each column of the training frame was."""

    #: "number", "category", "text", "date" or "duration".
    kinds: tuple[str, ...]
    #: For a category or text: its levels, in the order of their codes. None is the missing level.
    levels: tuple[tuple[Any, ...], ...]

    @classmethod
    def learn(cls, X: Any) -> "Schema | None":
        """Return the schema of a frame, unless it holds only numbers."""
        if isinstance(X, np.ndarray):  # narwhals would take a twentieth of a small fit to say so
            return None
        lazy = is_lazy(X) and hasattr(X, "columns")
        if not (lazy or nw.dependencies.is_into_dataframe(X)) or _has_only_numbers(X):
            return None
        if lazy:
            dask = require("dask", "dask")
            chunks = dask.compute(*map(dask.delayed(_observe), X.to_delayed()))
        kinds, levels = [], []
        for found in zip(*(chunks if lazy else [_observe(X)])):
            kind, present, orders = zip(*found)
            rank = {level: place for place, level in enumerate(max(orders, key=len))}
            values = set().union(*present)
            ordered = sorted(
                values - {None}, key=lambda v: (rank.get(v, len(rank)), isinstance(v, str), v)
            )
            kinds.append(max(kind, key=lambda each: each != "number"))
            levels.append((*ordered, *values & {None}))
        return cls(tuple(kinds), tuple(levels)) if set(kinds) - {"number"} else None

    def refuse_disguised(self, place: int, name: str) -> None:
        """Refuse a text column that holds numbers or dates."""
        texts = [str(level) for level in self.levels[place] if level is not None]
        for pattern, what, cure in (
            (_DATE, "dates", "pandas.to_datetime"),
            (_NUMBER, "numbers", "pandas.to_numeric, after removing any symbols"),
        ):
            alike = [text for text in texts if pattern.fullmatch(text)]
            if self.kinds[place] == "text" and alike and len(alike) >= _MOSTLY * len(texts):
                raise ValueError(
                    f"The column {name!r} holds {what} as text, such as {alike[0]!r}. Convert it "
                    f"with {cure}. If they are labels, give it a category type."
                )

    def encode(self, X: Any) -> Table:
        """Return a frame as a matrix. A missing number or date is NaN."""
        frame = self._frame(X)
        values = np.empty(frame.shape, order="F")
        for place, column in enumerate(frame.iter_columns()):
            values[:, place] = self._numbers(column, place)
        single = np.array([dtype == nw.Float32 for dtype in frame.schema.values()])
        return Table(values, column_names(frame.columns), column_precision(single))

    def encode_lazily(self, X: Any) -> Any:
        """Return a Dask frame as one of numbers."""
        pandas = require("pandas", "pandas")

        def encode(chunk: Any) -> Any:
            return pandas.DataFrame(self.encode(chunk).values, chunk.index, chunk.columns)

        return X.map_partitions(encode, meta=dict.fromkeys(X.columns, float))

    def levels_in(self, X: Any, place: int, rows: Array) -> list[Any]:
        """Return the levels in some rows of one of a frame's columns."""
        places, values = _factorise(self._frame(X)[:, int(place)])
        return [values[each] for each in np.unique(places[rows])]

    @staticmethod
    def _frame(X: Any) -> Any:
        if not nw.dependencies.is_into_dataframe(X):
            raise TypeError(
                "The model was fitted to a frame with text, categories or dates, so X must be a "
                f"frame or a list of dicts, and not a {type(X).__name__}."
            )
        return nw.from_native(X, eager_only=True)

    def _numbers(self, column: Any, place: int) -> Any:
        kind = self.kinds[place]
        if kind in ("category", "text"):
            places, values = _factorise(column)
            codes = {level: code for code, level in enumerate(self.levels[place])}
            return np.fromiter(map(codes.get, values, repeat(_UNSEEN)), float, len(values))[places]
        if column.is_null().all():
            return np.nan
        if _kind(column) != kind:
            raise ValueError(
                f"The column {column.name!r} held {kind}s at fit, but is now {column.dtype}."
            )
        if kind == "number":
            return dense(read_X(column.to_frame().to_native()).values)[:, 0]
        if column.dtype == nw.Object:
            instants = require("pandas", "pandas").to_datetime(column.to_native(), utc=True)
            column = nw.from_native(instants, series_only=True)
        ticks = column.dt.timestamp("us") if kind == "date" else column.dt.total_microseconds()
        return ticks.cast(nw.Float64).to_numpy() / _MICROSECONDS_A_DAY
