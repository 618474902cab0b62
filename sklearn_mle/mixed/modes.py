"""The inner solver: the effects' conditional modes, by Newton's method with step halving."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array, Values
from ..linalg.curvature import inverse_root
from .curvature import Curvature, Weights
from .groupings import Prior
from .records import Expansion, Records
from .states import BandCurvature, States

_MOST_STEPS, _MOST_HALVINGS = 100, 30
#: The relative rounding of a sum of log densities.
_ROUNDING = 1e-12


class System:
    """The curvature in the effects, bordered by the location's coefficients."""

    def __init__(
        self, records: Records, weights: Weights, priors: Sequence[Prior], precision: Array
    ) -> None:
        self.records, self.weights, self.precision = records, weights, precision
        kind: Any = BandCurvature if isinstance(records.effects, States) else Curvature
        self.effects = kind(records.effects, weights, priors)
        self.is_definite = bool(np.isfinite(self.effects.half_log_determinant))

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        return self.records.location_products(self.weights)

    @property
    def gram(self) -> Array:
        return self._products[0]

    @property
    def border(self) -> Array:
        return self._products[1]

    @cached_property
    def regression(self) -> Array:
        """How far the effects' modes fall for a unit of each coefficient."""
        return self.effects.solve(self.border)

    @cached_property
    def taken(self) -> Array:
        """What the effects take from the coefficients' curvature by following them."""
        return self.border.T @ self.regression

    @cached_property
    def complement(self) -> Array:
        """The coefficients' penalised curvature, once the effects follow them."""
        return self.gram - self.taken + np.diag(self.precision[: len(self.gram)])

    @cached_property
    def root(self) -> Array:
        """A root of the inverse of `complement`."""
        return inverse_root(self.complement)

    def solve(self, of_effects: Array, of_coefficients: Array | None) -> tuple[Array, Values]:
        """Return the steps that cancel some forces. Coefficients that have none stay."""
        step = self.effects.solve(of_effects)
        if of_coefficients is None:
            return step, 0.0
        move = self.root @ ((of_coefficients - of_effects @ self.regression) @ self.root)
        return step - self.regression @ move, move


class Modes(NamedTuple):
    """The peak of the joint density."""

    coefficients: Array
    effects: Array
    eta: list[Values]
    rows: Expansion
    #: Minus the log of that density, less the priors' normalising constants.
    value: float
    #: The gradient of the effects' prior.
    pull: Array


def find_modes(
    records: Records,
    priors: Sequence[Prior],
    precision: Array,
    start: tuple[Array, Array],
    joint: bool,
    tolerance: float,
) -> tuple[Modes, System] | None:
    """Return the modes and the curvature there, or None if they cannot be found from this start.

    If they are ``joint``, the location's coefficients move too.
    """
    first = records.parts[0]

    def at(coefficients: Array, effects: Array) -> Modes:
        rows = records.expand(eta := records.eta(coefficients, effects))
        parts = zip(priors, records.effects.split(effects))
        pull = np.concatenate([prior.pull(own) for prior, own in parts])
        value = (effects @ pull + precision @ coefficients**2) / 2 - rows.values.sum()
        return Modes(coefficients, effects, eta, rows, value, pull)

    now = at(*start)
    for _ in range(_MOST_STEPS if np.isfinite(now.value) else 0):
        system = exact = System(records, now.rows.weights, priors, precision)
        if not exact.is_definite:  # so take a step of Fisher scoring
            system = System(records, records.information(now.eta), priors, precision)
            if not system.is_definite:
                return None
        force, own = records.effects.gather(now.rows.scores) - now.pull, None
        if joint:
            own = now.rows.scores[0] @ records.designs[0] - (precision * now.coefficients)[first]
        step, move = system.solve(force, own), np.zeros(len(precision))
        move[first] = step[1]
        decrement = step[0] @ force + (step[1] @ own if joint else 0)
        if records.is_normal:
            return at(now.coefficients + move, now.effects + step[0]), system
        if decrement < tolerance:
            return now, system
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            trial = at(now.coefficients + length * move, now.effects + length * step[0])
            if trial.value <= now.value + _ROUNDING * abs(now.value):
                break
        else:
            return None
        now = trial
    return None
