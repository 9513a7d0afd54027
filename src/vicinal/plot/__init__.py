"""Plots of k-NN models and their scores.

Every function draws on `ax`, or on a new figure, and returns the Matplotlib axes.
"""

from vicinal.plot._curves import calibration_curve, precision_recall_curve, roc_curve
from vicinal.plot._decision_boundary import decision_surface, decision_surfaces, regression_curve
from vicinal.plot._dimensionality import curse_of_dimensionality
from vicinal.plot._evaluation import confusion_matrix, predicted_vs_actual, residuals
from vicinal.plot._model_selection import column_weights, score_by_k
from vicinal.plot._neighborhood import neighborhood
from vicinal.plot._samples import train_vs_test, true_vs_predicted

__all__ = [
    "calibration_curve",
    "column_weights",
    "confusion_matrix",
    "curse_of_dimensionality",
    "decision_surface",
    "decision_surfaces",
    "neighborhood",
    "precision_recall_curve",
    "predicted_vs_actual",
    "regression_curve",
    "residuals",
    "roc_curve",
    "score_by_k",
    "train_vs_test",
    "true_vs_predicted",
]
