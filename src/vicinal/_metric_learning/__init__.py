"""Metrics between encoded rows: fixed ones, and ones learned from the target.

`base` has the protocols. The re-exports are lazy, so prediction loads no training code.
"""

lazy from vicinal._metric_learning.adjustment import ResidualAdjustment, TargetLink
lazy from vicinal._metric_learning.base import FittedMetric, MetricLearner
lazy from vicinal._metric_learning.embedding import EmbeddingMetric, average_embeddings
lazy from vicinal._metric_learning.embedding_basis import build_embedding_basis
lazy from vicinal._metric_learning.embedding_learner import EmbeddingLearner, TrainedEmbedding
lazy from vicinal._metric_learning.fixed_learner import (
    CATEGORY_ENCODINGS,
    SCALES,
    FixedMetricLearner,
    compute_scaling,
    get_minkowski_power,
)
lazy from vicinal._metric_learning.fixed_metrics import (
    FeatureSelection,
    MinkowskiMetric,
    NamedMetric,
)
lazy from vicinal._metric_learning.gam_nca import MAX_TRAINING_ROWS, GamNcaLearner
lazy from vicinal._metric_learning.norm import EARTH_RADIUS_KM, WeightedNorm, compute_central_angle
lazy from vicinal._metric_learning.spline_metric import SplineMetric
lazy from vicinal._metric_learning.splines import AdditiveModel, Knots
lazy from vicinal._metric_learning.unsupervised import build_unsupervised_metric, restrict_metric

__all__ = [
    "CATEGORY_ENCODINGS",
    "EARTH_RADIUS_KM",
    "MAX_TRAINING_ROWS",
    "SCALES",
    "AdditiveModel",
    "EmbeddingLearner",
    "EmbeddingMetric",
    "FeatureSelection",
    "FittedMetric",
    "FixedMetricLearner",
    "GamNcaLearner",
    "Knots",
    "MetricLearner",
    "MinkowskiMetric",
    "NamedMetric",
    "ResidualAdjustment",
    "SplineMetric",
    "TargetLink",
    "TrainedEmbedding",
    "WeightedNorm",
    "average_embeddings",
    "build_embedding_basis",
    "build_unsupervised_metric",
    "compute_central_angle",
    "compute_scaling",
    "get_minkowski_power",
    "restrict_metric",
]
