import numpy as np
import pytest
from scipy.optimize import lsq_linear

from vicinal._metric_learning import AdditiveModel, Knots, ResidualAdjustment, TargetLink
from vicinal._prediction.adjustment import Neighborhoods
from vicinal._prediction.local_slopes import LocalSlopeAdjustment
from vicinal._voting import NeighborWeights

ROW_COUNT, RIDGE = 60, 0.02


def make_case(seed, feature_count, offset=None):
    """One query with all rows as neighbors, under a GAM whose effects equal the features."""
    rng = np.random.default_rng(seed)
    knots = Knots(
        np.arange(feature_count), 2 * np.arange(feature_count + 1), np.tile([0.0, 1], feature_count)
    )
    gam = ResidualAdjustment(AdditiveModel(knots, knots.values[:, None]), TargetLink(offset))
    features = rng.uniform(size=(ROW_COUNT + 1, feature_count))
    query, rows = features[:1], features[1:]
    targets = 20 + rows @ rng.uniform(-1, 4, feature_count) + rng.normal(0, 0.1, ROW_COUNT)
    weights = NeighborWeights.from_shares(
        np.array([0, ROW_COUNT]), np.arange(ROW_COUNT), np.ones(ROW_COUNT), rng.random(ROW_COUNT)
    )
    method = LocalSlopeAdjustment.from_rows(gam, rows, RIDGE)
    neighborhoods = Neighborhoods(weights, targets, method.transform(query), method.transform(rows))
    return method, neighborhoods, query.repeat(ROW_COUNT, axis=0), rows


@pytest.mark.parametrize("seed", range(5))
def test_adjustments_match_bounded_ridge_regression(seed):
    method, neighborhoods, queries, rows = make_case(seed, 4)
    shares, targets = neighborhoods.weights.shares, neighborhoods.entry_targets
    design = np.vstack([np.sqrt(shares)[:, None] * (rows - shares @ rows), RIDGE**0.5 * np.eye(4)])
    response = np.append(np.sqrt(shares) * (targets - shares @ targets), np.full(4, RIDGE**0.5))
    slopes = lsq_linear(design, response, bounds=(0, 3)).x
    amounts = method.compute_adjustments(neighborhoods).amounts
    np.testing.assert_allclose(amounts, (queries - rows) @ slopes, atol=1e-4)


@pytest.mark.parametrize("offset", [None, 1.0])
@pytest.mark.parametrize("feature_count", [3, 20])
def test_feature_adjustments_add_up_and_keep_each_effects_direction(feature_count, offset):
    method, neighborhoods, queries, rows = make_case(0, feature_count, offset)
    parts = method.compute_feature_adjustments(neighborhoods, queries, rows)
    np.testing.assert_allclose(parts.sum(axis=1), method.compute_adjustments(neighborhoods).amounts)
    assert (parts * (queries - rows) >= 0).all()
