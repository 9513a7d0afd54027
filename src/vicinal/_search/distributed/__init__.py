"""Exact search over the partitions of a Dask array.

Each partition is indexed where it lives, and the results are merged by (distance, row), which is
the order of one machine. Narrow rows are first regrouped by location (`shuffle`), so that a query
visits only the partitions near it (`routing`). Everything is a task and nothing is scattered, so
Dask can rebuild whatever a lost worker held.
"""

from vicinal._search.distributed.index import PartitionedIndex

__all__ = ["PartitionedIndex"]
