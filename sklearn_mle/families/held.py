"""A likelihood in which some parameters are known.

The wrapped family never sees their ``eta``, so nothing else depends on it. Each keeps one
coefficient, which a stiff quadratic pins at its value, and so a solver needs no special case.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from .._typing import Array, Eta, Values
from .base import Family
from .links import UNITLESS
from .wrapper import Wrapper

#: Each row's curvature in a held parameter: on its link, or relative to its size if it has units.
_STIFFNESS = 1e8


class Held(Wrapper):
    """Evaluates a family with some parameters, given by position, at values on their links."""

    def __init__(self, family: Family, values: Mapping[int, float]) -> None:
        super().__init__(family)
        self.values, self.pinned = dict(values), tuple(values)
        self.stiffness = {
            index: _STIFFNESS / (1.0 if self.links[index] in UNITLESS else value**2 or 1.0)
            for index, value in values.items()
        }
        self.unconstrained = family.unconstrained
        self.log_scale = family.log_scale and 0 not in values
        self.edged = tuple(index for index in family.edged if index not in values)
        self.boundaries = {
            name: boundary
            for name, boundary in family.boundaries.items()
            if self.parameters.index(name) not in values
        }
        if self.noise in values:
            self.spread, self.widens = 0, False
        if self.noise in values or 0 in values:
            self.sensitivity = 0.0

    def _at_values(self, eta: Eta) -> Eta:
        # Each keeps its shape, since the rows may take theirs from it.
        return [0 * x + self.values[i] if i in self.values else x for i, x in enumerate(eta)]

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        terms, stiffness = self.family._expand(y, self._at_values(eta)), self.stiffness
        gaps = {index: eta[index] - value for index, value in self.values.items()}
        value = next(terms)
        yield value - sum(stiffness[index] * gap**2 for index, gap in gaps.items()) / 2
        zeros = np.zeros(np.shape(value))
        scores = enumerate(next(terms))
        yield [zeros - stiffness[i] * gaps[i] if i in gaps else score for i, score in scores]
        yield {
            (i, j): zeros + (stiffness[i] if i == j else 0) if i in gaps or j in gaps else curvature
            for (i, j), curvature in next(terms).items()
        }

    def information(self, y: Array, eta: Eta) -> list[Values]:
        each = enumerate(self.family.information(y, self._at_values(eta)))
        return [np.full(np.shape(v), self.stiffness[i]) if i in self.values else v for i, v in each]

    def first_information(self, y: Array, eta: Eta) -> Values:
        if 0 in self.values:
            return self.information(y, eta)[0]
        return self.family.first_information(y, self._at_values(eta))

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        return [
            [self.values.get(index, value) for index, value in enumerate(start, 1)]
            for start in self.family.starts(centre, noise)
        ]

    def shifted(self, origin: float) -> Self:
        wrapper = super().shifted(origin)
        wrapper.values = {i: value - origin * (i == 0) for i, value in self.values.items()}
        return wrapper

    def working(self, eta: Eta) -> tuple[Family, Eta]:
        return self.family.working(self._at_values(eta))

    def underlying(self, y: Array, eta: Eta) -> tuple[Family, Eta]:
        return self.family.underlying(y, self._at_values(eta))
