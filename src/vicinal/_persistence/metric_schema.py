"""What a model file holds of metrics and target adjustments. Each is tagged with its `type`."""

from vicinal._metric_learning import (
    AdditiveModel,
    EmbeddingMetric,
    FeatureSelection,
    FittedMetric,
    Knots,
    MinkowskiMetric,
    NamedMetric,
    ResidualAdjustment,
    SplineMetric,
    TargetLink,
    WeightedNorm,
)
from vicinal._persistence.parameter_schema import deserialize_value, serialize_value
from vicinal._persistence.state import State
from vicinal._prediction.adjustment import GamAdjustment, TargetAdjustment
from vicinal._prediction.local_slopes import LocalSlopeAdjustment


def serialize_metric(metric: FittedMetric) -> State:
    """Return the state of `metric`, without its adjustment, which a member stores itself."""
    match metric:
        case MinkowskiMetric():
            return {
                "type": "minkowski",
                "selection": _serialize_selection(metric.selection),
                "norm": _serialize_norm(metric.norm),
            }
        case NamedMetric():
            if callable(metric.metric):
                raise ValueError("A model whose metric is a function cannot be saved: use a name.")
            return {
                "type": "named",
                "name": metric.metric,
                "selection": _serialize_selection(metric.selection),
                "centers": metric.centers,
                "weights": metric.weights,
            }
        case SplineMetric():
            return {
                "type": "spline",
                "feature_indices": metric.feature_indices,
                "spline_indices": metric.spline_indices,
                "knot_heights": metric.knot_heights,
                "additive_model": _serialize_additive_model(metric.model),
                "norm": _serialize_norm(metric.norm),
            }
        case EmbeddingMetric():
            return {
                "type": "embedding",
                "knot_vectors": metric.knot_vectors,
                "output_weights": metric.output_weights,
            } | _serialize_knots(metric.knots)
    raise TypeError(f"The model file format has no metric {type(metric).__name__}.")


def deserialize_metric(state: State, feature_count: int) -> FittedMetric:
    match state["type"]:
        case "minkowski":
            selection = _deserialize_selection(state["selection"])
            return MinkowskiMetric(selection, _deserialize_norm(state["norm"]))
        case "named":
            selection = _deserialize_selection(state["selection"])
            return NamedMetric(selection, state["centers"], state["weights"], state["name"])
        case "spline":
            return SplineMetric(
                state["feature_indices"],
                state["spline_indices"],
                state["knot_heights"],
                _deserialize_additive_model(state["additive_model"], feature_count),
                _deserialize_norm(state["norm"]),
            )
        case "embedding":
            knots = _deserialize_knots(state, feature_count)
            return EmbeddingMetric(knots, state["knot_vectors"], state["output_weights"])
    raise ValueError(f"unknown metric {state['type']!r}")


def serialize_adjustment(adjustment: TargetAdjustment) -> State:
    match adjustment:
        case GamAdjustment():
            return {"type": "gam"} | _serialize_residual_adjustment(adjustment.residual_adjustment)
        case LocalSlopeAdjustment():
            return {
                "type": "local_slopes",
                "input_indices": adjustment.input_indices,
                "ridge": adjustment.ridge,
            } | _serialize_residual_adjustment(adjustment.residual_adjustment)
    raise TypeError(f"The model file format has no adjustment {type(adjustment).__name__}.")


def deserialize_adjustment(state: State, feature_count: int) -> TargetAdjustment:
    model = _deserialize_additive_model(state["additive_model"], feature_count)
    residual_adjustment = ResidualAdjustment(model, TargetLink(state["log_offset"]))
    match state["type"]:
        case "gam":
            return GamAdjustment(residual_adjustment)
        case "local_slopes":
            return LocalSlopeAdjustment(residual_adjustment, state["input_indices"], state["ridge"])
    raise ValueError(f"unknown adjustment {state['type']!r}")


def _serialize_residual_adjustment(adjustment: ResidualAdjustment) -> State:
    model = _serialize_additive_model(adjustment.model)
    return {"additive_model": model, "log_offset": adjustment.link.offset}


def _serialize_selection(selection: FeatureSelection) -> State:
    return {
        "feature_indices": selection.feature_indices,
        "indicator_codes": selection.indicator_codes,
    }


def _deserialize_selection(state: State) -> FeatureSelection:
    return FeatureSelection(state["feature_indices"], state["indicator_codes"])


def _serialize_norm(norm: WeightedNorm) -> State:
    return {
        "weights": norm.weights,
        "p": serialize_value(norm.p),
        "is_categorical": norm.is_categorical,
        "geo_point_starts": norm.geo_point_starts,
        "vector_ranges": norm.vector_ranges,
    }


def _deserialize_norm(state: State) -> WeightedNorm:
    return WeightedNorm(
        state["weights"],
        deserialize_value(state["p"]),
        state["is_categorical"],
        state["geo_point_starts"],
        tuple((start, stop) for start, stop in state["vector_ranges"]),
    )


def _serialize_additive_model(model: AdditiveModel) -> State:
    return _serialize_knots(model.knots) | {"effects": model.effects}


def _deserialize_additive_model(state: State, feature_count: int) -> AdditiveModel:
    return AdditiveModel(_deserialize_knots(state, feature_count), state["effects"])


def _serialize_knots(knots: Knots) -> State:
    return {
        "feature_indices": knots.feature_indices,
        "knot_offsets": knots.offsets,
        "knot_values": knots.values,
    }


def _deserialize_knots(state: State, feature_count: int) -> Knots:
    knots = Knots(state["feature_indices"], state["knot_offsets"], state["knot_values"])
    knots.check_feature_count(feature_count)
    return knots
