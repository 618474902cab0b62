"""The base of families that modify another."""

from collections.abc import Iterator
from copy import copy
from operator import attrgetter
from typing import Any, Self

from .._typing import Array, Eta, Values
from .base import Family

#: What a wrapper takes over from the family inside it.
_TRAITS = (
    "name",
    "parameters",
    "links",
    "support",
    "closed",
    "kind",
    "location",
    "mean_is_first",
    "noise",
    "spread",
    "widens",
    "sensitivity",
    "stabilised",
    "has_trials",
    "kinked",
    "edged",
    "counts_weights",
    "boundaries",
    "censored",
    "truncated",
    "pinned",
)


class Wrapper(Family):
    """Behaves as the wrapped family's likelihood until a method says otherwise."""

    def __init__(self, family: Family) -> None:
        self.family = family
        vars(self).update(zip(_TRAITS, attrgetter(*_TRAITS)(family)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.family!r})"

    def _around(self, family: Family) -> Self:
        wrapper = copy(self)
        wrapper.family = family
        return wrapper

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        return self.family._expand(y, eta)

    def constant(self, y: Array) -> Values:
        return self.family.constant(y)

    def total_constant(self, y: Array, weight: Array | None, rates: bool = False) -> float:
        return self.family.total_constant(y, weight, rates)

    def information(self, y: Array, eta: Eta) -> list[Values]:
        return self.family.information(y, eta)

    def outside(self, y: Array) -> Array:
        return self.family.outside(y)

    def representative(self, y: Array) -> Array:
        return self.family.representative(y)

    def bounds(self, y: Array) -> tuple[Array, Array]:
        return self.family.bounds(y)

    def shift(self, y: Array, origin: float) -> Array:
        return self.family.shift(y, origin)

    def shifted(self, origin: float) -> Self:
        return self._around(self.family.shifted(origin))

    def smoothed(self) -> list[Family]:
        return [self._around(family) for family in self.family.smoothed()]

    def initial_eta(self, y: Array, typical: float) -> Array:
        return self.family.initial_eta(y, typical)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return self.family.starts(centre, noise)

    @property
    def plain(self) -> Family:
        return self.family.plain

    def working(self, eta: Eta) -> tuple[Family, Eta]:
        return self.family.working(eta)

    def underlying(self, y: Array, eta: Eta) -> tuple[Family, Eta]:
        return self.family.underlying(y, eta)

    def mean(self, eta: Eta) -> Values:
        family, eta = self.working(eta)
        return family.mean(eta)

    def prediction(self, eta: Eta) -> Values:
        family, eta = self.working(eta)
        return family.prediction(eta)
