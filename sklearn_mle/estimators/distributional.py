"""Regression of any parameter of any family."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._typing import Array
from ..data.inputs import linear_values
from ..families import FAMILIES, Family, Normal
from ..families.links import LINKS
from ..fitting.formulas import fit_terms
from ..fitting.linear import fit_linear
from ..fitting.problem import Data, Fit, Problem
from ..networks.fit import fit_network
from ..posterior.coefficients import Posterior
from ..posterior.model import Response
from ..terms.columns import Offset
from ..terms.formula import FittedTerm
from .base import MLERegressor
from .selection import Selection, select
from .settings import by_parameter, read_response

_COMMON = """terms : {"linear", "auto"}, default="linear"
        How plain columns enter. "auto" makes a smooth of each number, shrinks each category's
        levels, gives dates their cycles, and adds the pairs of columns that the data support.
    method : {"marginal", "ml"}, default="marginal"
        "ml" is the textbook estimate. "marginal" integrates out the first parameter's coefficients
        (REML) and shrinks the other parameters' slopes as far as the data support, so that
        intervals cover on small data too. It also guards against a wrong mean, long-tailed
        columns and overdispersed counts. Networks ignore it.
    alpha : float or "auto", default=0.0
        The ridge penalty on the first parameter's slopes, which are free of units.
    scale_alpha : float or "auto", default="auto"
        The same for the other parameters. "auto" is chosen by the marginal likelihood, and means
        no penalty under ``method="ml"``.
    hidden_layer_sizes : tuple of int, default=()
        Linear if empty. Otherwise the parameters are the outputs of a neural network.
    n_networks : int, default=5
        The number of networks, which are averaged as a mixture.
    fit_intercept : bool, default=True
        Affects the first parameter only.
    weighting : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts repeated rows, or only says how much each row matters.
        "auto" reads whole numbers as counts, and withholds standard errors if any is above 1.
    extrapolation_limit : float or None, default=4.0
        Predictive distributions keep positive parameters after the first within this factor of
        their range on the training rows. None lifts that, and the clipping of long-tailed columns.
    max_iter : int, optional
        The most iterations: by default 200 for a linear model, and sized to the data for networks.
    tol : float, optional
        A linear fit stops when its squared distance to the maximum, in standard errors, is below
        this. By default 1e-9, and more past 100 rows.
    random_state : int or RandomState, optional
        Seeds the networks. Linear fits are deterministic.
    n_jobs : int, optional
        Threads. By default, the BLAS thread limit in force."""


def _lines(model: Any, count: int) -> list[tuple[float, Array]]:
    """Return each parameter's fitted intercept, and its slope in each of X's columns."""
    predictor, lines = model.predictor, []
    for term, part in zip(
        predictor.terms[: len(model.response.family.parameters)], predictor.parts
    ):
        raw, slopes = term.in_user_units(model.mode[part]), np.zeros(count)
        slopes[term.columns] = raw[1:]
        lines.append((raw[0], slopes))
    return lines


class _ParameterRegressor(MLERegressor):
    """The fit that both public forms share. They differ in how they name the columns."""

    terms: str = "linear"
    method: str
    alpha: float | str
    scale_alpha: float | str
    hidden_layer_sizes: tuple[int, ...]
    n_networks: int
    fit_intercept: bool
    extrapolation_limit: float | None
    max_iter: int | None
    tol: float | None
    random_state: Any
    coef_: Array
    intercept_: float

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("<common>", _COMMON)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.terms == "auto" or np.size(self.hidden_layer_sizes) > 0
        tags.input_tags.sparse = self.terms != "auto"
        return tags

    @property
    def terms_(self) -> list[FittedTerm]:
        """The fitted terms, if the model has any, or X had categories or dates."""
        formula = self._fitted().formula
        return [FittedTerm(*term) for term in (formula.terms if formula else ())]

    def _columns(self, data: Data) -> tuple[list[Selection], tuple[Offset, ...]]:
        raise NotImplementedError

    def _coefficients(
        self, slopes: dict[str, Array], intercepts: dict[str, float]
    ) -> dict[str, Any]:
        raise NotImplementedError

    def _mean(self, X: Any) -> Array:
        # One product with the whole of X is quickest, but only blocks can be shifted or fenced.
        model = self._fitted()
        if not isinstance(model, Posterior) or model.formula is not None:
            return super()._mean(X)
        family, predictor = model.response.family, model.predictor
        needed = predictor.terms[: 1 if family.mean_is_first else len(family.parameters)]
        if any(term.origin.any() or term.fences is not None for term in needed):
            return super()._mean(X)
        table = self._table(X)
        first = linear_values(table, self.coef_, self.intercept_, self._n_jobs)
        for offset in predictor.terms[len(family.parameters) :]:
            first += offset.values(table.values)
        with np.errstate(all="ignore"):
            if family.mean_is_first:
                return LINKS[family.links[0]].invert(first)
            others = [
                linear_values(table, slopes, intercept, self._n_jobs) if slopes.any() else intercept
                for intercept, slopes in _lines(model, self.n_features_in_)[1:]
            ]
            return family.prediction([first, *others])

    def _fit(self, data: Data, progress: Callable[[], bool]) -> Fit:
        selections, offsets = self._columns(data)
        columns, terms = map(list, zip(*selections))
        problem = Problem(
            data=data,
            columns=columns,
            offsets=offsets,
            fit_intercept=bool(self.fit_intercept),
            method=self.method,
            strengths=[self.alpha] + [self.scale_alpha] * (len(columns) - 1),
            extrapolation_limit=self.extrapolation_limit,
            max_iter=self.max_iter,
            tol=self.tol,
            progress=progress,
        )
        automatic, method = self.terms == "auto", fit_linear
        if hidden := tuple(np.atleast_1d(self.hidden_layer_sizes).tolist()):
            method = partial(
                fit_network,
                hidden=hidden,
                n_networks=self.n_networks,
                random_state=self.random_state,
            )
        fit = fit_terms(problem, terms, automatic, method, networks=bool(hidden))
        if hidden:
            return fit
        assert isinstance(fit.model, Posterior)
        formula, names = fit.model.formula, data.response.family.parameters
        lines = dict(
            zip(
                names,
                _lines(fit.model, data.rows.n_columns if formula is None else len(formula.names)),
            )
        )
        slopes = {name: line[1] for name, line in lines.items()}
        intercepts = {name: float(line[0]) for name, line in lines.items()}
        intercepts[names[0]] *= bool(self.fit_intercept)
        alpha, scale_alpha = [*fit.attributes["alphas_"].values(), 0.0][:2]
        first = {"coef_": slopes[names[0]], "intercept_": intercepts[names[0]]}
        strengths = fit.attributes | {"alpha_": alpha, "scale_alpha_": scale_alpha}
        return replace(fit, attributes=first | strengths | self._coefficients(slopes, intercepts))


class HeteroscedasticMLERegressor(_ParameterRegressor):
    """Normal regression in which both the mean and log sigma depend on X.

    Parameters
    ----------
    loc_features, scale_features : columns, default="all"
        The columns behind the mean and behind log sigma, as ``ColumnTransformer`` takes them:
        names, positions, a mask, a slice or a callable. ``[]`` is a constant.
    <common>

    Attributes
    ----------
    coef_, scale_coef_ : ndarray of shape (n_features,)
        The slopes of the mean and of log sigma; zero for unused columns. Networks have none.
    intercept_, scale_intercept_ : float
    alpha_, scale_alpha_ : float
        The strengths of the penalties that were used.
    log_likelihood_, effective_df_, aic_, bic_ : float
    loss_curve_, n_networks_
        Of networks: the held-out loss in training, and their number, 0 if a linear model won.
    converged_, outcome_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn_mle.datasets import load_engel
    >>> X, y = load_engel(return_X_y=True)
    >>> model = HeteroscedasticMLERegressor().fit(X, y)
    >>> low, high = model.predict_interval([[500], [2000]]).T
    >>> bool((high - low)[1] > 4 * (high - low)[0])  # the rich vary more
    True
    """

    def __init__(
        self,
        *,
        loc_features: Any = "all",
        scale_features: Any = "all",
        terms: str = "linear",
        method: str = "marginal",
        alpha: float | str = 0.0,
        scale_alpha: float | str = "auto",
        hidden_layer_sizes: tuple[int, ...] = (),
        n_networks: int = 5,
        fit_intercept: bool = True,
        weighting: str = "auto",
        extrapolation_limit: float | None = 4.0,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loc_features = loc_features
        self.scale_features = scale_features
        self.terms = terms
        self.method = method
        self.alpha = alpha
        self.scale_alpha = scale_alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_networks = n_networks
        self.fit_intercept = fit_intercept
        self.weighting = weighting
        self.extrapolation_limit = extrapolation_limit
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _response(self) -> Response:
        return Response(Normal())

    def _columns(self, data: Data) -> tuple[list[Selection], tuple[Offset, ...]]:
        return select(data, {a: getattr(self, a) for a in ("loc_features", "scale_features")}), ()

    def _coefficients(
        self, slopes: dict[str, Array], intercepts: dict[str, float]
    ) -> dict[str, Any]:
        return {"scale_coef_": slopes["scale"], "scale_intercept_": intercepts["scale"]}


class DistributionalMLERegressor(_ParameterRegressor):
    """Regression for any family, in which any parameter may depend on X.

    Parameters
    ----------
    family : str or Family, default="normal"
        A key of ``sklearn_mle.families.FAMILIES``, or an instance such as ``Tweedie(1.3)``.
    features : dict of parameter name to columns, optional
        Columns as ``ColumnTransformer`` takes them, or "all". A parameter that is left out gets all
        columns if it is the first, and is otherwise a constant.
    links : dict of parameter name to str, optional
        "identity", "log", "softplus", "inverse", "sqrt", "logit", "probit" or "cloglog".
    offset, exposure : str or int, optional
        A column of X that is added to the first parameter's predictor, and is not a feature.
        ``exposure`` is added after a log, so it needs a log link.
    censoring : (low, high) or "interval", optional
        A value at or past a limit is censored there; None leaves a side open. With "interval", y
        has two columns of inclusive bounds: infinite where open, and equal where exact.
    truncation : (low, high), optional
        Values outside these limits were never recorded.
    <common>

    Attributes
    ----------
    coef_, intercept_
        Of the first parameter, on the link scale. Networks have none.
    coefs_, intercepts_, alphas_ : dict
        The slopes, intercept and penalty strength of each parameter.
    alpha_, scale_alpha_ : float
        The penalty strengths of the first and second parameters.
    log_likelihood_, effective_df_, aic_, bic_ : float
    loss_curve_, n_networks_
        Of networks: the held-out loss in training, and their number, 0 if a linear model won.
    converged_, outcome_, n_iter_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = [[0, 10], [0, 30], [1, 10], [1, 20]]  # a group, and years of exposure
    >>> model = DistributionalMLERegressor("poisson", exposure=1).fit(X, [1, 3, 4, 5])
    >>> model.predict([[0, 1], [1, 1]]).round(3)
    array([0.1, 0.3])
    """

    def __init__(
        self,
        family: str | Family = "normal",
        *,
        features: Mapping[str, Any] | None = None,
        links: Mapping[str, str] | None = None,
        offset: str | int | None = None,
        exposure: str | int | None = None,
        censoring: Any = None,
        truncation: Any = None,
        terms: str = "linear",
        method: str = "marginal",
        alpha: float | str = 0.0,
        scale_alpha: float | str = "auto",
        hidden_layer_sizes: tuple[int, ...] = (),
        n_networks: int = 5,
        fit_intercept: bool = True,
        weighting: str = "auto",
        extrapolation_limit: float | None = 4.0,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.family = family
        self.features = features
        self.links = links
        self.offset = offset
        self.exposure = exposure
        self.censoring = censoring
        self.truncation = truncation
        self.terms = terms
        self.method = method
        self.alpha = alpha
        self.scale_alpha = scale_alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_networks = n_networks
        self.fit_intercept = fit_intercept
        self.weighting = weighting
        self.extrapolation_limit = extrapolation_limit
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        family = FAMILIES.get(self.family) if isinstance(self.family, str) else self.family
        tags.target_tags.positive_only = (
            isinstance(family, Family | type) and family.support[0] >= 0
        )
        return tags

    def _response(self) -> Response:
        return read_response(self.family, self.links, self.censoring, self.truncation)

    def _columns(self, data: Data) -> tuple[list[Selection], tuple[Offset, ...]]:
        family, offsets = data.response.family, []
        for argument in ("offset", "exposure"):
            if (given := getattr(self, argument)) is not None:
                if not isinstance(given, str | int | np.integer):
                    raise ValueError(f"{argument} must be the name or position of one column of X.")
                offsets.append(
                    Offset(int(data.columns([given], argument)[0]), argument == "exposure")
                )
        if self.exposure is not None and family.links[0] != "log":
            raise ValueError(
                f"exposure needs a log link, but {family.parameters[0]!r} has the "
                f"{family.links[0]} link. Use offset instead."
            )
        features = {family.parameters[0]: "all", **by_parameter(self.features, family, "features")}
        selections = select(
            data, {f"features[{n!r}]": features.get(n, []) for n in family.parameters}
        )
        for offset in offsets:
            selections = [(used[used != offset.column], terms) for used, terms in selections]
        return selections, tuple(offsets)

    def _coefficients(
        self, slopes: dict[str, Array], intercepts: dict[str, float]
    ) -> dict[str, Any]:
        return {"coefs_": slopes, "intercepts_": intercepts}
