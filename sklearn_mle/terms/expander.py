"""How a frame's columns become the columns that a model is linear in."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Matrix, Values
from ..data.columns import labels
from ..data.inputs import Table, check_finite, read_X
from ..data.rows import Block, Rows
from ..data.schema import Schema
from ..exceptions import DataWarning
from ..linalg.blocks import consecutive
from ..linalg.coded import Coded, Part
from ..linalg.design import WIDE, dense
from .components import Component
from .functions import Levels, assemble, factors, stored, width
from .new_levels import new_level_messages
from .piece import Piece
from .priors import Prior

#: In days. A date within a month of the fit's own is of a known season.
_YEAR, _MONTH = 365.2425, 31.0
_UNSEEN_SEASON = (
    "Some dates in {!r} are over a month outside those of the fit, which saw less than a year. If "
    "y has a yearly cycle, they cannot be forecast well, and their intervals may be too narrow."
)
#: A penalised factor with more levels than this is quicker to eliminate than to treat as dense.
MOST_DENSE_LEVELS = 600


def is_large(pieces: Sequence[Piece]) -> bool:
    """Return whether some pieces' curvature must be sparse, because of their levels."""
    if sum(width(piece.functions) for piece in pieces if not piece.is_factor) > WIDE:
        return False  # the other columns would still be too many
    wide = sum(width(piece.functions) for piece in pieces) > WIDE
    return any(
        piece.is_factor
        and (wide or (not piece.is_plain and piece.functions.shape[0] > MOST_DENSE_LEVELS))
        for piece in pieces
    )


class FittedTerm(NamedTuple):
    """One entry of ``terms_``."""

    parameter: str
    label: str
    effective_df: float
    #: The standard deviation of a `Random` term's effects, on the link scale.
    std: float | None = None


class EffectVariance(NamedTuple):
    """How much one piece's effect on one parameter varies."""

    parameter: int
    #: The piece's position in the expander.
    place: int
    variance: float


class NovelEffect(NamedTuple):
    """What a piece adds to a parameter of some rows, at values that no training row has shown."""

    parameter: int
    piece: Piece
    #: For each row.
    variances: Values
    #: The direction in which it moves each row.
    signs: Values = 1.0


@dataclass(frozen=True)
class Expander:
    """The plain pieces come first, and the penalised levels last.

    Its records are plain tuples, so that a stored model names no class of this module.
    """

    schema: Schema
    pieces: tuple[Piece, ...]
    #: The positions of each parameter's pieces, and the prior that each has there.
    members: tuple[tuple[int, ...], ...]
    priors: tuple[tuple[Prior, ...], ...]
    #: The columns of X that may have missing values.
    may_be_missing: tuple[int, ...] = ()
    #: The `EffectVariance` of each term, at a value that it does not know.
    novelty: tuple[tuple[int, int, float], ...] = ()
    #: The fields of each `FittedTerm`.
    terms: tuple[tuple[Any, ...], ...] = ()
    #: The covariances of the `Random` terms that were integrated out.
    components: tuple[Component, ...] = ()
    #: What is uncertain about any paths through time, beyond their columns; see `paths.Wander`.
    processes: tuple[Any, ...] = ()

    @property
    def fitted_terms(self) -> list[FittedTerm]:
        """What the fit says of each term."""
        return [FittedTerm(*fields) for fields in self.terms]

    @cached_property
    def parts(self) -> list[Array]:
        """The columns of each piece."""
        slices = consecutive([width(piece.functions) for piece in self.pieces])
        return [np.arange(part.start, part.stop) for part in slices]

    @cached_property
    def _places(self) -> dict[Hashable, int]:
        return {piece.key: place for place, piece in enumerate(self.pieces)}

    def place(self, piece: Piece) -> int:
        """Return a piece's position. Parameters share its columns, but not its prior."""
        return self._places[piece.key]

    def pieces_of(self, parameter: int) -> list[Piece]:
        """Return one parameter's pieces, each with the prior that it has there."""
        pieces = [self.pieces[place] for place in self.members[parameter]]
        return [replace(p, prior=prior) for p, prior in zip(pieces, self.priors[parameter])]

    def columns(self, pieces: Sequence[Piece]) -> Array:
        """Return the columns of some pieces, in order."""
        places = sorted(set(map(self.place, pieces)))
        return np.concatenate([np.empty(0, int), *(self.parts[place] for place in places)])

    @property
    def names(self) -> Array:
        """The name of each column."""
        return np.array([name for piece in self.pieces for name in piece.names], dtype=object)

    def read(self, X: Any) -> Table:
        """Return X with its levels coded and its dates in days."""
        table = read_X(self.schema.encode(X))
        return table._replace(values=dense(table.values))

    def check(self, X: Any, table: Table) -> None:
        """Refuse values that the model cannot take, and warn of new levels that look wrong."""
        check_finite(table.values, table.names, self.may_be_missing)
        for message in self._new_levels(X, table):
            warnings.warn(f"{message} They get the average effect.", DataWarning, stacklevel=5)
        for name in labels(table.names, list(self._unseen_seasons(table.values))):
            warnings.warn(_UNSEEN_SEASON.format(name), DataWarning, stacklevel=5)

    def _unseen_seasons(self, X: Array) -> Iterator[int]:
        """Yield the columns of dates that spanned under a year, if some rows are far outside it."""
        for process in self.processes:
            (first, last), days = process.span, X[:, process.column]
            is_short = self.schema.kinds[process.column] == "date" and last - first < _YEAR
            if is_short and ((days < first - _MONTH) | (days > last + _MONTH)).any():
                yield process.column

    def refuse_new_levels(self, X: Any, table: Table) -> None:
        """Refuse training rows whose levels have no coefficients."""
        for message in self._new_levels(X, table):
            raise ValueError(f"{message} Begin with a batch that has every level.")

    @cached_property
    def _levels(self) -> dict[int, tuple[Levels, bool]]:
        """The levels that are known of each column, and whether they are a plain category's."""
        known: dict[int, tuple[Levels, bool]] = {}
        for piece in self.pieces:
            for part in factors(piece.functions):
                if isinstance(part, Levels):
                    earlier, is_plain = known.get(part.column, (part, False))
                    both = Levels(part.column, np.union1d(earlier.values, part.values))
                    known[part.column] = both, is_plain or piece.shares is not None
        for column, levels in enumerate(self.schema.levels):
            # A plain category with a single level has no piece.
            if len(levels) == 1 and column not in self.may_be_missing:
                known[column] = Levels(column, np.zeros(1)), True
        return known

    def _new_levels(self, X: Any, table: Table) -> Iterator[str]:
        return new_level_messages(self._levels.values(), self.schema, X, table)

    def expand(self, X: Array) -> Matrix:
        """Return the expanded columns of some coded rows."""
        X = X.astype(np.float64, copy=False)
        matrix = assemble([piece.functions for piece in self.pieces], X)
        for piece, part in zip(self.pieces, self.parts):
            if piece.is_plain and np.any(novel := piece.functions.novel(X)):
                if piece.shares is None:
                    raise ValueError(
                        f"The interaction {piece.label!r} has no effect for a new level."
                    )
                if isinstance(matrix, Coded):
                    matrix.parts.append(Part(part, novel[:, None], piece.shares[None]))
                else:
                    matrix[:, part] += np.outer(novel, piece.shares)
        return matrix

    def expanded(self, rows: Rows, large: bool = False) -> Rows:
        """Return rows that are expanded as they are read: sparse if asked, or if `is_large`."""
        precision = np.broadcast_to(rows.epsilon, rows.n_columns)
        epsilon = []
        for piece, part in zip(self.pieces, self.parts):
            column = getattr(piece.functions, "column", None)
            epsilon += [precision.max() if column is None else precision[column]] * len(part)
        values = sum(stored(piece.functions) for piece in self.pieces)
        return rows.with_columns(
            self._expand_block, np.array(epsilon), values, large or is_large(self.pieces)
        )

    def _expand_block(self, block: Block) -> Block:
        return block._replace(X=self.expand(block.X))

    def to_user_units(self, component: Component) -> Array:
        """Return the map from a level's coefficients to its effects on the columns as given."""
        pieces = [self.pieces[place] for place in component.places]
        at_zero = np.zeros((1, len(self.schema.kinds)))
        matrix = np.diag([piece.random_unit or 1.0 for piece in pieces])
        for row, piece in zip(matrix, pieces):
            # The user's intercept is the effect where every slope's column is zero.
            if isinstance(piece.functions, Levels):
                row[:] = np.hstack([other.multipliers(at_zero) for other in pieces])
        return matrix

    def novel_effects(self, X: Array) -> Iterator[NovelEffect]:
        """Yield the effects of the new levels and missing values in some coded rows."""
        for effect in map(EffectVariance._make, self.novelty):
            piece = self.pieces[effect.place]
            if np.any(novel := piece.functions.novel(X)):
                moves = novel * piece.multipliers(X)
                variances = effect.variance * moves**2
                yield NovelEffect(effect.parameter, piece, variances, np.sign(moves))
        for component in self.components:
            pieces = [self.pieces[place] for place in component.places]
            if np.any(novel := factors(pieces[0].functions)[0].novel(X)):
                columns = [novel * piece.multipliers(X) for piece in pieces]
                for moves in component.new_level_root.T @ columns:
                    yield NovelEffect(component.parameter, pieces[0], moves**2, np.sign(moves))

    def wander(self, X: Array, count: int) -> list[Values]:
        """Return the variance that paths through time add to each parameter of some coded rows."""
        return [
            sum((p.variances(X, index) for p in self.processes if index in p.parameters), 0.0)
            for index in range(count)
        ]

    def novel_variances(self, X: Array, count: int) -> list[Values]:
        """Return what each parameter's variance gains from new levels, missing values and times."""
        variances = self.wander(X, count)
        for effect in self.novel_effects(X):
            variances[effect.parameter] = variances[effect.parameter] + effect.variances
        return variances
