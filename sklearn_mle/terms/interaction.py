"""Unpenalised products of columns."""

from collections.abc import Iterator, Sequence
from typing import Any

from .builder import Builder
from .piece import Piece
from .specifications import Specification


class Interaction(Specification):
    """Unpenalised products of columns, as R's ``a:b``.

    A category's first level is left out if the product of the other columns is in the model too.

    Examples
    --------
    >>> Interaction("dose", "sex")
    Interaction('dose', 'sex')
    """

    def __init__(self, *columns: Any) -> None:
        if len(set(columns)) < 2:
            raise ValueError(f"Interaction takes two or more different columns. Got {columns}.")
        self.columns = columns

    def pieces(self, builder: Builder, plain: set[int], terms: Sequence[Any]) -> Iterator[Piece]:
        present = {frozenset([column]) for column in plain}
        present |= {frozenset(term.columns) for term in terms if isinstance(term, Interaction)}
        dropped = [frozenset(self.columns) - {column} in present for column in self.columns]
        return builder.plain(self.columns, dropped)
