"""Split the rows into folds, once for all the models."""

from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, check_cv
from sklearn.utils import indexable

from .._typing import Array
from ..estimators.inputs import is_lazy, read_weight, read_y

#: The positions of the training rows and of the test rows.
Split = tuple[Array, Array]

_INNER_FOLDS = 5


class Sample(NamedTuple):
    """Some rows: X as the user gave it, and the rest as arrays."""

    X: Any
    y: Array
    weight: Array | None
    groups: Array | None

    @property
    def weights(self) -> Array:
        """The weights, which are 1 if none were given."""
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def take(self, rows: Array) -> "Sample":
        """Return the rows at some positions."""
        return Sample(*(None if values is None else _take(values, rows) for values in self))  # type: ignore[arg-type]


def _take(values: Any, rows: Array) -> Any:
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    if nw.dependencies.is_into_dataframe(values):
        return nw.from_native(values, eager_only=True)[rows].to_native()
    return values[rows] if hasattr(values, "shape") else [values[row] for row in rows]


def read_sample(X: Any, y: Any, weight: Any = None, groups: Any = None) -> Sample:
    """Validate what is scored. X is left for the models to judge."""
    if is_lazy(X):
        raise TypeError("This needs the rows in memory. Pass X.compute(), or a sample of it.")
    X, groups = indexable(X, None if groups is None else np.asarray(groups))
    y = read_y(y, X.shape[0] if hasattr(X, "shape") else len(X), None)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.shape[1:] not in ((), (2,)):
        raise ValueError(f"y must be a single target, got shape {y.shape}.")
    if np.isnan(y).any() or (y.ndim == 1 and np.isinf(y).any()):
        raise ValueError("Input y contains NaN or infinity. Drop those rows.")
    weight = read_weight(weight, len(y))
    if weight is not None and not (weight.min() >= 0 and 0 < weight.sum() < np.inf):
        raise ValueError("sample_weight must be finite and not negative, and not all zero.")
    return Sample(X, y, weight, groups)


def _shuffled(sample: Sample, count: int, random_state: Any) -> Any:
    # Unshuffled folds of sorted rows would test extrapolation.
    splitter = KFold if sample.groups is None else GroupKFold
    return splitter(count, shuffle=True, random_state=random_state)


def _count_units(sample: Sample) -> int:
    return len(sample.y if sample.groups is None else np.unique(sample.groups))


def outer_splits(sample: Sample, cv: Any, random_state: Any) -> list[Split]:
    """Return the folds on which the models are compared, without the rows of zero weight."""
    splitter = (
        _shuffled(sample, int(cv), random_state) if isinstance(cv, Integral) else check_cv(cv)
    )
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
    if _count_units(sample) == 1:
        sample = sample._replace(groups=None)
    splitter = _shuffled(sample, min(_INNER_FOLDS, _count_units(sample)), 0)
    return list(splitter.split(sample.y, groups=sample.groups))
