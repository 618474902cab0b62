"""Each test's own degrees of freedom, from the error of its estimated variance.

A variance whose relative error is e is about a scaled chi-squared on 2 / e^2 degrees of freedom
(Satterthwaite, 1946). For several contrasts, e^2 is the sum of the squared errors of their whitened
covariance matrix, over their number. That gives F its right mean (Kenward and Roger, 1997), is
exact in a balanced design, and does not depend on how the contrasts are chosen.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._typing import Array

#: Takes a raw root, and returns how some quantities move along each of its columns, on a last axis.
Moves = Callable[[Array], Array]


class VarianceErrors(Protocol):
    """Some estimated variances, on which the covariance of the coefficients depends."""

    @property
    def root(self) -> Array:
        """The raw directions through which they act."""

    def squared_errors(self, moves: Array) -> Array:
        """Return the sum of the squared errors of the covariance of some whitened contrasts.

        Their ``moves`` along `root` are of shape (..., contrasts, columns).
        """


class ModelledNoise(NamedTuple):
    """The `VarianceErrors` of a noise with slopes."""

    root: Array
    #: As `Covariance.noise_errors`.
    errors: Array

    def squared_errors(self, moves: Array) -> Array:
        """See `VarianceErrors`."""
        flat = moves.reshape(-1, moves.shape[-1])
        changes = (
            np.einsum("...ak,...bk->...ab", (flat @ error).reshape(moves.shape), moves)
            for error in self.errors
        )
        return np.sum([np.square(change).sum(axis=(-2, -1)) for change in changes], axis=0)


def satterthwaite(sources: Sequence[VarianceErrors], whitened: Moves) -> Array:
    """Return the degrees of freedom of sets of uncorrelated contrasts, each of variance 1."""
    moves = [whitened(source.root) for source in sources]
    total = sum(source.squared_errors(own) for source, own in zip(sources, moves))
    with np.errstate(divide="ignore"):
        return np.maximum(np.divide(2 * moves[0].shape[-2], total), 1)
