import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.sparse import csr_array

from vicinal import Recommender
from vicinal._recommender.rating_format import read_training_ratings

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")


def build_reference_model(original, rows):
    """Return a model that holds `rows`, with the learned parameters of `original`."""
    interactions = read_training_ratings(rows, "user", "item", "rating", []).interactions
    old_indices = {item: index for index, item in enumerate(original.items_)}
    indices = [old_indices.get(item, -1) for item in interactions.items]
    weights = np.pad(original.fitted_.weights.toarray(), (0, 1))[np.ix_(indices, indices)]
    reference = Recommender()
    reference.fitted_ = replace(
        original.fitted_, interactions=interactions, weights=csr_array(weights)
    )
    return reference


@pytest.mark.parametrize("seed", range(3))
def test_any_sequence_of_updates_equals_a_fresh_matrix_under_the_same_weights(model, ratings, seed):
    rng, updated = np.random.default_rng(seed), copy.copy(model)
    rows, next_number = ratings.with_row_index("number"), len(ratings)
    for _ in range(6):
        new = pl.DataFrame(
            {
                "user": rng.integers(-5, 160, 30),
                "item": rng.integers(-3, 50, 30),
                "rating": rng.integers(1, 6, 30),
            }
        )
        rows = pl.concat([rows, new.with_row_index("number", next_number)])
        next_number += len(new)
        removed = rng.choice(rows["number"].to_numpy(), 150, replace=False)
        rows = rows.filter(~pl.col("number").is_in(removed))
        assert updated.add_rows(new).remove_rows(removed) is updated

        reference = build_reference_model(model, rows)
        assert updated.users_.equals(reference.users_)
        np.testing.assert_allclose(updated.predict(rows), reference.predict(rows))
        for user in rng.choice(reference.users_, 4):
            assert_frame_equal(updated.recommend(user), reference.recommend(user))


def test_a_new_user_gets_recommendations_and_other_users_keep_theirs(model):
    updated = copy.copy(model).add_rows([(999, 1, 5), (999, 4, 5), (999, 0, 1)])
    assert set(updated.recommend(999, n=5)["item"] % 3) == {1}
    assert_frame_equal(updated.recommend(7, n=3), model.recommend(7, n=3))
    assert updated.predict([(999, 7)])[0] > updated.predict([(999, 3)])[0]


def test_an_id_of_another_type_stays_distinct(model):
    titles = {"item": range(45), "title": [f"Film {n}" for n in range(45)]}
    updated = copy.copy(model).set_titles(titles).add_rows([("007", "x1", 5), ("7", "x1", 5)])
    assert {"007", "7"} <= set(updated.users_)
    assert len(updated.users_) == len(model.users_) + 1
    expected = [f"Film {item}" for item in model.recommend(8, n=3)["item"]]
    assert updated.recommend(8, n=3)["title"].to_list() == expected


def test_rows_are_removed_by_number_pair_or_user(model, ratings):
    rows = ratings.with_row_index().filter(user=3)
    for selection in (rows["index"], rows.select("user", "item").rows(), {"user": [3]}):
        updated = copy.copy(model).remove_rows(selection)
        assert 3 not in updated.users_
        assert updated.fitted_.interactions.matrix.nnz == len(ratings) - len(rows)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([0], r"\b0\b"), ([10**6], "1,?000,?000"), ([(999, 0)], "user 999 and item 0")],
)
def test_a_failed_removal_changes_nothing(model, rows, message):
    updated = copy.copy(model).remove_rows([0])
    state = updated.fitted_
    with pytest.raises(ValueError, match=message):
        updated.remove_rows(rows)
    assert updated.fitted_ is state


def test_drift_is_reported_for_changed_ratings_and_new_items(ratings):
    is_new = np.random.default_rng(0).random(len(ratings)) < 0.1
    model, new = Recommender().fit(ratings.filter(~is_new)), ratings.filter(is_new)
    assert not model.detect_drift(new).has_drifted
    assert "RMSE" in model.detect_drift(new.with_columns(rating=6 - pl.col("rating"))).reasons[0]
    report = model.detect_drift(new.with_columns(pl.col("item") + 100))
    assert "without learned weights" in report.reasons[0] and "refit" in str(report)
    assert model.detect_drift(ratings.filter(~is_new)).evaluation is None
