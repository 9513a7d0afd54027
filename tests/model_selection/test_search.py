"""What `fit` selects and learns."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from synthetic import PLAIN_KNN, make_houses, make_loans

from vicinal import TableClassifier, TableRegressor
from vicinal._model_selection.candidates import Candidate, select_simplest
from vicinal._voting import VoteParams
from vicinal.exceptions import VicinalWarning


@pytest.fixture(scope="module")
def classifier():
    return TableClassifier().fit(*make_loans(800))


def test_leaderboard_holds_leave_one_out_losses():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    leaderboard = TableRegressor(metric="manhattan", scale="none").fit(X, y).leaderboard_
    assert set(range(1, 31)) <= set(leaderboard["n_neighbors"])
    for k, weights in [(1, "uniform"), (7, "distance")]:
        reference = KNeighborsRegressor(k, weights=weights, p=1)
        expected = root_mean_squared_error(y, cross_val_predict(reference, X, y, cv=LeaveOneOut()))
        loss = leaderboard.filter(n_neighbors=k, weights=weights)["loss"].item()
        assert loss == pytest.approx(expected)


def test_chosen_leaderboard_row_is_the_model():
    model = TableClassifier(metric="manhattan", scale="standard").fit(*make_loans(400))
    leaderboard = model.leaderboard_
    (chosen,) = leaderboard.filter("chosen").to_dicts()
    for name in ("metric", "scale", "weights", "n_neighbors"):
        assert chosen[name] == model.best_params_[name]
    assert leaderboard["loss"].is_sorted() and chosen["loss"] <= 1.005 * leaderboard["loss"][0]


@pytest.mark.parametrize(
    ("excess", "noise", "expected_k"),
    [(0.009, 1.0, 1), (0.011, 1.0, 9), (0.009, 0.01, 9)],
    ids=["equivalent", "over the tolerance", "over one standard error"],
)
def test_simpler_candidate_wins_only_within_tolerance_and_noise(excess, noise, expected_k):
    best = Candidate("euclidean", "none", False, VoteParams(9), np.ones(100))
    losses = 1 + excess + noise * np.tile([1, -1], 50)
    simpler = Candidate("euclidean", "none", False, VoteParams(1), losses)
    assert select_simplest([best, simpler], 0.01).vote.n_neighbors == expected_k


def test_given_settings_are_kept():
    model = TableClassifier(4, scale="minmax", cv=KFold(3), scoring="f1").fit(*make_loans(100))
    assert model.leaderboard_.select("n_neighbors", "scale").unique().rows() == [(4, "minmax")]
    model = TableRegressor(5, metric="learned", adjust=False).fit(*make_houses(100))
    assert model.best_params_["adjust"] is False
    assert set(model.leaderboard_["metric"]) == {"learned"}


@pytest.mark.parametrize(
    "model",
    [
        TableClassifier(5, metric="learned"),
        TableClassifier(metric="cosine"),
        TableRegressor(5, adjust=True),
        TableRegressor(metric="chebyshev"),
    ],
)
def test_best_params_are_constructor_parameters(model):
    X, y = make_houses(60)
    y = y if model.task == "regression" else y > y.median()
    best_params = model.fit(X, y).best_params_
    refitted = type(model)(**best_params).fit(X, y)
    assert refitted.best_params_ == best_params
    assert_array_equal(refitted.predict(X), model.predict(X))


def test_learned_metric_on_request_from_30_rows():
    assert (
        TableRegressor(metric="learned").fit(*make_houses(30)).best_params_["metric"] == "learned"
    )


def test_metric_that_cannot_be_learned_is_reported():
    with pytest.warns(VicinalWarning, match="No metric can be learned"):
        model = TableRegressor(metric="learned").fit(make_houses(30)[0], np.ones(30))
    assert model.best_params_["metric"] == "manhattan"


def test_learning_discounts_noise_columns(classifier):
    assert classifier.best_params_["metric"] == "learned"
    assert set(list(classifier.column_weights_)[:2]) == {"income", "debt"}
    X, y = make_loans(2000, seed=1)
    plain = TableClassifier(metric="euclidean", scale="standard").fit(*make_loans(800))
    learned_loss, plain_loss = (m.evaluate(X, y).scores["brier"].value for m in (classifier, plain))
    assert learned_loss < 0.9 * plain_loss


def test_learning_finds_an_interaction_and_a_threshold():
    X = np.random.default_rng(0).uniform(-1, 1, (1600, 8))
    y = np.where(X[:, 2] > 0.6, 2, X[:, 0] * X[:, 1] > 0)
    assert TableClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.93


def test_probabilities_are_calibrated(classifier):
    X, y = make_loans(4000, seed=2)
    probabilities, is_bad = classifier.predict_proba(X)[:, 0], (y == "bad").to_numpy()
    assert 0 < probabilities.min() < probabilities.max() < 1
    for low, high in [(0, 0.1), (0.1, 0.5), (0.5, 1)]:
        in_bin = (low < probabilities) & (probabilities <= high)
        assert is_bad[in_bin].mean() == pytest.approx(probabilities[in_bin].mean(), abs=0.08)


@pytest.mark.parametrize("seed", range(2))
def test_model_of_pure_noise_is_uncertain(seed):
    rng = np.random.default_rng(seed)
    model = TableClassifier().fit(rng.normal(size=(200, 30)), rng.integers(2, size=200))
    assert model.predict_proba(rng.normal(size=(200, 30))).max(axis=1).mean() < 0.62
    assert model.best_params_["n_neighbors"] >= 5


def test_row_and_column_order_do_not_change_the_model():
    (X, y), queries = make_houses(300), make_houses(50, seed=1)[0]
    order = np.random.default_rng(0).permutation(300)
    shuffled = TableRegressor().fit(X[order, ::-1], y[order])
    assert_allclose(
        shuffled.predict(queries), TableRegressor().fit(X, y).predict(queries), rtol=1e-9
    )


def test_thread_count_does_not_change_the_model():
    X, y = make_houses(1100)
    one, two = (TableRegressor(n_jobs=n_jobs).fit(X, y).predict(X[:50]) for n_jobs in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize("row_count", [300, 1000])
def test_intervals_cover_and_widen_with_the_value(row_count):
    model, (X, y) = TableRegressor().fit(*make_houses(row_count)), make_houses(3000, seed=1)
    predicted, lower, upper = model.predict_frame(X)["prediction", "lower", "upper"].to_numpy().T
    is_covered, widths = (lower <= y.to_numpy()) & (y.to_numpy() <= upper), upper - lower
    cheapest, *_, dearest = np.array_split(predicted.argsort(), 5)
    assert 0.86 < is_covered.mean() < 0.95
    assert is_covered[dearest].mean() > 0.82
    assert widths[dearest].mean() > 1.5 * widths[cheapest].mean()


def make_rentals(day_count):
    """Return counts with a daily cycle, an effect of rain, and noise shared within each day."""
    rng = np.random.default_rng(0)
    day, hour = np.divmod(np.arange(day_count * 12), 12)
    rain = rng.exponential(size=len(day))
    expected = 100 * np.sin(hour / 12 * np.pi) ** 2 * np.exp(-rain)
    times = np.datetime64("2024-01-01", "us") + (day * 24 + 2 * hour).astype("timedelta64[h]")
    counts = rng.poisson(expected * rng.lognormal(0, 0.3, day_count)[day])
    return pl.DataFrame({"when": times, "rain": rain}), counts, expected


@pytest.mark.parametrize("roles", [None, {"when": "time"}])
def test_forecast_from_a_date_is_accurate_and_never_negative(roles):
    X, counts, expected = make_rentals(160)
    model = TableRegressor(roles=roles).fit(X[:1440], counts[:1440])
    forecast = model.predict_frame(X[1440:])
    error, min_error = (
        root_mean_squared_error(counts[1440:], values)
        for values in (forecast["prediction"], expected[1440:])
    )
    assert error < 1.2 * min_error
    assert forecast["prediction"].min() >= 0 and forecast["lower"].min() >= 0


def test_rows_of_one_group_do_not_validate_each_other():
    rng = np.random.default_rng(0)
    person = np.arange(60).repeat(5)
    X = {"person": person, "height": rng.normal(size=60)[person] + rng.normal(0, 1e-4, 300)}
    y = rng.normal(size=60)[person]
    losses = {
        role: TableRegressor(metric="manhattan", roles={"person": role})
        .fit(X, y)
        .leaderboard_["loss"][0]
        for role in ("id", "group")
    }
    assert losses["id"] < 0.3 and losses["group"] > 0.7


def test_one_outlier_does_not_set_the_effect_of_a_rare_value():
    effects = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = pl.DataFrame({"size": rng.normal(size=1500), "pool": np.arange(-1492.0, 8).clip(0)})
        y = 10 * X["size"].to_numpy() + rng.normal(size=1500)
        y[-1] += 100
        query = pl.DataFrame({"size": [-3 * np.sign(X["size"][-1])], "pool": [7.0]})
        model = TableRegressor(15, weights="uniform", adjust=True).fit(X, y)
        neighbors = model.explain(query).neighbors
        adjusted = np.median(neighbors["target"] + neighbors["adjustment"])
        effects.append(adjusted - 10 * query.item(0, 0))
    assert np.abs(effects).mean() < 27  # of the outlier's 100; least squares gives 36


def test_sample_weight_steers_selection_and_its_scale_does_not_matter():
    x = np.arange(200.0)
    noise = np.random.default_rng(0).normal(size=200)
    y, is_noisy = np.where(x < 100, 10 * np.sin(x), 20 * noise), x >= 100

    def fit_weighted(weights):
        return TableRegressor(**PLAIN_KNN).fit({"x": x}, y, sample_weight=weights)

    smooth, noisy = (fit_weighted(np.where(mask, 1, 1e-4)) for mask in (~is_noisy, is_noisy))
    assert smooth.best_params_["n_neighbors"] <= 2 and noisy.best_params_["n_neighbors"] >= 9
    rescaled = fit_weighted(np.where(is_noisy, 1000, 0.1))
    assert_allclose(rescaled.predict({"x": x + 0.3}), noisy.predict({"x": x + 0.3}))
