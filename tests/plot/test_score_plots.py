"""Each plot of an evaluation draws the values that scikit-learn computes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.calibration import calibration_curve

import vicinal
from vicinal import plot
from vicinal._evaluation import score_classes, score_numbers


def make_classification(class_count, row_count=400):
    """Return classes drawn from the returned probabilities. The last class is the rarest."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.arange(class_count, 0, -1), row_count)
    actual = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    labels = [f"c{code}" for code in range(class_count)]
    return actual, probabilities, score_classes(actual, probabilities, labels, method="")


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_confusion_matrix_shows_counts_and_is_shaded_by_actual_class():
    actual, probabilities, evaluation = make_classification(3)
    ax, predicted = plot.confusion_matrix(evaluation), probabilities.argmax(axis=1)
    assert_allclose(
        ax.images[0].get_array(), metrics.confusion_matrix(actual, predicted, normalize="true")
    )
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells[1, 0].split()[0] == str(np.sum((actual == 0) & (predicted == 1)))


def test_roc_curve_of_two_classes_is_that_of_the_minority_class():
    actual, probabilities, evaluation = make_classification(2)
    ax = plot.roc_curve(evaluation)
    assert_allclose(ax.lines[0].get_data(), metrics.roc_curve(actual, probabilities[:, 1])[:2])
    assert get_legend_labels(ax) == [f"c1 (AUC {evaluation.scores['auc'].value:.3f})"]


def test_precision_recall_curve_has_each_class_against_the_rest():
    actual, probabilities, evaluation = make_classification(3)
    ax = plot.precision_recall_curve(evaluation)
    assert len(ax.lines) == 3
    for code, line in enumerate(ax.lines):
        recall, precision = line.get_data()
        expected = metrics.average_precision_score(actual == code, probabilities[:, code])
        assert -np.diff(recall) @ precision[:-1] == pytest.approx(expected)
        assert f"{expected:.3f}" in get_legend_labels(ax)[code]


@pytest.mark.parametrize("class_count", [2, 3])
def test_calibration_curve_matches_scikit_learn(class_count):
    actual, probabilities, evaluation = make_classification(class_count)
    is_positive, predicted = actual == 1, probabilities[:, 1]
    if class_count > 2:
        is_positive, predicted = actual == probabilities.argmax(axis=1), probabilities.max(axis=1)
    expected = calibration_curve(is_positive, predicted, n_bins=10, strategy="quantile")
    assert_allclose(plot.calibration_curve(evaluation).lines[0].get_data(), expected[::-1])


def test_calibration_curve_keeps_equal_probabilities_in_one_bin():
    actual = np.arange(200) % 4 == 0
    evaluation = score_classes(actual, [0.7, 0.3], ["no", "yes"], method="")
    assert_allclose(plot.calibration_curve(evaluation).lines[0].get_xydata(), [[0.3, 0.25]])


def test_curves_need_two_classes():
    with pytest.raises(ValueError, match="at least two classes"):
        plot.roc_curve(score_classes([0, 0], [0.7, 0.3], ["no", "yes"], method=""))


def test_regression_plots_draw_each_row():
    predicted = np.linspace(0, 10, 120)
    actual = predicted + np.where(predicted > 5, 2.0, -1.0)
    evaluation = score_numbers(actual, predicted, method="")
    assert_allclose(
        plot.predicted_vs_actual(evaluation).collections[0].get_offsets().T, [actual, predicted]
    )
    ax = plot.residuals(evaluation)
    assert_allclose(ax.collections[0].get_offsets().T, [predicted, actual - predicted])
    assert_allclose(ax.lines[1].get_ydata(), [-1, -1, 2, 2])


def test_residuals_of_many_rows_are_binned_without_loss():
    actual, predicted = np.random.default_rng(0).normal(size=(2, 5000))
    ax = plot.residuals(score_numbers(actual, predicted, method=""))
    assert ax.collections[0].get_array().sum() == 5000


def test_true_vs_predicted_outlines_exactly_the_errors():
    model = vicinal.KNeighborsClassifier(1).fit([[0, 0], [4, 4]], ["a", "b"])
    X, y = [[1, 0], [3, 4], [1, 2], [0, 1]], ["a", "b", "b", "a"]
    ax = plot.true_vs_predicted(model, 0, 1, test=(X, y))
    outlines = [c.get_offsets().tolist() for c in ax.collections if not len(c.get_facecolors())]
    assert outlines == [[[1, 2]]]
