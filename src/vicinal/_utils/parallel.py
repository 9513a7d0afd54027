"""One thread pool for kernels that release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from importlib import import_module
from threading import Lock

lazy import numpy as np
lazy from joblib import cpu_count
lazy from threadpoolctl import ThreadpoolController

# In vector instructions.
_MIN_CHUNK_COST = 1e6  # repays waking a thread
_TARGET_CHUNK_COST = 2e7  # makes the per-chunk overhead negligible
_MAX_CHUNK_COST = 2e9  # ends soon after Ctrl-C
_TRANSFORMED_CHUNK_VALUES = 2**16


@cache
def _count_cores() -> int:
    return int(cpu_count())  # respects CPU affinity and container quotas


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_count_cores(), thread_name_prefix="vicinal")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_pool.cache_clear)  # a child inherits no threads


def get_thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean all cores, -2 all but one, and so on.

    Dask and joblib limit the cores of their worker processes through OMP_NUM_THREADS.
    """
    if n_jobs == 0:
        raise ValueError(
            "n_jobs=0 has no meaning: give a number of threads, or None for all cores."
        )
    core_count = _count_cores()
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, core_count)
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        core_count = min(int(limit), core_count)
    return max(1, core_count + 1 + (n_jobs or -1))


def compute_chunk_size(
    item_count: int, item_cost: float, n_jobs: int | None, batch_size: int = 1
) -> int:
    """Return the items per chunk, if each costs `item_cost` vector instructions.

    The chunk count is a multiple of the thread count. A chunk holds at least `batch_size` items
    if that leaves work for all threads.
    """
    min_size = int(_MIN_CHUNK_COST / item_cost) + 1
    if item_count < 2 * min_size:
        return item_count
    thread_count = get_thread_count(n_jobs)
    target_size = max(min_size, batch_size, int(_TARGET_CHUNK_COST / item_cost))
    target_size = min(target_size, int(_MAX_CHUNK_COST / item_cost) + 1)
    chunk_count = -(-item_count // (thread_count * target_size)) * thread_count
    return max(min_size, -(-item_count // chunk_count))


def run_parallel_chunks(
    function: Callable[[int, int], object],
    item_count: int,
    chunk_size: int,
    n_jobs: int | None = None,
) -> None:
    """Call `function(start, stop)` for each chunk of `range(item_count)`.

    The calling thread takes chunks too, so a single chunk runs inline, calls may nest, and Ctrl-C
    waits only for the chunks in progress.
    """
    if item_count <= chunk_size:
        if item_count:
            function(0, item_count)
        return
    pending_starts = list(range(0, item_count, chunk_size))[::-1]

    def process_chunks() -> None:
        try:
            while True:
                try:
                    start = pending_starts.pop()
                except IndexError:
                    return
                function(start, min(start + chunk_size, item_count))
        finally:
            pending_starts.clear()

    worker_count = min(get_thread_count(n_jobs), len(pending_starts)) - 1
    futures = [_get_pool().submit(process_chunks) for _ in range(worker_count)]
    try:
        process_chunks()
    finally:
        started = [future for future in futures if not future.cancel()]
        for future in started:
            future.exception()  # waits
    for future in started:
        future.result()


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> list[Result]:
    """Return `function` of each item. Threads take the items in order."""
    results: dict[int, Result] = {}

    def process_item(index: int, _: int) -> None:
        results[index] = function(items[index])

    run_parallel_chunks(process_item, len(items), 1, n_jobs)
    return [results[index] for index in range(len(items))]


def transform_rows(
    transform: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return `transform(rows)`, computed in chunks, for a function that maps each row by itself."""
    chunk_size = 1 + _TRANSFORMED_CHUNK_VALUES // rows.shape[1]
    if len(rows) <= chunk_size or get_thread_count(n_jobs) == 1:
        return transform(rows)
    first = transform(rows[:1])
    result = np.empty((len(rows), *first.shape[1:]), first.dtype)

    def transform_chunk(start: int, stop: int) -> None:
        result[start:stop] = transform(rows[start:stop])

    run_parallel_chunks(transform_chunk, len(rows), chunk_size, n_jobs)
    return result


class _SingleBlasThread:
    """A context that limits BLAS to one thread, because idle BLAS threads spin on our cores.

    The limit is process-wide, so the last thread to leave the context lifts it.
    """

    def __init__(self) -> None:
        self._lock, self._depth = Lock(), 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        import_module("scipy.linalg")  # loads SciPy's own BLAS, for the controller to find
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._limiter = self._controller.limit(limits=1, user_api="blas")
            self._depth += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._limiter.restore_original_limits()


single_blas_thread = _SingleBlasThread()
