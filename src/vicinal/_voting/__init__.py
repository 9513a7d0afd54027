"""From neighbors to neighbor weights, and from weights to predictions.

A vote has k slots. Rows fill them in order of distance, and all rows as far as the k-th share the
remaining slots, so row order never changes a prediction. Duplicate rows vote as one group.

    search = WeightedNeighborSearch(index, sample_weight)
    weights = search.compute_weights(queries, VoteParams(n_neighbors=5))
    predictions = weights.average(ValueAggregates(y))
"""

from vicinal._voting.aggregation import (
    ClassAggregates,
    TargetAggregates,
    ValueAggregates,
    select_class_indices,
)
from vicinal._voting.neighbor_batch import (
    WEIGHT_FUNCTIONS,
    NeighborBatch,
    VoteParams,
    WeightFunction,
    collect_batch_results,
)
from vicinal._voting.neighbor_search import (
    QueryOptions,
    WeightedNeighborSearch,
)
from vicinal._voting.weights import NeighborWeights, mix_neighbor_weights

__all__ = [
    "WEIGHT_FUNCTIONS",
    "ClassAggregates",
    "NeighborBatch",
    "NeighborWeights",
    "QueryOptions",
    "TargetAggregates",
    "ValueAggregates",
    "VoteParams",
    "WeightFunction",
    "WeightedNeighborSearch",
    "collect_batch_results",
    "mix_neighbor_weights",
    "select_class_indices",
]
