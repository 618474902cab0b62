"""See through pipelines, searches, frozen estimators and target transforms."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ._typing import Array
from .distributions import Distribution, Transformed


class Unwrapped(NamedTuple):
    """The innermost estimator, and what stands between it and the user's data."""

    estimator: Any
    #: The fitted transformers of X and of y, the outermost first.
    steps: list[Any]
    target_steps: list[Any]

    def features(self, X: Any) -> Any:
        """Return X as the estimator sees it."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def targets(self, y: Any) -> Any:
        """Return y as the estimator sees it."""
        for step in self.target_steps:
            y = np.asarray(step.transform(np.asarray(y, dtype=float).reshape(len(y), -1)))
            y = y[:, 0] if y.shape[1:] == (1,) else y
        return y

    def names(self) -> Array | None:
        """Return the names of the estimator's columns, as far as the steps can tell them."""
        names = None
        for step in self.steps:
            names = getattr(step, "feature_names_in_", names)
            try:
                names = step.get_feature_names_out(names)
            except AttributeError:  # the step cannot name its columns, or one of its parts cannot
                names = None
        return getattr(self.estimator, "feature_names_in_", names)


def is_search(estimator: Any) -> bool:
    """Return whether this is a search over another estimator's parameters."""
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def unwrap(estimator: Any) -> Unwrapped:
    """Find the estimator inside any nesting of fitted wrappers."""
    steps, target_steps = [], []
    while True:
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            *before, (_, estimator) = estimator.steps
            steps += [step for _, step in before if step is not None and step != "passthrough"]
        elif isinstance(estimator, TransformedTargetRegressor):
            check_is_fitted(estimator)
            target_steps.append(estimator.transformer_)
            estimator = estimator.regressor_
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
        One of this package's, inside any nesting of ``Pipeline``, searches, ``FrozenEstimator`` and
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
    distribution = inner.estimator.predict_dist(inner.features(X), observed=observed)
    for transformer in reversed(inner.target_steps):
        distribution = Transformed(distribution, transformer)
    return distribution
