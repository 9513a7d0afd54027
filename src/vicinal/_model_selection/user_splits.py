"""The one reader of the `cv` parameter."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy import ndarray
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, check_cv

from vicinal._model_selection.split import Split
from vicinal._preprocessing import LabeledTable


@dataclass(frozen=True)
class CrossValidation:
    """The user's `cv`. At most one field is set."""

    fold_count: int | None = None
    splitter: BaseCrossValidator | None = None
    input_splits: list[Split] | None = None  # positions in the input, not in the labeled rows

    @property
    def has_custom_splits(self) -> bool:
        return self.splitter is not None or self.input_splits is not None

    def make_custom_splits(self, table: LabeledTable, features: ndarray) -> list[Split]:
        """Return the user's splits as positions in `table`. A splitter receives `features`."""
        if self.splitter is not None:
            pairs = self.splitter.split(features, table.encoded_target, table.groups)
            return [Split(np.asarray(train), np.asarray(test)) for train, test in pairs]
        splits = [
            Split(*(np.flatnonzero(np.isin(table.positions, part)) for part in split))
            for split in self.input_splits or []
        ]
        if splits := [split for split in splits if len(split.train) and len(split.test)]:
            return splits
        raise ValueError("cv has no split with a labeled row on both sides.")


def parse_cv(cv: object, input_row_count: int) -> CrossValidation:
    """Validate `cv`, whose (train, test) pairs refer to an input of `input_row_count` rows."""
    if cv is None:
        return CrossValidation()
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise ValueError(f"cv must be 2 or more, or a splitter, not {cv}.")
        return CrossValidation(fold_count=int(cv))
    splitter = check_cv(cv)
    if not isinstance(cv, Iterable | PredefinedSplit):
        return CrossValidation(splitter=splitter)
    positions = np.arange(input_row_count)
    try:
        splits = [
            Split(
                *(positions[part] if len(part) else positions[:0] for part in map(np.asarray, pair))
            )
            for pair in splitter.split()
        ]
    except IndexError as error:
        raise ValueError(
            f"cv must list positions among {input_row_count:,} rows: {error}"
        ) from None
    if not splits:
        raise ValueError("cv yields no split. A generator can be read only once: pass a list.")
    return CrossValidation(input_splits=splits)
