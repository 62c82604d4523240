"""Work on every core: a thread for each, with single-threaded kernels. That is faster than sharing each kernel."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
T = TypeVar("T")


@lru_cache(1)
def _libraries(imported: int) -> ThreadpoolController:
    """Listing the loaded libraries is slow, and only an import adds to them."""
    return ThreadpoolController()


@contextmanager
def threads(count: int = CORES) -> Iterator[Executor]:
    limit = partial(_libraries(len(sys.modules)).limit, limits=1, user_api="blas")
    with limit():  # OpenBLAS has one limit for the process, and MKL one for each thread
        pool = ThreadPoolExecutor(count, initializer=limit)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def each(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """`list(map(function, *arguments))`, on all the cores."""
    with threads() as pool:
        return list(pool.map(function, *arguments))
