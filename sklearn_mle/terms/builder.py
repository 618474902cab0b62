"""Turn an estimator's columns and terms into an expander for the training rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np

from .._typing import Array
from ..data.inputs import check_finite
from ..data.rows import Block, Rows
from ..data.schema import Schema
from ..linalg.design import WIDE
from .contents import Contents
from .expander import Expander, is_large
from .functions import Curves, Functions, Levels, Missing, Number, Product, factors, width
from .piece import Piece
from .priors import Prior

#: An interaction may have so many coefficients, or one for each row.
_MOST_CELLS = 100_000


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
        #: Centred `curves`, which are made once for all the models that are tried.
        self.basis = cache(lambda *arguments: self.centred(self.curves(*arguments)))

    def replace_intercept(self, columns: Array) -> None:
        """Give the first category among some columns all of its levels, as R's ``0 + g`` does."""
        self._whole = next(filter(self.has_levels, columns), None)

    # Pieces

    def curves(self, make: Any, column: int, *options: Any) -> Curves:
        """Return one of the bases in `splines`, for a column."""
        curves = make(column, self.values(column), *options)
        zone = self.schema.zones[column] if curves.period else None
        return replace(curves, has_missing=self.has_missing(column), zone=zone)

    def missing(self, label: str, column: int, prior: Prior) -> Iterator[Piece]:
        """Yield a level for a column's missing values, if it has any."""
        if self.has_missing(column):
            yield Piece(label, Missing(column), (f"{self.names[column]}[missing]",), prior)

    def plain(self, columns: Sequence[int], dropped: Sequence[bool]) -> Iterator[Piece]:
        """Yield the product of some columns, with or without each category's first level."""
        margins: list[Functions] = []
        names, shares = [], []
        for column, drop in zip(columns, dropped):
            self.complete.add(column)
            if not self.has_levels(column):
                values = self.values(column) if len(columns) > 1 else np.empty(0)
                margins.append(Number(column, float(values.mean()) if len(values) == 2 else 0.0))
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

    def intercepts(self, group: int) -> Piece:
        """Return a shrunk effect for each level."""
        levels = Levels(group, self.counts(group)[0])
        label = f"Random({self.names[group]})"
        return Piece(
            label, levels, tuple(self.level_names(levels)), Prior("levels", label), random_unit=1.0
        )

    def centred(self, curves: Curves) -> Curves:
        """Return functions that sum to zero over the training rows in which they are known."""

        def sums(block: Block) -> tuple[Array, float]:
            x = block.X[:, curves.column].astype(np.float64)
            known = ~np.isnan(x)
            weight = block.weighted(1.0)[known]
            return curves.total(x[known], weight), weight.sum()

        return replace(curves, table=curves.table - np.divide(*self.rows.sum(sums)))

    # The whole

    def pieces(self, columns: Array, terms: Sequence[Any]) -> list[Piece]:
        """Return the pieces of one parameter's plain columns, and of its terms, by position."""
        pieces = [p for column in columns for p in self.plain([column], [column != self._whole])]
        return pieces + [p for t in terms for p in t.pieces(self, set(columns.tolist()), terms)]

    def expander(
        self, chosen: Sequence[Sequence[Piece]], carried: Sequence[Piece] = (), large: bool = False
    ) -> Expander:
        """Join each parameter's pieces. The ``carried`` ones come first, whoever uses them.

        Factors come last if they are to be eliminated: if ``large`` asks for that, or `is_large`.
        """
        distinct: dict[Any, Piece] = {}
        for piece in (*carried, *(piece for own in chosen for piece in own)):
            distinct.setdefault(piece.key, piece)
        large = large or is_large([*distinct.values()])
        distinct = dict(sorted(distinct.items(), key=lambda item: _position(item[1], large)))
        if not distinct:  # a matrix needs a column, even if no parameter uses it
            distinct["", ("",)] = Piece("", Missing(0), ("",))
        places = {key: place for place, key in enumerate(distinct)}
        priors = [{places[piece.key]: piece.prior for piece in own} for own in chosen]
        pieces = tuple(distinct.values())
        penalised = any(not piece.is_plain for piece in pieces)
        count = sum(width(piece.functions) for piece in pieces if not piece.is_factor)
        if penalised and count > WIDE:
            raise ValueError(
                f"Beside any large factors, these terms need {count:,} coefficients, and the limit "
                f"is {WIDE:,}. Use fewer terms, or a smaller n_basis."
            )
        may_be_missing = tuple(sorted(set(range(self.rows.n_columns)) - self.complete))
        names = self.given_names
        self.rows.sum(lambda block: check_finite(block.X, names, may_be_missing))
        members = tuple(tuple(sorted(own)) for own in priors)
        in_order = tuple(tuple(own[place] for place in sorted(own)) for own in priors)
        return Expander(self._schema_of(pieces), pieces, members, in_order, may_be_missing)

    def _schema_of(self, pieces: Sequence[Piece]) -> Schema:
        """Return the schema of only the columns and the labels that predictions will read."""
        codes: dict[int, set[float] | None] = {}
        for piece in pieces:
            for part in factors(piece.functions) if piece.label else ():
                own = part.values.tolist() if isinstance(part, Levels) else ()
                codes[part.column] = {*(codes.get(part.column) or ()), *own}
        return self.schema.keeping(codes | dict.fromkeys([*self.complete, *self._known]))


def _position(piece: Piece, large: bool) -> tuple[int, float]:
    """Put plain columns first, in the order of X, then curves, and then the other levels."""
    if piece.prior.is_of_columns and not (large and piece.is_factor):
        return 0, getattr(piece.functions, "column", np.inf)
    return 1, piece.functions.shape[0] > 1
