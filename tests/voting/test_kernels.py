"""Small jobs interpret the vote's kernels, and get the results of the compiled ones."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vicinal._search import build_index
from vicinal._voting import (
    WEIGHT_FUNCTIONS,
    ClassAggregates,
    ValueAggregates,
    VoteParams,
    WeightedNeighborSearch,
    kernels,
    select_class_indices,
)
from vicinal._voting.warm_up import compile_vote_kernels

NAMES = [
    "find_extents",
    "compute_votes",
    "accumulate_classes",
    "accumulate_values",
    "select_classes",
]


@pytest.mark.parametrize("function", WEIGHT_FUNCTIONS)
@pytest.mark.parametrize("level_count", [3, 30])
def test_interpreted_and_compiled_results_are_identical(function, level_count, monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.integers(0, level_count, (300, 2)) * 0.1
    search = WeightedNeighborSearch(build_index(points), rng.random(300))
    targets = ClassAggregates(np.arange(300) % 3, 3), ValueAggregates(points)
    params = VoteParams(3, function, power=1.5, max_share=0.5)

    def predict_all():
        results = [search.predict(points[:20] * 1.5, params, target) for target in targets]
        return np.column_stack([select_class_indices(results[0]), *results])

    compile_vote_kernels()
    expected = predict_all()
    for name in NAMES:
        assert getattr(kernels, name).signatures
        monkeypatch.setattr(kernels, name, SimpleNamespace(py_func=getattr(kernels, name).py_func))
    monkeypatch.setattr(kernels, "_should_interpret", lambda *_: True)
    assert_array_equal(predict_all(), expected)
