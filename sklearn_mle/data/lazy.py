"""Read Dask arrays and data frames, and predict on them lazily.

A merge, sort or ``set_index`` shuffles a frame's rows. Dask's optimiser gives each choice of
columns a shuffle of its own, and its shuffle on disk leaves rows in the order in which they arrive.
So columns pair by position only if they share one shuffle, or if their shuffles are repeatable.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from .._typing import Array
from . import inputs
from .dask_rows import DaskRows
from .rows import Rows

# Dask has no public way to find a shuffle, so these parts of its tasks' names are relied on.
_DISK_WRITE = "shuffle-partition-"
_SHUFFLES = (
    _DISK_WRITE,
    "shuffle-transfer-",
    "hash-join-transfer-",
    "taskshuffle",
    "simpleshuffle",
)

#: The rows in each chunk of a y or of weights that are given in memory.
_CHUNK_ROWS = 2**20


def _collection(values: Any) -> Any:
    """Return a Dask array or frame, which an xarray may wrap."""
    return values if hasattr(values, "to_delayed") else values.data


def _tasks_named(parts: Sequence[str], graph: Any) -> list[Any]:
    return [key for key in graph if isinstance(key, tuple) and any(p in key[0] for p in parts)]


def _is_shuffled(values: Any) -> bool:
    return bool(_tasks_named(_SHUFFLES, values.__dask_graph__()))


def _pieces(values: Any) -> tuple[list[Any], list[Any]]:
    """Return the chunks of whole rows, and their lengths, which are NaN where unknown."""
    if isinstance(values, da.Array):
        values = values.rechunk({1: -1}) if values.ndim == 2 else values
        return list(values.to_delayed(optimize_graph=False).ravel()), list(values.chunks[0])
    # Unfused, the columns of one frame share its tasks, even those that order rows at random.
    frame = values if _is_shuffled(values) else values.optimize(fuse=False)
    pieces = frame.to_delayed(optimize_graph=False)
    return pieces, [np.nan] * len(pieces)


def _after(earlier: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _repeatable(pieces: list[Any]) -> list[Any]:
    """Have each shuffle on disk write its partitions in turn, so that it has only one outcome.

    An array made from a frame is already optimised, so it cannot share another's shuffle.
    """
    graph = pieces[0].__dask_graph__()
    in_turn = {
        (name, index): (_after, (name, index - 1), *graph[name, index])
        for name, index in _tasks_named([_DISK_WRITE], graph)
        if index
    }
    if not in_turn:
        return pieces
    layer = next(iter(in_turn))[0]
    graph = HighLevelGraph.from_collections(layer, dict(graph) | in_turn)
    return [Delayed(piece.key, graph, layer=layer) for piece in pieces]


def _length(chunk: Any) -> int:
    return chunk.shape[0]


def example(values: Any) -> Any:
    """Return a placeholder with a collection's columns and types, without computing anything."""
    values = _collection(values)
    if isinstance(values, da.Array):
        return np.zeros((1, *values.shape[1:]), values.dtype)
    from dask.dataframe.dispatch import make_meta, meta_nonempty  # imports pandas

    return meta_nonempty(make_meta(values))


def _join(name: str, cuts: list[slice], *parts: Any) -> Array:
    return np.concatenate([inputs.read_floats(part, name)[cut] for part, cut in zip(parts, cuts)])


def _aligned(pieces: list[Any], lengths: list[int], ends: Array, name: str) -> list[Any]:
    """Cut and join a column's chunks so that they end where X's do."""
    own = np.cumsum([0, *lengths])
    if own[-1] != ends[-1]:
        raise ValueError(f"X has {ends[-1]} rows, but {name} has {own[-1]}.")
    result = []
    for start, stop in pairwise(ends):
        used = np.flatnonzero((own[:-1] < stop) & (own[1:] > start))
        cuts = [slice(max(start - own[index], 0), stop - own[index]) for index in used]
        join = dask.delayed(partial(_join, name, cuts), pure=False)
        result.append(join(*(pieces[index] for index in used)))
    return result


def _read_chunk(columns: int | None, X: Any, y: Any, weight: Any) -> Rows:
    table = inputs.read_X(np.empty((len(y), 1)) if X is None else X)
    targets, weights = inputs.read_y(y, len(y), columns), inputs.read_weight(weight, len(y))
    return Rows(table.values, targets, weights, table.epsilon, n_jobs=1)


def _refuse_separate_sorts(X: Any, other: Any, name: str) -> None:
    """Refuse arrays whose sorts cut a frame at different places, and so ordered its ties apart."""
    has_array = isinstance(X, da.Array) or isinstance(other, da.Array)
    if has_array and _is_shuffled(X) and _is_shuffled(other):
        raise ValueError(
            f"Dask sorted X and {name} separately, so their rows may not pair. Pass the frame's "
            "columns instead of arrays, or call persist() on the frame before making them."
        )


def _paired(X: Any, y: Any, weight: Any) -> tuple[list[Any], int]:
    """Return the X, y and weights of each chunk that has rows, and the number of rows."""
    given = {"X": X, "y": y} if weight is None else {"X": X, "y": y, "sample_weight": weight}
    pieces, lengths = {}, {}
    for name, values in given.items():
        if not inputs.is_lazy(values):
            if np.ndim(values) == 0:
                raise ValueError(f"With Dask input, {name} must have one value per row.")
            values = da.from_array(inputs.read_floats(values, name), chunks=_CHUNK_ROWS)
        given[name] = _collection(values)
        chunks, sizes = _pieces(given[name])
        pieces[name] = _repeatable(chunks)
        lengths[name] = [
            dask.delayed(_length)(piece) if np.isnan(size) else size
            for piece, size in zip(pieces[name], sizes)
        ]
    (lengths,) = dask.compute(lengths)
    for name in given:
        if len(lengths[name]) == len(lengths["X"]) and lengths[name] != lengths["X"]:
            _refuse_separate_sorts(given["X"], given[name], name)
    ends = np.unique(np.cumsum([0, *lengths["X"]]))
    parts = [[piece for piece, size in zip(pieces.pop("X"), lengths["X"]) if size]]
    parts += [_aligned(pieces[name], lengths[name], ends, name) for name in pieces]
    return [(*chunk, None)[:3] for chunk in zip(*parts)], int(ends[-1])


def read_lazy(X: Any, y: Any, weight: Any, columns: int | None) -> tuple[Rows, Array | None]:
    """Return the rows of Dask input, and its column names. y and weights may be in memory."""
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, got shape {X.shape}.")
    table = inputs.read_X(example(X))
    chunks, n_rows = _paired(X, y, weight)
    shape = n_rows, table.values.shape[1]
    rows = DaskRows(chunks, partial(_read_chunk, columns), shape, table.values.dtype, table.epsilon)
    return rows, table.names


def _squares(predict: Callable[[Any], Array], X: Any, y: Any, weight: Any) -> Array:
    """Return each target's total weight, mean, and squares about the mean and the prediction."""
    y, predicted = inputs.read_y(y, len(y), None).reshape(len(y), -1), predict(X)
    weight = np.ones(len(y)) if weight is None else inputs.read_weight(weight, len(y))
    if predicted.size != y.size or not np.isfinite(weight @ y).all():
        raise ValueError("y must hold a finite number for each prediction, with a finite weight.")
    total = np.full(y.shape[1], np.sum(weight))
    mean = y[0] + weight @ (y - y[0]) / (total[0] or 1)  # exact if y is constant
    errors = y - predicted.reshape(y.shape)
    return np.array([total, mean, weight @ (y - mean) ** 2, weight @ errors**2])


def r2_lazily(predict: Callable[[Any], Array], X: Any, y: Any, weight: Any) -> float:
    """Return what ``r2_score`` would, from one pass in which only sums leave the chunks."""
    squares = dask.delayed(partial(_squares, predict), pure=False)
    sums = np.array(dask.compute(*(squares(*chunk) for chunk in _paired(X, y, weight)[0])))
    if not len(sums) or not sums[:, 0].any():
        raise ValueError("There are no rows to score: every sample_weight is zero, or X is empty.")
    totals, means, within, errors = sums.transpose(1, 0, 2)
    means = means - means[0]
    between = totals * (means - np.average(means, axis=0, weights=totals)) ** 2
    residual, spread = errors.sum(axis=0), (within + between).sum(axis=0)
    unexplained = np.divide(residual, spread, out=np.sign(residual), where=spread != 0)
    return float(1 - unexplained.mean())


def _predict_chunk(method: Callable[[Any], Array], shape: tuple[int, ...], chunk: Any) -> Array:
    return method(chunk).astype(np.float64) if chunk.shape[0] else np.empty((0, *shape))


def _with_index(predict: Callable[[Any], Array], chunk: Any) -> Any:
    import pandas as pd

    values = predict(chunk)
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=chunk.index)


def map_lazily(method: Callable[[Any], Array], X: Any, shape: tuple[int, ...]) -> Any:
    """Return ``method`` on each chunk of X, as a Dask array; ``shape`` is one row's result's.

    No array can follow a shuffled frame's order, so that gives a series or a frame with its index.
    """
    X, predict = _collection(X), partial(_predict_chunk, method, shape)
    if not isinstance(X, da.Array) and _is_shuffled(X):
        empty = _with_index(predict, example(X).iloc[:0])
        return X.map_partitions(partial(_with_index, predict), meta=empty)
    task = dask.delayed(predict, pure=False)
    return da.concatenate(
        [
            da.from_delayed(task(piece), (length, *shape), np.float64)
            for piece, length in zip(*_pieces(X))
        ]
    )
