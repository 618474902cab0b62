"""Split the rows into folds, once for all the models."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, check_cv

from .._typing import Array
from ..data.sample import Sample

#: The positions of the training rows and of the test rows.
Split = tuple[Array, Array]

#: The folds of a training part, whose residuals give a width to a model that has only a mean.
_INNER_FOLDS = 5


def _shuffled(sample: Sample, count: int, random_state: Any) -> Any:
    # Unshuffled folds of sorted rows would test extrapolation.
    splitter = KFold if sample.groups is None else GroupKFold
    return splitter(count, shuffle=True, random_state=random_state)


def count_units(sample: Sample) -> int:
    """Return how many things can be dealt out to folds: groups, or else rows."""
    return len(sample.y if sample.groups is None else np.unique(sample.groups))


def outer_splits(sample: Sample, cv: Any, random_state: Any) -> list[Split]:
    """Return the folds on which the models are compared, without the rows of zero weight."""
    is_count = isinstance(cv, Integral)
    splitter = _shuffled(sample, int(cv), random_state) if is_count else check_cv(cv)
    positions, kept = np.arange(len(sample.y)), sample.weights > 0
    splits = [
        (positions[train][kept[train]], positions[test][kept[test]])
        for train, test in splitter.split(sample.X, sample.y, sample.groups)
    ]
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if len(splits) < 2:
        raise ValueError(f"cv must give at least 2 splits for an interval, but gave {len(splits)}.")
    return splits


def look_forward(splits: list[Split]) -> bool:
    """Return whether every split tests on later rows than it trains on."""
    return all(train.max() < test.min() for train, test in splits)


def inner_splits(sample: Sample, forward: bool) -> list[Split]:
    """Split a training part as the whole was split, so that its residuals are as hard."""
    if forward:
        return list(TimeSeriesSplit(min(_INNER_FOLDS, len(sample.y) - 1)).split(sample.y))
    if count_units(sample) == 1:
        sample = sample._replace(groups=None)
    splitter = _shuffled(sample, min(_INNER_FOLDS, count_units(sample)), 0)
    return list(splitter.split(sample.y, groups=sample.groups))
