"""Top-n lists from the item weights. Users and items are indices here, and -1 is unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vicinal._recommender.rating_scale import RatingScale

MAX_REASONS = 3


class UserProfile(NamedTuple):
    """The items that a user has interacted with, and the preference for each (0: a dislike)."""

    items: np.ndarray
    preferences: np.ndarray


class RankedItems(NamedTuple):
    """Item indices and their scores, best first."""

    items: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False)
class ItemRanker:
    """Scores items as ``preferences @ weights``, from (users, items) `ratings`."""

    ratings: csr_array
    scale: RatingScale
    weights: csr_array

    @cached_property
    def positive_counts(self) -> np.ndarray:
        """The number of users who like each item."""
        is_liked = self.scale.compute_preferences(self.ratings.data) > 0
        return np.bincount(self.ratings.indices[is_liked], minlength=self.ratings.shape[1])

    def build_profile(self, user: int, liked_items: Sequence[int] = ()) -> UserProfile:
        """Return the profile of `user`, with `liked_items` added at a preference of 1."""
        entries = slice(*self.ratings.indptr[user : user + 2]) if user >= 0 else slice(0)
        items = self.ratings.indices[entries]
        preferences = self.scale.compute_preferences(self.ratings.data[entries])
        if not liked_items:
            return UserProfile(items, preferences)
        items, first_indices = np.unique(np.append(liked_items, items), return_index=True)
        return UserProfile(items, np.append(np.ones(len(liked_items)), preferences)[first_indices])

    def rank_items(self, profile: UserProfile, n: int) -> RankedItems:
        """Return the `n` best items outside `profile`, padded with popular ones at score 0."""
        scores = self._compute_scores(profile.items, profile.preferences)
        items = self._select_top_items(scores, n)
        if len(items) < n:
            popular = self.get_popular_items(np.append(profile.items, items), len(scores))
            dislike_scores = self._compute_scores(profile.items, profile.preferences == 0)
            order = np.argsort(dislike_scores[popular] > 0, kind="stable")
            items = np.append(items, popular[order])[:n]
        return RankedItems(items, scores[items].astype(float))

    def find_similar_items(self, item: int, n: int) -> RankedItems:
        """Return up to `n` items with the largest weights from `item`."""
        if item < 0:
            return self.rank_items(self.build_profile(-1), n)
        scores = self._compute_scores(np.array([item]), np.ones(1))
        items = self._select_top_items(scores, n)
        return RankedItems(items, scores[items].astype(float))

    def find_reasons(self, profile: UserProfile, items: np.ndarray) -> list[list[int]]:
        """For each of `items`, return the liked items that contribute most to its score."""
        weights = self._transposed_weights[items]
        preferences = np.zeros(weights.shape[1])
        preferences[profile.items] = profile.preferences
        contributions = weights.data * preferences[weights.indices]
        entries = np.flatnonzero(contributions)
        entries = entries[np.argsort(-contributions[entries], kind="stable")]
        rows = np.searchsorted(weights.indptr, entries, side="right") - 1
        reasons: list[list[int]] = [[] for _ in items]
        for row, liked_item in zip(rows.tolist(), weights.indices[entries].tolist(), strict=True):
            if len(reasons[row]) < MAX_REASONS:
                reasons[row].append(liked_item)
        return reasons

    def get_popular_items(self, excluded_items: np.ndarray, n: int) -> np.ndarray:
        candidates = self._popularity_order[: n + len(excluded_items)]
        return candidates[~np.isin(candidates, excluded_items)][:n]

    def _compute_scores(self, items: np.ndarray, preferences: np.ndarray) -> np.ndarray:
        """Return the score of every item, with 0 for `items` themselves."""
        is_liked = preferences > 0
        scores = self.weights[items[is_liked]].T @ preferences[is_liked].astype(np.float32)
        scores[items] = 0
        return scores

    def _select_top_items(self, scores: np.ndarray, n: int) -> np.ndarray:
        """Return up to `n` items with positive `scores`. Ties go by popularity, then by ID."""
        items = np.flatnonzero(scores > 0)
        if len(items) > n:
            values = scores[items]
            items = items[values >= np.partition(values, -n)[-n]]
        return items[np.lexsort((-self.positive_counts[items], -scores[items]))[:n]]

    @cached_property
    def _popularity_order(self) -> np.ndarray:
        return np.argsort(-self.positive_counts, kind="stable")

    @cached_property
    def _transposed_weights(self) -> csr_array:
        return self.weights.T.tocsr()
