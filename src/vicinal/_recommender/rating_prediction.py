"""Rating prediction: user and item biases, plus a weighted mean of the user's residuals.

Ratings are normalized to mean 0 and range 1 throughout. Index -1 is an unknown user or item.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vicinal._recommender.kernel_inputs import (
    CsrArrays,
    SparseAccumulator,
    filter_entries,
    run_item_kernel,
)
from vicinal._recommender.rating_scale import RatingScale
from vicinal._utils.csr import expand_row_indices
from vicinal._utils.jit import inline_kernel, jit_kernel

# Pseudo-counts that shrink a user's bias, an item's bias and a correlation toward 0.
USER_PRIOR_COUNT, ITEM_PRIOR_COUNT, CORRELATION_PRIOR_COUNT = 6, 4, 2
CORRELATION_OFFSET = 0.2  # items with common raters are slightly similar even if uncorrelated
BIAS_ITERATIONS = 10
MIN_VALIDATION_RATINGS, MAX_VALIDATION_RATINGS = 100, 4000

# Columns of the accumulator: sums over the common raters of a query item (x) and another (y).
_COUNT, _XY, _XX, _YY = range(4)


class NeighborSums(NamedTuple):
    """Per (user, item) pair, sums over the user's other items, weighted by item similarity."""

    residuals: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class ShrinkageParams:
    """Parameters that turn `NeighborSums` into a correction of the baseline."""

    shrinkage: float = 0.2  # the weight of a zero correction, which dominates weak neighbors
    gain: float = 1.0  # offsets the attenuation in a mean over imperfect neighbors

    def compute_corrections(self, sums: NeighborSums) -> np.ndarray:
        return self.gain * sums.residuals / (sums.weights + self.shrinkage)


class RatingPredictor:
    """Predicts ratings from the (users, items) matrix `ratings`."""

    def __init__(self, ratings: csr_array, scale: RatingScale) -> None:
        self._scale = scale
        self._residuals = BaselineResiduals(_normalize_ratings(ratings, scale))

    def predict_baseline(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._restore_scale(self._residuals.compute_baseline(users, items))

    def predict(
        self, users: np.ndarray, items: np.ndarray, params: ShrinkageParams, n_jobs: int | None
    ) -> np.ndarray:
        sums = self._residuals.sum_neighbors(users, items, n_jobs)
        baseline = self._residuals.compute_baseline(users, items)
        return self._restore_scale(baseline + params.compute_corrections(sums))

    def _restore_scale(self, normalized: np.ndarray) -> np.ndarray:
        ratings = self._scale.mean + self._scale.width * normalized
        return np.clip(ratings, self._scale.minimum, self._scale.maximum)


def tune_shrinkage(ratings: csr_array, scale: RatingScale, n_jobs: int | None) -> ShrinkageParams:
    """Minimize the squared error on a validation sample of `ratings`.

    The best shrinkage varies by three orders of magnitude between data sets.
    """
    normalized = _normalize_ratings(ratings, scale)
    count = min(normalized.nnz // 10, MAX_VALIDATION_RATINGS)
    if count < MIN_VALIDATION_RATINGS:
        return ShrinkageParams()
    is_held_out = np.zeros(normalized.nnz, bool)
    is_held_out[np.random.default_rng(0).choice(normalized.nnz, count, replace=False)] = True
    users = expand_row_indices(normalized.indptr)[is_held_out]
    items = normalized.indices[is_held_out]
    training = BaselineResiduals(filter_entries(normalized, normalized.data, ~is_held_out))
    targets = normalized.data[is_held_out] - training.compute_baseline(users, items)
    sums = training.sum_neighbors(users, items, n_jobs)

    def fit_gain(shrinkage: float) -> ShrinkageParams:
        corrections = ShrinkageParams(shrinkage).compute_corrections(sums)
        gain = corrections @ targets / (corrections @ corrections + 1e-30)
        return ShrinkageParams(float(shrinkage), float(np.clip(gain, 0.5, 2)))

    def compute_loss(params: ShrinkageParams) -> float:
        return np.sum((params.compute_corrections(sums) - targets) ** 2)

    return min(map(fit_gain, np.logspace(-7, 1, 25)), key=compute_loss)


def _normalize_ratings(ratings: csr_array, scale: RatingScale) -> csr_array:
    values = (ratings.data - scale.mean) / scale.width
    return filter_entries(ratings, values, ~np.isnan(values))


class BaselineResiduals:
    """User and item biases, and each rating's residual from their sum.

    Item similarities are computed from the residuals on demand, so none is stored or truncated.
    """

    def __init__(self, ratings: csr_array) -> None:
        users, items = expand_row_indices(ratings.indptr), ratings.indices
        user_count, item_count = ratings.shape
        indicator = csr_array((np.ones(len(items)), items, ratings.indptr), ratings.shape)
        user_sums = np.bincount(users, ratings.data, minlength=user_count)
        item_sums = np.bincount(items, ratings.data, minlength=item_count)
        user_divisors = indicator.sum(axis=1) + USER_PRIOR_COUNT
        item_divisors = indicator.sum(axis=0) + ITEM_PRIOR_COUNT
        user_biases = np.zeros(user_count)
        for _ in range(BIAS_ITERATIONS):  # alternating least squares
            item_biases = (item_sums - user_biases @ indicator) / item_divisors
            user_biases = (user_sums - indicator @ item_biases) / user_divisors
        # Index -1 selects the appended zero.
        self._user_biases, self._item_biases = np.append(user_biases, 0), np.append(item_biases, 0)
        self._by_user = ratings.copy()
        self._by_user.data -= user_biases[users]
        self._by_user.data -= item_biases[items]
        self._by_item = self._by_user.T.tocsr()

    def compute_baseline(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._user_biases[users] + self._item_biases[items]

    def sum_neighbors(
        self, users: np.ndarray, items: np.ndarray, n_jobs: int | None
    ) -> NeighborSums:
        # Pairs are grouped by item, since all pairs of one item need the same similarities.
        pairs = np.flatnonzero((users >= 0) & (items >= 0))
        pairs = pairs[np.argsort(items[pairs], kind="stable")]
        group_offsets = np.append(np.flatnonzero(np.diff(items[pairs], prepend=-1)), len(pairs))
        sums = NeighborSums(np.zeros(len(users)), np.zeros(len(users)))
        matrices = map(CsrArrays.from_matrix, (self._by_item, self._by_user))
        users, items = users.astype(np.int32), items.astype(np.int32)
        run_item_kernel(
            _sum_neighbors_kernel,
            (group_offsets, pairs, users, items, *matrices, sums),
            len(group_offsets) - 1,
            (self._by_user.shape[1], 4),
            "Predicting ratings",
            n_jobs,
        )
        return sums


@inline_kernel
def _accumulate_moments(
    item: int, by_item: CsrArrays, by_user: CsrArrays, accumulator: SparseAccumulator
) -> int:
    """Add the moments of `item` with each other item; return the touched count."""
    moments, touched_items = accumulator
    count = 0
    for item_entry in range(by_item.indptr[item], by_item.indptr[item + 1]):
        user, x = by_item.indices[item_entry], by_item.data[item_entry]
        for user_entry in range(by_user.indptr[user], by_user.indptr[user + 1]):
            other, y = by_user.indices[user_entry], by_user.data[user_entry]
            touched_items[np.uint32(count)] = other
            count += moments[other, _COUNT] == 0
            moments[other, _COUNT] += np.float32(1)
            moments[other, _XY] += x * y
            moments[other, _XX] += x * x
            moments[other, _YY] += y * y
    return count


@jit_kernel
def _sum_neighbors_kernel(
    start: int,
    stop: int,
    accumulator: SparseAccumulator,
    group_offsets: np.ndarray,
    pairs: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    by_item: CsrArrays,
    by_user: CsrArrays,
    sums: NeighborSums,
) -> None:
    """Fill `sums`. The pairs in ``pairs[group_offsets[g]:group_offsets[g + 1]]`` share an item."""
    moments, touched_items = accumulator
    for group in range(start, stop):
        item = items[pairs[group_offsets[group]]]
        touched_count = _accumulate_moments(item, by_item, by_user, accumulator)
        rater_count = float(by_item.indptr[item + 1] - by_item.indptr[item])
        for pair in pairs[group_offsets[group] : group_offsets[group + 1]]:
            residual_sum, weight_sum = 0.0, 0.0
            for entry in range(by_user.indptr[users[pair]], by_user.indptr[users[pair] + 1]):
                other = by_user.indices[entry]
                common_count = moments[other, _COUNT]
                if common_count == 0 or other == item:
                    continue
                norm = np.sqrt(moments[other, _XX] * moments[other, _YY] + 1e-18)
                correlation = max(moments[other, _XY] / norm + CORRELATION_OFFSET, 0.0)
                shrunk = correlation * common_count / (common_count + CORRELATION_PRIOR_COUNT)
                # (shrunk correlation × cosine between the two items' sets of raters)²
                other_rater_count = by_item.indptr[other + 1] - by_item.indptr[other]
                weight = (shrunk * common_count) ** 2 / (rater_count * other_rater_count)
                residual_sum += weight * by_user.data[entry]
                weight_sum += weight
            sums.residuals[pair], sums.weights[pair] = residual_sum, weight_sum
        for other in touched_items[:touched_count]:
            for column in range(4):
                moments[other, column] = 0
