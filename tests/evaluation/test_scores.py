import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import metrics

from vicinal._evaluation import (
    BOOSTING,
    LINEAR,
    MAJORITY_CLASS,
    MEAN,
    SCORERS,
    compute_row_losses,
    score_classes,
    score_numbers,
    score_ratings,
)
from vicinal._evaluation.from_predictions import _compare_paired


def make_predictions(rng, n_rows, n_classes, skill=1.5):
    actual = rng.choice(
        n_classes, n_rows, p=np.arange(1, n_classes + 1) / sum(range(n_classes + 1))
    )
    votes = np.ceil(
        np.exp(rng.normal(size=(n_rows, n_classes)) + skill * np.eye(n_classes)[actual])
    )
    return actual, votes / votes.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_class_scores_match_scikit_learn(n_classes):
    actual, probabilities = make_predictions(np.random.default_rng(n_classes), 400, n_classes)
    predicted = probabilities.argmax(axis=1)
    result = score_classes(actual, probabilities, range(n_classes), method="")
    ranked = probabilities[:, 1] if n_classes == 2 else probabilities
    assert {name: score.value for name, score in result.scores.items()} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(actual, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(actual, predicted),
            "f1": metrics.f1_score(actual, predicted, average="macro"),
            "auc": metrics.roc_auc_score(actual, ranked, multi_class="ovr"),
            "log_loss": metrics.log_loss(actual, probabilities),
            "brier": metrics.brier_score_loss(actual, probabilities, labels=range(n_classes)),
        }
    )
    assert (result.confusion == metrics.confusion_matrix(actual, predicted)).all()
    for axis, normalized in [("true", result.row_shares), ("pred", result.column_shares)]:
        assert normalized == pytest.approx(
            metrics.confusion_matrix(actual, predicted, normalize=axis)
        )
    expected = metrics.precision_recall_fscore_support(actual, predicted)
    np.testing.assert_allclose(result.per_class.drop("class").to_numpy().T, expected)
    for average, values in result.averages.items():
        expected = metrics.precision_recall_fscore_support(actual, predicted, average=average)
        assert list(values.values()) == pytest.approx(expected[:3])
    assert compute_row_losses("f1", actual, probabilities).mean() == pytest.approx(
        1 - result.scores["f1"].value
    )


def test_number_scores_match_scikit_learn():
    actual, noise = np.random.default_rng(0).normal(size=(2, 200))
    predicted = actual + noise / 2
    intervals = predicted[:, None] + [-0.5, 0.5]
    result = score_numbers(actual, predicted, method="", baselines={MEAN: 0}, intervals=intervals)
    assert {name: score.value for name, score in result.scores.items()} == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(actual, predicted),
            "mae": metrics.mean_absolute_error(actual, predicted),
            "r2": metrics.r2_score(actual, predicted),
            "coverage": np.mean(abs(noise) <= 1),
        }
    )
    assert result.baselines[MEAN]["mae"] == pytest.approx(abs(actual).mean())


@pytest.mark.parametrize("name", list(SCORERS)[:9])
def test_confidence_intervals_have_95_percent_coverage(name):
    rng, scorer = np.random.default_rng(0), SCORERS[name]
    actual, output = make_predictions(rng, 80_000, 3)
    if name in ("rmse", "mae", "r2"):
        actual = rng.normal(size=80_000)
        output = actual + rng.normal(size=80_000) / 2
    expected = scorer.compute_score(scorer.compute_values(actual, output)).value
    samples = zip(np.split(actual, 400), np.split(output, 400), strict=True)
    scores = [scorer.compute_score(scorer.compute_values(*sample)) for sample in samples]
    assert 0.92 <= np.mean([low <= expected <= high for _, low, high in scores]) <= 0.98


@pytest.mark.parametrize("correct_count", [0, 60, 98, 100])
def test_accuracy_interval_matches_wilson(correct_count):
    probabilities = np.eye(2)[(np.arange(100) >= correct_count).astype(int)]
    score = score_classes(np.zeros(100), probabilities, ["a", "b"], method="").scores["accuracy"]
    wilson = stats.binomtest(correct_count, 100).proportion_ci(method="wilson")
    assert (score.low, score.high) == pytest.approx(tuple(wilson), abs=0.003)


def test_grouped_duplicates_do_not_narrow_the_interval():
    actual, predicted = np.random.default_rng(0).normal(size=(2, 30))
    groups = np.arange(30).repeat(10)
    duplicates = score_numbers(actual[groups], predicted[groups], method="", groups=groups)
    assert duplicates.scores["mae"] == pytest.approx(
        score_numbers(actual, predicted, method="").scores["mae"]
    )


@pytest.mark.parametrize(
    ("noise", "linear", "expected"),
    [
        (0.2, 0.6, "k-NN suits this table."),
        (0.5, 0.5, "k-NN suits this table, but is not significantly better than a linear model."),
        (0.6, 0.2, "A linear model suits this table better than k-NN."),
        (1.0, 1.0, "These rows do not show that k-NN has found a pattern."),
    ],
)
def test_the_verdict_follows_the_baselines(noise, linear, expected):
    actual, first, second = np.random.default_rng(0).normal(size=(3, 300))
    baselines = {MEAN: 0, LINEAR: actual + linear * second}
    result = score_numbers(actual, actual + noise * first, method="", baselines=baselines)
    assert result.verdict[0] == expected


def test_verdict_reports_low_minority_recall():
    actual = (np.arange(200) < 10).astype(int)
    probabilities = np.eye(2)[np.isin(np.arange(200), [0, 50, 51]).astype(int)]
    result = score_classes(
        actual, probabilities, ["good", "bad"], method="", baselines={MAJORITY_CLASS: [1, 0]}
    )
    assert result.headline == "auc"
    verdict = " ".join(result.verdict)
    assert "misses 9 of the 10 rows of class 'bad'" in verdict
    assert "2 of its 3 predictions" in verdict
    assert "class_weight='balanced'" in verdict


def test_a_class_that_the_model_never_saw_counts_as_missed():
    result = score_classes([0, 1, 2], [[1, 0], [0, 1], [1, 0]], ["a", "b", "new"], method="")
    assert result.confusion.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert result.predictions["actual"].to_list() == ["a", "b", "new"]


@pytest.mark.filterwarnings("error")
def test_undefined_scores_are_null_in_json():
    one_class = score_classes([0], [[0.6, 0.4]], np.array([True, False]), method="")
    constant = score_numbers([3, 3], [3, 3], method="", baselines={MEAN: 3})
    for result, name in [(one_class, "auc"), (constant, "r2")]:
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["scores"][name] == {
            "value": None,
            "low": None,
            "high": None,
        }
        assert "nan" not in str(result)
    with pytest.raises(ValueError, match="nothing to score"):
        score_numbers([], [], method="")


def test_ranking_scores_match_a_worked_example():
    relevant = sparse.csr_array([[1, 0, 1, 0], [0, 0, 0, 0], [0, 1, 1, 1], [1, 0, 0, 0]])
    suggested = np.array([[1, 2], [0, 1], [3, 1], [-1, -1]])
    popular = np.tile([0, 1], (4, 1))
    lists = {"n": 2, "suggested": suggested, "relevant": relevant, "popular": popular}
    result = score_ratings(method="", **lists, actual=[4, 2], predicted=[3, 2], baseline=[3, 3])
    second = 1 / np.log2(3)
    assert {name: score.value for name, score in result.scores.items()} == pytest.approx(
        {
            "rmse": 0.5**0.5,
            "mae": 0.5,
            "precision": (1 / 2 + 1 + 0) / 3,
            "recall": (1 / 2 + 2 / 3 + 0) / 3,
            "ndcg": (second / (1 + second) + 1 + 0) / 3,
        }
    )
    assert result.baselines["Most popular"]["precision"] == 0.5
    assert "nDCG at 2" in str(result)
    assert list(score_ratings(method="", **lists).scores) == ["precision", "recall", "ndcg"]


def test_scoring_does_not_load_scikit_learn():
    code = "import sys, vicinal._evaluation; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_verdict_reports_that_boosting_is_better():
    actual, first, second = np.random.default_rng(0).normal(size=(3, 300))
    baselines = {MEAN: 0, LINEAR: actual + second, BOOSTING: actual + 0.2 * second}
    result = score_numbers(actual, actual + 0.5 * first, method="", baselines=baselines)
    assert result.standing == {MEAN: "better", LINEAR: "better", BOOSTING: "worse"}
    assert result.verdict[0] == "Gradient boosting suits this table better than k-NN."
    assert "significantly worse than gradient boosting" in result.verdict[-1]


def test_class_weights_change_the_predicted_class_but_not_the_probability_scores():
    actual, probabilities = make_predictions(np.random.default_rng(0), 300, 2)
    weighted = probabilities * [3, 1]
    result = score_classes(
        actual, probabilities, [0, 1], method="", weighted_probabilities=weighted
    )
    assert result.headline == "auc"
    assert (result.confusion == metrics.confusion_matrix(actual, weighted.argmax(axis=1))).all()
    assert result.scores["accuracy"].value == pytest.approx(np.mean(weighted.argmax(1) == actual))
    assert result.scores["log_loss"].value == pytest.approx(metrics.log_loss(actual, probabilities))
    np.testing.assert_array_equal(result.probabilities, probabilities)


def test_evaluation_is_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        score_numbers([1, 2], [1, 3], method="").latest = None


def test_four_rows_do_not_make_a_significant_difference():
    def compare_wins(win_count):
        return _compare_paired((np.arange(344) < win_count).astype(float), None)

    assert [compare_wins(4), compare_wins(8)] == ["level", "better"]
