"""Migrations of a saved `Recommender` from older formats."""

from typing import Any

import polars as pl
from scipy.sparse import csr_array

from vicinal._recommender.rating_scale import RatingScale


def migrate_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored the matrix of mean ratings, not the input rows, and no rating scale."""
    ratings, weights = state["ratings"], state["weights"]
    shape = len(state["users"]), len(state["items"])
    matrix = csr_array((ratings["values"], ratings["columns"], ratings["starts"]), shape)
    matrix.check_format(full_check=True)
    entries, scale = matrix.tocoo(), RatingScale.from_ratings(matrix.data)
    rows = pl.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data})
    return {
        "rating_column": state["rating"],
        "missing_values": [],
        "skips_unrated": False,
        "users": state["users"],
        "items": state["items"],
        "titles": state["titles"],
        "rows": rows.cast({"user": pl.Int32, "item": pl.Int32}),
        "has_row_numbers": False,
        "scale": {
            "minimum": scale.minimum,
            "mean": scale.mean,
            "maximum": scale.maximum,
            "like_threshold": scale.like_threshold,
        },
        "weights": {
            "data": weights["values"],
            "indices": weights["columns"],
            "indptr": weights["starts"],
        },
        "shrinkage": None,
    }
