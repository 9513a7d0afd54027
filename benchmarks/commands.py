"""What the command line costs: start-up, each command at two sizes, and memory while predicting.

    python benchmarks/commands.py [SECTION ...] [--rows 1000] [--cpu]

The sections are commands (the default), startup and streaming. Peak memory needs a Unix.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from measurement import measure_best_time, print_header, print_row, time_call

PENGUINS = Path(__file__).resolve().parents[1] / "examples" / "penguins.csv"
VICINAL = [sys.executable, "-m", "vicinal"]
# A child's peak memory starts at its parent's, so a small process launches the command.
PEAK_MEMORY_SCRIPT = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
    "capture_output=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
COMMAND_LINES = [
    "fit table.csv --target label",
    "predict table.vicinal new.csv --out predictions.csv",
    "explain table.vicinal new.csv --row 3 --all --out explanation.html",
    "evaluate table.vicinal new.csv",
    "update table.vicinal --add added.csv --remove-row 3",
    "similar table.csv --row 3",
    "similar table.csv --queries new.csv --out matches.csv",
    "impute table.csv --out filled.csv",
    "audit table.csv",
    "recommend ratings.csv --user 7",
]


def run_process(*command, **variables):
    variables = os.environ | {"XDG_STATE_HOME": str(Path("state").absolute())} | variables
    arguments = list(map(str, command))
    return subprocess.run(arguments, env=variables, check=True, capture_output=True).stdout


def generate_table(row_count, seed):
    rng = np.random.default_rng(seed)
    x, y, z = rng.normal(size=(3, row_count)).round(3)
    return pl.DataFrame(
        {
            "x": x,
            "y": y,
            "z": pl.Series(np.where(rng.random(row_count) < 0.05, np.nan, x + z), nan_to_null=True),
            "kind": pl.Series(["ash", "elm", "oak"]).gather(rng.integers(3, size=row_count)),
            "label": (x * y > z / 4).astype(int),
        }
    )


def write_inputs(row_count):
    for seed, (name, count) in enumerate(
        {"table": row_count, "new": row_count, "added": 100}.items()
    ):
        generate_table(count, seed).write_csv(f"{name}.csv")
    rng, count = np.random.default_rng(0), 5 * row_count
    users, items = rng.integers(row_count // 10, size=count), (row_count / 4) ** rng.random(count)
    ratings = {"user": users, "item": items.astype(int), "rating": rng.integers(1, 6, size=count)}
    pl.DataFrame(ratings).write_csv("ratings.csv")


def measure_import_time(clock):
    """Return the baseline: the time for a process to import scikit-learn and pandas."""
    call = partial(run_process, sys.executable, "-c", "import sklearn.neighbors, pandas")
    return getattr(measure_best_time(call, min_runs=2), clock)


def measure_commands(options):
    run_process(*VICINAL, "compile")
    baseline, sizes = measure_import_time(options.clock), [options.rows, 10 * options.rows]
    seconds = {line: [] for line in COMMAND_LINES}
    for row_count in sizes:
        write_inputs(row_count)
        for line in COMMAND_LINES:
            _, timing = time_call(partial(run_process, *VICINAL, *line.split(), "--force"))
            seconds[line].append(getattr(timing, options.clock))
    print_header(
        "command", *(f"{n:,} rows, s | ÷ importing scikit-learn and pandas" for n in sizes)
    )
    for line, values in seconds.items():
        print_row(f"`{line}`", *(f"{value:.2f} | {value / baseline:.2f}" for value in values))


def measure_startup(options):
    baseline = measure_import_time(options.clock)
    fit = "fit", PENGUINS, "--target", "species"
    print_header("command", "seconds", "÷ importing scikit-learn and pandas")
    for name, arguments, cache, run_count in [
        ("the first `fit`, with its report", fit, "first", 1),
        ("a later `fit`", fit, "first", 2),
        ("`predict`, 344 rows", ("predict", "penguins.vicinal", PENGUINS), "first", 3),
        ("`--help`", ("--help",), "first", 5),
        ("`compile`", ("compile",), "compiled", 1),
        ("the first `fit` after `compile`", fit, "compiled", 1),
    ]:
        call = partial(
            run_process, *VICINAL, *arguments, NUMBA_CACHE_DIR=str(Path(cache).absolute())
        )
        seconds = getattr(measure_best_time(call, budget=0, min_runs=run_count), options.clock)
        print_row(name, f"{seconds:.2f}", f"{seconds / baseline:.2f}")


def measure_streaming(options):
    generate_table(2000, seed=1).write_csv("table.csv")
    method = "--k", 5, "--metric", "manhattan", "--weights", "uniform"
    run_process(*VICINAL, "fit", "table.csv", "-t", "label", *method, "--no-report", "--force")
    print_header("`predict`", "rows", "seconds", "peak memory, MB")
    for suffix, write in {"csv": pl.DataFrame.write_csv, "pq": pl.DataFrame.write_parquet}.items():
        command = *VICINAL, "predict", "table.vicinal", f"rows.{suffix}", "-o", f"out.{suffix}"
        # The first, smaller run may compile, and is not reported.
        for index, row_count in enumerate([100_000, *options.streamed_rows]):
            write(generate_table(row_count, seed=0), f"rows.{suffix}")
            peak, timing = time_call(
                partial(run_process, sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command)
            )
            megabytes = int(peak) >> (20 if sys.platform == "darwin" else 10)
            if index:
                seconds = getattr(timing, options.clock)
                print_row(suffix, f"{row_count:,}", f"{seconds:.1f}", megabytes)


SECTIONS = {
    "commands": measure_commands,
    "startup": measure_startup,
    "streaming": measure_streaming,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--rows", type=int, default=1000, help="the usual size")
    parser.add_argument("--streamed-rows", nargs="+", type=int, default=[10**6, 10**7])
    parser.add_argument("--cpu", dest="clock", action="store_const", const="cpu", default="wall")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in options.sections or ["commands"]:
            SECTIONS[name](options)


if __name__ == "__main__":
    main()
