"""The embedding as a differentiable function of its parameters, with its soft k-NN loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray
from scipy import sparse

from vicinal._metric_learning.embedding import EmbeddingMetric
from vicinal._metric_learning.embedding_basis import EmbeddingBasis
from vicinal._metric_learning.embedding_kernels import accumulate_products, compute_neighbor_losses


class EmbeddingParameters(NamedTuple):
    """Float32 matrices. The same type holds their gradients."""

    coefficients: ndarray  # (terms, dimensions + hidden units)
    output_weights: ndarray  # (hidden units, dimensions)
    log_scales: ndarray  # (term groups, 1): lets a whole feature grow or vanish quickly


class Dropout(NamedTuple):
    """Factors that are 0 for whatever one training step leaves out."""

    groups: ndarray | float = 1.0  # (term groups,)
    hidden_units: ndarray | float = 1.0  # (batch rows, hidden units)


class ForwardPass(NamedTuple):
    points: ndarray
    activations: ndarray
    term_scales: ndarray


@dataclass(frozen=True, eq=False)
class EmbeddingNetwork:
    """Embeds and scores the rows of a training set, which methods select by index.

    Attributes
    ----------
    basis : EmbeddingBasis
    interpolation : csr_array of shape (n_rows, n_knots)
    targets : float32 ndarray of shape (n_rows,)
        Class codes, or standardized numbers.
    groups : int32 ndarray of shape (n_rows,)
        A row is predicted only from rows with another code.
    is_classification : bool
    """

    basis: EmbeddingBasis
    interpolation: sparse.csr_array
    targets: ndarray
    groups: ndarray
    is_classification: bool

    def build_metric(self, parameters: EmbeddingParameters) -> EmbeddingMetric:
        """Return the metric that `parameters` define."""
        scaled = parameters.coefficients * self._compute_term_scales(parameters, Dropout())
        vectors = _multiply_sparse(self.basis.knot_values, None, scaled)
        return EmbeddingMetric(self.basis.knots, vectors, parameters.output_weights.copy())

    def embed_rows(
        self, parameters: EmbeddingParameters, rows: ndarray, dropout: Dropout
    ) -> ForwardPass:
        """Return the centered points of `rows`, and what the backward pass needs."""
        scales = self._compute_term_scales(parameters, dropout)
        vectors = _multiply_sparse(self.basis.knot_values, None, parameters.coefficients * scales)
        sums = _multiply_sparse(self.interpolation, rows, vectors)
        dimension_count = parameters.output_weights.shape[1]
        activations = np.maximum(sums[:, dimension_count:], 0)
        activations *= dropout.hidden_units
        points = sums[:, :dimension_count] + activations @ parameters.output_weights
        points -= points.sum(axis=0) / len(rows)  # keeps the dot products accurate
        return ForwardPass(points, activations, scales)

    def compute_loss(
        self, parameters: EmbeddingParameters, anchors: ndarray, candidates: ndarray
    ) -> float:
        """Return the mean loss of predicting the rows `anchors` from the rows `candidates`."""
        rows = np.concatenate([anchors, candidates])
        points = self.embed_rows(parameters, rows, Dropout()).points
        products = points[: len(anchors)] @ points[len(anchors) :].T
        return float(self._score_pairs(products, points, rows).mean())

    def compute_gradient(
        self, parameters: EmbeddingParameters, rows: ndarray, dropout: Dropout
    ) -> EmbeddingParameters:
        """Return the gradient of the mean loss of predicting each of `rows` from the others."""
        points, activations, scales = self.embed_rows(parameters, rows, dropout)
        pair_slopes = points @ points.T.copy()  # the copy selects GEMM, which is faster than SYRK
        self._score_pairs(pair_slopes, points, rows)
        # A pair moves both its anchor and its candidate.
        ones = np.ones(len(rows), float32)
        point_gradient = pair_slopes @ points + pair_slopes.T @ points
        point_gradient -= (pair_slopes @ ones + ones @ pair_slopes)[:, None] * points
        point_gradient /= len(rows)

        hidden_gradient = point_gradient @ parameters.output_weights.T
        hidden_gradient *= activations > 0
        hidden_gradient *= dropout.hidden_units
        sum_gradient = np.concatenate([point_gradient, hidden_gradient], axis=1)
        knot_gradient = _multiply_sparse(self.interpolation, rows, sum_gradient, transpose=True)
        gradient = _multiply_sparse(self.basis.knot_values, None, knot_gradient, transpose=True)
        gradient *= scales
        gradient[self.basis.is_trend, points.shape[1] :] = 0
        term_gradients = np.einsum("ij,ij->i", gradient, parameters.coefficients)
        scale_gradient = np.bincount(self.basis.term_groups, term_gradients).astype(float32)
        return EmbeddingParameters(
            gradient, activations.T @ point_gradient, scale_gradient[:, None]
        )

    def _compute_term_scales(self, parameters: EmbeddingParameters, dropout: Dropout) -> ndarray:
        return (np.exp(parameters.log_scales[:, 0]) * dropout.groups)[self.basis.term_groups, None]

    def _score_pairs(self, products: ndarray, points: ndarray, rows: ndarray) -> ndarray:
        losses = np.empty(len(products))
        compute_neighbor_losses(
            products,
            np.einsum("ij,ij->i", points, points),
            self.targets[rows],
            self.groups[rows],
            self.is_classification,
            np.empty(products.shape[1], float32),
            losses,
        )
        return losses


def _multiply_sparse(
    matrix: sparse.csr_array, rows: ndarray | None, dense: ndarray, transpose: bool = False
) -> ndarray:
    """Return matrix[rows] @ dense, or its transpose's product, several times faster than SciPy."""
    rows = np.arange(matrix.shape[0]) if rows is None else rows
    out = np.zeros((matrix.shape[1] if transpose else len(rows), dense.shape[1]), float32)
    accumulate_products(matrix.indptr, matrix.indices, matrix.data, rows, transpose, dense, out)
    return out
