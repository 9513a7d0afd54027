"""Timing and Markdown output for `commands.py`, `everything.py` and `ratings.py`."""

import os
import time
from typing import NamedTuple


class Timing(NamedTuple):
    wall: float
    cpu: float


def get_cpu_time():
    """Return the CPU seconds of this process and of its finished children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def time_call(function):
    """Return the result of `function()` and its `Timing`."""
    wall_start, cpu_start = time.perf_counter(), get_cpu_time()
    result = function()
    return result, Timing(time.perf_counter() - wall_start, get_cpu_time() - cpu_start)


def measure_best_time(function, budget=0.3, min_runs=1):
    """Return the best `Timing` among the runs that start within `budget` seconds."""
    timings = []
    while len(timings) < min_runs or sum(timing.wall for timing in timings) < budget:
        timings.append(time_call(function)[1])
    return Timing(*map(min, zip(*timings, strict=True)))


def print_header(*cells):
    print()
    print_row(*cells)
    print_row("---", *["--:"] * " | ".join(cells).count("|"))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
