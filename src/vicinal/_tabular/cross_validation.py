"""`cross_evaluate`, for table models and for any other scikit-learn classifier or regressor."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from vicinal._evaluation import Evaluation
from vicinal._model_selection.cross_validation import CrossValidator, TableSplitPredictor
from vicinal._model_selection.fitting import fit_table
from vicinal._model_selection.held_out_predictions import (
    HeldOutPredictions,
    ModelOutputs,
    expand_classes,
)
from vicinal._model_selection.search_space import build_search_space
from vicinal._model_selection.split import Split
from vicinal._model_selection.validation import select_split_groups
from vicinal._prediction.fitted_classifier import encode_labels
from vicinal._prediction.input_schema import InputSchema
from vicinal._preprocessing import (
    LabeledTable,
    TrainingSet,
    find_labeled_rows,
    prepare_labeled_table,
    read_target,
)
from vicinal._schema.conversion import as_typed_frame
from vicinal._tabular.base import TableModel, prepare_training_table
from vicinal._tabular.evaluation import predict_labeled_rows


def cross_evaluate(
    model: BaseEstimator,
    X: object,
    y: object,
    *,
    holdout: float | None = None,
    test: tuple[object, object] | None = None,
    sample_weight: object = None,
) -> Evaluation:
    """Score a model, including every choice that it makes, on rows that it has not seen.

    Up to 3,000 rows are cross-validated; of more, a fifth (at most 20,000) is held out. Groups and
    duplicates are held out whole. A table model's `random_state`, `cv` and its roles ``time`` and
    ``group`` steer the split. A table with a date is also scored on its latest rows.

    Parameters
    ----------
    model : estimator
        A table model, an array estimator, a Pipeline or any other classifier or regressor. It is
        cloned, and left as it is.
    X : table of shape (n_samples, n_features)
        The input, as `model` takes it.
    y : array-like of shape (n_samples,)
        The target. Rows in which it is missing are left out.
    holdout : float, default=None
        Hold out this fraction of the rows, once.
    test : tuple of (X, y), default=None
        Score on these rows instead. A table model that is fitted on `X` is not fitted again.
    sample_weight : array-like of shape (n_samples,), default=None
        Passed to every `fit`. The scores count each row once.

    Returns
    -------
    Evaluation
        The scores, beside those of a constant, a linear model and gradient boosting.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from vicinal import KNeighborsClassifier, cross_evaluate
    >>> evaluation = cross_evaluate(KNeighborsClassifier(), *load_iris(return_X_y=True))
    >>> evaluation.scores["accuracy"].value > 0.9
    True
    """
    if holdout is not None and test is not None:
        raise ValueError("Give either a fraction of rows to hold out or a test table, not both.")
    if isinstance(model, TableModel):
        return _evaluate_table_model(model, X, y, holdout, test, sample_weight)
    if not isinstance(model, BaseEstimator) or not (is_classifier(model) or is_regressor(model)):
        raise TypeError(
            f"cross_evaluate takes a classifier or a regressor, not {type(model).__name__}."
        )
    if get_tags(model).input_tags.pairwise:
        raise ValueError("cross_evaluate takes rows of features, not precomputed distances.")
    return _evaluate_estimator(model, X, y, holdout, test, sample_weight)


def _evaluate_table_model(
    model: TableModel,
    X: object,
    y: object,
    holdout: float | None,
    test: tuple[object, object] | None,
    sample_weight: object,
) -> Evaluation:
    table = prepare_training_table(model, X, y, sample_weight)
    space = build_search_space(model.get_params(deep=False), table)
    validator = CrossValidator(
        table=table,
        predict_split=TableSplitPredictor(space),
        groups=select_split_groups(table, space.neighbor_filter),
        cv=space.cv,
        fixed_k=space.fixed_k,
        seed=space.seed,
        n_jobs=space.n_jobs,
    )
    if test is None:
        return validator.evaluate(holdout)
    if _is_fitted_on(model, table):
        fitted = model.fitted_
    else:
        fitted = fit_table(table, TrainingSet.from_table(table), space)
    predictions = predict_labeled_rows(fitted, *test, None, space.n_jobs)
    baselines = validator.predict_baselines(np.arange(len(table.rows)), predictions.inputs)
    notes = predictions.notes + validator.leakage_notes
    return replace(predictions, baselines=baselines, notes=notes).score()


def _is_fitted_on(model: TableModel, table: LabeledTable) -> bool:
    return (
        model.__sklearn_is_fitted__()
        and model.rows_.equals(table.rows)
        and np.array_equal(model.fitted_.targets, table.encoded_target)
    )


@dataclass(frozen=True)
class _EstimatorSplitPredictor:
    """Refits any scikit-learn estimator on rows of the input as it was given."""

    estimator: BaseEstimator
    X: object

    def __call__(self, table: LabeledTable, split: Split) -> ModelOutputs:
        return self.fit_predict(table, split.train, _take_rows(self.X, table.positions[split.test]))

    def fit_predict(self, table: LabeledTable, train: ndarray, queries: object) -> ModelOutputs:
        fit_params = {}
        if table.sample_weight is not None:
            is_pipeline = isinstance(self.estimator, Pipeline)
            prefix = f"{self.estimator.steps[-1][0]}__" if is_pipeline else ""
            fit_params[f"{prefix}sample_weight"] = table.sample_weight[train]
        targets = table.target.gather(train).to_numpy()
        estimator = clone(self.estimator)
        estimator.fit(_take_rows(self.X, table.positions[train]), targets, **fit_params)
        if table.classes is None:
            return ModelOutputs(np.asarray(estimator.predict(queries), float).ravel())
        if not hasattr(estimator, "predict_proba"):  # scikit-learn's own test for this ability
            return ModelOutputs(
                (estimator.predict(queries)[:, None] == table.classes).astype(float)
            )
        codes = table.classes.searchsorted(estimator.classes_)
        return ModelOutputs(
            expand_classes(estimator.predict_proba(queries), codes, len(table.classes))
        )


def _evaluate_estimator(
    estimator: BaseEstimator,
    X: object,
    y: object,
    holdout: float | None,
    test: tuple[object, object] | None,
    sample_weight: object,
) -> Evaluation:
    # The typed table serves the splits and the baselines; the estimator gets `X` itself.
    splittable = _convert_to_splittable_table(X)
    roles = {"row": "id"} if splittable is not X else _get_final_roles(estimator, splittable)
    table = prepare_labeled_table(
        splittable, y, roles, is_classifier(estimator), sample_weight=sample_weight
    )
    predictor = _EstimatorSplitPredictor(estimator, X)
    validator = CrossValidator(table=table, predict_split=predictor, groups=table.groups)
    if test is None:
        return validator.evaluate(holdout)

    inputs = InputSchema.from_table(table).convert(
        _convert_to_splittable_table(test[0]), table.rows.columns
    )
    target = read_target(test[1], table.is_classification, table.target_type).values
    positions = find_labeled_rows(inputs, target)
    target, inputs, train = target.gather(positions), inputs[positions], np.arange(len(table.rows))
    actual, labels = target.to_numpy(), None
    if table.classes is not None:
        actual, labels = encode_labels(target, table.classes)
    return HeldOutPredictions(
        method="given for the test",
        target_name=table.target.name,
        row_numbers=positions,
        inputs=inputs,
        actual=actual,
        labels=labels,
        outputs=predictor.fit_predict(table, train, _take_rows(test[0], positions)),
        baselines=validator.predict_baselines(train, inputs),
        notes=validator.leakage_notes,
    ).score()


def _convert_to_splittable_table(X: Any) -> object:
    """Return `X` if it is a table, and else its row numbers: for a sparse matrix, or documents."""
    if sparse.issparse(X):
        return {"row": np.arange(X.shape[0])}
    is_documents = isinstance(X, list) and all(isinstance(item, str) for item in X)
    return {"row": np.arange(len(X))} if is_documents or len(getattr(X, "shape", ())) == 1 else X


def _get_final_roles(estimator: BaseEstimator, X: object) -> dict[str, str]:
    """Return the roles that steer the splits, if a Pipeline ends in a table model."""
    final_step = estimator[-1] if isinstance(estimator, Pipeline) else None
    roles = (final_step.get_params()["roles"] if isinstance(final_step, TableModel) else None) or {}
    columns = as_typed_frame(X).columns if roles else []
    return {
        name: role
        for name, role in roles.items()
        if name in columns and isinstance(role, str) and role in ("group", "time")
    }


def _take_rows(X: Any, positions: ndarray) -> object:
    if isinstance(X, dict):
        return as_typed_frame(X).frame[positions]
    return _safe_indexing(X.tocsr() if sparse.issparse(X) else X, positions)
