"""Rows that are scored or plotted, with X left as the user gave it."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import indexable

from .._typing import Array
from .frames import is_frame
from .inputs import NoFeatures, is_lazy, read_scored, refuse_masked


class Sample(NamedTuple):
    """Some rows: X as the user gave it, and the rest as arrays. A float32 y stays so."""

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
    if hasattr(values, "iloc"):  # narwhals refuses repeated column names, which pandas allows
        return values.iloc[rows]
    if is_frame(values):
        return nw.from_native(values, eager_only=True)[rows].to_native()
    return values[rows] if hasattr(values, "shape") else [values[row] for row in rows]


def group_codes(groups: Any, n_rows: int) -> tuple[Array, Array]:
    """Return the sorted labels, and the place of each row's among them."""
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups must have shape ({n_rows},), got {labels.shape}.")
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
        if (distinct == distinct).all():
            return distinct, codes
    except TypeError:
        pass
    raise ValueError("groups has missing labels, or labels of mixed types. Give every row one.")


def read_sample(X: Any, y: Any, weight: Any = None, groups: Any = None) -> Sample:
    """Validate what is scored. X is left for the models to judge."""
    if is_lazy(X):
        raise TypeError("This needs the rows in memory. Pass X.compute(), or a sample of it.")
    if isinstance(groups, str):
        raise ValueError(f"groups takes a label for each row. Pass X[{groups!r}].")
    X = np.empty((len(y), 0)).view(NoFeatures) if X is None else X
    refuse_masked(groups, "groups")
    (X,), count = indexable(X), X.shape[0] if hasattr(X, "shape") else len(X)
    y, weight = read_scored(y, weight, count)
    if y.shape[1:] not in ((), (2,)):
        raise ValueError(f"y must be a single target, got shape {y.shape}.")
    if np.isnan(y).any() or (y.ndim == 1 and np.isinf(y).any()):
        raise ValueError("Input y contains NaN or infinity. Drop those rows.")
    if groups is not None:
        group_codes(groups := np.asarray(groups), count)
    return Sample(X, y, weight, groups)


def effective_size(weight: Array) -> float:
    """Return how many equal rows would give a mean as precise as these weights do (Kish)."""
    return float(weight.sum() ** 2 / (weight @ weight))
