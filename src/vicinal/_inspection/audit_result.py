"""The findings of `audit_table`."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from vicinal._preprocessing import Role, get_columns_with_role
from vicinal._schema.conversion import format_as_text
from vicinal._utils.formatting import to_json_value
from vicinal._utils.rendering import Block, RichReprMixin
lazy from vicinal._inspection.audit_formatting import format_audit


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AuditResult(RichReprMixin):
    """What `audit_table` found, most suspect first. Printing it shows the first few findings.

    Rows are numbered from 0, as in the input. Every parameter is also an attribute.

    Parameters
    ----------
    outliers : polars.DataFrame
        Every row: `row`, `score`, `is_flagged`, its most suspect `column`, that `value` and the
        `expected` one as text, and `neighbors`, the rows most similar in the other columns. The
        score is the natural logarithm of how much better an error explains the value than those
        rows do. `column` is null for a row that is far from all others as a whole.
    duplicates : polars.DataFrame
        Pairs of exact or near duplicates: `row`, `other_row`, `distance`, `differing_columns`.
    label_errors : polars.DataFrame or None
        With a target, every row: `row`, `score`, `is_flagged`, `label`, `suggested`, `neighbors`.
        For a class, the score is 1 minus the out-of-fold probability of the label. For a number,
        it is as in `outliers`.
    rows : polars.DataFrame
        The audited table, typed.
    roles : dict
        The role of each column.
    target_name : str or None
        The name of the target.

    Examples
    --------
    >>> from vicinal import audit_table
    >>> audit = audit_table({"net": range(0, 500, 5), "gross": [*range(0, 594, 6), 59.4]})
    >>> audit.outliers["row"][0]
    99
    """

    outliers: pl.DataFrame
    duplicates: pl.DataFrame
    label_errors: pl.DataFrame | None
    rows: pl.DataFrame
    roles: dict[str, Role]
    target_name: str | None

    def to_frame(self) -> pl.DataFrame:
        """Return the flagged rows and the duplicates as one flat table, for a spreadsheet.

        Returns
        -------
        polars.DataFrame
            `finding` ("outlier", "duplicate" or "label_error"), `row`, `id` if the table has an ID
            column, `score`, `column`, `value`, `expected` and `neighbors`. For a duplicate, these
            are the distance, the differing columns and the other row.

        Examples
        --------
        >>> from vicinal import audit_table
        >>> audit = audit_table({"net": range(0, 500, 5), "gross": [*range(0, 594, 6), 59.4]})
        >>> audit.to_frame().select("finding", "row").row(0)
        ('outlier', 99)
        """
        neighbors = pl.col("neighbors").cast(pl.List(pl.String)).list.join(" ")
        parts = {
            "outlier": self.outliers.filter("is_flagged").select(
                "row", "score", "column", "value", "expected", neighbors
            ),
            "duplicate": self.duplicates.select(
                "row",
                score="distance",
                column=pl.col("differing_columns").list.join(", "),
                neighbors=pl.col("other_row").cast(pl.String),
            ),
        }
        if self.label_errors is not None:
            flagged = self.label_errors.filter("is_flagged")
            parts["label_error"] = flagged.select("row", "score", neighbors).with_columns(
                column=pl.lit(self.target_name),
                value=format_as_text(flagged["label"]),
                expected=format_as_text(flagged["suggested"]),
            )
        frame = pl.concat(
            [
                part.select(pl.repeat(name, pl.len()).alias("finding"), pl.all())
                for name, part in parts.items()
            ],
            how="diagonal_relaxed",
        )
        for name in get_columns_with_role(self.roles, "id")[:1]:
            frame.insert_column(2, self.rows[name].gather(frame["row"]).alias("id"))
        return frame

    def to_dict(self) -> dict[str, object]:
        """Return the flagged rows and the duplicates as lists of records.

        Returns
        -------
        dict
            Strict JSON values under `row_count`, `target`, `outliers`, `duplicates` and
            `label_errors`.

        Examples
        --------
        >>> from vicinal import audit_table
        >>> audit_table({"net": [5, 10, 15], "gross": [6, 12, 18]}).to_dict()["outliers"]
        []
        """
        label_errors = self.label_errors
        values = {
            "row_count": len(self.rows),
            "target": self.target_name,
            "outliers": self.outliers.filter("is_flagged"),
            "duplicates": self.duplicates,
            "label_errors": None if label_errors is None else label_errors.filter("is_flagged"),
        }
        return {name: to_json_value(value) for name, value in values.items()}

    def _build_blocks(self) -> Sequence[Block]:
        return format_audit(self)
