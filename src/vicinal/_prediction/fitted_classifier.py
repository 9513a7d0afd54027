"""The fitted state of a `TableClassifier`."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._prediction.calibration import ProbabilityCalibrator
from vicinal._prediction.fitted_table import FittedTable, Task
from vicinal._prediction.member import Member
from vicinal._prediction.predictors import NeighborClassifier
from vicinal._prediction.queries import Queries
from vicinal._prediction.raw_predictions import RawClassPredictions, has_prediction
from vicinal._preprocessing import encode_classes, normalize_label
from vicinal._voting import select_class_indices


class EncodedLabels(NamedTuple):
    codes: ndarray
    labels: list[object]  # the model's classes, followed by those that it does not know


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedClassifier(FittedTable[RawClassPredictions]):
    task: ClassVar[Task] = "classification"

    classes: ndarray  # sorted; `targets` indexes it
    class_weights: ndarray | None  # a factor for each class's probability
    calibrator: ProbabilityCalibrator | None  # None reports the vote shares themselves

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.targets.min() < 0 or self.targets.max() >= len(self.classes):
            raise ValueError(f"The class codes do not lie within {len(self.classes)} classes.")

    @property
    def class_frequencies(self) -> ndarray:
        """Each class's share of the training rows."""
        totals = np.bincount(self.targets, self.sample_weight, len(self.classes))
        return totals / totals.sum()

    def predict_raw(self, queries: Queries, n_jobs: int | None) -> RawClassPredictions:
        return RawClassPredictions.mix(self._predict_members(queries, n_jobs), self.member_shares)

    def compute_probabilities(self, raw: RawClassPredictions, weighted: bool = True) -> ndarray:
        """Return calibrated probabilities, whose arg-max is the predicted class if `weighted`."""
        calibrator = self.calibrator
        probabilities = (
            raw.outputs.copy() if calibrator is None else calibrator.transform(raw.outputs)
        )
        if weighted and self.class_weights is not None:
            scores = probabilities * self.class_weights
            totals = scores.sum(axis=1, keepdims=True)
            np.divide(scores, totals, out=probabilities, where=totals > 0)
        select_class_indices(probabilities, raw.class_distances)  # breaks ties in place
        return probabilities

    def select_labels(self, probabilities: ndarray) -> ndarray:
        """Return each row's most probable class, or None where it has no probabilities."""
        labels = self.classes[probabilities.argmax(axis=1)]
        is_defined = has_prediction(probabilities)
        if not is_defined.all():
            labels = labels.astype(object)
            labels[~is_defined] = None
        return labels

    def remove_rows(self, row_numbers: ArrayLike) -> Self:
        """Return the model without these rows, and without the classes that only they had."""
        model = super().remove_rows(row_numbers)
        is_kept = np.bincount(model.targets, minlength=len(self.classes)) > 0
        if is_kept.all():
            return model
        return replace(
            model,
            classes=self.classes[is_kept],
            class_weights=None if self.class_weights is None else self.class_weights[is_kept],
            targets=(is_kept.cumsum() - 1)[model.targets],
        )

    def _build_predictor(self, member: Member) -> NeighborClassifier:
        return NeighborClassifier(
            member.metric_index, self.targets, len(self.classes), self.sample_weight
        )

    def _build_prediction_columns(
        self, raw: RawClassPredictions, coverage: float
    ) -> list[pl.Series]:
        labels, probabilities = self.classes.tolist(), self.compute_probabilities(raw)
        codes = np.where(has_prediction(probabilities), probabilities.argmax(axis=1), len(labels))
        columns = [pl.Series("prediction", [*labels, None]).gather(codes)]
        matrices = {"probability": probabilities}
        if self.class_weights is not None:
            matrices["unweighted_probability"] = self.compute_probabilities(raw, weighted=False)
        return columns + [
            pl.Series(f"{prefix}_{label}", values, nan_to_null=True)
            for prefix, matrix in matrices.items()
            for label, values in zip(labels, matrix.T, strict=True)
        ]

    def _extend_targets(self, target: pl.Series) -> tuple[Self, ndarray]:
        codes, labels = encode_labels(target, self.classes)
        known_count = len(self.classes)
        if len(labels) == known_count:
            return self, codes
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError(
                f"The new label {labels[known_count]!r} is not of the type of the classes, "
                f"such as {labels[0]!r}."
            )
        classes, new_codes = encode_classes(pl.Series(self.target_name, labels, strict=False))
        class_weights = None
        if self.class_weights is not None:
            class_weights = np.ones(len(classes))
            class_weights[new_codes[:known_count]] = self.class_weights
        targets = new_codes[self.targets]
        model = replace(self, classes=classes, class_weights=class_weights, targets=targets)
        return model, new_codes[codes]


def encode_labels(target: pl.Series, classes: ndarray) -> EncodedLabels:
    """Return the codes of labels among `classes`, of which they may be another spelling."""
    labels = classes.tolist()
    codes = {label: code for code, label in enumerate(labels)}
    variants: dict[str, list[int]] = {}
    for label, code in codes.items():
        variants.setdefault(normalize_label(label), []).append(code)
    for label in target.unique().sort():
        if label in codes:
            continue
        if len(matches := variants.get(normalize_label(label), [])) == 1:
            codes[label] = matches[0]
        else:
            codes[label] = len(labels)
            labels.append(label)
    return EncodedLabels(np.array([codes[label] for label in target.to_list()], np.intp), labels)
