"""Time `read_table` against Polars on large, clean CSV files.

Each table of the data directory is repeated to the given size; "wide" is 2,000 random columns.
Polars is given the column types.

    python benchmarks/reading.py DATA/tables [--cases adult diamonds] [--megabytes 60]
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import vicinal

CASES = ["adult", "california_housing", "diamonds", "lending_club", "letter", "taxis", "wide"]


def measure_seconds(function: Callable[[], object], clock: Callable[[], float]) -> float:
    """Return the shortest of three runs."""
    durations = []
    for _ in range(3):
        start = clock()
        function()
        durations.append(clock() - start)
    return min(durations)


def write_repeated_table(source: Path, destination: Path, byte_count: int) -> None:
    header, _, body = source.read_bytes().partition(b"\n")
    destination.write_bytes(header + b"\n" + body * max(1, byte_count // len(body)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES, help="table names, without .csv")
    parser.add_argument("--megabytes", type=int, default=60)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    warnings.simplefilter("ignore")

    print("| table | MB | Polars, s | `read_table`, s | ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for case in arguments.cases:
            source = arguments.data_directory / f"{case}.csv"
            if case == "wide":
                source = Path(directory, "wide.csv")
                values = np.random.default_rng(0).normal(size=(200, 2000)).round(5)
                pl.DataFrame(values).write_csv(source)
            write_repeated_table(source, path, arguments.megabytes * 10**6)
            schema = vicinal.read_table(source).schema
            peer = measure_seconds(lambda s=schema: pl.read_csv(path, schema=s), clock)
            ours = measure_seconds(lambda: vicinal.read_table(path), clock)
            megabytes = path.stat().st_size / 1e6
            print(f"| {case} | {megabytes:.0f} | {peer:.2f} | {ours:.2f} | {ours / peer:.2f} |")


if __name__ == "__main__":
    main()
