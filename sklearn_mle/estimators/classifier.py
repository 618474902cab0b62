"""The binomial and ordinal models as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._typing import Array
from ..data.columns import listed
from ..data.inputs import is_lazy, refuse_masked
from ..data.labels import are_increasing_numbers, ordered_categories, positions
from ..distributions import Distribution
from ..families import Binomial, Family, Ordinal
from ..inference import Summary, summary
from ..posterior.probabilities import log_probabilities
from .base import AutoRequest
from .distributional import DistributionalMLERegressor
from .progress import ProgressMixin
from .settings import check_settings

#: The arguments that the regressor does not take as they are.
_TRANSLATED = ("features", "scale_features", "ordered", "link")


class _Shared:
    """An attribute that is the fitted regressor's of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, classifier: "MLEClassifier | None", owner: type) -> Any:
        return self if classifier is None else getattr(classifier._fitted_regressor, self.name)


class MLEClassifier(ProgressMixin, AutoRequest, ClassifierMixin, BaseEstimator):
    """Logistic or probit regression for two classes, or for more that have an order.

    Parameters
    ----------
    features : columns and terms, default="all"
        Columns as ``ColumnTransformer`` takes them, and any of `sklearn_mle.terms`.
    terms : {"linear", "auto"}, default="linear"
        How plain columns enter. "auto" makes a smooth of each number, shrinks each category's
        levels, gives dates their cycles, and adds the pairs of columns that the data support.
    ordered : "auto", bool or list, default="auto"
        The order of three or more classes. "auto" reads it from an ordered category. True does
        too, and otherwise takes the sorted order. A list gives the classes from the lowest. For
        classes with no order, use ``OneVsRestClassifier(MLEClassifier())``.
    link : {"logit", "probit"}, default="logit"
        Two classes also take "cloglog".
    scale_features : columns and terms, optional
        With three or more classes, what the log of the latent scale follows.
    monotonic_cst : dict of column to int, or array-like of shape (n_features,), optional
        1 for a column with which the probability of ``classes_[1]`` may never fall, and -1 for one
        with which it may never rise. With ordered classes, that holds for the probability of
        passing any class. 0 leaves a column free.
    offset, method, alpha, l1_ratio, hidden_layer_sizes, n_networks, fit_intercept, weighting, \
max_iter, tol, random_state, n_jobs
        As for `DistributionalMLERegressor`. By default, plain columns have no penalty.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Sorted, as scikit-learn's scorers expect, whatever the classes' own order.
    estimator_ : DistributionalMLERegressor
        The fitted binomial or ordinal model.
    coef_ : ndarray of shape (1, n_features)
        A positive slope favours ``classes_[1]`` of two classes, or the higher of ordered ones.
    intercept_ : ndarray of shape (1,)
    thresholds_ : ndarray of shape (n_classes - 1,)
        With three or more classes: those that divide ``X @ coef_[0]``, from the lowest.
    coef_names_, terms_, alpha_, log_likelihood_, marginal_log_likelihood_, effective_df_, aic_, \
bic_, adjustments_, converged_, outcome_, n_iter_, n_features_in_, feature_names_in_
        Those of ``estimator_``.

    Examples
    --------
    >>> X, y = [[0], [0], [0], [1], [1], [1], [1]], ["no", "no", "yes", "no", "yes", "yes", "yes"]
    >>> model = MLEClassifier().fit(X, y)
    >>> model.predict_proba([[0], [1]]).round(2)
    array([[0.67, 0.33],
           [0.25, 0.75]])
    >>> model.predict([[1]]).tolist()
    ['yes']
    """

    n_features_in_ = _Shared()
    feature_names_in_ = _Shared()
    coef_names_ = _Shared()
    terms_ = _Shared()
    thresholds_ = _Shared()
    alpha_ = _Shared()
    feature_importances_ = _Shared()
    log_likelihood_ = _Shared()
    marginal_log_likelihood_ = _Shared()
    effective_df_ = _Shared()
    aic_ = _Shared()
    bic_ = _Shared()
    adjustments_ = _Shared()
    converged_ = _Shared()
    outcome_ = _Shared()
    n_iter_ = _Shared()

    _has_stages = True

    def __init__(
        self,
        features: Any = "all",
        *,
        terms: str = "linear",
        ordered: str | bool | Sequence[Any] = "auto",
        link: str = "logit",
        scale_features: Any = None,
        monotonic_cst: Any = None,
        offset: str | int | None = None,
        method: str = "marginal",
        alpha: float | str = 0.0,
        l1_ratio: float = 0.0,
        hidden_layer_sizes: tuple[int, ...] = (),
        n_networks: int = 5,
        fit_intercept: bool = True,
        weighting: str = "auto",
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.terms = terms
        self.ordered = ordered
        self.link = link
        self.scale_features = scale_features
        self.monotonic_cst = monotonic_cst
        self.offset = offset
        self.method = method
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.hidden_layer_sizes = hidden_layer_sizes
        self.n_networks = n_networks
        self.fit_intercept = fit_intercept
        self.weighting = weighting
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._regressor(Binomial()).__sklearn_tags__().input_tags
        takes_more = not (isinstance(self.ordered, str) or self.ordered is False)
        # One direction cannot tell apart three classes that have no true order.
        tags.classifier_tags.multi_class = tags.classifier_tags.poor_score = takes_more
        return tags

    @property
    def _fitted_regressor(self) -> DistributionalMLERegressor:
        if "estimator_" not in vars(self):  # scikit-learn's check would double a row's prediction
            check_is_fitted(self)
        return self.estimator_

    @property
    def coef_(self) -> Array:
        """The slopes, in one row as scikit-learn's linear classifiers have them."""
        return self._fitted_regressor.coef_[None]

    @property
    def intercept_(self) -> Array:
        """The intercept, in an array of one."""
        return np.array([self._fitted_regressor.intercept_])

    def __call__(self, X: Any) -> Array:
        """Return `decision_function`. ``shap.Explainer`` calls a model that has no ``coef_``."""
        return self.decision_function(X)

    def _regressor(self, family: Family) -> DistributionalMLERegressor:
        shared = {n: v for n, v in self.get_params(deep=False).items() if n not in _TRANSLATED}
        first = family.parameters[0]
        scale = {} if self.scale_features is None else {"scale": self.scale_features}
        return DistributionalMLERegressor(
            family, features={first: self.features, **scale}, links={first: self.link}, **shared
        )

    def _order(self, classes: list[Any], categories: list[Any] | None) -> list[Any]:
        """Return the labels of three or more classes from the lowest, with any that y lacks."""
        if not isinstance(self.ordered, str | bool | np.bool_):
            return list(self.ordered)
        if self.ordered and (categories or self.ordered != "auto"):
            return categories or classes
        raise ValueError(
            f"Only binary classification is supported for classes with no order, but y has "
            f"{listed(classes)}. If they have one, give it as ordered=[lowest, ..., highest], or "
            "as ordered=True if it is the sorted one. Otherwise use "
            "sklearn.multiclass.OneVsRestClassifier(MLEClassifier())."
        )

    def _family(self, classes: list[Any], categories: list[Any] | None) -> Family:
        """Return the family that reads these classes."""
        if len(classes) < 2:
            raise ValueError(f"y must have two or more classes, but has only one class: {classes}.")
        if len(classes) > 2:
            order = self._order(classes, categories)
            return Ordinal().with_labels(() if are_increasing_numbers(order) else order)
        if self.scale_features is not None:
            raise ValueError("scale_features needs three or more ordered classes, but y has two.")
        return Binomial().with_labels(() if classes == [0, 1] else classes)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this raises, the estimator is left as it was.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Any labels.
        sample_weight : array-like of shape (n_samples,), optional
            Read according to ``weighting``.

        Returns
        -------
        self
        """
        check_settings(self)
        labels, classes = _read_classes(y)
        if not isinstance(self.ordered, str | bool | np.bool_):
            positions(classes, self.ordered)  # refuses a class that the order leaves out
        family = self._family(classes.tolist(), ordered_categories(y))

        def work(_: Any) -> dict[str, Any]:
            fitted = self._regressor(family).fit(X, labels, sample_weight)
            return {"estimator_": fitted, "classes_": classes}

        self.__dict__.update(self._with_progress(work, X, y, sample_weight))
        return self

    def predict_log_proba(self, X: Any) -> Array:
        """Return the log of `predict_proba`, which stays finite however far out a row is."""
        regressor = self._fitted_regressor
        model, coded = regressor.model_, regressor._checked(X)
        values = positions(self.classes_, model.response.labels)
        with np.errstate(all="ignore"):
            return log_probabilities(model, values, coded, self.n_jobs)

    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability at the fitted coefficients.

        With `Random` terms it is averaged over the effect of the row's group, known or new.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Its columns are in the order of ``classes_``.
        """
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> Array:
        """Return the log odds of ``classes_[1]``; with more classes, each one's log probability."""
        each = self.predict_log_proba(X)
        return each[:, 1] - each[:, 0] if len(self.classes_) == 2 else each

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class."""
        places = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[places]

    def predict_dist(self, X: Any, observed: bool = False) -> Distribution:
        """Return ``estimator_``'s predictive distribution, with the coefficients' uncertainty."""
        return self._fitted_regressor.predict_dist(X, observed)

    def summary(self, X: Any = None, y: ArrayLike | None = None, **options: Any) -> Summary:
        """Return the table of coefficients; the options are those of `sklearn_mle.summary`."""
        return summary(self, X, y, **options)


def _read_classes(y: Any) -> tuple[Array, Array]:
    """Return y as a flat array, and its distinct values."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_lazy(y):
        raise TypeError("MLEClassifier needs its rows in memory. For Dask, use family='binomial'.")
    refuse_masked(y, "y")
    labels = np.asarray(y)
    labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
    try:
        classes = np.unique(labels) if labels.dtype != object else _sorted_objects(labels)
    except TypeError:
        raise ValueError(
            "y has missing values, or mixes text with numbers. Mend those rows."
        ) from None
    if classes.dtype.kind not in "biuU":
        assert_all_finite(classes, input_name="y")
        check_classification_targets(classes)
    return labels, classes


def _sorted_objects(labels: Array) -> Array:
    return np.array(sorted(set(labels.tolist())), object)
