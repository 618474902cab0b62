"""The columns of a pandas, polars or Arrow frame, as levels, days or numbers.

A column whose type is plainly numbers or times is converted by its own library. Any other is read
by its distinct values, as Python holds them. So no type is guessed at: it is understood, or it is
of the kind "other", which is refused by name wherever it is used.
"""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._extras import require
from .._typing import Array
from .text import is_blank, iso_date, iso_dates

#: The kinds of column that have levels.
LEVELLED = ("category", "text")
#: The zone of dates of which only some have one.
MIXED_ZONES = "mixed"
_DAY, _EPOCH = timedelta(days=1), datetime(1970, 1, 1, tzinfo=UTC)
_TICKS = {"date": "datetime64[us]", "duration": "timedelta64[us]"}
_TICKS_A_DAY = 86_400e6
_CONVERTERS = {"number": "to_numeric", "date": "to_datetime", "duration": "to_timedelta"}
#: Python finds the levels of up to so many rows in less than polars' overhead.
_FEW_ROWS = 2000


def is_frame(X: Any) -> bool:
    """Return whether X is a frame in memory. The usual kinds are tested first, which is faster."""
    if isinstance(X, np.ndarray):
        return False
    return nw.dependencies.is_pandas_dataframe(X) or nw.dependencies.is_into_dataframe(X)


def as_frame(X: Any, names: Any = ()) -> Any:
    """Return X, or a frame of it if it is an Arrow batch, or a list of dicts with any ``names``."""
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy polars frame. Pass X.collect().")
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(X, arrow.RecordBatch | arrow.Table):
        return _plain_table(arrow, X)
    if not (isinstance(X, list) and X and isinstance(X[0], Mapping)):
        return X
    frame = require("pandas", "pandas").DataFrame(X)
    return frame[list(names)] if set(names) == set(frame) else frame


def categoricals(X: Any) -> tuple[Any, ...]:
    """Return the names of a pandas frame's columns of categories. Anything else has none."""
    return tuple(X.select_dtypes("category")) if nw.dependencies.is_pandas_dataframe(X) else ()


def _plain_table(arrow: Any, X: Any) -> Any:
    """Return an Arrow table without the layouts from which Arrow cannot take rows."""
    table = X if isinstance(X, arrow.Table) else arrow.Table.from_batches([X])
    for place, field in enumerate(table.schema):
        if arrow.types.is_string_view(field.type) or arrow.types.is_run_end_encoded(field.type):
            plain = getattr(field.type, "value_type", arrow.large_string())
            values = arrow.array(table.column(place).to_pylist(), plain)
            table = table.set_column(place, field.name, values)
    return table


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


def as_times(days: Array, kind: str) -> Array:
    """Return days as NumPy's dates or durations."""
    with np.errstate(invalid="ignore"):
        return np.round(days * _TICKS_A_DAY).astype(_TICKS[kind])


def as_label(value: Any) -> Any:
    """Return a level in Python's own types, so that a stored model holds no library's internals."""
    if value is None or type(value) in (str, int, float, bool, bytes, tuple, Decimal, date):
        return value
    if isinstance(value, datetime):
        instant = datetime.combine(value.date(), value.timetz())
        return instant.astimezone(UTC) if instant.tzinfo else instant
    if isinstance(value, timedelta | np.timedelta64):  # spelt as pandas spells it
        span = _as_python(value)
        clock = (_EPOCH + timedelta(0, span.seconds, span.microseconds)).time()
        return f"{span.days} days {'+' * (span.days < 0)}{clock}"
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else str(value)


def _as_python(value: Any) -> Any:
    """Return NumPy's times, and pandas' periods, as dates and durations."""
    if hasattr(value, "asfreq"):  # its start_time may be in nanoseconds, which begin in 1677
        value = np.datetime64(value.asfreq("us", "start").ordinal, "us")
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{type(value).__name__}[us]").item()
    return value


def _kind_of(values: list[Any]) -> str:
    """Return the kind of column that holds these values, whatever their order."""
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(each, str) for each in types):
        return "text"
    if np.timedelta64 in types:  # which NumPy counts among the integers
        return "other"
    kinds = {"number": Real | Decimal | np.bool_, "date": date, "duration": timedelta}
    fitting = (kind for kind, held in kinds.items() if all(issubclass(t, held) for t in types))
    return next(fitting, "other") if types else "empty"


def as_number(value: Any) -> float:
    """Return a number as it is, and a time in days. A date without a zone counts as UTC."""
    if value is None:
        return np.nan
    if isinstance(value, datetime):
        return ((value if value.tzinfo else value.replace(tzinfo=UTC)) - _EPOCH) / _DAY
    if isinstance(value, date):
        return (value - _EPOCH.date()).days
    return value / _DAY if isinstance(value, timedelta) else float(value)


def _spells_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _zone_name(zone: Any) -> str:
    """Return a time zone's name: that of the IANA database if it has one, or else its offset."""
    if isinstance(zone, str):
        return zone
    if (offset := zone.utcoffset(None)) is not None:
        minutes = round(offset.total_seconds() / 60)
        return f"{'-+'[minutes > 0]}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    return str(zone).rpartition("zoneinfo/")[2].rstrip("')")  # dateutil prints the zone's file


class Column:
    """One column, which keeps whatever has been worked out about it."""

    def __init__(self, series: Any) -> None:
        self.series, self.native = series, series.to_native()
        self.name = series.name
        self._is_pandas = nw.dependencies.is_pandas_series(self.native)

    @cached_property
    def _typed(self) -> str | None:
        """The kind, if the column's type settles it."""
        if self._is_pandas:
            codes = {"M": "date", "m": "duration", **dict.fromkeys("fiub", "number")}
            if kind := codes.get(self.native.dtype.kind):
                return kind
        dtype = self.series.dtype
        if dtype in (nw.Categorical, nw.Enum):
            return "category"
        if dtype in (nw.Datetime, nw.Date, nw.Duration):
            return "duration" if dtype == nw.Duration else "date"
        is_plain = dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean
        return "number" if is_plain else None

    @cached_property
    def kind(self) -> str:
        """One of "number", "category", "text", "date", "duration", "empty" and "other"."""
        return self._typed or self._contents[0]

    @cached_property
    def _contents(self) -> tuple[str, list[Any]]:
        """What the distinct values are, and those in Python's types, with ISO dates read."""
        try:
            values = self._distinct[1]
        except (TypeError, NotImplementedError):  # they cannot be hashed, as lists cannot
            return "other", []
        if (kind := _kind_of(values)) == "other":
            kind = _kind_of(values := list(map(_as_python, values)))
        if kind == "text" and (dates := iso_dates(values)):
            return "date", dates
        return kind, values

    @cached_property
    def _distinct(self) -> tuple[Array, list[Any]]:
        series, native = self.series, self.native
        if self._is_pandas:
            places, values = native.factorize()
            levels = values.to_numpy(object, na_value=None).tolist()
            return places, levels + [None] * int((places < 0).any())
        has_labels = series.dtype in (nw.String, nw.Categorical, nw.Enum)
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

    @cached_property
    def factorised(self) -> tuple[Array, list[Any]]:
        """Each row's place among the distinct labels, and those. None stands for missing."""
        if self.kind == "other":
            raise ValueError(unreadable(self.name))
        places, values = self._distinct
        return places, [None if value != value else as_label(value) for value in values]

    def own_order(self) -> list[Any]:
        """Return the levels in the order that the column's type gives them, if it does.

        Polars' categories and Arrow's unordered dictionaries are only in order of arrival.
        """
        if self.kind != "category":
            return []
        if self.series.dtype == nw.Enum:
            return list(map(as_label, self.series.dtype.categories))
        arrow_type = getattr(self.native, "type", None)
        if hasattr(self.native, "cat") if self._is_pandas else arrow_type and arrow_type.ordered:
            return list(map(as_label, self.series.cat.get_categories().to_list()))
        return []

    @cached_property
    def zone(self) -> str | None:
        """The time zone of dates, if they have one. Of several, it is that of the latest."""
        if self._typed == "date":
            dtype = self.native.dtype if self._is_pandas else None
            zone = getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)
            zone = zone or getattr(self.series.dtype, "time_zone", None)
            return zone and _zone_name(zone)
        times = [value for value in self._as("date")[1] if isinstance(value, datetime)]
        if not (aware := [time for time in times if time.tzinfo]):
            return None
        return _zone_name(max(aware).tzinfo) if len(aware) == len(times) else MIXED_ZONES

    @property
    def is_single(self) -> bool:
        """Whether it is float32."""
        return self._typed == "number" and self.series.dtype == nw.Float32

    def _as(self, kind: str) -> tuple[str, list[Any]]:
        """Return `_contents` as read for that kind: blank text is missing, and dates are parsed."""
        held, values = self._contents
        if held != "text":
            return held, values
        values = [None if is_blank(value) else value for value in values]
        if kind == "date":
            values = [iso_date(value) or value for value in values]
        return _kind_of(values), values

    def numbers(self, kind: str) -> Array:
        """Return a column that is wanted as that kind, with time in days and missing values NaN."""
        if self._typed == kind:
            return self._converted()
        # A category of numbers holds labels, but one of dates is only a way to store them.
        is_settled = self._typed and (self._typed != "category" or kind == "number")
        held, values = (self._typed, []) if is_settled else self._as(kind)
        if held in (kind, "empty"):
            return np.fromiter(map(as_number, values), float, len(values))[self._distinct[0]]
        if self.series.is_null().all():
            return np.full(len(self.series), np.nan)
        if held == "other":
            raise ValueError(unreadable(self.name))
        raise ValueError(
            f"The column {self.name!r} must hold {kind}s, but it holds {self._fault(kind, values)}"
        )

    def _fault(self, kind: str, values: list[Any]) -> str:
        """Quote a value that is not of the kind wanted, and say what to do about it."""
        known = [value for value in values if value is not None]
        wrong = [value for value in known if _kind_of([value]) != kind]
        strays = [value for value in wrong if not (kind == "number" and _spells_number(value))]
        convert = f"pandas.{_CONVERTERS[kind]}"
        if 0 < len(strays) < len(known):
            return f"{strays[0]!r}. Correct it, or make it missing by {convert}(errors='coerce')."
        example = (wrong or self.series.drop_nulls()[:1].to_list())[0]
        if kind != "number" or (wrong and not strays):
            return f"{example!r}. Convert it, as by {convert}."
        return (
            f"{example!r}, of the kind {self.kind!r}. Convert it to what it was at fit. A curve "
            "needs text and categories encoded, such as by OneHotEncoder, and dates as numbers."
        )

    def _converted(self) -> Array:
        series, native, ticks = self.series, self.native, _TICKS.get(self.kind)
        if ticks is None and self._is_pandas:
            is_plain = isinstance(native.dtype, np.dtype)
            return native.to_numpy() if is_plain else native.to_numpy(float, na_value=np.nan)
        if ticks is None:
            return (series if series.dtype.is_float() else series.cast(nw.Float64)).to_numpy()
        missing = np.array("NaT", ticks)[()]
        times = native.to_numpy(ticks, na_value=missing) if self._is_pandas else series.to_numpy()
        times = times.astype(ticks, copy=False)
        return np.where(np.isnat(times), np.nan, times.view(np.int64) / _TICKS_A_DAY)


def mixed_zones(name: Any) -> str:
    """Return the message for a column whose zone is `MIXED_ZONES`."""
    return f"The column {name!r} has dates both with and without a time zone. Give all of them one."


def unreadable(name: Any) -> str:
    """Return the message for a column of the kind "other"."""
    return (
        f"The column {name!r} has a type that cannot be read. Convert it to numbers, text, a "
        "category, dates or durations, or leave it out."
    )
