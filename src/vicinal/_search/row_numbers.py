"""The public numbers of a model's rows, which survive the addition and removal of other rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class RowNumbers:
    """Row `position` of the index has the number `numbers[position]`, and `numbers` increase.

    New rows are numbered from `next_number`, so the number of a removed row is never reused.
    """

    numbers: np.ndarray
    next_number: int

    @classmethod
    def from_count(cls, row_count: int) -> Self:
        return cls(np.arange(row_count), row_count)

    def append(self, count: int) -> RowNumbers:
        """Return the numbers after `count` rows were added."""
        added = np.arange(self.next_number, self.next_number + count)
        return RowNumbers(np.concatenate([self.numbers, added]), self.next_number + count)

    def delete(self, positions: np.ndarray) -> RowNumbers:
        """Return the numbers after the rows at `positions` were removed."""
        return RowNumbers(np.delete(self.numbers, positions), self.next_number)

    def find_positions(self, numbers: ArrayLike) -> np.ndarray:
        """Return the sorted, distinct positions of the rows that have `numbers`."""
        numbers = np.ravel(numbers)
        if numbers.size and numbers.dtype.kind not in "iu":
            hint = " Convert a mask with numpy.flatnonzero." if numbers.dtype == bool else ""
            raise ValueError(f"Row numbers must be integers, not {numbers.tolist()[0]!r}.{hint}")
        numbers = np.unique(numbers)
        positions = np.searchsorted(self.numbers, numbers).clip(max=len(self.numbers) - 1)
        if len(unknown := numbers[self.numbers[positions] != numbers]):
            if 0 <= unknown[0] < self.next_number:
                raise ValueError(
                    f"Row {unknown[0]} is not in the model: it was removed, or not used in fitting."
                )
            raise ValueError(
                f"There is no row {unknown[0]}: rows are numbered 0 to {self.next_number - 1}."
            )
        return positions
