"""The fields of an evaluation and the statistics derived from them, without any formatting."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import polars as pl

from vicinal._evaluation.scorers import Score

type Comparison = Literal["better", "level", "worse"]  # "level": no significant difference

# Baseline names, which are also the keys of `baselines` and `standing`.
MAJORITY_CLASS = "Majority class"
MEAN = "Always the mean"
LINEAR = "Linear model"
BOOSTING = "Gradient boosting"
POPULAR = "Most popular"
AVERAGES = "Average ratings"
# From this majority-class fraction, accuracy is uninformative and AUC is the primary score.
MIN_IMBALANCED_FRACTION = 0.8


@dataclass(frozen=True)
class EvaluationSettings:
    """Parameters that some scores depend on. Each is None where no score does."""

    coverage: float | None = None  # nominal coverage of the prediction intervals
    n: int | None = None  # length of each user's recommendation list
    users: int | None = None  # number of users whose lists were scored


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class EvaluationData:
    """The input of the formatters. `Evaluation` documents the fields."""

    task: Literal["classification", "regression", "ratings"]
    target: str
    method: str
    n_rows: int
    headline: str
    scores: dict[str, Score]
    baselines: dict[str, dict[str, float]]
    standing: dict[str, Comparison]
    settings: EvaluationSettings = field(default_factory=EvaluationSettings)
    notes: list[str] = field(default_factory=list)
    classes: list[Hashable] = field(default_factory=list)
    confusion: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), dtype=int))
    predictions: pl.DataFrame = field(default_factory=pl.DataFrame)
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    inputs: pl.DataFrame | None = None
    latest: Self | None = None

    @property
    def row_shares(self) -> np.ndarray:
        """The confusion matrix, normalized over each actual class."""
        return self.confusion / np.maximum(self.confusion.sum(axis=1, keepdims=True), 1)

    @property
    def column_shares(self) -> np.ndarray:
        """The confusion matrix, normalized over each predicted class."""
        return self.confusion / np.maximum(self.confusion.sum(axis=0), 1)

    @property
    def per_class(self) -> pl.DataFrame:
        """Precision, recall, F1 and support of each class that was present or predicted."""
        support = self.confusion.sum(axis=1)
        occurrences = support + self.confusion.sum(axis=0)
        columns = {
            "class": self.classes,
            "precision": self.column_shares.diagonal(),
            "recall": self.row_shares.diagonal(),
            "f1": 2 * self.confusion.diagonal() / np.maximum(occurrences, 1),
            "support": support,
        }
        return pl.DataFrame(columns).filter(occurrences > 0)

    @property
    def averages(self) -> dict[str, dict[str, float]]:
        """The per-class scores, averaged equally ("macro") and by support ("weighted")."""
        table = self.per_class
        return {
            average: {
                name: float(np.average(table[name].to_numpy(), weights=weights))
                for name in ("precision", "recall", "f1")
            }
            for average, weights in [("macro", None), ("weighted", table["support"].to_numpy())]
        }
