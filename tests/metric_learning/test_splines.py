import numpy as np
import pytest

from vicinal._metric_learning import Knots


@pytest.mark.parametrize("seed", range(5))
def test_splines_equal_numpy_interpolation(seed):
    rng = np.random.default_rng(seed)
    columns = [np.sort(rng.normal(size=count)) for count in (2, 3, 8, 33)]
    knots = Knots(np.arange(4), np.cumsum([0, *map(len, columns)]), np.concatenate(columns))
    features = np.vstack([2 * rng.normal(size=(70, 4)), [values[1] for values in columns]])
    heights = rng.normal(size=len(knots.values))
    expected = [
        np.interp(features[:, i], values, heights[knots.get_range(i)])
        for i, values in enumerate(columns)
    ]
    np.testing.assert_allclose(knots.locate_values(features).interpolate(heights).T, expected)
