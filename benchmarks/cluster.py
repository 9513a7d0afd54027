"""Two one-thread Dask workers against one two-thread process, and rows past a worker's memory.

    python benchmarks/cluster.py [--only speed|memory] [--shape wide|narrow] [--scale 0.25]

The workers are processes on 127.0.0.1. Times are warm, and include fitting and sending the model.
"""

import argparse
import resource
import time
import warnings
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np

import vicinal
from vicinal._batch.distributed import connect_client


class Shape(NamedTuple):
    row_count: int
    column_count: int
    query_count: int


SHAPES = {"wide": Shape(500_000, 64, 10_000), "narrow": Shape(2_000_000, 8, 250_000)}
WORKER_MEMORY_BYTES = 1_000_000_000


def generate_noise(row_count, column_count, block_count, seed):
    chunks = -(-row_count // block_count), column_count
    return da.random.default_rng(seed).standard_normal((row_count, column_count), chunks=chunks)


def time_predictions(points, labels, queries):
    """Return the best time of two runs, of which the first also compiles, and the predictions."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        model = vicinal.KNeighborsClassifier(10, n_jobs=2).fit(points, labels)
        predictions = np.asarray(model.predict(queries))
        seconds.append(time.perf_counter() - start)
    return min(seconds), predictions


def compare_speed(client, shape, scale):
    query_count = int(shape.query_count * scale)
    generate_blocks = partial(generate_noise, column_count=shape.column_count)
    point_blocks, query_blocks = client.persist(
        [
            generate_blocks(shape.row_count, block_count=2, seed=0),
            generate_blocks(query_count, block_count=4, seed=1),
        ]
    )
    points, queries = point_blocks.compute(), query_blocks.compute()
    labels = points[:, 0] > 0
    local_seconds, expected = time_predictions(points, labels, queries)
    layouts = {"queries": (points, labels, query_blocks), "rows": (point_blocks, labels, queries)}
    for layout, inputs in layouts.items():
        seconds, predictions = time_predictions(*inputs)
        np.testing.assert_array_equal(predictions, expected)
        print(
            f"| {shape.row_count:,} × {shape.column_count}, {query_count:,} | {layout} "
            f"| {local_seconds:.2f} | {seconds:.2f} | {local_seconds / seconds:.0%} |"
        )


def measure_memory():
    shape = Shape(3_000_000, 64, 200)
    points = generate_noise(shape.row_count, shape.column_count, block_count=60, seed=2)
    queries = np.random.default_rng(3).standard_normal((shape.query_count, shape.column_count))
    with connect_client("local", 2, memory_limit=WORKER_MEMORY_BYTES) as client:
        start = time.perf_counter()
        distances, _ = vicinal.NearestNeighbors().fit(points).kneighbors(queries)
        seconds = time.perf_counter() - start
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
        expected = da.sqrt(((points - queries[0]) ** 2).sum(axis=1)).topk(-5).compute()
        np.testing.assert_allclose(distances[0], expected)
    sizes = points.nbytes, WORKER_MEMORY_BYTES, max(peaks.values())
    print("| rows × columns, queries | data, GB | limit of a worker, GB | its peak, GB | s |")
    print("|---|---|---|---|---|")
    print(
        f"| {shape.row_count:,} × {shape.column_count}, {shape.query_count} | "
        f"{' | '.join(f'{size / 1e9:.2f}' for size in sizes)} | {seconds:.1f} |\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "memory"])
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of queries")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sending large graph")
    # Memory comes first, because a worker's peak starts from that of the process that started it.
    if arguments.only != "speed":
        measure_memory()
    if arguments.only != "memory":
        print("| rows × columns, queries | partitioned | one process, s | two workers, s | speed |")
        print("|---|---|---|---|---|")
        with connect_client("local", 2) as client:
            for name, shape in SHAPES.items():
                if arguments.shape in (None, name):
                    compare_speed(client, shape, arguments.scale)


if __name__ == "__main__":
    main()
