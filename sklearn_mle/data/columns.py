"""Choose columns of X as ``ColumnTransformer`` does, and name them in messages."""

from numbers import Integral
from typing import Any

import numpy as np

from .._typing import Array

_MOST_LISTED = 8


def labels(names: Array | None, columns: Any) -> list[str]:
    """Return the names of some columns, or x0, x1, ... if there are none."""
    return [f"x{column}" if names is None else str(names[column]) for column in columns]


def listed(items: list[str]) -> str:
    """Quote the first few items, for a message."""
    more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(repr, items[:_MOST_LISTED])) + more


def select_columns(selection: Any, X: Any, names: Array | None, count: int, argument: str) -> Array:
    """Return the sorted positions of columns that are given as ``ColumnTransformer`` takes them."""
    everything = np.arange(count)
    if isinstance(selection, str) and selection == "all":
        return everything

    def position(key: Any) -> int:
        if isinstance(key, Integral) and not isinstance(key, bool) and -count <= int(key) < count:
            return int(key) % count
        if isinstance(key, str) and names is None:
            raise ValueError(
                f"{argument} names the column {key!r}, but X has no column names. Pass a data "
                "frame; in a pipeline, call set_output(transform='pandas')."
            )
        if not isinstance(key, str) or names is None or key not in names:
            raise ValueError(
                f"{argument} asks for the column {key!r}, but the {count} columns of X are "
                f"{listed(labels(names, everything))}."
            )
        return int(np.flatnonzero(names == key)[0])

    if callable(selection):
        try:
            selection = selection(X)
        except ValueError as error:
            hint = " In a pipeline, call set_output(transform='pandas')." * (names is None)
            raise ValueError(f"{argument} could not choose columns: {error}.{hint}") from error
    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        start = position(start) if isinstance(start, str) else start
        stop = position(stop) + 1 if isinstance(stop, str) else stop  # a named end is included
        return np.sort(everything[start : stop : selection.step])
    several = np.iterable(selection) and not isinstance(selection, str)
    keys = list(selection) if several else [selection]
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != count:
            raise ValueError(f"{argument} is a mask of {len(keys)} columns, but X has {count}.")
        return np.flatnonzero(keys)
    return np.array(sorted(set(map(position, keys))), dtype=int)
