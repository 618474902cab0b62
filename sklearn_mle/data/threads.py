"""One budget of threads for the whole process.

Blocks run on our threads with BLAS held to one. That limit is global, so concurrent fits share a
single hold on it, and divide between them the threads that BLAS had been allowed.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from math import ceil
from threading import Lock, get_ident
from typing import Any

from joblib import effective_n_jobs
from threadpoolctl import LibController, ThreadpoolController

_lock = Lock()
_holders: list[int] = []
_allowed: list[int] = []


@cache
def _blas() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _limit(threads: list[int]) -> None:
    for library, count in zip(_blas(), threads):
        library.set_num_threads(count)


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the caller's share of the threads that it had."""
    with _lock:
        if not _holders:
            _allowed[:] = [library.num_threads for library in _blas()]
            _limit([1] * len(_allowed))
        _holders.append(get_ident())
        share = max(min(_allowed, default=1) // len(set(_holders)), 1)
    try:
        yield share
    finally:
        with _lock:
            _holders.remove(get_ident())
            if not _holders:
                _limit(_allowed)


def quiet_blas(values: int) -> AbstractContextManager[Any]:
    """Hold BLAS for work on so many values. Its idle threads would spin, and slow ours."""
    return nullcontext() if values < 4000 else single_threaded_blas()  # it starts none for so few


def even_slices(start: int, stop: int, most: int) -> list[slice]:
    """Cut a range into equal parts of at most ``most``: an even number, for threads to share."""
    length = ceil((stop - start) / (2 * ceil((stop - start) / (2 * most))))
    return [slice(first, first + length) for first in range(start, stop, length)]


def ordered_map(
    function: Callable[[Any], Any], items: Sequence[Any], n_jobs: int | None = None
) -> Iterator[Any]:
    """Yield ``function(item)`` in order, so that sums do not depend on the number of threads."""
    if len(items) == 1:
        yield function(items[0])
        return
    with single_threaded_blas() as share:
        threads = share if n_jobs is None else effective_n_jobs(n_jobs)
        if threads == 1:
            yield from map(function, items)
            return
        # The caller takes its share of the items, since waking a thread costs as much as a block.
        executor = ThreadPoolExecutor(threads - 1)
        try:
            waiting = {
                index: executor.submit(function, item)
                for index, item in enumerate(items)
                if index % threads
            }
            for index, item in enumerate(items):
                yield waiting.pop(index).result() if index % threads else function(item)
        finally:
            executor.shutdown(cancel_futures=True)
