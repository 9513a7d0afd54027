"""On a new installation, a second process compiles the kernels that a default fit needs last.

Numba compiles on one core. That process writes them to the JIT cache while the fit is still
compiling its search.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from vicinal._search.dense.quantization import load_quantizer_kernel
from vicinal._search.dense.rerank import load_rerank_kernel
from vicinal._utils.jit import is_cache_writable
from vicinal._utils.parallel import get_thread_count
lazy from vicinal._metric_learning import EmbeddingLearner
lazy from vicinal._preprocessing import TrainingSet, prepare_labeled_table
lazy from vicinal._voting.warm_up import compile_vote_kernels


@contextmanager
def compile_in_background(n_jobs: int | None) -> Iterator[None]:
    """Run the second process during the block, if it has a core and anything to compile."""
    with ExitStack() as stack:
        if get_thread_count(n_jobs) > 1 and _is_first_run():
            command, null = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            with suppress(OSError):  # the fit compiles whatever is missing
                process = subprocess.Popen(command, stdin=null, stdout=null, stderr=null)
                stack.enter_context(process)
                stack.callback(process.kill)  # cache files are replaced atomically
        yield


def _is_first_run() -> bool:
    """Return whether the JIT cache is writable and has neither of the two kinds of search."""
    return is_cache_writable() and not (load_rerank_kernel() or load_quantizer_kernel())


def _compile_late_kernels() -> None:
    features = np.random.default_rng(0).normal(size=(100, 2))
    table = prepare_labeled_table(features, features[:, 0], None, is_classification=False)
    training_set = TrainingSet.from_table(table)
    if metric := EmbeddingLearner(hidden_units=8, max_steps=1).fit(training_set):
        metric.transform(training_set.features)
    compile_vote_kernels()


if __name__ == "__main__":
    _compile_late_kernels()
