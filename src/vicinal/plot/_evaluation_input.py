"""The argument of the score plots: an evaluation, or a model together with test data."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from vicinal._evaluation import Evaluation, score_classes, score_numbers
from vicinal._schema.conversion import has_names, to_frame, to_series
from vicinal._tabular.base import TableModel

type TestData = tuple[object, object]  # (X, y)


def require_task(expected: str | None, actual: str) -> None:
    """Raise ValueError unless `expected` is None or `actual`."""
    if expected not in (None, actual):
        raise ValueError(f"This plot is for {expected}, not {actual}.")


def make_column_names(column_count: int) -> list[str]:
    return [f"column {index}" for index in range(column_count)]


def resolve_evaluation(
    scored: Evaluation | BaseEstimator, test: TestData | None, task: str
) -> Evaluation:
    """Return `scored` if it is an evaluation, or else its evaluation on `test`."""
    if isinstance(scored, Evaluation):
        evaluation = scored
    elif test is None:
        raise ValueError("Pass an Evaluation, or a fitted model together with test=(X, y).")
    elif isinstance(scored, TableModel):
        evaluation = scored.evaluate(*test)
    else:
        evaluation = _score_fitted_estimator(scored, *test)
    require_task(task, evaluation.task)
    return evaluation


def encode_predictions(evaluation: Evaluation, column: str) -> np.ndarray:
    """Return the column "actual" or "predicted" as indices into `evaluation.classes`."""
    codes = {label: code for code, label in enumerate(evaluation.classes)}
    return np.array([codes[label] for label in evaluation.predictions[column]])


def _score_fitted_estimator(model: BaseEstimator, X: object, y: object) -> Evaluation:
    actual, inputs, method = to_series(y), to_frame(X), "given for the test"
    if not has_names(X):
        inputs = inputs.rename(
            dict(zip(inputs.columns, make_column_names(inputs.width), strict=True))
        )
    if is_classifier(model):
        labels = list(dict.fromkeys([*model.classes_.tolist(), *actual]))
        codes = {label: code for code, label in enumerate(labels)}
        actual_codes = [codes[label] for label in actual]
        evaluation = score_classes(
            actual_codes, model.predict_proba(X), np.array(labels, object), method=method
        )
    else:
        evaluation = score_numbers(actual.to_numpy(), model.predict(X), method=method)
    return replace(evaluation, target=actual.name, inputs=inputs)
