"""Whole scripts with an empty JIT cache, against the same scripts on scikit-learn.

    python benchmarks/cold_start.py [--table FILE --target COLUMN]

With a table, it also times the first and the second `vicinal fit`. Python's bytecode is cached.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

RUN_COUNT = 3
SHAPES = (150, 4), (20_000, 30)
SCRIPT = """
import numpy as np
from {module} import KNeighborsClassifier

X = np.random.default_rng(0).normal(size={shape})
y, split = X[:, 0] > 0, len(X) // 4
KNeighborsClassifier().fit(X[split:], y[split:]).predict(X[:split])
"""


def time_process(arguments, directory, cache_name):
    """Return the wall time of a Python process whose JIT cache is `directory / cache_name`."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(directory / cache_name),
        "PYTHONPYCACHEPREFIX": str(directory / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    start = time.perf_counter()
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def time_job(directory, own_arguments, peer_arguments=None):
    """Return the median seconds with an empty cache, with a filled one, and of the peer."""
    runs = []
    for _ in range(1 + RUN_COUNT):  # the first run writes the bytecode
        cache_name = mkdtemp(dir=directory)
        times = [time_process(own_arguments, directory, cache_name) for _ in range(2)]
        if peer_arguments:
            times.append(time_process(peer_arguments, directory, cache_name))
        runs.append(times)
    return [median(times) for times in zip(*runs[1:], strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path)
    parser.add_argument("--target")
    options = parser.parse_args()
    print("| job | empty cache, s | filled cache, s | scikit-learn, s | empty ÷ scikit-learn |")
    print("|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as name:
        directory = Path(name)
        for shape in SHAPES:
            own, peer = (
                ["-c", SCRIPT.format(module=module, shape=shape)]
                for module in ("vicinal", "sklearn.neighbors")
            )
            cold, warm, peer_time = time_job(directory, own, peer)
            times = " | ".join(f"{seconds:.2f}" for seconds in (cold, warm, peer_time))
            print(f"| {shape[0]:,} × {shape[1]} | {times} | {cold / peer_time:.1f}× |", flush=True)
        if options.table:
            fit = ["-m", "vicinal", "fit", options.table.resolve(), "--target", options.target]
            cold, warm = time_job(directory, [*fit, "--force"])
            print(f"| `vicinal fit {options.table.name}` | {cold:.2f} | {warm:.2f} | | |")


if __name__ == "__main__":
    main()
