"""The probability calibrator and the conformal calibrator, on known distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from vicinal._prediction.calibration import ProbabilityCalibrator
from vicinal._prediction.conformal import ConformalCalibrator
from vicinal._prediction.raw_predictions import RawValuePredictions


@pytest.mark.parametrize("exponent", [0.5, 1, 2.5])
def test_probability_calibrator_undoes_a_distortion(exponent):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([2, 2, 2], 8000)
    codes = (rng.random((8000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    shares = probabilities**exponent / (probabilities**exponent).sum(axis=1, keepdims=True)
    calibrated = ProbabilityCalibrator.fit(shares, codes).transform(shares)
    assert np.abs(calibrated - probabilities).mean() < 0.015
    assert_allclose(calibrated.sum(axis=1), 1)
    assert_array_equal(calibrated.argsort(axis=1), shares.argsort(axis=1))


def test_a_few_unanimous_votes_do_not_give_certainty():
    codes = np.arange(20) % 2
    shares = np.eye(2)[codes]
    assert 0.95 < ProbabilityCalibrator.fit(shares, codes).transform(shares).max() < 0.99


def test_probability_calibrator_follows_sample_weight():
    shares, codes = np.tile([1.0, 0.0], (200, 1)), np.arange(200) % 2
    calibrator = ProbabilityCalibrator.fit(shares, codes, np.where(codes == 0, 4.0, 1.0))
    assert calibrator.transform(shares)[0, 0] == pytest.approx(0.8, abs=0.02)


def make_predictions(row_count, seed):
    """Return predictions and targets whose error is proportional to the neighbors' spread."""
    rng = np.random.default_rng(seed)
    values, stds = rng.normal(size=row_count), rng.uniform(0.2, 3, row_count)
    predictions = RawValuePredictions(values, rng.random(row_count), np.full(row_count, 5), stds)
    return predictions, values + stds * rng.normal(size=row_count)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_conformal_intervals_cover_easy_and_hard_rows_alike(coverage):
    calibrator = ConformalCalibrator.fit(*make_predictions(2000, seed=0))
    predictions, actual = make_predictions(20_000, seed=1)
    half_widths = calibrator.compute_half_widths(predictions, coverage)
    is_covered = np.abs(actual - predictions.outputs) <= half_widths
    assert is_covered.mean() == pytest.approx(coverage, abs=0.025)
    for is_selected in predictions.target_std < 1, predictions.target_std > 2:
        assert is_covered[is_selected].mean() == pytest.approx(coverage, abs=0.08)


@pytest.mark.parametrize(("row_count", "is_finite"), [(8, False), (9, True)])
def test_90_percent_interval_needs_nine_rows(row_count, is_finite):
    predictions, actual = make_predictions(row_count, seed=0)
    half_widths = ConformalCalibrator.fit(predictions, actual).compute_half_widths(predictions, 0.9)
    assert (np.isfinite(half_widths) == is_finite).all()


def test_errorless_predictions_get_zero_width():
    predictions, _ = make_predictions(50, seed=0)
    calibrator = ConformalCalibrator.fit(predictions, predictions.outputs)
    assert not calibrator.compute_half_widths(predictions, 0.9).any()
