"""A fitted neighbor model of one column."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array
from scipy.special import softmax

from vicinal._metric_learning import FittedMetric
from vicinal._prediction.columnwise.copula import GaussianCopula
from vicinal._prediction.imputation import select_modes
from vicinal._preprocessing import TableEncoder
from vicinal._search import Index, RowFilter
from vicinal._voting import NeighborWeights


@dataclass(frozen=True, eq=False)
class Predictors:
    """The features of a table that predict one of its columns.

    Attributes
    ----------
    is_selected : ndarray of shape (n_table_features,)
    encoder : TableEncoder
        Of the selected features.
    copula : GaussianCopula
        Of the selected numbers. It does not involve the predicted column, which would leak.
    """

    is_selected: ndarray
    encoder: TableEncoder
    copula: GaussianCopula

    def extract_features(self, table_features: ndarray) -> ndarray:
        """Return the selected features, with missing values filled."""
        features = table_features.compress(self.is_selected, axis=1)
        is_number = self.encoder.kinds == "number"
        features[:, is_number] = self.copula.fill_missing(features[:, is_number])
        return self.encoder.fill_missing(features)


@dataclass(frozen=True, eq=False)
class Donors:
    """Each query's donors, nearest first. Every array has shape (n_queries, n_donors).

    Attributes
    ----------
    rows : ndarray of int
        Indices into the table.
    distances : ndarray
    shares : ndarray
        Each row sums to 1.
    values : ndarray
        The donors' encoded values.
    adjusted_values : ndarray
        For a number, those values adjusted for how each donor differs from the query.
    """

    rows: ndarray
    distances: ndarray
    shares: ndarray
    values: ndarray
    adjusted_values: ndarray

    def compute_means(self) -> ndarray:
        """Return the weighted mean of each query's adjusted values."""
        return np.einsum("qk,qk->q", self.shares, self.adjusted_values)

    def select_queries(self, indices: ndarray) -> Donors:
        """Return the donors of some queries."""
        return Donors(**{name: values[indices] for name, values in vars(self).items()})

    def select_majority_rows(self) -> ndarray:
        """Return, for each query, the nearest donor that has the value with the largest share."""
        codes = self.values.astype(np.intp)
        queries = np.arange(len(codes)).repeat(codes.shape[1])
        modes = select_modes(csr_array((self.shares.ravel(), (queries, codes.ravel()))))
        return self.rows[np.arange(len(codes)), (codes == modes[:, None]).argmax(axis=1)]

    def to_weights(self) -> NeighborWeights:
        """Return the same as sparse neighbor weights."""
        return NeighborWeights.from_shares(
            np.arange(0, self.rows.size + 1, self.rows.shape[1]),
            self.rows.ravel(),
            self.distances.ravel(),
            self.shares.ravel(),
            (self.adjusted_values - self.values).ravel(),
        )


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """Finds donors for one column among the rows that have a value in it.

    Attributes
    ----------
    is_categorical : bool
    predictors : Predictors
    metric : FittedMetric
    index : Index
        Over the donor rows. They are in a random order that depends only on their content, so a
        tie at the last donor is broken without bias and whatever the order of the table.
    donor_rows : ndarray of shape (n_donor_rows,)
        Their indices in the table.
    donor_values : ndarray of shape (n_donor_rows,)
    donor_residuals : ndarray of shape (n_donor_rows,) or None
        Under the metric's adjustment, if it has one.
    n_neighbors : int
    """

    is_categorical: bool
    predictors: Predictors
    metric: FittedMetric
    index: Index
    donor_rows: ndarray
    donor_values: ndarray
    donor_residuals: ndarray | None
    n_neighbors: int

    def find_donors(
        self, table_features: ndarray, own_rows: ndarray | None = None, n_jobs: int | None = None
    ) -> Donors:
        """Return the donors of rows given as the table encoder's `transform_with_missing`.

        Query i ignores the table row `own_rows[i]`.
        """
        features = self.predictors.extract_features(table_features)
        k, row_filter = self.n_neighbors, None
        if own_rows is not None:
            k = min(k, len(self.donor_rows) - 1)
            row_filter = exclude_own_rows(self.donor_rows, own_rows)
        points = self.metric.transform(features)
        neighbors = self.index.query_knn(points, k, n_jobs, row_filter=row_filter)
        indices, distances = neighbors.rows.reshape(-1, k), neighbors.distances.reshape(-1, k)

        adjusted = values = self.donor_values[indices]
        if (adjustment := self.metric.adjustment) and self.donor_residuals is not None:
            scores = adjustment.compute_scores(features)[:, None]
            adjusted = adjustment.link.restore_targets(self.donor_residuals[indices], scores)
            adjusted = adjusted.clip(self.donor_values.min(), self.donor_values.max())
        shares = softmax(-distances, axis=1)  # the weights that the metric was learned for
        return Donors(self.donor_rows[indices], distances, shares, values, adjusted)


def exclude_own_rows(donor_rows: ndarray, query_rows: ndarray) -> RowFilter:
    """Return the filter under which the table's `query_rows` skip themselves among `donor_rows`."""
    donor_indices = np.full(max(query_rows.max(), donor_rows.max()) + 1, -1)
    donor_indices[donor_rows] = np.arange(len(donor_rows))
    return RowFilter(excluded_rows=donor_indices[query_rows])
