"""The whole fitted state of a table model, as one immutable value."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy import ndarray
from numpy.typing import ArrayLike

from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.member import Member
from vicinal._prediction.novelty import NoveltyDetector
from vicinal._prediction.predictors import NeighborPredictor
from vicinal._prediction.queries import Queries
from vicinal._prediction.raw_predictions import RawPredictions
from vicinal._preprocessing import find_labeled_rows, read_target, validate_sample_weight
from vicinal._schema.column_type import ColumnType, TypedFrame
from vicinal._utils.formatting import format_count
from vicinal._utils.warnings import emit_warning
from vicinal._voting import NeighborWeights, WeightFunction

type Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class SelectionSummary:
    """What model selection chose, and why."""

    best_params: dict[str, object]  # constructor parameters that describe the primary member
    leaderboard: pl.DataFrame
    scoring: str
    reason: str
    has_fixed_k: bool  # whether the user set `n_neighbors`
    validation_loss: float | None = None  # Brier score or mean squared error on held-out rows


class LabeledInput(NamedTuple):
    """New rows with their targets."""

    table: TypedFrame  # all input rows
    positions: ndarray  # of the rows that have a target
    target: pl.Series  # of those rows


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedTable[Raw: RawPredictions](ABC):
    """A mixture of neighbor models over one table.

    The neighbor weights of the mixture are those of its members, multiplied by their shares and
    added. Member 0 uses `table.primary`, the metric that `kneighbors` and `gaps` report; its
    share may be 0.
    """

    task: ClassVar[Task]

    table: IndexedTable
    members: tuple[Member, ...]
    target_name: str
    target_type: ColumnType
    targets: ndarray  # class codes or numbers, by position
    sample_weight: ndarray | None
    novelty: NoveltyDetector
    selection: SelectionSummary

    def __post_init__(self) -> None:
        row_count = len(self.table.rows)
        if self.targets.shape != (row_count,):
            raise ValueError(f"There are {row_count} rows but {len(self.targets)} targets.")
        if self.sample_weight is not None and self.sample_weight.shape != (row_count,):
            raise ValueError(f"There are {row_count} rows but {len(self.sample_weight)} weights.")
        if min(self.member_shares) < 0 or abs(sum(self.member_shares) - 1) > 1e-9:
            raise ValueError(f"The members' shares must sum to 1, not be {self.member_shares}.")

    @property
    def member_shares(self) -> list[float]:
        return [member.share for member in self.members]

    @cached_property
    def predictors(self) -> list[NeighborPredictor[Raw]]:
        """One predictor per member, built on first use so that updates stay cheap."""
        return [self._build_predictor(member) for member in self.members]

    @abstractmethod
    def predict_raw(self, queries: Queries, n_jobs: int | None) -> Raw:
        """Return the mixture's uncalibrated predictions."""

    def compute_member_weights(self, queries: Queries, n_jobs: int | None) -> list[NeighborWeights]:
        """Return the neighbor weights of every member, without adjustments."""
        pairs = zip(self.predictors, self.members, strict=True)
        return [predictor.compute_weights(queries, m.vote, n_jobs) for predictor, m in pairs]

    def predict_frame(self, queries: Queries, coverage: float, n_jobs: int | None) -> pl.DataFrame:
        """Return the columns of `TableModel.predict_frame`, except for the neighbors."""
        raw = self.predict_raw(queries, n_jobs)
        columns = self._build_prediction_columns(raw, coverage)
        columns.append(
            self.novelty.attribute_novelty(self.table, queries, raw.nearest_distances, n_jobs)
        )
        if queries.compiled_filter is not None:
            columns.append(pl.Series("neighbor_count", raw.neighbor_counts, dtype=pl.Int64))
            columns.append(self.table.report_excluding_rules(queries, raw.neighbor_counts, n_jobs))
        return pl.DataFrame(columns)

    def predict_with_warnings(self, queries: Queries, n_jobs: int | None) -> Raw:
        """Return `predict_raw`, and warn about queries for which the filter left too few rows."""
        raw = self.predict_raw(queries, n_jobs)
        if queries.row_filter is not None:
            counts, k = raw.neighbor_counts, self.members[0].n_neighbors
            if not counts.all():
                self.table.report_excluding_rules(queries, counts, n_jobs)
            short_counts = counts[(counts > 0) & (counts < k)]
            if self.selection.has_fixed_k and len(short_counts):
                emit_warning(
                    f"For {format_count(len(short_counts), 'row')} of {len(queries):,}, fewer than "
                    f"k = {k} training rows are eligible (as few as {short_counts.min()}). "
                    "predict_frame gives each row's neighbor_count."
                )
        return raw

    def read_labeled_input(self, X: object, y: object) -> LabeledInput:
        """Read `y` as in training, and find the rows of `X` that have a target."""
        table = self.table.schema.name_columns(X)
        target = read_target(y, self.task == "classification", self.target_type).values
        positions = find_labeled_rows(table.frame, target.alias(self.target_name))
        return LabeledInput(table, positions, target.gather(positions))

    def with_vote(self, n_neighbors: int | None, weight_function: WeightFunction | None) -> Self:
        """Return a model in which only the primary member votes, with other parameters."""
        primary = self.members[0]
        vote = replace(
            primary.vote,
            n_neighbors=n_neighbors or primary.vote.n_neighbors,
            weight_function=weight_function or primary.vote.weight_function,
        )
        return replace(self, members=(replace(primary, vote=vote, share=1.0),))

    def add_rows(self, X: object, y: object, sample_weight: object = None) -> Self:
        """Return the model with more training rows. Nothing is relearned."""
        if not len(self.table.schema.name_columns(X)):
            return self
        labeled = self.read_labeled_input(X, y)
        positions, target = labeled.positions, labeled.target
        new_weights = validate_sample_weight(sample_weight, len(labeled.table))
        if new_weights is not None:
            is_positive = new_weights[positions] > 0
            positions, target = positions[is_positive], target.filter(is_positive)
            new_weights = new_weights[positions]
        table = self.table.add_rows(labeled.table, positions)
        if not len(positions):
            return replace(self, table=table)

        new_rows = table.rows[len(self.targets) :]
        features = table.encoder.transform(new_rows, warn=False)
        indexes = [table.primary, *(m.metric_index.add_rows(features) for m in self.members[1:])]
        members = tuple(
            replace(
                m, metric_index=index, adjustment=m.adjustment and m.adjustment.add_rows(features)
            )
            for m, index in zip(self.members, indexes, strict=True)
        )
        weights = self.sample_weight
        if weights is not None or new_weights is not None:
            weights = np.concatenate(
                [
                    np.ones(len(self.targets)) if weights is None else weights,
                    np.ones(len(positions)) if new_weights is None else new_weights,
                ]
            )
        model, new_targets = self._extend_targets(target)
        return replace(
            model,
            table=table,
            members=members,
            targets=np.concatenate([model.targets, new_targets]),
            sample_weight=weights,
            novelty=self.novelty.extend_bounds(new_rows, features),
        )

    def remove_rows(self, row_numbers: ArrayLike) -> Self:
        """Return the model without these training rows. Nothing is relearned."""
        positions = self.table.row_numbers.find_positions(row_numbers)
        table = self.table.remove_rows(self.table.row_numbers.numbers[positions])
        indexes = [
            table.primary,
            *(m.metric_index.remove_rows(positions) for m in self.members[1:]),
        ]
        members = tuple(
            replace(
                m,
                metric_index=index,
                adjustment=m.adjustment and m.adjustment.remove_rows(positions),
            )
            for m, index in zip(self.members, indexes, strict=True)
        )
        weights = None if self.sample_weight is None else np.delete(self.sample_weight, positions)
        targets = np.delete(self.targets, positions)
        return replace(self, table=table, members=members, targets=targets, sample_weight=weights)

    def _predict_members(self, queries: Queries, n_jobs: int | None) -> list[Raw]:
        parts = []
        for predictor, member in zip(self.predictors, self.members, strict=True):
            # A primary member without a share only supplies the nearest distance.
            k = member.n_neighbors if member.share else 1
            neighbors = predictor.find_neighbors(queries, k, n_jobs, member.vote.needs_bandwidth)
            parts.append(predictor.predict_raw(neighbors, replace(member.vote, n_neighbors=k)))
        return parts

    @abstractmethod
    def _build_predictor(self, member: Member) -> NeighborPredictor[Raw]: ...

    @abstractmethod
    def _build_prediction_columns(self, raw: Raw, coverage: float) -> list[pl.Series]: ...

    @abstractmethod
    def _extend_targets(self, target: pl.Series) -> tuple[Self, ndarray]:
        """Return the model prepared for the values of `target`, and those values encoded."""
