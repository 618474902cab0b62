"""Penalised curves and surfaces, each as its free part and some ridges."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product, takewhile
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ..linalg.design import WIDE
from . import splines
from .builder import Builder
from .functions import Curves, Functions, Levels, Missing, Product, width
from .piece import Piece
from .priors import FREE, Prior
from .specifications import Specification

#: The default number of knots of a curve, and of each side of a surface.
_KNOTS, _SURFACE_KNOTS = 16, 6


class _Component(NamedTuple):
    """One part of a smooth: a line, a curve, or a product of those."""

    name: str
    functions: Functions
    #: Whether it is unpenalised.
    free: bool


class Smooth(Specification):
    """A penalised curve, or a surface, whose smoothness the marginal likelihood chooses.

    It includes its linear part, and sums to zero over the training rows. Past their range it goes
    on in a straight line.

    Parameters
    ----------
    *columns : str or int
        One column of numbers or dates, or two for a surface.
    by : str or int, optional
        A column whose levels each get their own curve, level included.
    period : float, optional
        Makes a curve cyclic. It is in the column's units, or in days for a date.
    n_basis : int, optional
        The number of knots, which bounds the curve's detail. By default it starts at 16, or 6 on
        each side of a surface, and grows while the residuals show detail that it misses.
    slope : str or int, optional
        A column of numbers that multiplies the curve, which is then that column's slope: a varying
        coefficient (Hastie and Tibshirani, 1993). Such a curve is not centred. It includes a
        constant slope, unless the model has one already.

    Examples
    --------
    >>> Smooth("month", period=12)
    Smooth('month', period=12)
    """

    slope: Any = None  # for smooths that were stored before the argument existed

    def __init__(
        self,
        *columns: Any,
        by: Any = None,
        period: float | None = None,
        n_basis: int | None = None,
        slope: Any = None,
    ) -> None:
        if len(columns) not in (1, 2):
            raise ValueError(f"Smooth takes one column, or two for a surface. Got {columns}.")
        if period is not None and not (len(columns) == 1 and 0 < period < float("inf")):
            raise ValueError(f"period must be positive, and needs one column. Got {period!r}.")
        if n_basis is not None and not (n_basis == int(n_basis) and n_basis >= 3):
            raise ValueError(f"n_basis must be an integer of 3 or more, got {n_basis!r}.")
        self.columns, self.by, self.period, self.n_basis = columns, by, period, n_basis
        self.slope = slope

    @property
    def _is_additive(self) -> bool:
        """Whether no other column multiplies it."""
        return self.by is None and self.slope is None

    @property
    def n_knots(self) -> int:
        """The number of knots along each of its columns."""
        return self.n_basis or (_KNOTS if len(self.columns) == 1 else _SURFACE_KNOTS)

    def label(self, names: Sequence[str]) -> str:
        """Return its name in a fitted model, given those of X's columns."""
        written = [names[column] for column in self.columns]
        options = {"by": self.by, "slope": self.slope}
        written += [f"{name}={names[c]}" for name, c in options.items() if c is not None]
        return f"Smooth({', '.join(written)})"

    def pieces(self, builder: Builder, plain: set[int], terms: Sequence[Any]) -> Iterator[Piece]:
        label, knots = self.label(builder.names), self.n_knots
        self._refuse_wide(builder, label, knots)
        parts = self._components(builder, knots, plain if self._is_additive else set())
        levels = None if self.by is None else Levels(self.by, builder.counts(self.by)[0])
        if self.slope is None:
            for column in self.columns:
                yield from builder.missing(label, column, Prior("smooth", f"{label} gap {column}"))
            if levels is not None and self.by not in plain:
                yield from _heights(builder, label, replace(levels, skipped=1))
            yield from _for_each_level(builder, label, parts, levels)
        else:
            z = builder.curves(splines.multiplier, self.slope)
            parts = [part._replace(functions=Product(part.functions, z)) for part in parts]
            yield from _for_each_level(builder, label, parts, levels)
            if self.slope not in plain | self._sloped_elsewhere(terms):
                yield Piece.numbered(label, z, FREE, " constant")
            yield from self._other_slopes(builder, label, z, levels)

    def _sloped_elsewhere(self, terms: Sequence[Any]) -> set[int]:
        """Return the columns that other smooths give a constant slope. Each needs only one."""
        smooths = [term for term in terms if isinstance(term, Smooth)]
        earlier = {term.slope for term in takewhile(lambda term: term is not self, smooths)}
        return earlier.union(*(t.columns for t in smooths if t._is_additive and not t.period))

    def _other_slopes(
        self, builder: Builder, label: str, z: Curves, levels: Levels | None
    ) -> Iterator[Piece]:
        """Yield the constant parts of a varying slope, for each level and for missing values."""
        if levels is not None and width(contrasts := replace(levels, skipped=1)):
            yield Piece.numbered(label, Product(contrasts, z), FREE, " levels")
        yield from builder.missing(label, z.column, Prior("smooth", f"{label} gap {z.column}"))
        for column in filter(builder.has_missing, self.columns):
            part = f" {builder.names[column]}[missing]"
            yield Piece.numbered(
                label, Product(Missing(column), z), Prior("smooth", label + part), part
            )

    def _components(self, builder: Builder, knots: int, plain: set[int]) -> list[_Component]:
        """Return a curve, or a surface as two curves and their products (Wood et al., 2013)."""
        margins = [self._margin(builder, column, knots) for column in self.columns]
        parts = [
            part
            for column, margin in zip(self.columns, margins)
            for part in margin
            if not (part.free and column in plain)
        ]
        for a, b in product(*margins) if len(margins) == 2 else ():
            functions = Product(a.functions, b.functions)
            parts.append(_Component(f"{a.name}:{b.name}", functions, a.free and b.free))
        return parts

    def _margin(self, builder: Builder, column: int, knots: int) -> list[_Component]:
        """Return a column's unpenalised line and its penalised curve, as far as it has either."""
        count, name = len(builder.values(column)), builder.names[column]
        if count < 2:
            return []
        if self.period is not None:
            cycle = builder.centred(builder.curves(splines.cycle, column, self.period, knots))
            return [_Component(f" {name}", _magnified(cycle), free=False)]
        line = builder.centred(builder.curves(splines.line, column))
        components = [_Component(f" {name} line", line, free=True)]
        if count > 2:
            spline = builder.centred(builder.curves(splines.spline, column, knots))
            components.append(_Component(f" {name}", _magnified(spline), free=False))
        return components

    def _refuse_wide(self, builder: Builder, label: str, knots: int) -> None:
        """Refuse a smooth that would have too many coefficients, before any of it is built."""
        sizes = [knots if self.period else min(knots, len(builder.values(c))) for c in self.columns]
        count = knots if knots > WIDE else prod(sizes) - 1
        if self.by is not None:
            builder.vet_labels(self.by)
            count *= len(builder.counts(self.by)[0])
        if count > WIDE:
            fewer = ", or merge the levels of by" * (self.by is not None)
            raise ValueError(
                f"{label} needs about {count:,} coefficients, and the limit is {WIDE:,}. Use a "
                f"smaller n_basis{fewer}."
            )


def _magnified(curves: Curves) -> Curves:
    """Scale a large basis so that its finest functions are within the smoothing parameter's reach.

    The k-th function's size falls as k squared, and no smoothing parameter goes below a limit.
    """
    return replace(curves, table=curves.table * max(curves.shape[1] / _KNOTS, 1) ** 2)


def _heights(builder: Builder, label: str, levels: Levels) -> Iterator[Piece]:
    """Yield a coefficient for each level after the first, of a column that may hold numbers."""
    if width(levels):
        counts, names = builder.counts(levels.column)[1], tuple(builder.level_names(levels))
        yield Piece(label, levels, names, shares=counts[1:] / counts.sum())


def _for_each_level(
    builder: Builder, label: str, parts: list[_Component], levels: Levels | None
) -> Iterator[Piece]:
    """Yield a smooth's components, once or for each level of its ``by``."""
    if levels is None:
        for name, functions, free in parts:
            yield Piece.numbered(
                label, functions, FREE if free else Prior("smooth", label + name), name
            )
        return
    for value, level in zip(levels.values, builder.level_names(levels)):
        only = Levels(levels.column, np.array([value]))
        for name, functions, free in parts:
            prior = FREE if free else Prior("smooth", label + level + name)
            yield Piece.numbered(label, Product(only, functions), prior, f" {level}{name}")
