"""What a monotone prediction asks of each parameter's pieces.

The prediction is monotone in a column if every parameter moves it the same way. So a parameter that
always raises or always lowers it has its slope bounded, one that leaves it alone is free, and any
other does not follow that column.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._typing import Array
from ..data.response import Response
from .builder import Builder
from .expander import Expander
from .functions import Curves, Functions, Number, Product, factors
from .piece import Piece
from .slopes import Slope, follows, obstacle

#: A parameter is tried along these values on its link, with the others at so many random ones.
_PATH, _SETTINGS = np.linspace(-5, 5, 20), 16
#: A prediction that changes by less than this share has not moved.
_ROUNDING = 1e-9


def directions(response: Response, n_columns: int) -> tuple[int | None, ...]:
    """Return the sign of each parameter's effect on the prediction, or None if it has both."""
    count, size = len(response.family.parameters), _SETTINGS * len(_PATH)
    others = np.random.default_rng(0).uniform(-1, 1, (count, _SETTINGS)).repeat(len(_PATH), axis=1)
    found, X = list[int | None](), np.broadcast_to(1.0, (size, n_columns))
    for index in range(count):
        eta = [*others[:index], np.resize(_PATH, size), *others[index + 1 :]]
        means = response.family.prediction(response.given(eta, X)).reshape(_SETTINGS, -1)
        changes, rounding = np.diff(means), _ROUNDING * np.abs(means[:, 1:])
        rises, falls = bool((changes > rounding).any()), bool((changes < -rounding).any())
        found.append(None if rises and falls else rises - falls)
    return tuple(found)


@dataclass(frozen=True)
class Monotone:
    """The columns in which a model's prediction is monotone. By default there are none."""

    #: 1 or -1, by the column's position.
    signs: Mapping[int, int] = field(default_factory=dict)
    #: The family's `directions`.
    directions: tuple[int | None, ...] = ()

    @classmethod
    def of(cls, signs: Mapping[int, int], response: Response, n_columns: int) -> "Monotone":
        """Return the constraint for a family, unless that cannot be monotone."""
        if not signs:
            return cls()
        if (found := directions(response, n_columns))[0] is None:
            family = response.family
            raise ValueError(
                f"monotonic_cst cannot hold in the {family.name} family with the {family.links[0]} "
                f"link, whose mean both rises and falls with the predictor of "
                f"{family.parameters[0]!r}. Use another link or family."
            )
        return cls(signs, found)

    def barred(self, parameter: int) -> list[int]:
        """Return the columns that a parameter may not follow."""
        return [column for column in self.signs if self.directions[parameter] is None]

    def columns(self, columns: Sequence[Array]) -> list[Array]:
        """Return each parameter's plain columns, less those that it may not follow."""
        barred = map(self.barred, range(len(columns)))
        return [np.setdiff1d(own, less) if less else own for own, less in zip(columns, barred)]

    def _bounded(self, parameter: int) -> Iterator[tuple[int, int]]:
        """Yield each column in which a parameter's slope is bounded, with that slope's sign."""
        for column, sign in self.signs.items():
            if direction := self.directions[parameter]:
                yield column, sign * direction

    def _obstacles(self, parameter: int, piece: Piece) -> Iterator[tuple[int, str]]:
        for column, _ in self._bounded(parameter):
            if not follows(piece.functions, column):
                continue
            if piece.is_random or piece.is_process:
                yield column, "lets its effect differ at random"
            elif reason := obstacle(piece.functions, column):
                yield column, reason

    def vet(self, chosen: Sequence[Sequence[Piece]], builder: Builder) -> None:
        """Refuse the pieces that the user wrote, if `admitted` would drop any as unbounded."""
        for parameter, pieces in enumerate(chosen):
            for piece in pieces:
                for column, reason in self._obstacles(parameter, piece):
                    raise ValueError(
                        f"monotonic_cst cannot hold for {builder.names[column]!r}, since the term "
                        f"{piece.label!r} {reason}. Drop that term, or the constraint."
                    )

    def admitted(self, chosen: Sequence[Sequence[Piece]], builder: Builder) -> list[list[Piece]]:
        """Return each parameter's pieces that can be kept monotone, in a form that can."""
        return [
            [
                replace(piece, functions=self._with_bounded_multipliers(piece.functions, builder))
                for piece in pieces
                if not any(self._obstacles(parameter, piece))
                and not any(follows(piece.functions, column) for column in self.barred(parameter))
            ]
            for parameter, pieces in enumerate(chosen)
        ]

    def _with_bounded_multipliers(self, functions: Functions, builder: Builder) -> Functions:
        """Level off the curves that multiply a monotone column, lest they turn it over far out."""
        followed = {column for column in self.signs if follows(functions, column)}

        def bounded(part: Functions) -> Functions:
            if isinstance(part, Product):
                return Product(bounded(part.left), bounded(part.right))
            if isinstance(part, Curves) and part.period is None and followed - {part.column}:
                return _levelled_off(part, *builder.values(part.column)[[0, -1]])
            return part

        return bounded(functions) if followed and len(factors(functions)) > 1 else functions

    def slopes(self, expander: Expander, chosen: Sequence[Sequence[Piece]]) -> list[Slope]:
        """Return the bounded slopes of some admitted pieces, in an expander's columns."""
        slopes = []
        for parameter, pieces in enumerate(chosen):
            for column, sign in self._bounded(parameter):
                places = sorted(set(map(expander.place, pieces)))
                every = ((expander.pieces[p].functions, expander.parts[p]) for p in places)
                own = [each for each in every if follows(each[0], column)]
                slopes += [Slope.of(parameter, column, sign, own)] if own else []
        return slopes

    def plain_slopes(self, columns: Sequence[Array]) -> list[Slope]:
        """Return the bounded slopes of a model that has only each parameter's plain columns."""
        return [
            Slope.of(parameter, column, sign, [(Number(column), np.array([column]))])
            for parameter, own in enumerate(columns)
            for column, sign in self._bounded(parameter)
            if column in own
        ]


def _levelled_off(curves: Curves, low: float, high: float) -> Curves:
    """Return the same functions between two values, and constant ones beyond."""
    grid = np.unique(np.append(curves.grid.clip(low, high), [low, high]))
    margin = high - low or 1.0
    table = np.pad(curves.of(grid), ((1, 1), (0, 0)), "edge")
    return replace(curves, grid=np.hstack([low - margin, grid, high + margin]), table=table)
