"""Turn an estimator's columns and terms into a formula for the training rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import product
from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import labels
from ..data.inputs import check_finite
from ..data.rows import Block, Rows
from ..data.schema import LEVELLED, Schema
from ..linalg.design import WIDE
from . import splines
from .formula import Formula, Piece, is_large
from .functions import Curves, Functions, Gap, Levels, Number, Product, width
from .specifications import Interaction, Random, Smooth

_KNOTS, _SURFACE_KNOTS = 16, 6
#: Knots are placed among at most about so many of a column's distinct values.
_MOST_VALUES = 2000
_LARGEST_LABEL = 2.0**53
#: Text with more levels than this share of the rows, and than this number, is taken for names.
_MOST_LEVELS_PER_ROW, _FEW_LEVELS = 0.5, 20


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
    kept = np.unique(np.linspace(0, len(known) - 1, min(len(known), _MOST_VALUES)).round())
    return np.append(known[kept.astype(int)], values[len(known) :])


class Builder:
    """Makes the pieces of terms, from what the training rows hold."""

    def __init__(self, rows: Rows, names: Array | None, schema: Schema | None) -> None:
        if rows.sparse:
            raise TypeError("Terms need dense X or a frame, not a sparse matrix. Pass X.toarray().")
        self.rows, self.schema, self.given_names = rows, schema, names
        self.names = labels(names, range(rows.n_columns))
        self.kinds = ("number",) * rows.n_columns if schema is None else schema.kinds
        #: The columns that are used as they are, and so may have no gaps.
        self.complete: set[int] = set()
        #: The plain category that keeps its first level, if any does.
        self._whole: int | None = None
        self.counts, self._values = cache(self._counts), cache(self._distinct)
        rows.sum(lambda block: check_finite(block.X, names, range(rows.n_columns)))

    def replace_intercept(self, columns: Array) -> None:
        """Give the first category among some columns all of its levels, as R's ``0 + g`` does."""
        self._whole = next(filter(self.has_levels, columns), None)

    # What the rows hold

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
        return (values := self._values(column))[~np.isnan(values)]

    def has_gaps(self, column: int) -> bool:
        """Return whether a column has missing numbers."""
        return bool(np.isnan(self._values(column)[-1]))

    def has_levels(self, column: int) -> bool:
        """Return whether a column is text or a category."""
        return self.kinds[column] in LEVELLED

    def level_names(self, levels: Levels) -> list[str]:
        """Return the name of each indicator."""
        known = self.schema.levels[levels.column] if self.schema else ()
        values = levels.values[levels.skipped :]
        found = (known[int(v)] if known else None if np.isnan(v) else f"{v:.15g}" for v in values)
        return [f"{self.names[levels.column]}[{'missing' if v is None else v}]" for v in found]

    # Pieces

    def penalised(self, label: str, functions: Functions, prior: str, part: str = "") -> Piece:
        """Return a piece whose columns have no meaning of their own, and so are only numbered."""
        names = tuple(f"{label}{part}.{index}" for index in range(1, width(functions) + 1))
        return Piece(label, functions, names, prior)

    def curves(self, make: Any, column: int, *options: Any) -> Curves:
        """Return one of the bases in `splines`, for a column."""
        return replace(make(column, self.values(column), *options), has_gaps=self.has_gaps(column))

    def gap(self, label: str, column: int, prior: str) -> Iterator[Piece]:
        """Yield a level for a column's missing values, if it has any."""
        if self.has_gaps(column):
            yield Piece(label, Gap(column), (f"{self.names[column]}[missing]",), prior)

    def plain(self, columns: Sequence[int], dropped: Sequence[bool]) -> Iterator[Piece]:
        """Yield the product of some columns, with or without each category's first level."""
        factors: list[Functions] = []
        names, shares = [], []
        for column, drop in zip(columns, dropped):
            if not self.has_levels(column):
                self.complete.add(column)
                factors.append(Number(column))
                names.append([self.names[column]])
                continue
            values, counts = self.counts(column)
            self.refuse_disguised(column)
            self._refuse_names(column, len(values))
            factors.append(levels := Levels(column, values, int(drop)))
            names.append(self.level_names(levels))
            shares.append(counts[int(drop) :] / counts.sum())
        label, functions = (
            ":".join(self.names[column] for column in columns),
            reduce(Product, factors),
        )
        if width(functions):
            mean = shares[0] if len(columns) == 1 and shares else None
            yield Piece(label, functions, tuple(map(":".join, product(*names))), shares=mean)

    def refuse_disguised(self, column: int) -> None:
        """Refuse a text column that holds numbers or dates."""
        assert self.schema is not None
        self.schema.refuse_disguised(column, self.names[column])

    def looks_like_names(self, column: int) -> bool:
        """Return whether a column has nearly a level for each row."""
        most = max(_MOST_LEVELS_PER_ROW * self.rows.n_rows, _FEW_LEVELS)
        return len(self.counts(column)[0]) > most

    def _refuse_names(self, column: int, count: int) -> None:
        if self.kinds[column] == "text" and self.looks_like_names(column):
            raise ValueError(
                f"The text column {self.names[column]!r} has {count:,} levels in "
                f"{self.rows.n_rows:,} rows, so it looks like names. Drop it, put it in Random, or "
                "give it a category type to keep a coefficient for each level."
            )

    def random(self, group: int, slope: int | None, most: int | None = None) -> Iterator[Piece]:
        """Yield an intercept or a slope for each level, or for the ``most`` commonest."""
        values, counts = self.counts(group)
        levels = Levels(group, values[np.sort(np.argsort(-counts, kind="stable")[:most])])
        label, names = f"Random({self.names[group]})", self.level_names(levels)
        if slope is None:
            yield Piece(label, levels, tuple(names), label, random_unit=1.0)
        elif len(self.values(slope)) > 1:
            label = f"Random({self.names[group]}, slope={self.names[slope]})"
            line = self.centred(self.curves(splines.line, slope))
            names = [f"{name}:{self.names[slope]}" for name in names]
            unit = float(np.ptp(line.table) / np.ptp(line.grid))
            yield Piece(label, Product(levels, line), tuple(names), label, random_unit=unit)

    def centred(self, curves: Curves) -> Curves:
        """Return functions that sum to zero over the training rows in which they are known."""

        def sums(block: Block) -> tuple[Array, float]:
            x = block.X[:, curves.column].astype(np.float64)
            x = np.sort(x) if block.weight is None else x  # which makes the search far quicker
            weight = block.weighted(~np.isnan(x))
            return weight @ curves.interpolation(x) @ curves.table, weight.sum()

        return replace(curves, table=curves.table - np.divide(*self.rows.sum(sums)))

    def smooth(self, term: Smooth, plain: set[int]) -> Iterator[Piece]:
        """Yield a curve, or a surface as two curves and their products (Wood et al., 2013)."""
        written = [self.names[column] for column in term.columns]
        written += [] if term.by is None else [f"by={self.names[term.by]}"]
        label = f"Smooth({', '.join(written)})"
        knots = term.n_basis or (_KNOTS if len(term.columns) == 1 else _SURFACE_KNOTS)
        margins = [self._margin(column, knots, term.period) for column in term.columns]
        parts = [
            (name, functions, free)
            for column, margin in zip(term.columns, margins)
            for name, functions, free in margin
            if not (free and column in plain and term.by is None)
        ]
        for (a, left, free), (b, right, other) in product(*margins) if len(margins) == 2 else ():
            parts.append((f"{a}:{b}", Product(left, right), free and other))
        for column in term.columns:
            yield from self.gap(label, column, f"{label} gap {column}")
        if term.by is None:
            for name, functions, free in parts:
                yield self.penalised(label, functions, "free" if free else label + name, name)
            return
        levels = Levels(term.by, self.counts(term.by)[0])
        if term.by not in plain:
            yield from self.plain_levels(label, replace(levels, skipped=1))
        for value, level in zip(levels.values, self.level_names(levels)):
            only = Levels(term.by, np.array([value]))
            for name, functions, free in parts:
                prior = "free" if free else label + level + name
                yield self.penalised(label, Product(only, functions), prior, f" {level}{name}")

    def plain_levels(self, label: str, levels: Levels) -> Iterator[Piece]:
        """Yield a coefficient for each level after the first, of a column that may hold numbers."""
        counts = self.counts(levels.column)[1]
        if width(levels):
            yield Piece(
                label, levels, tuple(self.level_names(levels)), shares=counts[1:] / counts.sum()
            )

    def _margin(
        self, column: int, knots: int, period: float | None
    ) -> list[tuple[str, Functions, bool]]:
        """Return a column's unpenalised line and its penalised curve, as far as it has either."""
        count, name = len(self.values(column)), self.names[column]
        if period is not None and count > 1:
            return [
                (f" {name}", self.centred(self.curves(splines.cycle, column, period, knots)), False)
            ]
        made: list[tuple[str, Any, bool]] = [
            (f" {name} line", (splines.line, column), True),
            (f" {name}", (splines.spline, column, knots), False),
        ]
        return [
            (n, self.centred(self.curves(*how)), free) for n, how, free in made[: max(count - 1, 0)]
        ]

    # The whole

    def pieces(self, columns: Array, terms: Sequence[Any]) -> list[Piece]:
        """Return the pieces of one parameter's plain columns, and of its terms, by position."""
        pieces, plain = list[Piece](), set(columns.tolist())
        present = {frozenset([column]) for column in plain}
        present |= {frozenset(term.columns) for term in terms if isinstance(term, Interaction)}
        for column in columns:
            pieces += self.plain([column], [column != self._whole])
        for term in terms:
            if isinstance(term, Interaction):
                dropped = [frozenset(term.columns) - {column} in present for column in term.columns]
                pieces += self.plain(term.columns, dropped)
            elif isinstance(term, Random):
                pieces += self.random(term.group, term.slope)
            else:
                pieces += self.smooth(term, plain)
        return pieces

    def formula(self, chosen: Sequence[Sequence[Piece]], carried: Sequence[Piece] = ()) -> Formula:
        """Join each parameter's pieces. The ``carried`` ones come first, whoever uses them."""
        distinct: dict[Any, Piece] = {}
        for piece in (*carried, *(piece for own in chosen for piece in own)):
            distinct.setdefault(piece.key, piece)
        large = is_large([*distinct.values()])
        distinct = dict(sorted(distinct.items(), key=lambda item: _position(item[1], large)))
        if not distinct:  # a matrix needs a column, even if no parameter uses it
            distinct["", ("",)] = Piece("", Gap(0), ("",))
        places = {key: place for place, key in enumerate(distinct)}
        priors = [{places[piece.key]: piece.prior for piece in own} for own in chosen]
        pieces = tuple(distinct.values())
        penalised = any(piece.prior != "plain" for piece in pieces)
        count = sum(width(piece.functions) for piece in pieces if not piece.is_factor)
        if (penalised or large) and count > WIDE:
            raise ValueError(
                f"Beside any large factors, these terms need {count:,} coefficients, and the limit "
                f"is {WIDE:,}. Use fewer terms, or a smaller n_basis."
            )
        gaps = tuple(sorted(set(range(self.rows.n_columns)) - self.complete))
        names = self.given_names
        self.rows.sum(lambda block: check_finite(block.X, names, gaps))
        members = tuple(tuple(sorted(own)) for own in priors)
        in_order = tuple(tuple(own[place] for place in sorted(own)) for own in priors)
        return Formula(self.schema, pieces, members, gaps, priors=in_order)


def _position(piece: Piece, large: bool) -> tuple[int, float]:
    """Put plain columns first, in the order of X, then curves, and then the other levels."""
    if piece.prior in ("plain", "input", "identity") and not (large and piece.is_factor):
        return 0, getattr(piece.functions, "column", np.inf)
    return 1, piece.functions.shape[0] > 1
