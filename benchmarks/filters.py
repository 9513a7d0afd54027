"""Filtered queries against the unfiltered query, and against FAISS flat with an ID selector.

    python benchmarks/filters.py [--rows 1000000] [--columns 8 32] [--queries 2000] [KIND ...]

Indexes are warm. "mask" repeats one mask, and "new mask" passes a different one in every call.
The other kinds are per-query constraints, which FAISS cannot express.
"""

import argparse
import time
from itertools import count

import numpy as np
lazy import faiss

from vicinal._search import (
    EqualityConstraint,
    GreatCircleConstraint,
    RangeConstraint,
    RowFilter,
    build_index,
)

K = 10
KINDS = "mask", "new mask", "equality", "range", "great circle", "before"
SELECTIVITIES = 0.0001, 0.001, 0.01, 0.1, 0.3, 0.5, 0.99
FAISS_QUERY_COUNT = 40  # its time is scaled up to all queries


def make_clusters(rng, n_rows, n_features):
    centers = 2 * rng.standard_normal((50, n_features), np.float32)
    noise = rng.standard_normal((n_rows, n_features), np.float32)
    return centers[rng.integers(50, size=n_rows)] + noise


def generate_filters(rng, kind, selectivity, n_rows, n_queries):
    """Yield one filter per call, each of which passes about `selectivity` of the rows."""
    row_values, query_values = rng.random((n_rows, 2)), rng.random((n_queries, 2))
    mask = row_values[:, 0] < selectivity
    if kind == "equality":
        for values in row_values, query_values:
            values //= selectivity
        constraint = EqualityConstraint(0, query_values[:, 0])
    elif kind == "range":
        lower = query_values[:, 0] * (1 - selectivity)
        constraint = RangeConstraint(0, lower, lower + selectivity)
    elif kind == "before":
        constraint = RangeConstraint(0, np.full(n_queries, -np.inf), query_values[:, 0])
    elif kind == "great circle":  # uniform on the sphere
        for values in row_values, query_values:
            values[:, 0], values[:, 1] = np.arcsin(2 * values[:, 0] - 1), 2 * np.pi * values[:, 1]
        constraint = GreatCircleConstraint(0, query_values, np.arccos(1 - 2 * selectivity))
    for shift in count():
        if "mask" in kind:
            yield RowFilter(np.roll(mask, shift if kind == "new mask" else 0))
        else:
            yield RowFilter(None, row_values, (constraint,))


def time_queries(index, queries, filters):
    """Return the best time of the calls in about half a second, and of at least five."""
    times = []
    while len(times) < 5 or (sum(times) < 0.5 and len(times) < 40):
        row_filter, start = next(filters, None), time.perf_counter()
        index.query_knn(queries, K, row_filter=row_filter)
        times.append(time.perf_counter() - start)
    return min(times)


def time_faiss(points, queries, mask):
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    bitmap = np.packbits(mask, bitorder="little")
    selector = faiss.IDSelectorBitmap(len(mask), faiss.swig_ptr(bitmap))
    start = time.perf_counter()
    index.search(queries[:FAISS_QUERY_COUNT], K, params=faiss.SearchParameters(sel=selector))
    return (time.perf_counter() - start) * max(1, len(queries) / FAISS_QUERY_COUNT)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=KINDS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[8, 32])
    parser.add_argument("--queries", type=int, default=2000)
    parser.add_argument("--no-faiss", action="store_true")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    print("| columns | time ratio |", *(f"{s:.2%} |" for s in SELECTIVITIES))
    print("|--:|---|" + "--:|" * len(SELECTIVITIES))
    for n_features in options.columns:
        data = make_clusters(rng, options.rows + options.queries, n_features)
        points, queries = data[: options.rows], data[options.rows :]
        index = build_index(points)
        unfiltered_time = time_queries(index, queries, iter(()))
        for kind in options.kinds or KINDS:
            ratios, faiss_ratios = [], []
            # "before" passes anything from no row to all, and half of them on average.
            for selectivity in (0.5,) if kind == "before" else SELECTIVITIES:
                filters = generate_filters(rng, kind, selectivity, len(points), len(queries))
                filtered_time = time_queries(index, queries, filters)
                ratios.append(f"{filtered_time / unfiltered_time:.2f} |")
                if kind == "new mask" and not options.no_faiss:
                    faiss_time = time_faiss(points, queries, next(filters).mask)
                    faiss_ratios.append(f"{faiss_time / filtered_time:.0f} |")
            padding = ["|"] * SELECTIVITIES.index(0.5) * (kind == "before")
            label = f"{kind} / unfiltered ({unfiltered_time * 1e3:.0f} ms)"
            print(f"| {n_features} | {label} |", *padding, *ratios, flush=True)
            if faiss_ratios:
                print(f"| {n_features} | FAISS / new mask |", *faiss_ratios, flush=True)


if __name__ == "__main__":
    main()
