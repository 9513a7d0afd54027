"""Conversion of typed rows to the feature matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy import ndarray

from vicinal._preprocessing.encoders.base import (
    MAX_MAGNITUDE,
    ColumnEncoder,
    ColumnReader,
    Feature,
    FeatureKind,
)
from vicinal._preprocessing.encoders.categorical import (
    CategoryEncoder,
    LevelEncoder,
    OrdinalEncoder,
)
from vicinal._preprocessing.encoders.derived import (
    compute_derived_feature,
    select_calendar_features,
)
from vicinal._preprocessing.encoders.numeric import (
    DateEncoder,
    GeoPointEncoder,
    NumberEncoder,
    convert_to_days,
)
from vicinal._preprocessing.encoders.text import TextEncoder
from vicinal._preprocessing.encoders.vector import VectorEncoder
from vicinal._preprocessing.roles import Role, get_feature_columns, get_geo_points
from vicinal._utils.formatting import format_names
from vicinal._utils.warnings import emit_warning


class EncodedTable(NamedTuple):
    """A fitted encoder and the features of the rows that it was fitted to."""

    encoder: TableEncoder
    features: ndarray


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """Encodes typed rows as a float64 matrix without missing values.

    Attributes
    ----------
    column_encoders : tuple of ColumnEncoder
        Their features come first, in order.
    derived_features : tuple of Feature
        Calendar features and missing indicators, which follow.
    fill_values : ndarray of shape (n_features,)
        The training medians, which replace missing values.
    """

    column_encoders: tuple[ColumnEncoder, ...]
    derived_features: tuple[Feature, ...]
    fill_values: ndarray

    def __post_init__(self) -> None:
        if self.fill_values.shape != (len(self.features),):
            raise ValueError(f"The fill values do not match the {len(self.features)} features.")

    @classmethod
    def fit(cls, rows: pl.DataFrame, roles: Mapping[str, Role]) -> TableEncoder:
        """Return the encoder of the feature columns of `rows`."""
        return cls.fit_transform(rows, roles).encoder

    @classmethod
    def fit_transform(cls, rows: pl.DataFrame, roles: Mapping[str, Role]) -> EncodedTable:
        """Return the encoder of the feature columns of `rows`, and their features."""
        encoders = tuple(_fit_column_encoders(rows, roles))
        if not encoders:
            raise ValueError(
                f"No column is left for the distance: {format_names(roles)} are IDs, empty or "
                "ignored. Give one of them the role 'number', 'category' or 'text'."
            )
        blocks = _split_features(encoders)
        values = _encode_columns(encoders, blocks, rows, warn=False)
        dates = [encoder.column for encoder in encoders if isinstance(encoder, DateEncoder)]
        derived = list(
            select_calendar_features({name: convert_to_days(rows[name]) for name in dates})
        )
        for encoder, block in zip(encoders, blocks, strict=True):
            if not np.isfinite(values[block.start]).all():
                derived.append(Feature(encoder.features[0].column, "category", "missing"))

        table_encoder = cls(encoders, tuple(derived), np.zeros(len(values) + len(derived)))
        features = table_encoder._append_derived_features(values)
        known_values = (column[np.isfinite(column)] for column in features.T)
        medians = np.array([np.median(known) if len(known) else 0.0 for known in known_values])
        table_encoder = replace(table_encoder, fill_values=medians)
        return EncodedTable(table_encoder, table_encoder.fill_missing(features))

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The meaning of each column of the feature matrix."""
        primary = (feature for encoder in self.column_encoders for feature in encoder.features)
        return (*primary, *self.derived_features)

    @cached_property
    def columns(self) -> list[str]:
        """The input columns that are encoded."""
        return list(self._first_features)

    @cached_property
    def kinds(self) -> ndarray:
        """Each feature's `FeatureKind`."""
        return np.array([feature.kind for feature in self.features])

    @cached_property
    def is_derived(self) -> ndarray:
        """Whether each feature is one of `derived_features`."""
        return np.array([feature.part != "value" for feature in self.features])

    @cached_property
    def column_indices(self) -> ndarray:
        """Each feature's index in `columns`. A longitude counts as its latitude's column."""
        positions = {name: index for index, name in enumerate(self.columns)}
        indices = np.array([positions[feature.column] for feature in self.features])
        indices[self.kinds == "longitude"] = indices[self.kinds == "latitude"]
        return indices

    @property
    def date_columns(self) -> list[str]:
        """The columns that are encoded as days."""
        encoders = self.column_encoders
        return [encoder.column for encoder in encoders if isinstance(encoder, DateEncoder)]

    @cached_property
    def _first_features(self) -> dict[str, int]:
        indices: dict[str, int] = {}
        for index, feature in enumerate(self.features):
            indices.setdefault(feature.column, index)
        return indices

    def get_feature_index(self, column: str) -> int:
        """Return the index of the first feature of `column`."""
        return self._first_features[column]

    def get_feature_blocks(self, kind: FeatureKind) -> list[slice]:
        """Return the feature range of each column encoder whose first feature has `kind`."""
        return [block for block in self._blocks if self.kinds[block.start] == kind]

    def get_levels(self, column: str) -> tuple[str | None, ...]:
        """Return the normalized levels of a categorical or ordinal `column`, by code."""
        for encoder in self.column_encoders:
            if isinstance(encoder, LevelEncoder) and encoder.column == column:
                return encoder.levels
        raise KeyError(column)

    def select_features(self, is_selected: ndarray) -> Self:
        """Return the encoder of a subset of the features, which must not split a column's."""
        encoders = zip(self.column_encoders, self._blocks, strict=True)
        return replace(
            self,
            column_encoders=tuple(
                encoder for encoder, block in encoders if is_selected[block.start]
            ),
            derived_features=tuple(compress(self.derived_features, is_selected[self.is_derived])),
            fill_values=self.fill_values[is_selected],
        )

    def sum_by_column(self, values: ndarray) -> ndarray:
        """Sum (n, n_features) `values` over the features of each column, to (n, n_columns)."""
        totals = np.zeros((len(values), len(self.columns)))
        np.add.at(totals.T, self.column_indices, values.T)
        return totals

    def transform(self, rows: pl.DataFrame, *, warn: bool = True) -> ndarray:
        """Return the (n_rows, n_features) features. `warn` reports unseen category levels."""
        return self.fill_missing(self.transform_with_missing(rows, warn=warn))

    def transform_with_missing(self, rows: pl.DataFrame, *, warn: bool = True) -> ndarray:
        """As `transform`, but missing values are NaN or infinite."""
        values = _encode_columns(self.column_encoders, self._blocks, rows, warn)
        return self._append_derived_features(values)

    def fill_missing(self, features: ndarray) -> ndarray:
        """Replace the non-finite values of `features` in place, and return it."""
        np.copyto(features, self.fill_values, where=~np.isfinite(features))
        if features.size and max(features.max(), -features.min()) > MAX_MAGNITUDE:
            column = self.features[np.abs(features).max(axis=0).argmax()].column
            raise ValueError(
                f"Column {column!r} has a number beyond ±{MAX_MAGNITUDE:g}. Correct or remove it."
            )
        return features

    def extend(self, rows: pl.DataFrame) -> Self:
        """Return an encoder with a new code for each new category level in `rows`.

        Existing codes do not change, so encoded rows and fitted metrics stay valid.
        """
        encoders = tuple(
            encoder.add_levels(rows[encoder.column])
            if isinstance(encoder, CategoryEncoder)
            else encoder
            for encoder in self.column_encoders
        )
        return replace(self, column_encoders=encoders)

    def remove_unused_levels(self, rows: pl.DataFrame) -> Self:
        """Return an encoder without the category levels that `rows` lack. Codes do not change."""
        encoders = tuple(
            encoder.remove_unused_levels(rows[encoder.column])
            if isinstance(encoder, CategoryEncoder)
            else encoder
            for encoder in self.column_encoders
        )
        return replace(self, column_encoders=encoders)

    @cached_property
    def _blocks(self) -> list[slice]:
        return _split_features(self.column_encoders)

    def _append_derived_features(self, values: ndarray) -> ndarray:
        """Convert the column encoders' (n_features, n_rows) output to the full row-major matrix."""
        features = np.empty((values.shape[1], len(self.features)))
        features[:, : len(values)] = values.T
        for index, feature in enumerate(self.derived_features, len(values)):
            source = values[self.get_feature_index(feature.column)]
            start = values[self.get_feature_index(feature.start_column or feature.column)]
            features[:, index] = compute_derived_feature(feature.part, source, start)
        return features


def _fit_column_encoders(rows: pl.DataFrame, roles: Mapping[str, Role]) -> Iterator[ColumnEncoder]:
    longitudes = dict(get_geo_points(roles))
    for name in get_feature_columns(roles):
        if name in longitudes.values():
            continue
        column = rows[name]
        encoder: ColumnEncoder
        match roles[name]:
            case list(order):
                encoder = OrdinalEncoder.fit(column, order)
            case "category":
                encoder = CategoryEncoder.fit(column)
            case "text":
                encoder = TextEncoder.fit(column)
            case "vector":
                encoder = VectorEncoder.fit(column)
            case "place":
                encoder = GeoPointEncoder(name, longitudes[name])
            case _ if column.dtype.is_temporal():
                encoder = DateEncoder(name)
            case _:
                encoder = NumberEncoder.fit(column)
        if encoder.features:
            yield encoder
        else:
            emit_warning(f"Not using {name!r} in the distance: it is empty or no word repeats.")


def _split_features(encoders: tuple[ColumnEncoder, ...]) -> list[slice]:
    offsets = accumulate((len(encoder.features) for encoder in encoders), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]


def _encode_columns(
    encoders: tuple[ColumnEncoder, ...], blocks: list[slice], rows: pl.DataFrame, warn: bool
) -> ndarray:
    """Return the (n_features, n_rows) output of `encoders`, whose features are at `blocks`."""
    reader = ColumnReader(rows)
    values = np.empty((blocks[-1].stop, len(rows)))
    for encoder, block in zip(encoders, blocks, strict=True):
        values[block] = encoder.encode_columns(reader, warn)
    return values
