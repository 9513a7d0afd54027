"""The immutable state of a fitted recommender. An update returns a new value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from vicinal._recommender.catalog import Catalog
from vicinal._recommender.ids import convert_ids, find_indices, normalize_ids
from vicinal._recommender.interactions import Interactions
from vicinal._recommender.item_weights import learn_item_weights
from vicinal._recommender.kernel_inputs import filter_entries
from vicinal._recommender.ranking import ItemRanker
from vicinal._recommender.rating_format import RatingFormat
from vicinal._recommender.rating_prediction import RatingPredictor, ShrinkageParams, tune_shrinkage
from vicinal._recommender.rating_scale import RatingScale
from vicinal._search.row_numbers import RowNumbers
from vicinal._utils.formatting import format_count
from vicinal._utils.warnings import emit_warning


class LazyShrinkage:
    """The shrinkage for the ratings given to `fit`. It is tuned when a rating is predicted."""

    def __init__(self, source: csr_array | ShrinkageParams) -> None:
        self.source = source

    def get_params(self, scale: RatingScale, n_jobs: int | None) -> ShrinkageParams:
        source = self.source
        if not isinstance(source, ShrinkageParams):
            self.source = source = tune_shrinkage(source, scale, n_jobs)
        return source


@dataclass(frozen=True, eq=False)
class FittedRecommender:
    """The rows, and what `fit` learned from them: `scale`, `weights` and `shrinkage`.

    `has_row_numbers` is False if the order of the input rows is unknown.
    """

    format: RatingFormat
    interactions: Interactions
    scale: RatingScale
    weights: csr_array
    shrinkage: LazyShrinkage
    titles: pl.DataFrame | None = None
    has_row_numbers: bool = True

    @classmethod
    def fit(
        cls, rating_format: RatingFormat, interactions: Interactions, n_jobs: int | None
    ) -> Self:
        ratings = interactions.matrix
        scale = RatingScale.from_ratings(ratings.data)
        values = scale.compute_preferences(ratings.data)
        preferences = filter_entries(ratings, values, values > 0)
        del values  # 8 bytes per rating, during the step with the highest memory use
        weights = learn_item_weights(preferences, n_jobs)
        return cls(rating_format, interactions, scale, weights, LazyShrinkage(ratings))

    @cached_property
    def ranker(self) -> ItemRanker:
        return ItemRanker(self.interactions.matrix, self.scale, self.weights)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.interactions.items, self.ranker.positive_counts, self.titles)

    @cached_property
    def predictor(self) -> RatingPredictor:
        return RatingPredictor(self.interactions.matrix, self.scale)

    def predict_ratings(
        self, users: np.ndarray, items: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        params = self.shrinkage.get_params(self.scale, n_jobs)
        return self.predictor.predict(users, items, params, n_jobs)

    def add_rows(self, frame: pl.DataFrame) -> Self:
        new = self.format.read_interactions(frame)
        minimum, maximum = self.scale.minimum, self.scale.maximum
        if outside_count := int(np.sum((new.ratings < minimum) | (new.ratings > maximum))):
            emit_warning(
                f"Added {format_count(outside_count, 'rating')} outside the training range, "
                f"{minimum:g} to {maximum:g}. Predictions stay in that range until a refit."
            )
        merged = self.interactions.append_rows(new)
        self.format.warn_about_repeats(merged.repeated_count - self.interactions.repeated_count)
        return self._replace_interactions(merged)

    def remove_rows(self, row_numbers: np.ndarray) -> Self:
        is_present = self.interactions.is_present
        numbers = np.flatnonzero(is_present)
        positions = RowNumbers(numbers, len(is_present)).find_positions(row_numbers)
        is_removed = np.zeros_like(is_present)
        is_removed[numbers[positions]] = True
        return self._replace_interactions(self.interactions.drop_rows(is_removed))

    def find_rows(self, users: pl.Series, items: pl.Series | None) -> np.ndarray:
        """Return the row numbers of the given pairs or, without `items`, of the given users."""
        rows = self.interactions
        keys = find_indices(rows.users, normalize_ids(users)).astype(np.int64)
        row_keys = rows.user_indices.astype(np.int64)
        if items is not None:
            item_indices = find_indices(rows.items, normalize_ids(items))
            keys = np.where(item_indices < 0, -1, keys * len(rows.items) + item_indices)
            row_keys = row_keys * len(rows.items) + rows.item_indices
        is_match = np.isin(row_keys, keys) & rows.is_present
        if len(unmatched := np.flatnonzero(~np.isin(keys, row_keys[is_match]))):
            first = int(unmatched[0])
            item = "" if items is None else f" and item {items[first]!r}"
            raise ValueError(f"The model has no row with user {users[first]!r}{item}.")
        return np.flatnonzero(is_match)

    def _replace_interactions(self, interactions: Interactions) -> Self:
        old_items, items = self.interactions.items, interactions.items
        weights, titles = self.weights, self.titles
        if not items.equals(old_items, check_dtypes=True):
            weights = _reindex_weights(weights, find_indices(items, old_items), len(items))
        if titles is not None:
            titles = titles.with_columns(convert_ids(titles["item"], items.dtype))
        return replace(self, interactions=interactions, weights=weights, titles=titles)


def _reindex_weights(weights: csr_array, new_indices: np.ndarray, item_count: int) -> csr_array:
    """Move item `i` to `new_indices[i]`, or drop it if that is -1. New items have no weights."""
    entries = weights.tocoo()
    rows, columns = new_indices[entries.row], new_indices[entries.col]
    keep = (rows >= 0) & (columns >= 0)
    return csr_array((entries.data[keep], (rows[keep], columns[keep])), (item_count, item_count))
