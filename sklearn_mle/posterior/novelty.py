"""Widen predictive distributions for effects that no training row has shown."""

from typing import Any

import numpy as np
from scipy import special

from .._typing import Array, Eta, Values
from ..families import Family


def normal_scores(count: int) -> Array:
    """Return evenly spaced normal quantiles, whose variance is 1 unless there is only one."""
    scores = special.ndtri((np.arange(count) + 0.5) / count)
    return scores / (scores.std() or 1)


def has_normal_errors(family: Family) -> bool:
    """Return whether y or its log is normal, so that normal effects add to its noise exactly."""
    return bool(getattr(family, "of_log", family).gaussian)


def with_path_variance(
    model: Any, X: Array, eta: Eta, variances: Eta, novel: Values
) -> tuple[Any, list[Values]]:
    """Add the location's whole variance to a normal noise, in a model with paths through time.

    Return the new parameters and their variances. That of a constant log noise is no guide to that
    of the sum: data often cannot tell the noise from a brief autoregression, and yet know their sum
    well. So the log of the sum gets the variance of a log deviation from n rows, 1 / (2 n).
    """
    total = (noise := np.exp(2 * eta[1])) + variances[0] + novel
    paths = (piece.functions for piece in model.expander.pieces_of(0) if piece.is_process)
    share = sum(path.unsettled(X) for path in paths) / total
    own = 1 / (2 * model.training.total)
    if model.expander.members[1]:  # but rows differ in how well their noise is known
        own = own + variances[1] * (noise / total) ** 2
    total = total * model.expander.processes[0].widening(X) ** 2
    return [eta[0], np.log(total) / 2], [np.zeros(1), own + share**2 / 2]


def dispersed(members: Array, expander: Any, X: Array) -> Array:
    """Move members apart for the new levels, missing values and times that training lacked.

    ``members`` has shape (parameters, members, rows).
    """
    if expander is not None:
        variance = expander.novel_variances(X, len(members))[0]
        members[0] += np.outer(normal_scores(members.shape[1]), np.sqrt(variance))
    return members
