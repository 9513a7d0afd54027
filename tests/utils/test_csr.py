import numpy as np
from numpy.testing import assert_array_equal

from vicinal._utils import csr

COUNTS = np.array([0, 2, 0, 3, 0])
INDPTR = np.array([0, 0, 2, 2, 5, 5])
VALUES = np.array([1, 2, 4, 8, 16])


def test_layout_is_derived_from_counts():
    assert_array_equal(csr.build_indptr(COUNTS), INDPTR)
    assert_array_equal(csr.expand_row_indices(INDPTR), [1, 1, 3, 3, 3])
    assert_array_equal(csr.compute_entry_ranks(COUNTS), [0, 1, 0, 1, 2])


def test_selection_follows_the_given_rows_and_entries():
    assert_array_equal(csr.select_entries(INDPTR, np.array([3, 0, 1])), [2, 3, 4, 0, 1])
    assert_array_equal(csr.filter_indptr(INDPTR, VALUES % 3 == 1), [0, 0, 1, 1, 3, 3])


def test_empty_rows_have_no_values():
    assert_array_equal(csr.sum_rows(INDPTR, VALUES), [0, 3, 0, 28, 0])
    assert_array_equal(csr.sum_rows(np.zeros(3, int), VALUES[:0]), [0, 0])
    assert [row.tolist() for row in csr.split_rows(INDPTR, VALUES)[:3]] == [[], [1, 2], []]
