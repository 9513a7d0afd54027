"""The cost of `add_rows` and `remove_rows`, as ratios to a refit and to a fresh model's queries.

python benchmarks/updates.py [--rows 400000] [--updates 1000] [CASE ...]
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import polars as pl
from sklearn.base import clone

import vicinal

BATCH_SIZE = 100
QUERY_COUNT = 2000
CASES = {
    "array": vicinal.KNeighborsRegressor(10),
    "named": vicinal.TableRegressor(10, metric="euclidean", scale="standard", weights="uniform"),
    "learned": vicinal.TableRegressor(10, metric="learned"),
    "filtered": vicinal.TableRegressor(
        10, metric="learned", neighbor_filter=vicinal.NeighborFilter(exact_match=["region"])
    ),
    "default": vicinal.TableRegressor(),
}
DEFAULT_CASES = ["array", "named", "learned"]


def make_rows(row_count, seed, is_array):
    """Return 8 numbers, and for a table also a category of 20 levels, with a target."""
    rng = np.random.default_rng(seed)
    numbers, regions = rng.normal(size=(row_count, 8)), rng.integers(20, size=row_count)
    target = numbers[:, 0] * numbers[:, 1] + np.sin(numbers[:, 2]) + regions / 10
    target += rng.normal(0, 0.3, row_count)
    if is_array:
        return numbers, target
    return pl.DataFrame(numbers).with_columns(region=np.char.mod("r%d", regions)), target


def measure_seconds(function, repeat_count=1):
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return float(np.median(durations))


def run_case(name, row_count, update_count):
    model, make_batch = clone(CASES[name]), partial(make_rows, is_array=name == "array")
    queries = make_batch(QUERY_COUNT, seed=1)[0]
    clone(model).fit(*make_batch(5000, seed=0)).add_rows(*make_batch(10, seed=2)).predict(queries)

    X, y = make_batch(row_count, seed=0)
    refit_seconds = measure_seconds(lambda: model.fit(X, y).predict(queries[:BATCH_SIZE]))
    fresh_seconds = measure_seconds(lambda: model.predict(queries), 3)
    batches = iter([make_batch(BATCH_SIZE, seed=3 + index) for index in range(update_count + 5)])
    add_seconds = measure_seconds(
        lambda: model.add_rows(*next(batches)).predict(queries[:BATCH_SIZE]), 5
    )
    for batch in batches:
        model.add_rows(*batch)
    updated_seconds = measure_seconds(lambda: model.predict(queries), 3)
    removals = iter(np.random.default_rng(0).permutation(row_count)[:500].reshape(5, -1))
    remove_seconds = measure_seconds(
        lambda: model.remove_rows(next(removals)).predict(queries[:BATCH_SIZE]), 5
    )
    ratios = (
        f"{add_seconds / refit_seconds:.3f}",
        f"{remove_seconds / refit_seconds:.3f}",
        f"{updated_seconds / fresh_seconds:.2f}×",
    )
    print(f"| {name} | {refit_seconds:.2f} | {' | '.join(ratios)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES, default=DEFAULT_CASES)
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--updates", type=int, default=1000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        f"| model | refit, s | add {BATCH_SIZE} and query / refit | remove {BATCH_SIZE} and query "
        f"/ refit | query time after {arguments.updates:,} additions |\n|---|--:|--:|--:|--:|"
    )
    for name in arguments.cases:
        run_case(name, arguments.rows, arguments.updates)


if __name__ == "__main__":
    main()
