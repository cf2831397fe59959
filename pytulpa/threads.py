"""Threads across blocks of array work. Results never depend on how many there are."""

import contextlib
import contextvars
import functools
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from pytulpa.imports import importing, uncollected

T = TypeVar("T")
R = TypeVar("R")

BLOCK_SIZE = 2**16  # float64 elements that stay in a core's cache
# The share of its time for which work holds the interpreter lock, measured by timing it on arrays of a few
# elements: 1-3% for the likelihood's long tiles, and 4-10% for blocks of `BLOCK_SIZE`.
LONG_CALLS, SHORT_CALLS = 0.03, 0.06
_BUSIEST = 0.125  # of the lock. On 16 cores, long tiles were fastest on four threads and slower on eight
_MOST_THREADS = int(_BUSIEST / LONG_CALLS)

# Freeing one large array raises glibc's threshold for mapping memory afresh, for good. Below it, a
# block's temporaries are reused instead of being faulted in page by page, which can triple a kernel's time.
np.empty(32 * BLOCK_SIZE)

_pool: contextvars.ContextVar["_Pools | None"] = contextvars.ContextVar("pool")


def in_worker() -> bool:
    """Whether this is one of several processes or threads that share a job."""
    return (
        multiprocessing.parent_process() is not None
        or threading.current_thread() is not threading.main_thread()
    )


def default_thread_count() -> int:
    """Use the cores, unless this is itself a worker whose siblings have the other ones."""
    if in_worker():
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


class _SerialBlas:
    """Holds BLAS, a process-wide setting, to one thread while any Python thread is inside."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        with importing, uncollected():
            import scipy.linalg  # noqa: F401  (scipy has its own BLAS, which must be loaded to be found)

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


_serial_blas = _SerialBlas()


class _Pools:
    """A pool for each number of threads that work can use, up to `count`. They start only when needed."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._by_size: dict[int, ThreadPoolExecutor] = {}

    def suited_to(self, held: float) -> ThreadPoolExecutor:
        size = min(self._count, int(_BUSIEST / held))
        if size not in self._by_size:
            self._by_size[size] = ThreadPoolExecutor(size, "pytulpa")
        return self._by_size[size]

    def shutdown(self) -> None:
        for pool in self._by_size.values():
            pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def thread_pool(n_threads: int | None = None) -> Iterator[None]:
    """Give `map_blocks` its threads for the length of a job. An enclosing pool takes precedence."""
    if _pool.get(False) is not False:
        yield
        return
    count = n_threads or default_thread_count()
    pool = _Pools(count) if count > 1 else None
    token = _pool.set(pool)
    try:
        with _serial_blas:
            yield
    finally:
        _pool.reset(token)
        if pool is not None:
            pool.shutdown()


def map_blocks(work: Callable[[T], R], blocks: Sequence[T], held: float = LONG_CALLS) -> Iterator[R]:
    """Apply `work` to each block, in order, on the enclosing `thread_pool` if there is one.

    The share of its time for which the work `held` the interpreter lock limits the threads that it gets.
    """
    pool = _pool.get(None)
    if pool is None or len(blocks) < 2:
        return map(work, blocks)
    # numpy keeps its floating-point error state in a context variable.
    context = contextvars.copy_context()
    context.run(_pool.set, None)
    return pool.suited_to(held).map(lambda block: context.copy().run(work, block), blocks)


def slices(length: int, step: int) -> list[slice]:
    """Cut ``range(length)`` into consecutive slices of at most `step` items."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
