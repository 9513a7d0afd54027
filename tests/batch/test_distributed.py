"""A real cluster: two worker processes on 127.0.0.1."""

import os
import signal
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from commands import run_command
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import make_houses, make_loans

import vicinal
from vicinal._batch.distributed import connect_client

rng = np.random.default_rng(0)
X, QUERIES = rng.integers(0, 9, (1500, 3)) * 1.0, rng.integers(0, 9, (60, 3)) * 1.0
Y = rng.normal(size=1500)
UNEVEN_CHUNKS = (700, 0, 3, 400, 397), 3


@pytest.fixture(scope="module")
def client():
    with connect_client("local", 2) as client:
        yield client


@pytest.fixture
def predict_arguments(client, tmp_path):
    """The arguments of a command that predicts two files on the cluster."""
    table, statuses = make_loans(200)
    vicinal.save(vicinal.TableClassifier(n_neighbors=5).fit(table, statuses), tmp_path / "model")
    (tmp_path / "new").mkdir()
    table[:120].write_parquet(tmp_path / "new" / "a.parquet")
    table[120:].with_columns(job=pl.lit("pirate")).write_csv(tmp_path / "new" / "b.csv")
    options = "--out", tmp_path / "out", "--scheduler", client.scheduler.address
    return "predict", tmp_path / "model", tmp_path / "new", *options


def test_partitions_stay_on_the_workers_and_give_the_results_of_one_machine(client):
    partitioned = vicinal.KNeighborsRegressor().fit(da.from_array(X, chunks=UNEVEN_CHUNKS), Y)
    local = vicinal.KNeighborsRegressor().fit(X, Y)
    assert sum(str(key).startswith("Partition") for key in client.who_has()) >= 4
    assert_array_equal(partitioned.kneighbors(QUERIES), local.kneighbors(QUERIES))
    assert_allclose(partitioned.predict(None), local.predict(None))
    # More blocks than threads, each of which waits for tasks of its own.
    query_blocks = da.from_array(QUERIES, chunks=(12, 3))
    assert_allclose(partitioned.predict(query_blocks).compute(), local.predict(QUERIES))


def test_each_worker_receives_the_model_once_and_uses_one_thread(client, tmp_path):
    class RecordingRegressor(vicinal.KNeighborsRegressor):
        def __setstate__(self, state):
            with (tmp_path / str(os.getpid())).open("a") as log:
                log.write(f"n_jobs={state['n_jobs']}")
            super().__setstate__(state)

    predictions = RecordingRegressor(n_jobs=-1).fit(X, Y).predict(da.from_array(QUERIES, (2, 3)))
    assert_allclose(predictions.compute(), vicinal.KNeighborsRegressor().fit(X, Y).predict(QUERIES))
    logs = [tmp_path / str(pid) for pid in client.run(os.getpid).values()]
    assert {log.read_text() for log in logs if log.exists()} == {"n_jobs=1"}


def test_table_models_predict_lazily_on_a_dataframe(client):
    table, prices = make_houses(200)
    model = vicinal.TableRegressor(n_neighbors=5).fit(table.drop("house_id"), prices)
    table = make_houses(50, seed=1)[0].drop("house_id").to_pandas()
    frame = dd.from_pandas(table, npartitions=3)
    assert_array_equal(model.predict(frame).compute(), model.predict(table))
    assert_array_equal(model.predict_interval(frame).compute(), model.predict_interval(table))
    assert_array_equal(model.kneighbors(frame)[1].compute(), model.kneighbors(table)[1])


def test_the_command_distributes_files_and_reports_their_warnings(
    client, predict_arguments, tmp_path
):
    def get_warning_state():
        return id(warnings.showwarning), sum("Vicinal" in str(item) for item in warnings.filters)

    warning_state = client.run(get_warning_state)
    result = run_command(*predict_arguments)
    written = pl.read_parquet(tmp_path / "out" / "a.parquet")
    assert_array_equal(
        written["prediction"], vicinal.load(tmp_path / "model").predict(make_loans(200)[0][:120])
    )
    assert len(pl.read_csv(tmp_path / "out" / "b.csv")) == 80
    assert "b.csv: Column 'job'" in result.stderr
    assert client.run(get_warning_state) == warning_state


def test_a_worker_on_another_version_is_named(client, predict_arguments):
    def set_version(version):
        import vicinal

        vicinal.__version__ = version

    address = min(client.nthreads())
    blocks = da.from_array(X, chunks=UNEVEN_CHUNKS)
    partitioned, local = (vicinal.NearestNeighbors().fit(points) for points in (blocks, X))
    client.run(set_version, "0.0.1", workers=[address])
    try:
        for method, data in [
            (vicinal.NearestNeighbors().fit, blocks),
            (partitioned.kneighbors, QUERIES),
            (local.kneighbors, blocks),
        ]:
            with pytest.raises(ValueError, match=f"{address} has Vicinal 0.0.1, but this process"):
                method(data)
        assert "0.0.1" in run_command(*predict_arguments, exit_code=1).stderr
    finally:
        client.run(set_version, vicinal.__version__)


@pytest.mark.parametrize("has_lazy_queries", [False, True])
def test_a_worker_killed_during_a_search_changes_no_result(client, tmp_path, has_lazy_queries):
    client.wait_for_workers(2)
    worker_pids, trigger = set(client.run(os.getpid).values()), tmp_path / "trigger"

    def compute_manhattan(a, b):
        if os.getpid() in worker_pids and trigger.exists():
            try:
                trigger.unlink()
            except FileNotFoundError:  # the other worker was first
                pass
            else:
                os.kill(os.getpid(), signal.SIGKILL)
        return np.abs(a - b).sum()

    points, queries = da.from_array(X[:120], chunks=(25, 3)), QUERIES[:10]
    model = vicinal.KNeighborsRegressor(metric=compute_manhattan).fit(points, Y[:120])
    expected = vicinal.KNeighborsRegressor(p=1).fit(X[:120], Y[:120]).predict(queries)
    trigger.touch()
    first_queries = da.from_array(queries, chunks=(4, 3)) if has_lazy_queries else queries
    assert_allclose(model.predict(first_queries), expected)
    assert len(worker_pids - set(client.run(os.getpid).values())) == 1
    assert_allclose(model.predict(queries), expected)
