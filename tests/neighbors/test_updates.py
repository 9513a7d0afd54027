"""After any sequence of updates, an estimator equals a fresh one on the remaining rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from vicinal import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    LocalOutlierFactor,
    NearestNeighbors,
)


class UpdateMachine(RuleBasedStateMachine):
    @initialize(
        model=st.sampled_from([KNeighborsClassifier(3), KNeighborsRegressor(3, p=1)]),
        level_count=st.sampled_from([3, 1000]),
        row_count=st.sampled_from([12, 300]),
        seed=st.integers(0, 99),
    )
    def fit_model(self, model, level_count, row_count, seed):
        self.rng, self.level_count = np.random.default_rng(seed), level_count
        self.X, self.y = self.make_points(row_count), self.rng.integers(2, 5, row_count)
        self.weights, self.is_live = np.ones(row_count), np.ones(row_count, bool)
        self.model = clone(model).fit(self.X, self.y)

    def make_points(self, count):
        return self.rng.integers(0, self.level_count, (count, 2)).astype(float)

    @rule(count=st.integers(1, 40), is_weighted=st.booleans())
    def add_rows(self, count, is_weighted):
        X, y = self.make_points(count), self.rng.integers(0, 8, count)
        weights = self.rng.integers(1, 4, count) if is_weighted else np.ones(count)
        assert self.model.add_rows(X, y, weights if is_weighted else None) is self.model
        self.X, self.y = np.vstack([self.X, X]), np.append(self.y, y)
        self.weights = np.append(self.weights, weights)
        self.is_live = np.append(self.is_live, np.ones(count, bool))

    @precondition(lambda self: self.is_live.sum() > 10)
    @rule(fraction=st.sampled_from([0.1, 0.5]))
    def remove_rows(self, fraction):
        live = np.flatnonzero(self.is_live)
        numbers = self.rng.choice(live, int(fraction * len(live)), replace=False)
        assert self.model.remove_rows(numbers) is self.model
        self.is_live[numbers] = False

    @invariant()
    def check_against_fresh_fit(self):
        live, queries, model = np.flatnonzero(self.is_live), self.make_points(6), self.model
        fresh = clone(model).fit(self.X[live], self.y[live], self.weights[live])
        assert_array_equal(model.row_numbers_, live)
        assert_allclose(model.predict(queries), fresh.predict(queries))
        assert_allclose(model.predict(None), fresh.predict(None))
        if isinstance(model, KNeighborsClassifier):
            assert_array_equal(model.classes_, fresh.classes_)
            assert_allclose(model.predict_proba(queries), fresh.predict_proba(queries))
        mask = self.rng.random(len(self.X)) < 0.5
        mask[live[:3]] = True
        distances, rows = fresh.kneighbors(queries, mask=mask[live])
        assert_array_equal(model.kneighbors(queries, mask=mask), (distances, live[rows]))


TestUpdates = UpdateMachine.TestCase
TestUpdates.settings = settings(
    max_examples=20, stateful_step_count=8, deadline=None, derandomize=True, database=None
)


def test_removed_numbers_are_not_reused_and_keep_their_graph_columns():
    model = KNeighborsTransformer(n_neighbors=1, mode="connectivity").fit([[0], [1], [5]])
    model.remove_rows([2]).add_rows([[5]])
    assert_array_equal(model.transform([[5]]).toarray(), [[0, 0, 0, 1]])
    assert len(model.get_feature_names_out()) == 4
    with pytest.raises(ValueError, match="2"):
        model.remove_rows([2])


def test_estimated_variances_are_kept():
    model = NearestNeighbors(n_neighbors=1, metric="seuclidean").fit([[0], [1], [2]])
    assert_array_equal(model.add_rows([[100]]).kneighbors([[97]]), ([[3]], [[3]]))


def test_local_outlier_factor_scores_the_updated_rows():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = LocalOutlierFactor(novelty=True).fit(X[:40]).add_rows(X[40:]).remove_rows(range(10))
    fresh = LocalOutlierFactor(novelty=True).fit(X[10:])
    assert_array_equal(model.negative_outlier_factor_, fresh.negative_outlier_factor_)
    assert_array_equal(model.score_samples(X[:10]), fresh.score_samples(X[:10]))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2]], ["a"], "features"),
        ([[np.nan]], ["a"], "NaN"),
        ([[1]], ["a", "b"], "inconsistent numbers"),
        ([[1]], [3], "same type"),
        ([[1]], [["a", "b"]], "2 outputs"),
    ],
)
def test_rejected_update_leaves_the_estimator_unchanged(X, y, message):
    model = KNeighborsClassifier(1).fit([[0], [5]], ["a", "b"])
    with pytest.raises(ValueError, match=message):
        model.add_rows(X, y)
    assert model.n_samples_fit_ == 2
    assert model.add_rows([[1]], ["a longer label"]).predict([[1]]) == "a longer label"


def test_concurrent_queries_see_whole_updates_and_no_update_is_lost():
    model = KNeighborsRegressor(2).fit([[100], [101]], [-1, 1])

    def update_and_predict(step):
        # Each pair of rows averages to 0, and any other two rows do not.
        return model.add_rows([[step], [step]], [-step, step]).predict([[0]])

    with ThreadPoolExecutor(4) as pool:
        assert not np.any(list(pool.map(update_and_predict, range(60, 0, -1))))
    assert model.n_samples_fit_ == 122
