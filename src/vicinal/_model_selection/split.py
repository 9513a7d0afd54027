"""Choosing which rows to hold out. Every split is seeded and lists sorted row positions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

_PANEL_GROUP_PARTS = 3


class Split(NamedTuple):
    train: ndarray
    test: ndarray


@dataclass(frozen=True)
class Splitter:
    """Splits rows under constraints, each an array with one value per row.

    Unlike scikit-learn's stratified splitters, it accepts classes with fewer rows than folds, and
    its time does not grow with groups × classes.
    """

    row_count: int
    classes: ndarray | None = None  # both sides get a similar share of each class
    groups: ndarray | None = None  # no group has rows on both sides
    times: ndarray | None = None  # test rows are later than training rows; NaN only trains
    seed: int = 0

    @property
    def has_two_groups(self) -> bool:
        return self.groups is not None and bool(np.ptp(self.groups) > 0)

    @property
    def has_two_times(self) -> bool:
        return self.times is not None and len(np.unique(self.times[~np.isnan(self.times)])) > 1

    def make_folds(self, count: int) -> list[Split]:
        """Return up to `count` splits whose test rows do not overlap.

        Together they test every row, or with `times` the later half in rolling periods.
        """
        if self.times is not None:
            return self._split_by_time(np.linspace(0.5, 1, count + 1)[:-1])
        row_units, order = self._shuffle_units()
        unit_folds = np.empty(len(order), dtype=np.intp)
        unit_folds[order] = np.arange(len(order)) % count
        row_folds = unit_folds[row_units]
        return [_make_split(row_folds == fold) for fold in range(min(count, len(order)))]

    def make_holdout(self, fraction: float) -> Split:
        """Return one split that tests about `fraction` of the rows, or of the groups."""
        if not 0 < fraction < 1:
            raise ValueError(f"The fraction to hold out must be between 0 and 1, not {fraction}.")
        if self.times is not None:
            return self._split_by_time(np.array([1 - fraction]))[0]
        row_units, order = self._shuffle_units()
        count = int(np.clip(round(fraction * len(order)), 1, len(order) - 1))
        is_test = np.zeros(len(order), dtype=bool)
        is_test[order[((np.arange(count) + 0.5) * len(order) / count).astype(np.intp)]] = True
        return _make_split(is_test[row_units])

    def _shuffle_units(self) -> tuple[ndarray, ndarray]:
        """Return each row's unit (itself or its group), and a stratified order of the units.

        Units of one class and a similar size are adjacent, in random order, so every n-th unit is
        a stratified sample.
        """
        if self.groups is None:
            row_units = np.arange(self.row_count)
        else:
            row_units = np.unique(self.groups, return_inverse=True)[1]
        sizes = np.bincount(row_units)
        if len(sizes) < 2:
            unit = "rows" if self.groups is None else "groups"
            raise ValueError(f"Holding {unit} out takes at least 2 {unit}, not {len(sizes)}.")
        order = np.random.default_rng(self.seed).permutation(len(sizes))
        strata = np.log2(sizes).astype(np.intp)
        if self.classes is not None:
            unit_classes = np.empty(len(sizes), dtype=np.intp)
            unit_classes[row_units] = np.unique(self.classes, return_inverse=True)[1]
            strata += unit_classes * (strata.max() + 1)
        return row_units, order[np.argsort(strata[order], kind="stable")]

    def _split_by_time(self, quantiles: ndarray) -> list[Split]:
        """Cut at each of the `quantiles` of `times`, but never between equal times."""
        assert self.times is not None
        if not self.has_two_times:
            raise ValueError("Testing on later rows takes at least 2 different times.")
        is_dated = ~np.isnan(self.times)
        times = np.sort(self.times[is_dated])
        second_time = times[times.searchsorted(times[0], "right")]
        indices = np.minimum(np.round(quantiles * len(times)).astype(np.intp), len(times) - 1)
        cuts = np.unique(np.maximum(times[indices], second_time))
        periods = np.where(is_dated, cuts.searchsorted(self.times, "right"), 0)
        splits = [
            Split(np.flatnonzero(periods < period), np.flatnonzero(periods == period))
            for period in range(1, len(cuts) + 1)
        ]
        if self.groups is None:
            return splits
        return [self._remove_tested_groups(split, index) for index, split in enumerate(splits)]

    def _remove_tested_groups(self, split: Split, split_index: int) -> Split:
        """Remove the tested groups from the training rows of a temporal split.

        In panel data most groups span both sides, which would leave few rows to train on. Then
        only a third of the groups is tested, a different third in each period.
        """
        assert self.groups is not None
        train_groups, test_groups = self.groups[split.train], self.groups[split.test]
        tested = np.unique(test_groups)
        if np.isin(train_groups, tested).mean() > 0.5:
            part_count = min(_PANEL_GROUP_PARTS, len(tested))
            tested = np.random.default_rng(self.seed).permutation(tested)
            tested = tested[split_index % part_count :: part_count]
        is_kept = ~np.isin(train_groups, tested)
        if not is_kept.any():  # all earlier rows are of one group, so only time can separate
            return split
        return Split(split.train[is_kept], split.test[np.isin(test_groups, tested)])


def _make_split(is_test: ndarray) -> Split:
    return Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))
