"""Training of the embedding, by Adam on a soft nearest-neighbor loss as in ModernNCA."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray

from vicinal._metric_learning.embedding import EmbeddingMetric
from vicinal._metric_learning.embedding_basis import EmbeddingBasis, build_embedding_basis
from vicinal._metric_learning.embedding_kernels import (
    FIRST_MOMENT_DECAY,
    SECOND_MOMENT_DECAY,
    apply_adam_step,
)
from vicinal._metric_learning.embedding_network import (
    Dropout,
    EmbeddingNetwork,
    EmbeddingParameters,
)
from vicinal._preprocessing import TrainingSet

_DIMENSION_COUNT = 16
_MIN_BATCH_SIZE, _MAX_BATCH_SIZE = 64, 384
_LEARNING_RATE = 0.06
_WARM_UP_STEPS = 20
_WEIGHT_DECAY = 0.02
_SCALE_PENALTY = 3.0  # on each log scale, relative to the summed loss: useless features vanish
_HIDDEN_DROPOUT = 0.3
_CHECKPOINT_COUNT = 8
_EARLY_CHECKPOINTS = (15, 30)
_MAX_VALIDATION_ANCHORS, _MAX_VALIDATION_CANDIDATES = 1000, 1536
_LOCAL_POOL_COUNT = 8  # a local batch comes from the nearest 1/8 of the rows around one row
_LOCAL_REFRESH_STEPS = 100
_CLASS_BALANCE = 0.5  # the power of its class's frequency that a row's is divided by


class TrainedEmbedding(NamedTuple):
    metric: EmbeddingMetric
    step_count: int  # after which the validation loss was lowest


@dataclass(frozen=True)
class EmbeddingLearner:
    """A `MetricLearner` that embeds rows so that a softmax over distances predicts the target.

    Parameters
    ----------
    hidden_units : int, default=0
        With 0 the embedding is additive in the features.
    feature_dropout : float, default=0.05
        The probability that a training step ignores a feature.
    max_steps : int, default=400
        The length of the learning rate schedule.
    random_state : int, default=0
    """

    hidden_units: int = 0
    feature_dropout: float = 0.05
    max_steps: int = 400
    random_state: int = 0

    def fit(self, training_set: TrainingSet) -> EmbeddingMetric | None:
        """Return the metric after `max_steps`, or None if there is nothing to learn."""
        basis = build_embedding_basis(training_set)
        if basis is None or np.ptp(training_set.target) == 0:
            return None
        return self.train_embedding(basis, training_set).metric

    def train_embedding(
        self,
        basis: EmbeddingBasis,
        training_set: TrainingSet,
        validation_count: int = 0,
        step_count: int | None = None,
    ) -> TrainedEmbedding:
        """Train on all rows but the last `validation_count`, which decide when to stop.

        Without validation rows, training stops after `step_count` steps, or `max_steps`.
        """
        rng = np.random.default_rng(self.random_state)
        network = build_network(basis, training_set)
        train_count = training_set.row_count - validation_count
        anchors = np.arange(train_count, training_set.row_count)[:_MAX_VALIDATION_ANCHORS]
        candidates = rng.permutation(train_count)[:_MAX_VALIDATION_CANDIDATES]
        optimizer = _AdamOptimizer(self._initialize_parameters(basis, rng), self.max_steps)
        sampler = _BatchSampler(_compute_row_frequencies(training_set)[:train_count], rng)
        dropouts = self._generate_dropouts(basis, sampler.batch_size, rng)

        best, best_loss = None, np.inf
        for step in range(1, (step_count or self.max_steps) + 1):
            if sampler.supports_local_batches and self._is_refresh_step(step):
                forward = network.embed_rows(optimizer.averages, np.arange(train_count), Dropout())
                sampler.set_points(forward.points)
            rows = sampler.sample_batch(step)
            gradient = network.compute_gradient(optimizer.parameters, rows, next(dropouts))
            gradient.log_scales[:-1] += _SCALE_PENALTY / train_count
            optimizer.apply_gradient(gradient, step)
            if validation_count and self._is_checkpoint(step):
                loss = network.compute_loss(optimizer.averages, anchors, candidates)
                if loss < best_loss:
                    best = TrainedEmbedding(network.build_metric(optimizer.averages), step)
                    best_loss = loss
                elif best and step > 2 * best.step_count + 40:
                    break
        return best or TrainedEmbedding(network.build_metric(optimizer.averages), step)

    def _is_checkpoint(self, step: int) -> bool:
        interval = max(1, self.max_steps // _CHECKPOINT_COUNT)
        return step in _EARLY_CHECKPOINTS or (self.max_steps - step) % interval == 0

    def _is_refresh_step(self, step: int) -> bool:
        start = self.max_steps // 4  # before this, nearness in the embedding means little
        return step >= start and (step - start) % _LOCAL_REFRESH_STEPS == 0

    def _initialize_parameters(
        self, basis: EmbeddingBasis, rng: np.random.Generator
    ) -> EmbeddingParameters:
        """Start from a random projection of the standard scores and indicators."""
        shape = len(basis.is_ramp), _DIMENSION_COUNT + self.hidden_units
        coefficients = rng.standard_normal(shape, float32)
        coefficients[basis.is_ramp] = 0
        coefficients[:, :_DIMENSION_COUNT] *= 1.2 / np.sqrt(_DIMENSION_COUNT)
        coefficients[:, _DIMENSION_COUNT:] /= np.sqrt(len(basis.knots.feature_indices))
        coefficients[basis.is_trend, _DIMENSION_COUNT:] = 0
        output_weights = rng.standard_normal((self.hidden_units, _DIMENSION_COUNT), float32)
        output_weights *= 0.3 / np.sqrt(max(output_weights.size, 1))
        log_scales = np.zeros((basis.term_groups[-1] + 1, 1), float32)
        return EmbeddingParameters(coefficients, output_weights, log_scales)

    def _generate_dropouts(
        self, basis: EmbeddingBasis, batch_size: int, rng: np.random.Generator
    ) -> Iterator[Dropout]:
        # A window that slides over one pool of masks is much cheaper than a new mask per step.
        is_active = rng.random((4 * batch_size, self.hidden_units), float32) > _HIDDEN_DROPOUT
        unit_factors = is_active / float32(1 - _HIDDEN_DROPOUT)
        while True:
            is_kept = rng.random(basis.term_groups[-1] + 1) >= self.feature_dropout
            is_kept[-1] = True  # the constant
            start = rng.integers(3 * batch_size)
            yield Dropout(is_kept, unit_factors[start : start + batch_size])


def build_network(basis: EmbeddingBasis, training_set: TrainingSet) -> EmbeddingNetwork:
    """Return the network over the rows of `training_set`."""
    targets, groups = training_set.target, training_set.exclusion_groups
    if not training_set.is_classification:
        targets = (targets - targets.mean()) / (np.ptp(targets) or 1)
        targets = targets / (targets.std() or 1)
    return EmbeddingNetwork(
        basis,
        basis.build_interpolation_matrix(training_set.features),
        targets.astype(float32),
        (np.arange(len(targets)) if groups is None else groups).astype(np.int32),
        training_set.is_classification,
    )


def _compute_row_frequencies(training_set: TrainingSet) -> ndarray:
    """Return how often each row is sampled, relative to the others."""
    weights = training_set.sample_weight
    frequencies = np.ones(training_set.row_count) if weights is None else weights / weights.max()
    if not training_set.is_classification:
        return frequencies
    # A rare class is oversampled, since a row learns nothing in a batch without its own class.
    class_totals = np.bincount(training_set.target, frequencies)
    return frequencies * class_totals[training_set.target] ** -_CLASS_BALANCE


class _BatchSampler:
    """Draws batches of row indices in proportion to `frequencies`."""

    def __init__(self, frequencies: ndarray, rng: np.random.Generator) -> None:
        self._frequencies, self._rng = frequencies / frequencies.mean(), rng
        row_count = len(frequencies)
        self.batch_size = min(row_count, max(_MIN_BATCH_SIZE, min(row_count // 3, _MAX_BATCH_SIZE)))
        self.supports_local_batches = row_count > 4 * self.batch_size
        self._queue = np.empty(0, np.intp)
        self._points: ndarray | None = None

    def set_points(self, points: ndarray) -> None:
        """Make every other batch local among `points`, to learn the metric at a finer scale."""
        self._points, self._squared_norms = points, np.einsum("ij,ij->i", points, points)

    def sample_batch(self, step: int) -> ndarray:
        if self._points is not None and step % 2:
            return self._sample_local_batch(self._points)
        while len(self._queue) < self.batch_size:
            self._queue = np.append(self._queue, self._sample_epoch())
        batch, self._queue = self._queue[: self.batch_size], self._queue[self.batch_size :]
        return batch

    def _sample_epoch(self) -> ndarray:
        counts = (self._frequencies + self._rng.random(len(self._frequencies))).astype(np.intp)
        return self._rng.permutation(np.arange(len(counts)).repeat(counts))

    def _sample_local_batch(self, points: ndarray) -> ndarray:
        pool_size = max(self.batch_size, len(points) // _LOCAL_POOL_COUNT)
        center = points[self._rng.integers(len(points))]
        pool = np.argpartition(self._squared_norms - points @ (2 * center), pool_size)[:pool_size]
        keys = self._rng.standard_exponential(pool_size) / self._frequencies[pool]
        return pool[np.argpartition(keys, self.batch_size - 1)[: self.batch_size]]


class _AdamOptimizer:
    """Adam with warm-up, linear decay, decoupled weight decay and a moving average."""

    def __init__(self, parameters: EmbeddingParameters, max_steps: int) -> None:
        self.parameters, self._max_steps = parameters, max_steps
        self.averages = EmbeddingParameters(*(values.copy() for values in parameters))
        self._first_moments = [np.zeros_like(values) for values in parameters]
        self._second_moments = [np.zeros(len(values)) for values in parameters]
        # Each matrix moves in proportion to the size of its initial values.
        output_size = max(parameters.output_weights.size, 1)
        self._relative_rates = 2 / np.sqrt(_DIMENSION_COUNT), 4 / np.sqrt(output_size), 1.5
        self._weight_decays = _WEIGHT_DECAY, _WEIGHT_DECAY, 0.0

    def apply_gradient(self, gradient: EmbeddingParameters, step: int) -> None:
        rate = _LEARNING_RATE * min(1, step / _WARM_UP_STEPS) * (1 - 0.9 * step / self._max_steps)
        bias_correction = (1 - SECOND_MOMENT_DECAY**step) ** 0.5 / (1 - FIRST_MOMENT_DECAY**step)
        averaging_rate = min(1.0, max(12 / self._max_steps, 3 / (step + 3)))
        for i, values in enumerate(self.parameters):
            apply_adam_step(
                values,
                gradient[i],
                self._first_moments[i],
                self._second_moments[i],
                self.averages[i],
                rate * self._relative_rates[i] * bias_correction,
                rate * self._weight_decays[i],
                averaging_rate,
            )
