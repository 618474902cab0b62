"""Regression of any parameter of any family."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from sklearn.utils import Tags

from .._typing import Array
from ..data.labels import labels_of
from ..data.response import KNOWN, Response
from ..families import FAMILIES, Family, Normal, Ordinal
from ..families.names import read_family, with_own_names
from ..fitting.problem import Data, Fit
from ..inference.thresholds import Thresholds
from ..posterior.coefficients import Posterior
from .fixed import fixed_value, with_fixed
from .ordinal import is_ordinal, ordinal_response
from .parameters import ParameterRegressor
from .settings import read_response
from .specification import ModelSpecification


class HeteroscedasticMLERegressor(ParameterRegressor):
    """Normal regression in which both the mean and log sigma depend on X.

    Parameters
    ----------
    loc_features, scale_features : columns, default="all"
        The columns behind the mean and behind log sigma, as ``ColumnTransformer`` takes them:
        names, positions, a mask, a slice or a callable. ``[]`` is a constant, and
        ``Fixed(value)`` a known one.
    <common>

    Attributes
    ----------
    coef_, scale_coef_ : ndarray of shape (n_features,)
        The slopes of the mean and of log sigma; zero for unused columns. Networks have none, and
        ``terms="auto"`` has no ``coef_``.
    coefs_ : dict
        The coefficients of "loc" and of "scale", which ``coef_names_`` names.
    feature_importances_ : ndarray of shape (n_features,)
    intercept_, scale_intercept_ : float
    alpha_, scale_alpha_ : float
        The penalties that were used.
    log_likelihood_, marginal_log_likelihood_, effective_df_, aic_, bic_ : float
    adjustments_ : tuple of str
        The guards against a wrong model that acted, such as "blended_mean".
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
        monotonic_cst: Any = None,
        method: str = "marginal",
        alpha: float | str = 0.0,
        l1_ratio: float = 0.0,
        scale_alpha: float | str = "auto",
        hidden_layer_sizes: tuple[int, ...] = (),
        n_networks: int = 5,
        fit_intercept: bool = True,
        weighting: str = "auto",
        extrapolation_limit: float | None = 4.0,
        forgetting: float = 0.0,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loc_features = loc_features
        self.scale_features = scale_features
        self.terms = terms
        self.monotonic_cst = monotonic_cst
        self.method = method
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.scale_alpha = scale_alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_networks = n_networks
        self.fit_intercept = fit_intercept
        self.weighting = weighting
        self.extrapolation_limit = extrapolation_limit
        self.forgetting = forgetting
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _response(self) -> Response:
        return with_fixed(Response(Normal()), self._features, self.fit_intercept)

    @property
    def _features(self) -> dict[str, Any]:
        return {"loc": self.loc_features, "scale": self.scale_features}

    @property
    def _location_features(self) -> Any:
        return self.loc_features if fixed_value(self.loc_features) is None else []

    def _specification(self) -> ModelSpecification:
        return self._specify(self._features, features_argument="{}_features")

    def _coefficients(
        self, slopes: dict[str, Array], intercepts: dict[str, float]
    ) -> dict[str, Any]:
        return {"scale_coef_": slopes["scale"], "scale_intercept_": intercepts["scale"]}


class DistributionalMLERegressor(ParameterRegressor):
    """Regression for any family, in which any parameter may depend on X.

    Parameters
    ----------
    family : str or Family, default="normal"
        A key of ``sklearn_mle.families.FAMILIES``, "ordinal", or an instance such as
        ``Tweedie(1.3)``. "auto" chooses among those that suit y, and models the spread as far as
        the data support.
    features : dict of parameter name to columns, optional
        Columns as ``ColumnTransformer`` takes them, or "all". A parameter that is left out gets all
        columns if it is the location, which each family lists first, and is otherwise a constant.
        "loc" names the location in every family.
        With ``family="auto"`` the keys are "loc" and "scale", for the location and the spread, and
        both default to all.
        ``Fixed(value)`` holds a parameter of a named family at a known value.
    links : dict of parameter name to str, optional
        "identity", "log", "softplus", "inverse", "sqrt", "logit", "probit" or "cloglog".
    offset, exposure : str or int, optional
        A column of X that is added to the location's predictor, and is not a feature.
        ``exposure`` is added after a log, so it needs a log link.
    trials, precision, entry : str or int, optional
        A column of X that is not a feature. With ``trials``, a binomial or beta-binomial y and its
        predictions are counts out of that many. A row's dispersion, or variance, is divided by its
        ``precision``. A row would not have been recorded if its y were below its ``entry``.
    censoring : (low, high), "right" or "interval", optional
        A value at or past a limit is censored there; None leaves a side open. With "right", y has
        two columns: the time, and 1 for an event or 0 for none. With "interval", they are inclusive
        bounds: infinite where open, and equal where exact.
    truncation : (low, high), optional
        Values outside these limits were never recorded.
    <common>

    Attributes
    ----------
    family_ : Family
        The family that was fitted.
    family_ranking_ : dict of str to float
        With ``family="auto"``: how far each candidate trails, on the scale of the AIC.
    coef_, intercept_
        Of the location parameter, on the link scale. Networks have none, and ``terms="auto"`` has
        no ``coef_``.
    feature_importances_ : ndarray of shape (n_features,)
    thresholds_ : ndarray of shape (n_levels - 1,)
        Of the ordinal family: those that divide ``X @ coef_``, with no intercept, into the levels.
    coefs_, intercepts_, alphas_ : dict
        The slopes, intercept and penalty of each parameter.
    alpha_, scale_alpha_ : float
        The penalties of the location parameter and of the noise.
    log_likelihood_, marginal_log_likelihood_, effective_df_, aic_, bic_ : float
    adjustments_ : tuple of str
        The guards against a wrong model that acted, such as "blended_mean".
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

    # Models that were stored before these arguments existed have none of their own.
    trials: str | int | None = None
    precision: str | int | None = None
    entry: str | int | None = None

    def __init__(
        self,
        family: str | Family = "normal",
        *,
        features: Mapping[str, Any] | None = None,
        links: Mapping[str, str] | None = None,
        offset: str | int | None = None,
        exposure: str | int | None = None,
        trials: str | int | None = None,
        precision: str | int | None = None,
        entry: str | int | None = None,
        censoring: Any = None,
        truncation: Any = None,
        terms: str = "linear",
        monotonic_cst: Any = None,
        method: str = "marginal",
        alpha: float | str = 0.0,
        l1_ratio: float = 0.0,
        scale_alpha: float | str = "auto",
        hidden_layer_sizes: tuple[int, ...] = (),
        n_networks: int = 5,
        fit_intercept: bool = True,
        weighting: str = "auto",
        extrapolation_limit: float | None = 4.0,
        forgetting: float = 0.0,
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
        self.trials = trials
        self.precision = precision
        self.entry = entry
        self.censoring = censoring
        self.truncation = truncation
        self.terms = terms
        self.monotonic_cst = monotonic_cst
        self.method = method
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.scale_alpha = scale_alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_networks = n_networks
        self.fit_intercept = fit_intercept
        self.weighting = weighting
        self.extrapolation_limit = extrapolation_limit
        self.forgetting = forgetting
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        family = FAMILIES.get(self.family) if isinstance(self.family, str) else self.family
        if isinstance(family, Family | type):
            tags.target_tags.positive_only = family.support[0] >= 0
            # With no scale of its own, a density cannot follow a y that keeps close to its mean.
            tags.regressor_tags.poor_score = family.kind == "continuous" and not family.spread
        return tags

    @property
    def family_(self) -> Family:
        """The family that was fitted, whatever its links."""
        return copy(self._fitted().response.family.plain)

    @property
    def thresholds_(self) -> Array:
        """The ordinal family's thresholds, which take the place of the intercept."""
        model = self._fitted()
        if not (isinstance(model, Posterior) and (thresholds := Thresholds.of(model))):
            raise AttributeError("Only the ordinal family has thresholds_, and not with networks.")
        return thresholds.values

    @property
    def _chooses_family(self) -> bool:
        return isinstance(self.family, str) and self.family == "auto"

    @property
    def _features(self) -> Mapping[str, Any]:
        return self.features if isinstance(self.features, Mapping) else {}

    def _response(self) -> Response:
        family, features = self.family, self._features
        if is_ordinal(family):
            return ordinal_response(vars(self), features)
        if self._chooses_family:
            if any(fixed_value(given) is not None for given in features.values()):
                raise ValueError(
                    "A parameter's value means something different in each family, so "
                    "family='auto' takes no Fixed. Name a family."
                )
            if self.links or self.offset is not None:
                raise ValueError(
                    "links and offset mean something different in each family, so family='auto' "
                    "takes neither. Name a family, or use exposure."
                )
            # Until one is chosen, the rows are read as those of a family that allows any y.
            family = "normal" if self.trials is None else "beta_binomial"
        known = {name: getattr(self, name) for name in KNOWN}
        response = read_response(family, self.links, self.censoring, self.truncation, **known)
        return with_fixed(response, with_own_names(features, response.family), self.fit_intercept)

    def _read(self, X: Any, y: Any, weight: Any, response: Response, *rest: Any) -> Data:  # type: ignore[override]
        # Of the families that "auto" chooses among, only the ordinal one reads labels.
        if self._chooses_family and not response.labels and labels_of(y):
            response = ordinal_response(vars(self) | {"family": Ordinal()}, {})
        return super()._read(X, y, weight, response, *rest)

    @property
    def _location_features(self) -> Any:
        location = "loc" if self._chooses_family else read_family(self.family).parameters[0]
        given = self._features.get(location, self._features.get("loc", "all"))
        return given if fixed_value(given) is None else []

    def _specification(self) -> ModelSpecification:
        return self._specify(self.features, offset=self.offset, exposure=self.exposure)

    def _fit(self, data: Data, progress: Callable[[], bool]) -> Fit:
        if not self._chooses_family:
            return super()._fit(data, progress)
        return self._described(data, self._specification().fit_best_family(data, progress))

    def _check_streams(self) -> bool:
        if self._chooses_family:
            raise AttributeError("family='auto' has no partial_fit. Name the family.")
        if is_ordinal(self.family):
            raise AttributeError("The ordinal family has no partial_fit, since y sets its levels.")
        return super()._check_streams()

    def _coefficients(
        self, slopes: dict[str, Array], intercepts: dict[str, float]
    ) -> dict[str, Any]:
        return {"intercepts_": intercepts}
