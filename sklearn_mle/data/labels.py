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


def are_increasing_numbers(categories: list[Any]) -> bool:
    """Return whether some ordered categories can keep their own values, and so need no labels."""
    return all(isinstance(each, Real) for each in categories) and categories == sorted(categories)


def labels_of(y: Any) -> list[Any]:
    """Return the labels of y, if it is an ordered category that needs them."""
    categories = ordered_categories(y) or []
    return [] if are_increasing_numbers(categories) else categories


def is_text(y: Any) -> bool:
    """Return whether a y in memory begins with text."""
    return not hasattr(y, "dask") and any(isinstance(v, str) for v in np.ravel(y)[:1].tolist())


def positions(y: Any, labels: Sequence[Any]) -> Any:
    """Return the position of each value of y among the labels. With no labels, return y."""
    if not len(labels):
        return y
    values, places = np.asarray(y), {label: place for place, label in enumerate(labels)}
    try:
        found = np.fromiter(map(places.__getitem__, values.ravel().tolist()), float, values.size)
    except KeyError as error:
        raise ValueError(
            f"y holds {error}, which is not among its levels, {listed(list(labels))}. Drop the "
            "rows in which y is missing or unknown."
        ) from None
    return found.reshape(values.shape)
