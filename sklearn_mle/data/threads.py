"""One budget of threads for the whole process.

Blocks run on our threads with BLAS held to one. That limit is usually global, so concurrent fits
share a single hold on it, and divide between them the threads that BLAS had been allowed.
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

#: BLAS starts no threads for work on fewer values than this.
_FEWEST_THREADED = 4000

_lock = Lock()
_holders: list[int] = []
#: The limits that the first holder found.
_allowed: dict[LibController, int] = {}
#: Libraries that prove to keep a limit for each thread, as MKL does.
_per_thread: set[LibController] = set()


@cache
def _blas() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _no_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api=[])


def _limit_to_one() -> dict[LibController, int]:
    """Hold BLAS to one thread, and return the limits that this changed."""
    found = {library: count for library in _blas() if (count := library.num_threads) != 1}
    for library in found:
        library.set_num_threads(1)
    return found


def _restore(limits: dict[LibController, int]) -> None:
    # From threadpoolctl 3.8, a thread that has set a limit shuts out all others until it leaves a
    # `limit` block. It must leave one, since the last holder may be another thread.
    with _no_libraries().limit():
        for library, count in limits.items():
            library.set_num_threads(count)


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the caller's share of the threads that it had."""
    thread = get_ident()
    with _lock:
        found = _limit_to_one()
        if _holders:
            _per_thread.update(found)  # since another holder's limit did not reach this thread
        else:
            _per_thread.clear()
            _allowed.update({library: found.get(library, 1) for library in _blas()})
        _holders.append(thread)
        share = max(min(_allowed.values(), default=1) // len(set(_holders)), 1)
    try:
        yield share
    finally:
        with _lock:
            _holders.remove(thread)
            if not _holders:
                _restore(_allowed | found)
            elif thread not in _holders:
                _restore({library: found[library] for library in _per_thread & found.keys()})


def quiet_blas(values: int) -> AbstractContextManager[Any]:
    """Hold BLAS for work on so many values. Its idle threads would spin, and slow ours."""
    return nullcontext() if values < _FEWEST_THREADED else single_threaded_blas()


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
        executor = ThreadPoolExecutor(threads - 1, initializer=_limit_to_one)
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
