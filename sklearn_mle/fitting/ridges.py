"""Normal priors on groups of coefficients, and the choice of their smoothing parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from .._typing import Array
from ..linalg.curvature import Inverse
from ..linalg.design import dense
from ..linalg.elimination import FEWEST_LEVELS

#: A chosen smoothing parameter ranges from this up to a multiple of a slope's mean information.
_WEAKEST, _STRONGEST = 1e-3, 1e6
#: A direction with a smaller share of the largest information is one that the data do not reach.
_UNINFORMED = 1e-7
#: The standard error of a log smoothing parameter that the data say nothing of.
_WIDEST_LOG_SMOOTHING = 3.0
#: Several ridges on one parameter are gone through this many times for each proposal.
_SWEEPS = 2
#: The search is on a grid of log smoothing parameters, and is refined by a few Newton steps.
_GRID, _REFINEMENTS, _LOG_ACCURACY = np.linspace(0, 1, 64), 4, 1e-4


class Ridge(NamedTuple):
    """A prior of precision ``smoothing / unit**2`` on some of one parameter's coefficients."""

    #: All of that parameter's coefficients, and the places among them of those that are penalised.
    part: slice
    penalised: Array
    unit: float
    smoothing: float
    automatic: bool
    #: Whether intervals allow for the error in its smoothing parameter.
    uncertain: bool = False
    #: The `Prior.role` of a term's ridge. It is empty for the ridge on the plain columns.
    role: str = ""

    @property
    def places(self) -> Array:
        """The places of the penalised coefficients among those of all the parameters."""
        return self.part.start + self.penalised

    @property
    def precision(self) -> float:
        return self.smoothing / self.unit**2


def precision(ridges: Sequence[Ridge], size: int) -> Array:
    """Return the prior precision of each coefficient."""
    result = np.zeros(size)
    for ridge in ridges:
        result[ridge.places] = ridge.precision
    return result


def smoothing_errors(ridges: Sequence[Ridge], mode: Array, root: Array) -> Array:
    """Return how far the mode moves with one standard error of each log smoothing parameter.

    Each move is a column to add to the root of the mode's covariance (Kass and Steffey, 1989;
    Wood et al., 2016).
    """
    moves = []
    for ridge in filter(lambda ridge: ridge.automatic and ridge.uncertain, ridges):
        own, weight = ridge.places, ridge.precision
        kept = np.eye(len(own)) - weight * root[own] @ root[own].T
        information = np.square(kept).sum() / 2 + _WIDEST_LOG_SMOOTHING**-2
        moves.append(root @ (weight * mode[own] @ root[own]) / np.sqrt(information))
    return np.reshape(moves, (len(moves), len(mode))).T


class Evidence(NamedTuple):
    """The marginal likelihood of one smoothing parameter, if the log-likelihood were quadratic.

    Along the eigenvectors of the ridge's information the slopes are independent, so it has a closed
    form (MacKay, 1992).
    """

    information: Array
    #: The squared gradient of the log-likelihood at slopes of zero.
    squared_scores: Array

    @property
    def size(self) -> float:
        """The smoothing parameter that would halve a typical slope."""
        return float(self.information.sum() / len(self.information)) if self.information.size else 1

    def at(self, smoothings: Array) -> Array:
        """Return the log evidence of each smoothing parameter, less that of slopes of zero."""
        total = self.information + smoothings[:, None]
        return (self.squared_scores / total + np.log(smoothings[:, None] / total)).sum(axis=1) / 2

    @property
    def range(self) -> tuple[float, float]:
        """The least and the greatest smoothing parameter that is considered."""
        return min(_WEAKEST, self.size), _STRONGEST * self.size

    def best(self) -> float:
        """Return the smoothing parameter that maximises the evidence, which may be multimodal."""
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


class Choice(NamedTuple):
    """A ridge's best smoothing parameter with the others held, and the gain in log evidence."""

    evidence: Evidence
    smoothing: float
    gain: float


def _evidence(smoothing: float, means: Array, variances: Array) -> tuple[Evidence, Array]:
    """Take a prior out of independent normal posteriors. Return also each one's information."""
    information = 1 / variances - smoothing
    least = _UNINFORMED * max(information.max(), 1.0, smoothing * _UNINFORMED**0.5)
    informed = information > least
    evidence = Evidence(information[informed], (means / variances)[informed] ** 2)
    return evidence, np.where(informed, information, 0)


def _choice(evidence: Evidence, smoothing: float, gained: float = 0.0) -> Choice:
    best = evidence.best()
    return Choice(evidence, best, gained + float(np.ptp(evidence.at(np.array([smoothing, best])))))


def _principal(covariance: Array) -> tuple[Array, Array]:
    variances, vectors = np.linalg.eigh(covariance)
    return np.maximum(variances, np.finfo(float).eps * (abs(variances).max() or 1)), vectors


def _choose_alone(ridge: Ridge, mean: Array, inverse: Inverse) -> Choice:
    """Choose a smoothing parameter in a large model, taking a factor's levels to be independent.

    The slope of the evidence needs only their variances, so the iteration still ends at its peak.
    """
    own, scale = ridge.penalised, ridge.unit
    means, variances = mean[own] / scale, inverse.variances[own] / scale**2
    if len(own) <= FEWEST_LEVELS:
        block = np.sum([dense(root[own] @ root[own].T) for root in inverse.roots], axis=0)
        variances, vectors = _principal(block / scale**2)
        means = means @ vectors
    return _choice(_evidence(ridge.smoothing, means, variances)[0], ridge.smoothing)


def choose_smoothings(ridges: Sequence[Ridge], mean: Array, inverse: Inverse) -> list[Choice]:
    """Choose one parameter's automatic smoothing parameters in turn, from its normal posterior.

    A ridge's block of the posterior holds all that the data and the other ridges say of it. After
    each choice the posterior takes an update of low rank (Tipping and Faul, 2003).
    """
    if inverse.sparse_root is not None:
        return [_choose_alone(ridge, mean, inverse) for ridge in ridges]
    choices: dict[int, Choice] = {}
    covariance = inverse.matrix.copy().T  # in Fortran's order, to be updated in place
    for place, ridge in list(enumerate(ridges)) * (_SWEEPS if len(ridges) > 1 else 1):
        own, scale = ridge.penalised, ridge.unit
        _, smoothing, gain = choices.get(place, (None, ridge.smoothing, 0.0))
        columns = covariance[:, own] / scale
        variances, vectors = _principal(columns[own] / scale)
        means = mean[own] @ vectors / scale
        evidence, information = _evidence(smoothing, means, variances)
        choices[place] = _choice(evidence, smoothing, gain)
        if len(ridges) > 1 and (best := choices[place].smoothing) != smoothing:
            along = columns @ vectors
            shrinkage = (best - smoothing) / variances / (information + best)
            mean = mean - along @ (shrinkage * means)
            covariance = blas.dgemm(-1, along * shrinkage, along.T, 1, covariance, overwrite_c=True)
    return list(choices.values())
