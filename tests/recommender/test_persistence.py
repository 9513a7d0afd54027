import copy
import pickle
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import vicinal
from vicinal._persistence.recommender_schema import deserialize_model, serialize_model

FORMAT_1 = Path(__file__).parents[1] / "persistence" / "format-1"


@pytest.mark.parametrize("is_updated", [False, True])
def test_saving_keeps_results_titles_and_row_numbers(ratings, tmp_path, is_updated):
    titles = {"item": range(45), "title": [f"Film {n}" for n in range(45)]}
    model = vicinal.Recommender().fit(ratings).set_titles(titles)
    if is_updated:
        model.add_rows([(999, 1, 5)]).remove_rows(range(100, 900))
    vicinal.save(model, tmp_path / "model")
    pairs = ratings.head(50)
    for loaded in vicinal.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_frame_equal(loaded.recommend(liked="film 3"), model.recommend(liked=3))
        np.testing.assert_array_equal(loaded.predict(pairs), model.predict(pairs))
        expected = copy.copy(model).remove_rows([1000]).predict(pairs)
        np.testing.assert_array_equal(loaded.remove_rows([1000]).predict(pairs), expected)


def test_a_removed_row_is_not_in_the_file(model, ratings, tmp_path):
    updated = copy.copy(model).add_rows([("private-user", "private-item", 3.21)])
    vicinal.save(updated.remove_rows([len(ratings)]), tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        names = [name for name in archive.namelist() if name.endswith(".parquet")]
        text = "".join(pl.read_parquet(archive.read(name)).write_csv() for name in names)
    assert "149" in text and "private" not in text and "3.21" not in text


def test_saved_indices_are_validated(model):
    state = serialize_model(model)
    weights = state["weights"] | {"indices": state["weights"]["indices"] + 1000}
    rows = state["rows"].with_columns(pl.col("item") + 1000)
    for change in {"weights": weights}, {"rows": rows}:
        with pytest.raises(ValueError, match=r"indices|index"):
            deserialize_model("Recommender", state | change)


def test_format_1_files_give_their_recorded_results():
    def read_expected(name):
        return pl.read_parquet(FORMAT_1 / f"{name}.parquet")

    titled = vicinal.load(FORMAT_1 / "recommender.vicinal")
    assert_frame_equal(titled.recommend(user=3, n=4), read_expected("recommender"))
    model = vicinal.load(FORMAT_1 / "ratings.vicinal")
    pairs, listed = read_expected("ratings-predict"), read_expected("ratings-recommend")
    np.testing.assert_allclose(model.predict(pairs), pairs["prediction"], rtol=1e-6)
    assert_frame_equal(model.recommend("u3", n=len(listed)), listed)
    similar = read_expected("ratings-similar")
    assert_frame_equal(model.similar(7, n=len(similar)), similar)
    with pytest.raises(ValueError, match="pairs"):
        model.remove_rows([0])
