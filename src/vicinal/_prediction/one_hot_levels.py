"""Giving category levels that arrive in an update their own one-hot coordinates."""

from dataclasses import replace

import numpy as np

from vicinal._metric_learning import FeatureSelection, FittedMetric, MinkowskiMetric, NamedMetric
from vicinal._preprocessing import TableEncoder

# Besides the p-norms, these metrics ignore a coordinate that is 0 in both points.
_ZERO_INVARIANT_METRICS = ("cosine", "sqeuclidean", "canberra", "braycurtis")


def add_level_indicators(
    metric: FittedMetric, encoder: TableEncoder, extended_encoder: TableEncoder
) -> FittedMetric:
    """Append an indicator for each one-hot level that only `extended_encoder` has.

    Without one, all new levels would map to the same point. Distances between the earlier rows
    do not change. Returns `metric` itself if there is nothing to append.
    """
    if not isinstance(metric, MinkowskiMetric | NamedMetric):
        return metric
    if isinstance(metric, NamedMetric) and metric.metric not in _ZERO_INVARIANT_METRICS:
        return metric
    indices, codes = metric.selection.feature_indices, metric.selection.indicator_codes
    # New coordinate j takes the settings of coordinate sources[j], of the same feature.
    sources = list(range(len(indices)))
    new_codes: list[int] = []
    for index in np.unique(indices[~np.isnan(codes)]):
        column = encoder.features[index].column
        added = range(len(encoder.get_levels(column)), len(extended_encoder.get_levels(column)))
        sources += [int(np.argmax(indices == index))] * len(added)
        new_codes += added
    if not new_codes:
        return metric
    selection = FeatureSelection(indices[sources], np.append(codes, new_codes))
    if isinstance(metric, NamedMetric):
        centers, weights = metric.centers[sources], metric.weights[sources]
        return replace(metric, selection=selection, centers=centers, weights=weights)
    norm = metric.norm
    norm = replace(norm, weights=norm.weights[sources], is_categorical=norm.is_categorical[sources])
    return MinkowskiMetric(selection, norm)
