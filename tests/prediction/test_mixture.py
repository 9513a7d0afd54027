"""A mixture predicts what its mixed neighbor weights say, through updates and saving."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from synthetic import make_houses

import vicinal
from vicinal import NeighborFilter, TableClassifier, TableRegressor

X, PRICES = make_houses(150)
QUERIES = make_houses(12, seed=1)[0]


def fit_members(task):
    if task == "regression":
        models = [TableRegressor(5, adjust=True), TableRegressor(20, metric="euclidean")]
        return [model.fit(X, PRICES) for model in models]
    models = [TableClassifier(5, metric="manhattan"), TableClassifier(20, metric="euclidean")]
    return [model.fit(X, PRICES.median() < PRICES) for model in models]


def mix_models(models, shares):
    pairs = zip(models, shares, strict=True)
    members = tuple(replace(model.fitted_.members[0], share=share) for model, share in pairs)
    primary = models[0]
    return primary.from_fitted(replace(primary.fitted_, members=members), primary.get_params())


def predict_numbers(model, **options):
    if model.task == "regression":
        return model.predict(QUERIES, **options)
    return model.predict_proba(QUERIES, **options)[:, 1]


@pytest.fixture(scope="module", params=["regression", "classification"])
def models(request):
    return fit_members(request.param)


@pytest.mark.parametrize("neighbor_filter", [None, NeighborFilter(exact_match=["district"])])
@pytest.mark.parametrize("shares", [(0.3, 0.7), (0.0, 1.0)])
def test_prediction_is_the_mean_of_the_members_and_of_the_neighbors(
    models, shares, neighbor_filter
):
    mixture, options = mix_models(models, shares), {"neighbor_filter": neighbor_filter}
    expected = np.dot(shares, [predict_numbers(model, **options) for model in models])
    assert_allclose(predict_numbers(mixture, **options), expected, atol=1e-12)

    neighbors = mixture.explain(QUERIES, **options).neighbors
    values = neighbors["share"] * (neighbors["target"].cast(pl.Float64) + neighbors["adjustment"])
    assert_allclose(np.bincount(neighbors["query"], values), expected, atol=1e-12)
    assert not neighbors["query", "row"].is_duplicated().any()


def test_distances_are_those_of_the_primary_metric(models):
    explanation = mix_models(models, (0.3, 0.7)).explain(QUERIES)
    neighbors, distances = (
        explanation.neighbors,
        models[0].fitted_.table.compute_distances(QUERIES, X),
    )
    assert (neighbors["distance"] == distances[neighbors["query"], neighbors["row"]]).all()
    assert neighbors.equals(neighbors.sort("query", "distance", "row"))
    expected_counts = 1 / np.bincount(neighbors["query"], neighbors["share"] ** 2)
    assert_allclose(explanation.predictions["effective_neighbors"], expected_counts)


def test_spread_of_a_mixture_is_that_of_its_adjusted_neighbors():
    models = fit_members("regression")
    fitted = mix_models(models, (0.5, 0.5)).fitted_
    neighbors = pl.concat([model.explain(QUERIES).neighbors for model in models])
    raw = fitted.predict_raw(fitted.table.make_queries(QUERIES), n_jobs=1)
    deviations = neighbors["target"] + neighbors["adjustment"] - raw.outputs[neighbors["query"]]
    variances = np.bincount(neighbors["query"], 0.5 * neighbors["share"] * deviations**2)
    assert_allclose(raw.target_std, np.sqrt(variances))


def test_every_member_is_updated_and_saved(models, tmp_path):
    new_rows = make_houses(30, seed=2)[0]

    def update_model(model):
        copy = model.from_fitted(model.fitted_, model.get_params())
        return copy.add_rows(new_rows, model.targets_[:30]).remove_rows(range(0, 180, 7))

    vicinal.save(update_model(mix_models(models, (0.3, 0.7))), tmp_path / "model")
    expected = np.dot((0.3, 0.7), [predict_numbers(update_model(model)) for model in models])
    assert_allclose(predict_numbers(vicinal.load(tmp_path / "model")), expected)
