"""The scaled values behind a fixed metric's distances, from which a reader can recompute them."""

import numpy as np
import polars as pl

from vicinal._inspection.neighbor_pairs import MAX_GAP_ROWS, NeighborPairs
from vicinal._metric_learning import FeatureSelection, MinkowskiMetric, NamedMetric
from vicinal._prediction.indexed_table import IndexedTable
from vicinal._prediction.queries import Queries
from vicinal._preprocessing import TableEncoder
lazy from vicinal._metric_learning import compute_scaling


def build_scaled_frame(
    table: IndexedTable, queries: Queries, pairs: NeighborPairs, scale: str
) -> pl.DataFrame | None:
    """Return one row per pair and coordinate; None for a learned metric or too many rows."""
    metric = table.primary.metric
    if not isinstance(metric, MinkowskiMetric | NamedMetric):
        return None
    names = _label_coordinates(table.encoder, metric.selection)
    if len(pairs.queries) * len(names) > MAX_GAP_ROWS:
        return None
    query_features, row_features = (
        queries.features[pairs.queries],
        table.encode_rows(pairs.positions),
    )
    query_values = metric.compute_scaled_values(query_features)
    neighbor_values = metric.compute_scaled_values(row_features)
    shown = np.arange(len(names))
    if isinstance(metric, NamedMetric):
        differences = np.abs(query_values - neighbor_values)
    else:
        norm = metric.norm
        differences = norm.compute_differences(
            metric.transform(query_features), metric.transform(row_features)
        )
        # A difference needs no centering, but a reader expects z-scores or values from 0 to 1.
        centers = compute_scaling(table.encode_rows(), scale).centers
        centers[table.encoder.kinds == "category"] = 0
        offsets = centers[metric.selection.feature_indices] * norm.weights
        query_values, neighbor_values = query_values - offsets, neighbor_values - offsets
        # A category, a place or a vector has a difference but no single value.
        has_no_value, is_hidden = norm.is_categorical.copy(), np.zeros(len(names), bool)
        for start, stop in [*norm.vector_ranges, *((j, j + 2) for j in norm.geo_point_starts)]:
            has_no_value[start], is_hidden[start + 1 : stop] = True, True
        for start, _ in norm.vector_ranges:
            names[start] = table.encoder.features[metric.selection.feature_indices[start]].column
        query_values[:, has_no_value] = neighbor_values[:, has_no_value] = np.nan
        shown = shown[~is_hidden]
    values = {
        "query_value": query_values,
        "neighbor_value": neighbor_values,
        "difference": differences,
    }
    return pl.DataFrame(
        [
            pl.Series("query", pairs.queries.repeat(len(shown))),
            pl.Series("row", table.row_numbers.numbers[pairs.positions].repeat(len(shown))),
            pl.Series("feature", names).gather(np.tile(shown, len(pairs.queries))),
            *(pl.Series(name, v[:, shown].ravel(), nan_to_null=True) for name, v in values.items()),
        ]
    )


def _label_coordinates(encoder: TableEncoder, selection: FeatureSelection) -> list[str]:
    names = []
    for index, code in zip(selection.feature_indices, selection.indicator_codes, strict=True):
        feature = encoder.features[index]
        if not np.isnan(code):
            level = encoder.get_levels(feature.column)[int(code)]
            names.append(
                f"{feature.column} = {'removed level' if level is None else level or 'missing'}"
            )
        elif feature.kind in ("text", "vector"):
            names.append(f"{feature.column} [{index - encoder.get_feature_index(feature.column)}]")
        else:
            names.append(feature.column)
    return names
