"""Shares, adjustments, mixtures and tied votes on small examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal._search import build_index
from vicinal._voting import (
    WEIGHT_FUNCTIONS,
    ClassAggregates,
    NeighborWeights,
    ValueAggregates,
    VoteParams,
    WeightedNeighborSearch,
    mix_neighbor_weights,
    select_class_indices,
)

ORIGIN = np.zeros((1, 1))


def make_search(*coordinates):
    return WeightedNeighborSearch(build_index(np.array(coordinates, float)[:, None]))


def test_function_of_rank_gives_tied_rows_the_mean_of_their_slots():
    params = VoteParams(3, lambda distances: [5, 3, 2])
    weights = make_search(1, -1, 2, -2, 9).compute_weights(ORIGIN, params)
    assert_allclose(weights.expand_rows().shares, [0.4, 0.4, 0.1, 0.1])


@pytest.mark.parametrize("function", WEIGHT_FUNCTIONS)
def test_weights_do_not_underflow_far_from_the_rows(function):
    queries, targets = np.array([[1e7], [-1e100]]), ValueAggregates(np.arange(4.0))
    means = make_search(0, 1, 2, 3).predict(queries, VoteParams(2, function), targets)
    assert 2.5 <= means[0, 0] <= 3
    assert means[1, 0] == pytest.approx(1.5)


def test_tied_vote_goes_to_the_first_or_the_nearer_class():
    search = make_search(1, 9)
    classes = ClassAggregates(np.array([1, 0]), 3)
    weights = search.compute_weights(ORIGIN, VoteParams(2))
    distances, probabilities = weights.compute_class_distances(classes), weights.average(classes)
    assert_array_equal(distances, [[9, 1, np.inf]])
    assert select_class_indices(probabilities.copy()) == 0
    assert select_class_indices(probabilities, distances) == probabilities.argmax() == 1
    assert_allclose(probabilities, [[0.5, 0.5, 0]])


def test_rounding_error_does_not_decide_a_vote():
    probabilities = np.array([[0.3, 0.1 + 0.2, 0.2, 0.2]])
    assert select_class_indices(probabilities) == probabilities.argmax() == 0


def test_mixture_predicts_the_weighted_mean_of_its_members():
    rng = np.random.default_rng(0)
    targets, coefficients, members = ValueAggregates(rng.normal(size=400)), [0.5, 0.3, 0.2], []
    for level_count in 3, 20, 1000:
        points = rng.integers(0, level_count, (400, 2)).astype(float)
        search = WeightedNeighborSearch(build_index(points), rng.random(400))
        params = VoteParams(30, "softmax", 0.01)
        weights = search.compute_weights(points[:9], params, excluded_indices=np.arange(9))
        adjustments = rng.normal(size=len(weights.indices)) if level_count < 1000 else None
        members.append(weights.with_adjustments(adjustments))
    mixture = mix_neighbor_weights(members, coefficients)
    expected = np.average([member.average(targets) for member in members], 0, coefficients)
    assert_allclose(mixture.average(targets), expected)
    matrix = mixture.to_csr(400)
    assert_allclose(matrix.sum(axis=1), 1)
    assert np.count_nonzero(matrix.toarray()) == len(mixture.indices)  # no row is listed twice


def test_mixture_ignores_a_member_without_voters():
    first = NeighborWeights.from_shares(np.array([0, 1, 1, 1]), np.array([4]), *np.ones((2, 1)))
    second = NeighborWeights.from_shares(np.array([0, 1, 2, 2]), np.array([5, 6]), *np.ones((2, 2)))
    mixture = mix_neighbor_weights([first, second], [0.25, 0.75])
    assert_array_equal(mixture.indices, [5, 4, 6])
    assert_array_equal(mixture.shares, [0.75, 0.25, 1])
    assert_array_equal(mixture.distances, [np.nan, 1, np.nan])
    assert_array_equal(mixture.has_voters, [True, True, False])


def test_softmax_combines_its_exponential_power_and_duplicate_terms():
    distances = np.array([0, 1, 3.0])
    params = VoteParams(3, "softmax", 0.5, power=2, distance_offset=4, duplicate_factor=10)
    votes = np.exp(-0.5 * distances) * (1 + distances / 4) ** -2 * [10, 1, 1]
    weights = make_search(*distances).compute_weights(ORIGIN, params)
    assert_allclose(weights.shares, votes / votes.sum())


@pytest.mark.parametrize(
    ("coordinates", "expected"),
    [
        ((1, 5000, 5000 + np.log(3)), [0.6, 0.3, 0.1]),  # the others underflow beside the first
        ((0, 5000, 5001), [1, 0, 0]),
        ((1, 1, 5000), [0.5, 0.5, 0]),
        ((1,), [1]),
    ],
)
def test_max_share_caps_a_single_row_unless_it_is_a_duplicate(coordinates, expected):
    params = VoteParams(3, "softmax", max_share=0.6)
    assert_allclose(make_search(*coordinates).compute_weights(ORIGIN, params).shares, expected)
