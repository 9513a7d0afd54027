"""What a model file holds of a TableClassifier or a TableRegressor."""

import polars as pl
from numpy import ndarray

from vicinal._persistence.encoder_schema import deserialize_column_type, serialize_column_type
from vicinal._persistence.indexed_table_schema import (
    deserialize_indexed_table,
    serialize_indexed_table,
)
from vicinal._persistence.metric_schema import (
    deserialize_adjustment,
    deserialize_metric,
    serialize_adjustment,
    serialize_metric,
)
from vicinal._persistence.parameter_schema import deserialize_parameters, serialize_parameters
from vicinal._persistence.state import State
from vicinal._prediction.adjustment import RowAdjustment
from vicinal._prediction.calibration import ProbabilityCalibrator
from vicinal._prediction.conformal import ConformalCalibrator
from vicinal._prediction.fitted_classifier import FittedClassifier
from vicinal._prediction.fitted_regressor import FittedRegressor
from vicinal._prediction.fitted_table import SelectionSummary
from vicinal._prediction.member import Member
from vicinal._prediction.metric_index import MetricIndex
from vicinal._prediction.novelty import NoveltyDetector
from vicinal._tabular.classification import TableClassifier
from vicinal._tabular.regression import TableRegressor
from vicinal._voting import VoteParams


def serialize_model(model: TableClassifier | TableRegressor) -> State:
    fitted = model.fitted_
    state = {
        "parameters": serialize_parameters(model.get_params(deep=False)),
        "table": serialize_indexed_table(fitted.table),
        "members": [_serialize_member(m, is_primary=not j) for j, m in enumerate(fitted.members)],
        "target_name": fitted.target_name,
        "target_type": serialize_column_type(fitted.target_type),
        "targets": fitted.targets,
        "sample_weight": fitted.sample_weight,
        "novelty": _serialize_novelty(fitted.novelty),
        "selection": _serialize_selection(fitted.selection),
    }
    if isinstance(fitted, FittedRegressor):
        return state | {"intervals": fitted.calibrator and _serialize_conformal(fitted.calibrator)}
    calibrator = fitted.calibrator
    return state | {
        "classes": _serialize_classes(fitted.classes),
        "class_weights": fitted.class_weights,
        "calibration": calibrator and {"floor": calibrator.floor, "power": calibrator.power},
    }


def deserialize_model(kind: str, state: State) -> TableClassifier | TableRegressor:
    params = deserialize_parameters(state["parameters"])
    table, features = deserialize_indexed_table(state["table"])
    primary, *others = state["members"]
    members = [_deserialize_member(primary, features, table.primary)]
    for member in others:
        metric = deserialize_metric(member["metric"], features.shape[1])
        members.append(_deserialize_member(member, features, MetricIndex.build(metric, features)))
    shared_fields: dict = {
        "table": table,
        "members": tuple(members),
        "target_name": state["target_name"],
        "target_type": deserialize_column_type(state["target_type"]),
        "targets": state["targets"],
        "sample_weight": state["sample_weight"],
        "novelty": _deserialize_novelty(state["novelty"]),
        "selection": _deserialize_selection(state["selection"]),
    }
    if kind == "TableRegressor":
        conformal = state["intervals"] and _deserialize_conformal(state["intervals"])
        return TableRegressor.from_fitted(
            FittedRegressor(**shared_fields, calibrator=conformal), params
        )
    calibration = state["calibration"]
    fitted = FittedClassifier(
        **shared_fields,
        classes=state["classes"]["label"].to_numpy(),
        class_weights=state["class_weights"],
        calibrator=calibration
        and ProbabilityCalibrator(calibration["floor"], calibration["power"]),
    )
    return TableClassifier.from_fitted(fitted, params)


def _serialize_classes(classes: ndarray) -> pl.DataFrame:
    return pl.DataFrame({"label": classes.tolist() if classes.dtype == object else classes})


def _serialize_member(member: Member, is_primary: bool) -> State:
    if callable(member.vote.weight_function):
        raise ValueError("A model whose weights is a function cannot be saved: use a name.")
    return {
        "metric": None if is_primary else serialize_metric(member.metric_index.metric),
        "n_neighbors": member.vote.n_neighbors,
        "weight_function": member.vote.weight_function,
        "inverse_temperature": member.vote.inverse_temperature,
        "power": member.vote.power,
        "distance_offset": member.vote.distance_offset,
        "duplicate_factor": member.vote.duplicate_factor,
        "max_share": member.vote.max_share,
        "share": member.share,
        "adjustment": member.adjustment and serialize_adjustment(member.adjustment.method),
    }


def _deserialize_member(state: State, features: ndarray, metric_index: MetricIndex) -> Member:
    vote = VoteParams(
        state["n_neighbors"],
        state["weight_function"],
        inverse_temperature=state["inverse_temperature"],
        power=state["power"],
        distance_offset=state["distance_offset"],
        duplicate_factor=state["duplicate_factor"],
        max_share=state["max_share"],
    )
    adjustment = None
    if state["adjustment"] is not None:
        method = deserialize_adjustment(state["adjustment"], features.shape[1])
        adjustment = RowAdjustment.build(method, features)
    return Member(metric_index, vote, state["share"], adjustment)


def _serialize_novelty(novelty: NoveltyDetector) -> State:
    return {
        "lower_bounds": novelty.lower_bounds,
        "upper_bounds": novelty.upper_bounds,
        "max_distance": novelty.max_distance,
        "complete_columns": novelty.complete_columns,
    }


def _deserialize_novelty(state: State) -> NoveltyDetector:
    return NoveltyDetector(
        state["lower_bounds"],
        state["upper_bounds"],
        state["max_distance"],
        tuple(state["complete_columns"]),
    )


def _serialize_selection(selection: SelectionSummary) -> State:
    return {
        "best_params": serialize_parameters(selection.best_params),
        "leaderboard": selection.leaderboard,
        "scoring": selection.scoring,
        "reason": selection.reason,
        "has_fixed_k": selection.has_fixed_k,
        "validation_loss": selection.validation_loss,
    }


def _deserialize_selection(state: State) -> SelectionSummary:
    return SelectionSummary(
        best_params=deserialize_parameters(state["best_params"]),
        leaderboard=state["leaderboard"],
        scoring=state["scoring"],
        reason=state["reason"],
        has_fixed_k=state["has_fixed_k"],
        validation_loss=state["validation_loss"],
    )


def _serialize_conformal(calibrator: ConformalCalibrator) -> State:
    return {
        "prediction_quantiles": calibrator.prediction_quantiles,
        "coefficients": calibrator.coefficients,
        "tail_factor": calibrator.tail_factor,
        "nonconformity_scores": calibrator.nonconformity_scores,
    }


def _deserialize_conformal(state: State) -> ConformalCalibrator:
    return ConformalCalibrator(
        state["prediction_quantiles"],
        state["coefficients"],
        state["tail_factor"],
        state["nonconformity_scores"],
    )
