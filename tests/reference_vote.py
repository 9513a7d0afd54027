"""The vote, written out plainly for one query at a time."""

import numpy as np


def compute_reference_shares(distances, k, weights="uniform", sample_weight=None, excluded=-1):
    """Return each training row's share of one query's vote; NaN if no row can vote."""
    sample_weight = np.ones(len(distances)) if sample_weight is None else sample_weight
    is_eligible = np.isfinite(distances) & (sample_weight > 0)
    is_eligible &= np.arange(len(distances)) != excluded
    if not is_eligible.any():
        return np.full(len(distances), np.nan)
    kth_distance = np.sort(distances[is_eligible])[:k][-1]
    is_tied = is_eligible & np.isclose(distances, kth_distance, rtol=1e-9, atol=0)
    is_inside = is_eligible & (distances < kth_distance) & ~is_tied
    open_slots = min((k or np.inf) - is_inside.sum(), is_tied.sum())
    votes = sample_weight * (is_inside + is_tied * open_slots / is_tied.sum())

    is_voter = is_inside | is_tied
    beyond = distances[is_eligible & ~is_voter]
    bandwidth = beyond.min() if len(beyond) else 2 * kth_distance or 1
    near = distances[is_voter]
    if weights == "distance":
        votes[is_voter] *= near == 0 if (near == 0).any() else 1 / near
    elif weights == "gaussian":
        votes[is_voter] *= np.exp(-2 * (near / bandwidth) ** 2)
    elif weights == "triangular":
        votes[is_voter] *= 1 - near / bandwidth
    elif weights == "softmax":
        votes[is_voter] *= np.exp(near.min() - near)
    return votes / votes.sum()


def compute_reference_matrix(distances, k, weights="uniform", sample_weight=None, excluded=None):
    """Return the shares of all queries, of shape (n_queries, n_rows)."""
    excluded = [-1] * len(distances) if excluded is None else excluded
    return np.array(
        [
            compute_reference_shares(query_distances, k, weights, sample_weight, row)
            for query_distances, row in zip(distances, excluded, strict=True)
        ]
    )
