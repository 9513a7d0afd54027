import numpy as np
import polars as pl
import pytest

from vicinal._metric_learning import GamNcaLearner
from vicinal._preprocessing import TrainingSet, prepare_labeled_table

RATINGS = ["Very_Poor", "Poor", "Fair", "Good", "Excellent"]


@pytest.fixture(scope="module")
def compute_effects():
    """Fit a noisy target, and return a function that gives one column's effect at some values."""
    rng, row_count = np.random.default_rng(0), 900
    garage, season = rng.uniform(0, 1, (2, row_count))
    rating = rng.choice(5, row_count, p=[0.01, 0.02, 0.17, 0.6, 0.2])
    table = pl.DataFrame({"garage": garage, "season": season, "rating": np.array(RATINGS)[rating]})
    target = np.minimum(garage, 0.3) * 8 + np.sin(6 * season) + 0.4 * rating
    data = TrainingSet.from_table(
        prepare_labeled_table(table, target + rng.normal(size=row_count), None, False)
    )
    adjustment = GamNcaLearner().fit(data).adjustment

    def compute(column, values):
        rows = table[[0] * len(values)].with_columns(pl.Series(column, values))
        return adjustment.compute_scores(data.encoder.transform(rows))

    return compute


def test_a_saturating_effect_never_falls(compute_effects):
    effects = compute_effects("garage", np.linspace(0, 1, 200))
    assert np.diff(effects).min() >= -1e-12
    assert effects[-1] - effects[0] > 1


def test_an_effect_that_really_turns_is_kept(compute_effects):
    start, peak, trough = compute_effects("season", [0.0, 0.26, 0.79])
    assert peak - start > 0.5
    assert peak - trough > 1


def test_rare_levels_of_a_rating_scale_stay_in_order(compute_effects):
    assert np.diff(compute_effects("rating", RATINGS)).min() >= -1e-12
