"""Regression on a user's nonlinear function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Tags, check_random_state

from .._typing import Array
from ..curves.fit import CurveFit
from ..curves.posterior import CurvePosterior
from ..curves.predictor import CurvePredictor, read_only
from ..data import inputs
from ..data.response import Response
from ..data.rows import Rows
from ..families import Family
from ..families.links import LINKS
from ..families.observed import OPEN
from ..fitting.problem import Data, Fit
from ..stopping import Stopping
from .base import MLERegressor
from .settings import read_limits, read_response

_MAX_ITER = 300


class CurveMLERegressor(MLERegressor):
    """Fit a function with named parameters, under any family of errors.

    With normal errors of one unknown size this is nonlinear least squares, and its standard errors
    are those of ``scipy.optimize.curve_fit``. Otherwise they come from the observed information.

    Parameters
    ----------
    model : callable
        ``model(X, a, b, ...)``, with X a 2-D array; of a frame, ``X["name"]`` is a column too. It
        returns the family's location parameter for each row, or a dict of several parameters, such
        as a known ``scale`` from a column of X. The rest are fitted as constants. Define it at
        module level if the fit is to be pickled.
    p0 : sequence or dict, optional
        Start values, for all the arguments or some. The others start at the function's own
        defaults; where it has none, a start is searched for, inside the bounds.
    bounds : dict of name to (low, high), optional
        None leaves a side open.
    fixed : dict of name to float, optional
        The values of arguments that are not fitted, or of the family's scale and shape parameters.
    family : str or Family, default="normal"
    optimizer : {"local", "global"}, default="local"
        "global" runs differential evolution inside ``bounds``, which must all be finite, and then
        the local optimizer. It needs no ``p0``.
    censoring, truncation, weighting
        As for `DistributionalMLERegressor`.
    max_iter : int, optional
        The most iterations of each local stage; 300 by default.
    tol : float, optional
        The squared distance to the maximum, in standard errors, that counts as converged.
    random_state : int or RandomState, optional
        Seeds the global optimizer.

    Attributes
    ----------
    params_ : dict
        The function's arguments, fitted or fixed.
    constants_ : dict
        The family's parameters that were fitted as constants, such as ``scale``.
    log_likelihood_, effective_df_, aic_, bic_ : float
    converged_, outcome_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> def decay(X, start, rate):
    ...     return start * np.exp(-rate * X[:, 0])
    >>> curve = CurveMLERegressor(decay, family="poisson").fit([[0], [1], [2]], [80, 40, 20])
    >>> {name: round(value, 3) for name, value in curve.params_.items()}
    {'start': 80.0, 'rate': 0.693}
    """

    _reads_levels = False
    fixed: Mapping[str, float] | None = None  # for models that were stored without it

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        p0: Any = None,
        bounds: Mapping[str, Any] | None = None,
        fixed: Mapping[str, float] | None = None,
        family: str | Family = "normal",
        optimizer: str = "local",
        censoring: Any = None,
        truncation: Any = None,
        weighting: str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.p0 = p0
        self.bounds = bounds
        self.fixed = fixed
        self.family = family
        self.optimizer = optimizer
        self.censoring = censoring
        self.truncation = truncation
        self.weighting = weighting
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.regressor_tags.poor_score = True  # that depends on the user's function
        return tags

    def _response(self) -> Response:
        return read_response(self.family, None, self.censoring, self.truncation)

    def _rows(self, X: Any, y: Any, weight: Any, columns: int | None) -> tuple[Rows, Array | None]:
        if inputs.is_lazy(X):
            raise TypeError(
                "A curve is fitted in memory, so it takes no Dask input. Pass X.compute()."
            )
        rows, names = super()._rows(X, y, weight, columns)
        if rows.sparse:
            raise TypeError("A curve takes dense X, not sparse. Pass X.toarray().")
        rows = rows.undivided()
        rows.sum(lambda block: inputs.check_finite(block.X, names))
        return rows, names

    def _arguments(self) -> dict[str, Any]:
        """Return the function's arguments after X, with their defaults."""
        parameters = list(inspect.signature(self.model).parameters.values())[1:]
        named = {
            each.name: None if each.default is each.empty else each.default
            for each in parameters
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        }
        given: Any = self.bounds if self.p0 is None else self.p0
        for each in parameters:
            if each.kind == each.VAR_POSITIONAL and isinstance(given, Mapping):
                named |= {name: None for name in given if name not in named}
            elif each.kind == each.VAR_POSITIONAL and given is not None:
                named |= {f"{each.name}{i}": None for i in range(np.size(given) - len(named))}
        if not named:
            raise ValueError("model must take parameters after X; if it takes *args, give p0.")
        return named

    def _fixed(self, arguments: list[str], family: Family) -> dict[str, Any]:
        """Return the fields of `CurvePredictor` that hold what is not fitted."""
        parameters = inspect.signature(self.model).parameters.values()
        keywords = [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]
        scale_shape = [name for name in family.parameters[1:] if name not in arguments + keywords]
        given, names = {} if self.fixed is None else self.fixed, arguments + keywords + scale_shape
        is_known = isinstance(given, Mapping) and set(given) <= set(names)
        if not (is_known and all(isinstance(v, Real) and isfinite(v) for v in given.values())):
            raise ValueError(
                f"fixed must be a dict of name to number, with names among {names}. Got {given!r}."
            )
        if set(arguments) <= set(given):
            raise ValueError(f"fixed must leave at least one of {arguments} to be fitted.")
        return {
            "fixed": tuple((i, given[name]) for i, name in enumerate(arguments) if name in given),
            "keywords": tuple((name, given[name]) for name in keywords if name in given),
            "constants": tuple((name, given[name]) for name in scale_shape if name in given),
        }

    def _bounds(self, names: list[str], free: list[str]) -> Array:
        given = {} if self.bounds is None else self.bounds
        if not isinstance(given, Mapping) or not set(given) <= set(names):
            raise ValueError(
                f"bounds must be a dict of name to (low, high), with names among {names}. A "
                f"sequence is refused, since curve_fit reads it the other way round. Got {given!r}."
            )
        limits = [read_limits(given.get(name, OPEN), f"bounds[{name!r}]") for name in free]
        if self.optimizer == "global" and not np.isfinite(limits).all():
            raise ValueError(f"optimizer='global' needs finite bounds for each of {free}.")
        return np.array(limits).T

    def _start(
        self, names: list[str], defaults: dict[str, Any], bounds: Array
    ) -> tuple[Array, Array]:
        """Return the first start, and which of its values are mere placeholders."""
        given = {} if self.p0 is None else self.p0
        for order in (names, list(defaults)):
            if not isinstance(given, Mapping) and np.size(given) == len(order):
                given = dict(zip(order, np.ravel(given)))
        if not isinstance(given, Mapping) or not set(given) <= set(names):
            raise ValueError(f"p0 must give values for {list(defaults)}, got {self.p0!r}.")
        start = []
        for (name, default), low, high in zip(defaults.items(), *bounds):
            value = 1.0 if default is None else default
            if not low < value < high:
                is_closed = high - low < np.inf
                value = (low + high) / 2 if is_closed else np.clip(value, low + 1, high - 1)
            start.append(float(given.get(name, value)))
            if not low <= start[-1] <= high:
                raise ValueError(
                    f"p0 for {name!r} is {start[-1]}, outside its bounds ({low}, {high})."
                )
        unknown = [default is None and name not in given for name, default in defaults.items()]
        return np.array(start), np.array(unknown)

    def _fit(self, data: Data, progress: Callable[[], bool]) -> Fit:
        family, arguments, given = data.response.family, self._arguments(), self.fixed or {}
        fixed = self._fixed(list(arguments), family)
        defaults = {name: value for name, value in arguments.items() if name not in given}
        bounds = self._bounds(list(arguments), list(defaults))
        start, unknown = self._start(list(arguments), defaults, bounds)
        columns = () if data.names is None else tuple(data.names)
        curve = CurvePredictor(
            self.model,
            tuple(defaults),
            family.parameters,
            family.links,
            (),
            bounds,
            columns,
            **fixed,
        )
        outputs = curve.outputs(data.rows.sum(lambda block: read_only(block.X)), start)
        if family.parameters[0] not in outputs or not set(outputs) <= set(family.parameters):
            raise ValueError(
                f"The model returns {list(outputs)}, but must return {family.parameters[0]!r} and "
                f"may return {list(family.parameters[1:])}."
            )
        returned = tuple(name for name in family.parameters if name in outputs)
        curve = replace(curve, returned=returned)
        stopping = Stopping.of(data.training.total, self.tol, self.max_iter or _MAX_ITER, progress)
        fitter = CurveFit(data, curve, start, stopping)
        if self.optimizer == "global":
            seed = check_random_state(self.random_state).randint(2**31)
            fitter.search_globally(np.random.default_rng(seed))
        elif unknown.any():
            fitter.search_start(unknown)
        fit = fitter.run()
        assert isinstance(fit.model, CurvePosterior)
        values = iter(fit.model.mode.tolist())
        params = {name: given[name] if name in given else next(values) for name in arguments}
        omitted = [pair for pair in zip(family.parameters, family.links) if pair[0] not in returned]
        constants = {name: float(LINKS[link].invert(next(values))) for name, link in omitted}
        notes = [f"Fixed, and so not fitted: {dict(given)}."] * bool(given)
        model = replace(fit.model, notes=(*notes, *fit.model.notes))
        attributes = {"params_": params | dict(curve.keywords), "constants_": constants}
        return replace(fit, model=model, attributes=attributes)
