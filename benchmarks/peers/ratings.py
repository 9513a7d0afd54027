"""Surprise and implicit, for `benchmarks/ratings.py`. This module runs in the peer interpreter."""

import itertools
import time
from functools import partial

import numpy as np
import pandas as pd
import surprise
from implicit import nearest_neighbours
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits


def predict_with_surprise(users, items, ratings, test_users, test_items):
    """Return the predicted ratings, and the wall-clock and CPU seconds of fit and predict."""
    frame = pd.DataFrame({"user": users, "item": items, "rating": ratings})
    pairs = list(zip(test_users.tolist(), test_items.tolist(), strict=True))
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    reader = surprise.Reader(rating_scale=(ratings.min(), ratings.max()))
    training_set = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
    options = {"name": "pearson_baseline", "user_based": False}
    model = surprise.KNNBaseline(sim_options=options, verbose=False).fit(training_set)
    predicted = np.array([model.predict(*pair).est for pair in pairs])
    return predicted, time.perf_counter() - wall_start, time.process_time() - cpu_start


def list_model_factories(family):
    if family == "item k-NN":
        classes = (
            nearest_neighbours.CosineRecommender,
            nearest_neighbours.TFIDFRecommender,
            nearest_neighbours.BM25Recommender,
        )
        return [partial(cls, K=k) for cls in classes for k in (5, 20, 100, 500)]
    if family == "ALS":
        grid = itertools.product((32, 64, 128), ((10, 1), (30, 4), (60, 4), (100, 10)))
        return [
            partial(AlternatingLeastSquares, factors, regularization, alpha, random_state=0)
            for factors, (regularization, alpha) in grid
        ]
    return [partial(AlternatingLeastSquares, random_state=0)]


def recommend_with_implicit(family, users, items, ratings, shape, min_ratings, n):
    """Return the (users, n) lists of each model of `family`, for each of `min_ratings`."""
    results = []
    for create_model, min_rating in itertools.product(list_model_factories(family), min_ratings):
        keep = ratings >= min_rating
        matrix = csr_matrix((np.ones(keep.sum()), (users[keep], items[keep])), shape)
        with threadpool_limits(1, "blas"):
            model = create_model()
            model.fit(matrix, show_progress=False)
        if family == "item k-NN":
            scores = (matrix @ model.similarity).toarray()
        else:
            scores = model.user_factors @ model.item_factors.T
        scores[users, items] = -np.inf
        best = np.argpartition(-scores, n, axis=1)[:, :n]
        order = np.argsort(-np.take_along_axis(scores, best, 1))
        results.append(np.take_along_axis(best, order, 1))
    return results
