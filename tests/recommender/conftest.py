import numpy as np
import polars as pl
import pytest

from vicinal import Recommender


@pytest.fixture(scope="session")
def ratings():
    """User u likes the items i with i % 3 == u % 3, and dislikes a few others."""
    rng = np.random.default_rng(0)
    users, items = np.indices((150, 45)).reshape(2, -1)
    is_liked = users % 3 == items % 3
    values = np.where(is_liked, 4, 1) + rng.integers(2, size=len(users))
    frame = pl.DataFrame({"user": users, "item": items, "rating": values})
    return frame.filter(rng.random(len(users)) < np.where(is_liked, 0.5, 0.2))


@pytest.fixture(scope="session")
def model(ratings):
    return Recommender().fit(ratings)
