"""What the terms that users write have in common, and the one that has no columns."""

from collections.abc import Iterator, Sequence
from math import isfinite
from numbers import Real
from typing import Any

from .builder import Builder
from .piece import Piece


class Specification:
    """An immutable description of a term, which prints as it was written.

    A new kind of term subclasses this, and writes `pieces`.
    """

    columns: tuple[Any, ...]

    def __init_subclass__(cls) -> None:
        cls.__module__ = __package__  # pickles then name the public path

    def pieces(self, builder: Builder, plain: set[int], terms: Sequence[Any]) -> Iterator[Piece]:
        """Yield its basis functions and their priors, once its columns are positions.

        ``plain`` and ``terms`` are all that its parameter has, of which it repeats nothing.
        """
        raise NotImplementedError

    @property
    def _given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def __repr__(self) -> str:
        options = {name: value for name, value in self._given.items() if name != "columns"}
        arguments = [*map(repr, self.columns), *(f"{k}={v!r}" for k, v in options.items())]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._given == other._given

    def __hash__(self) -> int:
        return hash(self.columns)


class Fixed(Specification):
    """In place of a parameter's columns, holds that parameter at a known value.

    The parameter is not estimated, so it has no error and counts in no degrees of freedom.

    Parameters
    ----------
    value : float
        In the parameter's own units, and not on its link. With ``precision``, it is the value at a
        precision of 1.

    Examples
    --------
    >>> {"loc": [Random("study")], "scale": Fixed(1)}  # with precision, a meta-analysis
    {'loc': [Random('study')], 'scale': Fixed(1)}
    """

    columns = ()

    def __init__(self, value: float) -> None:
        if isinstance(value, bool) or not (isinstance(value, Real) and isfinite(value)):
            raise ValueError(f"Fixed takes one finite number. Got {value!r}.")
        self.value: float = value

    def __repr__(self) -> str:
        return f"Fixed({self.value!r})"
