"""Dask arrays and dataframes as input: consistent row order, and lazy results from any model."""

import re
from copy import copy
from typing import Any

import numpy as np
from numpy import ndarray
lazy import dask
lazy import dask.array as da

from vicinal._utils.cluster import check_worker_versions

# Dask is an optional dependency without complete type hints.
type DaskCollection = Any
type Delayed = Any

# A model fitted on Dask processes a block by starting more tasks, and releases its thread while
# it waits for them. Without a limit, the cluster would load every block at once.
_MAX_WAITING_BLOCKS = 4
_SHUFFLE_TASK = re.compile("diskshuffle|shuffle-transfer|hash-join-transfer")


def is_dask(data: object) -> bool:
    """Return whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def is_dask_array(data: DaskCollection) -> bool:
    """Return whether a Dask collection is an array, as opposed to a dataframe or series."""
    return isinstance(data, da.Array)


def align_row_order(*inputs: Any) -> list[Any]:
    """Return `inputs`, with the Dask collections among them persisted if they shuffle rows.

    A merge or shuffle orders its rows differently in each evaluation, so columns of its result
    line up only if they are evaluated once and together.
    """
    lazy_inputs = {i: data for i, data in enumerate(inputs) if is_dask(data)}
    shuffles = {i: _find_shuffles(data) for i, data in lazy_inputs.items()}
    shuffled = {i: data for i, data in lazy_inputs.items() if shuffles[i]}
    if not shuffled:
        return list(inputs)
    # Dataframes are optimized into one shared shuffle. An array's graph is already fixed.
    graphs = {shuffles[i] if is_dask_array(data) else None for i, data in shuffled.items()}
    if len(graphs) > 1:
        raise ValueError(
            "X and y (or sample_weight) come from separate evaluations of a Dask merge or shuffle, "
            "so their rows would not line up. Pass the dataframe's columns themselves, or call "
            ".persist() on the dataframe before converting its columns to arrays."
        )
    persisted = dict(zip(shuffled, dask.persist(*shuffled.values()), strict=True))
    return [persisted.get(i, data) for i, data in enumerate(inputs)]


def _find_shuffles(data: DaskCollection) -> frozenset[str]:
    """Return the names of the tasks in the graph of `data` that reorder dataframe rows."""
    names = {key[0] if isinstance(key, tuple) else key for key in data.__dask_graph__()}
    return frozenset(name for name in names if _SHUFFLE_TASK.match(str(name)))


def to_row_blocks(data: DaskCollection) -> tuple[list[Delayed], tuple[float, ...]]:
    """Return delayed blocks of whole rows, and their row counts (NaN where unknown)."""
    if data.ndim != 2:
        raise ValueError(f"Expected 2D data, with a row for each sample. Got {data.ndim}D.")
    if not is_dask_array(data):
        return data.to_delayed(), (np.nan,) * data.npartitions
    if data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    return list(data.to_delayed().ravel()), data.chunks[0]


def broadcast_value(value: object) -> Delayed:
    """Wrap `value` in one task, so that each worker receives it once."""
    return dask.delayed(value, traverse=False)


def map_partitions_lazily(
    model: object,
    method: str,
    X: DaskCollection,
    like: ndarray | list[ndarray] | tuple[ndarray, ...],
    *,
    starts_tasks: bool = False,
    **arguments: object,
) -> DaskCollection:
    """Return `model.method(X, **arguments)` as a Dask array, with one block per block of rows.

    `like` is an array without rows that has the result's dtype and width, or a list or tuple of
    such arrays. `starts_tasks` says that the model itself was fitted on Dask.
    """
    check_worker_versions()
    blocks, row_counts = to_row_blocks(X)
    shared = broadcast_value(copy_single_threaded(model)), method, broadcast_value(arguments)
    results: list[Delayed] = []
    for block_index, block in enumerate(blocks):
        must_wait = starts_tasks and block_index >= _MAX_WAITING_BLOCKS
        predecessor = results[-_MAX_WAITING_BLOCKS] if must_wait else None
        results.append(dask.delayed(_call_method)(*shared, block, like, predecessor))

    def concatenate_blocks(parts: list[Delayed], empty: ndarray) -> DaskCollection:
        shapes = [(row_count, *empty.shape[1:]) for row_count in row_counts]
        return da.concatenate(
            [da.from_delayed(*pair, meta=empty) for pair in zip(parts, shapes, strict=True)]
        )

    if isinstance(like, ndarray):
        return concatenate_blocks(results, like)
    return type(like)(
        concatenate_blocks([result[output] for result in results], empty)
        for output, empty in enumerate(like)
    )


def copy_single_threaded[Model](model: Model) -> Model:
    """Return a copy with `n_jobs=1`, because Dask's workers already run one task per core."""
    model = copy(model)
    vars(model)["n_jobs"] = 1
    return model


def _call_method(
    model: object,
    method: str,
    arguments: dict[str, object],
    block: ndarray,
    like: object,
    _predecessor: object,
) -> object:
    return getattr(model, method)(block, **arguments) if block.shape[0] else like
