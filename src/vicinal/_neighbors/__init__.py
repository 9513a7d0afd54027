"""Drop-in replacements for scikit-learn's neighbors estimators, on Vicinal's search and vote."""

from vicinal._neighbors.base import NeighborsBase
from vicinal._neighbors.classification import (
    KNeighborsClassifier,
    NeighborsClassifier,
    RadiusNeighborsClassifier,
)
from vicinal._neighbors.graph import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from vicinal._neighbors.outlier import LocalOutlierFactor
from vicinal._neighbors.regression import KNeighborsRegressor, RadiusNeighborsRegressor
from vicinal._neighbors.supervised import NeighborsPredictor
from vicinal._neighbors.unsupervised import NearestNeighbors
lazy from vicinal._neighbors.imputation import KNNImputer  # sklearn.impute is slow to import

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "NeighborsBase",
    "NeighborsClassifier",
    "NeighborsPredictor",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
