import io
import string

import numpy as np
import pytest
from rich.console import Console

from vicinal._evaluation import score_classes


def make_evaluation(classes, rows_per_class=120):
    actual = np.arange(len(classes)).repeat(rows_per_class)
    predicted = np.where(np.arange(len(actual)) % 20 == 0, actual - 1, actual)
    return score_classes(actual, np.eye(len(classes))[predicted], classes, method="held out")


def render_terminal(result, width=80):
    console = Console(file=io.StringIO(), width=width)
    console.print(result)
    return console.file.getvalue()


def test_confusion_matrix_has_labeled_axes_and_both_percentages():
    probabilities = np.eye(2)[[0, 0, 0, 1, 1]]
    text = str(score_classes([0, 0, 0, 0, 1], probabilities, ["cat", "dog"], method="held out"))
    assert "Actual ↓ Predicted →" in text
    assert "3 (75%, 100%)" in text
    assert "1 (25%, 50%)" in text


@pytest.mark.parametrize("suffix", ["", " is a rather long name for a class"])
def test_no_count_is_truncated_with_26_classes_in_80_columns(suffix):
    text = render_terminal(make_evaluation([letter + suffix for letter in string.ascii_uppercase]))
    assert text.split().count("114") == 26
    assert "…" not in text
    assert max(map(len, text.splitlines())) <= 80


def test_output_is_bounded_with_hundreds_of_classes():
    result = make_evaluation([f"c{number}" for number in range(300)], rows_per_class=2)
    assert len(str(result).splitlines()) < 70
    assert len(result.to_dict()["per_class"]) == 300


def test_markup_and_control_characters_in_labels_are_escaped():
    result = make_evaluation(["<b>", "[/bold]", "$x$", "\x1b[2J"])
    text, page = render_terminal(result), result._repr_html_()
    assert "[/bold]" in text
    assert "\x1b" not in text + page
    assert "<b>" not in page
    assert "&lt;b&gt;" in page


def test_verdict_attributes_auc_to_class_weights_if_classes_are_balanced():
    probabilities = [[0.8, 0.2], [0.3, 0.7]] * 10
    evaluation = score_classes(
        [0, 1] * 10, probabilities, ["a", "b"], method="", weighted_probabilities=probabilities
    )
    verdict = " ".join(evaluation.verdict)
    assert "class weights" in verdict
    assert "one class has" not in verdict
