"""Families that users write."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from .._typing import Array, Eta, Limits, Values
from . import differences
from .base import Family
from .links import LINKS, UNITLESS, check_link, guess_on_link

#: The most trials of a difference step, and the most that one trial may multiply or divide it by.
_MOST_TRIALS, _MOST_FACTOR = 8, 1e3
#: A step is settled once a trial changes it by less than this factor.
_SETTLED = 30
#: A row where the density is flat for now would take a step far too long to trust. So no step is
#: longer than this multiple of the rows' lower quartile.
_LONGEST = 10
#: As a share of its parameter, a step that is lost in rounding.
_SHORTEST = 1e-13
#: All rows share one step if the steps of a sample of so many are within this factor of each other.
_SAMPLE_ROWS, _AGREEMENT = 100, 300


class CustomFamily(Family):
    """A family given by its log density. Derivatives are taken numerically.

    Parameters
    ----------
    logpdf : callable
        ``logpdf(y, **parameters)`` returns one value per row, constants included. Each parameter
        arrives as an array shaped like y. Define it at module level if the model is to be pickled.
    links : dict of str to str
        Each parameter's name and link. The first parameter follows the columns of X by default.
    cdf : callable, optional
        ``cdf(y, **parameters)``. Intervals, quantiles, CRPS, censoring and truncation need it.
    mean : callable, optional
        ``mean(**parameters)``. Without it, the first parameter is the prediction.
    start : dict of str to float, optional
        Start values for any of the parameters.
    discrete : bool, default=False
        Whether y takes whole values only, so that ``logpdf`` is a log mass.
    support : (float, float), default=(-inf, inf)
        The least and greatest values of y.

    Examples
    --------
    >>> from sklearn_mle import DistributionalMLERegressor
    >>> def logpdf(y, rate):
    ...     return np.log(rate) - rate * y
    >>> family = CustomFamily(logpdf, {"rate": "log"}, mean=lambda rate: 1 / rate)
    >>> model = DistributionalMLERegressor(family).fit([[0], [0], [1], [1]], [1, 3, 4, 8])
    >>> model.predict([[0], [1]]).round(3)
    array([2., 6.])
    """

    name = "custom"
    closed = True
    _least_log_tail = -14.0  # one minus the distribution function soon runs out of digits

    def __init__(
        self,
        logpdf: Callable[..., Values],
        links: Mapping[str, str],
        *,
        cdf: Callable[..., Values] | None = None,
        mean: Callable[..., Values] | None = None,
        start: Mapping[str, float] | None = None,
        discrete: bool = False,
        support: Limits = (-np.inf, np.inf),
    ) -> None:
        if not isinstance(links, Mapping) or not links:
            raise ValueError(
                "links must be a dict of parameter name to link, such as {'mu': 'log'}."
            )
        for parameter, link in links.items():
            check_link(link, parameter)
        if unknown := [name for name in start or {} if name not in links]:
            raise ValueError(f"start names {unknown}, but the parameters are {list(links)}.")
        self.logpdf, self.cdf, self.mean_function = logpdf, cdf, mean
        self.parameters, self.links = tuple(links), tuple(links.values())
        self.start, self.support = dict(start or {}), support
        self.kind = "discrete" if discrete else "continuous"

    def __repr__(self) -> str:
        name = getattr(self.logpdf, "__name__", self.logpdf)
        return f"CustomFamily({name}, {dict(zip(self.parameters, self.links))})"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        known = {
            "links": dict(zip(self.parameters, self.links)),
            "mean": self.mean_function,
            "discrete": self.kind == "discrete",
        }
        names = inspect.signature(type(self)).parameters
        return super().get_params(deep) | {n: value for n, value in known.items() if n in names}

    def _named(self, eta: Eta) -> dict[str, Values]:
        return {
            name: LINKS[link].invert(values)
            for name, link, values in zip(self.parameters, self.links, eta)
        }

    def _call(self, role: str, function: Callable[..., Values], eta: Eta, *y: Values) -> Array:
        """Call a user's function on flat arrays of one length, and check its answer."""
        arrays = np.broadcast_arrays(*y, *self._named(eta).values())
        flat = [array.ravel() for array in arrays]
        result = np.asarray(function(*flat[: len(y)], **dict(zip(self.parameters, flat[len(y) :]))))
        if result.shape not in (flat[0].shape, (flat[0].size, 1)):
            raise ValueError(
                f"The family's {role} must return one value per row, of shape {flat[0].shape}, "
                f"but returned shape {result.shape}. Do not sum over rows."
            )
        return result.reshape(arrays[0].shape).astype(float, copy=False)

    def _log_density(self, y: Array, eta: Eta) -> Array:
        return self._call("logpdf", self.logpdf, eta, y)

    def _step(self, y: Array, eta: Eta, value: Array, index: int) -> Values:
        """Find each row's difference step from how much it changes that row's log density."""
        size, has_units = np.abs(eta[index]), self.links[index] not in UNITLESS
        largest = np.inf if has_units else 4 * differences.STEP
        step = differences.STEP * ((size.mean() or 1.0) if has_units and size.size else 1.0)
        for _ in range(_MOST_TRIALS):
            up, down = (
                self._log_density(y, differences.moved(eta, {index: move})) - value
                for move in (step, -step)
            )
            change = np.abs(up - down) / (2 + 2 * np.abs(value)) + np.sqrt(np.abs(up + down))
            factor = np.fmax(np.minimum(differences.STEP / change, _MOST_FACTOR), 1 / _MOST_FACTOR)
            wanted = np.sort(step * factor, axis=None)
            longest = min(_LONGEST * wanted[len(wanted) // 4], largest) if wanted.size else largest
            step, previous = np.maximum(np.minimum(step * factor, longest), _SHORTEST * size), step
            if np.all((step < _SETTLED * previous) & (previous < _SETTLED * step)):
                break
        return step

    def _steps(self, y: Array, eta: Eta) -> list[Values]:
        """Return one step per parameter if a few rows agree on it, and else one for each row."""
        y, *eta = np.broadcast_arrays(y, *eta)
        few = [values.flat[:: y.size // _SAMPLE_ROWS + 1] for values in (y, *eta)]
        value, steps = self._log_density(few[0], few[1:]), []
        for index in range(len(eta)):
            step = np.sort(self._step(few[0], few[1:], value, index), axis=None)
            agree = y.size and step[-1] < _AGREEMENT * step[0]
            if agree and step[0] > 10 * _SHORTEST * np.abs(eta[index]).max():
                steps.append(step[len(step) // 4])
            else:
                steps.append(self._step(y, eta, self._log_density(y, eta), index))
        return steps

    def _expand(self, y: Array, eta: Eta) -> Iterator[Any]:
        return differences.expand(partial(self._log_density, y), eta, lambda: self._steps(y, eta))

    def information(self, y: Array, eta: Eta) -> list[Values]:
        # Two estimates of the same quantity, which vanish in different places.
        _, scores, curvature = self.derivatives(y, eta)
        return [0.5 * (np.abs(curvature[i, i]) + score**2) for i, score in enumerate(scores)]

    def initial_eta(self, y: Array, typical: float) -> Array:
        if self.parameters[0] in self.start:
            first = LINKS[self.links[0]].apply(float(self.start[self.parameters[0]]))
            return np.full(y.shape, first)
        return guess_on_link(y, self.links[0], typical)

    def starts(self, centre: float, noise: float) -> list[list[float]]:
        # Nothing says which parameter is a scale, a variance, a precision or a shape.
        guesses = [noise, 1.0, 0.5, 5.0, noise**2, noise**-2, LINKS[self.links[0]].invert(centre)]
        if len(self.links) > 3:  # every combination is tried
            guesses = guesses[:3]
        options = [
            [self.start[name]] if name in self.start else guesses for name in self.parameters[1:]
        ]
        return [
            [LINKS[link].apply(np.float64(value)) for link, value in zip(self.links[1:], values)]
            for values in product(*options)
        ]

    def mean(self, eta: Eta) -> Values:
        if self.mean_function is None:
            return super().mean(eta)
        return self._call("mean", self.mean_function, eta)

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        if self.cdf is None:
            raise ValueError(
                "Intervals, quantiles, spreads, CRPS, censoring and truncation need the "
                "distribution function: pass cdf= to CustomFamily."
            )
        lower = self._call("cdf", self.cdf, eta, y)
        return 1 - lower if upper else lower


class ScipyFamily(CustomFamily):
    """A family made from a distribution in ``scipy.stats``.

    Parameters
    ----------
    distribution : rv_continuous or rv_discrete
        Such as ``scipy.stats.skewnorm``; not frozen.
    links : dict of str to str
        A link for each argument to be fitted, the one that follows X first. Every shape argument
        needs one; ``loc`` and ``scale`` otherwise stay at 0 and 1.
    start : dict of str to float, optional
        Start values for any of the arguments.

    Examples
    --------
    >>> from scipy import stats
    >>> from sklearn_mle import DistributionalMLERegressor
    >>> family = ScipyFamily(stats.expon, {"scale": "log"})
    >>> model = DistributionalMLERegressor(family).fit([[0], [0], [1], [1]], [1, 3, 4, 8])
    >>> model.predict([[0], [1]]).round(3)
    array([2., 6.])
    """

    _least_log_tail = Family._least_log_tail

    def __init__(
        self,
        distribution: Any,
        links: Mapping[str, str],
        *,
        start: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(distribution, stats.rv_continuous | stats.rv_discrete):
            raise TypeError("Pass the distribution itself, such as scipy.stats.t, not frozen.")
        discrete = isinstance(distribution, stats.rv_discrete)
        super().__init__(
            distribution.logpmf if discrete else distribution.logpdf,
            links,
            cdf=distribution.cdf,
            mean=distribution.mean,
            start=start,
            discrete=discrete,
        )
        shapes = distribution.shapes.replace(",", " ").split() if distribution.shapes else []
        optional = ["loc"] if discrete else ["loc", "scale"]
        if not set(shapes) <= set(links) <= {*shapes, *optional}:
            raise ValueError(
                f"links for {distribution.name} must name {shapes} and may name {optional}, "
                f"got {list(links)}."
            )
        if "loc" not in links:
            low, high = float(distribution.a), float(distribution.b)
            if "scale" in links:  # which can move an end anywhere on its own side of zero
                low, high = 0.0 if low >= 0 else -np.inf, 0.0 if high <= 0 else np.inf
            self.support = (low, high)
        self.distribution, self.name = distribution, distribution.name

    def __repr__(self) -> str:
        return f"ScipyFamily({self.name}, {dict(zip(self.parameters, self.links))})"

    def variance(self, eta: Eta) -> Values:
        return self.distribution.var(**self._named(eta))

    def quantile(self, q: Values, eta: Eta) -> Values:
        return self.distribution.ppf(q, **self._named(eta))

    def _tail(self, y: Array, eta: Eta, upper: bool) -> Values:
        return (self.distribution.sf if upper else self.distribution.cdf)(y, **self._named(eta))
