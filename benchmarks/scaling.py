"""The serial share of each path, and the speedup on 16 cores that follows from it.

    python benchmarks/scaling.py [--measure] [WORD ...]

Each job is split as for 16 threads, and its chunks are then run and timed one after another. The
estimate adds the time outside all chunks to the longest thread of each parallel loop. It ignores
memory bandwidth and the GIL, and lets a loop inside a chunk use every thread. --measure times real
threads.
"""

import argparse
import heapq
import sys
import time
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import vicinal
from vicinal._search import build_index
from vicinal._utils import parallel

THREAD_COUNT = 16


class ScheduleSimulator:
    """Stands in for `run_parallel_chunks`."""

    def __init__(self):
        self.chunk_time = 0.0  # of the outermost parallel loops
        self.saved_time = 0.0  # by running loops in parallel
        self._depth = 0

    def run_chunks(self, function, item_count, chunk_size, n_jobs=None):
        is_parallel = item_count > chunk_size and n_jobs != 1
        finish_times, total_time, saved_before = [0.0] * THREAD_COUNT, 0.0, self.saved_time
        self._depth += is_parallel
        for start in range(0, item_count, chunk_size):
            start_time, saved_time = time.thread_time(), self.saved_time
            function(start, min(start + chunk_size, item_count))
            duration = time.thread_time() - start_time
            total_time += duration
            span = duration - (self.saved_time - saved_time)
            heapq.heapreplace(finish_times, finish_times[0] + span)
        self._depth -= is_parallel
        if is_parallel:
            parallel_time = max(*finish_times, total_time / THREAD_COUNT)
            self.saved_time = saved_before + total_time - parallel_time
            self.chunk_time += 0 if self._depth else total_time


def estimate_scaling(job):
    """Return the CPU time of `job(n_jobs)`, its serial share, and the estimated speedup."""
    simulator, original = ScheduleSimulator(), parallel.run_parallel_chunks
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        stack.enter_context(patch.object(parallel, "_count_cores", lambda: THREAD_COUNT))
        for module in [
            module for name, module in sys.modules.items() if name.startswith("vicinal.")
        ]:
            if vars(module).get("run_parallel_chunks") is original:
                stack.enter_context(
                    patch.object(module, "run_parallel_chunks", simulator.run_chunks)
                )
        start = time.process_time()
        job(THREAD_COUNT)
        total_time = time.process_time() - start
    serial_share = 1 - simulator.chunk_time / total_time
    return total_time, serial_share, total_time / (total_time - simulator.saved_time)


def measure_speedup(job):
    """Return the speedup of all cores over one."""
    times = []
    for n_jobs in 1, -1, -1:
        start = time.perf_counter()
        job(n_jobs)
        times.append(time.perf_counter() - start)
    return times[0] / min(times[1:])


def make_search_job(n_rows, n_features, n_queries):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((n_rows + n_queries, n_features), np.float32)
    return lambda n_jobs: build_index(data[:n_rows]).query_knn(data[n_rows:], 10, n_jobs)


def make_voting_job():
    points = np.random.default_rng(0).normal(size=(800_000, 3))
    rows, queries = np.split(points, [len(points) // 4])
    create_model = partial(vicinal.KNeighborsClassifier, 30, weights="distance")
    return lambda n_jobs: create_model(n_jobs=n_jobs).fit(rows, rows[:, 0] > 0).predict(queries)


def make_table_job(n_rows):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(n_rows, 10))
    target = (
        np.sin(features[:, 0]) + features[:, 1] * features[:, 2] + rng.normal(size=len(features))
    )
    return lambda n_jobs: vicinal.TableRegressor(n_jobs=n_jobs).fit(features, target)


JOBS = {
    "tree: 1,000,000 × 3, 1,000,000 queries": partial(make_search_job, 10**6, 3, 10**6),
    "tree: 1,000,000 × 7, 200,000 queries": partial(make_search_job, 10**6, 7, 200_000),
    "scan: 200,000 × 16, 40,000 queries": partial(make_search_job, 200_000, 16, 40_000),
    "scan: 100,000 × 384, 4,000 queries": partial(make_search_job, 100_000, 384, 4_000),
    "voting: 200,000 × 3, 600,000 queries, k = 30": make_voting_job,
    "metric learning: default fit on 30,000 × 10": partial(make_table_job, 30_000),
    "default fit on 1,000,000 × 10": partial(make_table_job, 10**6),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run the jobs whose names contain one of these")
    parser.add_argument("--measure", action="store_true")
    options = parser.parse_args()
    core_count = parallel.get_thread_count(None)
    columns = f"estimated on {THREAD_COUNT} cores | measured on {core_count}"
    print(f"| job | CPU, s | serial share | {columns} |")
    print("|---|--:|--:|--:|--:|")
    for name, make_job in JOBS.items():
        if options.words and not any(word in name for word in options.words):
            continue
        job = make_job()
        job(None)  # loads the kernels
        total_time, serial_share, speedup = estimate_scaling(job)
        measured = f"{measure_speedup(job):.1f}×" if options.measure else ""
        print(
            f"| {name} | {total_time:.2f} | {serial_share:.1%} | {speedup:.1f}× | {measured} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
