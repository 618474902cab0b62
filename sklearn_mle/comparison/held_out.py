"""Each row's predictive distribution, from a fit that has not seen it."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils.parallel import Parallel, delayed

from ..compose import predict_dist
from ..data.sample import Sample
from ..distributions import Distribution
from ..distributions.gathered import Gathered
from ..features import read_rows
from .fitting import fit_copy, takes_weights
from .folds import Split


def _predict_fold(estimator: Any, sample: Sample, split: Split, observed: bool) -> Distribution:
    train, test = map(sample.take, split)
    return predict_dist(fit_copy(estimator, train), test.X, observed)


def cross_val_predict_dist(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    observed: bool = False,
    n_jobs: int | None = None,
) -> Distribution:
    """Return the held-out predictive distribution of every row, as ``cross_val_predict`` a mean.

    Parameters
    ----------
    estimator : estimator
        Anything that `sklearn_mle.predict_dist` takes once it is fitted. It is cloned.
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    cv : int, splitter or iterable of (train, test), default=5
        It must test each row once. A number gives scikit-learn's unshuffled folds, or with
        ``groups``, folds that keep each group whole.
    groups, sample_weight : array-like of shape (n_samples,), optional
        As for `sklearn_mle.compare_models`.
    observed : bool, default=False
        Describe what would be recorded, after censoring and truncation.
    n_jobs : int, optional
        How many folds are fitted at once.

    Returns
    -------
    sklearn_mle.distributions.Distribution
        Its rows are in the order of X.

    Examples
    --------
    >>> from sklearn_mle import HeteroscedasticMLERegressor, datasets
    >>> X, y = datasets.load_engel(return_X_y=True)
    >>> held_out = cross_val_predict_dist(HeteroscedasticMLERegressor(), X, y)
    >>> float(held_out.covers(y, 0.9).mean().round(1))
    0.9
    """
    sample = read_rows(X, y, sample_weight, groups)
    if sample.weight is not None and not takes_weights(estimator):
        raise ValueError("sample_weight was given, but it does not reach this estimator's fit.")
    grouped = isinstance(cv, Integral) and groups is not None
    splitter = GroupKFold(cv) if grouped else check_cv(cv)
    positions = np.arange(len(sample.y))
    splits = [
        (positions[train], np.sort(positions[test]))
        for train, test in splitter.split(sample.X, sample.y, sample.groups)
    ]
    tested = [test for _, test in splits]
    if not np.array_equal(np.sort(np.concatenate(tested)), positions):
        raise ValueError("cv must test each row exactly once, as KFold and GroupKFold do.")
    parts = Parallel(n_jobs)(
        delayed(_predict_fold)(estimator, sample, split, observed) for split in splits
    )
    owners = np.repeat(np.arange(len(tested)), list(map(len, tested)))
    return Gathered(parts, owners[np.argsort(np.concatenate(tested))])
