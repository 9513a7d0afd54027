"""The sparse kernels against dense reference implementations."""

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array

from vicinal._recommender import item_weights, rating_prediction
from vicinal._recommender.item_weights import learn_item_weights
from vicinal._recommender.ranking import ItemRanker
from vicinal._recommender.rating_scale import RatingScale

SHAPES = [(0, 40, 12), (1, 25, 150), (2, 400, 70), (3, 150, 260)]


def make_dense_ratings(seed, user_count, item_count):
    """Return long-tailed ratings without ties, with 0 for no rating."""
    rng = np.random.default_rng(seed)
    density = rng.random((user_count, 1)) * rng.random(item_count) ** 2
    return rng.uniform(1, 5, density.shape) * (rng.random(density.shape) < density)


def compute_reference_weights(preferences):
    lengths = (preferences > 0).sum(axis=1)
    user_weights = np.maximum(lengths, 1) ** -item_weights.USER_DAMPING
    gram = preferences.T * (user_weights / np.average(user_weights, weights=lengths)) @ preferences
    squared_norms = gram.diagonal()
    system = gram + np.diag(item_weights.RIDGE + item_weights.RELATIVE_RIDGE * squared_norms)
    coefficients = np.zeros_like(gram)
    counts = item_weights._choose_neighbor_counts((preferences > 0).sum(axis=0))
    for item, count in enumerate(counts):
        similarities = gram[item] / (squared_norms + 3) ** item_weights.NEIGHBOR_DAMPING
        order = np.argsort(-similarities)
        if neighbors := [j for j in order if j != item and similarities[j] > 0][:count]:
            factor = np.linalg.cholesky(system[np.ix_(neighbors, neighbors)])
            target = np.linalg.solve(factor, gram[item, neighbors])
            coefficients[item, neighbors] = nnls(factor.T, target)[0]
    diagonal = system.diagonal()
    reverse = item_weights.REVERSE_WEIGHT_FACTOR * coefficients * diagonal / diagonal[:, None]
    discounts = (squared_norms + 1) ** -item_weights.RECOMMENDATION_DAMPING
    return np.maximum(coefficients.T, reverse) * discounts


def compute_reference_predictions(ratings, params):
    is_rated = ratings > 0
    user_counts, item_counts = is_rated.sum(axis=1, keepdims=True), is_rated.sum(axis=0)
    mean = ratings[is_rated].mean()
    user_biases = np.zeros((len(ratings), 1))
    for _ in range(rating_prediction.BIAS_ITERATIONS):
        item_biases = ((ratings - mean - user_biases) * is_rated).sum(axis=0)
        item_biases /= item_counts + rating_prediction.ITEM_PRIOR_COUNT
        user_biases = ((ratings - mean - item_biases) * is_rated).sum(axis=1, keepdims=True)
        user_biases /= user_counts + rating_prediction.USER_PRIOR_COUNT
    baseline = mean + user_biases + item_biases
    residuals = (ratings - baseline) * is_rated
    common_counts, squares = is_rated.T @ is_rated.astype(float), residuals.T**2 @ is_rated
    correlations = residuals.T @ residuals / np.sqrt(squares * squares.T + 1e-30)
    correlations = np.maximum(correlations + rating_prediction.CORRELATION_OFFSET, 0)
    correlations *= common_counts / (common_counts + rating_prediction.CORRELATION_PRIOR_COUNT)
    cosines = common_counts / np.sqrt(np.outer(item_counts, item_counts) + 1e-30)
    similarities = (correlations * cosines) ** 2
    np.fill_diagonal(similarities, 0)
    corrections = residuals @ similarities / (is_rated @ similarities + params.shrinkage)
    return np.clip(baseline + params.gain * corrections, ratings[is_rated].min(), ratings.max())


@pytest.mark.parametrize(("seed", "user_count", "item_count"), SHAPES)
def test_weights_solve_the_nonnegative_ridge_regressions(seed, user_count, item_count):
    preferences = make_dense_ratings(seed, user_count, item_count) / 3
    weights = learn_item_weights(csr_array(preferences), None).toarray()
    np.testing.assert_allclose(weights, compute_reference_weights(preferences), atol=2e-4)
    assert weights.max() > 0.01


@pytest.mark.parametrize(("seed", "user_count", "item_count"), SHAPES)
def test_predictions_match_the_dense_formula(seed, user_count, item_count):
    ratings = make_dense_ratings(seed, user_count, item_count)
    matrix = csr_array(ratings)
    scale = RatingScale.from_ratings(matrix.data)
    params = rating_prediction.tune_shrinkage(matrix, scale, None)
    order = np.random.default_rng(seed).permutation(ratings.size)
    predictor = rating_prediction.RatingPredictor(matrix, scale)
    predicted = predictor.predict(*np.divmod(order, item_count), params, None)
    expected = compute_reference_predictions(ratings, params).ravel()[order]
    np.testing.assert_allclose(predicted, expected, atol=1e-3)


def test_ranking_returns_the_largest_sums_and_reasons_their_largest_terms():
    ratings = make_dense_ratings(4, 80, 60)
    matrix = csr_array(ratings)
    scale, weights = RatingScale.from_ratings(matrix.data), learn_item_weights(matrix / 3, None)
    ranker = ItemRanker(matrix, scale, weights)
    for user, row in enumerate(ratings):
        terms = (scale.compute_preferences(row) * (row > 0))[:, None] * weights.toarray()
        totals = terms.sum(axis=0) * (row == 0)
        profile = ranker.build_profile(user)
        items, scores = ranker.rank_items(profile, 5)
        np.testing.assert_allclose(scores, np.sort(totals)[::-1][:5], rtol=1e-5)
        np.testing.assert_allclose(scores, totals[items], rtol=1e-5)
        for item, reasons in zip(items, ranker.find_reasons(profile, items), strict=True):
            assert reasons == [j for j in np.argsort(-terms[:, item])[:3] if terms[j, item] > 0]


def test_weights_do_not_depend_on_the_thread_count():
    preferences = csr_array(make_dense_ratings(5, 100, 300))
    assert (learn_item_weights(preferences, 1) != learn_item_weights(preferences, 2)).nnz == 0


def test_long_histories_are_subsampled(monkeypatch):
    monkeypatch.setattr(item_weights, "MAX_HISTORY_LENGTH", 7)
    preferences = csr_array(np.array([[1.0] * 30, [1.0] * 5 + [0] * 25]))
    assert np.diff(item_weights._discount_active_users(preferences).indptr).tolist() == [7, 5]
