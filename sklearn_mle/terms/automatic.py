"""The terms that ``terms="auto"`` makes of plain columns, and the pairs that it may add."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._typing import Array
from . import splines
from .builder import Builder
from .expander import MOST_DENSE_LEVELS
from .functions import Curves, Functions, Levels, Missing, Number, Product, factors, width
from .piece import Piece
from .priors import EFFECTS, IDENTITY, INPUT, Prior
from .random import Random
from .seasons import PERIODS, Seasons

#: About so many coefficients are shared out among the curves, and as many among the levels.
_BUDGET = MOST_DENSE_LEVELS
#: A scale or shape parameter takes the smallest categories, up to so many levels in all.
_LATER_BUDGET = 100
#: The fewest and most knots of a curve, and the knots of one in a scale or shape, or in a pair.
_FEWEST_KNOTS, _MOST_KNOTS, _FEW_KNOTS = 4, 20, 4
#: A series has detail at every scale, so a date's curves get so many times the knots.
_DETAIL_IN_TIME = 3
#: A category with more levels than this is in no pair, and no pair has more coefficients.
_MOST_PAIRED_LEVELS, _WIDEST_PAIR = 25, 100
#: A network sees a category's commonest levels, if they have so many rows.
_MOST_INPUT_LEVELS, _FEWEST_INPUT_ROWS = 12, 20
#: A category with no more levels than this is read as effects too, under a ridge of its own.
_FEW_LEVELS = 10
#: The small curves of a scale or shape parameter share one prior.
_CURVES = Prior("smooth", "curves")


class Automatic:
    """Sizes the terms to the table."""

    def __init__(self, builder: Builder, columns: Array, total: float, log_scale: bool) -> None:
        self.builder, self.log_scale = builder, log_scale
        self.sizes = {
            column: self._size(column) for column in columns if builder.has_levels(column)
        }
        sizes = np.array([*self.sizes.values()])
        limits = np.arange(2, _BUDGET + 1)
        affordable = np.minimum.outer(limits, sizes).sum(axis=1) <= _BUDGET
        self.most_levels = int(limits[affordable].max(initial=2))
        affordable = (sizes * (sizes <= limits[:, None])).sum(axis=1) <= _LATER_BUDGET
        self.most_later_levels = int(limits[affordable].max(initial=2))
        knots = min(2 * total ** (1 / 3), _BUDGET / max(len(columns) - len(sizes), 1))
        self.knots = int(np.clip(knots, _FEWEST_KNOTS, _MOST_KNOTS))

    def _size(self, column: int) -> int:
        """Count the levels that are worth an effect. A name seen once would only fit noise."""
        if len(counts := self.builder.counts(column)[1]) == 1:
            return 0
        return int(np.sum(counts >= 2)) if self.builder.looks_like_names(column) else len(counts)

    def pieces(self, columns: Array, first: bool) -> list[Piece]:
        """Return the terms of one parameter."""
        return [piece for column in columns for piece in self._of_column(column, first)]

    def left_out(self, columns: Array, pieces: Sequence[Piece]) -> list[str]:
        """Return a sentence for each reason that some of these columns are in no piece."""
        builder, reasons = self.builder, defaultdict(list)
        used = {part.column for piece in pieces for part in factors(piece.functions)}
        for column in sorted(set(columns.tolist()) - used):
            reason = "no label repeats" if builder.looks_like_names(column) else "no value differs"
            reasons[reason].append(repr(builder.names[column]))
        return [f"Left out, since {why}: {', '.join(names)}." for why, names in reasons.items()]

    def _of_column(self, column: int, first: bool) -> Iterator[Piece]:
        if self.builder.has_levels(column):
            return self._of_category(column, first)
        return self._of_number(column, first)

    def _of_category(self, column: int, first: bool) -> Iterator[Piece]:
        if not (most := min(self.sizes[column], self.most_levels)):
            return
        piece = self.builder.intercepts(column, most)
        count = len(piece.names)
        if not first:
            if count <= self.most_later_levels:
                yield replace(piece, prior=EFFECTS)
        elif count <= 2:  # which is a single contrast
            yield replace(piece, prior=EFFECTS)
        elif count <= _FEW_LEVELS:
            yield replace(piece, prior=Prior("effects", piece.label))
        else:
            yield piece

    def _of_number(self, column: int, first: bool) -> Iterator[Piece]:
        label = f"Smooth({self.builder.names[column]})"
        yield from self.builder.missing(label, column, EFFECTS)
        if len(self.builder.values(column)) > 1:
            yield from (self._first_curves if first else self._later_curves)(label, column)

    def _first_curves(self, label: str, column: int) -> Iterator[Piece]:
        """Yield a line, a spline in rank and any cycles."""
        builder = self.builder
        kind = builder.kinds[column]
        knots = self.knots * (_DETAIL_IN_TIME if kind == "date" else 1)
        # On a log scale, a line that followed a long tail would end far above every y.
        has_tail = self.log_scale and kind == "number" and len(builder.values(column)) > 2
        make_line = splines.winsorised_line if has_tail else splines.line
        line = builder.centred(builder.curves(make_line, column))
        yield Piece.numbered(label, line, EFFECTS, " line")
        if len(builder.values(column)) > 2:
            ranked = builder.centred(builder.curves(splines.ranked, column, knots))
            yield Piece.numbered(label, ranked, Prior("smooth", label))
        if kind == "date":
            yield from Seasons(builder, column).pieces(knots)

    def _later_curves(self, label: str, column: int) -> Iterator[Piece]:
        """Yield small curves that level off beyond the data, as a log scale soon must."""
        builder = self.builder
        ranked = builder.centred(builder.curves(splines.ranked, column, _FEW_KNOTS))
        yield Piece.numbered(label, _columns(ranked, slice(1)), EFFECTS, " rank")
        if len(builder.values(column)) > 2:
            yield Piece.numbered(label, _columns(ranked, slice(1, None)), _CURVES, " bends")
        for cycle, curves in self._cycles(column, _FEW_KNOTS):
            own = f"Smooth({builder.names[column]}, {cycle})"
            yield Piece.numbered(own, curves, _CURVES, " few")

    def _cycles(self, column: int, knots: int) -> Iterator[tuple[str, Curves]]:
        for cycle in PERIODS if self.builder.kinds[column] == "date" else ():
            if curves := Seasons(self.builder, column).curves(cycle, knots):
                yield cycle, curves

    def inputs(self, columns: Array, terms: Sequence[Any]) -> list[Piece]:
        """Return what a network sees of some plain columns, and of the terms' but for groups."""
        seen = [column for term in terms if not isinstance(term, Random) for column in term.columns]
        every = [column for term in terms for column in term.columns]
        identities = [
            Piece("", Number(column), (f"{self.builder.names[column]} code",), IDENTITY)
            for column in sorted({*columns, *every})
            if self.builder.has_levels(column)
        ]
        return identities + [
            Piece.numbered(self.builder.names[column], functions, INPUT, f" input {place}")
            for column in sorted({*columns, *seen})
            for place, functions in enumerate(self._inputs(column))
        ]

    def _inputs(self, column: int) -> Iterator[Functions]:
        builder = self.builder
        if builder.has_levels(column):
            values, counts = builder.counts(column)
            common = np.argsort(-counts, kind="stable")[:_MOST_INPUT_LEVELS]
            common = np.sort(common[counts[common] >= _FEWEST_INPUT_ROWS])
            if common.size and len(values) > 1:
                yield Levels(column, values[common], skipped=int(len(values) == len(common) == 2))
            return
        if builder.has_missing(column):
            yield Missing(column)
        if len(builder.values(column)) > 1:
            yield builder.centred(builder.curves(splines.line, column))
            yield from (
                _columns(curves, slice(2)) for _, curves in self._cycles(column, _FEW_KNOTS)
            )

    def margins(self, columns: Array) -> dict[str, Functions]:
        """Return a few functions of each column, from which pairs are made."""
        builder = self.builder
        margins: dict[str, Functions] = {}
        for column in columns:
            name = builder.names[column]
            if builder.has_levels(column):
                if 1 < len(values := builder.counts(column)[0]) <= _MOST_PAIRED_LEVELS:
                    margins[name] = Levels(column, values, skipped=int(len(values) == 2))
            elif len(builder.values(column)) > 1:
                margins[name] = builder.centred(
                    builder.curves(splines.ranked, column, _FEW_KNOTS + 1)
                )
                margins |= {f"{name} {c}": curves for c, curves in self._cycles(column, _FEW_KNOTS)}
        return margins

    def pair(self, margins: dict[str, Functions], left: str, right: str) -> Piece | None:
        """Return the term for two margins' products, unless it would be too wide."""
        label = f"Pair({left}, {right})"
        functions = Product(margins[left], margins[right])
        if width(functions) > _WIDEST_PAIR:
            return None
        return Piece.numbered(label, functions, Prior("smooth", label))


def _columns(curves: Curves, kept: slice) -> Curves:
    return replace(curves, table=curves.table[:, kept])
