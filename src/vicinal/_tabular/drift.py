"""Checking whether a table model still predicts new rows as well as it did in validation."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from vicinal._evaluation import SCORERS, Evaluation, compute_row_losses, compute_standard_error
from vicinal._tabular.base import TableModel
from vicinal._tabular.evaluation import predict_labeled_rows
from vicinal._utils.formatting import format_count, format_number, to_json_value
from vicinal._utils.rendering import Block, RichReprMixin

# Drift must be statistically significant and also large enough to be worth a refit.
_MIN_LOSS_RATIO = 1.25
_MIN_RELATIVE_BIAS = 0.5  # the mean error, as a fraction of the RMSE in validation


@dataclass(frozen=True, repr=False, eq=False)
class DriftReport(RichReprMixin):
    """A model's loss on new rows, compared with its loss on the rows held out in `fit`."""

    evaluation: Evaluation | None  # None if no new row has an eligible neighbor
    scoring: str  # "brier" or "rmse"
    expected_loss: float | None  # None if `fit` recorded none
    observed_loss: float | None
    bias: float | None  # mean of prediction − target, if it is large and significant
    has_drifted: bool

    def to_dict(self) -> dict[str, object]:
        """Return the report as JSON values."""
        names = "scoring", "expected_loss", "observed_loss", "bias", "has_drifted"
        evaluation = None if self.evaluation is None else self.evaluation.to_dict()
        return {n: to_json_value(getattr(self, n)) for n in names} | {"evaluation": evaluation}

    def _build_blocks(self) -> list[Block]:
        if self.evaluation is None or self.observed_loss is None:
            return ["No new row has an eligible neighbor, so none could be predicted."]
        text = (
            f"Before the update, the model's {SCORERS[self.scoring].label} on "
            f"{format_count(self.evaluation.n_rows, 'new row')} was "
            f"{format_number(self.observed_loss)}"
        )
        if self.expected_loss is None:
            return [f"{text}."]
        text += f", against {format_number(self.expected_loss)} in validation."
        if self.bias is not None:
            direction = "high" if self.bias > 0 else "low"
            text += (
                f" Its predictions were {format_number(abs(self.bias))} too {direction} on average."
            )
        if self.has_drifted:
            return [f"{text} The data have drifted: refit the model on all rows."]
        return [f"{text} That shows no drift."]


def detect_drift(model: TableModel, X: object, y: object) -> DriftReport:
    """Score a table model on new rows, and test whether it does worse than in validation.

    Call it before `add_rows`.

    Parameters
    ----------
    model : TableClassifier or TableRegressor
        A fitted model.
    X : table of shape (n_new_samples, n_features)
        Rows that the model does not hold yet.
    y : array-like of shape (n_new_samples,)
        Their true targets.

    Returns
    -------
    DriftReport
        Printable, with `expected_loss` and `observed_loss` (Brier score or RMSE), the full
        `evaluation`, and `has_drifted`, which advises a refit.

    Examples
    --------
    >>> from vicinal import TableRegressor, detect_drift
    >>> model = TableRegressor(2, metric="euclidean").fit({"area": range(50)}, range(50))
    >>> detect_drift(model, {"area": [10.5, 20.5, 30.5]}, [20, 31, 40]).has_drifted
    True
    """
    fitted = model.fitted_
    scoring, exponent = ("brier", 1) if fitted.task == "classification" else ("rmse", 0.5)
    expected = fitted.selection.validation_loss
    expected_loss = None if expected is None else expected**exponent
    predictions = predict_labeled_rows(fitted, X, y, None, model.n_jobs)
    is_defined = predictions.outputs.is_defined
    if not is_defined.any():
        return DriftReport(None, scoring, expected_loss, None, None, has_drifted=False)

    outputs, actual = predictions.outputs.values[is_defined], predictions.actual[is_defined]
    if predictions.labels is not None:  # a class that the model lacks has probability 0
        outputs = np.pad(outputs, [(0, 0), (0, len(predictions.labels) - outputs.shape[1])])
    losses = compute_row_losses(scoring, actual, outputs)
    bias, has_drifted = None, False
    if expected is not None:
        has_drifted = losses.mean() > _MIN_LOSS_RATIO * expected and _is_significant(
            losses - expected
        )
        if scoring == "rmse":
            errors = outputs - actual
            if abs(errors.mean()) > _MIN_RELATIVE_BIAS * np.sqrt(expected) and _is_significant(
                errors
            ):
                bias, has_drifted = float(errors.mean()), True
    observed_loss = float(losses.mean()) ** exponent
    return DriftReport(
        predictions.score(), scoring, expected_loss, observed_loss, bias, bool(has_drifted)
    )


def _is_significant(values: ndarray) -> bool:
    """Return whether the 95% confidence interval of the mean of `values` excludes 0."""
    error = compute_standard_error(values)
    return bool(abs(values.mean()) > error.value * error.critical_value)
