"""A family under links other than its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Limits, Values
from .base import Family
from .links import LINKS, Expansion, check_link, convert, from_link
from .special import softplus
from .wrapper import Wrapper

#: The weights of the barrier, in log-likelihood per row.
_BARRIERS = 10.0 ** -np.arange(3, 9)


def _reaches_past(reach: Limits, valid: Limits) -> bool:
    return reach[0] < valid[0] or reach[1] > valid[1]


class _Barrier(Wrapper):
    """Adds the log of some parameters' distance from their edges (Fiacco and McCormick, 1968)."""

    def __init__(self, family: Family, edged: tuple[int, ...], weight: float) -> None:
        super().__init__(family)
        self.edged, self.weight = edged, weight

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        terms = self.family._expand(y, eta)
        barriers = {index: _log_distance(eta[index], self.links[index]) for index in self.edged}
        yield next(terms) + self.weight * sum(value for value, _, _ in barriers.values())
        scores = next(terms)
        for index, (_, slope, _) in barriers.items():
            scores[index] = scores[index] + self.weight * slope
        yield scores
        curvature = next(terms)
        for index, (_, _, second) in barriers.items():
            curvature[index, index] = curvature[index, index] - self.weight * second
        yield curvature


def _log_distance(eta: Values, link: str) -> Expansion:
    """Return log x for a positive parameter and log x (1 - x) for a share, with two derivatives."""
    if link != "logit":
        return eta, 1.0, 0.0
    share = special.expit(eta)
    return eta - 2 * softplus(eta), 1 - 2 * share, -2 * share * (1 - share)


class Relinked(Wrapper):
    """Takes ``eta`` on the given links, and applies the chain rule to the family's own."""

    def __init__(self, family: Family, links: dict[str, str]) -> None:
        super().__init__(family)
        for parameter, link in links.items():
            if link != family.links[family.parameters.index(parameter)]:
                check_link(link, parameter)
        self.links = tuple(links.get(*pair) for pair in zip(family.parameters, family.links))
        self.location = family.location and self.links[0] == "identity"
        if family.sensitivity and self.links[family.noise] != family.links[family.noise]:
            self.sensitivity = None
        self.stabilised = family.stabilised and self.links[0] == family.links[0]
        # Only a y at the end of its support, such as a count of 0, is likely at the edge.
        self.edged = tuple(
            index
            for index, (link, own) in enumerate(zip(self.links, family.links))
            if family.closed and _reaches_past(LINKS[link].domain, LINKS[own].domain)
        )

    def smoothed(self) -> list[Family]:
        if not self.edged:
            return super().smoothed()
        return [self._around(_Barrier(self.family, self.edged, weight)) for weight in _BARRIERS]

    def _convert(self, eta: Eta) -> list[Expansion]:
        return [convert(*arguments) for arguments in zip(eta, self.links, self.family.links)]

    def _with_known(self, inner: Eta, eta: Eta) -> Eta:
        return [*inner, *eta[len(self.links) :]]

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        inner, slopes, seconds = zip(*self._convert(eta))
        terms = self.family._expand(y, self._with_known(inner, eta))
        yield next(terms)
        scores = next(terms)
        yield [score * slope for score, slope in zip(scores, slopes)]
        yield {
            (i, j): value * slopes[i] * slopes[j] - (scores[i] * seconds[i] if i == j else 0.0)
            for (i, j), value in next(terms).items()
        }

    def information(self, y: Array, eta: Eta) -> list[Values]:
        inner, slopes, _ = zip(*self._convert(eta))
        values = self.family.information(y, self._with_known(inner, eta))
        return [value * slope**2 for value, slope in zip(values, slopes)]

    def initial_eta(self, y: Array, typical: float) -> Array:
        guess = self.family.initial_eta(y, typical)
        return from_link(guess, self.family.links[0], self.links[0], typical)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        centre, slope, _ = convert(np.float64(centre), self.links[0], self.family.links[0])
        return [
            [convert(*triple)[0] for triple in zip(start, self.family.links[1:], self.links[1:])]
            for start in self.family.starts(centre, noise * abs(slope))
        ]

    def working(self, eta: Eta) -> tuple[Family, Eta]:
        inner = [expansion[0] for expansion in self._convert(eta)]
        return self.family.working(self._with_known(inner, eta))

    def underlying(self, y: Array, eta: Eta) -> tuple[Family, Eta]:
        return self.working(eta)

    def prediction(self, eta: Eta) -> Values:
        if self.mean_is_first:
            return LINKS[self.links[0]].invert(eta[0])
        return super().prediction(eta)
