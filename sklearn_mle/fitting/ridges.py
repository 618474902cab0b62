"""Normal priors on groups of coefficients, and the strength that the data favour for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._typing import Array

#: The range of a chosen strength: from this, up to a multiple of a slope's mean information.
_WEAKEST, _STRONGEST = 1e-3, 1e6
#: A direction with a smaller share of the largest information is one that the data do not reach.
_UNINFORMED = 1e-10
#: The search is on a grid of log strengths, and is refined by a few Newton steps.
_GRID, _REFINEMENTS, _LOG_ACCURACY = np.linspace(0, 1, 64), 4, 1e-4


class Ridge(NamedTuple):
    """A prior of precision ``strength / unit**2`` on some of one parameter's coefficients."""

    #: All of that parameter's coefficients, and which of them are penalised.
    part: slice
    penalised: Array
    unit: float
    strength: float
    automatic: bool


def precision(ridges: Sequence[Ridge], size: int) -> Array:
    """Return the prior precision of each coefficient."""
    result = np.zeros(size)
    for ridge in ridges:
        result[ridge.part] += ridge.penalised * (ridge.strength / ridge.unit**2)
    return result


class Evidence(NamedTuple):
    """The marginal likelihood of one ridge's strength, if the log-likelihood were quadratic.

    Along the eigenvectors of its information the slopes are independent, so it has a closed form
    (MacKay, 1992).
    """

    information: Array
    #: The squared gradient of the log-likelihood at slopes of zero.
    squared_scores: Array

    @classmethod
    def of(
        cls, ridge: Ridge, coefficients: Array, gradient: Array, information: Array
    ) -> "Evidence":
        """Expand minus the log-likelihood at some coefficients, and profile out the free ones."""
        slopes, free = ridge.penalised, ~ridge.penalised
        matrix = information[ridge.part, ridge.part] * ridge.unit**2
        score = matrix @ coefficients[ridge.part] / ridge.unit - gradient[ridge.part] * ridge.unit
        for index in np.flatnonzero(free):
            along = matrix[index] / max(matrix[index, index], np.finfo(float).tiny)
            matrix, score = matrix - np.outer(along, matrix[index]), score - along * score[index]
        values, vectors = np.linalg.eigh(matrix[slopes][:, slopes])
        informed = values > _UNINFORMED * max(values[-1], 1.0)
        return cls(values[informed], (score[slopes] @ vectors[:, informed]) ** 2)

    @property
    def size(self) -> float:
        """The strength that would halve a typical slope."""
        return float(self.information.sum() / len(self.information)) if self.information.size else 1

    def at(self, strengths: Array) -> Array:
        """Return the log evidence of each strength, over that of slopes of zero."""
        total = self.information + strengths[:, None]
        return (self.squared_scores / total + np.log(strengths[:, None] / total)).sum(axis=1) / 2

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest strength that is considered."""
        return min(_WEAKEST, self.size), _STRONGEST * self.size

    def best(self) -> float:
        """Return the strength of the greatest evidence, which may have several local maxima."""
        weakest, strongest = np.log(self.range)
        grid = strongest + (weakest - strongest) * _GRID
        best = int(np.argmax(self.at(np.exp(grid))))
        position, low, high = grid[best], grid[min(best + 1, len(grid) - 1)], grid[max(best - 1, 0)]
        for _ in range(_REFINEMENTS):
            kept = self.information / (self.information + np.exp(position))
            fit = self.squared_scores / self.information * kept * (1 - kept)
            curvature = fit @ (2 * kept - 1) + kept @ (1 - kept)
            move = (kept.sum() - fit.sum()) / curvature if curvature > 0 else 0.0
            position = min(max(position + move, low), high)
            if abs(move) < _LOG_ACCURACY or position in (grid[0], grid[-1]):
                break
        return float(np.exp(position))
