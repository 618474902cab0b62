"""See through pipelines, searches, selectors, stacks, frozen estimators and target transforms."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._typing import Array
from .data.frames import is_frame
from .data.inputs import read_floats
from .data.labels import positions
from .distributions import Distribution, Transformed
from .distributions.base import central_levels
from .posterior.model import Model


def _transform(step: Any, X: Any) -> Any:
    # From scikit-learn 1.10, RFE keeps a frame for its estimator, though its transform does not.
    named = isinstance(step, RFE) and hasattr(step.estimator_, "feature_names_in_")
    if named and is_frame(X):
        return nw.from_native(X).select(step.get_feature_names_out().tolist()).to_native()
    return step.transform(X)


class Unwrapped(NamedTuple):
    """The innermost estimator, and what stands between it and the user's data."""

    estimator: Any
    #: The fitted transformers of X and of y, the outermost first.
    steps: list[Any]
    target_steps: list[Any]

    def features(self, X: Any) -> Any:
        """Return X as the estimator sees it."""
        for step in self.steps:
            X = _transform(step, X)
        return X

    def numbers(self, y: Any) -> Any:
        """Return y as its predictive distribution has it, with any label as its position."""
        model = getattr(self.estimator, "model_", None)
        return positions(y, model.response.labels) if isinstance(model, Model) else y

    def targets(self, y: Any) -> Any:
        """Return y as the estimator sees it."""
        for step in self.target_steps:
            # A float32 y was transformed in float32, and must be rounded in the same way.
            y = np.asarray(step.transform(read_floats(y, "y").reshape(len(y), -1)))
            y = y[:, 0] if y.shape[1:] == (1,) else y
        return y

    def in_user_units(self, distribution: Distribution) -> Distribution:
        """Return the distribution of the user's y, given that of the estimator's."""
        for transformer in reversed(self.target_steps):
            distribution = Transformed(distribution, transformer)
        return distribution

    def names(self) -> Array | None:
        """Return the names of the estimator's columns, as far as the steps can tell them."""
        names = None
        for step in self.steps:
            names = getattr(step, "feature_names_in_", names)
            try:
                names = step.get_feature_names_out(names)
            except (AttributeError, ValueError):  # the step has no names, or they would repeat
                names = None
        return getattr(self.estimator, "feature_names_in_", names)


def is_search(estimator: Any) -> bool:
    """Return whether this is a search over another estimator's parameters."""
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def _acts_on_new_rows(step: Any) -> bool:
    """Return whether a pipeline's step acts on new rows. A sampler acts only during ``fit``."""
    return step not in (None, "passthrough") and not hasattr(step, "fit_resample")


def unwrap(estimator: Any) -> Unwrapped:
    """Find the estimator inside any nesting of fitted wrappers."""
    if isinstance(estimator, Unwrapped):
        return estimator
    steps, target_steps = [], []
    while True:
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            *before, (_, estimator) = estimator.steps
            steps += [step for _, step in before if _acts_on_new_rows(step)]
        elif isinstance(estimator, RFE | StackingRegressor):
            check_is_fitted(estimator)
            steps.append(estimator)
            selects = isinstance(estimator, RFE)
            estimator = estimator.estimator_ if selects else estimator.final_estimator_
        elif isinstance(estimator, TransformedTargetRegressor):
            check_is_fitted(estimator)
            target_steps.append(estimator.transformer_)
            estimator = estimator.regressor_
        elif hasattr(type(estimator), "_fitted_regressor"):  # MLEClassifier
            estimator = estimator._fitted_regressor
        elif is_search(estimator):
            check_is_fitted(estimator)
            if not estimator.refit:
                raise ValueError("This search kept no model. Run it with refit=True.")
            estimator = estimator.best_estimator_
        else:
            return Unwrapped(estimator, steps, target_steps)


def predict_dist(estimator: Any, X: Any, observed: bool = False) -> Distribution:
    """Return the predictive distribution of a model, however it is wrapped.

    Parameters
    ----------
    estimator : fitted estimator
        One of this package's, inside any nesting of ``Pipeline``, searches, ``FrozenEstimator``,
        ``RFE``, ``RFECV``, ``StackingRegressor`` (as its final estimator) and
        ``TransformedTargetRegressor``. A transformed target comes back in the user's units.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    observed : bool, default=False
        Describe what would be recorded, after censoring and truncation.

    Returns
    -------
    sklearn_mle.distributions.Distribution

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> pipeline = make_pipeline(StandardScaler(), GaussianMLERegressor()).fit(X, y)
    >>> predict_dist(pipeline, [[1000]]).interval(0.9).round()
    array([[444., 821.]])
    """
    inner = unwrap(estimator)
    if not hasattr(inner.estimator, "predict_dist"):
        raise TypeError(
            f"{type(inner.estimator).__name__} has no predictive distribution. Use an estimator "
            "from sklearn_mle, or compare_models, which gives one to any regressor."
        )
    return inner.in_user_units(inner.estimator.predict_dist(inner.features(X), observed=observed))


def predict_quantile(estimator: Any, X: Any, q: ArrayLike) -> Array:
    """Return quantiles of a model's predictive distribution, however it is wrapped.

    Parameters
    ----------
    estimator, X
        As for `predict_dist`.
    q : float or list of float
        Levels between 0 and 1.

    Returns
    -------
    ndarray of shape (n_samples,) for one level, or (n_samples, len(q))

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> model = GaussianMLERegressor().fit(*datasets.load_engel(return_X_y=True))
    >>> predict_quantile(model, [[1000]], [0.05, 0.5]).round()
    array([[444., 633.]])
    """
    inner = unwrap(estimator)
    if inner.target_steps or not hasattr(inner.estimator, "predict_dist"):
        return predict_dist(estimator, X).ppf(q)
    return inner.estimator.predict_quantile(inner.features(X), q)  # which is lazy on Dask


def predict_interval(estimator: Any, X: Any, coverage: float = 0.9) -> Array:
    """Return a model's central prediction intervals, however it is wrapped.

    Parameters
    ----------
    estimator, X
        As for `predict_dist`.
    coverage : float, default=0.9
        The share of new values that an interval holds; at least that share, for counts.

    Returns
    -------
    ndarray of shape (n_samples, 2)

    Examples
    --------
    >>> from sklearn_mle import GaussianMLERegressor, datasets
    >>> model = GaussianMLERegressor().fit(*datasets.load_engel(return_X_y=True))
    >>> predict_interval(model, [[1000]]).round()
    array([[444., 821.]])
    """
    return predict_quantile(estimator, X, central_levels(coverage))
