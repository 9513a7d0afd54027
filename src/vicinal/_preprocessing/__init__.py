"""Column roles, one encoder per role, and the training data that they produce.

A typed frame gets its roles in `role_inference`, becomes a `LabeledTable` in `dataset`, and is
encoded as the feature matrix of a `TrainingSet` by `encoders.table`.
"""

lazy from vicinal._preprocessing.dataset import (
    LabeledTable,
    TypedTable,
    find_labeled_rows,
    label_table,
    prepare_labeled_table,
    prepare_table,
    validate_column_weights,
    validate_sample_weight,
)
lazy from vicinal._preprocessing.duplicate_rows import (
    find_duplicate_groups,
    find_first_copies,
    find_first_occurrences,
    match_training_rows,
)
lazy from vicinal._preprocessing.encoders.base import ColumnEncoder, Feature
lazy from vicinal._preprocessing.encoders.categorical import CategoryEncoder, OrdinalEncoder
lazy from vicinal._preprocessing.encoders.numeric import DateEncoder, GeoPointEncoder, NumberEncoder
lazy from vicinal._preprocessing.encoders.table import TableEncoder
lazy from vicinal._preprocessing.encoders.text import TextEncoder
lazy from vicinal._preprocessing.encoders.vector import VectorEncoder
lazy from vicinal._preprocessing.levels import merge_label_variants, normalize_label
lazy from vicinal._preprocessing.roles import (
    NON_FEATURE_ROLES,
    ROLES,
    Role,
    drop_missing,
    get_columns_with_role,
    get_feature_columns,
    get_geo_points,
    get_implied_kinds,
    get_typical_value,
    is_measured,
    resolve_column_keys,
)
lazy from vicinal._preprocessing.subjects import find_repeated_ids
lazy from vicinal._preprocessing.target_leakage import (
    describe_target_leakage,
    detect_target_leakage,
)
lazy from vicinal._preprocessing.targets import (
    encode_classes,
    find_missing_value_codes,
    infer_task,
    read_target,
)
lazy from vicinal._preprocessing.training_set import TrainingSet, compute_content_order

__all__ = [
    "NON_FEATURE_ROLES",
    "ROLES",
    "CategoryEncoder",
    "ColumnEncoder",
    "DateEncoder",
    "Feature",
    "GeoPointEncoder",
    "LabeledTable",
    "NumberEncoder",
    "OrdinalEncoder",
    "Role",
    "TableEncoder",
    "TextEncoder",
    "TrainingSet",
    "TypedTable",
    "VectorEncoder",
    "compute_content_order",
    "describe_target_leakage",
    "detect_target_leakage",
    "drop_missing",
    "encode_classes",
    "find_duplicate_groups",
    "find_first_copies",
    "find_first_occurrences",
    "find_labeled_rows",
    "find_missing_value_codes",
    "find_repeated_ids",
    "get_columns_with_role",
    "get_feature_columns",
    "get_geo_points",
    "get_implied_kinds",
    "get_typical_value",
    "infer_task",
    "is_measured",
    "label_table",
    "match_training_rows",
    "merge_label_variants",
    "normalize_label",
    "prepare_labeled_table",
    "prepare_table",
    "read_target",
    "resolve_column_keys",
    "validate_column_weights",
    "validate_sample_weight",
]
