"""Profile likelihoods: one coefficient is held, and the others are fitted again.

The profile is traced outwards from the estimate, each refit starting where the last ones point
(Bates and Watts, 1988, chapter 6). A refit can only overstate the deviance. So one below the cutoff
is always believed, and one above it only if it has converged, from a start right beside it.
"""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..compose import Unwrapped
from ..curves.fit import restart
from ..curves.predictor import CurvePredictor
from ..data.columns import labels, listed
from ..distributions.base import check_level
from ..fitting.newton import Penalty, minimise
from ..fitting.problem import Data
from ..fitting.stopping import Stopping
from ..linalg.affine import Affine
from ..posterior.coefficients import Posterior
from .fitted import find_testable, terms, training_likelihood
from .likelihood_ratio import residual_df

_STOPPING = Stopping(tol=1e-8, max_iter=200)
#: The first step, in standard errors, and the most steps on each side.
_FIRST_STEP, _MOST_STEPS = 1.1, 100
#: What a failed step is divided by, and so is a curve's argument on its way to zero.
_SHRINKAGE = 4
#: A coefficient at a bound has no standard error, so this share of its size stands for one.
_BOUND_UNIT = 1e-3
#: The share of its estimate from which an argument may step over zero.
_NEAR_ZERO = 1e-4
#: The relative accuracy of a limit.
_ACCURACY = 1e-8
#: Deviances that differ by less than this share are level with each other.
_LEVEL = 1e-3
#: A level profile is followed for this many standard errors. Further out, rounding takes over.
_HORIZON = 1e6
#: The default grid: its size, its confidence, and its standard errors on a side with no limit.
_GRID_SIZE, _GRID_CONFIDENCE, _GRID_REACH = 41, 0.999, 10


class _Refit(NamedTuple):
    distance: float
    deviance: float
    coefficients: Array
    converged: bool


def _noise_cutoff(confidence: float, total: float, df: float) -> float:
    """Return the cutoff for the noise itself, from ``RSS / variance`` being chi-squared.

    With r that ratio over the number of rows, the deviance is ``total * (r - 1 - log(r))``.
    """

    def coverage(cutoff: float) -> float:
        ratios = -special.lambertw(-np.exp(-1 - cutoff / total), [0, -1]).real
        return np.diff(special.chdtr(df, total * ratios))[0] if cutoff else 0.0

    most = -np.log(np.finfo(float).eps) * total
    return optimize.brentq(lambda cutoff: coverage(cutoff) - confidence, 0, most)


def _find_coefficient(inner: Unwrapped, model: Posterior, term: str | int, parameter: Any) -> int:
    """Return the place of a term among the raw coefficients."""
    known = terms(inner, model)
    if isinstance(term, Integral) and 0 <= int(term) < inner.estimator.n_features_in_:
        term = labels(inner.names(), [term])[0]
    present = np.flatnonzero(model.status != "absent").tolist()
    matches = [i for i in present if known[i][1] == term and parameter in (None, known[i][0])]
    if not matches:
        choices = ["{}: {}".format(*known[i]) for i in present]
        raise ValueError(f"There is no term {term!r} (parameter={parameter!r}): {listed(choices)}.")
    if model.status[matches[0]] == "aliased":
        raise ValueError(f"{term!r} is aliased with other terms, so its profile is flat.")
    return matches[0]


def _coordinates(model: Posterior, index: int) -> tuple[Array, int, float, Array]:
    """Return coordinates, in standard errors from the mode, of which one alone moves a coefficient.

    They come as a map to the raw coefficients, the place of that one, its unit, and their bounds.
    """
    in_user_units = model.predictor.in_user_units
    estimates, root = in_user_units(model.mode), in_user_units(model.root)
    if model.bounds is None:  # so the coordinates may be rotated, and stay uncorrelated
        rotation = np.linalg.qr(root[index][:, None], mode="complete")[0]
        unbounded = np.full((2, len(rotation)), np.inf) * [[-1], [1]]
        return model.root @ rotation, 0, root[index] @ rotation[:, 0], unbounded
    errors = np.linalg.norm(root, axis=1)
    units = np.where(errors > 0, errors, _BOUND_UNIT * (np.abs(estimates) + (estimates == 0)))
    transform = np.linalg.inv(in_user_units(np.eye(len(units)))) * units
    return transform, index, units[index], (model.bounds - estimates) / units


class Profile:
    """The profile deviance of one coefficient, whose value is ``estimate + unit * distance``."""

    def __init__(
        self, estimator: Any, X: Any, y: Any, term: str | int, parameter: Any, weight: Any
    ) -> None:
        inner, model = find_testable(estimator)
        if model.is_penalised:
            raise ValueError(
                "A penalised fit has no profile. Refit with method='ml' and no penalty. With "
                "Smooth or Random terms, use summary or estimate."
            )
        index = _find_coefficient(inner, model, term, parameter)
        transform, self.place, self.unit, self.bounds = _coordinates(model, index)
        likelihood = training_likelihood(inner, X, y, weight)
        self.likelihood = replace(likelihood, to_raw=Affine(transform, model.mode))
        self.estimate = model.predictor.in_user_units(model.mode)[index]
        self.total, self.df = model.training.total, residual_df(model)
        if self.df and self.df > 1 and model.status[index] == "bound":
            self.df -= 1  # the fit did not count this coefficient
        self.data = Data(likelihood.rows, model.training, model.response, None, None, False)
        #: Whether the fit may have stopped on its way to infinity, where the likelihood is flat.
        self.runaway = model.status[index] == "unbounded" or not model.converged
        self.overdispersion = model.overdispersion
        self.of_noise = model.owners()[index] in model.response.family.parameters[1:]
        self.least, best, _ = self._minimise(np.zeros(transform.shape[1]), self.bounds)
        self.centre = _Refit(best[self.place], 0.0, best, True)

    def cutoff(self, confidence: float) -> float:
        """Return the deviance at which a value is rejected."""
        if (wider := self.overdispersion) is not None:  # as R profiles a quasi-likelihood
            return float(wider.design_effect * special.fdtri(1, wider.df, confidence))
        if self.df is None:
            return float(special.chdtri(1, 1 - confidence))
        if self.of_noise:
            return _noise_cutoff(confidence, self.total, self.df)
        return float(self.total * np.log1p(special.fdtri(1, self.df, confidence) / self.df))

    @np.errstate(all="ignore")
    def _minimise(self, start: Array, bounds: Array) -> tuple[float, Array, bool]:
        result = minimise(self.likelihood, Penalty(0 * start), start, _STOPPING, bounds)
        return result.point.value, result.point.coefficients, result.converged

    def _refit(self, distance: float, path: list[_Refit]) -> _Refit:
        """Hold the coefficient, and start the others from the end of the path or its secant."""
        last, before = path[-1], path[max(len(path) - 2, 0)]
        starts = [last.coefficients]
        if last.distance != before.distance:
            slope = (last.coefficients - before.coefficients) / (last.distance - before.distance)
            starts.append(last.coefficients + slope * (distance - last.distance))
        refit = self._best(distance, starts)
        return refit if refit.converged else self._checked(refit)

    @np.errstate(all="ignore")
    def _checked(self, refit: _Refit) -> _Refit:
        """Refit from another start. Where both agree, that is as good as convergence."""
        curve, start = self.likelihood.predictor, self.centre.coefficients
        if refit.deviance == np.inf:
            return refit
        if isinstance(curve, CurvePredictor):
            to_raw = self.likelihood.to_raw
            raw = restart(self.data, curve, to_raw(refit.coefficients), self.place)
            starts = (np.array(raw) - to_raw.origin) / to_raw.matrix.diagonal()
        elif np.delete(refit.coefficients - start, self.place).any():
            starts = start[None]
        else:  # it never left that start
            return refit
        other = self._best(refit.distance, starts)
        if abs(other.deviance - refit.deviance) <= _LEVEL:
            return refit._replace(converged=True)
        return other if other.deviance < refit.deviance else refit

    @np.errstate(all="ignore")
    def _best(self, distance: float, starts: ArrayLike) -> _Refit:
        """Hold the coefficient, and fit the others from the most likely of the starts."""
        bounds = self.bounds.copy()
        bounds[:, self.place] = distance
        start = min(
            np.clip(starts, *bounds), key=lambda at: self.likelihood.evaluate(at, order=0).value
        )
        value, best, converged = self._minimise(start, bounds)
        return _Refit(distance, max(2 * (value - self.least), 0.0), best, converged)

    def _crossing(self, path: list[_Refit], outer: _Refit, cutoff: float) -> float | None:
        """Close in on the cutoff, extending the path. Return None if the deviance jumps past it."""
        refits = {refit.distance: refit for refit in (path[-1], outer)}

        def excess(distance: float) -> float:
            if distance not in refits:
                refits[distance] = self._refit(distance, path)
                if refits[distance].deviance < cutoff:
                    path.append(refits[distance])
            # The root of the deviance is nearly straight.
            return np.sqrt(min(refits[distance].deviance, _HORIZON)) - np.sqrt(cutoff)

        ends = path[-1].distance, outer.distance
        root = optimize.brentq(excess, *ends, xtol=np.finfo(float).tiny, rtol=_ACCURACY, disp=False)
        refit = self._checked(refits[root])
        if refit.converged and abs(refit.deviance - cutoff) <= _LEVEL * cutoff:
            return root
        if refit.deviance < cutoff:
            path.append(refit)
        return None

    def _is_level(self, path: list[_Refit]) -> bool:
        """Return whether the deviance has risen, and then stayed level for half of the path."""
        inner = sum(abs(refit.distance) <= abs(path[-1].distance) / 2 for refit in path)
        deviances = [refit.deviance for refit in path[max(inner - 1, 0) :]]
        return inner > 0 and deviances[-1] > _LEVEL and np.ptp(deviances) <= _LEVEL * deviances[-1]

    def _longest_step(self, distance: float, side: int) -> float:
        """Creep up on zero, where a standard error is no guide to what a step might pass over.

        A curve often has a pole there, and fits well again beyond it.
        """
        zero = -self.estimate / self.unit
        left = side * (zero - distance)
        wary = self.runaway or isinstance(self.likelihood.predictor, CurvePredictor)
        return left * (1 - 1 / _SHRINKAGE) if wary and left > _NEAR_ZERO * abs(zero) else np.inf

    def _limit(self, side: int, cutoff: float) -> float:
        """Return the distance at which the deviance first reaches the cutoff, on one side."""
        bound, path, step = self.bounds[int(side > 0), self.place], [self.centre], _FIRST_STEP
        obstacle = None  # the last refit that was above the cutoff, yet showed no crossing
        for _ in range(_MOST_STEPS):
            inner = path[-1]
            flat = self._is_level(path) or (self.runaway and inner.deviance <= _LEVEL)
            if inner.distance == bound or (flat and abs(inner.distance) > _HORIZON):
                return bound
            longest = min(self._longest_step(inner.distance, side), step)
            outer = self._refit(side * min(side * inner.distance + longest, side * bound), path)
            if outer.deviance < cutoff:
                path.append(outer)
                step = max(step, 2 * longest)
            elif outer.converged and (root := self._crossing(path, outer, cutoff)) is not None:
                return root
            elif self._is_level(path) and outer.deviance < np.inf:
                return bound
            else:
                obstacle, step = outer, longest / _SHRINKAGE
                if step <= _ACCURACY * abs(inner.distance):
                    break
        if obstacle is None or (flat and obstacle.deviance == np.inf):  # that is mere overflow
            return bound
        ahead = side * obstacle.distance > side * path[-1].distance
        if ahead and (obstacle.converged or obstacle.deviance == np.inf):
            return path[-1].distance  # the deviance jumps here, or the model ends
        warnings.warn(
            "The profile could not be followed past "
            f"{self.estimate + self.unit * path[-1].distance:.6g}, where it is still below its "
            "cutoff, because the refits do not converge. That end is left open.",
            ConvergenceWarning,
            stacklevel=4,
        )
        return bound

    def interval(self, confidence: float) -> tuple[float, float]:
        """Return the values between which the deviance stays below its cutoff."""
        cutoff = self.cutoff(confidence)
        distances = np.array([self._limit(-1, cutoff), self._limit(1, cutoff)])
        lower, upper = sorted((self.estimate + self.unit * distances).tolist())
        return lower, upper

    def grid(self) -> Array:
        """Return values that span a wide interval, or some standard errors where that is open."""
        ends = np.array(self.interval(_GRID_CONFIDENCE))
        reach = self.estimate + abs(self.unit) * _GRID_REACH * np.array([-1, 1])
        lower, upper = np.where(np.isfinite(ends), ends, reach)
        return np.linspace(lower, upper, _GRID_SIZE)

    def deviances(self, values: ArrayLike | None) -> tuple[Array, Array]:
        """Return the values, by default those of `grid`, and the deviance at each."""
        values = np.atleast_1d(np.asarray(self.grid() if values is None else values, dtype=float))
        distances, deviance = (values - self.estimate) / self.unit, np.full(len(values), np.inf)
        held = np.clip(distances, *self.bounds[:, self.place])
        inside = np.flatnonzero(np.isclose(distances, held, _ACCURACY, _ACCURACY))
        paths = {True: [self.centre], False: [self.centre]}
        for index in sorted(inside, key=lambda index: abs(held[index] - self.centre.distance)):
            path = paths[bool(held[index] > self.centre.distance)]
            deviance[index] = self._follow(path, held[index]).deviance
        return values, deviance

    def _follow(self, path: list[_Refit], distance: float) -> _Refit:
        """Extend the path to a distance, in steps that no more than double its length."""
        while True:
            reach = 2 * abs(path[-1].distance) + _FIRST_STEP
            refit = self._refit(float(np.clip(distance, -reach, reach)), path)
            if refit.deviance == np.inf:
                return self._refit(distance, path)
            path.append(self._checked(refit))
            if refit.distance == distance:
                return path[-1]


def profile_interval(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    term: str | int,
    *,
    parameter: str | None = None,
    confidence: float = 0.95,
    sample_weight: ArrayLike | None = None,
) -> tuple[float, float]:
    """Return the values of a coefficient that a likelihood-ratio test would not reject.

    Unlike a standard error, this follows a lopsided likelihood and respects bounds. Where the
    noise is one constant, as in `likelihood_ratio_test`, the cutoff comes from Student's t.

    Parameters
    ----------
    estimator : fitted estimator
        Unpenalised; it may be wrapped.
    X, y, sample_weight
        The training data.
    term : str or int
        A column, "intercept" or a curve's parameter, as `summary` names it.
    parameter : str, optional
        The family parameter that the term belongs to. By default, the first that has it.
    confidence : float, default=0.95

    Returns
    -------
    lower, upper : float
        An end is the bound, or infinite, if the likelihood never falls far enough.

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> np.round(profile_interval(GaussianMLERegressor().fit(X, y), X, y, "income"), 3)
    array([0.457, 0.513])
    """
    check_level(confidence, "confidence")
    return Profile(estimator, X, y, term, parameter, sample_weight).interval(confidence)


def profile_likelihood(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    term: str | int,
    *,
    parameter: str | None = None,
    values: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """Return a coefficient's profile: twice the log-likelihood lost by holding it at each value.

    Parameters
    ----------
    estimator, X, y, term, parameter, sample_weight
        As for `profile_interval`.
    values : array-like of shape (m,), optional
        By default, 41 values that span the 99.9% interval.

    Returns
    -------
    values, deviance : ndarray of shape (m,)

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True, as_frame=True)
    >>> model = GaussianMLERegressor().fit(X, y)
    >>> profile_likelihood(model, X, y, "income", values=[0.457, 0.485])[1].round(1)
    array([3.8, 0. ])
    """
    return Profile(estimator, X, y, term, parameter, sample_weight).deviances(values)
