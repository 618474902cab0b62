"""Cross-validate several models on the same folds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.parallel import Parallel, delayed

from ..data.sample import Sample, read_sample
from ..distributions.base import check_level
from .differences import Pooling
from .folds import Split, look_forward, outer_splits
from .result import Comparison
from .scores import FoldScores, score_fold
from .table import tabulate


def _is_regressor(model: Any) -> bool:
    # A stack with the default final estimator has no predict until it is fitted.
    tagged = isinstance(model, BaseEstimator) and is_regressor(model)
    return tagged or (hasattr(model, "fit") and hasattr(model, "predict"))


def _score_named(name: Any, *arguments: Any) -> FoldScores:
    try:
        return score_fold(*arguments)
    except Exception as error:
        error.add_note(f"This was raised by the model {name!r}.")
        raise


def _held_out_variance(sample: Sample, splits: list[Split]) -> float:
    """Return the denominator of R², or NaN if there is none."""
    rows = np.concatenate([test for _, test in splits])
    if sample.y.ndim > 1 or np.ptp(sample.y[rows]) == 0:
        return np.nan
    return float(np.cov(sample.y[rows], aweights=sample.weights[rows], ddof=0))


def compare_models(
    models: Mapping[Any, Any],
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = 5,
    baseline: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    coverage: float = 0.9,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Comparison:
    """Cross-validate regressors on the same folds, and test each against a baseline.

    A model that predicts only a mean gets a predictive distribution of one width, from its
    out-of-fold residuals within each training part. That takes five more fits per fold.

    Parameters
    ----------
    models : dict of name to estimator
        Any regressors, pipelines or searches. They are cloned, and left as they are.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), or (n_samples, 2) for ``censoring="interval"``
    cv : int, splitter or iterable of (train, test), default=5
        A number gives shuffled folds, which keep each of ``groups`` whole.
    baseline : name, optional
        By default, the first model.
    groups : array-like of shape (n_samples,), optional
        For ``cv``, and for searches and boosted models whose own ``cv`` takes groups.
    sample_weight : array-like of shape (n_samples,), optional
        Weights the fits and the scores. With metadata routing on, it goes where it is requested.
    coverage : float, default=0.9
        Of the prediction intervals.
    confidence : float, default=0.95
        Of the intervals on the differences.
    n_jobs : int, optional
        How many folds are fitted at once.
    random_state : int, RandomState or None, default=0
        Shuffles the folds, if ``cv`` is a number.

    Returns
    -------
    Comparison
        It prints, renders in notebooks and has ``to_frame()``.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn_mle import HeteroscedasticMLERegressor
    >>> random = np.random.default_rng(0)
    >>> X = random.uniform(-2, 2, size=(500, 1))
    >>> y = 3 * X[:, 0] + np.exp(X[:, 0]) * random.normal(size=500)
    >>> models = {"linear": LinearRegression(), "varying": HeteroscedasticMLERegressor()}
    >>> compare_models(models, X, y).to_frame()["verdict"].to_dict()
    {'linear': 'baseline', 'varying': 'better'}
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict of name to estimator, with at least one entry.")
    for name, model in models.items():
        if not _is_regressor(model):
            raise TypeError(f"models[{name!r}] must be a regressor, got {model!r}.")
    baseline = next(iter(models)) if baseline is None else baseline
    if baseline not in models:
        raise ValueError(f"baseline must be one of the names {list(models)}, got {baseline!r}.")
    check_level(coverage)
    check_level(confidence, "confidence")
    sample = read_sample(X, y, sample_weight, groups)
    splits = outer_splits(sample, 5 if cv is None else cv, random_state)

    forward = look_forward(splits)
    scores = iter(
        Parallel(n_jobs)(
            delayed(_score_named)(name, model, sample, split, coverage, forward)
            for name, model in models.items()
            for split in splits
        )
    )
    folds = {name: [next(scores) for _ in splits] for name in models}
    pooling, variance = Pooling.of(sample, splits), _held_out_variance(sample, splits)
    rows, notes = {}, {}
    for name, own in folds.items():
        rows[name], notes[name] = tabulate(own, folds[baseline], pooling, variance, confidence)
    levels = {"coverage": coverage, "confidence": confidence}
    return Comparison(rows, notes, baseline=baseline, n_splits=len(splits), **levels)
