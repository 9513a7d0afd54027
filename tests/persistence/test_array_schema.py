"""The array estimators survive `save` and `load`, without pickle."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse

import vicinal

rng = np.random.default_rng(0)
X = rng.random((40, 3))
LABELS = np.array(["low", "high"], object)[(X[:, 0] > 0.5) * 1]


def save_and_load(model, directory):
    vicinal.save(model, directory / "model.vicinal")
    return vicinal.load(directory / "model.vicinal")


@pytest.mark.parametrize("convert", [np.float32, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (vicinal.KNeighborsClassifier(weights="distance", p=np.inf), LABELS, "predict"),
        (vicinal.KNeighborsClassifier(metric="cosine"), X > 0.5, "predict_proba"),
        (vicinal.RadiusNeighborsClassifier(0.2, outlier_label="low"), LABELS, "predict"),
        (vicinal.KNeighborsRegressor(metric_params={"w": np.arange(3)}), X[:, :1], "predict"),
        (vicinal.RadiusNeighborsRegressor(2.0), X, "predict"),
        (vicinal.NearestNeighbors(metric="mahalanobis"), None, "kneighbors"),
        (vicinal.KNeighborsTransformer(), None, "kneighbors"),
        (vicinal.RadiusNeighborsTransformer(), None, "get_feature_names_out"),
        (vicinal.LocalOutlierFactor(5, novelty=True, contamination=0.1), None, "decision_function"),
    ],
)
def test_updated_estimator_gives_the_same_results(model, y, method, convert, tmp_path):
    first, second = (None, None) if y is None else (y[:30], y[30:])
    model.fit(convert(X[:30]), first).add_rows(convert(X[30:]), second).remove_rows([3, 39])
    loaded = save_and_load(model, tmp_path)
    assert type(loaded) is type(model)
    assert_equal(loaded.get_params(), model.get_params())
    arguments = [] if method == "get_feature_names_out" else [convert(X)]
    assert_equal(getattr(loaded, method)(*arguments), getattr(model, method)(*arguments))
    assert loaded.add_rows(convert(X[:1]), None if y is None else y[:1]).row_numbers_[-1] == 40


def test_feature_names_weights_and_label_types_are_kept(tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = vicinal.KNeighborsClassifier().fit(frame, LABELS, X[:, 1])
    loaded = save_and_load(model, tmp_path)
    assert_array_equal(loaded.feature_names_in_, model.feature_names_in_, strict=True)
    assert_array_equal(loaded.classes_, model.classes_, strict=True)
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))


def test_imputer_gives_the_same_results(tmp_path):
    incomplete = np.where(X < 0.2, np.nan, X)
    model = vicinal.KNNImputer(add_indicator=True).fit(incomplete)
    loaded = save_and_load(model, tmp_path)
    assert_array_equal(loaded.transform(incomplete), model.transform(incomplete))


def test_removed_row_is_not_in_the_file(tmp_path):
    model = vicinal.KNeighborsClassifier().fit(X, ["confidential", *LABELS[1:]])
    save_and_load(model.remove_rows([0]), tmp_path)
    content = (tmp_path / "model.vicinal").read_bytes()
    assert X[1].tobytes() in content
    assert X[0].tobytes() not in content
    assert "confidential".encode("utf-32-le") not in content


def test_function_parameter_is_rejected(tmp_path):
    model = vicinal.KNeighborsRegressor(weights=np.exp).fit(X, X[:, 0])
    with pytest.raises(TypeError, match=r"'weights' parameter .* cannot be saved"):
        vicinal.save(model, tmp_path / "model.vicinal")
