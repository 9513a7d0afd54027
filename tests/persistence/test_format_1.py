"""Files that release 0.1.0 wrote from generated rows. Never regenerate them: add a migration."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import vicinal

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

DIRECTORY = Path(__file__).parent / "format-1"
ROLE_MODELS = ["roles-time", "roles-group", "roles-classes", "named-cosine", "merged-levels"]


@pytest.fixture(params=["migrated", "saved again"])
def load_model(request, tmp_path):
    def load_by_name(name):
        model = vicinal.load(DIRECTORY / f"{name}.vicinal")
        if request.param == "migrated":
            return model
        vicinal.save(model, tmp_path / name)
        return vicinal.load(tmp_path / name)

    return load_by_name


def read_fixture(name):
    return pl.read_parquet(DIRECTORY / f"{name}.parquet")


def assert_matches_fixture(frame, name):
    expected = read_fixture(name)
    assert_frame_equal(frame[expected.columns], expected, rel_tol=1e-9, abs_tol=1e-9)


@pytest.mark.parametrize("name", ["classifier", "learned", "regressor"])
def test_predictions_are_unchanged(name, load_model):
    assert_matches_fixture(load_model(name).predict_frame(read_fixture("new"), neighbors=1), name)


@pytest.mark.parametrize("name", ROLE_MODELS)
def test_predictions_and_explanations_are_unchanged_for_every_role(name, load_model):
    model, queries = load_model(name), read_fixture("roles-queries")
    assert_matches_fixture(model.predict_frame(queries, neighbors=2), name)
    explanation = model.explain(queries[:2])
    assert_matches_fixture(explanation.neighbors, f"{name}-neighbors")
    assert_matches_fixture(explanation.gaps, f"{name}-gaps")


def test_migrated_model_keeps_merged_spellings_and_has_no_time_rule():
    model = vicinal.load(DIRECTORY / "merged-levels.vicinal")
    queries = read_fixture("roles-queries")
    spellings = (queries.with_columns(district=pl.lit(name)) for name in ("old town", "OLD  Town"))
    first, second = map(model.predict, spellings)
    assert (first == second).all()
    assert vicinal.load(DIRECTORY / "roles-time.vicinal").fitted_.table.describe_filter() == []


@pytest.mark.parametrize("name", ROLE_MODELS)
def test_migrated_model_can_be_cloned_and_updated(name):
    model, queries = vicinal.load(DIRECTORY / f"{name}.vicinal"), read_fixture("roles-queries")
    assert clone(model).get_params() == model.get_params()
    model.add_rows(queries, model.targets_[: len(queries)])
    assert (model.kneighbors(queries, 1)[0] < 1e-12).all()


def test_recommendations_are_unchanged(load_model):
    assert_matches_fixture(load_model("recommender").recommend(user=3, n=4), "recommender")
