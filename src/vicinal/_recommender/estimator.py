"""The public `Recommender`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from threading import Lock
from typing import Any, Self

import numpy as np
import polars as pl

from vicinal._recommender.catalog import read_titles
from vicinal._recommender.column_detection import AUTO
from vicinal._recommender.fitted import FittedRecommender
from vicinal._recommender.ids import find_index, find_indices, normalize_ids
from vicinal._recommender.rating_format import read_training_ratings, to_ratings_frame
from vicinal._recommender.rating_scale import MissingValue
from vicinal._schema.conversion import has_names
from vicinal._utils.formatting import format_count
from vicinal._utils.options import format_option
from vicinal._utils.warnings import emit_warning
lazy from vicinal._evaluation import Evaluation
lazy from vicinal._recommender.evaluation import (
    RatingDriftReport,
    detect_rating_drift,
    score_held_out,
)

MAX_EVALUATED_LIST_LENGTH = 1000  # evaluation holds one list per user in memory

# Serializes updates. Queries need no lock, since each reads the immutable `fitted_` once.
_UPDATE_LOCK = Lock()


class Recommender:
    """Item-based collaborative filtering, with the liked items behind each recommendation.

    Parameters
    ----------
    user : str, default="auto"
        The column of user IDs. "auto" finds it by its conventional names.
    item : str, default="auto"
        The column of item IDs.
    rating : str or None, default="auto"
        The column of ratings. With None, each row is implicit feedback: a play or purchase.
    missing_values : number, str or list of them, default=None
        Values of the rating column that mean "unrated". By default 0 does, with a warning, if the
        zeros are a spike below otherwise high ratings. With ``[]``, every value is a rating.
    n_jobs : int, default=None
        The number of threads. None means all cores.

    Attributes
    ----------
    user_, item_ : str
        The names of the ID columns.
    rating_ : str or None
        The name of the rating column; None for implicit feedback.
    users_, items_ : polars.Series
        The distinct IDs, sorted.

    Examples
    --------
    >>> from vicinal import Recommender
    >>> rows = [("ann", "tea", 5), ("ann", "jam", 4), ("bo", "tea", 5), ("cy", "gin", 1)]
    >>> Recommender().fit(rows).recommend("bo", n=1).select("item", "because").rows()
    [('jam', ['tea'])]
    """

    fitted_: FittedRecommender

    def __init__(
        self,
        user: str = AUTO,
        item: str = AUTO,
        rating: str | None = AUTO,
        *,
        missing_values: MissingValue | Sequence[MissingValue] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.user, self.item, self.rating = user, item, rating
        self.missing_values, self.n_jobs = missing_values, n_jobs

    def __repr__(self) -> str:
        return f"Recommender(user={self.user!r}, item={self.item!r}, rating={self.rating!r})"

    @property
    def user_(self) -> str:
        """The name of the user column."""
        return self.fitted_.format.user

    @property
    def item_(self) -> str:
        """The name of the item column."""
        return self.fitted_.format.item

    @property
    def rating_(self) -> str | None:
        """The name of the rating column, or None."""
        return self.fitted_.format.rating

    @property
    def users_(self) -> pl.Series:
        """The distinct user IDs, sorted."""
        return self.fitted_.interactions.users

    @property
    def items_(self) -> pl.Series:
        """The distinct item IDs, sorted."""
        return self.fitted_.interactions.items

    def fit(self, ratings: Any) -> Self:
        """Learn the item weights.

        Parameters
        ----------
        ratings : DataFrame, dict of columns, or list of (user, item, rating)
            One row for each rating, play or purchase.

        Returns
        -------
        Recommender
            The fitted model.
        """
        training = read_training_ratings(
            to_ratings_frame(ratings), self.user, self.item, self.rating, self.missing_values
        )
        self.fitted_ = FittedRecommender.fit(training.format, training.interactions, self.n_jobs)
        return self

    def add_rows(self, ratings: Any) -> Self:
        """Add ratings without relearning the item weights.

        New users get recommendations at once. A new item has no weights until the next `fit`.

        Parameters
        ----------
        ratings : DataFrame, dict of columns, or list of (user, item, rating)
            The new rows. They continue the row numbering of `fit`.

        Returns
        -------
        Recommender
            This model, updated.
        """
        with _UPDATE_LOCK:
            fitted, frame = self.get_fitted_state(), to_ratings_frame(ratings)
            self.fitted_ = fitted if frame.is_empty() else fitted.add_rows(frame)
        return self

    def remove_rows(self, rows: Any) -> Self:
        """Remove ratings without relearning the item weights.

        Parameters
        ----------
        rows : list of int, list of (user, item), or DataFrame
            Row numbers, counted from 0 through the input of `fit` and then of `add_rows`; or
            user-item pairs; or a table of one column, to remove all rows of those users.

        Returns
        -------
        Recommender
            This model, updated.
        """
        with _UPDATE_LOCK:
            fitted = self.get_fitted_state()
            self.fitted_ = fitted.remove_rows(_resolve_row_numbers(fitted, rows))
        return self

    def set_titles(self, items: Any, title: str = AUTO) -> Self:
        """Attach titles to a fitted model, for display and for lookup.

        Parameters
        ----------
        items : DataFrame or dict of columns
            Item IDs and their titles.
        title : str, default="auto"
            The column of titles.

        Returns
        -------
        Recommender
            This model, with the titles.
        """
        with _UPDATE_LOCK:
            fitted = self.get_fitted_state()
            titles = read_titles(to_ratings_frame(items), title, fitted.interactions.items)
            self.fitted_ = replace(fitted, titles=titles)
        return self

    def find(self, item: object) -> Any:
        """Look up an item, and raise ValueError unless exactly one matches.

        Parameters
        ----------
        item : ID or str
            An ID, or a whole, partial or slightly misspelled title.

        Returns
        -------
        ID
            The item's ID.
        """
        return self.get_fitted_state().catalog.find_id(item)

    def recommend(self, user: object = None, n: int = 10, *, liked: object = None) -> pl.DataFrame:
        """Recommend items that a user does not have yet.

        Parameters
        ----------
        user : ID, default=None
            The user whose ratings are used.
        n : int, default=10
            The length of the list.
        liked : ID, title or list of them, default=None
            Liked items, in addition to the ratings of `user` or instead of them.

        Returns
        -------
        polars.DataFrame
            `item`, `score` and `because`: up to three liked items that contribute most to the
            score, or none for an item chosen by popularity. With titles, also `title` and
            `because_titles`.
        """
        fitted = self.get_fitted_state()
        _validate_list_length(n)
        if np.ndim(user):  # type: ignore[arg-type]
            raise ValueError("recommend takes one user. For a list of items, use liked=[...].")
        if isinstance(liked, Mapping):
            raise ValueError("liked takes a list of the items that are liked, without ratings.")
        if isinstance(liked, str) or not isinstance(liked, Iterable):
            liked = [] if liked is None else [liked]
        user_index = -1 if user is None else find_index(fitted.interactions.users, user)
        if user_index < 0 and user is not None:
            emit_warning(f"No user has the ID {user!r}.")
        liked_items = [i for i in map(fitted.catalog.find_item_index, liked) if i >= 0]
        profile = fitted.ranker.build_profile(user_index, liked_items)
        ranked = fitted.ranker.rank_items(profile, n)
        if len(ranked.items) and not ranked.scores.any():
            emit_warning("No liked item leads to another, so these are the most popular items.")
        return fitted.catalog.build_frame(ranked, fitted.ranker.find_reasons(profile, ranked.items))

    def similar(self, item: object, n: int = 10) -> pl.DataFrame:
        """List the items most often liked together with one item.

        Parameters
        ----------
        item : ID or str
            An ID or a title.
        n : int, default=10
            The maximum length of the list.

        Returns
        -------
        polars.DataFrame
            `item` and `score`; with titles, also `title`.
        """
        fitted = self.get_fitted_state()
        _validate_list_length(n)
        index = fitted.catalog.find_item_index(item)
        if index < 0:
            emit_warning("The item is unknown, so these are the most popular items.")
        return fitted.catalog.build_frame(fitted.ranker.find_similar_items(index, n))

    def predict(self, pairs: Any) -> np.ndarray:
        """Predict ratings.

        Parameters
        ----------
        pairs : DataFrame, dict of columns, or list of (user, item)
            The users and items.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The ratings, within the range of the training ratings.
        """
        fitted = self.get_fitted_state()
        if fitted.format.rating is None:
            raise ValueError("This model has seen no ratings to predict from; use recommend.")
        frame = to_ratings_frame(pairs)
        user_ids = normalize_ids(fitted.format.select_column(frame, "user"))
        item_ids = normalize_ids(fitted.format.select_column(frame, "item"))
        users = find_indices(fitted.interactions.users, user_ids)
        items = find_indices(fitted.interactions.items, item_ids)
        if unknown_count := int(np.sum((users < 0) | (items < 0))):
            emit_warning(
                f"Predicted an average rating for {format_count(unknown_count, 'pair')} with an "
                "unknown user or item."
            )
        return fitted.predict_ratings(users, items, self.n_jobs)

    def evaluate(self, held_out: Any, n: int = 10) -> Evaluation:
        """Score the recommendations and predicted ratings on rows that the model has not seen.

        Parameters
        ----------
        held_out : DataFrame, dict of columns, or list of (user, item, rating)
            The test rows.
        n : int, default=10
            The length of the scored lists, at most 1,000.

        Returns
        -------
        Evaluation
            Precision, recall and nDCG at `n`; with ratings, also RMSE and MAE.
        """
        fitted = self.get_fitted_state()
        _validate_list_length(n)
        if n > MAX_EVALUATED_LIST_LENGTH:
            raise ValueError(
                f"Lists of up to {MAX_EVALUATED_LIST_LENGTH:,} items can be scored, not {n:,}."
            )
        interactions = fitted.format.read_interactions(to_ratings_frame(held_out))
        fitted.format.warn_about_repeats(interactions.repeated_count)
        return score_held_out(fitted, interactions, n, self.n_jobs)

    def detect_drift(self, ratings: Any) -> RatingDriftReport:
        """Score new rows before `add_rows`, and test whether the model needs a refit.

        Parameters
        ----------
        ratings : DataFrame, dict of columns, or list of (user, item, rating)
            The new rows.

        Returns
        -------
        RatingDriftReport
            A printable result with `evaluation`, `has_drifted`, `reasons` and `to_dict()`.
        """
        fitted = self.get_fitted_state()
        interactions = fitted.format.read_interactions(to_ratings_frame(ratings))
        return detect_rating_drift(fitted, interactions, 10, self.n_jobs)

    def get_fitted_state(self) -> FittedRecommender:
        """Return the immutable fitted state, which an update replaces as a whole.

        Returns
        -------
        FittedRecommender
            The value of `fitted_`.
        """
        try:
            return self.fitted_
        except AttributeError:
            raise ValueError("This Recommender is not fitted yet: call fit first.") from None


def _validate_list_length(n: int) -> None:
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"{format_option('n', n)} must be an integer of at least 1.")


def _resolve_row_numbers(fitted: FittedRecommender, rows: Any) -> np.ndarray:
    if has_names(rows) or np.ndim(rows) == 2:
        frame = to_ratings_frame(rows)
        items = fitted.format.select_column(frame, "item") if frame.width > 1 else None
        return fitted.find_rows(fitted.format.select_column(frame, "user"), items)
    if not fitted.has_row_numbers:
        raise ValueError(
            "The file of this model did not record the order of its rows. "
            "Pass (user, item) pairs to remove_rows."
        )
    return np.atleast_1d(rows)
