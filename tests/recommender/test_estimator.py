import tracemalloc
import warnings
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from vicinal import Recommender
from vicinal._recommender.rating_scale import is_zero_unrated
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("error")


def make_ratings(**users):
    rows = [(user, *pair) for user, rated in users.items() for pair in rated.items()]
    return pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")


def test_one_common_rating_gives_a_low_similarity():
    frame = make_ratings(
        me={"a": 5, "b": 4, "c": 1},
        similar={"a": 5, "b": 5, "c": 1, "z": 5},
        opposite={"a": 1, "z": 1},
    )
    model = Recommender().fit(frame)
    assert 3.5 < model.predict([("me", "z")])[0] < 5  # follows the similar user, with shrinkage
    assert model.recommend("me")["item"].to_list() == ["z"]
    assert model.similar("z")["score"].max() < 0.1


def test_many_common_users_outweigh_one():
    users = {f"u{n}": {"a": 5, "b" if n % 2 else "c": 5} for n in range(12)}
    model = Recommender().fit(make_ratings(**users, single={"a": 5, "rare": 5}))
    assert model.similar("a")["item"][-1] == "rare"
    assert model.recommend(liked="rare")["item"][0] == "a"


@pytest.mark.parametrize("others", [{}, {"you": {"a": 0, "b": 0}}, {"you": {"a": 4, "b": 2}}])
def test_a_single_zero_rating_gives_finite_results(others):
    model = Recommender().fit(make_ratings(me={"a": 0}, **others))
    with warnings.catch_warnings(action="ignore", category=VicinalWarning):
        predicted, result = model.predict([("me", "a"), ("me", "b")]), model.recommend("me")
    assert np.isfinite(predicted).all()
    assert result["item"].to_list() == ["b"] * len(others)
    assert result["score"].is_finite().all()


def test_a_user_who_has_every_item_gets_an_empty_list():
    result = Recommender().fit(make_ratings(me={"a": 5, "b": 1}, you={"a": 4})).recommend("me")
    assert result.is_empty()
    assert result.schema == {"item": pl.String, "score": pl.Float64, "because": pl.List(pl.String)}


def test_memory_does_not_grow_with_the_square_of_users_or_items(model):
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(100_000), 3)
    items = np.cumsum(rng.integers(1, 10_000, (100_000, 3)), axis=1).ravel()
    frame = pl.DataFrame({"user": users, "item": items, "rating": rng.integers(1, 6, 300_000)})
    tracemalloc.start()
    large = Recommender().fit(frame)
    result, predicted = large.recommend(liked=[items[0]]), large.predict(frame[:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(result), len(predicted)) == (10, 100)
    assert peak < 100e6


def test_recommendations_follow_likes_and_exclude_rated_items(model, ratings):
    for user in range(0, 150, 7):
        history = ratings.filter(user=user)
        result = model.recommend(user, n=100)
        assert sorted([*result["item"], *history["item"]]) == list(range(45))
        assert result["score"].is_sorted(descending=True)
        for item, score, because in result.iter_rows():
            assert (score > 0) == bool(because) == (item % 3 == user % 3)
            assert set(because) <= set(history.filter(pl.col("rating") >= 4)["item"])


def test_popular_items_that_resemble_a_dislike_come_last():
    users = {f"u{n}": {"gore": 5, "more gore": 5} for n in range(5)}
    model = Recommender().fit(make_ratings(**users, you={"tea": 5}, me={"gore": 1}))
    with pytest.warns(VicinalWarning, match="most popular"):
        assert model.recommend("me")["item"].to_list() == ["tea", "more gore"]


def test_liked_items_give_recommendations_without_a_user(model):
    result = model.recommend(liked=[0, 3], n=5)
    assert set(result["item"] % 3) == {0}
    assert not {0, 3} & set(result["item"])
    assert_frame_equal(result, model.recommend(liked=np.array([3, 0, 3]), n=5))
    assert (model.similar(1)["item"] % 3).to_list() == [1] * 10


def test_liked_items_extend_a_user_profile(model):
    assert set(model.recommend(0, liked=[1], n=12)["item"] % 3) == {0, 1}


def test_unknown_users_and_items_fall_back_with_a_warning(model, ratings):
    counts = ratings.filter(pl.col("rating") >= 4)["item"].value_counts()
    expected = counts.sort("count", "item", descending=[True, False])["item"][:3].to_list()
    for query in (
        lambda: model.recommend(999, n=3),
        lambda: model.recommend("nobody", n=3),
        lambda: model.recommend(liked=[999], n=3),
        lambda: model.similar(999, n=3),
    ):
        with pytest.warns(VicinalWarning) as record:
            assert query()["item"].to_list() == expected
        assert "most popular" in str(record[-1].message)
    with pytest.warns(VicinalWarning, match="3 pair"):
        predicted = model.predict([(999, 999), (999, 0), (0, None), (0, 0)])
    assert predicted[0] == pytest.approx(ratings["rating"].mean())
    assert np.isfinite(predicted).all()


def test_a_repeated_pair_counts_once_at_its_mean(ratings, model):
    twice = pl.concat([ratings.with_columns(pl.col("rating") + step) for step in (-1, 1)])
    with pytest.warns(VicinalWarning, match="mean rating"):
        repeated = Recommender().fit(twice)
    np.testing.assert_array_equal(repeated.predict(ratings), model.predict(ratings))


def test_implicit_feedback_ignores_repeats_and_predicts_no_ratings(ratings):
    plays = ratings.filter(pl.col("rating") >= 4).drop("rating")
    model = Recommender(rating=None).fit(plays)
    assert set(model.recommend(4, n=3)["item"] % 3) == {1}
    with pytest.warns(VicinalWarning, match="play or purchase"):
        replayed = Recommender().fit(pl.concat([plays, plays[:200]]))
    assert_frame_equal(replayed.recommend(4), model.recommend(4))
    with pytest.raises(ValueError, match="no ratings"):
        model.predict(plays)


@pytest.mark.parametrize(
    "rescale", [lambda r: r * 20, lambda r: r - 3, lambda r: r > 3, lambda r: r / 5]
)
def test_likes_are_detected_on_any_rating_scale(ratings, rescale):
    model = Recommender().fit(ratings.with_columns(rescale(pl.col("rating"))))
    assert set(model.recommend(5, n=3)["item"] % 3) == {2}


def test_an_outlier_rating_does_not_make_the_others_dislikes(ratings):
    model = Recommender().fit(ratings.with_columns(ratings["rating"].clone().scatter(0, 55)))
    assert (model.recommend(5, n=3)["score"] > 0).all()


def test_counts_given_as_ratings_hold_no_dislikes(ratings):
    plays = ratings.filter(pl.col("rating") >= 4)
    counts = np.random.default_rng(0).zipf(1.7, len(plays))
    model = Recommender().fit(plays.with_columns(rating=np.where(plays["user"] == 5, 1, counts)))
    assert set(model.recommend(5, n=3)["item"] % 3) == {2}


def test_missing_ids_are_skipped_and_missing_ratings_are_implicit_feedback():
    frame = make_ratings(me={"a": 5, "b": None}, you={"a": 4, "b": 4, "c": 5, " ": 3})
    with pytest.warns(VicinalWarning) as record:
        model = Recommender().fit(frame)
    assert [str(warning.message)[:10] for warning in record] == ["Skipped 1 ", "Counted 1 "]
    assert model.recommend("me")["item"].to_list() == ["c"]
    assert 4 < model.predict([("me", "b")])[0] < 5


@pytest.mark.parametrize(
    "convert",
    [
        lambda f: f.sample(fraction=1, shuffle=True, seed=0),
        lambda f: f.cast(pl.Float32),
        lambda f: f.cast(pl.UInt8).lazy(),
        lambda f: f.to_dict(as_series=False),
        lambda f: pa.table(f.to_dict(as_series=False)),
        lambda f: f.to_pandas(),
        lambda f: f.rows(),
        lambda f: f.to_numpy(),
        lambda f: f.to_pandas().astype({"user": "category", "item": "Int64", "rating": str}),
    ],
)
def test_results_do_not_depend_on_container_or_row_order(ratings, model, convert):
    other = Recommender().fit(convert(ratings))
    assert_frame_equal(other.recommend("7"), model.recommend(7.0))
    np.testing.assert_array_equal(other.predict(ratings), model.predict(ratings))


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        [" a", "a"],
        ["AA", "aa"],
        ["NA", "None"],
        [2**63 + 1, 2**63 + 2],
        [1.5, 2.0],
        [date(2024, 1, 1), date(2024, 1, 2)],
    ],
    ids=str,
)
def test_ids_are_returned_as_given(ids):
    frame = pd.DataFrame({"user": [ids[0], *ids], "item": [ids[1], ids[0], ids[0]], "rating": 5})
    model = Recommender().fit(frame)
    assert model.users_.to_list() == model.items_.to_list() == ids
    assert model.recommend(ids[1]).select("item", "because").rows() == [(ids[1], [ids[0]])]


def test_text_matches_a_numeric_id_only_as_it_prints(model):
    with pytest.warns(VicinalWarning, match="No user has the ID '007'|most popular"):
        assert model.recommend("007")["score"].max() == 0


def make_zero_coded_ratings(density):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((60, 40)) < density)
    values = np.where(rng.random(len(users)) < 0.6, 0, rng.integers(7, 10, len(users)))
    return pl.DataFrame({"user": users, "item": items, "rating": values})


def test_a_spike_of_zeros_means_unrated():
    frame = make_zero_coded_ratings(0.5)
    with pytest.warns(VicinalWarning) as record:
        model = Recommender().fit(frame)
    assert "missing_values=[]" in str(record[0].message)
    assert model.predict(frame).mean() == pytest.approx(8, abs=0.1)
    assert Recommender(missing_values=[]).fit(frame).predict(frame).mean() < 4
    with pytest.warns(VicinalWarning, match="implicit feedback"):
        assert model.evaluate([(999, 1, 0), (999, 2, 8)]).scores["mae"].value < 0.5


def test_unrated_pairs_of_an_unpivoted_matrix_can_be_recommended():
    frame = make_zero_coded_ratings(1)
    with pytest.warns(VicinalWarning, match="every user-item pair"):
        model = Recommender(missing_values=0).fit(frame)
    unrated = frame.filter(user=0, rating=0)["item"]
    assert set(model.recommend(0, n=40)["item"]) == set(unrated)


@pytest.mark.parametrize(
    "counts",
    [
        {0: 600, 1: 100},
        {0: 300, 1: 100, 2: 100, 3: 100, 4: 200, 5: 400},
        {0: 200, 50: 100, 100: 300},
        {0: 900, 1: 60, 2: 20, 5: 10, 40: 1},
    ],
    ids=["binary", "J-shaped", "coarse", "counts"],
)
def test_zero_stays_a_rating_on_a_scale_that_includes_it(counts):
    assert not is_zero_unrated(np.repeat(list(counts), list(counts.values())).astype(float))


@pytest.mark.parametrize(
    "names",
    [
        ("userId", "movieId", "rating"),
        ("User-ID", "ISBN", "Book-Rating"),
        ("reviewerID", "asin", "overall"),
        ("Customer ID", "Product", "Stars (1-5)"),
        ("critic", "title", "score"),
    ],
)
def test_columns_are_detected_by_conventional_names(ratings, names):
    renamed = ratings.rename(dict(zip(ratings.columns, names, strict=True)))
    model = Recommender().fit(renamed.select(*names[::-1], user_name=1, timestamp=0))
    assert (model.user_, model.item_, model.rating_) == names


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.rename({"user": "who"}), {}, "Cannot identify the user column"),
        (lambda f: f, {"rating": "stars"}, "no rating column 'stars'"),
        (lambda f: f, {"item": "user"}, "different columns"),
        (lambda f: f[:0], {}, "No row"),
        (lambda f: f.with_columns(rating=pl.lit("good")), {}, "holds 'good'"),
        (lambda f: f.with_columns(rating=np.inf), {}, "holds 'inf'"),
        (lambda f: f.with_columns(rating=None), {}, "is empty"),
        (lambda f: f.with_columns(item=[1, 2]), {}, "numbers or text"),
    ],
)
def test_invalid_tables_are_rejected(ratings, change, options, message):
    with pytest.raises(ValueError, match=message):
        Recommender(**options).fit(change(ratings))


def test_invalid_calls_are_rejected(model):
    with pytest.raises(ValueError, match="not fitted"):
        Recommender().recommend(1)
    with pytest.raises(ValueError, match="at least 1"):
        model.recommend(1, n=0)
    with pytest.raises(ValueError, match="up to 1,000"):
        model.evaluate([(999, 1, 5)], n=1001)
    with pytest.raises(ValueError, match="list of rows"):
        model.predict((1, 2))


def test_refitting_replaces_all_state(ratings):
    model = Recommender().fit(ratings)
    before = model.predict(ratings)
    after = model.fit(ratings.with_columns(pl.col("rating") * 2)).predict(ratings)
    np.testing.assert_allclose(after, 2 * before)


def test_evaluate_agrees_with_the_lists_and_predictions(ratings):
    is_held_out = np.random.default_rng(1).random(len(ratings)) < 0.25
    unknown = pl.DataFrame({"user": [0, 999], "item": [999, 0], "rating": [5, 5]})
    train, test = ratings.filter(~is_held_out), pl.concat([ratings.filter(is_held_out), unknown])
    model = Recommender().fit(train)
    evaluation = model.evaluate(pl.concat([test, train[:4]]), n=3)
    precisions, recalls = [], []
    with pytest.warns(VicinalWarning):
        errors = model.predict(test) - test["rating"].to_numpy()
        for (user,), liked in test.filter(pl.col("rating") >= 3).group_by("user"):
            hits = len(set(model.recommend(user, n=3)["item"]) & set(liked["item"]))
            precisions.append(hits / 3)
            recalls.append(hits / len(liked))
    scores = {name: score.value for name, score in evaluation.scores.items()}
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores["precision"] == pytest.approx(np.mean(precisions))
    assert scores["recall"] == pytest.approx(np.mean(recalls))
    assert scores["ndcg"] > 2 * evaluation.baselines["Most popular"]["ndcg"]
    assert "Excluded 4 pair" in evaluation.notes[0]
    with pytest.raises(ValueError, match="Hold some out"):
        model.evaluate(train)
    assert set(Recommender(rating=None).fit(train).evaluate(test).scores) == {
        "precision",
        "recall",
        "ndcg",
    }


@pytest.mark.parametrize(("signal", "max_ratio"), [(1, 0.8), (0, 1.01)])
def test_shrinkage_adapts_to_the_signal(signal, max_ratio):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((1000, 400)) < 0.07)
    interactions = rng.normal(size=1000)[users] * rng.normal(size=400)[items]
    stars = signal * interactions + rng.normal(0, 0.5, len(users))
    frame = pl.DataFrame({"user": users, "item": items, "rating": stars})
    is_held_out = rng.random(len(users)) < 0.1
    evaluation = Recommender().fit(frame.filter(~is_held_out)).evaluate(frame.filter(is_held_out))
    assert (
        evaluation.scores["rmse"].value
        < max_ratio * evaluation.baselines["Average ratings"]["rmse"]
    )
