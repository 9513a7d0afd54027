"""The saved form of a `Recommender`."""

from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from vicinal._recommender.estimator import Recommender
from vicinal._recommender.fitted import FittedRecommender, LazyShrinkage
from vicinal._recommender.interactions import ABSENT, Interactions
from vicinal._recommender.rating_format import RatingFormat
from vicinal._recommender.rating_prediction import ShrinkageParams
from vicinal._recommender.rating_scale import RatingScale

type State = dict[str, Any]


def serialize_model(model: Recommender) -> State:
    fitted = model.get_fitted_state()
    rows, scale, weights = fitted.interactions, fitted.scale, fitted.weights
    return {
        "rating_column": fitted.format.rating,
        "missing_values": list(fitted.format.missing_values),
        "skips_unrated": fitted.format.skips_unrated,
        "users": rows.users.to_frame(),
        "items": rows.items.to_frame(),
        "titles": fitted.titles,
        "rows": pl.DataFrame(
            {"user": rows.user_indices, "item": rows.item_indices, "rating": rows.ratings}
        ),
        "has_row_numbers": fitted.has_row_numbers,
        "scale": {
            "minimum": scale.minimum,
            "mean": scale.mean,
            "maximum": scale.maximum,
            "like_threshold": scale.like_threshold,
        },
        "weights": {"data": weights.data, "indices": weights.indices, "indptr": weights.indptr},
        "shrinkage": _serialize_shrinkage(fitted, model.n_jobs),
    }


def deserialize_model(kind: str, state: State) -> Recommender:
    users, items = state["users"].to_series(), state["items"].to_series()
    rows, scale = state["rows"], state["scale"]
    interactions = Interactions(
        users, items, rows["user"].to_numpy(), rows["item"].to_numpy(), rows["rating"].to_numpy()
    )
    if not np.array_equal(interactions.is_present, interactions.item_indices != ABSENT):
        raise ValueError("The user and item indices disagree on which rows are removed.")
    ratings = interactions.matrix  # validates the indices, which the kernels do not
    rating_format = RatingFormat(
        users.name,
        items.name,
        state["rating_column"],
        tuple(state["missing_values"]),
        state["skips_unrated"],
    )
    shrinkage = state["shrinkage"]
    model = Recommender(
        users.name, items.name, rating_format.rating, missing_values=state["missing_values"] or None
    )
    model.fitted_ = FittedRecommender(
        rating_format,
        interactions,
        RatingScale(scale["minimum"], scale["mean"], scale["maximum"], scale["like_threshold"]),
        _deserialize_weights(state["weights"], len(items)),
        LazyShrinkage(
            ShrinkageParams(shrinkage["shrinkage"], shrinkage["gain"]) if shrinkage else ratings
        ),
        state["titles"],
        state["has_row_numbers"],
    )
    return model


def _serialize_shrinkage(fitted: FittedRecommender, n_jobs: int | None) -> State | None:
    """Return None if the saved rows are those given to `fit`, so that tuning can still wait."""
    if fitted.format.rating is None or fitted.shrinkage.source is fitted.interactions.matrix:
        return None
    params = fitted.shrinkage.get_params(fitted.scale, n_jobs)
    return {"shrinkage": params.shrinkage, "gain": params.gain}


def _deserialize_weights(state: State, item_count: int) -> csr_array:
    weights = csr_array((state["data"], state["indices"], state["indptr"]), (item_count,) * 2)
    weights.check_format(full_check=True)
    return weights
