"""Prediction for many files on a Dask cluster, with one task per file."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

lazy import dask
lazy from distributed import Client, LocalCluster

from vicinal._batch.predict import PredictionCounts, PredictOptions, predict_file
from vicinal._tabular.base import TableModel
from vicinal._utils.cluster import check_worker_versions
from vicinal._utils.dask import broadcast_value, copy_single_threaded
from vicinal._utils.parallel import get_thread_count
from vicinal._utils.progress import track_progress
from vicinal._utils.warnings import collect_warnings, emit_warning
from vicinal.exceptions import VicinalWarning

_CONNECTION_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class FileResult:
    """What a worker reports about one file."""

    counts: PredictionCounts
    warnings: list[VicinalWarning]


def predict_files(
    model: TableModel,
    sources: Sequence[Path],
    output_paths: Sequence[Path],
    options: PredictOptions,
    scheduler: str,
    n_jobs: int | None = None,
) -> Iterator[PredictionCounts]:
    """Run `predict_file` on workers that see the same paths, and yield the counts in order."""
    with connect_client(scheduler, min(len(sources), get_thread_count(n_jobs))) as client:
        if not client.nthreads():
            emit_warning(f"The scheduler at {scheduler} has no workers yet. Waiting for one.")
            client.wait_for_workers(1)
        check_worker_versions()
        shared = broadcast_value(copy_single_threaded(model)), broadcast_value(options)
        tasks = [
            dask.delayed(_predict_on_worker)(*shared, source.absolute(), output_path.absolute())
            for source, output_path in zip(sources, output_paths, strict=True)
        ]
        pending = list(zip(sources, client.compute(tasks), strict=True))
        for source, future in track_progress(pending, "Predicting files"):
            result = future.result()
            for warning in result.warnings:
                emit_warning(f"{source.name}: {warning}", key=warning.key)
            yield result.counts


@contextmanager
def connect_client(scheduler: str, worker_count: int, **worker_options: object) -> Iterator[Client]:
    """Yield a client of the scheduler at an address, or for "local" of a new loopback cluster."""
    if find_spec("distributed") is None:
        raise ValueError('A cluster needs Dask. Install the extra: pip install "vicinal[dask]"')
    with ExitStack() as stack:
        target = scheduler
        if scheduler == "local":
            target = stack.enter_context(_start_local_cluster(worker_count, **worker_options))
        try:
            client = stack.enter_context(Client(target, timeout=_CONNECTION_TIMEOUT_SECONDS))
        except (OSError, ValueError) as error:
            raise ValueError(
                f"No Dask scheduler answers at {scheduler!r}. Give its address, such as "
                "tcp://127.0.0.1:8786, or 'local' to start one."
            ) from error
        yield client


def _start_local_cluster(worker_count: int, **worker_options: object) -> LocalCluster:
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # otherwise it binds port 8787
        n_workers=worker_count,
        threads_per_worker=1,
        processes=True,
        silence_logs=logging.CRITICAL,
        env={"POLARS_MAX_THREADS": "1"},
        **worker_options,
    )


def _predict_on_worker(
    model: TableModel, options: PredictOptions, source: Path, output_path: Path
) -> FileResult:
    with collect_warnings() as warnings:
        return FileResult(predict_file(model, source, output_path, options), warnings)
