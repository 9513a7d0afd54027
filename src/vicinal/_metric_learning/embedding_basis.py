"""The basis functions of the embedding: how each feature is expanded before the linear map.

A number becomes its standard score plus one ramp between each pair of knots. A category becomes
one indicator per level. The basis depends on the features only, so every fold can share it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse

from vicinal._metric_learning.knots import count_frequent_levels, encode_outputs, select_features
from vicinal._metric_learning.splines import Knots
from vicinal._preprocessing import TrainingSet

_SEGMENT_COUNT = 16
_MAX_TOTAL_SEGMENTS = 1000
_MAX_TOTAL_LEVELS = 3000
_RAMP_HEIGHT = 0.5
_MAX_Z_SCORE = 4.0  # approached asymptotically
_LEVEL_PRIOR_COUNT = 5  # an indicator is shrunk as if by this many rows without an effect
_MIN_LEVELS_FOR_FREQUENCY = 32


@dataclass(frozen=True, eq=False)
class EmbeddingBasis:
    """Piecewise-linear basis functions, or terms, given by their values at the knots.

    Attributes
    ----------
    knots : Knots
    knot_values : float32 csr_array of shape (n_knots, n_terms)
    is_ramp : ndarray of shape (n_terms,)
    term_groups : ndarray of shape (n_terms,)
        Terms that are scaled and dropped out together: those of one feature, text or vector.
        The last term is the constant 1, alone in the last group.
    is_trend : ndarray of shape (n_terms,)
        Dates, which may act only linearly: a curve would extrapolate the last season.
    """

    knots: Knots
    knot_values: sparse.csr_array
    is_ramp: ndarray
    term_groups: ndarray
    is_trend: ndarray

    def build_interpolation_matrix(self, features: ndarray) -> sparse.csr_array:
        """Return the (n_rows, n_knots) weights that interpolate each row between knots."""
        positions = self.knots.locate_values(features)
        knots = positions.lower_knots
        indices = np.stack([knots, knots + 1], axis=2, dtype=np.int32)  # as in `knot_values`
        weights = np.stack([1 - positions.fractions, positions.fractions], axis=2, dtype=np.float32)
        indptr = np.arange(0, indices.size + 1, indices[0].size, dtype=np.int32)
        shape = len(features), len(self.knots.values)
        matrix = sparse.csr_array((weights.ravel(), indices.ravel(), indptr), shape)
        matrix.eliminate_zeros()
        return matrix


class _FeatureBasis(NamedTuple):
    knots: ndarray
    values: sparse.csr_array  # (knots, terms)
    ramp_count: int  # the ramps are the last terms


def build_embedding_basis(training_set: TrainingSet) -> EmbeddingBasis | None:
    """Return the basis for the features of `training_set`, or None if none of them varies."""
    features, encoder = training_set.features, training_set.encoder
    selected = select_features(features, encode_outputs(training_set))
    if not len(selected):
        return None
    kinds = encoder.kinds[selected]
    is_category, is_component = kinds == "category", np.isin(kinds, ["text", "vector"])
    is_date = np.isin(selected, [encoder.get_feature_index(c) for c in encoder.date_columns])
    level_counts = iter(
        count_frequent_levels(features[:, selected[is_category]], _MAX_TOTAL_LEVELS)
    )
    segment_count = min(_SEGMENT_COUNT, _MAX_TOTAL_SEGMENTS // len(selected))

    bases = []
    for spline, feature in enumerate(selected):
        if is_category[spline]:
            bases.append(_expand_category(features[:, feature], next(level_counts)))
        else:
            is_linear = is_date[spline] or is_component[spline]
            bases.append(_expand_number(features[:, feature], 1 if is_linear else segment_count))

    offsets = np.cumsum([0] + [len(basis.knots) for basis in bases])
    # Every row's weights on the first feature's knots sum to 1, so this term is constant.
    constant = sparse.csr_array(np.arange(offsets[-1])[:, None] < offsets[1])
    blocks = sparse.block_diag([basis.values for basis in bases])
    term_counts = [basis.values.shape[1] for basis in bases]
    is_ramp = [np.arange(b.values.shape[1])[::-1] < b.ramp_count for b in bases]
    # The components of one text or vector join the group of the first of them.
    keys = np.where(is_component, -1 - encoder.column_indices[selected], selected)
    _, first_splines, inverse = np.unique(keys, return_index=True, return_inverse=True)
    groups = np.unique(first_splines[inverse], return_inverse=True)[1]
    return EmbeddingBasis(
        knots=Knots(selected, offsets, np.concatenate([basis.knots for basis in bases])),
        knot_values=sparse.csr_array(sparse.hstack([blocks, constant]), dtype=np.float32),
        is_ramp=np.concatenate([*is_ramp, [False]]),
        term_groups=np.append(groups.repeat(term_counts), groups.max() + 1),
        is_trend=np.append(is_date.repeat(term_counts), False),
    )


def _expand_category(codes: ndarray, level_count: int) -> _FeatureBasis:
    """The first and last knots, for unseen and for rare levels, have no indicator."""
    counts = np.bincount(np.maximum(codes, 0).astype(np.intp))[:level_count]
    heights = np.sqrt(counts / (counts + _LEVEL_PRIOR_COUNT))
    values = sparse.diags_array(heights, offsets=-1, shape=(level_count + 2, level_count))
    if level_count >= _MIN_LEVELS_FOR_FREQUENCY:
        # How common a level is says something about it even where its own rows are too few.
        logs = np.log(np.concatenate([[1], np.maximum(counts, 1), [1]]))
        row_logs = logs[np.minimum(codes + 1, level_count + 1).astype(np.intp)]
        z_scores = (logs - row_logs.mean()) / (row_logs.std() + 0.1)
        values = sparse.hstack([values, z_scores[:, None]])
    return _FeatureBasis(np.arange(-1.0, level_count + 1), sparse.csr_array(values), 0)


def _expand_number(values: ndarray, segment_count: int) -> _FeatureBasis:
    knots, counts = np.unique(values, return_counts=True)
    if segment_count == 1:
        knots = knots[[0, -1]]
    elif len(knots) > segment_count + 1:
        # The square root keeps one very frequent value from taking every knot. One more knot in
        # each tail keeps an outlier from flattening the outermost segment.
        cumulative, tail = np.sqrt(counts).cumsum(), 0.25 / segment_count
        quantiles = np.append(np.linspace(0, 1, segment_count + 1), [tail, 1 - tail])
        ranks = cumulative.searchsorted(cumulative[0] + quantiles * np.ptp(cumulative))
        knots = knots[np.unique(ranks.clip(0, len(knots) - 1))]

    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
    extent = knots[-1] - knots[0]  # dividing by it first keeps tiny values from underflowing
    spread = ((upper - lower) / 1.35 + ((values - median) / extent).std() * extent) / 2
    z_scores = (knots - median) / spread
    if len(knots) == 2:
        return _FeatureBasis(knots, sparse.csr_array(z_scores[:, None]), 0)
    z_scores /= np.hypot(1, z_scores / _MAX_Z_SCORE)
    ramps = np.tri(len(knots))[:, 1:] * _RAMP_HEIGHT
    ramps -= ramps[knots.searchsorted(median)]  # zero at the median, which keeps them sparse
    return _FeatureBasis(
        knots, sparse.csr_array(np.column_stack([z_scores, ramps])), len(knots) - 1
    )
