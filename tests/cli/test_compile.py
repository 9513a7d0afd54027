import subprocess

import pytest
from commands import run_command, run_json_command

from vicinal._batch import background_compilation, warm_up
from vicinal._recommender import rating_prediction
from vicinal._search import build_index
from vicinal._utils import jit


def test_a_second_compile_finds_nothing_to_do(monkeypatch):
    monkeypatch.setattr(warm_up, "ROW_COUNT", 30)
    monkeypatch.setattr(warm_up, "compile_search_kernels", lambda: None)  # dozens of variants
    run_command("compile")
    assert rating_prediction._sum_neighbors_kernel.signatures
    assert run_json_command("compile")["result"] == {"compiled": 0}


def test_compile_stops_if_the_cache_cannot_be_written(monkeypatch):
    def raise_no_locator(function):
        raise RuntimeError("no locator available")

    monkeypatch.setattr(jit, "KernelCache", raise_no_locator)
    assert "NUMBA_CACHE_DIR" in run_command("compile", exit_code=1).stderr


@pytest.fixture
def processes(monkeypatch):
    """The background processes started on a machine with two cores."""
    started, start_process = [], subprocess.Popen

    def record_process(*args, **kwargs):
        started.append(start_process(*args, **kwargs))
        return started[-1]

    monkeypatch.setattr(background_compilation.subprocess, "Popen", record_process)
    monkeypatch.setattr(background_compilation, "get_thread_count", lambda n_jobs: n_jobs or 2)
    return started


def test_background_compilation_runs_only_until_a_search_is_compiled(processes, monkeypatch):
    with monkeypatch.context() as context:
        context.setattr(background_compilation, "_is_first_run", lambda: True)
        with background_compilation.compile_in_background(None):
            assert processes[0].wait(120) == 0
        with background_compilation.compile_in_background(n_jobs=1):
            assert len(processes) == 1
    build_index([[0.0]]).query_knn([[0.0]], 1)
    with background_compilation.compile_in_background(None):
        assert len(processes) == 1


def test_a_failed_fit_ends_the_background_process(processes, monkeypatch):
    monkeypatch.setattr(background_compilation, "_is_first_run", lambda: True)
    with pytest.raises(KeyboardInterrupt), background_compilation.compile_in_background(None):
        raise KeyboardInterrupt
    assert processes[0].wait(5) != 0


def test_a_fit_goes_on_if_the_background_process_cannot_start(processes, monkeypatch, tmp_path):
    monkeypatch.setattr(background_compilation, "_is_first_run", lambda: True)
    monkeypatch.setattr("sys.executable", str(tmp_path / "missing"))
    with background_compilation.compile_in_background(None):
        assert not processes
