"""Simulated data whose true distribution is known."""

import numpy as np
from sklearn.utils import check_random_state

from .._typing import Array


def make_three_factors(
    n_samples: int = 1000,
    *,
    return_truth: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Array, ...]:
    """Simulate a normal target whose mean and standard deviation both depend on three factors.

    The factors are uniform on (0, 1). The mean is ``x0**2 + x1 - 0.5 * x2``, and the standard
    deviation is ``0.5 * x1 + 0.2 * x2``.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of rows.
    return_truth : bool, default=False
        Whether to return each row's true mean and standard deviation as well.
    random_state : int, RandomState instance or None, default=None
        Pass an int for the same data at every call.

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
        The factors.
    y : ndarray of shape (n_samples,)
        The target.
    mean, std : ndarray of shape (n_samples,)
        The true parameters, if ``return_truth``.

    Examples
    --------
    >>> from sklearn_mle.datasets import make_three_factors
    >>> X, y, mean, std = make_three_factors(5000, return_truth=True, random_state=0)
    >>> X.shape
    (5000, 3)
    >>> round(float(((y - mean) / std).std()), 1)
    1.0
    """
    rng = check_random_state(random_state)
    X = rng.uniform(size=(n_samples, 3))
    mean = X[:, 0] ** 2 + X[:, 1] - 0.5 * X[:, 2]
    std = 0.5 * X[:, 1] + 0.2 * X[:, 2]
    y = rng.normal(mean, std)
    return (X, y, mean, std) if return_truth else (X, y)
