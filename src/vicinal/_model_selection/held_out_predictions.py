"""Predictions for rows with a known target, on their way to becoming an `Evaluation`."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._evaluation import Evaluation, score_classes, score_numbers
from vicinal._prediction.fitted_classifier import FittedClassifier
from vicinal._prediction.fitted_regressor import FittedRegressor
from vicinal._prediction.fitted_table import FittedTable
from vicinal._prediction.raw_predictions import (
    RawClassPredictions,
    RawPredictions,
    RawValuePredictions,
    has_prediction,
)
from vicinal._utils.formatting import format_count

COVERAGE = 0.9


class ModelOutputs(NamedTuple):
    """Every array has one row per query, which is NaN for a query without a prediction."""

    values: ndarray  # numbers, or class probabilities without `class_weight`
    weighted_probabilities: ndarray | None = None
    intervals: ndarray | None = None

    @property
    def is_defined(self) -> ndarray:
        return has_prediction(self.values)

    @classmethod
    def from_raw(cls, fitted: FittedTable, raw: RawPredictions) -> Self:
        if isinstance(fitted, FittedClassifier) and isinstance(raw, RawClassPredictions):
            weighted = None if fitted.class_weights is None else fitted.compute_probabilities(raw)
            return cls(fitted.compute_probabilities(raw, weighted=False), weighted)
        assert isinstance(fitted, FittedRegressor) and isinstance(raw, RawValuePredictions)
        return cls(raw.outputs, intervals=fitted.compute_intervals(raw, COVERAGE))

    @classmethod
    def concatenate(cls, parts: list[ModelOutputs]) -> Self:
        values, *others = zip(*parts, strict=True)
        optional = (None if arrays[0] is None else np.concatenate(arrays) for arrays in others)
        return cls(np.concatenate(values), *optional)

    def select_rows(self, selection: ndarray) -> ModelOutputs:
        optional = (None if array is None else array[selection] for array in self[1:])
        return ModelOutputs(self.values[selection], *optional)


@dataclass(frozen=True, kw_only=True)
class HeldOutPredictions:
    """Every array and frame has one row per scored row."""

    method: str  # completes "Scored on N rows"
    target_name: str
    row_numbers: ndarray
    inputs: pl.DataFrame
    actual: ndarray  # numbers, or codes into `labels`
    labels: list[object] | None
    outputs: ModelOutputs
    baselines: dict[str, ndarray]  # by name, each like `outputs.values`
    groups: ndarray | None = None  # a code shared by rows whose errors are not independent
    notes: list[str] = field(default_factory=list)

    def score(self) -> Evaluation:
        """Score the rows that have a prediction, and note how many have none."""
        is_scored = self.outputs.is_defined
        if not is_scored.any():
            raise ValueError(
                "No scored row has an eligible neighbor, so there is nothing to score. "
                "Loosen the neighbor filter."
            )
        notes = list(self.notes)
        if skipped_count := int(np.sum(~is_scored)):
            notes.append(
                f"The scores leave out {format_count(skipped_count, 'row')} for which no training "
                "row is eligible as a neighbor."
            )
        outputs, actual = self.outputs.select_rows(is_scored), self.actual[is_scored]
        context: dict = {
            "method": self.method,
            "target": self.target_name,
            "rows": self.row_numbers[is_scored],
            "inputs": self.inputs.filter(is_scored),
            "baselines": {name: output[is_scored] for name, output in self.baselines.items()},
            "groups": None if self.groups is None else self.groups[is_scored],
            "notes": notes,
        }
        if self.labels is None:
            return score_numbers(
                actual, outputs.values, intervals=outputs.intervals, coverage=COVERAGE, **context
            )
        weighted, labels = outputs.weighted_probabilities, np.array(self.labels, object)
        return score_classes(
            actual, outputs.values, labels, weighted_probabilities=weighted, **context
        )


def expand_classes(probabilities: ndarray, codes: ndarray, class_count: int) -> ndarray:
    """Widen `probabilities`, whose columns are the classes `codes`, to every class."""
    expanded = np.zeros((len(probabilities), class_count))
    expanded[:, codes] = probabilities
    expanded[~has_prediction(probabilities)] = np.nan
    return expanded
