"""Read Dask arrays and data frames, and predict on them lazily."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from .._typing import Array
from . import inputs
from .dask_rows import DaskRows
from .rows import Rows


def _pieces(values: Any) -> tuple[list[Any], list[Any]]:
    """Return the chunks of whole rows, and their lengths, which are NaN where unknown."""
    if not isinstance(values, da.Array):
        return values.to_delayed(), [np.nan] * values.npartitions
    if values.ndim == 2:
        values = values.rechunk({1: -1})
    return list(values.to_delayed(optimize_graph=False).ravel()), list(values.chunks[0])


def _length(chunk: Any) -> int:
    return chunk.shape[0]


def _example(X: Any) -> Any:
    """Return a stand-in with X's columns and types, without computing anything."""
    if not isinstance(X, da.Array):
        return X._meta_nonempty
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, got shape {X.shape}.")
    return np.zeros((1, X.shape[1]), X.dtype)


def _join(cuts: list[slice], *parts: Any) -> Array:
    return np.concatenate([np.asarray(part)[cut] for part, cut in zip(parts, cuts)])


def _aligned(pieces: list[Any], lengths: list[int], ends: Array, name: str) -> list[Any]:
    """Cut and join a column's chunks so that they end where X's do."""
    own = np.cumsum([0, *lengths])
    if own[-1] != ends[-1]:
        raise ValueError(f"X has {ends[-1]} rows, but {name} has {own[-1]}.")
    result = []
    for start, stop in pairwise(ends):
        used = np.flatnonzero((own[:-1] < stop) & (own[1:] > start))
        cuts = [slice(max(start - own[index], 0), stop - own[index]) for index in used]
        result.append(dask.delayed(partial(_join, cuts), pure=False)(*(pieces[i] for i in used)))
    return result


def _read_chunk(columns: int | None, X: Any, y: Any, weight: Any) -> Rows:
    table = inputs.read_X(np.empty((len(y), 1)) if X is None else X)
    targets, weights = inputs.read_y(y, len(y), columns), inputs.read_weight(weight, len(y))
    return Rows(table.values, targets, weights, table.epsilon, n_jobs=1)


def read_lazy(X: Any, y: Any, weight: Any, columns: int | None) -> tuple[Rows, Array | None]:
    """Return the rows of Dask input, and its column names. y and weights may be in memory."""
    table = inputs.read_X(_example(X))
    given = {"X": X, "y": y} if weight is None else {"X": X, "y": y, "sample_weight": weight}
    pieces, lengths = {}, {}
    for name, values in given.items():
        if not inputs.is_lazy(values):
            if np.ndim(values) == 0:
                raise ValueError(f"With Dask input, {name} must have one value per row.")
            values = da.from_array(np.asarray(values), chunks=2**20)
        pieces[name], sizes = _pieces(values)
        lengths[name] = [
            dask.delayed(_length)(piece) if np.isnan(size) else size
            for piece, size in zip(pieces[name], sizes)
        ]
    (lengths,) = dask.compute(lengths)
    ends = np.unique(np.cumsum([0, *lengths["X"]]))
    parts = [[piece for piece, size in zip(pieces.pop("X"), lengths["X"]) if size]]
    parts += [_aligned(pieces[name], lengths[name], ends, name) for name in pieces]
    chunks = [(*chunk, None)[:3] for chunk in zip(*parts)]
    shape = int(ends[-1]), table.values.shape[1]
    rows = DaskRows(chunks, partial(_read_chunk, columns), shape, table.values.dtype, table.epsilon)
    return rows, table.names


def _predict_chunk(method: Callable[[Any], Array], shape: tuple[int, ...], chunk: Any) -> Array:
    return method(chunk).astype(np.float64) if chunk.shape[0] else np.empty((0, *shape))


def map_lazily(
    estimator: Any, method: Callable[[Any], Array], X: Any, shape: tuple[int, ...]
) -> Any:
    """Return a Dask array of ``method`` on each chunk of X; ``shape`` is one row's result's."""
    estimator._table(_example(X))
    predict = dask.delayed(partial(_predict_chunk, method, shape), pure=False)
    return da.concatenate(
        [
            da.from_delayed(predict(piece), (length, *shape), np.float64)
            for piece, length in zip(*_pieces(X))
        ]
    )
