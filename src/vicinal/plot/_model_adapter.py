"""One interface to table models and array estimators, so that each plot is written once."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from vicinal._evaluation import SCORERS, compute_row_losses
from vicinal._inspection.model_summary import compute_mixture_loss, select_loss_curves
from vicinal._neighbors import NeighborsPredictor
from vicinal._neighbors.fitted_rows import FittedRows
from vicinal._prediction.neighbor_filter import NeighborFilter
from vicinal._preprocessing import Role
from vicinal._schema.column_matching import require_columns
from vicinal._search import Neighbors, build_index
from vicinal._tabular.base import TableModel
from vicinal._voting import (
    WEIGHT_FUNCTIONS,
    NeighborBatch,
    VoteParams,
    WeightFunction,
    collect_batch_results,
    select_class_indices,
)
from vicinal.plot._evaluation_input import make_column_names, require_task
from vicinal.plot._style import sample_rows

_CANDIDATE_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 31, 45, 65, 99)
_MAX_SCORED_ROWS = 5000


@dataclass(frozen=True)
class LossCurves:
    """Validation loss by k, for each weight function or for each metric of a mixture."""

    scoring: str
    losses: pl.DataFrame  # the columns label, n_neighbors, loss and chosen
    is_mixture: bool = False
    mixture_loss: float | None = None


class ModelAdapter(Protocol):
    """A fitted classifier or regressor with its training rows. Classes are integer codes."""

    rows: pl.DataFrame
    columns: list[str]  # those in the metric, in descending order of weight
    roles: Mapping[str, Role]
    targets: np.ndarray
    classes: list[object] | None
    target_name: str
    n_neighbors: int | None  # of the primary metric; None for a radius estimator
    has_common_unit: bool  # whether all columns are on one scale

    def describe_vote(self, n_neighbors: int | None = None, weights: str | None = None) -> str:
        """Describe the model's vote, with the given parameters in place of its own."""

    def convert_query(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return `frame` with the columns and types of `rows`."""

    def predict(
        self, frame: pl.DataFrame, n_neighbors: int | None, weights: str | None
    ) -> np.ndarray:
        """Predict without a neighbor filter, and with the given parameters unless None."""

    def find_neighbors(self, query: pl.DataFrame, n_neighbors: int | None) -> Neighbors:
        """Return the neighbors of one query, as indices into `rows`."""

    def compute_distances(self, first: pl.DataFrame, second: pl.DataFrame) -> np.ndarray:
        """Return the distances under the model's metric, of shape (len(first), len(second))."""

    def compute_loss_curves(self) -> LossCurves: ...


def adapt_model(model: BaseEstimator, task: str | None = None) -> ModelAdapter:
    """Return the adapter for `model`, which must be fitted and, if given, for `task`."""
    if not isinstance(model, TableModel | NeighborsPredictor):
        raise TypeError(f"Expected a Vicinal classifier or regressor, not {type(model).__name__}.")
    check_is_fitted(model)
    require_task(task, "classification" if is_classifier(model) else "regression")
    return _TableAdapter(model) if isinstance(model, TableModel) else _ArrayAdapter(model)


def _to_class_codes(labels: np.ndarray, classes: list[object] | None) -> np.ndarray:
    """Return the class codes of `labels`, or -1 for an outlier label. Numbers are unchanged."""
    if classes is None:
        return labels.ravel()
    codes = {label: code for code, label in enumerate(classes)}
    return np.array([codes.get(label, -1) for label in labels.ravel().tolist()])


def _describe_weights(weights: WeightFunction) -> str:
    return f"{weights if isinstance(weights, str) else 'custom'} weights"


class _TableAdapter(ModelAdapter):
    def __init__(self, model: TableModel) -> None:
        self._model, self._fitted = model, model.fitted_
        self._table = self._fitted.table
        self.rows, self.roles = self._table.rows, self._table.schema.roles
        self.columns = list(self._table.column_weights)
        self.targets = self._fitted.targets
        self.classes = model.classes_.tolist() if is_classifier(model) else None
        self.target_name = self._fitted.target_name or ("class" if self.classes else "value")
        vote = self._fitted.members[0].vote
        self.n_neighbors, self._weights = vote.n_neighbors, vote.weight_function
        self.has_common_unit = False

    def describe_vote(self, n_neighbors: int | None = None, weights: str | None = None) -> str:
        member_count = len(self._fitted.members)
        if member_count > 1 and n_neighbors is None and weights is None:
            return f"mixture of {member_count} models"
        return (
            f"k = {n_neighbors or self.n_neighbors}, {_describe_weights(weights or self._weights)}"
        )

    def convert_query(self, frame: pl.DataFrame) -> pl.DataFrame:
        return self._table.make_queries(frame).rows

    def predict(
        self, frame: pl.DataFrame, n_neighbors: int | None, weights: str | None
    ) -> np.ndarray:
        model = self._model.with_vote(n_neighbors, weights)
        return _to_class_codes(model.predict(frame, neighbor_filter=NeighborFilter()), self.classes)

    def find_neighbors(self, query: pl.DataFrame, n_neighbors: int | None) -> Neighbors:
        k = min(n_neighbors or self.n_neighbors or 1, len(self.rows))
        return self._table.query_knn(self._table.make_queries(query), k)

    def compute_distances(self, first: pl.DataFrame, second: pl.DataFrame) -> np.ndarray:
        return self._table.compute_distances(first, second)

    def compute_loss_curves(self) -> LossCurves:
        losses = select_loss_curves(self._fitted)
        if losses.is_empty():
            raise ValueError('This model tried only one k. Fit it with n_neighbors="auto".')
        scoring, is_mixture = self._fitted.selection.scoring, len(self._fitted.members) > 1
        return LossCurves(scoring, losses, is_mixture, compute_mixture_loss(self._fitted))


class _ArrayAdapter(ModelAdapter):
    def __init__(self, model: BaseEstimator) -> None:
        self._model = model
        self._fitted: FittedRows = model.get_fitted_rows()
        params = model.get_params()
        if not isinstance(self._fitted.points, np.ndarray) or params["metric"] == "precomputed":
            raise ValueError("Plots need a model fitted on a dense array of features, in memory.")
        if self._fitted.y.values.shape[1] > 1:
            raise ValueError(
                f"Plots show one target; this model has {self._fitted.y.values.shape[1]}."
            )
        self._feature_names = getattr(model, "feature_names_in_", None)
        self.columns = make_column_names(model.n_features_in_)
        if self._feature_names is not None:
            self.columns = self._feature_names.tolist()
        points = self._fitted.points.astype(float, copy=False)
        self.rows, self.roles = pl.from_numpy(points, self.columns, orient="row"), {}
        self.targets = self._fitted.y.values[:, 0]
        self.classes = np.ravel(model.classes_).tolist() if is_classifier(model) else None
        self.target_name = "class" if self.classes else "value"
        self.n_neighbors, self._weights = params.get("n_neighbors"), params["weights"] or "uniform"
        self._radius = params.get("radius")
        self.has_common_unit = True

    def describe_vote(self, n_neighbors: int | None = None, weights: str | None = None) -> str:
        k = n_neighbors or self.n_neighbors
        extent = f"k = {k}" if k else f"radius {self._radius:g}"
        return f"{extent}, {_describe_weights(weights or self._weights)}"

    def convert_query(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self._feature_names is None and frame.width != len(self.columns):
            raise ValueError(f"The query has {frame.width} columns, not {len(self.columns)}.")
        require_columns(frame.columns, self.columns)
        return frame[self.columns].cast(pl.Float64)

    def predict(
        self, frame: pl.DataFrame, n_neighbors: int | None, weights: str | None
    ) -> np.ndarray:
        overrides = {"n_neighbors": n_neighbors, "weights": weights}
        model = copy.copy(self._model)
        model.set_params(**{name: value for name, value in overrides.items() if value is not None})
        X = frame.to_numpy() if self._feature_names is None else frame
        return _to_class_codes(model.predict(X), self.classes)

    def find_neighbors(self, query: pl.DataFrame, n_neighbors: int | None) -> Neighbors:
        index, point, k = self._fitted.index, query.to_numpy(), n_neighbors or self.n_neighbors
        return index.query_knn(point, k) if k else index.query_radius(point, self._radius)

    def compute_distances(self, first: pl.DataFrame, second: pl.DataFrame) -> np.ndarray:
        index = build_index(second.to_numpy(), *self._fitted.metric)
        found = index.query_knn(first.to_numpy(), len(second))
        distances = np.empty((len(first), len(second)))
        distances[np.arange(len(first)).repeat(len(second)), found.rows] = found.distances
        return distances

    def compute_loss_curves(self) -> LossCurves:
        """Score a sample of the training rows by leave-one-out prediction."""
        scoring, row_count = "accuracy" if self.classes else "rmse", len(self.rows)
        ks = {k for k in _CANDIDATE_KS if k <= row_count / 2} | {self.n_neighbors or 1}
        votes = [VoteParams(k, name) for name in WEIGHT_FUNCTIONS for k in ks if k < row_count]
        sample = sample_rows(row_count, _MAX_SCORED_ROWS)

        def compute_losses(batch: NeighborBatch) -> list[np.ndarray]:
            actual, losses = self.targets[sample[batch.query_indices]], []
            for vote in votes:
                output = batch.compute_weights(vote).average(self._fitted.targets[0])
                if self.classes:
                    select_class_indices(output)
                losses.append(
                    compute_row_losses(scoring, actual, output if self.classes else output[:, 0])
                )
            return losses

        batches = self._fitted.search.query_batches(
            self._fitted.points[sample], min(max(ks), row_count - 1), excluded_indices=sample
        )
        means = np.mean(collect_batch_results(batches, compute_losses), axis=1)
        losses = {
            "label": [vote.weight_function for vote in votes],
            "n_neighbors": [vote.n_neighbors for vote in votes],
            "loss": SCORERS[scoring].transform(means),
            "chosen": [vote == VoteParams(self.n_neighbors, self._weights) for vote in votes],
        }
        return LossCurves(scoring, pl.DataFrame(losses))
