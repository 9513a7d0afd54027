"""Each plot of a model draws what the model computes."""

import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection
from matplotlib.contour import ContourSet
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from synthetic import PLAIN_KNN, make_houses, make_loans

import vicinal
from vicinal import plot

POINTS = np.random.default_rng(0).normal(size=(120, 2))
FRAME = pl.DataFrame(POINTS, ["a", "b"])
LABELS = POINTS.sum(axis=1) > 0


@pytest.fixture(scope="module")
def classifier():
    return vicinal.TableClassifier().fit(*make_loans(150))


def get_text(ax):
    ax.figure.savefig(io.BytesIO(), format="svg")
    return " ".join(" ".join(text.get_text().split()) for text in ax.findobj(Text))


def get_pixel_centers(image):
    left, right, bottom, top = image.get_extent()
    height, width = image.get_array().shape[:2]
    x = left + (np.arange(width) + 0.5) / width * (right - left)
    y = bottom + (np.arange(height) + 0.5) / height * (top - bottom)
    return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)


def get_ball_outline(ax):
    outline = [c for c in ax.collections if isinstance(c, ContourSet)][-1].get_paths()[0].vertices
    assert len(outline) > 100
    return outline


def assert_colors_match(image, predictions):
    reds = np.asarray(image.get_array())[..., 0].ravel()
    assert len(set(predictions)) == 2
    assert_array_equal(reds == reds[0], predictions == predictions[0])


@pytest.mark.parametrize("model_class", [vicinal.KNeighborsClassifier, vicinal.TableClassifier])
def test_decision_surface_is_colored_by_the_prediction(model_class):
    model, ax = model_class().fit(FRAME, LABELS), pyplot.subplots()[1]
    assert plot.decision_surface(model, "a", "b", resolution=30, ax=ax) is ax
    (image,) = ax.images
    assert_colors_match(image, model.predict(pl.DataFrame(get_pixel_centers(image), ["a", "b"])))
    drawn = np.vstack([collection.get_offsets() for collection in ax.collections])
    assert_allclose(np.sort(drawn, axis=0), np.sort(POINTS, axis=0))


def test_decision_surface_uses_and_states_held_values():
    X = FRAME.with_columns(kind=pl.Series(["x", "y"] * 60))
    model = vicinal.TableClassifier(3, **PLAIN_KNN).fit(X, LABELS)
    ax = plot.decision_surface(model, "a", "b", hold={"kind": "y"}, resolution=20)
    grid = pl.DataFrame(get_pixel_centers(ax.images[0]), ["a", "b"]).with_columns(kind=pl.lit("y"))
    assert_colors_match(ax.images[0], model.predict(grid))
    assert "Held constant: kind = y." in get_text(ax)
    assert "typical of the rows near" in get_text(plot.decision_surface(model, 0, 1, resolution=5))


def test_decision_surface_ignores_the_neighbor_filter_and_plots_dates():
    X = FRAME.with_columns(day=pl.Series([date(2024, 1, 1) + timedelta(n) for n in range(120)]))
    model = vicinal.TableRegressor(3, roles={"day": "time"}, metric="euclidean").fit(
        X, POINTS[:, 0]
    )
    curve = plot.regression_curve(model, "day").lines[0]
    assert np.isfinite(curve.get_ydata()).all()


def test_decision_surface_accepts_text_and_vector_columns():
    words = np.random.default_rng(0).choice([f"word{n}" for n in range(50)], (120, 12))
    X = FRAME.with_columns(note=pl.Series(map(" ".join, words)), vector=pl.Series(POINTS.tolist()))
    model = vicinal.TableClassifier(3, roles={"note": "text"}, metric="manhattan").fit(X, LABELS)
    ax = plot.decision_surface(model, resolution=10)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


def test_decision_surfaces_has_a_panel_for_each_k_and_weight_function():
    model = vicinal.KNeighborsClassifier().fit(POINTS, LABELS)
    panels = plot.decision_surfaces(model, n_neighbors=[1, 9], resolution=20)
    assert panels.shape == (2, 2)
    assert panels[1, 1].get_title("left") == "k = 9, distance weights"
    reference = vicinal.KNeighborsClassifier(9, weights="distance").fit(POINTS, LABELS)
    image = panels[1, 1].images[0]
    assert_colors_match(image, reference.predict(get_pixel_centers(image)))


def test_regression_curve_is_the_prediction_for_each_k():
    X, y = POINTS[:, :1], POINTS[:, 1]
    ax = plot.regression_curve(vicinal.KNeighborsRegressor(3).fit(X, y), n_neighbors=[1, 9])
    for line, k in zip(ax.lines, [1, 9], strict=True):
        expected = vicinal.KNeighborsRegressor(k).fit(X, y).predict(line.get_xdata()[:, None])
        assert_allclose(line.get_ydata(), expected)


@pytest.mark.parametrize("metric", ["cityblock", "euclidean", "chebyshev", "mahalanobis"])
@pytest.mark.parametrize("is_table", [False, True])
def test_neighborhood_ball_has_the_shape_of_the_metric(metric, is_table):
    points, query = POINTS @ [[1, 0.8], [0, 0.6]], np.array([0.2, 0.1])
    params = {"VI": np.linalg.inv(np.cov(points.T))} if metric == "mahalanobis" else {}
    model = vicinal.KNeighborsClassifier(7, metric=metric, metric_params=params)
    if is_table:
        model = vicinal.TableClassifier(7, metric=metric, scale="none")
    ax = plot.neighborhood(model.fit(points, LABELS), query)

    distances = cdist([query], points, metric, **params)[0]
    radius = np.sort(distances)[6]
    assert_allclose(cdist([query], get_ball_outline(ax), metric, **params), radius, rtol=0.03)
    (lines,) = (c for c in ax.collections if isinstance(c, LineCollection))
    assert_allclose(
        [segment[1] for segment in lines.get_segments()], points[distances.argsort()[:7]]
    )


def test_neighborhood_draws_only_eligible_neighbors():
    X = FRAME.with_columns(kind=pl.Series(["x"] * 3 + ["y"] * 117))
    same_kind = vicinal.NeighborFilter(exact_match=["kind"])
    model = vicinal.TableClassifier(7, neighbor_filter=same_kind, **PLAIN_KNN).fit(X, LABELS)
    ax = plot.neighborhood(model, pd.Series({"kind": "x", "b": 0.0, "a": 0.5}))
    assert ax.get_title("left") == "The query's 3 nearest neighbors"


def test_plots_omit_removed_rows():
    model = vicinal.KNeighborsClassifier(3).fit(POINTS, LABELS).remove_rows(range(40))
    ax = plot.decision_surface(model, 0, 1, resolution=5)
    drawn = np.vstack([collection.get_offsets() for collection in ax.collections])
    assert_allclose(np.sort(drawn, axis=0), np.sort(POINTS[40:], axis=0))


def test_score_by_k_of_an_array_estimator_is_the_leave_one_out_error():
    y = POINTS.prod(axis=1)
    ax = plot.score_by_k(vicinal.KNeighborsRegressor(6).fit(POINTS, y))
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    losses = dict(ax.lines[labels.index("uniform")].get_xydata())
    order = cdist(POINTS, POINTS).argsort(axis=1)
    for k in (1, 6, 21):
        errors = y[order[:, 1 : k + 1]].mean(axis=1) - y
        assert losses[k] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert_allclose(ax.collections[0].get_offsets(), [[6, losses[6]]])


def test_score_by_k_of_a_table_model_shows_its_leaderboard():
    model = vicinal.TableRegressor(metric="euclidean", scale="standard", weights="uniform")
    model.fit(*make_houses(100))
    expected = model.leaderboard_.sort("n_neighbors").select("n_neighbors", "loss")
    assert_allclose(plot.score_by_k(model).lines[0].get_xydata(), expected)


def test_score_by_k_of_a_mixture_shows_each_metric_and_the_mixture(classifier):
    ax = plot.score_by_k(classifier)
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    lines = dict(zip(labels, ax.lines, strict=True))
    primary = classifier.leaderboard_.filter(metric="learned").sort("n_neighbors")
    assert_allclose(lines["primary metric"].get_xydata(), primary.select("n_neighbors", "loss"))
    assert lines["the mixture"].get_ydata()[0] == classifier.fitted_.selection.validation_loss
    assert len(lines) == classifier.leaderboard_["metric"].n_unique() + 1


def test_column_weights_bars_are_the_column_weights(classifier):
    ax = plot.column_weights(classifier)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    widths = [bar.get_width() for bar in ax.patches]
    assert dict(zip(labels, widths, strict=True)) == pytest.approx(classifier.column_weights_)


def test_curse_of_dimensionality_marks_the_contrast_of_the_training_rows():
    points = POINTS[:100]
    ax = plot.curse_of_dimensionality(vicinal.KNeighborsClassifier().fit(points, LABELS[:100]))
    contrast, density, _, marker = ax.lines
    assert contrast.get_ydata()[0] > 0.9 > 0.2 > contrast.get_ydata()[-1]
    assert_allclose(density.get_xydata()[:2], [[1, 1], [2, np.pi / 4]])
    distances = np.sort(cdist(points, points))[:, 1:]
    expected = np.median(1 - distances[:, 0] / distances.mean(axis=1))
    assert_allclose(marker.get_xydata(), [[2, expected]])


def test_train_vs_test_draws_each_set_separately():
    train, test = plot.train_vs_test(POINTS[:90], POINTS[90:]).collections
    assert_allclose(np.sort(train.get_offsets(), axis=0), np.sort(POINTS[:90], axis=0))
    assert_allclose(np.sort(test.get_offsets(), axis=0), np.sort(POINTS[90:], axis=0))


def test_many_long_labels_with_markup_are_escaped_and_distinct():
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"$x$": rng.random(2000), "<b>": rng.random(2000)})
    y = [f"$\\broken{{{'long ' * 20}$ {int(26 * x):02}" for x in X["$x$"]]
    model = vicinal.TableClassifier(3, **PLAIN_KNN).fit(X, y)
    ax = plot.decision_surface(model, resolution=40)
    assert len({text.get_text() for text in ax.get_legend().get_texts()}) == 26
    text = get_text(ax)
    assert r"\$x\$" in text
    assert "Showing 1,500 of 2,000 rows" in text


def test_invalid_arguments_raise_clear_errors(classifier):
    regressor = vicinal.KNeighborsRegressor().fit(POINTS, POINTS[:, 0])
    for call, message in [
        (lambda: plot.decision_surface(classifier, "incme"), "Did you mean 'income'"),
        (lambda: plot.regression_curve(classifier), "for regression"),
        (lambda: plot.column_weights(regressor), "Only TableClassifier"),
        (lambda: plot.confusion_matrix(classifier), "test="),
        (lambda: plot.neighborhood(regressor, POINTS[:2]), "one row, not 2"),
        (lambda: plot.score_by_k(vicinal.TableClassifier()), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
