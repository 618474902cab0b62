"""A family under links other than its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._typing import Array, Eta, Values
from .base import Family
from .links import LINKS, Expansion, check_link, convert, guess_on_link
from .wrapper import Wrapper


class Relinked(Wrapper):
    """Takes ``eta`` on the given links, and applies the chain rule to the family's own."""

    def __init__(self, family: Family, links: dict[str, str]) -> None:
        super().__init__(family)
        for parameter, link in links.items():
            check_link(link, parameter)
        self.links = tuple(links.get(*pair) for pair in zip(family.parameters, family.links))
        self.location = family.location and self.links[0] == "identity"
        self.sensitivity = family.sensitivity if self.links[1:2] == family.links[1:2] else None

    def _convert(self, eta: Eta) -> list[Expansion]:
        return [convert(*arguments) for arguments in zip(eta, self.links, self.family.links)]

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        inner, slopes, bends = zip(*self._convert(eta))
        terms = self.family._expand(y, inner)
        yield next(terms)
        scores = next(terms)
        yield [score * slope for score, slope in zip(scores, slopes)]
        yield {
            (i, j): value * slopes[i] * slopes[j] - (scores[i] * bends[i] if i == j else 0.0)
            for (i, j), value in next(terms).items()
        }

    def information(self, y: Array, eta: Eta) -> list[Values]:
        inner, slopes, _ = zip(*self._convert(eta))
        return [value * slope**2 for value, slope in zip(self.family.information(y, inner), slopes)]

    def initial_eta(self, y: Array, typical: float) -> Array:
        rough = self.family.initial_eta(y, typical)
        if self.links[0] == self.family.links[0]:
            return rough
        return guess_on_link(LINKS[self.family.links[0]].invert(rough), self.links[0], typical)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        centre, slope, _ = convert(np.float64(centre), self.links[0], self.family.links[0])
        return [
            [convert(*triple)[0] for triple in zip(start, self.family.links[1:], self.links[1:])]
            for start in self.family.starts(centre, noise * abs(slope))
        ]

    def working(self, eta: Eta) -> tuple[Family, Eta]:
        return self.family.working([expansion[0] for expansion in self._convert(eta)])

    def prediction(self, eta: Eta) -> Values:
        if self.mean_is_first:
            return LINKS[self.links[0]].invert(eta[0])
        return super().prediction(eta)
