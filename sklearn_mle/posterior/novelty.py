"""Spread the members of a mixture over effects that no training row has shown."""

from typing import Any

import numpy as np
from scipy import special

from .._typing import Array


def normal_scores(count: int) -> Array:
    """Return evenly spaced normal quantiles, whose variance is 1 unless there is only one."""
    scores = special.ndtri((np.arange(count) + 0.5) / count)
    return scores / (scores.std() or 1)


def dispersed(members: Array, expander: Any, X: Array) -> Array:
    """Move members apart for the new levels, missing values and times that training lacked.

    ``members`` has shape (parameters, members, rows).
    """
    if expander is not None:
        variance = expander.novel_variances(X, len(members))[0]
        members[0] += np.outer(normal_scores(members.shape[1]), np.sqrt(variance))
    return members
