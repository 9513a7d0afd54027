"""Exact, fast k-nearest neighbors that learn the metric for your table."""

# Lazy imports keep `vicinal --help` from loading Numba and scikit-learn.
lazy import vicinal.exceptions as exceptions
lazy import vicinal.plot as plot
lazy from vicinal._evaluation import Evaluation
lazy from vicinal._inspection.audit_result import AuditResult
lazy from vicinal._inspection.explanation import Explanation
lazy from vicinal._inspection.neighbor_explanation import NeighborExplanation
lazy from vicinal._io.reader import read_table
lazy from vicinal._neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    KNNImputer,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
lazy from vicinal._persistence.archive import load, save
lazy from vicinal._persistence.update import update_model_file
lazy from vicinal._prediction.neighbor_filter import NeighborFilter
lazy from vicinal._recommender import Recommender
lazy from vicinal._report import report
lazy from vicinal._tabular.audit import audit_table
lazy from vicinal._tabular.classification import TableClassifier
lazy from vicinal._tabular.cross_validation import cross_evaluate
lazy from vicinal._tabular.drift import detect_drift
lazy from vicinal._tabular.imputer import TableImputer
lazy from vicinal._tabular.neighbors import TableNeighbors
lazy from vicinal._tabular.regression import TableRegressor

__version__ = "0.2.0"

__all__ = [
    "AuditResult",
    "Evaluation",
    "Explanation",
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "NeighborExplanation",
    "NeighborFilter",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "Recommender",
    "TableClassifier",
    "TableImputer",
    "TableNeighbors",
    "TableRegressor",
    "__version__",
    "audit_table",
    "cross_evaluate",
    "detect_drift",
    "exceptions",
    "kneighbors_graph",
    "load",
    "plot",
    "radius_neighbors_graph",
    "read_table",
    "report",
    "save",
    "update_model_file",
]
