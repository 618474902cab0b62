"""The marginal likelihood, as a prior that Newton's method chooses afresh at each iteration."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._typing import Array
from ..linalg.curvature import inverse_root
from ..posterior.training import Training
from ..terms.predictor import LinearPredictor
from .adjustment import adjust
from .likelihood import Likelihood, Point
from .newton import Prior


@dataclass
class Ridge:
    """A Gaussian prior on one parameter's slopes; its precision is ``strength / unit**2``."""

    part: slice
    penalised: Array
    unit: float
    strength: float
    automatic: bool
    _moves: list[float] = field(default_factory=list)

    def choose(self, coefficients: Array, gradient: Array, information: Array) -> None:
        """Move to the strength that makes the data most likely, by a quadratic model of them."""
        slopes = self.penalised
        information = information[self.part, self.part] * self.unit**2
        score = information @ coefficients[self.part] / self.unit - gradient[self.part] * self.unit
        if not slopes[0]:  # the intercept is free, so it is profiled out
            along = information[0] / max(information[0, 0], 1e-300)
            information, score = (
                information - np.outer(along, information[0]),
                score - along * score[0],
            )
        values, vectors = np.linalg.eigh(information[slopes][:, slopes])
        known = values > 1e-10 * max(values[-1], 1.0)
        if not known.any():
            self.strength = 1e8
            return
        values, size = values[known], values.mean()
        best = _best_strength(values, (score[slopes] @ vectors[:, known]) ** 2)

        # The model's error can make the choice swing, so each reversal shortens the next move.
        position = np.log1p(size / self.strength)
        self._moves.append(np.log1p(size / best) - position)
        reversals = sum(
            a * b < 0 and abs(b) > 0.5 * abs(a) for a, b in zip(self._moves[1:], self._moves[2:])
        )
        self.strength = size / np.expm1(position + self._moves[-1] * 0.6**reversals)


def _best_strength(information: Array, squared_scores: Array) -> float:
    """Maximise the evidence of independent slopes over the precision of their prior."""
    size = information.mean()
    grid = np.linspace(np.log(min(1e-3, size)), np.log(1e6 * size), 64)
    total = information + np.exp(grid)[:, None]
    evidence = (squared_scores / total - np.log(total)).sum(axis=1) + len(information) * grid
    best = int(np.argmax(evidence))
    position, low, high = grid[best], grid[max(best - 1, 0)], grid[min(best + 1, 63)]
    for _ in range(4):
        strength = np.exp(position)
        kept = information / (information + strength)
        fit = squared_scores / information * kept * (1 - kept)
        bend = fit @ (2 * kept - 1) + kept @ (1 - kept)
        move = (kept.sum() - fit.sum()) / bend if bend > 0 else 0.0
        position = min(max(position + move, low), high)
        if abs(move) < 1e-4 or position == grid[0] or position == grid[-1]:
            break
    return float(np.exp(position))


@dataclass
class Marginal:
    """Integrates out the first parameter's coefficients, and chooses the automatic ridges."""

    likelihood: Likelihood
    parts: list[slice]
    ridges: list[Ridge]
    training: Training
    #: False leaves only the ridges, for a likelihood whose integral is infinite.
    integrates: bool
    #: What the data said of each parameter alone, when the prior was last chosen.
    information: Any = None
    _calls: int = 0
    _last: Prior | None = None

    def fixed(self) -> Prior:
        """Return the ridges as they stand."""
        precision = np.zeros(self.parts[-1].stop)
        for ridge in self.ridges:
            precision[ridge.part] = ridge.penalised * ridge.strength / ridge.unit**2
        return Prior(precision)

    def without_leverages(self) -> Prior | None:
        """Return the prior if it needs no pass over the data, as for a GLM's one dispersion."""
        sensitivity, size = self.likelihood.family.sensitivity, self.parts[0].stop
        if len(self.parts) == 1 or not self.integrates:
            return None if any(ridge.automatic for ridge in self.ridges) else self.fixed()
        if self.ridges or sensitivity is None or self.parts[-1].stop > size + 1:
            return None
        return Prior(np.zeros(size + 1), np.append(np.zeros(size), sensitivity * size / 2))

    def __call__(self, point: Point) -> Prior:
        # A row of extreme leverage can make the adjustment swing for ever. Late changes are
        # therefore damped more and more, and in the end the prior is held where it stands.
        self._calls += 1
        share = min(0.9 ** (self._calls - 25), 1)
        if self._last is not None and share < 0.02:
            return self._last._replace(bend=None)
        prior = self._choose(point)
        if self._last is not None:
            prior = prior._replace(tilt=share * prior.tilt + (1 - share) * self._last.tilt)
        self._last = prior
        return prior

    def _choose(self, point: Point) -> Prior:
        coefficients, first, predictor = (
            point.coefficients,
            self.parts[0],
            self.likelihood.predictor,
        )
        assert isinstance(predictor, LinearPredictor)
        information = self.likelihood.first_information(coefficients)
        prior = self.fixed()
        if len(self.parts) > 1:
            root = inverse_root(prior.curvature(information)[first, first])
            adjustment = adjust(
                self.likelihood, coefficients, predictor.transform[:, first] @ root, self.training
            )
            information = information + adjustment.information
            if self.integrates:
                prior = prior._replace(tilt=adjustment.tilt, bend=adjustment.bend)
        self.information = information
        if not np.isfinite(information).all() or not np.isfinite(prior.tilt).all():
            return self._last or self.fixed()
        for ridge in self.ridges:
            if ridge.automatic:
                ridge.choose(coefficients, point.gradient + prior.tilt, information)
        return prior._replace(precision=self.fixed().precision)
