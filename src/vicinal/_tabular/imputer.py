"""Imputation of a table's missing values from similar rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy import ndarray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from vicinal._prediction.columnwise.decoding import decode_donors
from vicinal._prediction.columnwise.fitter import ColumnModelFitter, map_columns
from vicinal._prediction.columnwise.model import ColumnModel, Donors
from vicinal._prediction.indexed_table import validate_n_neighbors
from vicinal._prediction.input_schema import InputSchema
from vicinal._preprocessing import prepare_table
from vicinal._schema.column_matching import match_columns
from vicinal._schema.column_type import ColumnType, ParseOptions
from vicinal._schema.conversion import to_frame
from vicinal._tabular.cell_filling import FilledCells, fill_cells
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning

_MAX_DONOR_ROWS = 50_000
_DONOR_SCHEMA = {
    "row": pl.Int64,
    "column": pl.String,
    "donor": pl.Int64,
    "distance": pl.Float64,
    "share": pl.Float64,
    "adjustment": pl.Float64,
}


class _ColumnDonors(NamedTuple):
    """The `donors` of some `rows` for `column`, which is at `position` in the input."""

    column: str
    position: int
    rows: ndarray
    donors: Donors


@dataclass(frozen=True, eq=False)
class _FittedImputer:
    schema: InputSchema
    raw_rows: pl.DataFrame  # as given, so that a filled cell is spelled like its column
    rows: pl.DataFrame
    fitter: ColumnModelFitter
    # A column's model is fitted when the column first has a missing value.
    models: dict[str, ColumnModel | None] = field(default_factory=dict)


class TableImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills missing numbers, categories and dates from similar rows.

    Each column gets its own learned distance over the other columns. A category is filled with
    its donors' weighted vote. A number or date is the weighted mean of their values, each adjusted
    for how the donor differs from the row. Observed values never change.

    Parameters
    ----------
    n_neighbors : int or "auto", default="auto"
        The number of donors of each cell. "auto" chooses up to 64 for each column.
    roles : dict, default=None
        Roles by column, as in `TableClassifier`. The others are inferred.
    missing_values : str or list of str, default=None
        What counts as missing, in place of the usual markers such as "NA".
    n_jobs : int, default=None
        The number of threads. None uses all cores.

    Attributes
    ----------
    roles_ : dict
        The role of each column.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had names.

    Examples
    --------
    >>> import polars as pl
    >>> from vicinal import TableImputer
    >>> pets = pl.DataFrame({"kg": [4, 5, 30, 33, 31], "kind": ["cat", "cat", "dog", "dog", None]})
    >>> TableImputer().fit_transform(pets)["kind"].to_list()
    ['cat', 'cat', 'dog', 'dog', 'dog']
    """

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        roles: Mapping[Any, Any] | None = None,
        missing_values: Sequence[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.roles = roles
        self.missing_values = missing_values
        self.n_jobs = n_jobs

    def fit(self, X: object, y: object = None) -> Self:
        """Assign roles, and store the rows as donors.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A pandas, Polars or Arrow frame, a dict of columns, a list of rows or a 2-D array.
        y : object, default=None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from vicinal import TableImputer
        >>> TableImputer().fit({"kg": [4, None], "kind": ["cat", "dog"]}).roles_
        {'kg': 'number', 'kind': 'category'}
        """
        self._get_fixed_k()
        options = ParseOptions(missing_values=self.missing_values)
        table = prepare_table(X, self.roles, parse_options=options)
        fitter = ColumnModelFitter.from_rows(table.rows, table.roles)
        self._state = _FittedImputer(InputSchema.from_table(table), to_frame(X), table.rows, fitter)
        self.roles_, self.n_features_in_ = table.roles, len(table.columns)
        self.__dict__.pop("feature_names_in_", None)
        if table.has_names:
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        return self

    def transform(self, X: object) -> Any:
        """Fill the missing values of `X`.

        Parameters
        ----------
        X : table of shape (n_queries, n_features)
            Rows with the columns given to `fit`.

        Returns
        -------
        table of shape (n_queries, n_features)
            A copy of `X` in the same library, with the same columns and types; a dict or a list of
            dicts gives a Polars frame. IDs, text, vectors, and columns that had no value in `fit`
            are not filled.

        Examples
        --------
        >>> from vicinal import TableImputer
        >>> imputer = TableImputer(1).fit({"kg": [4, 30], "kind": ["cat", "dog"]})
        >>> imputer.transform({"kg": [None, 28], "kind": ["cat", None]}).rows()
        [(4, 'cat'), (28, 'dog')]
        """
        check_is_fitted(self)
        state = self._state
        frame, cells = to_frame(X), []
        for name, position, rows, donors in self._iter_donors(X):
            raw, given = state.raw_rows[name], frame.to_series(position)
            # A column without any value shows nothing about its type.
            has_own_type = (
                given.null_count() < len(given) or given.dtype.is_float() == raw.dtype.is_float()
            )
            dtype = given.dtype if has_own_type and given.dtype != pl.Null else raw.dtype
            values = decode_donors(state.fitter, state.rows[name], raw, donors, dtype)
            cells.append(FilledCells(position, rows, values))
        return fill_cells(X, frame, cells)

    def find_donors(self, X: object) -> pl.DataFrame:
        """List the rows from which `transform` fills each cell.

        Parameters
        ----------
        X : table of shape (n_queries, n_features)
            Rows with the columns given to `fit`.

        Returns
        -------
        polars.DataFrame
            One row per donor, nearest first: the cell's `row` and `column`; the `donor`, a row of
            the table given to `fit`; its `distance` and `share`; and the `adjustment` of its value,
            in days for a date. Before rounding to the column's type, a number is
            Σ share × (donor's value + adjustment).

        Examples
        --------
        >>> from vicinal import TableImputer
        >>> imputer = TableImputer(1).fit({"kg": [4, 30], "kind": ["cat", "dog"]})
        >>> donors = imputer.find_donors({"kg": [28], "kind": [None]})
        >>> donors.select("row", "column", "donor", "share").rows()
        [(0, 'kind', 1, 1.0)]
        """
        check_is_fitted(self)
        frames = [pl.DataFrame(schema=_DONOR_SCHEMA)]
        for name, _, rows, donors in self._iter_donors(X):
            weights = donors.to_weights()
            columns = {
                "row": rows[weights.entry_queries],
                "column": name,
                "donor": weights.indices,
                "distance": weights.distances,
                "share": weights.shares,
                "adjustment": weights.adjustments,
            }
            frames.append(pl.DataFrame(columns, _DONOR_SCHEMA))
        return pl.concat(frames).sort("row", maintain_order=True)

    def _get_fixed_k(self) -> int | None:
        if self.n_neighbors == "auto":
            return None
        return validate_n_neighbors(self.n_neighbors, np.iinfo(np.int32).max)

    def _iter_donors(self, X: object) -> Iterator[_ColumnDonors]:
        state, fitter = self._state, self._state.fitter
        raw = state.schema.name_columns(X, type(self).__name__).frame
        rows = state.schema.convert(X, fitter.encoder.columns)
        input_names = match_columns(raw.columns, fitter.encoder.columns)
        features = fitter.encoder.transform_with_missing(rows)
        missing_rows = {}
        for name in fitter.columns:
            is_missing = _find_missing_cells(
                raw[input_names[name]], rows[name], state.schema.types[name]
            )
            if is_missing.any():
                missing_rows[name] = np.flatnonzero(is_missing)
        _warn_about_unfilled_columns(raw, {input_names[name] for name in fitter.columns})

        def find_column_donors(name: str, n_jobs: int) -> _ColumnDonors | None:
            if name not in state.models:
                state.models[name] = fitter.fit_column(
                    name, _MAX_DONOR_ROWS, self._get_fixed_k(), n_jobs
                )
            if (model := state.models[name]) is None:
                emit_warning(f"Did not fill {name!r}: it had no value in the fitted table.")
                return None
            donors = model.find_donors(features[missing_rows[name]], n_jobs=n_jobs)
            position = raw.columns.index(input_names[name])
            return _ColumnDonors(name, position, missing_rows[name], donors)

        return filter(
            None, map_columns(find_column_donors, list(missing_rows), "Imputing", self.n_jobs)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _find_missing_cells(raw: pl.Series, typed: pl.Series, column_type: ColumnType) -> ndarray:
    """Return a mask of the cells to fill. An unparsed value such as "<5" is an observation."""
    is_missing = typed.fill_nan(None).is_null() if typed.dtype.is_float() else typed.is_null()
    if raw.dtype == pl.String:
        is_marker = raw.str.strip_chars().is_in(list(column_type.missing_values or ()))
        is_missing &= (is_marker | ~raw.str.contains(r"\d")).fill_null(True)
    return is_missing.to_numpy()


def _warn_about_unfilled_columns(raw: pl.DataFrame, fillable: set[str]) -> None:
    if names := [
        column.name for column in raw if column.name not in fillable and column.has_nulls()
    ]:
        emit_warning(
            f"Did not fill {format_names(names)}: only numbers, dates and categories that had "
            "values in the fitted table can be imputed."
        )
