"""What it means for a plain term to have no effect, when it is also part of an interaction.

Its own coefficients are its effect at the first level of the other columns. Type 3 averages that
effect equally over their levels. Type 2 tests it as if the interactions were zero (Fox, 2016).
"""

from functools import reduce
from typing import Any

import numpy as np

from .._typing import Array
from ..posterior.coefficients import Posterior
from ..terms.functions import Levels, factors, width
from .grouping import Term


class Interactions:
    """The plain terms of a model, as products of its columns."""

    def __init__(self, model: Posterior, terms: list[Term]) -> None:
        pieces = model.expander.pieces if model.expander else ()
        margins = [factors(piece.functions) for piece in pieces if piece.is_plain]
        self._margins = {tuple(each.column for each in own): own for own in margins}
        self._terms = [t for t in terms if t.penalised is None and t.columns in self._margins]

    def containing(self, term: Term) -> list[Term]:
        """Return the interactions that have all of a term's columns, and more."""
        if term.penalised is not None or term.columns not in self._margins:
            return []
        own = (other for other in self._terms if other.parameter == term.parameter)
        return [other for other in own if set(term.columns) < set(other.columns)]

    def held_at_zero(self, term: Term) -> list[int]:
        """Return the columns of numbers that a term's test of type 3 takes to be zero."""
        margins = (m for each in self.containing(term) for m in self._margins[each.columns])
        at_zero = {m.column for m in margins if not isinstance(m, Levels) and m.middle == 0}
        return sorted(at_zero - set(term.columns))

    def average(self, term: Term, interaction: Term) -> Array:
        """Return what an interaction's coefficients add to a term's, over the other columns."""
        own = dict(zip(term.columns, self._margins[term.columns]))
        maps = [_margin(own.get(m.column), m) for m in self._margins[interaction.columns]]
        matrix = reduce(np.kron, maps).reshape(*map(len, maps), -1)
        order = list(map(interaction.columns.index, term.columns))
        return np.moveaxis(matrix, order, range(len(order))).reshape(len(term.places), -1)


def _margin(own: Any, other: Any) -> Array:
    """Return the map from an interaction's functions of one column to a term's, if it has any."""
    if not isinstance(other, Levels):  # a number with more than two values is held at zero
        return np.full((1, 1), other.middle if own is None else 1.0)
    effects = np.eye(len(other.values))[:, -width(other) :]
    if own is None:
        return effects.mean(axis=0, keepdims=True)
    return effects[1:] - effects[0] if own.skipped else effects
