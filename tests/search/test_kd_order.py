"""The k-d order and the bounding boxes, against NumPy."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from search_reference import DISTRIBUTIONS

from vicinal._search.dense.boxes import FANOUT, store_boxes, store_parent_boxes
from vicinal._search.dense.kd_order import compute_kd_order
from vicinal._search.simd.intrinsics import load_vector
from vicinal._search.simd.ordering import SORTED_LANES, get_ranked_lane, merge_lowest
from vicinal._search.sorting import PADDING
from vicinal._utils.jit import jit_kernel


def pad_codes(values, dtype=np.float32):
    values = np.clip(values, -30_000, 30_000)
    return np.append(values, np.zeros(PADDING)).astype(dtype)[:-PADDING].reshape(values.shape)


@settings(max_examples=80, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(
    distribution=st.sampled_from(list(DISTRIBUTIONS)),
    size=st.sampled_from([1, 7, 33, 513, 3000, 20_000]),
    width=st.sampled_from([1, 3, 17]),
    leaf_size=st.sampled_from([6, 32, 128, 2**14]),
    bin_factor=st.sampled_from([None, 0.5, 1, 4, 512]),
    dtype=st.sampled_from([np.float32, np.int16]),
)
def test_the_order_permutes_each_bin(distribution, size, width, leaf_size, bin_factor, dtype):
    codes = pad_codes(DISTRIBUTIONS[distribution](np.random.default_rng(0), (size, width)), dtype)
    bin_size = bin_factor and int(bin_factor * leaf_size)
    order = compute_kd_order(codes, leaf_size, 2, bin_size)
    np.testing.assert_array_equal(np.sort(order), np.arange(size))
    if bin_size:
        np.testing.assert_array_equal(order // bin_size, np.arange(size) // bin_size)


@pytest.mark.parametrize("distribution", ["normal", "heavy tails", "few values"])
def test_one_column_comes_out_nearly_sorted_by_leaf(distribution):
    codes = pad_codes(DISTRIBUTIONS[distribution](np.random.default_rng(0), (32 * 700, 1)))
    leaves = np.sort(codes[compute_kd_order(codes, 32, 2)].reshape(-1, 32))
    assert (leaves.ravel() == np.sort(codes.ravel())).mean() > 0.9


@pytest.mark.parametrize("width", [1, 8, 11])
def test_boxes_and_their_parents_enclose_their_rows_tightly(width):
    rng = np.random.default_rng(0)
    codes, order = pad_codes(rng.normal(size=(200, width))), rng.permutation(200).astype(np.int32)
    nodes, parents = (np.full((n, width, 2, FANOUT), np.nan, np.float32) for n in (2, 1))
    store_boxes(codes, order, 7, nodes, 0)
    store_parent_boxes(nodes, 29, parents)
    for result, run_size in (nodes, 7), (parents, 7 * FANOUT):
        starts = np.arange(0, 200, run_size)
        expected = [f.reduceat(codes[order], starts) for f in (np.minimum, np.maximum)]
        corners = result.transpose(2, 0, 3, 1).reshape(2, -1, width)[:, : len(starts)]
        np.testing.assert_array_equal(corners, expected)


@jit_kernel(vectorize=False)
def rank_lowest_values(values, result):
    lowest = merge_lowest(load_vector(values, 0, 16), load_vector(values, 16, 32))
    for rank in range(SORTED_LANES):
        result[rank] = get_ranked_lane(lowest, rank)


@pytest.mark.parametrize("seed", range(20))
def test_the_sorting_network_ranks_all_but_the_largest_of_each_lane(seed):
    values = np.random.default_rng(seed).integers(40, size=(3, SORTED_LANES)).astype(np.float32)
    result = np.empty(SORTED_LANES, np.float32)
    rank_lowest_values(values, result)
    np.testing.assert_array_equal(result, np.sort(np.sort(values, 0)[:2], None)[:SORTED_LANES])
