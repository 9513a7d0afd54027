"""The estimators behave as scikit-learn's do, and fit wherever those fit."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import (
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    NeighbourhoodCleaningRule,
    OneSidedSelection,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_iris, make_blobs
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from sklearn.utils.validation import has_fit_parameter

import vicinal

ESTIMATORS = [
    vicinal.KNeighborsClassifier(),
    vicinal.KNeighborsRegressor(),
    vicinal.KNeighborsTransformer(),
    vicinal.KNNImputer(),
    vicinal.LocalOutlierFactor(),
    vicinal.NearestNeighbors(),
    vicinal.RadiusNeighborsClassifier(),
    vicinal.RadiusNeighborsRegressor(),
    vicinal.RadiusNeighborsTransformer(),
]
rng = np.random.default_rng(0)
X, QUERIES = rng.random((150, 4)), rng.random((40, 4))


def make_estimator_pair(name, **parameters):
    module = impute if name == "KNNImputer" else neighbors
    return getattr(vicinal, name)(**parameters), getattr(module, name)(**parameters)


def list_expected_failures(estimator):
    if not has_fit_parameter(estimator, "sample_weight"):
        return {}
    if "n_neighbors" in estimator.get_params():
        reason = "a weight scales a vote, whereas a repeated row fills more of the k slots"
    elif getattr(estimator, "outlier_label", "") is None:
        reason = "queries rows without neighbors, which is an error without outlier_label"
    else:
        return {}
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore:One or more samples have no neighbors", "ignore:n_neighbors")
@parametrize_with_checks(
    [
        *ESTIMATORS,
        vicinal.LocalOutlierFactor(novelty=True),
        vicinal.RadiusNeighborsClassifier(outlier_label="most_frequent"),
    ],
    expected_failed_checks=list_expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_parameters_and_fitted_attributes_are_scikit_learns(estimator):
    name = type(estimator).__name__
    check_dataframe_column_names_consistency(name, estimator)
    ours, theirs = (model.fit(X, X[:, 0] > 0.5) for model in make_estimator_pair(name))
    assert isinstance(ours, type(theirs))
    assert ours.get_params().items() >= theirs.get_params().items()
    for attribute in vars(theirs):
        if attribute.endswith("_") and not attribute.startswith("_"):
            compare = assert_allclose if "factor" in attribute else assert_array_equal
            compare(getattr(ours, attribute), getattr(theirs, attribute))


@pytest.mark.parametrize("queries", [QUERIES, None], ids=["new", "training"])
@pytest.mark.parametrize("outputs", [(), (3,)])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("kind", ["KNeighbors", "RadiusNeighbors"])
def test_predictions_match(kind, weights, outputs, queries):
    size = {"radius": 0.6} if kind == "RadiusNeighbors" else {}
    y = np.random.default_rng(1).normal(size=(len(X), *outputs))
    ours, theirs = (
        m.fit(X, y) for m in make_estimator_pair(f"{kind}Regressor", weights=weights, **size)
    )
    assert_allclose(ours.predict(queries), theirs.predict(queries), strict=True)

    y = np.array(["low", "middle", "high"])[np.digitize(y, [-0.5, 0.5])]
    ours, theirs = (
        m.fit(X, y) for m in make_estimator_pair(f"{kind}Classifier", weights=weights, **size)
    )
    assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries))
    assert_array_equal(ours.predict(queries), theirs.predict(queries), strict=True)


@pytest.mark.parametrize("weights", [lambda d: d**-2, lambda d: np.ones_like(d) * [5, 4, 3, 2, 1]])
def test_weight_functions_match(weights):
    ours, theirs = (
        m.fit(X, X[:, 0]) for m in make_estimator_pair("KNeighborsRegressor", weights=weights)
    )
    assert_allclose(ours.predict(QUERIES), theirs.predict(QUERIES))


@pytest.mark.parametrize(
    "convert", [np.asarray, np.asfortranarray, sparse.csc_array, pd.DataFrame, pl.DataFrame]
)
@pytest.mark.parametrize("metric", [{"p": 1}, {"p": 2}, {"metric": "cosine"}], ids=str)
def test_neighbors_and_graphs_match(convert, metric):
    ours, theirs = (
        m.fit(convert(X)) for m in make_estimator_pair("NearestNeighbors", radius=0.3, **metric)
    )
    for queries in convert(QUERIES), None:
        assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries), atol=1e-9)
        found, expected = (m.radius_neighbors(queries, sort_results=True) for m in (ours, theirs))
        for a, b in zip(found, expected, strict=True):
            assert a.shape == b.shape
            assert_allclose(np.concatenate(a), np.concatenate(b), atol=1e-9)
        for graph in "kneighbors_graph", "radius_neighbors_graph":
            for mode in "distance", "connectivity":
                a, b = (getattr(m, graph)(queries, mode=mode) for m in (ours, theirs))
                assert type(a) is type(b)
                assert_allclose(a.toarray(), b.toarray(), atol=1e-9)


def test_graphs_follow_the_sparse_interface_setting():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(vicinal.KNeighborsTransformer().fit_transform(X), sparse.csr_array)


def test_outliers_get_their_label():
    model = vicinal.RadiusNeighborsClassifier(1.0).fit([[0], [1], [9]], [1, 1, 2])
    with pytest.raises(ValueError, match=r"No neighbors found for test samples array\(\[1\]\)"):
        model.predict([[0], [50]])
    model.set_params(outlier_label=-1).fit([[0], [1], [9]], [1, 1, 2])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert_array_equal(model.predict([[0], [50]]), [1, -1])
    model.set_params(outlier_label="most_frequent").fit([[0], [1], [9]], [1, 1, 2], [1, 1, 5])
    assert_array_equal(model.predict_proba([[50]]), [[0, 1]])
    with pytest.warns(UserWarning, match="predicting NaN"):
        assert np.isnan(vicinal.RadiusNeighborsRegressor().fit([[0]], [1]).predict([[50]]))


def test_grid_search_tunes_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), vicinal.KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [5, 140], "kneighborsclassifier__p": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=15).fit(*load_iris(return_X_y=True))
    assert search.best_params_["kneighborsclassifier__n_neighbors"] == 5
    assert search.best_score_ > 0.93


def test_graphs_feed_dbscan_tsne_and_our_own_estimators():
    points, blob = make_blobs(60, centers=[[0, 0], [30, 30]], random_state=0)
    graph = vicinal.RadiusNeighborsTransformer(radius=2.0).fit_transform(points)
    assert_array_equal(
        DBSCAN(2.0, metric="precomputed").fit_predict(graph), DBSCAN(2.0).fit_predict(points)
    )

    tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=300, random_state=0)
    embedded = make_pipeline(vicinal.KNeighborsTransformer(n_neighbors=16), tsne).fit_transform(
        points
    )
    assert vicinal.KNeighborsClassifier().fit(embedded, blob).score(None, blob) > 0.9

    direct = vicinal.KNeighborsRegressor()
    chained = make_pipeline(
        vicinal.KNeighborsTransformer(), clone(direct).set_params(metric="precomputed")
    )
    assert_allclose(cross_val_predict(chained, X, X[:, 0]), cross_val_predict(direct, X, X[:, 0]))


def test_unpickled_estimator_is_shared_between_threads():
    model = vicinal.KNeighborsClassifier().fit(X.round(), X[:, 0] > 0.3, sample_weight=X[:, 1])
    fresh = pickle.loads(pickle.dumps(model))
    expected = model.predict_proba(QUERIES)
    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(fresh.predict_proba, [QUERIES] * 32):
            assert_array_equal(result, expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(QUERIES), expected)


@pytest.mark.parametrize(
    "parameter",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 2.5},
        {"weights": "near"},
        {"p": 0},
        {"n_jobs": 0},
        {"algorithm": "fast"},
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameter):
    with pytest.raises(ValueError, match=f"'{next(iter(parameter))}' parameter"):
        vicinal.KNeighborsRegressor(**parameter).fit(X, X[:, 0])


def test_a_failed_refit_does_not_mix_new_rows_with_old_targets():
    model = vicinal.KNeighborsRegressor().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="X has 40 and y has 150"):
        model.fit(QUERIES, X[:, 0])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_scikit_learn_functions_accept_the_estimators():
    ours, theirs = (model.fit(X) for model in make_estimator_pair("NearestNeighbors"))
    for include_self in False, True:
        for function, size in (
            (neighbors.kneighbors_graph, 1),
            (neighbors.radius_neighbors_graph, 0.3),
        ):
            graphs = [function(m, size, include_self=include_self) for m in (ours, theirs)]
            assert_array_equal(*(graph.toarray() for graph in graphs))
    for model in neighbors.NearestNeighbors().fit(ours), vicinal.NearestNeighbors().fit(theirs):
        assert_allclose(model.kneighbors(QUERIES), theirs.kneighbors(QUERIES))


def test_weights_are_routed_to_score_alone_or_on_request():
    y, params = X[:, 0], {"sample_weight": X[:, 1]}
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            model.set_score_request(sample_weight=True)
            for model in make_estimator_pair("KNeighborsRegressor")
        )
        expected = cross_val_score(theirs, X, y, params=params)
        assert_allclose(cross_val_score(ours, X, y, params=params), expected)
        weighted = cross_val_score(ours.set_fit_request(sample_weight=True), X, y, params=params)
    assert (weighted != expected).all()


@pytest.mark.parametrize(
    "wrap",
    [
        partial(BaggingClassifier, random_state=0),
        partial(BaggingClassifier, max_samples=30, random_state=0),
        partial(AdaBoostClassifier, n_estimators=3, random_state=0),
        CalibratedClassifierCV,
    ],
)
def test_meta_estimators_pass_weights_of_any_scale(wrap):
    flowers, species = load_iris(return_X_y=True)
    model = wrap(vicinal.KNeighborsClassifier()).fit(flowers, species, np.full(150, 1 / 150))
    assert model.score(flowers, species) > 0.85


@pytest.mark.parametrize(
    ("sampler", "parameter", "name"),
    [
        (SMOTE(random_state=0), "k_neighbors", "NearestNeighbors"),
        (EditedNearestNeighbours(), "n_neighbors", "NearestNeighbors"),
        (NeighbourhoodCleaningRule(), "n_neighbors", "NearestNeighbors"),
        (CondensedNearestNeighbour(random_state=0), "n_neighbors", "KNeighborsClassifier"),
        (OneSidedSelection(random_state=0), "n_neighbors", "KNeighborsClassifier"),
    ],
)
def test_imbalanced_learn_samplers_accept_the_estimators(sampler, parameter, name):
    actual, expected = (
        clone(sampler).set_params(**{parameter: model}).fit_resample(X, (X[:, 0] > 0.8) * 1)[0]
        for model in make_estimator_pair(name, n_neighbors=3)
    )
    assert_allclose(actual, expected)
