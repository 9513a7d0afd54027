"""Item-based collaborative filtering."""

lazy from vicinal._recommender.estimator import Recommender

__all__ = ["Recommender"]
