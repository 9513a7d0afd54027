"""Exact nearest-neighbor search in a matrix. It knows no labels, frames or estimators.

Indexes only generate candidates, by proven lower bounds; one float64 function reranks them.
`distances.embeddings` maps rows to coordinates that bound the metric, `dense.quantization` rounds
those with a known error, and `dense.bvh` or `dense.scan`, chosen by `dense.planner`, prunes rows.
`dense.rerank` holds the pruning inequality and passes the remaining rows to `distances.kernels`.
"""

from vicinal._search.base import Index, IndexConfig, Neighbors
from vicinal._search.distances.metrics import Metric, MixedMinkowskiMetric
from vicinal._search.distances.registry import (
    METRICS,
    MINKOWSKI_POWERS,
    MetricLike,
    MetricSpec,
    resolve_metric,
)
from vicinal._search.factory import build_index
from vicinal._search.filters import (
    Constraint,
    EqualityConstraint,
    GreatCircleConstraint,
    InequalityConstraint,
    RangeConstraint,
    RowFilter,
)
from vicinal._search.validation import Matrix

__all__ = [
    "METRICS",
    "MINKOWSKI_POWERS",
    "Constraint",
    "EqualityConstraint",
    "GreatCircleConstraint",
    "Index",
    "IndexConfig",
    "InequalityConstraint",
    "Matrix",
    "Metric",
    "MetricLike",
    "MetricSpec",
    "MixedMinkowskiMetric",
    "Neighbors",
    "RangeConstraint",
    "RowFilter",
    "build_index",
    "resolve_metric",
]
