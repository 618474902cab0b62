"""The terms that ``terms="auto"`` makes of plain columns, and the pairs that it may add."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from .._typing import Array
from ..data.rows import Block
from . import splines
from .builder import Builder
from .expander import MOST_DENSE_LEVELS
from .functions import Curves, Functions, Levels, Missing, Number, Product, factors, width
from .piece import Piece
from .priors import EFFECTS, IDENTITY, INPUT, Prior
from .random import Random
from .seasons import PERIODS, Seasons

#: About so many coefficients are shared out among the curves.
_BUDGET = 600
#: A scale or shape parameter takes the smallest categories, up to so many levels in all.
_SCALE_SHAPE_LEVELS = 100
#: The fewest and most knots of a curve, and the knots of one in a scale or shape, or in a pair.
_FEWEST_KNOTS, _MOST_KNOTS, _FEW_KNOTS = 4, 20, 4
#: Between those, a curve has this multiple of the cube root of the number of rows as its knots.
_KNOTS_PER_CUBE_ROOT = 2
#: A series has detail at every scale, so a date's curves get so many times the knots.
_DETAIL_IN_TIME = 3
#: A category with more levels than this is in no pair, and no pair has more coefficients.
_MOST_PAIRED_LEVELS, _WIDEST_PAIR = 200, 300
#: A pair's curves have about this multiple of the root of its chi-squared as their coefficients.
_DETAIL_OF_PAIR = 5.0
#: A curve's finest functions are dropped while their effective df add up to no more than this.
_NEGLIGIBLE_DF = 0.05
#: A code, such as 0 for "none", has at least so many rows, and this multiple of other values' rows.
_FEWEST_CODED, _CODED_MULTIPLE = 10, 5
#: A network sees a category's commonest levels, if they have so many rows.
_MOST_INPUT_LEVELS, _FEWEST_INPUT_ROWS = 12, 20
#: A category with no more levels than this is read as effects too, under a ridge of its own.
_FEW_LEVELS = 10
#: Curves that are too small to choose a variance each share one prior.
_CURVES = Prior("smooth", "curves")


class Automatic:
    """Sizes the terms to the table."""

    def __init__(self, builder: Builder, columns: Array, log_scale: bool) -> None:
        self.builder, self.log_scale = builder, log_scale
        self.sizes = {
            column: self._size(column) for column in columns if builder.has_levels(column)
        }
        if (n_numbers := len(columns) - len(self.sizes)) > _BUDGET:
            raise ValueError(
                f"terms='auto' takes at most {_BUDGET} columns of numbers, and X has "
                f"{n_numbers:,}. Use terms='linear' with alpha='auto', or select some columns."
            )
        sizes, limits = np.array([*self.sizes.values()]), np.arange(2, _SCALE_SHAPE_LEVELS + 1)
        affordable = (sizes * (sizes <= limits[:, None])).sum(axis=1) <= _SCALE_SHAPE_LEVELS
        self.most_scale_shape_levels = int(limits[affordable].max(initial=2))
        self.total = builder.rows.without_X().sum(lambda block: block.weighted(1.0).sum())
        knots = min(_KNOTS_PER_CUBE_ROOT * self.total ** (1 / 3), _BUDGET / max(n_numbers, 1))
        #: With two, each of very many columns has only a line in its values and one in their rank.
        self.knots = int(min(knots, _MOST_KNOTS)) if knots >= _FEWEST_KNOTS else 2

    def _size(self, column: int) -> int:
        """Count a column's levels, unless each row has its own or all have the same."""
        counts = self.builder.counts(column)[1]
        repeats = len(counts) < self.builder.rows.n_rows or counts.max() > 1
        return len(counts) if repeats and len(counts) > 1 else 0

    def pieces(self, columns: Array, is_location: bool) -> list[Piece]:
        """Return the terms of one parameter."""
        return [piece for column in columns for piece in self._of_column(column, is_location)]

    def _is_doubtful(self, column: int) -> bool:
        """Return whether a category's levels are costly to fit, or may be people's names."""
        size = self.sizes.get(column, 0)
        return size > MOST_DENSE_LEVELS or (size > 0 and self.builder.looks_like_names(column))

    def doubtful_factors(self, columns: Array) -> list[Piece]:
        """Return the categories that `pieces` leaves out, until a fit shows their effects."""
        return list(map(self.builder.intercepts, filter(self._is_doubtful, columns)))

    def left_out(self, columns: Array, pieces: Sequence[Piece]) -> list[str]:
        """Return a sentence for each reason that some of these columns are in no piece."""
        builder, reasons = self.builder, defaultdict(list)
        used = {part.column for piece in pieces for part in factors(piece.functions)}
        for column in sorted(set(columns.tolist()) - used):
            reason = "no label repeats" if builder.looks_like_names(column) else "no value differs"
            reason = "the levels show no effect" if self.sizes.get(column) else reason
            reasons[reason].append(repr(builder.names[column]))
        return [f"Left out, since {why}: {', '.join(names)}." for why, names in reasons.items()]

    def _of_column(self, column: int, is_location: bool) -> Iterator[Piece]:
        if self.builder.has_levels(column):
            return self._of_category(column, is_location)
        return self._of_number(column, is_location)

    def _of_category(self, column: int, is_location: bool) -> Iterator[Piece]:
        if not self.sizes[column] or self._is_doubtful(column):
            return
        piece = self.builder.intercepts(column)
        count = len(piece.names)
        if not is_location:
            if count <= self.most_scale_shape_levels:
                yield replace(piece, prior=EFFECTS)
        elif count <= 2:  # two levels are a single contrast
            yield replace(piece, prior=EFFECTS)
        elif count <= _FEW_LEVELS:
            yield replace(piece, prior=Prior("effects", piece.label))
        else:
            yield piece

    def _of_number(self, column: int, is_location: bool) -> Iterator[Piece]:
        label = f"Smooth({self.builder.names[column]})"
        yield from self.builder.missing(label, column, EFFECTS)
        if len(self.builder.values(column)) > 1:
            curves = self._location_curves if is_location else self._scale_shape_curves
            yield from curves(label, column)

    def _location_curves(self, label: str, column: int) -> Iterator[Piece]:
        """Yield a line, a spline in rank and any cycles."""
        builder = self.builder
        kind = builder.kinds[column]
        knots = self.knots * (_DETAIL_IN_TIME if kind == "date" else 1)
        # On a log scale, a line that followed a long tail would end far above every y.
        has_tail = self.log_scale and kind == "number" and len(builder.values(column)) > 2
        line = builder.basis(splines.winsorised_line if has_tail else splines.line, column)
        yield Piece.numbered(label, line, EFFECTS, " line")
        if (code := self._code(column)) is not None:
            spike = builder.basis(splines.spike, column, code)
            yield Piece.numbered(label, spike, Prior("smooth", f"{label} code"), " code")
        if len(builder.values(column)) > 2:
            ranked = builder.basis(splines.ranked, column, knots)
            yield Piece.numbered(label, ranked, Prior("smooth", label) if knots > 2 else _CURVES)
        if kind == "date":
            yield from Seasons(builder, column).pieces(knots)

    def _code(self, column: int) -> float | None:
        """Return zero or an end of a column's range, if it has far more rows than other values."""
        values = self.builder.values(column)
        if len(values) <= _FEW_LEVELS or self.builder.kinds[column] != "number":
            return None
        codes = np.intersect1d([values[0], 0, values[-1]], values)

        def counts(block: Block) -> Array:
            return block.weighted(1.0) @ (block.X[:, [column]] == codes)

        found = self.builder.rows.sum(counts)
        least = max(_FEWEST_CODED, _CODED_MULTIPLE * (self.total - found.max()) / len(values))
        return float(codes[found.argmax()]) if found.max() >= least else None

    def _scale_shape_curves(self, label: str, column: int) -> Iterator[Piece]:
        """Yield small curves that level off beyond the data, as a log scale soon must."""
        builder = self.builder
        ranked = builder.basis(splines.ranked, column, _FEW_KNOTS)
        yield Piece.numbered(label, _columns(ranked, slice(1)), EFFECTS, " rank")
        if min(len(builder.values(column)), self.knots) > 2:
            yield Piece.numbered(label, _columns(ranked, slice(1, None)), _CURVES, " bends")
        for cycle, curves in self._cycles(column, _FEW_KNOTS):
            own = f"Smooth({builder.names[column]}, {cycle})"
            yield Piece.numbered(own, curves, _CURVES, " few")

    def _cycles(self, column: int, knots: int) -> Iterator[tuple[str, Curves]]:
        for cycle in PERIODS if self.builder.kinds[column] == "date" else ():
            if curves := Seasons(self.builder, column).curves(cycle, knots):
                yield cycle, curves

    def inputs(self, columns: Array, terms: Sequence[Any]) -> list[Piece]:
        """Return a network's inputs: some plain columns, and those of any term but `Random`."""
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
            yield builder.basis(splines.line, column)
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
                margins[name] = builder.basis(
                    splines.ranked, column, min(_FEW_KNOTS + 1, self.knots)
                )
                margins |= {f"{name} {c}": curves for c, curves in self._cycles(column, _FEW_KNOTS)}
        return margins

    def _in_detail(self, margins: Sequence[Functions], evidence: float) -> Functions:
        """Return two margins' products, with as many knots as a chi-squared's excess supports."""
        is_curve = [
            isinstance(each, Curves) and each.period is None and width(each) >= _FEW_KNOTS
            for each in margins
        ]
        if not any(is_curve):
            return Product(*margins)
        fixed = prod(width(each) for each, curve in zip(margins, is_curve) if not curve)
        wanted, most = (
            (count / fixed) ** (1 / sum(is_curve))
            for count in (_DETAIL_OF_PAIR * np.sqrt(evidence), _WIDEST_PAIR)
        )
        count = int(max(min(max(wanted, _FEW_KNOTS), most, self.knots - 1), 1))
        return Product(
            *(
                self.builder.basis(splines.ranked, each.column, count + 1) if curve else each  # type: ignore[attr-defined]
                for each, curve in zip(margins, is_curve)
            )
        )

    def pair(
        self, margins: dict[str, Functions], left: str, right: str, evidence: float
    ) -> Piece | None:
        """Return the term for two margins' products, unless it would be too wide."""
        label = f"Pair({left}, {right})"
        functions = self._in_detail([margins[left], margins[right]], evidence)
        if width(functions) > _WIDEST_PAIR:
            return None
        return Piece.numbered(label, functions, Prior("smooth", label))


def trimmed(pieces: Sequence[Piece], dfs: Mapping[str, float]) -> list[Piece]:
    """Return pieces without the finest functions of their curves, in which a fit found nothing."""
    result = []
    for piece in pieces:
        curves, shares = piece.functions, [dfs.get(name, 1.0) for name in piece.names]
        if piece.prior.role == "smooth" and isinstance(curves, Curves) and curves.period is None:
            count = max(int(np.sum(np.cumsum(shares[::-1]) > _NEGLIGIBLE_DF)), 1)
            functions, names = _columns(curves, slice(count)), piece.names[:count]
            piece = replace(piece, functions=functions, names=names)
        result.append(piece)
    return result


def _columns(curves: Curves, kept: slice) -> Curves:
    return replace(curves, table=curves.table[:, kept])
