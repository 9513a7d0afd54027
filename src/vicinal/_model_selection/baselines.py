"""The predictors that k-NN is compared with: a constant, a linear model and gradient boosting."""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy import ndarray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from threadpoolctl import threadpool_limits

from vicinal._evaluation import BOOSTING, LINEAR
from vicinal._metric_learning import compute_scaling
from vicinal._model_selection.held_out_predictions import expand_classes
from vicinal._preprocessing import TableEncoder
from vicinal._utils.parallel import get_thread_count

_MAX_LINEAR_ROWS = 20_000
_MAX_INDICATORS = 500  # for the most frequent levels of all categories together
_MAX_BOOSTED_LEVELS = 255  # scikit-learn's limit
_MAX_BOOSTED_CLASSES = 30  # every class takes its own 100 trees
_MIN_VALUES_FOR_THREADS = 200_000
_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class BaselineData:
    """Training rows for the baselines, which read the same features as the k-NN model."""

    encoder: TableEncoder
    rows: pl.DataFrame
    targets: ndarray  # class codes or numbers
    class_count: int  # 0 for regression
    sample_weight: ndarray | None = None


def predict_constant(targets: ndarray, class_count: int, sample_weight: ndarray | None) -> ndarray:
    """Return the class frequencies, of shape (classes,), or the mean, of shape ()."""
    if not class_count:
        return np.asarray(np.average(targets, weights=sample_weight))
    totals = np.bincount(targets, sample_weight, class_count)
    return totals / totals.sum()


def predict_baselines(
    data: BaselineData, queries: pl.DataFrame, n_jobs: int | None = None
) -> dict[str, ndarray]:
    """Return each baseline's values or class probabilities for `queries`, by its name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        outputs = {LINEAR: _predict_linear(data, queries)}
        if data.class_count <= _MAX_BOOSTED_CLASSES:
            outputs[BOOSTING] = _predict_boosted(data, queries, n_jobs)
    return outputs


def _repeat_constant(data: BaselineData, count: int) -> ndarray:
    constant = predict_constant(data.targets, data.class_count, data.sample_weight)
    return np.repeat([constant], count, axis=0)


def _predict_linear(data: BaselineData, queries: pl.DataFrame) -> ndarray:
    """Fit ridge or logistic regression on standardized numbers and one-hot categories."""
    row_count, encoder = len(data.rows), data.encoder
    sample = np.random.default_rng(0).choice(row_count, min(row_count, _MAX_LINEAR_ROWS), False)
    targets = data.targets[sample]
    if np.ptp(targets) == 0:
        return _repeat_constant(data, len(queries))
    weights = None if data.sample_weight is None else data.sample_weight[sample]
    weights = None if weights is None else weights / weights.mean()
    features = encoder.transform(data.rows[sample], warn=False)
    is_category = encoder.kinds == "category"
    centers, spreads = compute_scaling(features[:, ~is_category], "standard")
    level_counts = [
        (count, feature_index, code)
        for feature_index in np.flatnonzero(is_category)
        for code, count in enumerate(np.bincount(features[:, feature_index].astype(np.intp)))
    ]
    frequent_levels = np.array(sorted(level_counts)[-_MAX_INDICATORS:], np.intp).reshape(-1, 3)
    _, feature_indices, codes = frequent_levels.T

    def build_design_matrix(features: ndarray) -> ndarray:
        numbers = (features[:, ~is_category] - centers) / np.where(spreads > 0, spreads, np.inf)
        return np.hstack([numbers, features[:, feature_indices] == codes])

    batches = (
        build_design_matrix(encoder.transform(batch, warn=False))
        for batch in queries.iter_slices(_BATCH_SIZE)
    )
    with threadpool_limits(1):  # at this size, BLAS threads cost more than they save
        if not data.class_count:
            ridge = RidgeCV(np.logspace(-2, 4, 7))
            ridge.fit(build_design_matrix(features), targets, weights)
            return np.concatenate([ridge.predict(batch) for batch in batches])
        logistic = LogisticRegression(tol=1e-3).fit(build_design_matrix(features), targets, weights)
        probabilities = np.vstack([logistic.predict_proba(batch) for batch in batches])
    return expand_classes(probabilities, logistic.classes_, data.class_count)


def _predict_boosted(data: BaselineData, queries: pl.DataFrame, n_jobs: int | None) -> ndarray:
    """Fit scikit-learn's histogram gradient boosting with its default settings."""
    if np.ptp(data.targets) == 0:
        return _repeat_constant(data, len(queries))
    is_category = data.encoder.kinds == "category"

    def encode_rows(rows: pl.DataFrame) -> ndarray:
        features = data.encoder.transform(rows, warn=False)
        # Codes are ordered by frequency, so the rarest levels share the last one.
        features[:, is_category] = np.minimum(features[:, is_category], _MAX_BOOSTED_LEVELS - 1)
        return features

    features, query_features = encode_rows(data.rows), encode_rows(queries)
    params = {"categorical_features": is_category if is_category.any() else None, "random_state": 0}
    thread_count = get_thread_count(n_jobs) if features.size >= _MIN_VALUES_FOR_THREADS else 1
    with threadpool_limits(thread_count, "openmp"):
        if not data.class_count:
            regressor = HistGradientBoostingRegressor(**params)
            return regressor.fit(features, data.targets, data.sample_weight).predict(query_features)
        # Early stopping splits by class, which fails for a class of one row.
        early_stopping = False if (np.bincount(data.targets) == 1).any() else "auto"
        classifier = HistGradientBoostingClassifier(**params, early_stopping=early_stopping)
        classifier.fit(features, data.targets, data.sample_weight)
        probabilities = classifier.predict_proba(query_features)
    return expand_classes(probabilities, classifier.classes_, data.class_count)
