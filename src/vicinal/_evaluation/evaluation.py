"""The public result of scoring a model."""

from dataclasses import asdict, dataclass
from typing import Any

from vicinal._evaluation.evaluation_data import EvaluationData
from vicinal._evaluation.formatting import build_evaluation_tables
from vicinal._evaluation.verdict import write_verdict
from vicinal._utils.formatting import to_json_value
from vicinal._utils.rendering import Block, RichReprMixin


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation(EvaluationData, RichReprMixin):
    """Scores of a model on rows that it was not trained on.

    `cross_evaluate` and the models' `evaluate` methods return it. It is immutable, prints in a
    terminal and displays in a notebook. Each parameter is also an attribute.

    Parameters
    ----------
    task : {"classification", "regression", "ratings"}
        The kind of prediction that was scored.
    target : str
        The name of the target column.
    method : str
        How the scored rows were selected, such as "by 5-fold cross-validation".
    n_rows : int
        The number of scored rows.
    headline : str
        The name of the primary score, on which the verdict is based.
    scores : dict of str to Score
        Each score's `value`, and the bounds `low` and `high` of its 95% confidence interval.
    baselines : dict of str to dict of str to float
        The scores of other models on the same rows, by baseline name and then by score name.
    standing : dict of str to {"better", "level", "worse"}
        The paired comparison with each baseline on the primary score. "level" means that the
        difference is not statistically significant.
    settings : EvaluationSettings
        The nominal `coverage` of the prediction intervals; for ratings, the list length `n` and
        the number of `users`.
    notes : list of str
        Warnings about how to interpret the scores.
    classes : list of length n_classes
        The class labels; empty for regression.
    confusion : ndarray of shape (n_classes, n_classes)
        Row counts by actual class (axis 0) and predicted class (axis 1).
    predictions : polars.DataFrame of shape (n_rows, 3 or 4)
        The columns `row` (the index in the input), `actual` and `predicted`, and for
        classification the `probability` of the predicted class.
    probabilities : ndarray of shape (n_rows, n_classes)
        The predicted probability of every class, without class weights.
    inputs : polars.DataFrame or None
        The feature values of the scored rows.
    latest : Evaluation or None
        For a table with a date column, the scores on its latest rows of a model trained on the
        earlier rows.

    Attributes
    ----------
    verdict : list of str
        Sentences that state the primary score and compare it with the baselines.
    row_shares, column_shares : ndarray of shape (n_classes, n_classes)
        `confusion`, normalized over each actual class and over each predicted class.
    per_class : polars.DataFrame
        The `precision`, `recall`, `f1` and `support` of each `class`.
    averages : dict
        The "macro" and "weighted" averages of `per_class`.

    Examples
    --------
    >>> import vicinal
    >>> model = vicinal.TableRegressor(1, metric="euclidean")
    >>> model = model.fit({"area": [50.5, 70.5, 90.5]}, [100.0, 140.0, 180.0])
    >>> evaluation = model.evaluate({"area": [52.0, 88.0]}, [104.0, 178.0])
    >>> evaluation.scores["mae"].value
    3.0
    """

    @property
    def verdict(self) -> list[str]:
        """Sentences that state the primary score and compare it with the baselines."""
        return write_verdict(self)

    def to_dict(self) -> dict[str, Any]:
        """Convert everything but the per-row attributes to strict JSON types.

        Returns
        -------
        dict
            What `--json` prints as `result`. An undefined score is None.

        Examples
        --------
        >>> import vicinal
        >>> model = vicinal.TableRegressor(1, metric="euclidean")
        >>> model = model.fit({"area": [50.5, 70.5, 90.5]}, [100.0, 140.0, 180.0])
        >>> model.evaluate({"area": [52.0]}, [104.0]).to_dict()["scores"]["mae"]
        {'value': 4.0, 'low': None, 'high': None}
        """
        result = {
            "task": self.task,
            "target": self.target,
            "method": self.method,
            "n_rows": self.n_rows,
            **{name: value for name, value in asdict(self.settings).items() if value is not None},
            "scores": {name: score._asdict() for name, score in self.scores.items()},
            "baselines": self.baselines,
            "headline": self.headline,
            "standing": self.standing,
            "verdict": self.verdict,
            "notes": self.notes,
        }
        if self.classes:
            result["confusion"] = {
                "classes": self.classes,
                "counts": self.confusion,
                "row_shares": self.row_shares,
                "column_shares": self.column_shares,
            }
            result |= {"per_class": self.per_class, "averages": self.averages}
        if self.latest is not None:
            result["latest"] = self.latest.to_dict()
        return {key: to_json_value(value) for key, value in result.items()}

    def _build_blocks(self) -> list[Block]:
        return [*build_evaluation_tables(self), *self.notes, " ".join(self.verdict)]
