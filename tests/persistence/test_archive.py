"""Saving and loading: a model survives unchanged, and a bad file gets a clear error."""

import io
import json
import random
import zipfile

import numpy as np
import polars as pl
import pytest
from synthetic import make_sales

import vicinal
from vicinal import TableClassifier, TableRegressor
from vicinal._persistence import archive, table_schema

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

X, PRICES = make_sales(150)
ROLES = {("lat", "lon"): "place", "size": ["S", "M", "L"], "owner": "ignore"}


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.vicinal"
    model = TableClassifier(3, metric="learned", roles=ROLES)
    vicinal.save(model.fit(X, PRICES.median() < PRICES), path)
    return path


def rewrite_archive(path, output_directory, modify):
    with zipfile.ZipFile(path) as original:
        parts = {name: original.read(name) for name in original.namelist()}
    manifest = json.loads(parts.pop("vicinal.json"))
    modify(manifest, parts)
    with zipfile.ZipFile(output_directory / "modified", "w", zipfile.ZIP_DEFLATED) as modified:
        for name, content in {**parts, "vicinal.json": json.dumps(manifest)}.items():
            modified.writestr(name, content)
    return output_directory / "modified"


@pytest.mark.parametrize(
    "model",
    [
        TableRegressor(adjust=True),
        TableRegressor(metric="chebyshev", categories="dummy", column_weights={"area": 2}),
        TableClassifier(metric="learned", class_weight={True: 2}),
        TableClassifier(metric="cosine", missing_values=["unknown"]),
    ],
)
def test_loaded_model_equals_the_saved_one(model, tmp_path):
    y = PRICES if model.task == "regression" else PRICES.median() < PRICES
    model.set_params(roles=ROLES).fit(X, y, sample_weight=1 + np.arange(len(X)) % 3)
    vicinal.save(model, tmp_path / "model")
    loaded, queries = vicinal.load(tmp_path / "model"), X.with_columns(pl.col("area") + 7)
    assert loaded.predict_frame(queries, neighbors=2).equals(
        model.predict_frame(queries, neighbors=2)
    )
    assert loaded.explain(queries[:3]).to_dict() == model.explain(queries[:3]).to_dict()
    assert loaded.get_params() == model.get_params()
    for name in "roles_", "types_", "best_params_", "reason_", "column_weights_":
        assert getattr(loaded, name) == getattr(model, name)
    with zipfile.ZipFile(tmp_path / "model") as file:
        json.loads(file.read("vicinal.json"), parse_constant=pytest.fail)  # no NaN or Infinity


def test_ignored_column_is_not_in_the_file(model_path):
    with zipfile.ZipFile(model_path) as file:
        for name in file.namelist():
            content = file.read(name)
            if name.endswith(".parquet"):
                content = pl.read_parquet(content).write_json().encode()
            assert b"secret" not in content


def test_only_fitted_models_without_functions_are_saved(tmp_path):
    with pytest.raises(TypeError, match="not a dict"):
        vicinal.save({}, tmp_path / "model")
    with pytest.raises(ValueError, match="not fitted"):
        vicinal.save(TableClassifier(), tmp_path / "model")
    model = TableRegressor(2, metric="euclidean", weights=np.ones_like).fit(X, PRICES)
    with pytest.raises(ValueError, match="weights is a function"):
        vicinal.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def replace_array(manifest, parts, key_path, array):
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=True)
    parts[next(name for name, path in manifest["parts"].items() if path == key_path)] = (
        buffer.getvalue()
    )


def insert_pickle(manifest, parts):
    replace_array(manifest, parts, ["targets"], np.array([print]))


def insert_unknown_class(manifest, parts):
    replace_array(manifest, parts, ["targets"], np.full(len(X), 7))


def shift_spline_features(manifest, parts):
    key_path = ["table", "metric", "additive_model", "feature_indices"]
    name = next(name for name, path in manifest["parts"].items() if path == key_path)
    replace_array(manifest, parts, key_path, np.load(io.BytesIO(parts[name])) + 100)


def corrupt_array_shape(manifest, parts):
    name = next(name for name, path in manifest["parts"].items() if path == ["targets"])
    parts[name] = parts[name].replace(b"(150,), }" + b" " * 10, b"(1500000000000,), }")


def insert_huge_frame(manifest, parts):
    buffer = io.BytesIO()
    pl.select(pl.repeat(True, 10**7)).write_parquet(buffer, row_group_size=10**7)
    parts[next(name for name in parts if name.endswith(".parquet"))] = buffer.getvalue()


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda manifest, parts: manifest.update(format=99), "newer Vicinal"),
        (lambda manifest, parts: manifest.update(kind="Popen"), "damaged"),
        (lambda manifest, parts: manifest["state"].clear(), "damaged"),
        (lambda manifest, parts: parts.popitem(), "damaged"),
        (lambda manifest, parts: parts.update(padding=bytes(10**7)), "far more than its own size"),
        (insert_huge_frame, "far more than its own size"),
        (insert_pickle, "damaged"),
        (insert_unknown_class, "damaged"),
        (shift_spline_features, "damaged"),
        (corrupt_array_shape, "damaged"),
    ],
)
def test_invalid_file_is_refused(model_path, tmp_path, monkeypatch, modify, message):
    monkeypatch.setattr(archive, "_SIZE_ALLOWANCE", 10**6)
    with pytest.raises(ValueError, match=message):
        vicinal.load(rewrite_archive(model_path, tmp_path, modify))


@pytest.mark.parametrize("error", [MemoryError(), OSError(12, "Cannot allocate memory")])
def test_lack_of_memory_is_not_reported_as_damage(model_path, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(table_schema, "deserialize_model", raise_error)
    with pytest.raises(MemoryError, match="Ran out of memory"):
        vicinal.load(model_path)


def test_other_files_are_not_models(tmp_path):
    np.savez(tmp_path / "arrays.npz", np.zeros(3))
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a Vicinal model"):
            vicinal.load(path)


def test_corruption_is_detected_or_harmless(model_path, tmp_path):
    content, path, rng = model_path.read_bytes(), tmp_path / "damaged", random.Random(0)
    expected = vicinal.load(model_path).predict_frame(X[:20])
    for trial in range(100):
        # Half of the trials hit the zip's central directory, at the end.
        offset = rng.randrange(len(content)) if trial % 2 else len(content) - rng.randint(1, 500)
        tail = bytes([rng.randrange(256)]) + content[offset + 1 :] if trial % 5 else b""
        path.write_bytes(content[:offset] + tail)
        try:
            model = vicinal.load(path)
        except ValueError as error:
            assert str(error).startswith(str(path))
        else:
            assert model.predict_frame(X[:20]).equals(expected)
