"""The arguments and attributes that the heteroscedastic and distributional estimators share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._typing import Array
from ..additive.in_time import in_time
from ..data.inputs import has_no_columns, linear_values
from ..families.links import LINKS
from ..fitting.method import METHODS, Guard
from ..fitting.problem import Data, Fit
from ..guards.recalibration import left_out_calibration, with_calibration
from ..meter import stage
from ..networks.model import LinearFallback
from ..posterior.coefficients import Posterior
from ..posterior.model import Model
from ..posterior.rounding import rounded
from ..selection.sample import some
from ..terms.columns import Offset
from ..terms.expander import FittedTerm
from .fixed import as_known
from .selection import Selection
from .specification import ModelSpecification
from .streaming import StreamingRegressor

#: About this share of the time that is left after a fit goes to looking for processes in time.
_IN_TIME_SHARE = 0.5

_COMMON = """terms : {"linear", "auto"}, default="linear"
        How plain columns enter. "auto" makes a smooth of each number, shrinks each category's
        levels, gives dates their cycles, and adds the pairs of columns that the data support.
    monotonic_cst : dict of column to int, or array-like of shape (n_features,), optional
        1 for a column with which ``predict`` may never fall, and -1 for one with which it may never
        rise. That holds for every row, beyond the training range too. 0 leaves a column free.
    method : {"marginal", "reml", "ml"}, default="marginal"
        "ml" is the textbook estimate. "reml" integrates out the location's coefficients, as
        R's ``gls`` and ``gam`` do. "marginal" also shrinks the other parameters' slopes as far as
        the data support, so that intervals cover on small data too, and guards against a wrong
        mean, long-tailed columns and overdispersed counts. Networks take only the default.
    alpha : float or "auto", default=0.0
        The penalty on the location parameter's slopes, which are free of units.
    l1_ratio : float, default=0.0
        The share of ``alpha`` that is a lasso penalty; the rest is a ridge. A category's levels
        enter or leave together. With ``alpha="auto"``, ``path_`` has the alphas that were tried.
    scale_alpha : float or "auto", default="auto"
        The ridge penalty for the other parameters. "auto" is chosen by the marginal likelihood, and
        means no penalty under "reml" and "ml".
    hidden_layer_sizes : tuple of int, default=()
        Linear if empty. Otherwise the parameters are the outputs of a neural network.
    n_networks : int, default=5
        The number of networks, which are averaged as a mixture.
    fit_intercept : bool, default=True
        Affects the location parameter only.
    weighting : {"auto", "frequency", "relative"}, default="auto"
        Whether ``sample_weight`` counts repeated rows, or only says how much each row matters.
        "auto" reads them as counts only if they are whole and include both 0 and 1. It withholds
        standard errors if they are whole and any is above 1. For Poisson and binomial fits, it
        reads a weight as an exposure or a number of trials.
    extrapolation_limit : float or None, default=4.0
        Predictive distributions keep positive scale and shape parameters within this factor of
        their range on the training rows. None lifts that, and the clipping of long-tailed columns.
    forgetting : float, default=0.0
        In ``partial_fit``, the share of their weight that the earlier rows lose with each new row.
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
    n_parameters = len(model.response.family.parameters)
    for term, part in zip(predictor.terms[:n_parameters], predictor.parts):
        raw, slopes = term.in_user_units(model.mode[part]), np.zeros(count)
        slopes[term.columns] = raw[1:]
        lines.append((raw[0], slopes))
    return lines


def _recalibrated(model: Model, data: Data) -> Model:
    """Recalibrate a linear model. Networks have done so on the rows that they held out."""
    linear = model.alone() if isinstance(model, LinearFallback) else model
    if not isinstance(linear, Posterior):
        return model
    return with_calibration(model, left_out_calibration(linear, some(data.rows)))


class ParameterRegressor(StreamingRegressor):
    """The base of both public forms, which differ in how they name the columns."""

    # Models that were stored before these arguments existed have none of their own.
    terms: str = "linear"
    l1_ratio = 0.0
    monotonic_cst: Any = None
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
    intercept_: float

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("<common>", _COMMON)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.terms == "auto" or bool(self._hidden)
        tags.input_tags.sparse = self.terms != "auto"
        return tags

    @cached_property
    def coef_(self) -> Array:
        """The location's slopes. A fit that has any sets this attribute."""
        self._fitted()
        raise AttributeError(
            "Networks and terms='auto' have no coef_, since a column has no single slope. Read "
            "feature_importances_, or use contributions or marginal_effects."
        )

    @property
    def terms_(self) -> list[FittedTerm]:
        """The fitted terms, if the model has any, or X had categories or dates."""
        expander = self._fitted().expander
        return expander.fitted_terms if expander else []

    @property
    def adjustments_(self) -> tuple[str, ...]:
        """The names of the guards against a wrong model that acted on this fit."""
        return self._fitted().adjustments

    @property
    def marginal_log_likelihood_(self) -> float:
        """The criterion of ``method`` at its maximum, with its constants."""
        if not isinstance(model := self._fitted(), Posterior):
            raise AttributeError("Networks have no marginal_log_likelihood_.")
        return float(model.marginal_log_likelihood)

    @property
    def _location_features(self) -> Any:
        """What the user chose as the location parameter's columns."""
        raise NotImplementedError

    def _is_blank(self, X: Any) -> bool:
        if not has_no_columns(X):
            return X is None
        # As scikit-learn requires, an empty array is a mistake unless no features were asked for.
        if type(X) is np.ndarray and np.size(self._location_features):
            raise ValueError(
                f"Found array with 0 feature(s) (shape={X.shape}) while a minimum of 1 is "
                "required. To fit one distribution, pass X=None, or give the first parameter [] as "
                "its features."
            )
        return True

    def _specification(self) -> ModelSpecification:
        raise NotImplementedError

    def _specify(self, features: Mapping[str, Any] | None, **others: Any) -> ModelSpecification:
        """Return the model that the shared arguments and a subclass's own ask for."""
        return ModelSpecification(
            features=features,
            method=METHODS[self.method],
            automatic_terms=self.terms == "auto",
            alpha=self.alpha,
            l1_ratio=self.l1_ratio,
            scale_alpha=self.scale_alpha,
            hidden_layer_sizes=self._hidden,
            n_networks=self.n_networks,
            fit_intercept=bool(self.fit_intercept),
            extrapolation_limit=self.extrapolation_limit,
            forgetting=self.forgetting,
            max_iter=self.max_iter,
            tol=self.tol,
            random_state=self.random_state,
            monotonic_cst=self.monotonic_cst,
            **others,
        )

    def _columns(self, data: Data) -> tuple[list[Selection], tuple[Offset, ...]]:
        return self._specification().columns(data)

    def _coefficients(
        self, slopes: dict[str, Array], intercepts: dict[str, float]
    ) -> dict[str, Any]:
        raise NotImplementedError

    def _mean(self, X: Any) -> Array:
        # One product with the whole of X is quickest, but only blocks can be shifted or winsorised.
        model = self._fitted()
        plain = model.expander is None and self.n_features_in_ and not model.response.varies
        if not (plain and isinstance(model, Posterior)):
            return super()._mean(X)
        family, predictor = model.response.family, model.predictor
        needed = predictor.terms[: 1 if family.mean_is_first else len(family.parameters)]
        if any(term.origin.any() or term.winsor_limits is not None for term in needed):
            return super()._mean(X)
        table = self._table(X)
        location = linear_values(table, self.coef_, self.intercept_, self._n_jobs)
        for offset in predictor.terms[len(family.parameters) :]:
            location += offset.values(table.values)
        with np.errstate(all="ignore"):
            if family.mean_is_first:
                return LINKS[family.links[0]].invert(location)
            others = [
                linear_values(table, slopes, intercept, self._n_jobs) if slopes.any() else intercept
                for intercept, slopes in _lines(model, self.n_features_in_)[1:]
            ]
            return family.prediction([location, *others])

    def _fit(self, data: Data, progress: Callable[[], bool]) -> Fit:
        return self._described(data, self._specification().fit(data, progress))

    @property
    def _chooses_family(self) -> bool:
        return False

    @property
    def _has_stages(self) -> bool:
        return (self.terms == "auto" or self._chooses_family) and not self._hidden

    def _check_streams(self) -> bool:
        if self.terms == "auto" or self._hidden or self.l1_ratio:
            raise AttributeError("terms='auto', networks and the lasso have no partial_fit.")
        if self.monotonic_cst is not None:
            raise AttributeError("A model with monotonic_cst has no partial_fit.")
        return True

    def _update(self, data: Data, progress: Callable[[], bool]) -> Fit:
        return self._described(data, self._specification().update(self.model_, data, progress))

    @property
    def _hidden(self) -> tuple[int, ...]:
        return tuple(np.atleast_1d(self.hidden_layer_sizes).tolist())

    def _described(self, data: Data, fit: Fit) -> Fit:
        """Finish a fit's model, and add its coefficients to its attributes."""
        if self.terms == "auto" or self._hidden:
            with stage(_IN_TIME_SHARE):
                fit = in_time(fit, any_family=self._chooses_family)
        fit = replace(fit, model=as_known(fit.model))
        if self.terms == "auto" and isinstance(fit.model, Posterior):
            fit = replace(fit, model=replace(fit.model, covariance=rounded(fit.model.covariance)))
        if self.terms == "auto" and Guard.RECALIBRATION in METHODS[self.method].guards:
            fit = replace(fit, model=_recalibrated(fit.model, data))
        if self._hidden:
            return fit
        assert isinstance(fit.model, Posterior)
        expander, family = fit.model.expander, fit.model.response.family
        names = family.parameters
        count = data.n_features if expander is None else len(expander.names)
        lines = dict(zip(names, _lines(fit.model, count)))
        slopes = {name: line[1] for name, line in lines.items()}
        intercepts = {name: float(line[0]) for name, line in lines.items()}
        intercepts[names[0]] *= bool(self.fit_intercept)
        alpha, *others = fit.attributes["alphas_"].values()
        scale_alpha = others[family.noise - 1] if others else 0.0
        attributes: dict[str, Any] = {"intercept_": intercepts[names[0]], "coefs_": slopes}
        if self.terms != "auto":  # other tools would take spline weights for the columns' slopes
            attributes["coef_"] = slopes[names[0]]
        attributes |= fit.attributes | {"alpha_": alpha, "scale_alpha_": scale_alpha}
        return replace(fit, attributes=attributes | self._coefficients(slopes, intercepts))
