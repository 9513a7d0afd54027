"""Uncalibrated predictions, with the statistics that calibration and novelty detection use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy import ndarray


@dataclass(frozen=True)
class RawPredictions(ABC):
    """Every array has one row per query."""

    outputs: ndarray  # the classes' shares of the vote, or the value; NaN without neighbors
    nearest_distances: ndarray  # to the nearest eligible row; in a mixture, by the primary metric
    neighbor_counts: ndarray  # min(k, eligible rows)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})

    def select_queries(self, selection: ndarray) -> Self:
        return type(self)(**{f.name: getattr(self, f.name)[selection] for f in fields(self)})

    @classmethod
    def mix(cls, members: Sequence[Self], shares: Sequence[float]) -> Self:
        """Combine the predictions of a mixture's members, of which the first is the primary."""
        if len(members) == 1:
            return members[0]
        mixed = replace(
            members[0],
            outputs=mix_outputs([member.outputs for member in members], shares),
            neighbor_counts=np.max([member.neighbor_counts for member in members], axis=0),
        )
        return mixed._mix_statistics(members, shares)

    @abstractmethod
    def _mix_statistics(self, members: Sequence[Self], shares: Sequence[float]) -> Self:
        """Combine the fields of the subclass, given that `outputs` is the mixture's already."""


@dataclass(frozen=True)
class RawClassPredictions(RawPredictions):
    class_distances: ndarray  # the mean distance of each class's neighbors, which breaks ties

    def _mix_statistics(self, members: Sequence[Self], shares: Sequence[float]) -> Self:
        return replace(self, class_distances=members[int(np.argmax(shares))].class_distances)


@dataclass(frozen=True)
class RawValuePredictions(RawPredictions):
    target_std: ndarray  # the weighted standard deviation of the neighbors' adjusted targets

    def _mix_statistics(self, members: Sequence[Self], shares: Sequence[float]) -> Self:
        # The law of total variance: within the members plus between them.
        variances = [m.target_std**2 + (m.outputs - self.outputs) ** 2 for m in members]
        return replace(self, target_std=np.sqrt(mix_outputs(variances, shares)))


def mix_outputs(outputs: Sequence[ndarray], shares: Sequence[float]) -> ndarray:
    """Return the weighted sum, element by element so that the batch size cannot affect it."""
    total = shares[0] * outputs[0]
    for output, share in zip(outputs[1:], shares[1:], strict=True):
        total += share * output
    return total


def has_prediction(outputs: ndarray) -> ndarray:
    """Return whether each query has a prediction, given values or class probabilities."""
    return ~np.isnan(outputs if outputs.ndim == 1 else outputs[:, 0])
