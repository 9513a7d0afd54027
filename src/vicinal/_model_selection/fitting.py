"""From a labeled table to a fitted model: encode, select, calibrate."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from vicinal._evaluation import compute_row_losses
from vicinal._model_selection.search import search_hyperparameters
from vicinal._model_selection.search_space import SearchSpace
from vicinal._model_selection.validation import ValidationPlan, plan_validation
from vicinal._prediction.calibration import ProbabilityCalibrator
from vicinal._prediction.conformal import ConformalCalibrator
from vicinal._prediction.fitted_classifier import FittedClassifier
from vicinal._prediction.fitted_regressor import FittedRegressor
from vicinal._prediction.fitted_table import FittedTable
from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.novelty import NoveltyDetector
from vicinal._prediction.raw_predictions import RawValuePredictions
from vicinal._preprocessing import LabeledTable, TrainingSet
from vicinal._utils.parallel import single_blas_thread


def fit_table(table: LabeledTable, training_set: TrainingSet, space: SearchSpace) -> FittedTable:
    """Fit a model on `table`, which `training_set` holds encoded."""
    encoder, features = training_set.encoder, training_set.features
    plan = plan_validation(table, training_set, space)
    with single_blas_thread:  # also keeps the results the same on any number of cores
        result = search_hyperparameters(plan, features)
    held_out, primary = result.held_out_predictions, result.members[0].metric_index
    nearest_distances = np.empty(0) if held_out is None else held_out.nearest_distances

    outputs = None if held_out is None else held_out.outputs
    probability_calibrator = None
    if table.is_classification and outputs is not None and not space.has_named_metric:
        probability_calibrator = ProbabilityCalibrator.fit(
            outputs, plan.targets, plan.sample_weight
        )
        outputs = probability_calibrator.transform(outputs)

    shared_fields: dict = {
        "table": IndexedTable.build(table, encoder, features, primary, space.neighbor_filter),
        "members": result.members,
        "target_name": table.target.name,
        "target_type": table.target_type,
        "targets": np.array(training_set.target),
        "sample_weight": table.sample_weight,
        "novelty": NoveltyDetector.fit(encoder, table.rows, features, nearest_distances),
        "selection": replace(result.summary, validation_loss=_compute_mean_loss(plan, outputs)),
    }
    if table.classes is not None:
        return FittedClassifier(
            **shared_fields,
            classes=table.classes,
            class_weights=plan.class_weights,
            calibrator=probability_calibrator,
        )
    if isinstance(held_out, RawValuePredictions):
        return FittedRegressor(
            **shared_fields, calibrator=ConformalCalibrator.fit(held_out, plan.targets)
        )
    return FittedRegressor(**shared_fields, calibrator=None)


def _compute_mean_loss(plan: ValidationPlan, outputs: ndarray | None) -> float | None:
    """Return the Brier score or the mean squared error of the held-out `outputs`."""
    if outputs is None:
        return None
    scoring = "brier" if plan.class_count else "rmse"
    return float(compute_row_losses(scoring, plan.targets, outputs).mean())
