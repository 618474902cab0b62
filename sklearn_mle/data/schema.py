"""Text, categories and dates as numbers: a code for each level, and days for each instant."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._extras import require
from .._typing import Array, Values
from .columns import listed
from .frames import Column, columns_of
from .inputs import Table, column_names, column_precision, is_frame, is_lazy

#: The code of a level that was not seen at fit.
_UNSEEN = -1
#: Text that is really a number, such as "1,5" or "$1,200", or a date.
_NUMBER = re.compile(r"\s*[-+(]?[$€£¥]?\s*[-+]?\d[\d.,' ]*([eE][-+]?\d+)?\s*[%$€£)]?\s*")
_DATE = re.compile(r"\s*\d{1,4}([-/.])\d{1,2}\1\d{2,4}([ T].*)?")
#: The share of its levels that must look so, since a few may be "n/a" and the like.
_MOSTLY = 0.8
#: The kinds of column that have levels.
LEVELLED = ("category", "text")

#: A column's kind, the levels that occur, and any order that its type gives them.
_Observed = tuple[str, set[Any], list[Any]]


def _observe(columns: list[Column]) -> list[_Observed]:
    return [
        (each.kind, set(each.factorised[1] if each.kind in LEVELLED else ()), each.own_order())
        for each in columns
    ]


def _observe_chunk(X: Any) -> list[_Observed]:
    return _observe(columns_of(X))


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
    def read(cls, X: Any) -> tuple["Schema | None", Any]:
        """Return the schema of a frame and its coded form; or for numbers, None and X as it is."""
        lazy = is_lazy(X) and hasattr(X, "columns")
        if not (lazy or is_frame(X)) or _has_only_numbers(X):
            return None, X
        if lazy:
            dask = require("dask", "dask")
            schema = cls._of(dask.compute(*map(dask.delayed(_observe_chunk), X.to_delayed())))
            return schema, X if schema is None else schema.encode(X)
        schema = cls._of([_observe(columns := columns_of(X))])
        return schema, X if schema is None else schema._coded(columns)

    @classmethod
    def _of(cls, chunks: Any) -> "Schema | None":
        kinds, levels = [], []
        for found in zip(*chunks):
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
                others = [text for text in texts if not pattern.fullmatch(text)]
                beside = f", beside {listed(others)}" * bool(others)
                raise ValueError(
                    f"The column {name!r} holds {what} as text, such as {alike[0]!r}{beside}. "
                    f"Convert it with {cure}. If they are labels, give it a category type."
                )

    def encode(self, X: Any) -> Any:
        """Return a frame as a `Table`, or a Dask frame as one of numbers. A gap is NaN."""
        if not (is_lazy(X) and hasattr(X, "columns")):
            return self._coded(columns_of(X))
        pandas = require("pandas", "pandas")

        def encode(chunk: Any) -> Any:
            return pandas.DataFrame(self.encode(chunk).values, chunk.index, chunk.columns)

        return X.map_partitions(encode, meta=dict.fromkeys(X.columns, float))

    def _coded(self, columns: list[Column]) -> Table:
        values = np.empty((len(columns[0].series), len(columns)), order="F")
        for place, column in enumerate(columns):
            values[:, place] = self._numbers(column, place)
        numbers = zip(self.kinds, columns)
        single = np.array([kind == "number" and each.dtype == nw.Float32 for kind, each in numbers])
        names = column_names([column.series.name for column in columns])
        return Table(values, names, column_precision(single))

    def _numbers(self, column: Column, place: int) -> Values:
        if self.kinds[place] not in LEVELLED:
            return column.numbers(self.kinds[place])
        places, values = column.factorised
        codes = self._codes[place]
        return np.fromiter(map(codes.get, values, repeat(_UNSEEN)), float, len(values))[places]

    @cached_property
    def _codes(self) -> list[dict[Any, int]]:
        return [{level: code for code, level in enumerate(own)} for own in self.levels]

    def levels_in(self, X: Any, place: int, rows: Array) -> list[Any]:
        """Return the levels in some rows of one of a frame's columns."""
        places, values = columns_of(X)[place].factorised
        return [values[each] for each in np.unique(places[rows])]
