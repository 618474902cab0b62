"""Hold one coefficient at some distance from its estimate, and fit the others again."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array
from ..curves.fit import restart
from ..curves.predictor import CurvePredictor
from ..fitting.likelihood import Likelihood
from ..fitting.newton import Penalty, minimise
from ..fitting.problem import Data
from ..posterior.coefficients import Posterior
from ..stopping import Stopping

_STOPPING = Stopping(tol=1e-8, max_iter=200)
#: Deviances that differ by less than this share are level with each other.
LEVEL = 1e-3


class Refit(NamedTuple):
    """One point of a profile."""

    distance: float
    deviance: float
    coefficients: Array
    converged: bool


class Refitter:
    """Minimises a likelihood within some bounds, with its coefficient at ``place`` held."""

    def __init__(self, model: Posterior, likelihood: Likelihood, place: int, bounds: Array) -> None:
        self.likelihood = likelihood
        self.place = place
        self.bounds = bounds
        self._data = Data(likelihood.rows, model.training, model.response, None, None, False)
        self._least, best, _ = self._minimise(np.zeros(bounds.shape[1]), bounds)
        #: The fit with nothing held.
        self.centre = Refit(best[place], 0.0, best, True)

    @np.errstate(all="ignore")
    def _minimise(self, start: Array, bounds: Array) -> tuple[float, Array, bool]:
        result = minimise(self.likelihood, Penalty(0 * start), start, _STOPPING, bounds)
        return result.point.value, result.point.coefficients, result.converged

    def at(self, distance: float, path: list[Refit]) -> Refit:
        """Hold the coefficient, and start the others from the end of the path or its secant."""
        last = path[-1]
        before = path[-2] if len(path) > 1 else last
        starts = [last.coefficients]
        if last.distance != before.distance:
            slope = (last.coefficients - before.coefficients) / (last.distance - before.distance)
            starts.append(last.coefficients + slope * (distance - last.distance))
        refit = self._best(distance, starts)
        return refit if refit.converged else self.checked(refit)

    @np.errstate(all="ignore")
    def checked(self, refit: Refit) -> Refit:
        """Refit from another start. Where both agree, that is as good as convergence."""
        curve = self.likelihood.predictor
        start = self.centre.coefficients
        if refit.deviance == np.inf:
            return refit
        if isinstance(curve, CurvePredictor):
            to_raw = self.likelihood.to_raw
            raw = restart(self._data, curve, to_raw(refit.coefficients), self.place)
            starts = (np.array(raw) - to_raw.origin) / to_raw.matrix.diagonal()
        elif np.delete(refit.coefficients - start, self.place).any():
            starts = start[None]
        else:  # it never left that start
            return refit
        other = self._best(refit.distance, starts)
        if abs(other.deviance - refit.deviance) <= LEVEL:
            return refit._replace(converged=True)
        return other if other.deviance < refit.deviance else refit

    @np.errstate(all="ignore")
    def _best(self, distance: float, starts: ArrayLike) -> Refit:
        """Hold the coefficient, and fit the others from the most likely of the starts."""
        bounds = self.bounds.copy()
        bounds[:, self.place] = distance
        start = min(
            np.clip(starts, *bounds), key=lambda at: self.likelihood.evaluate(at, order=0).value
        )
        value, best, converged = self._minimise(start, bounds)
        return Refit(distance, max(2 * (value - self._least), 0.0), best, converged)
