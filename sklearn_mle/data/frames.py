"""The columns of a pandas, polars or Arrow frame, as levels, days or numbers."""

from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._extras import require
from .._typing import Array, Values
from ..linalg.design import dense
from .inputs import is_frame, read_X

_MICROSECONDS_A_DAY = 86_400e6
#: Python finds the levels of up to so many rows sooner than polars can start to.
_FEW_ROWS = 2000


def as_frame(X: Any, names: Any = ()) -> Any:
    """Return X, or a frame of it if it is a list of dicts, in the order of any ``names``."""
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy polars frame. Pass X.collect().")
    if not (isinstance(X, list) and X and isinstance(X[0], Mapping)):
        return X
    frame = require("pandas", "pandas").DataFrame(X)
    return frame[list(names)] if set(names) == set(frame) else frame


def require_frame(X: Any) -> None:
    """Refuse anything else, for a model that reads its columns by their types."""
    if not is_frame(X):
        raise TypeError(
            "The model was fitted to a frame with text, categories or dates, so X must be a "
            f"frame or a list of dicts, and not a {type(X).__name__}."
        )


def columns_of(X: Any) -> list["Column"]:
    """Return the columns of a frame."""
    require_frame(X)
    return list(map(Column, nw.from_native(X, eager_only=True).iter_columns()))


class Column:
    """One column, which keeps whatever has been worked out about it."""

    def __init__(self, series: Any) -> None:
        self.series = series

    @cached_property
    def dtype(self) -> Any:
        return self.series.dtype

    @cached_property
    def kind(self) -> str:
        """One of "number", "category", "text", "date" and "duration"."""
        dtype = self.dtype
        if dtype in (nw.Categorical, nw.Enum):
            return "category"
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            return "duration" if dtype == nw.Duration else "date"
        held = set(map(type, self.series.to_list())) if dtype == nw.Object else set()
        if dtype == nw.String or any(issubclass(kind, str) for kind in held):
            return "text"
        return "date" if any(issubclass(kind, date) for kind in held) else "number"

    @cached_property
    def factorised(self) -> tuple[Array, list[Any]]:
        """Each row's place among the distinct values, and those. None stands for missing."""
        series = self.series
        if nw.dependencies.is_pandas_series(native := series.to_native()):
            places, values = native.factorize()
            levels = values.to_numpy(object, na_value=None).tolist()
            return places, levels + [None] * int((places < 0).any())
        has_labels = self.dtype in (nw.String, nw.Categorical, nw.Enum)
        if has_labels and series.implementation.is_pyarrow():
            coded = native.dictionary_encode().combine_chunks()
            values = [*coded.dictionary.to_pylist(), None]
            codes = np.nan_to_num(coded.indices.to_numpy(zero_copy_only=False), nan=len(values) - 1)
            used, places = np.unique(codes, return_inverse=True)  # a dictionary may have others
            return places, [values[int(code)] for code in used]
        if has_labels and len(series) > _FEW_ROWS and series.null_count() < len(series):
            text = series.cast(nw.String)
            values = text.drop_nulls().unique(maintain_order=True).to_list()
            found = text.replace_strict(values, range(len(values)), return_dtype=nw.Int64)
            return found.fill_null(-1).to_numpy(), values + [None] * bool(found.null_count())
        values = series.to_list()
        distinct = {value: place for place, value in enumerate(dict.fromkeys(values))}
        return np.fromiter(map(distinct.get, values), np.intp, len(values)), list(distinct)

    def own_order(self) -> list[Any]:
        """Return the levels in the order that the column's type gives them, if it does."""
        if self.dtype == nw.Enum:
            return list(self.dtype.categories)
        native = self.series.to_native()
        # The order of polars' categories, and of a dictionary's inside pandas, is that of arrival.
        ordered = self.series.implementation.is_pyarrow() or (
            nw.dependencies.is_pandas_series(native) and hasattr(native, "cat")
        )
        if self.dtype == nw.Categorical and ordered:
            return self.series.cat.get_categories().to_list()
        return []

    def numbers(self, kind: str) -> Values:
        """Return a column that held that kind at fit as numbers, with time in days and gaps NaN."""
        series = self.series
        plain = kind == "number" and (self.dtype.is_numeric() or self.dtype == nw.Boolean)
        if plain and (values := series.to_numpy()).dtype.kind in "fiub":
            return values
        if series.is_null().all():
            return np.nan
        if self.kind != kind:
            raise ValueError(
                f"The column {series.name!r} held {kind}s at fit, but is now {self.dtype}."
            )
        if kind == "number":
            return dense(read_X(series.to_frame().to_native()).values)[:, 0]
        if self.dtype == nw.Object:
            instants = require("pandas", "pandas").to_datetime(series.to_native(), utc=True)
            series = nw.from_native(instants, series_only=True)
        ticks = series.dt.timestamp("us") if kind == "date" else series.dt.total_microseconds()
        return ticks.cast(nw.Float64).to_numpy() / _MICROSECONDS_A_DAY
