"""A y of labels. Models see each label as its position among them."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .columns import listed


def ordered_categories(y: Any) -> list[Any] | None:
    """Return y's categories, if its type gives them an order."""
    if getattr(dtype := getattr(y, "dtype", None), "ordered", False):
        return dtype.categories.tolist()  # type: ignore[union-attr]
    if isinstance(y, np.ndarray | list):
        return None
    column = nw.from_native(y, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(column, nw.DataFrame) and column.shape[1] == 1:
        return ordered_categories(column[:, 0].to_native())
    if isinstance(column, nw.Series) and isinstance(dtype := column.dtype, nw.Enum):
        return list(dtype.categories)
    is_ordered_arrow = getattr(getattr(y, "type", None), "ordered", False)
    return column.cat.get_categories().to_list() if is_ordered_arrow else None


def labels_of(y: Any) -> list[Any]:
    """Return an ordered category's labels. Increasing numbers need none, and keep their values."""
    categories = ordered_categories(y) or []
    are_numbers = all(isinstance(label, Real) for label in categories)
    return [] if are_numbers and categories == sorted(categories) else categories


def is_text(y: Any) -> bool:
    """Return whether a y in memory begins with text."""
    return not hasattr(y, "dask") and any(isinstance(v, str) for v in np.ravel(y)[:1].tolist())


def positions(y: Any, labels: Sequence[Any]) -> Any:
    """Return the position of each value of y among the labels. With no labels, return y."""
    if not len(labels):
        return y
    values, places = np.asarray(y, dtype=object), {label: i for i, label in enumerate(labels)}
    found = np.array([places.get(value, -1) for value in values.ravel().tolist()], float)
    if (found < 0).any():
        raise ValueError(
            f"y holds {values.ravel()[found < 0][0]!r}, which is not among its levels, "
            f"{listed(list(labels))}. Drop the rows in which y is missing or unknown."
        )
    return found.reshape(values.shape)
