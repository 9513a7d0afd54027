"""Targets, duplicate rows and target leakage."""

import warnings

import numpy as np
import polars as pl
import pytest

from vicinal._preprocessing import (
    TrainingSet,
    detect_target_leakage,
    find_duplicate_groups,
    infer_task,
    match_training_rows,
    merge_label_variants,
    prepare_labeled_table,
    read_target,
)
from vicinal._schema.column_type import ParseOptions
from vicinal.exceptions import VicinalWarning


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b"], "classification"),
        (["<=50K", ">50K"] * 20, "classification"),
        ([0, 1, 1, 0], "classification"),
        ([2.0, 4.0, 4.0], "classification"),
        ([1, 2, 3, 3], "classification"),
        ([3, 4, 5, 6, 7, 7], "regression"),
        ([0.5, 1.5, 1.5], "regression"),
        (["$1,200", "$90.50", "$3"], "regression"),
    ],
)
def test_task_is_inferred(y, task):
    assert infer_task(y) == task


@pytest.mark.parametrize(
    "labels", [["EU", "NA"], ["AA", "Aa", "aa"], [" <=50K", " >50K"], ["1.10", "1.1", "?"]]
)
def test_labels_stay_as_given(labels):
    table = prepare_labeled_table({"x": np.linspace(0, 1, len(labels))}, labels, None, True)
    assert table.classes[table.encoded_target].tolist() == labels


def test_plain_variants_in_untyped_text_are_merged():
    with pytest.warns(VicinalWarning, match="case or spacing"):
        merged = merge_label_variants(pl.Series(["Yes"] * 9 + ["yes ", "YES", "No", None]))
    assert merged.to_list() == ["Yes"] * 11 + ["No", None]
    genotypes = pl.Series(["AA", "Aa", "aa"] * 5)
    assert merge_label_variants(genotypes).equals(genotypes)


@pytest.mark.parametrize(
    ("high", "code"), [(10, -999), (10, -99), (10, 9999), (500_000, -999), (10, -9999)]
)
def test_missing_value_code_in_target_is_reported_and_removed(high, code):
    y = np.random.default_rng(0).uniform(0, high, 80)
    y[::8] = code
    with pytest.warns(VicinalWarning, match=f"Read {code} in the target .* \\(10 rows\\)"):
        assert read_target(y, False).values.null_count() == 10
    declared = ParseOptions(missing_values=["NA"])
    assert read_target(y, False, parse_options=declared).values.null_count() == 0


@pytest.mark.parametrize(("low", "high", "value"), [(500, 990, 999), (-90, 50, -99), (0, 8, 9)])
def test_nines_near_the_other_values_are_kept(low, high, value):
    y = np.append(np.linspace(low, high, 50), [value] * 5)
    with warnings.catch_warnings(action="error"):
        assert read_target(y, False).values.null_count() == 0


def test_censored_target_is_rejected():
    y = [str(value) if value <= 80 else ">80" for value in range(100)]
    with pytest.raises(ValueError, match=">80"):
        read_target(y, False)
    with pytest.raises(ValueError, match=">80"):
        infer_task(y)


@pytest.mark.parametrize(
    ("y", "is_classification", "message"),
    [
        ([0.5, 1.5, 2.5], True, "TableRegressor"),
        ([None] * 3, True, "No row has a value"),
        ([1], True, "3 rows, 1"),
        ([1, 2, 1e300], False, "infinity or a number beyond"),
    ],
)
def test_invalid_target_is_rejected(y, is_classification, message):
    with pytest.raises(ValueError, match=message):
        prepare_labeled_table({"x": [1, 2, 4]}, y, None, is_classification)


def test_copies_within_a_rare_class_are_grouped():
    values = np.random.default_rng(0).normal(size=(1120, 4))
    indices = np.append(np.arange(8).repeat(11), np.arange(8, 1120))
    inputs, target = pl.DataFrame(values[indices]), pl.Series(indices < 8)
    groups = find_duplicate_groups(inputs, target, is_classification=True)
    assert np.unique(groups, return_inverse=True)[1].tolist() == indices.tolist()


def test_rows_that_had_to_repeat_are_not_copies():
    values = np.random.default_rng(0).integers(3, size=(500, 3))
    target = pl.Series(values.sum(axis=1) == 6)
    assert find_duplicate_groups(pl.DataFrame(values), target, is_classification=True) is None


def test_queries_match_identical_training_rows():
    points = np.arange(12.0).reshape(6, 2)
    queries = np.array([[4.0, 5.0], [4.0, 6.0], [-0.0, 1.0]])
    assert match_training_rows(points, queries).tolist() == [2, -1, 0]
    matches = match_training_rows(points, queries, np.arange(6), np.array([2, 2, 9]))
    assert matches.tolist() == [2, -1, -1]


@pytest.mark.parametrize("is_classification", [False, True])
def test_column_that_determines_the_target_is_detected(is_classification):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=200)
    X = {"tax": np.exp(latent), "related": latent + rng.normal(size=200)}
    y = latent > 0 if is_classification else latent
    table = prepare_labeled_table(X, y, None, is_classification)
    assert detect_target_leakage(TrainingSet.from_table(table)) == ["tax"]
