"""`add_rows` and `remove_rows` give the results of a fresh index over the remaining rows."""

import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_array_equal
from synthetic import PLAIN_KNN, make_houses, make_loans

import vicinal
from vicinal import NeighborFilter, TableClassifier, TableRegressor
from vicinal._persistence.update import update_model_file
from vicinal._tabular.drift import detect_drift

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.exceptions.VicinalWarning")

# Few values, so that duplicates, ties and new levels are common. A row is (x, kind, target).
ROWS = st.tuples(st.integers(0, 5), st.sampled_from("abcde"), st.integers(0, 9))
QUERIES = pl.DataFrame({"x": [0.0, 2.5, 4.0, 1.0, 5.0], "kind": list("abcde")})


def fit_rows(rows):
    x, kind, target = zip(*rows, strict=True)
    model = TableRegressor(3, **PLAIN_KNN, roles={"x": "number", "kind": "category"})
    return model.fit({"x": x, "kind": kind}, target)


class UpdateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.rows = dict(enumerate([(0, "a", 1), (3, "a", 5), (3, "b", 2), (5, "a", 8)]))
        self.next_number = len(self.rows)
        self.model = fit_rows(self.rows.values())

    @rule(rows=st.lists(ROWS, min_size=1, max_size=6))
    def add_rows(self, rows):
        x, kind, target = zip(*rows, strict=True)
        self.model.add_rows({"x": x, "kind": kind}, target)
        self.rows |= dict(enumerate(rows, self.next_number))
        self.next_number += len(rows)

    @precondition(lambda self: len(self.rows) > 3)
    @rule(data=st.data())
    def remove_rows(self, data):
        candidates = st.sampled_from(list(self.rows))
        numbers = data.draw(st.lists(candidates, max_size=len(self.rows) - 3, unique=True))
        self.model.remove_rows(numbers)
        self.rows = {number: row for number, row in self.rows.items() if number not in numbers}

    @invariant()
    def check_against_fresh_model(self):
        fresh, numbers = fit_rows(self.rows.values()), np.array(list(self.rows))
        for neighbor_filter in None, NeighborFilter(exact_match="kind"):
            options = {"neighbor_filter": neighbor_filter}
            distances, rows = self.model.kneighbors(QUERIES, **options)
            expected_distances, positions = fresh.kneighbors(QUERIES, **options)
            assert_array_equal(distances, expected_distances)
            assert_array_equal(rows, np.where(positions < 0, -1, numbers[positions]))
            assert_allclose(
                self.model.predict(QUERIES, **options), fresh.predict(QUERIES, **options)
            )


TestUpdateSequences = UpdateMachine.TestCase
TestUpdateSequences.settings = settings(
    max_examples=8, stateful_step_count=10, derandomize=True, deadline=None
)


def test_update_keeps_the_learned_metric_and_new_levels_stay_distinct():
    (X, y), queries = make_houses(200), make_houses(10, seed=1)[0]
    model = TableRegressor(5, adjust=True).fit(X, y)
    expected = model.predict_frame(queries, neighbors=2)
    new_rows = pl.concat(
        [queries[0].with_columns(district=pl.lit(name)) for name in ("fen", "moor")]
    )
    model.add_rows(new_rows, [2e5, 3e5])
    distances, rows = model.kneighbors(new_rows, 202)
    assert rows[:, 0].tolist() == [200, 201] and (distances[:, 0] == 0).all()
    assert (distances[:, 1] > 0).all()
    assert model.remove_rows([200, 201]).predict_frame(queries, neighbors=2).equals(expected)


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_estimated_metric_parameters_survive_updates_and_saving(metric, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = TableRegressor(3, metric=metric, scale="none", weights="distance").fit(X[5:], X[5:, 0])
    expected = model.kneighbors(X[:5])[0]
    vicinal.save(model.add_rows(X[:5] * 9 + 100, X[:5, 0]), tmp_path / "model")
    loaded = vicinal.load(tmp_path / "model")
    assert_array_equal(loaded.kneighbors(X[:5])[0], expected)
    distances = loaded.fitted_.table.compute_distances(X[:1], X[5:])
    assert_allclose(np.sort(distances[0])[:3], expected[0])


def test_row_numbers_count_rows_without_a_target_and_are_never_reused(tmp_path):
    model = TableRegressor(1, **PLAIN_KNN).fit({"x": [0.5, 1.5, 2.5]}, [1, 2, None])
    model.add_rows({"x": [3.5, 4.5, 5.5]}, [None, 5, 6]).remove_rows([5])
    vicinal.save(model, tmp_path / "model")
    model = vicinal.load(tmp_path / "model").add_rows({"x": [9.5]}, [7])
    assert model.positions_.tolist() == [0, 1, 4, 6]
    for number in 2, 5, 99:
        with pytest.raises(ValueError, match=str(number)):
            model.remove_rows([number])


def test_new_class_and_sample_weight_in_an_update():
    model = TableClassifier(2, **PLAIN_KNN, class_weight={"moth": 2})
    model.fit({"x": [0, 10]}, ["moth", "wasp"]).add_rows({"x": [1, 2]}, ["ant", "bee"], [6, 0])
    assert model.classes_.tolist() == ["ant", "moth", "wasp"]
    assert model.targets_.tolist() == ["moth", "wasp", "ant"]
    assert_allclose(model.predict_proba({"x": [0]}), [[0.75, 0.25, 0]])


@pytest.mark.parametrize(
    ("metric", "categories"),
    [("euclidean", "onehot"), ("manhattan", "dummy"), ("cosine", "onehot")],
)
def test_new_levels_stay_distinct_under_one_hot_encoding(metric, categories, tmp_path):
    params = {"n_neighbors": 1, "metric": metric, "categories": categories, "scale": "none"}
    table = pl.DataFrame({"color": ["blue", "green", "red", "teal"], "size": [1.0] * 4})
    model = TableRegressor(**params).fit(table[:2], [1, 2]).add_rows(table[2:], [3, 4])
    vicinal.save(model, tmp_path / "model")
    expected = TableRegressor(**params).fit(table, [1, 2, 3, 4]).kneighbors(table, 4)[0]
    for updated in (model, vicinal.load(tmp_path / "model")):
        assert_allclose(updated.kneighbors(table, 4)[0], expected, atol=1e-12)
        assert updated.explain(table).predictions["prediction"].to_list() == [1, 2, 3, 4]


def test_class_is_removed_with_its_last_row(tmp_path):
    model = TableClassifier(2, **PLAIN_KNN, class_weight={"wasp": 3})
    model.fit({"size": [1, 2, 3, 9]}, ["ant", "moth", "wasp", "ant"]).remove_rows([1])
    assert model.classes_.tolist() == ["ant", "wasp"]
    assert model.targets_.tolist() == ["ant", "wasp", "ant"]
    vicinal.save(model, tmp_path / "model")
    assert_allclose(vicinal.load(tmp_path / "model").predict_proba({"size": [2]}), [[0.25, 0.75]])


def test_added_values_widen_the_stored_type_and_the_id_is_optional():
    X = pl.DataFrame(
        {"ref": ["r1", "r2"], "x": [1, 5], "kind": pl.Series(["a", "b"], dtype=pl.Categorical)}
    )
    model = TableRegressor(1, **PLAIN_KNN, roles={"ref": "id"}).fit(X, [1, 2])
    model.add_rows({"x": [2.5], "kind": ["c"]}, [3])
    assert model.rows_.row(2) == (None, 2.5, "c")


def test_failed_update_changes_nothing():
    X, y = make_houses(30)
    model = TableRegressor(3, **PLAIN_KNN).fit(X, y)
    fitted = model.fitted_
    with pytest.raises(ValueError, match="'area'"):
        model.add_rows(X.drop("area"), y)
    with pytest.raises(ValueError, match=r"every row|all "):
        model.remove_rows(range(30))
    assert model.add_rows(X[:0], y[:0]).fitted_ is fitted


def test_concurrent_queries_see_whole_updates_and_no_update_is_lost():
    # Every update adds targets that average to 0, so half of one would show in the mean.
    model = TableRegressor(1, **PLAIN_KNN).fit({"x": [0.0, 0.0]}, [-1, 1])

    def update_and_predict(size):
        model.add_rows({"x": [0.0, 0.0]}, [-size, size])
        return model.predict({"x": [0.0]})[0]

    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(update_and_predict, range(40))), 0, atol=1e-9)
    assert len(model.rows_) == 82


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_removed_row_is_gone_from_the_file(dtype, tmp_path):
    X, y = make_houses(100)
    X = X.with_columns(
        X["district"].scatter(7, "hideaway").cast(dtype), X["house_id"].scatter(7, 987654)
    )
    model = TableRegressor(5, metric="learned").fit(X, y)
    vicinal.save(model.remove_rows([7]), tmp_path / "model")
    assert len(vicinal.load(tmp_path / "model").rows_) == 99
    with zipfile.ZipFile(tmp_path / "model") as archive:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith(".parquet"):
                table = pytest.importorskip("pyarrow.parquet").read_table(archive.open(name))
                content = (
                    table.to_string(preview_cols=99).encode() + str(table.to_pydict()).encode()
                )
            assert b"hideaway" not in content and b"987654" not in content


def test_simultaneous_file_updates_lose_nothing_and_a_failed_one_writes_nothing(tmp_path):
    path = tmp_path / "model"
    vicinal.save(TableRegressor(1, **PLAIN_KNN).fit({"x": [0.5, 1.5]}, [0, 1]), path)

    def add_row(number):
        with update_model_file(path) as model:
            model.add_rows({"x": [number + 0.5]}, [number])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_row, range(2, 10)))
    with pytest.raises(ValueError, match="99"), update_model_file(path) as model:
        model.add_rows({"x": [20.5]}, [20]).remove_rows([99])
    assert sorted(vicinal.load(path).targets_) == list(range(10))
    assert list(tmp_path.iterdir()) == [path]


def test_drift_is_reported_only_when_the_new_rows_differ():
    regressor = TableRegressor(9, adjust=True).fit(*make_houses(300))
    X, prices = make_houses(40, seed=1)
    assert not detect_drift(regressor, X, prices).has_drifted
    report = detect_drift(regressor, X, prices * 1.15)
    assert report.has_drifted and report.bias < 0 and "refit" in str(report)

    classifier = TableClassifier(15, metric="learned").fit(*make_loans(300))
    X, status = make_loans(100, seed=1)
    assert not detect_drift(classifier, X, status).has_drifted
    assert detect_drift(classifier, X, status.shuffle(seed=0)).to_dict()["has_drifted"]
