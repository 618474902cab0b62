"""Minibatch descent for an ensemble of networks, each stopped on rows that it does not train on.

The strategy:

- Each layer takes Adam steps in the eigenbasis of its gradient's second moment on the input side
  (one-sided SOAP; Vyas et al., 2024). Correlated inputs then cost nothing, and a thousand steps
  are enough.
- The step size falls to zero and the weight decay relaxes as training goes on, so the run passes
  from smooth functions to detailed ones.
- What is judged is a running (Polyak) average of the weights, which removes the noise of the
  batches. Each member keeps the average that did best on its held-out rows.

Layers have the shape (members, inputs + 1, outputs), with the bias in the last row.
"""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np

from .._typing import Array
from .architecture import Layer

#: The step size rises to this over so many steps, and then falls in a straight line to zero.
_STEP_SIZE, _WARM_UP_STEPS = 0.04, 30
#: The share of its past that a running moment of the gradient keeps at each step.
_MEMORY = 0.95
#: The same for the moment that gives the eigenbasis, at each of its updates.
_BASIS_MEMORY = 0.9
#: Adam's epsilon, which keeps its divisor above zero.
_EPSILON = 1e-6
#: The weights are averaged over this many steps, or over one part in so many of a shorter run.
_AVERAGED_STEPS, _AVERAGED_PARTS = 30, 5
#: The weight decay starts this many times above its nominal value, and ends as far below.
_DECAY_RANGE = 3.0
#: The group-lasso penalty on a layer's optional inputs.
_SPARSITY = 0.1
#: The steps between updates of the moment that gives the eigenbasis, and of that basis.
_STEPS_PER_MOMENT, _STEPS_PER_BASIS = 4, 60
#: An eigenbasis costs the cube of a layer's inputs, so wider layers take plain Adam steps.
_MOST_ROTATED_INPUTS = 300
#: The held-out rows are checked so many times, or until no member has improved for so many checks.
_CHECKS, _PATIENCE = 20, 8


class BatchObjective(Protocol):
    """What the solver needs of a loss."""

    def gradient(self, layers: Sequence[Array]) -> list[Array]:
        """Return a direction of rising loss for each layer, from the next batch."""

    def held_out_loss(self, layers: Sequence[Array]) -> Array:
        """Return each member's loss on its held-out rows."""


class Descent(NamedTuple):
    """Each member's best layers, and how they were reached."""

    layers: list[Array]
    #: The held-out losses, of shape (checks, members). The first row is the start.
    losses: Array
    n_steps: int

    @property
    def improving(self) -> bool:
        """Whether most members did best at the last check."""
        return bool(np.median(self.losses.argmin(axis=0)) == len(self.losses) - 1)


class _RotatedAdam:
    """The running moments of one layer's gradient."""

    def __init__(self, layer: Array) -> None:
        self.mean, self.square = np.zeros_like(layer), np.zeros_like(layer)
        n_members, n_inputs, _ = layer.shape
        self.rotates = n_inputs <= _MOST_ROTATED_INPUTS
        if self.rotates:
            self.moment = np.zeros((n_members, n_inputs, n_inputs), layer.dtype)
            self.basis = self.moment + np.eye(n_inputs, dtype=layer.dtype)

    def direction(self, gradient: Array, step: int) -> Array:
        """Take in a gradient, and return the direction to move against."""
        if self.rotates:
            self._follow_basis(gradient, step)
            gradient = self.basis.mT @ gradient
        self.mean *= _MEMORY
        self.mean += gradient
        self.square *= _MEMORY
        self.square += gradient * gradient
        size = np.sqrt(self.square)
        size += _EPSILON
        direction = np.divide(self.mean, size, out=size)
        # This turns both sums into weighted averages.
        direction *= ((1 - _MEMORY) / (1 - _MEMORY**step)) ** 0.5
        return self.basis @ direction if self.rotates else direction

    def _follow_basis(self, gradient: Array, step: int) -> None:
        # The gradient changes fastest at the start, so there the basis is renewed more often.
        early = step < _STEPS_PER_BASIS
        if early or step % _STEPS_PER_MOMENT == 0:
            self.moment *= _BASIS_MEMORY
            self.moment += gradient @ gradient.mT
        power_of_two = step.bit_count() == 1
        if step % _STEPS_PER_BASIS == 0 or (early and power_of_two):
            mean = self.basis @ self.mean
            self.basis = np.linalg.eigh(self.moment).eigenvectors
            self.mean = self.basis.mT @ mean
            # The squares cannot be rotated. Left below the least that such a mean allows (by
            # Cauchy-Schwarz), as along an input that is seldom set, they would give a huge step.
            np.maximum(self.square, (1 - _MEMORY) * self.mean**2, out=self.square)


def _shrink_inputs(weights: Array, amount: float) -> None:
    """Take the group lasso's proximal step: each input's weights shrink together, to zero."""
    sizes = np.sqrt(np.einsum("mio,mio->mi", weights, weights) / weights.shape[2])
    weights *= (1 - amount / np.maximum(sizes, amount))[..., None]


def descend(
    objective: BatchObjective,
    start: Sequence[Layer],
    n_steps: int,
    decay: float,
    progress: Callable[[], bool],
) -> Descent:
    """Train for ``n_steps``, or until no member has improved for a long while.

    ``progress`` is called after each check of the held-out rows, and stops by returning True.
    """
    layers, averages, best = ([layer.weights.copy() for layer in start] for _ in range(3))
    moments = [_RotatedAdam(layer) for layer in layers]
    losses = [objective.held_out_loss(layers)]
    checks = {ceil(n_steps * check / _CHECKS) for check in range(1, _CHECKS + 1)}
    for step in range(1, n_steps + 1):
        done = (step - 1) / n_steps
        size = _STEP_SIZE * min(step / _WARM_UP_STEPS, 1) * (1 - done)
        shrinkage = decay * _DECAY_RANGE ** (1 - 2 * done)
        rate = max(1 / _AVERAGED_STEPS, min(_AVERAGED_PARTS / step, 1))
        gradients = objective.gradient(layers)
        for layer, average, moment, gradient, (_, speed, optional) in zip(
            layers, averages, moments, gradients, start
        ):
            layer[:, :-1] *= 1 - speed * size * shrinkage
            if optional:
                _shrink_inputs(layer[:, optional], speed * size * _SPARSITY)
            layer -= speed * size * moment.direction(gradient, step)
            average += rate * (layer - average)
        if step in checks:
            losses.append(objective.held_out_loss(averages))
            checks_since_best = len(losses) - 1 - np.argmin(losses, axis=0)
            improved = checks_since_best == 0
            for kept, average in zip(best, averages):
                kept[improved] = average[improved]
            if progress() or checks_since_best.min() >= _PATIENCE:
                break
    return Descent(best, np.array(losses), step)
