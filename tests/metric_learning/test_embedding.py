from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax

from vicinal._metric_learning import EmbeddingLearner, average_embeddings, build_embedding_basis
from vicinal._metric_learning.embedding_kernels import MIN_SQUARED_DISTANCE, PROBABILITY_FLOOR
from vicinal._metric_learning.embedding_learner import build_network
from vicinal._metric_learning.embedding_network import Dropout, EmbeddingParameters
from vicinal._preprocessing import TrainingSet, prepare_labeled_table


def make_training_set(row_count, is_classification, seed=0):
    """The target depends on the product of two columns."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, row_count))
    table = pl.DataFrame({"a": a, "b": b, "noise": noise, "kind": rng.choice([*"xyz"], row_count)})
    target = a * b > 0 if is_classification else a * b
    return TrainingSet.from_table(prepare_labeled_table(table, target, None, is_classification))


def make_parameters(basis, hidden_units, rng):
    shapes = (
        (len(basis.is_ramp), 4 + hidden_units),
        (hidden_units, 4),
        (basis.term_groups[-1] + 1, 1),
    )
    return EmbeddingParameters(*(rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes))


def embed_with_reference(network, parameters):
    scales = np.exp(parameters.log_scales.astype(float))[network.basis.term_groups]
    sums = network.interpolation @ (network.basis.knot_values @ (parameters.coefficients * scales))
    return sums[:, :4] + np.maximum(sums[:, 4:], 0) @ parameters.output_weights


def compute_reference_loss(network, parameters):
    points, targets = embed_with_reference(network, parameters), network.targets
    distances = np.sqrt(cdist(points, points, "sqeuclidean") + MIN_SQUARED_DISTANCE)
    weights = softmax(np.where(network.groups == network.groups[:, None], -np.inf, -distances), 1)
    if network.is_classification:
        probabilities = (weights * (targets == targets[:, None])).sum(axis=1)
        return -np.log(probabilities + PROBABILITY_FLOOR).mean()
    return ((weights @ targets - targets) ** 2).mean()


@pytest.mark.parametrize("hidden_units", [0, 5])
@pytest.mark.parametrize("is_classification", [False, True])
def test_loss_and_gradient_match_a_float64_reference(is_classification, hidden_units):
    rng, rows = np.random.default_rng(0), np.arange(60)
    data = replace(make_training_set(60, is_classification), exclusion_groups=rows // 3)
    network = build_network(build_embedding_basis(data), data)
    parameters = make_parameters(network.basis, hidden_units, rng)
    expected_loss = compute_reference_loss(network, parameters)
    assert network.compute_loss(parameters, rows, rows) == pytest.approx(expected_loss, rel=0.01)

    gradients = network.compute_gradient(parameters, rows, Dropout())
    for name, values in parameters._asdict().items():
        expected = np.zeros(values.shape)
        for index in np.ndindex(values.shape):
            changed = values.astype(float)
            changed[index] += 1e-6
            changed_loss = compute_reference_loss(network, parameters._replace(**{name: changed}))
            expected[index] = (changed_loss - expected_loss) / 1e-6
        error = np.linalg.norm(getattr(gradients, name) - expected)
        assert error <= 0.03 * np.linalg.norm(expected)


def test_transform_matches_the_reference_and_ignores_the_batch():
    data = make_training_set(80, False)
    network = build_network(build_embedding_basis(data), data)
    parameters = make_parameters(network.basis, 5, np.random.default_rng(0))
    metric = network.build_metric(parameters)
    points = metric.transform(data.features)
    np.testing.assert_allclose(points, embed_with_reference(network, parameters), atol=1e-5)
    np.testing.assert_array_equal(metric.transform(data.features[7:8]), points[7:8])


def test_averaged_embeddings_have_the_mean_squared_distance():
    data, rng = make_training_set(80, False), np.random.default_rng(0)
    network = build_network(build_embedding_basis(data), data)
    metrics = [network.build_metric(make_parameters(network.basis, 5, rng)) for _ in range(3)]
    expected = np.mean([pdist(m.transform(data.features), "sqeuclidean") for m in metrics], axis=0)
    actual = pdist(
        average_embeddings(metrics, data.features).transform(data.features), "sqeuclidean"
    )
    assert np.abs(actual - expected).mean() < 0.01 * expected.mean()


@pytest.mark.parametrize("hidden_units", [0, 32])
def test_training_shrinks_uninformative_features(hidden_units):
    data = make_training_set(400, True)
    metric = EmbeddingLearner(hidden_units, max_steps=150).fit(data)
    shares = metric.compute_feature_contributions(data.features[:200], data.features[200:]).mean(0)
    assert shares[:2].sum() > 0.85


def test_training_stops_early_when_the_validation_loss_rises():
    data = make_training_set(400, True)
    data = replace(data, target=np.append(data.target[:300], 1 - data.target[300:]))
    trained = EmbeddingLearner(32).train_embedding(build_embedding_basis(data), data, 100)
    assert trained.step_count == 15


def test_a_constant_target_gives_no_metric():
    data = make_training_set(50, False)
    assert EmbeddingLearner().fit(replace(data, target=np.ones(50))) is None
