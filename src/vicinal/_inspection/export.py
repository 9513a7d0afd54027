"""An explanation as one flat frame, for a spreadsheet."""

import numpy as np
import polars as pl

from vicinal._inspection.explanation_data import ExplanationData
from vicinal._io.column_names import deduplicate_names


def build_grid_frame(data: ExplanationData) -> pl.DataFrame:
    """Return a row for each query, followed by a row for each of its neighbors.

    A query's row has its values and its prediction. A neighbor's row has its values, its distance
    and weight, and every column's adjustment. A name that repeats gets a suffix.
    """
    query_count = len(data.predictions)
    names = pl.Series(data.query_names or np.arange(query_count))
    query_indices = pl.concat([data.predictions["query"], data.neighbors["query"]])
    is_query = np.arange(len(query_indices)) < query_count

    def stack_rows(queries: pl.DataFrame | None, neighbors: pl.DataFrame | None) -> list[pl.Series]:
        """Return the columns of both frames, with nulls where one lacks the column."""
        if queries is None:
            assert neighbors is not None
            queries = neighbors.clear(query_count)
        if neighbors is None:
            neighbors = queries.clear(len(data.neighbors))
        return pl.concat([queries, neighbors], how="diagonal_relaxed").get_columns()

    values = {column.name: column for column in stack_rows(data.queries, data.rows)}
    columns = [
        names.gather(query_indices).alias("query"),
        pl.Series("kind", np.where(is_query, "query", "neighbor")),
        *stack_rows(None, data.neighbors.select("row")),
        *stack_rows(data.predictions.drop("query"), None),
        *stack_rows(None, _select_neighbor_totals(data)),
        *(values[name] for name in data.rows.columns),
    ]
    if data.neighbors["adjustment"].ne(0).any():
        columns += stack_rows(None, _reshape_pairs(data, data.gaps, "column", "adjustment"))
    if data.scaled is not None and len(data.neighbors):
        columns += stack_rows(None, _reshape_pairs(data, data.scaled, "feature", "difference"))
    unique_names = deduplicate_names([column.name for column in columns])
    frame = pl.DataFrame(dict(zip(unique_names, columns, strict=True)))
    return frame[np.argsort(query_indices.to_numpy(), kind="stable")]


def _select_neighbor_totals(data: ExplanationData) -> pl.DataFrame:
    if data.task == "classification":
        return data.neighbors.select("distance", "share", "target")
    adjusted = pl.col("target") + pl.col("adjustment")
    return data.neighbors.select(
        "distance",
        "share",
        "target",
        net_adjustment="adjustment",
        gross_adjustment="gross_adjustment",
        adjusted_value=adjusted,
        contribution=pl.col("share") * adjusted,
    )


def _reshape_pairs(
    data: ExplanationData, frame: pl.DataFrame, key: str, field: str
) -> pl.DataFrame:
    """Reshape `field` from one row per neighbor and `key` to one column per `key`."""
    matrix = frame[field].to_numpy().reshape(len(data.neighbors), -1)
    names = deduplicate_names([f"{field}_{name}" for name in frame[key][: matrix.shape[1]]])
    return pl.from_numpy(matrix, names, orient="row")
