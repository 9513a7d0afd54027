import signal
import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from vicinal._utils.parallel import (
    compute_chunk_size,
    get_thread_count,
    map_parallel,
    run_parallel_chunks,
    single_blas_thread,
    transform_rows,
)


def test_chunks_cover_the_range_once():
    chunks = []
    run_parallel_chunks(lambda start, stop: chunks.append((start, stop)), 10, 4)
    assert sorted(chunks) == [(0, 4), (4, 8), (8, 10)]


def test_map_parallel_keeps_the_order_of_the_items():
    assert map_parallel(str, range(50)) == [str(i) for i in range(50)]


@pytest.mark.parametrize("row_count", [0, 5, 100_000])
def test_rows_transformed_in_chunks_equal_those_transformed_at_once(row_count):
    def transform(rows):
        return rows.cumsum(axis=1, dtype=np.float32)[:, 1:]

    rows = np.random.default_rng(0).normal(size=(row_count, 3))
    np.testing.assert_array_equal(transform_rows(transform, rows, 2), transform(rows), strict=True)


def test_keyboard_interrupt_cancels_the_chunks_that_have_not_started():
    started, is_sent = [], threading.Event()

    def process_chunk(start, stop):
        started.append(start)
        if threading.current_thread() is threading.main_thread():
            is_sent.set()
            signal.raise_signal(signal.SIGINT)
        is_sent.wait()
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt):
        run_parallel_chunks(process_chunk, 100_000, 1)
    assert len(started) < 1000


def test_chunks_of_expensive_items_stay_short():
    assert compute_chunk_size(10**6, item_cost=1e8, n_jobs=1, batch_size=240) * 1e8 < 3e9


def test_blas_threads_are_restored_when_the_last_context_exits():
    with single_blas_thread:  # loads every BLAS library
        pass
    with threadpool_limits(2, "blas"):
        original = threadpool_info()
        with single_blas_thread:
            with single_blas_thread:
                pass
            assert {p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"} == {1}
        assert threadpool_info() == original


def test_thread_count_follows_n_jobs_and_omp_num_threads(monkeypatch):
    assert get_thread_count(1) == get_thread_count(-10_000) == 1
    assert get_thread_count(-1) == get_thread_count(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert get_thread_count(None) == 1
    with pytest.raises(ValueError, match="n_jobs=0"):
        get_thread_count(0)
