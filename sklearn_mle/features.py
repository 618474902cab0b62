"""Read and replace one column of the user's X, before any pipeline has changed it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ._typing import Array
from .data.columns import labels, select_columns
from .data.frames import LEVELLED, MIXED_ZONES, as_frame, as_times, is_frame, unreadable
from .data.inputs import describe_columns, read_X
from .data.sample import Sample, read_sample
from .data.schema import UNSEEN, Schema
from .linalg.design import dense


@dataclass(frozen=True)
class Feature:
    """A column as numbers: its own, days for a date or duration, or the codes of its levels."""

    position: int
    name: str
    #: "number", "date", "duration" or "levels".
    kind: str
    values: Array
    #: The column as it was given: a narwhals series, or an array.
    original: Any
    #: The name of each level.
    levels: tuple[str, ...] = ()
    #: The time zone of dates.
    zone: str | None = None

    def as_levels(self) -> "Feature":
        """Return the column with each distinct value as a level."""
        if self.kind == "levels":
            return self
        distinct, codes = np.unique(self.values, return_inverse=True)
        names = map("{:.15g}".format if self.kind == "number" else str, self.shown(distinct))
        levels = tuple("missing" if nan else name for nan, name in zip(np.isnan(distinct), names))
        return replace(self, kind="levels", values=codes, levels=levels)

    def shown(self, values: Array) -> Array:
        """Return some values as dates, if this is a date, and else as they are."""
        return as_times(values, self.kind) if self.kind == "date" else values

    def written(self, X: Any, values: Array) -> Any:
        """Return a copy of some rows, which hold these values in this column."""
        column: Any = values
        if self.kind == "levels":  # taken from the column itself, so that its type is kept
            examples = np.zeros(len(self.levels), int)
            examples[self.values] = np.arange(len(self.values))
            column = self.original[examples[values]]
        elif self.kind != "number" and is_frame(X):
            backend = self.original.implementation
            column = nw.new_series(self.name, as_times(values, self.kind), backend=backend)
            if self.zone and self.zone != MIXED_ZONES:
                column = column.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        return _with_column(X, self.position, column)


def _with_column(X: Any, position: int, column: Any) -> Any:
    if nw.dependencies.is_pandas_dataframe(X):
        X = X.copy(deep=False)
        X.isetitem(position, column.to_native().array if isinstance(column, nw.Series) else column)
        return X
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        if not isinstance(column, nw.Series):
            column = nw.new_series("", column, backend=frame.implementation)
        return frame.with_columns(column.alias(frame.columns[position])).to_native()
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        parts = X[:, :position], sparse.csc_array(column[:, None]), X[:, position + 1 :]
        return sparse.hstack(parts, format="csr")
    X = _as_array(X)
    X = X.astype(np.result_type(X, column))
    X[:, position] = column
    return X


def _as_array(X: Any) -> Array:
    """Return rows as an array. Those that mix text and numbers keep their numbers."""
    array = np.asarray(X)
    return np.array(X, object) if array.dtype.kind in "SU" else array


def read_rows(X: Any, y: Any, weight: Any = None, groups: Any = None, names: Any = ()) -> Sample:
    """`read_sample`, where X may be a list of dicts or None for no features, and y None."""
    if X is None and y is None:
        raise ValueError("This needs the rows X.")
    X = as_frame(X, names)
    if y is None:
        y = np.zeros(X.shape[0] if hasattr(X, "shape") else len(X))
    return read_sample(X, y, weight, groups)


def take(X: Any, rows: Array) -> Any:
    """Return some rows of X, in its own container."""
    return Sample(X, np.zeros(np.shape(X)[0]), None, None).take(rows).X


def rows_at(X: Any, features: list[Feature], values: list[Array]) -> Any:
    """Return copies of X's first row, with these values in these columns."""
    rows = take(X, np.zeros(len(values[0]), int))
    for feature, own in zip(features, values):
        rows = feature.written(rows, own)
    return rows


def read_feature(X: Any, feature: str | int, argument: str = "feature") -> Feature:
    """Return one column of X, by its name or position."""
    positions = select_columns([feature], X, *describe_columns(X), argument)
    return read_features(X, positions.tolist())[0]


def read_features(X: Any, positions: list[int]) -> list[Feature]:
    """Return the columns of X at some positions, far faster than one by one."""
    names = labels(describe_columns(X)[0], positions)
    if not (is_frame(X) and positions):
        return [_array_column(X, position, name) for position, name in zip(positions, names)]
    frame = nw.from_native(X, eager_only=True)
    frame = frame if positions == list(range(frame.shape[1])) else frame[:, positions]
    schema, coded = Schema.read(frame.to_native())
    schema, values = schema or Schema.of_numbers(len(names)), dense(read_X(coded).values).T
    described = schema.kinds, schema.levels, schema.zones
    return list(map(_frame_column, positions, names, frame.iter_columns(), values, *described))


def _array_column(X: Any, position: int, name: str) -> Feature:
    if sparse.issparse(X):
        column = sparse.csc_array(X)[:, [position]].toarray().ravel()
    else:
        column = _as_array(X)[:, position].copy()
    try:
        return Feature(position, name, "number", column.astype(float), column)
    except (TypeError, ValueError):
        levels, codes = np.unique(column.astype(str), return_inverse=True)
        return Feature(position, name, "levels", codes, column, tuple(levels.tolist()))


def _frame_column(
    position: int, name: str, column: Any, values: Array, kind: str, levels: Any, zone: str | None
) -> Feature:
    if kind == "other":
        raise ValueError(unreadable(name))
    if kind in LEVELLED:
        return Feature(position, name, "levels", values.astype(int), column, _level_names(levels))
    found = Feature(position, name, kind, values.astype(float), column, zone=zone)
    return _as_flag(found) if column.dtype == nw.Boolean else found


def _as_flag(feature: Feature) -> Feature:
    feature, words = feature.as_levels(), {"0": "False", "1": "True"}
    return replace(feature, levels=tuple(words.get(level, level) for level in feature.levels))


def coded_feature(X: Any, coded: Array, schema: Schema, position: int, name: str) -> Feature:
    """Return a column of a frame that a model has coded already, for writing to coded rows.

    Levels that the model does not know are left out.
    """
    kind, values = schema.kinds[position], coded[:, position]
    if kind in LEVELLED:
        values = values[values != UNSEEN]
        is_seen = np.bincount(codes := values.astype(int)) > 0
        seen = sorted((code, level) for level, code in schema.levels[position].items())
        named = _level_names(own for code, own in seen if code < len(is_seen) and is_seen[code])
        return Feature(position, name, "levels", is_seen.cumsum()[codes] - 1, values, named)
    found = Feature(position, name, kind, values, values)
    may_be_flag = np.fmin.reduce(values) in (0, 1) and np.fmax.reduce(values) in (0, 1)
    is_flag = may_be_flag and nw.from_native(X, eager_only=True)[:, position].dtype == nw.Boolean
    return _as_flag(found) if is_flag else found


def _level_names(levels: Iterable[Any]) -> tuple[str, ...]:
    return tuple("missing" if level is None else str(level) for level in levels)
