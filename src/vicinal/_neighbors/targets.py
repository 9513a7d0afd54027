"""The targets and sample weights of a classifier's or regressor's training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy import ndarray


@dataclass(frozen=True)
class Targets:
    """Numbers, or indices into `classes`. Every class has at least one row."""

    values: ndarray  # (n_rows, n_outputs)
    classes: list[ndarray]  # the sorted labels of each output; empty for numbers
    is_2d: bool  # whether predictions have an axis of outputs
    sample_weight: ndarray | None

    @classmethod
    def from_numbers(cls, y: ndarray, sample_weight: ndarray | None) -> Self:
        return cls(np.array(y, float).reshape(len(y), -1), [], y.ndim == 2, sample_weight)

    @classmethod
    def from_labels(cls, y: ndarray, sample_weight: ndarray | None) -> Self:
        classes, codes = zip(*map(_encode_labels, y.reshape(len(y), -1).T), strict=True)
        return cls(_stack_codes(codes, classes), list(classes), y.ndim == 2, sample_weight)

    def append_rows(self, other: Targets) -> Targets:
        """Return these targets followed by `other`, whose rows may have new classes."""
        if other.values.shape[1] != self.values.shape[1]:
            raise ValueError(
                f"y has {other.values.shape[1]} outputs, but the estimator was fitted with "
                f"{self.values.shape[1]}."
            )
        weights = None
        if self.sample_weight is not None or other.sample_weight is not None:
            weights = np.concatenate([self.get_weights(), other.get_weights()])
        if not self.classes:
            return Targets(np.concatenate([self.values, other.values]), [], self.is_2d, weights)
        classes = list(map(_merge_classes, self.classes, other.classes, strict=True))
        codes = np.concatenate([self._convert_codes(classes), other._convert_codes(classes)])
        return Targets(codes, classes, self.is_2d, weights)

    def delete_rows(self, indices: ndarray) -> Targets:
        """Drop the rows at `indices`, and the classes that then have no row."""
        values = np.delete(self.values, indices, axis=0)
        weights = None if self.sample_weight is None else np.delete(self.sample_weight, indices)
        if weights is not None and not weights.any():
            raise ValueError("Every remaining row would have a sample_weight of zero.")
        remaining = Targets(values, self.classes, self.is_2d, weights)
        if not self.classes:
            return remaining
        outputs = zip(self.classes, values.T, strict=True)
        classes = [labels[np.flatnonzero(np.bincount(codes))] for labels, codes in outputs]
        return Targets(remaining._convert_codes(classes), classes, self.is_2d, weights)

    def get_weights(self) -> ndarray:
        """Return the sample weights, which are 1 by default."""
        return np.ones(len(self.values)) if self.sample_weight is None else self.sample_weight

    def compute_priors(self, mask: ndarray | None = None) -> list[ndarray]:
        """Return each output's class shares, or all outputs' means, over the rows in `mask`."""
        weights = self.get_weights() if mask is None else self.get_weights() * mask
        weights = weights / weights.max()
        if not self.classes:
            return [np.average(self.values, axis=0, weights=weights)]
        return [np.bincount(codes, weights) / weights.sum() for codes in self.values.T]

    def _convert_codes(self, classes: list[ndarray]) -> ndarray:
        """Return `values` as indices into `classes`, a superset or subset of these classes."""
        if list(map(len, classes)) == list(map(len, self.classes)):
            return self.values
        outputs = zip(classes, self.classes, self.values.T, strict=True)
        return _stack_codes([new.searchsorted(old)[codes] for new, old, codes in outputs], classes)


def _encode_labels(labels: ndarray) -> tuple[ndarray, ndarray]:
    """Return the sorted classes and each label's index among them, without sorting all labels."""
    if labels.dtype == object:
        codes = {label: code for code, label in enumerate(sorted(set(labels)))}
        return np.array(list(codes), object), np.fromiter(map(codes.get, labels), np.intp)
    if labels.dtype.kind in "iub" and labels.min() >= 0 and labels.max() < len(labels):
        integers = labels.astype(np.intp, copy=False)
        is_class = np.bincount(integers) > 0
        return is_class.nonzero()[0].astype(labels.dtype), (is_class.cumsum() - 1).take(integers)
    classes = np.sort(np.unique_values(labels))
    return classes, classes.searchsorted(labels)


def _stack_codes(columns: Sequence[ndarray], classes: Sequence[ndarray]) -> ndarray:
    dtype = np.uint8 if max(map(len, classes)) <= 256 else np.int32
    return np.stack(columns, axis=1, dtype=dtype, casting="unsafe")


def _merge_classes(classes: ndarray, new_classes: ndarray) -> ndarray:
    if isinstance(classes[0], str) != isinstance(new_classes[0], str):
        raise ValueError(
            f"y has labels such as {new_classes.tolist()[0]!r}, but the estimator was fitted with "
            f"labels such as {classes.tolist()[0]!r}. Give labels of the same type."
        )
    merged = np.unique(np.concatenate([classes, new_classes]))
    return classes if len(merged) == len(classes) else merged  # keeps the fitted dtype
