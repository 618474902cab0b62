"""The base of distributions whose rows are divided among several others."""

from collections.abc import Callable, Sequence

from .._typing import Array, Values
from .base import Distribution

Method = Callable[[Distribution, Array], Array]


class Joined(Distribution):
    """Answers by asking its parts. Subclasses write `_parts` and `_join`."""

    def _parts(self) -> Sequence[Distribution]:
        raise NotImplementedError

    def _join(self, method: Method, values: Values = 0.0) -> Array:
        """Call a method of each part, with the values of its own rows."""
        raise NotImplementedError

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(sorted({level for part in self._parts() for level in part.levels}))

    @property
    def _trimmed(self) -> float:
        return max(part._trimmed for part in self._parts())

    def _map(self, function: Method, values: Array) -> Array:
        # A part's scattered rows are gathered once, and not once for each block.
        return self._join(lambda part, values: part._map(function, values).T, values).T

    def _logpdf(self, y: Array) -> Array:
        return self._join(lambda part, y: part._logpdf(y), y)

    def _tail(self, y: Values, upper: bool = False, log: bool = False) -> Array:
        return self._join(lambda part, y: part._tail(y, upper, log), y)

    def _ppf(self, q: Values) -> Array:
        return self._join(lambda part, q: part._ppf(q), q)

    def _crps(self, y: Array) -> Array:
        return self._join(lambda part, y: part._crps(y), y)

    def mean(self) -> Array:
        return self._join(lambda part, _: part.mean())

    def var(self) -> Array:
        return self._join(lambda part, _: part.var())
