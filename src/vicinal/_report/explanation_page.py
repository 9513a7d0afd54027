"""The printable pages of explanations, with one section for each query."""

from dataclasses import dataclass

from vicinal._inspection.explanation_data import ExplanationData
from vicinal._inspection.formatting import describe_filter, describe_prediction, format_query
from vicinal._inspection.neighbor_formatting import SimilarRows, format_similar_rows
from vicinal._inspection.prediction_summary import MIN_SUMMARIZED_QUERIES, build_summary_table
from vicinal._inspection.query_explanation import QueryExplanation
from vicinal._utils.rendering import Block, render_template

_MAX_VALUE_LENGTH = 60  # cells wrap on a page, so they can be longer than in a terminal


@dataclass(frozen=True)
class _QuerySection:
    heading: str
    prediction: str
    blocks: list[Block]


def render_explanation_page(data: ExplanationData, title: str | None, all_columns: bool) -> str:
    """Return the HTML page for every query of `data`."""
    explanations = [
        QueryExplanation(data, query_index, _MAX_VALUE_LENGTH)
        for query_index in range(len(data.predictions))
    ]
    has_summary = len(explanations) >= MIN_SUMMARIZED_QUERIES
    sections = [
        _QuerySection(query.name, describe_prediction(query), format_query(query, all_columns))
        for query in explanations
    ]
    return render_template(
        "_report/templates/explanation.html",
        title=title or f"Predicted {data.target_name}, and the rows behind it",
        filter_sentences=describe_filter(data.filter_rules),
        summary=[build_summary_table(explanations)] if has_summary else [],
        sections=sections,
    )


def render_similar_rows_page(result: SimilarRows, title: str | None, all_columns: bool) -> str:
    """Return the HTML page for every query of `result`."""
    tables = [format_similar_rows(result, i, all_columns) for i in range(len(result.queries))]
    return render_template(
        "_report/templates/explanation.html",
        title=title or "Similar rows",
        summary=[*describe_filter(result.filter_rules), *tables],
        sections=[],
    )
