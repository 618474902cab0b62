"""What each column of the training rows holds: its levels or its values, and any missing values."""

import warnings
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import labels, listed
from ..data.disguises import disguise
from ..data.frames import LEVELLED, MIXED_ZONES, as_times, mixed_zones, unreadable
from ..data.inputs import check_finite
from ..data.rows import Block, Rows
from ..data.schema import Schema
from ..data.text import lookalikes
from ..exceptions import DataWarning
from .functions import Levels

#: Knots are placed among at most about so many of a column's distinct values.
_MOST_VALUES = 2000
#: From here on, a float cannot hold every whole number.
_LARGEST_LABEL = 2.0**53
#: Text with more levels than this share of the rows, and than this number, is taken for names.
_MOST_LEVELS_PER_ROW, _FEW_LEVELS = 0.5, 20
#: Numbers with more distinct values than this are more likely a measurement than labels.
_MOST_NUMBERED = 10


def _merge_counts(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    values, places = np.unique(np.append(left[0], right[0]), return_inverse=True)
    return values, np.bincount(places, np.append(left[1], right[1]))


def _level_counts(column: int, block: Block) -> tuple[Array, Array]:
    x = block.X[:, column].astype(np.float64)
    if block.weight is None:
        return np.unique(x, return_counts=True)
    return _merge_counts((x, block.weight), (np.empty(0), np.empty(0)))


def _thinned(*arrays: Array) -> Array:
    values = np.unique(np.concatenate(arrays).astype(np.float64))
    known = values[~np.isnan(values)]
    kept = np.linspace(0, len(known) - 1, min(len(known), _MOST_VALUES)).round()
    return np.append(known[kept.astype(int)], values[len(known) :])


class Contents:
    """Answers questions about the columns, and reads the rows once for each."""

    def __init__(self, rows: Rows, names: Array | None, schema: Schema | None) -> None:
        if rows.sparse:
            raise TypeError("Terms need dense X or a frame, not a sparse matrix. Pass X.toarray().")
        self.rows = rows
        self.schema = schema or Schema.of_numbers(rows.n_columns)
        self.given_names = names
        self.names = labels(names, range(rows.n_columns))
        self.kinds = self.schema.kinds
        self.counts = cache(self._counts)
        self._values = cache(self._distinct)
        rows.sum(lambda block: check_finite(block.X, names, range(rows.n_columns)))

    def _counts(self, column: int) -> tuple[Array, Array]:
        """Return a column's sorted values, and the total weight of each."""
        values, counts = self.rows.sum(partial(_level_counts, column), _merge_counts)
        if (np.abs(values) >= _LARGEST_LABEL).any():
            raise ValueError(
                f"The column {self.names[column]!r} has labels too large to tell apart as "
                "floating-point numbers. Give it a category type."
            )
        return values, counts

    def _distinct(self, column: int) -> Array:
        return self.rows.sum(lambda block: _thinned(block.X[:, column]), _thinned)

    def values(self, column: int) -> Array:
        """Return some of a column's distinct numbers, evenly spread by rank."""
        if self.has_levels(column):
            raise ValueError(
                f"The column {self.names[column]!r} holds levels, so it has no curve or slope. "
                "Use it as a plain column, in Random, or as a Smooth's by."
            )
        values = self._values(column)
        return values[~np.isnan(values)]

    def has_missing(self, column: int) -> bool:
        """Return whether a column has both numbers and missing values."""
        values = self._values(column)
        return len(values) > 1 and bool(np.isnan(values[-1]))

    def has_levels(self, column: int) -> bool:
        """Return whether a column is text or a category."""
        return self.kinds[column] in LEVELLED

    def level_names(self, levels: Levels) -> list[str]:
        """Return the name of each indicator."""
        column, values = levels.column, levels.values[levels.skipped :]
        names: Iterable[Any] = map("{:.15g}".format, values)
        if self.has_levels(column):
            known = list(self.schema.levels[column])
            names = (known[int(code)] for code in values)
        elif self.kinds[column] == "date":
            names = np.datetime_as_string(as_times(values, "date"), "auto")
        return [
            f"{self.names[column]}[{'missing' if name is None or value != value else name}]"
            for name, value in zip(names, values)
        ]

    def vet(self, features: Iterable[int], groups: Iterable[int] = ()) -> None:
        """Refuse, or warn of, columns that would be misread. Any text can label ``groups``."""
        features = set(features)
        for column in sorted({*features, *groups}):
            name, levels = self.names[column], self.schema.levels[column]
            if self.kinds[column] == "other":
                raise ValueError(unreadable(name))
            if self.schema.zones[column] == MIXED_ZONES:
                raise ValueError(mixed_zones(name))
            is_text = self.kinds[column] == "text" and column in features
            if is_text and (found := disguise(levels, name)):
                if not found.is_harmless:
                    raise ValueError(found.message)
                warnings.warn(found.message, DataWarning, stacklevel=2)
            if alike := lookalikes(levels):
                warnings.warn(
                    f"The column {name!r} has levels that differ only in case, spaces or type: "
                    f"{listed(alike)}. Each gets its own effect. If they mean the same, spell them "
                    "alike, as by str.strip and str.lower.",
                    DataWarning,
                    stacklevel=2,
                )

    def vet_labels(self, column: int) -> None:
        """Refuse a ``by`` that holds a measurement, or warn if its numbers might be labels."""
        if self.has_levels(column) or len(values := self.values(column)) <= _MOST_NUMBERED:
            return
        message = (
            f"by gives each value of {self.names[column]!r} its own curve, and that column looks "
            "like a measurement. For a slope that varies with x, use Smooth(x, slope=z), and for a "
            "surface Smooth(x, z). If its values are labels, give it a category type."
        )
        if (values % 1).any() or self.looks_like_names(column):
            raise ValueError(message)
        warnings.warn(message, DataWarning, stacklevel=2)

    def looks_like_names(self, column: int) -> bool:
        """Return whether a column has nearly a level for each row."""
        most = max(_MOST_LEVELS_PER_ROW * self.rows.n_rows, _FEW_LEVELS)
        return len(self.counts(column)[0]) > most

    def refuse_names(self, column: int) -> None:
        """Refuse a text column that has nearly a level for each row."""
        if self.kinds[column] == "text" and self.looks_like_names(column):
            count = len(self.counts(column)[0])
            raise ValueError(
                f"The text column {self.names[column]!r} has {count:,} levels in "
                f"{self.rows.n_rows:,} rows, so it looks like names. Drop it, put it in Random, or "
                "give it a category type to keep a coefficient for each level."
            )
