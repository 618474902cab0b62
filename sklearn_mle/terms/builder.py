"""Turn an estimator's columns and terms into a formula for the training rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array
from ..data.inputs import check_finite
from ..data.rows import Block, Rows
from ..data.schema import Schema
from ..linalg.design import WIDE
from . import splines
from .contents import Contents
from .formula import Formula, Piece, is_large
from .functions import Curves, Functions, Gap, Levels, Number, Product, factors, width
from .specifications import Interaction, Random, Smooth

#: The default number of knots of a curve, and of each side of a surface.
_KNOTS, _SURFACE_KNOTS = 16, 6
#: An interaction may have so many coefficients, or one for each row.
_MOST_CELLS = 100_000


class _Component(NamedTuple):
    """One part of a smooth: a line, a curve, or a product of those."""

    name: str
    functions: Functions
    #: Whether it is unpenalised.
    free: bool


class Builder(Contents):
    """Makes the pieces of terms, from what the training rows hold."""

    def __init__(
        self, rows: Rows, names: Array | None, schema: Schema | None, known: Iterable[int] = ()
    ) -> None:
        super().__init__(rows, names, schema)
        #: The columns that the response reads, such as the numbers of trials.
        self._known = tuple(known)
        #: The columns that are used as they are, and so may hold no NaN. A code never is one.
        self.complete: set[int] = set()
        #: The plain category that keeps its first level, if any does.
        self._whole: int | None = None

    def replace_intercept(self, columns: Array) -> None:
        """Give the first category among some columns all of its levels, as R's ``0 + g`` does."""
        self._whole = next(filter(self.has_levels, columns), None)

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
        margins: list[Functions] = []
        names, shares = [], []
        for column, drop in zip(columns, dropped):
            self.complete.add(column)
            if not self.has_levels(column):
                margins.append(Number(column))
                names.append([self.names[column]])
                continue
            values, counts = self.counts(column)
            self.refuse_names(column)
            margins.append(levels := Levels(column, values, int(drop)))
            names.append(self.level_names(levels))
            shares.append(counts[int(drop) :] / counts.sum())
        label = ":".join(self.names[column] for column in columns)
        functions = reduce(Product, margins)
        if width(functions) > max(self.rows.n_rows, _MOST_CELLS):
            raise ValueError(
                f"The interaction {label!r} needs {width(functions):,} coefficients, for "
                f"{self.rows.n_rows:,} rows. Merge rare levels, or join its columns into one "
                "column of labels and put that in Random."
            )
        if width(functions):
            mean = shares[0] if len(columns) == 1 and shares else None
            yield Piece(label, functions, tuple(map(":".join, product(*names))), shares=mean)

    def intercepts(self, group: int, most: int | None = None) -> Piece:
        """Return a shrunk effect for each level, or for the ``most`` commonest."""
        values, counts = self.counts(group)
        levels = Levels(group, values[np.sort(np.argsort(-counts, kind="stable")[:most])])
        label = f"Random({self.names[group]})"
        return Piece(label, levels, tuple(self.level_names(levels)), label, random_unit=1.0)

    def random(self, term: Random, others: Sequence[Any]) -> Iterator[Piece]:
        """Yield an intercept or a slope for each level."""
        piece = replace(self.intercepts(term.group), correlated=term.correlated)
        if term.slope is None:
            yield piece
        elif len(self.values(term.slope)) > 1:
            # Beside an intercept that it may correlate with, centring leaves the model the same.
            if term.correlated and Random(term.group) in others:
                line = self.centred(self.curves(splines.line, term.slope))
            else:
                line = self.curves(splines.multiplier, term.slope)
            label = f"Random({self.names[term.group]}, slope={self.names[term.slope]})"
            yield replace(
                piece,
                label=label,
                prior=label,
                functions=Product(piece.functions, line),
                names=tuple(f"{name}:{self.names[term.slope]}" for name in piece.names),
                random_unit=float(np.ptp(line.table) / np.ptp(line.grid)),
            )

    def centred(self, curves: Curves) -> Curves:
        """Return functions that sum to zero over the training rows in which they are known."""

        def sums(block: Block) -> tuple[Array, float]:
            x = block.X[:, curves.column].astype(np.float64)
            x = np.sort(x) if block.weight is None else x  # which makes the search far quicker
            weight = block.weighted(~np.isnan(x))
            return weight @ curves.interpolation(x) @ curves.table, weight.sum()

        return replace(curves, table=curves.table - np.divide(*self.rows.sum(sums)))

    def smooth(self, term: Smooth, plain: set[int]) -> Iterator[Piece]:
        """Yield a smooth, less what the ``plain`` columns give the model already."""
        written = [self.names[column] for column in term.columns]
        options = {"by": term.by, "slope": term.slope}
        written += [f"{name}={self.names[c]}" for name, c in options.items() if c is not None]
        label = f"Smooth({', '.join(written)})"
        knots = term.n_basis or (_KNOTS if len(term.columns) == 1 else _SURFACE_KNOTS)
        self._refuse_wide(term, label, knots)
        parts = self._components(term, knots, plain if _is_additive(term) else set())
        levels = None if term.by is None else Levels(term.by, self.counts(term.by)[0])
        if term.slope is None:
            for column in term.columns:
                yield from self.gap(label, column, f"{label} gap {column}")
            if levels is not None and term.by not in plain:
                yield from self.plain_levels(label, replace(levels, skipped=1))
            yield from self._for_each_level(label, parts, levels)
        else:
            z = self.curves(splines.multiplier, term.slope)
            parts = [part._replace(functions=Product(part.functions, z)) for part in parts]
            yield from self._for_each_level(label, parts, levels)
            yield from self._constant_slopes(term, label, z, levels, term.slope in plain)

    def _for_each_level(
        self, label: str, parts: list[_Component], levels: Levels | None
    ) -> Iterator[Piece]:
        """Yield a smooth's components, once or for each level of its ``by``."""
        if levels is None:
            for name, functions, free in parts:
                yield self.penalised(label, functions, "free" if free else label + name, name)
            return
        for value, level in zip(levels.values, self.level_names(levels)):
            only = Levels(levels.column, np.array([value]))
            for name, functions, free in parts:
                prior = "free" if free else label + level + name
                yield self.penalised(label, Product(only, functions), prior, f" {level}{name}")

    def _components(self, term: Smooth, knots: int, plain: set[int]) -> list[_Component]:
        """Return a curve, or a surface as two curves and their products (Wood et al., 2013)."""
        margins = [self._margin(column, knots, term.period) for column in term.columns]
        parts = [
            part
            for column, margin in zip(term.columns, margins)
            for part in margin
            if not (part.free and column in plain)
        ]
        if len(margins) == 2:
            parts += [
                _Component(
                    f"{a.name}:{b.name}", Product(a.functions, b.functions), a.free and b.free
                )
                for a, b in product(*margins)
            ]
        return parts

    def _constant_slopes(
        self, term: Smooth, label: str, z: Curves, levels: Levels | None, has_slope: bool
    ) -> Iterator[Piece]:
        """Yield what a varying slope needs beside its centred curves: their heights, and gaps."""
        if not has_slope:
            yield self.penalised(label, z, "free", " constant")
        if levels is not None and width(contrasts := replace(levels, skipped=1)):
            yield self.penalised(label, Product(contrasts, z), "free", " levels")
        yield from self.gap(label, z.column, f"{label} gap {z.column}")
        for column in filter(self.has_gaps, term.columns):
            part = f" {self.names[column]}[missing]"
            yield self.penalised(label, Product(Gap(column), z), label + part, part)

    def _refuse_wide(self, term: Smooth, label: str, knots: int) -> None:
        """Refuse a smooth that would have too many coefficients, before any of it is built."""
        sizes = [knots if term.period else min(knots, len(self.values(c))) for c in term.columns]
        count = knots if knots > WIDE else prod(sizes) - 1
        if term.by is not None:
            self.vet_labels(term.by)
            count *= len(self.counts(term.by)[0])
        if count > WIDE:
            fewer = ", or merge the levels of by" * (term.by is not None)
            raise ValueError(
                f"{label} needs about {count:,} coefficients, and the limit is {WIDE:,}. Use a "
                f"smaller n_basis{fewer}."
            )

    def plain_levels(self, label: str, levels: Levels) -> Iterator[Piece]:
        """Yield a coefficient for each level after the first, of a column that may hold numbers."""
        counts = self.counts(levels.column)[1]
        if width(levels):
            yield Piece(
                label, levels, tuple(self.level_names(levels)), shares=counts[1:] / counts.sum()
            )

    def _margin(self, column: int, knots: int, period: float | None) -> list[_Component]:
        """Return a column's unpenalised line and its penalised curve, as far as it has either."""
        count = len(self.values(column))
        name = self.names[column]
        if count < 2:
            return []
        if period is not None:
            cycle = self.centred(self.curves(splines.cycle, column, period, knots))
            return [_Component(f" {name}", cycle, free=False)]
        line = self.centred(self.curves(splines.line, column))
        components = [_Component(f" {name} line", line, free=True)]
        if count > 2:
            spline = self.centred(self.curves(splines.spline, column, knots))
            components.append(_Component(f" {name}", spline, free=False))
        return components

    # The whole

    def pieces(self, columns: Array, terms: Sequence[Any]) -> list[Piece]:
        """Return the pieces of one parameter's plain columns, and of its terms, by position."""
        pieces: list[Piece] = []
        plain = set(columns.tolist())
        present = {frozenset([column]) for column in plain}
        present |= {frozenset(term.columns) for term in terms if isinstance(term, Interaction)}
        for column in columns:
            pieces += self.plain([column], [column != self._whole])
        # A column has one constant slope, whichever term gives it.
        sloped = plain.union(*(t.columns for t in terms if _is_additive(t) and not t.period))
        for term in terms:
            if isinstance(term, Interaction):
                dropped = [frozenset(term.columns) - {column} in present for column in term.columns]
                pieces += self.plain(term.columns, dropped)
            elif isinstance(term, Random):
                pieces += self.random(term, terms)
            elif term.slope is None:
                pieces += self.smooth(term, plain)
            else:
                pieces += self.smooth(term, sloped)
                sloped.add(term.slope)
        return pieces

    def formula(
        self, chosen: Sequence[Sequence[Piece]], carried: Sequence[Piece] = (), large: bool = False
    ) -> Formula:
        """Join each parameter's pieces. The ``carried`` ones come first, whoever uses them.

        Factors come last if they are to be eliminated: if ``large`` asks for that, or `is_large`.
        """
        distinct: dict[Any, Piece] = {}
        for piece in (*carried, *(piece for own in chosen for piece in own)):
            distinct.setdefault(piece.key, piece)
        large = large or is_large([*distinct.values()])
        distinct = dict(sorted(distinct.items(), key=lambda item: _position(item[1], large)))
        if not distinct:  # a matrix needs a column, even if no parameter uses it
            distinct["", ("",)] = Piece("", Gap(0), ("",))
        places = {key: place for place, key in enumerate(distinct)}
        priors = [{places[piece.key]: piece.prior for piece in own} for own in chosen]
        pieces = tuple(distinct.values())
        penalised = any(piece.prior != "plain" for piece in pieces)
        count = sum(width(piece.functions) for piece in pieces if not piece.is_factor)
        if penalised and count > WIDE:
            raise ValueError(
                f"Beside any large factors, these terms need {count:,} coefficients, and the limit "
                f"is {WIDE:,}. Use fewer terms, or a smaller n_basis."
            )
        gaps = tuple(sorted(set(range(self.rows.n_columns)) - self.complete))
        names = self.given_names
        self.rows.sum(lambda block: check_finite(block.X, names, gaps))
        members = tuple(tuple(sorted(own)) for own in priors)
        in_order = tuple(tuple(own[place] for place in sorted(own)) for own in priors)
        return Formula(self._schema_of(pieces), pieces, members, gaps, priors=in_order)

    def _schema_of(self, pieces: Sequence[Piece]) -> Schema:
        """Return the schema of only the columns and the labels that predictions will read."""
        codes: dict[int, set[float] | None] = {}
        for piece in pieces:
            for part in factors(piece.functions) if piece.label else ():
                own = part.values.tolist() if isinstance(part, Levels) else ()
                codes[part.column] = {*(codes.get(part.column) or ()), *own}
        return self.schema.keeping(codes | dict.fromkeys([*self.complete, *self._known]))


def _is_additive(term: Any) -> bool:
    """Return whether a term is a smooth that no other column multiplies."""
    return isinstance(term, Smooth) and term.by is None and term.slope is None


def _position(piece: Piece, large: bool) -> tuple[int, float]:
    """Put plain columns first, in the order of X, then curves, and then the other levels."""
    if piece.prior in ("plain", "input", "identity") and not (large and piece.is_factor):
        return 0, getattr(piece.functions, "column", np.inf)
    return 1, piece.functions.shape[0] > 1
