"""A table model's parameters, validated, as the options that they leave to the search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy import ndarray
from sklearn.utils import check_random_state

from vicinal._evaluation import SCORINGS
from vicinal._metric_learning import CATEGORY_ENCODINGS, SCALES
from vicinal._model_selection.user_splits import CrossValidation, parse_cv
from vicinal._prediction.indexed_table import validate_n_neighbors
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._preprocessing import LabeledTable, normalize_label, validate_column_weights
from vicinal._utils.formatting import format_names
from vicinal._utils.options import format_option
from vicinal._voting import WEIGHT_FUNCTIONS, VoteParams, WeightFunction

type FixedMetric = str | Callable[..., float]

LEARNED = "learned"
MIN_ROWS_TO_LEARN = 40
_MAX_DEFAULT_SHARE = 0.6  # of one row in a default answer, unless it is a duplicate of the query
_MIN_DEFAULT_K = 3
_K_GRID = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 31, 45, 64)
_SCIKIT_LEARN_SCORINGS = {
    "f1_macro": "f1",
    "roc_auc": "auc",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "neg_mean_absolute_error": "mae",
    "neg_mean_squared_error": "rmse",
    "neg_root_mean_squared_error": "rmse",
}


@dataclass(frozen=True, kw_only=True)
class SearchSpace:
    """A sequence lists the options to compare; it has one item if the user set the parameter."""

    is_default: bool  # the user set neither the metric, k nor the weight function
    is_mixture: bool
    fixed_k: int | None
    fixed_metrics: Sequence[FixedMetric]  # empty if the metric must be learned
    can_learn: bool
    has_named_metric: bool  # the plain method: nothing is learned or calibrated
    p: float
    scales: Sequence[str]
    weight_functions: Sequence[WeightFunction]
    adjust_options: Sequence[bool]
    categories: str
    column_weights: dict[str, float]
    class_weight: Mapping[object, float] | str | None  # keyed by the exact labels
    neighbor_filter: NeighborFilter | None
    scoring: str
    cv: CrossValidation
    seed: int
    n_jobs: int | None

    def list_k_values(self, row_count: int) -> list[int]:
        """Return the values of k to compare for a table of `row_count` rows."""
        if self.fixed_k is not None:
            return [min(self.fixed_k, row_count)]  # a fold can be smaller than the table
        values = sorted({*_K_GRID, *(range(1, 31) if self.has_named_metric else ())})
        min_k = min(_MIN_DEFAULT_K, row_count) if self.is_default else 1
        return [k for k in values if min_k <= k < row_count] or [min_k]

    def build_vote(self, k: int, weight_function: WeightFunction) -> VoteParams:
        """Return the vote parameters. By default, no answer rests on a single row."""
        return VoteParams(
            k, weight_function, max_share=_MAX_DEFAULT_SHARE if self.is_default else 1
        )

    def compute_class_weights(self, table: LabeledTable) -> ndarray | None:
        """Return the factor for the probability of each class of `table`."""
        if self.class_weight is None or table.classes is None:
            return None
        if isinstance(self.class_weight, str):
            totals = np.bincount(table.encoded_target, table.sample_weight)
            return totals.sum() / len(totals) / totals
        return np.array([self.class_weight.get(label, 1.0) for label in table.classes.tolist()])

    def drop_input_splits(self) -> Self:
        """Return the space for a fold, to which splits of the whole input do not apply."""
        return replace(self, cv=replace(self.cv, input_splits=None))


def build_search_space(params: Mapping[str, Any], table: LabeledTable) -> SearchSpace:
    """Validate an estimator's `params` against the table that it is fitted on."""
    metric, p, k = params["metric"], params["p"], params["n_neighbors"]
    if not callable(metric) and not isinstance(metric, str):
        raise ValueError(f"metric must be a name or a function, not {metric!r}.")
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a number above 0, not {p!r}.")
    # best_params_ reports no scale for a learned metric.
    scale = params["scale"] or ("auto" if metric == LEARNED else "none")
    scale = _validate_option("scale", scale, ["auto", *SCALES])
    categories = _validate_option("categories", params["categories"], CATEGORY_ENCODINGS)
    adjust = _validate_option("adjust", params.get("adjust", False), ["auto", True, False])
    column_weights = validate_column_weights(params["column_weights"], table)

    has_named_metric = metric not in ("auto", LEARNED)
    fixed_options = {
        "metric": has_named_metric,
        "scale": scale != "auto",
        "categories": categories != "mismatch",
        "column_weights": bool(column_weights),
    }
    conflict = next((name for name, is_set in fixed_options.items() if is_set), None)
    can_learn = conflict is None
    must_learn = metric == LEARNED or (adjust != "auto" and bool(adjust))
    if must_learn and conflict:
        option = format_option(*(("metric", LEARNED) if metric == LEARNED else ("adjust", True)))
        raise ValueError(
            f"{option} needs a learned metric, which {format_option(conflict)} rules out. "
            "Leave one of them unset."
        )
    fixed_metrics = [metric] if has_named_metric else ["euclidean", "manhattan"]
    is_default = can_learn and all(map(_is_auto, (metric, k, params["weights"])))
    return SearchSpace(
        is_default=is_default,
        is_mixture=is_default and len(table.rows) >= MIN_ROWS_TO_LEARN,
        fixed_k=None if _is_auto(k) else validate_n_neighbors(k, len(table.rows)),
        fixed_metrics=[] if must_learn else fixed_metrics,
        can_learn=can_learn,
        has_named_metric=has_named_metric,
        p=float(p),
        scales=_list_scales(scale, metric),
        weight_functions=_list_weight_functions(params["weights"], table),
        adjust_options=[False, True] if adjust == "auto" else [bool(adjust)],
        categories=categories,
        column_weights=column_weights,
        class_weight=_validate_class_weight(params.get("class_weight"), table),
        neighbor_filter=params["neighbor_filter"],
        scoring=_validate_scoring(params["scoring"], table.is_classification),
        cv=parse_cv(params["cv"], table.input_row_count),
        seed=draw_seed(params["random_state"]),
        n_jobs=params["n_jobs"],
    )


def draw_seed(random_state: object) -> int:
    """Return `random_state` if it is an integer, and else an integer drawn from it."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _validate_option[T](name: str, value: T, options: Sequence[object]) -> T:
    if not isinstance(value, str | bool | np.bool_) or value not in options:
        raise ValueError(
            f"{format_option(name)} must be one of {format_names(options)}, not {value!r}."
        )
    return value


def _validate_weight(owner: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"The weight of {owner} must be a number, 0 or more, not {value!r}.")
    return float(value)


def _validate_scoring(scoring: str | None, is_classification: bool) -> str:
    scoring = scoring or ("brier" if is_classification else "rmse")
    options = SCORINGS["classification" if is_classification else "regression"]
    return _validate_option("scoring", _SCIKIT_LEARN_SCORINGS.get(scoring, scoring), options)


def _list_scales(scale: str, metric: FixedMetric) -> Sequence[str]:
    if scale != "auto":
        return [scale]
    if metric in ("hamming", "haversine"):
        return ["none"]
    return [option for option in SCALES if option != "none"]


def _list_weight_functions(weights: WeightFunction, table: LabeledTable) -> list[WeightFunction]:
    if callable(weights):
        return [weights]
    if _validate_option("weights", weights, ["auto", *WEIGHT_FUNCTIONS]) != "auto":
        return [weights]
    # Duplicates are held out together, so the search never sees one; but a new row may be one.
    return list(WEIGHT_FUNCTIONS) if table.duplicate_groups is None else ["distance"]


def _validate_class_weight(
    class_weight: object, table: LabeledTable
) -> dict[object, float] | str | None:
    if class_weight is None or table.classes is None:
        return None
    option = format_option("class_weight")
    if not isinstance(class_weight, Mapping):
        return str(_validate_option("class_weight", class_weight, ["balanced"]))
    labels = table.classes.tolist()
    weights = dict.fromkeys(labels, 1.0)
    for key, weight in class_weight.items():
        variants = [label for label in labels if normalize_label(label) == normalize_label(key)]
        if key not in weights and len(variants) != 1:
            raise ValueError(f"{option} names {key!r}, but the classes are {format_names(labels)}.")
        weights[key if key in weights else variants[0]] = _validate_weight(f"class {key!r}", weight)
    if not any(weights.values()):
        raise ValueError(f"{option} gives every class the weight 0.")
    return weights
