"""The probability of each of a few values of y, at the fitted coefficients."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from .._typing import Array, Matrix
from .coefficients import Posterior
from .model import Model

#: The Gauss-Hermite rule for a group's effect, whose deviation may be several units of log odds.
_NODES, _WEIGHTS = special.roots_hermitenorm(31)


def log_probabilities(
    model: Model, values: Sequence[float], X: Matrix, n_jobs: int | None
) -> Array:
    """Return their logs for coded rows, in shape (rows, values).

    They are averaged over an ensemble's members, or over the effects of `Random` terms.
    """
    family, y = model.response.family, np.reshape(values, (-1, 1, 1)).astype(float)
    location, *others = model.map(model.members, X, n_jobs)
    weights = np.ones(len(location))
    if isinstance(model, Posterior) and model.covariance.n_conditional is not None:
        location = location + np.outer(_NODES, np.sqrt(model.effect_variance(X, n_jobs)))
        weights = _WEIGHTS
    each = np.array([family.log_density(value, [location, *others]) for value in y])
    each = np.where(family.outside(y), -np.inf, each)
    if len(weights) == 1:
        return each[:, 0].T
    return special.logsumexp(each, 1, weights[:, None] / weights.sum()).T
