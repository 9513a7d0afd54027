"""A fitted metric together with the search index over the training rows."""

from dataclasses import dataclass, replace
from typing import Self

from numpy import ndarray

from vicinal._metric_learning import FittedMetric
from vicinal._search import Index, MetricSpec, build_index
from vicinal._utils.parallel import transform_rows
lazy from vicinal._search import segmented


@dataclass(frozen=True)
class MetricIndex:
    """Row i of `index` is the point to which `metric` maps training row i."""

    metric: FittedMetric
    index: Index

    @classmethod
    def build(
        cls,
        metric: FittedMetric,
        features: ndarray,
        estimated_params: dict[str, ndarray] | None = None,
        n_jobs: int | None = 1,
    ) -> Self:
        points = transform_rows(metric.transform, features, n_jobs)
        params = estimated_params or None
        return cls(metric, build_index(points, metric.search_metric, params))

    @property
    def estimated_params(self) -> dict[str, ndarray]:
        """The variances or the inverse covariance that a named metric took from the fitted rows."""
        resolved = self.index.config.metric
        params = resolved.params if isinstance(resolved, MetricSpec) else {}
        return {name: params[name] for name in ("V", "VI") if name in params}

    def index_rows(self, features: ndarray) -> Self:
        """Return an index of other rows under exactly the same metric."""
        return self.build(self.metric, features, self.estimated_params)

    def add_rows(self, features: ndarray) -> Self:
        return replace(self, index=segmented.add_rows(self.index, self.metric.transform(features)))

    def remove_rows(self, positions: ndarray) -> Self:
        return replace(self, index=segmented.remove_rows(self.index, positions))
