"""Rows in Dask chunks: the same map and add, with the map run where each chunk lives."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce
from typing import Any, Self

from dask import delayed

from .._typing import Array
from .rows import Block, Rows, add

#: Each task adds up so many others' results.
_BRANCHES = 8
#: Takes one chunk's X, y and weights, and returns them as rows in memory.
Reader = Callable[[Any, Any, Any], Rows]


def _run(read: Reader, transforms: Any, work: Callable[[Rows], Any], *chunk: Any) -> Any:
    return work(reduce(Rows.map, transforms, read(*chunk)))


def _combine(combine: Callable[..., Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return reduce(combine, present) if present else None


class DaskRows(Rows):
    """Only coefficients travel to the chunks, and only sums travel back."""

    local = sparse = False

    def __init__(
        self, chunks: list[Any], read: Reader, shape: Any, dtype: Any, epsilon: Array
    ) -> None:
        self._chunks, self._read, self._transforms = chunks, read, ()
        (self.n_rows, self.n_columns), self.dtype, self.epsilon = shape, dtype, epsilon
        self.stored = self.n_columns

    def _tasks(self, work: Callable[[Rows], Any]) -> list[Any]:
        run = delayed(partial(_run, self._read, self._transforms, work), pure=False)
        return [run(*chunk) for chunk in self._chunks]

    def sum(self, function: Callable[[Block], Any], combine: Callable[..., Any] = add) -> Any:
        tasks = self._tasks(lambda rows: rows.sum(function, combine))
        join = delayed(partial(_combine, combine), pure=False)
        while len(tasks) > 1:  # a fixed tree, so that the sum does not depend on the schedule
            starts = range(0, len(tasks), _BRANCHES)
            tasks = [join(*tasks[start : start + _BRANCHES]) for start in starts]
        return tasks[0].compute() if tasks else None

    def first(self, function: Callable[[Block], Any]) -> Any:
        results = (task.compute() for task in self._tasks(lambda rows: rows.first(function)))
        return next((result for result in results if result is not None), None)

    def sample(self, size: int) -> Self:
        """Return whole chunks, evenly spaced, since no rows may travel."""
        rows = copy(self)
        rows._chunks = self._chunks[:: self.n_rows // size]
        rows.n_rows = self.n_rows * len(rows._chunks) // len(self._chunks)
        return rows

    def without_X(self) -> Self:
        rows = self._unexpanded()
        if not self._y_needs_X:
            rows._chunks = [(None, y, weight) for _, y, weight in self._chunks]
        return rows
