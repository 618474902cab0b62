"""How a process moves in continuous time: linear steps with normal shocks, over gaps of any length.

The first entry of a state is the process's value. A trend's second is its slope, which is an
Ornstein-Uhlenbeck process, as an autoregression is (Harvey, 1989, chapter 9).
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._typing import Array, Values

Kind = Literal["level", "trend", "autoregression"]
#: Each kind's parameters. A level or a trend with several series has a "start std" too.
PARAMETERS: dict[Kind, tuple[str, ...]] = {
    "level": ("level std",),
    "trend": ("level std", "slope std", "slope range"),
    "autoregression": ("std", "range"),
}
#: A step's variance is at least this share of a typical one, so that its precision is finite.
_JITTER = 1e-10
#: Over a gap below this share of the range, a Taylor series gives the variance that a slope adds.
_SHORT = 1e-3


@dataclass(frozen=True)
class Dynamics:
    """A kind of process, with its parameters in the units of the link and of time."""

    process: Kind
    #: Each is a number, or a column of them, whose length then leads the shape of every result.
    values: Array
    #: About how much neighbouring rows differ.
    resolution: float

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each of `values`."""
        return (*PARAMETERS[self.process], "start std")[: len(self.values)]

    @property
    def order(self) -> int:
        """The length of a state."""
        return 1 + (self.process == "trend")

    def step(self, gaps: Array) -> tuple[Array, Array]:
        """Return the matrices that carry a state over some gaps, and their shocks' covariances."""
        shape = *self.values.shape[1:2], len(gaps), self.order, self.order
        carry, shocks = np.zeros((2, *shape))
        if self.process == "autoregression":
            std, length = self.values
            carry[..., 0, 0] = np.exp(-gaps / length)
            shocks[..., 0, 0] = -(std**2) * np.expm1(-2 * gaps / length)
            return carry, shocks
        carry[..., 0, 0], shocks[..., 0, 0] = 1, self.values[0] ** 2 * gaps
        if self.process == "trend":
            std, length = self.values[1:3]
            lost = -np.expm1(-(x := gaps / length))
            added = np.where(x < _SHORT, x**3 * (2 / 3 - x / 2), 2 * (x - lost) - lost**2)
            carry[..., 0, 1], carry[..., 1, 1] = length * lost, 1 - lost
            shocks[..., 0, 0] += (std * length) ** 2 * added
            shocks[..., 0, 1] = shocks[..., 1, 0] = length * (std * lost) ** 2
            shocks[..., 1, 1] = std**2 * lost * (2 - lost)
        return carry, shocks

    def step_back(self, gaps: Array) -> tuple[Array, Array]:
        """Return `step` with time reversed, which turns a slope round."""
        signs = (-1) ** np.add.outer(*[np.arange(self.order)] * 2)
        carry, shocks = self.step(gaps)
        return carry * signs, shocks * signs

    def _independent(self, *stds: Values) -> Array:
        """Return the covariance of a state whose value and slope have these deviations."""
        own = np.stack(np.broadcast_arrays(*stds[: self.order]), axis=-1)
        return own[..., None] ** 2 * np.eye(self.order)

    def marginal(self, gaps: Array) -> Array:
        """Return the covariance of a series' state, so long after all the series began."""
        named = dict(zip(self.names, self.values))
        stds = named.get("std", named.get("start std", 0.0)), named.get("slope std", 0.0)
        carry, shocks = self.step(gaps)
        return carry @ self._independent(*stds) @ carry.mT + shocks

    @property
    def jitter(self) -> Array:
        """What is added to a covariance before it is inverted."""
        return _JITTER * self._independent(self.resolution, *self.values[1:])

    def whitening(self, gaps: Array, is_first: Array) -> Array:
        """Return the matrices that turn a state and its successor into independent shocks.

        Their shape is (gaps, order, 2 * order). A series' first state has no predecessor.
        """
        (carry, shocks), first = self.step(gaps), np.s_[..., is_first, :, :]
        carry[first], shocks[first] = 0, self.marginal(gaps[is_first])
        inverse = np.tril(np.linalg.inv(np.linalg.cholesky(shocks + self.jitter)))
        return np.concatenate([-inverse @ carry, inverse], axis=-1)
