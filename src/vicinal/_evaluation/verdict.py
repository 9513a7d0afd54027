"""The verdict: sentences that interpret an evaluation."""

import math

from vicinal._evaluation.evaluation_data import (
    AVERAGES,
    BOOSTING,
    LINEAR,
    MAJORITY_CLASS,
    MEAN,
    MIN_IMBALANCED_FRACTION,
    POPULAR,
    EvaluationData,
)
from vicinal._evaluation.formatting import (
    format_confidence_interval,
    format_score,
    format_score_label,
)
from vicinal._utils.formatting import format_names, format_percent, join_phrases
from vicinal._utils.options import format_option

_BASELINE_PHRASES = {
    MAJORITY_CLASS: "always predicting the majority class",
    MEAN: "always predicting the mean",
    LINEAR: "a linear model",
    BOOSTING: "gradient boosting",
    POPULAR: "recommending the most popular items",
    AVERAGES: "predicting from average ratings",
}
_COMPARISON_PHRASES = {
    "better": "significantly better than",
    "level": "not significantly different from",
    "worse": "significantly worse than",
}
_MAX_MINORITY_SIZE = 2 / 3  # relative to the mean class size
_MIN_RECALL, _MIN_PRECISION = 0.8, 0.5  # a minority class below either is reported
_MIN_CONCLUSIVE_SUPPORT = 5  # in a smaller class, low recall may be chance
_MAX_REPORTED_CLASSES = 3


def write_verdict(evaluation: EvaluationData) -> list[str]:
    """Return the overall conclusion, followed by the sentences that support it."""
    return [
        *_describe_conclusion(evaluation),
        *_describe_primary_score(evaluation),
        *_describe_baselines(evaluation),
        *_describe_minority_classes(evaluation),
        *_describe_latest_rows(evaluation),
    ]


def _describe_conclusion(evaluation: EvaluationData) -> list[str]:
    comparisons = evaluation.standing
    if not comparisons:
        return []
    trivial = next(iter(comparisons.values()))
    linear, boosting = comparisons.get(LINEAR), comparisons.get(BOOSTING)
    if linear == "worse":
        return ["A linear model suits this table better than k-NN."]
    if boosting == "worse":
        return ["Gradient boosting suits this table better than k-NN."]
    if trivial != "better":
        return ["These rows do not show that k-NN has found a pattern."]
    if _has_low_minority_recall(evaluation):
        return ["k-NN has found a pattern, but it misses most rows of a minority class."]
    if linear == "level":
        return ["k-NN suits this table, but is not significantly better than a linear model."]
    return ["k-NN suits this table." if linear else "k-NN has found a real pattern."]


def _format_estimate(evaluation: EvaluationData, name: str) -> str:
    score = evaluation.scores[name]
    value, interval = format_score(name, score.value), format_confidence_interval(evaluation, name)
    return f"{value} (95% confidence interval {interval})" if math.isfinite(score.low) else value


def _describe_primary_score(evaluation: EvaluationData) -> list[str]:
    scores, primary = evaluation.scores, evaluation.headline
    estimate = _format_estimate(evaluation, primary)
    if primary == "ndcg":
        return [
            f"Of its top {evaluation.settings.n} recommendations, "
            f"{format_percent(scores['precision'].value)} are held-out items that the user liked.",
            f"Its nDCG, which also rewards their order, is {estimate}.",
        ]
    if primary == "rmse":
        return [
            f"The model's mean absolute error is {format_score('mae', scores['mae'].value)}.",
            f"Its RMSE, which penalizes large errors more, is {estimate}.",
        ]
    sentences = [f"The model's accuracy is {_format_estimate(evaluation, 'accuracy')}."]
    if primary == "auc":
        majority = evaluation.confusion.sum(axis=1).max() / evaluation.n_rows
        reason = "the class weights trade accuracy for recall"
        if majority >= MIN_IMBALANCED_FRACTION:
            reason = f"one class has {format_percent(majority)} of the rows"
        sentences.append(
            f"But {reason}, and a fairer test is how well the model ranks the rows: its AUC is "
            f"{estimate}."
        )
    return sentences


def _describe_baselines(evaluation: EvaluationData) -> list[str]:
    primary, clauses = evaluation.headline, []
    for comparison, phrase in _COMPARISON_PHRASES.items():
        baselines = [
            f"{_BASELINE_PHRASES.get(name, name)} ({format_score(primary, scores[primary])})"
            for name, scores in evaluation.baselines.items()
            if evaluation.standing.get(name) == comparison
        ]
        if baselines:
            clauses.append(f"{phrase} {join_phrases(baselines)}")
    return [f"On the same rows, that is {', and '.join(clauses)}."] if clauses else []


def _find_weak_minority_classes(evaluation: EvaluationData) -> list[int]:
    """Return the codes of minority classes with low recall or precision, most missed first."""
    confusion = evaluation.confusion
    support, true_positives = confusion.sum(axis=1), confusion.diagonal()
    class_count = (support > 0).sum()
    is_minority = (support > 0) & (support * class_count < _MAX_MINORITY_SIZE * evaluation.n_rows)
    has_low_recall = true_positives < _MIN_RECALL * support
    has_low_precision = true_positives < _MIN_PRECISION * confusion.sum(axis=0)
    codes = (is_minority & (has_low_recall | has_low_precision)).nonzero()[0]
    return sorted(codes, key=lambda code: true_positives[code] - support[code])


def _has_low_minority_recall(evaluation: EvaluationData) -> bool:
    """Return whether recall is under 50% in a minority class that is large enough to judge."""
    confusion = evaluation.confusion
    return any(
        confusion[code].sum() >= max(_MIN_CONCLUSIVE_SUPPORT, 2 * confusion[code, code] + 1)
        for code in _find_weak_minority_classes(evaluation)
    )


def _describe_minority_classes(evaluation: EvaluationData) -> list[str]:
    confusion, sentences = evaluation.confusion, []
    for code in _find_weak_minority_classes(evaluation)[:_MAX_REPORTED_CLASSES]:
        support, predicted_count = confusion[code].sum(), confusion[:, code].sum()
        false_positives = predicted_count - confusion[code, code]
        sentence = (
            f"It misses {support - confusion[code, code]:,} of the {support:,} rows of class "
            f"{format_names([evaluation.classes[code]])}"
        )
        if not predicted_count:
            sentence += ": it never predicts that class"
        elif false_positives:
            sentence += (
                f", and {false_positives:,} of its {predicted_count:,} predictions of that class "
                "are wrong"
            )
        sentences.append(f"{sentence}.")
    if _has_low_minority_recall(evaluation):
        sentences.append(
            "To find more of a minority class, at the cost of more false positives, give it more "
            f"weight ({format_option('class_weight', 'balanced')})."
        )
    return sentences


def _describe_latest_rows(evaluation: EvaluationData) -> list[str]:
    latest, primary = evaluation.latest, evaluation.headline
    if latest is None:
        return []
    sentences = [
        f"{format_score_label(latest, primary)} on the latest rows, predicted from the earlier "
        f"ones, is {_format_estimate(latest, primary)}: expect that if you will forecast."
    ]
    coverage, nominal_coverage = latest.scores.get("coverage"), latest.settings.coverage
    if coverage and nominal_coverage and coverage.high < nominal_coverage:
        sentences.append(
            f"Only {format_percent(coverage.value, 0)} of them were inside their prediction "
            "intervals. To calibrate those for forecasts, give the date column the role time."
        )
    return sentences
