"""An array whose columns a curve can also read by name."""

from typing import Any

import numpy as np

from .._typing import Array
from ..data.columns import listed


class NamedColumns(np.ndarray):
    """``X["dose"]`` is a column, and ``X[["dose", "age"]]`` several. Results are plain arrays."""

    columns: tuple[str, ...] = ()

    def _position(self, name: str) -> int:
        if name not in self.columns:
            raise KeyError(
                f"The model reads the column {name!r}, but X has only {listed(list(self.columns))}."
            )
        return self.columns.index(name)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            key = slice(None), self._position(key)
        elif isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            key = slice(None), [self._position(name) for name in key]
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)


def named(X: Array, columns: tuple[str, ...]) -> Array:
    """Return X as it is, or with the names of its columns if it has any."""
    if not columns:
        return X
    result = X.view(NamedColumns)
    result.columns = columns
    return result
