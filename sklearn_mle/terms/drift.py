"""How far the level may wander past the training dates, in a model that can hold no process."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array


@dataclass(frozen=True)
class Drift:
    """A random walk from each end of a span. It has the interface of `paths.Wander`."""

    parameters: tuple[int]
    column: int
    span: tuple[float, float]
    #: The variance that it gains in a day.
    rate: float
    #: The column of any category whose levels each have a walk of their own.
    by: int | None = None

    @property
    def columns(self) -> list[int]:
        return [self.column] if self.by is None else [self.column, self.by]

    def variances(self, X: Array, parameter: int) -> Array:
        (first, last), time = self.span, X[:, self.column]
        return self.rate * np.fmax(np.maximum(first - time, time - last), 0)

    def draw(self, X: Array, parameter: int, random: np.random.Generator, count: int) -> Array:
        level = 0 if self.by is None else np.nan_to_num(X[:, self.by], nan=-1)
        instants, codes = np.unique(level + 1j * self.variances(X, parameter), return_inverse=True)
        walks = []
        for reached in np.split(instants.imag, np.flatnonzero(np.diff(instants.real)) + 1):
            steps = np.sqrt(np.diff(reached, prepend=0))[:, None]
            walks.append((steps * random.standard_normal((len(steps), count))).cumsum(axis=0))
        return np.vstack(walks)[codes]
