"""The fitted state of a `TableRegressor`."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import ClassVar, Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._prediction.conformal import ConformalCalibrator
from vicinal._prediction.fitted_table import FittedTable, Task
from vicinal._prediction.member import Member
from vicinal._prediction.predictors import NeighborRegressor
from vicinal._prediction.queries import Queries
from vicinal._prediction.raw_predictions import RawValuePredictions, has_prediction, mix_outputs


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedRegressor(FittedTable[RawValuePredictions]):
    task: ClassVar[Task] = "regression"

    calibrator: ConformalCalibrator | None  # None if no row could be held out

    def predict_raw(self, queries: Queries, n_jobs: int | None) -> RawValuePredictions:
        return RawValuePredictions.mix(self._predict_members(queries, n_jobs), self.member_shares)

    def predict_values(self, queries: Queries, n_jobs: int | None) -> ndarray:
        """Return the predictions alone, skipping the statistics that intervals need."""
        if queries.row_filter is not None and self.selection.has_fixed_k:
            return self.predict_with_warnings(queries, n_jobs).outputs
        outputs, shares = [], []
        for predictor, member in zip(self.predictors, self.members, strict=True):
            if member.share:
                neighbors = predictor.find_neighbors(
                    queries, member.n_neighbors, n_jobs, member.vote.needs_bandwidth
                )
                outputs.append(predictor.predict(neighbors, member.vote))
                shares.append(member.share)
        values = mix_outputs(outputs, shares)
        if queries.row_filter is not None and np.isnan(values).any():
            self.table.report_excluding_rules(queries, has_prediction(values), n_jobs)
        return values

    def compute_intervals(self, raw: RawValuePredictions, coverage: float) -> ndarray:
        """Return lower and upper bounds, of shape (queries, 2)."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        calibrator = self.calibrator
        half_widths = (
            np.inf if calibrator is None else calibrator.compute_half_widths(raw, coverage)
        )
        lower = np.maximum(raw.outputs - half_widths, self._interval_floor)
        return np.column_stack([lower, raw.outputs + half_widths])

    @cached_property
    def _interval_floor(self) -> float:
        return 0.0 if self.targets.min() >= 0 else -np.inf

    def _build_predictor(self, member: Member) -> NeighborRegressor:
        return NeighborRegressor(
            member.metric_index, self.targets, self.sample_weight, member.adjustment
        )

    def _build_prediction_columns(
        self, raw: RawValuePredictions, coverage: float
    ) -> list[pl.Series]:
        lower, upper = self.compute_intervals(raw, coverage).T
        columns = {"prediction": raw.outputs, "lower": lower, "upper": upper}
        return [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]

    def _extend_targets(self, target: pl.Series) -> tuple[Self, ndarray]:
        return self, target.to_numpy()
