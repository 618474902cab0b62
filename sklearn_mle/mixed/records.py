"""The rows of a mixed model, in memory, and their likelihood given the effects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Eta, Values
from ..families import Family
from ..families.differences import moved
from ..families.links import UNITLESS
from ..linalg.blocks import consecutive
from ..linalg.products import cross
from ..posterior.novelty import has_normal_errors
from .curvature import Weights
from .groupings import Effects

#: The difference step for a third derivative, in a typical row's standard errors.
_STEP = 1e-4


class Expansion(NamedTuple):
    """Each row's weighted log density, its scores, and minus its second derivatives."""

    values: Array
    scores: list[Array]
    #: Keyed by pairs of parameters, both ways round.
    weights: Weights


@dataclass(frozen=True)
class Records:
    """Each parameter is its design's product with the coefficients, plus its effects."""

    family: Family
    y: Array
    weight: Array | None
    #: The offset of the location parameter.
    offset: Array
    designs: list[Array]
    effects: Effects

    @cached_property
    def parts(self) -> list[slice]:
        """Where each parameter's coefficients lie."""
        return consecutive([design.shape[1] for design in self.designs])

    @cached_property
    def is_normal(self) -> bool:
        """Whether the log density is a quadratic in the effects, whose posterior is then normal."""
        family, plain = self.family, self.family.plain
        is_whole = not (family.censored or family.truncated) and family.links[0] == plain.links[0]
        is_whole = is_whole and family.sensitivity is not None
        return has_normal_errors(plain) and is_whole and list(self.effects.designs) == [0]

    @cached_property
    def _compact(self) -> list[Array]:
        """A constant's design is one row, so that its special functions are evaluated once."""
        return [X[0] if index and (X[0] == X).all() else X for index, X in enumerate(self.designs)]

    @cached_property
    def has_constant_noise(self) -> bool:
        """Whether the model is normal, and its noise only multiplies every row's weight alike."""
        return self.is_normal and all(X.ndim == 1 for X in self._compact[1:])

    def eta(self, coefficients: Array, effects: Array) -> list[Values]:
        """Return each parameter on its link."""
        first, *later = (X @ coefficients[part] for X, part in zip(self._compact, self.parts))
        return self.moved([first + self.offset, *later], effects)

    def moved(self, eta: Eta, step: Array) -> list[Values]:
        """Return the parameters after a step in the effects."""
        return moved(eta, {index: Z @ step for index, Z in self.effects.designs.items()})

    def _weighted(self, values: Values) -> Array:
        if self.weight is not None:
            return self.weight * values
        return values if np.size(values) == len(self.y) > 1 else np.full(len(self.y), values)

    def expand(self, eta: Eta, order: int = 2) -> Expansion:
        """Return the log densities, with their derivatives up to ``order``."""
        values, scores, curvature = self.family.derivatives(self.y, eta, order)
        weights = {key: self._weighted(weight) for key, weight in curvature.items()}
        weights |= {(j, i): weight for (i, j), weight in weights.items()}
        return Expansion(self._weighted(values), list(map(self._weighted, scores)), weights)

    def information(self, eta: Eta) -> Weights:
        """Return weights that are never negative, for where the observed ones mislead."""
        own, zeros = self.family.information(self.y, eta), np.zeros(len(self.y))
        pairs = np.ndindex(len(own), len(own))
        return {(i, j): self._weighted(own[i]) if i == j else zeros for i, j in pairs}

    def weight_slopes(self, eta: Eta, weights: Weights, parameter: int) -> Weights:
        """Return the derivatives in one parameter of the weights that the effects have."""
        if self.is_normal:  # whose information is a power of its noise
            return {(0, 0): weights[0, 0] * self.family.sensitivity}
        typical = np.mean(np.abs(weights[parameter, parameter])) / np.mean(self._weighted(1.0))
        is_unitless = self.family.links[parameter] in UNITLESS
        step = _STEP / np.sqrt(np.maximum(typical, 1.0 if is_unitless else np.finfo(float).tiny))
        after, used = self.expand(moved(eta, {parameter: step})).weights, {0, *self.effects.designs}
        return {(i, j): (after[i, j] - weights[i, j]) / step for i in used for j in used}

    def gradient(self, scores: Any) -> Array:
        """Carry each row's scores back to the coefficients."""
        return np.concatenate([score @ X for score, X in zip(scores, self.designs)])

    def gram(self, weights: Weights, of_location: Array) -> Array:
        """Carry each row's weights back to the coefficients, given the location's block."""
        result = np.empty((self.parts[-1].stop,) * 2)
        result[self.parts[0], self.parts[0]] = of_location
        for j in range(1, len(self.parts)):
            for i, rows in enumerate(self.parts[: j + 1]):
                block = cross(self.designs[i], weights[i, j], self.designs[j])
                result[rows, self.parts[j]], result[self.parts[j], rows] = block, block.T
        return result

    def _products(self, weights: Weights) -> tuple[Array, Array]:
        return cross(self.designs[0], weights[0, 0], self.designs[0]), self.border(weights, 0)

    @cached_property
    def _at_unit_noise(self) -> tuple[float, tuple[Array, Array]]:
        weights = self.information([np.zeros(1)] * len(self.designs))
        return weights[0, 0].sum(), self._products(weights)

    def location_products(self, weights: Weights) -> tuple[Array, Array]:
        """Return the curvature in the location's coefficients, and their `border`."""
        if not self.has_constant_noise:
            return self._products(weights)
        total, (gram, border) = self._at_unit_noise
        return gram * (ratio := weights[0, 0].sum() / total), border * ratio

    def border(self, weights: Weights, parameter: int) -> Array:
        """Return the curvature between the effects and one parameter's coefficients."""
        X = self.designs[parameter]
        return self.effects.gather(
            {index: X * weights[index, parameter][:, None] for index in self.effects.designs}
        )
