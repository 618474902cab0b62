"""Read and replace one column of the user's X, before any pipeline has changed it."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from ._typing import Array
from .data.columns import labels, select_columns
from .data.frames import LEVELLED, MIXED_ZONES, as_frame, as_times, is_frame, unreadable
from .data.inputs import NoFeatures, describe_columns, read_X
from .data.sample import Sample, read_sample
from .data.schema import Schema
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
        levels = tuple("missing" if gap else name for gap, name in zip(np.isnan(distinct), names))
        return replace(self, kind="levels", values=codes, levels=levels)

    def shown(self, values: Array) -> Array:
        """Return some values as dates, if this is a date, and else as they are."""
        return as_times(values, self.kind) if self.kind == "date" else values

    def written(self, X: Any, values: Array) -> Any:
        """Return a copy of some rows, which hold these values in this column."""
        column: Any = values
        if self.kind == "levels":  # taken from the column itself, so that its type is kept
            column = self.original[np.unique(self.values, return_index=True)[1][values]]
        elif self.kind != "number":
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
    X = np.empty((len(y), 0)).view(NoFeatures) if X is None else as_frame(X, names)
    count = X.shape[0] if hasattr(X, "shape") else len(X)
    return read_sample(X, np.zeros(count) if y is None else y, weight, groups)


def read_feature(X: Any, feature: str | int, argument: str = "feature") -> Feature:
    """Return one column of X, by its name or position."""
    names, count = describe_columns(X)
    position = int(select_columns([feature], X, names, count, argument)[0])
    name = labels(names, [position])[0]
    read = _frame_column if is_frame(X) else _array_column
    return read(X, position, name)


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


def _frame_column(X: Any, position: int, name: str) -> Feature:
    frame = nw.from_native(X, eager_only=True)[:, [position]]
    schema, coded = Schema.read(frame.to_native())
    schema, column = schema or Schema.of_numbers(1), frame[:, 0]
    if (kind := schema.kinds[0]) == "other":
        raise ValueError(unreadable(name))
    values = dense(read_X(coded).values)[:, 0].astype(float)
    if kind in LEVELLED:
        named = tuple("missing" if level is None else str(level) for level in schema.levels[0])
        return Feature(position, name, "levels", values.astype(int), column, named)
    found = Feature(position, name, kind, values, column, zone=schema.zones[0])
    if column.dtype == nw.Boolean:
        found = found.as_levels()
        words = {"0": "False", "1": "True"}
        return replace(found, levels=tuple(words.get(level, level) for level in found.levels))
    return found
