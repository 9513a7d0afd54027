"""Measures a candidate generator by the work that it counts on a few probe queries.

The unit of every cost in this package is one vector instruction of a scan, about 0.25 ns.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vicinal._search.dense.generator import CandidateGenerator, QueryBatch
from vicinal._search.simd.tile import GROUP_SIZE
from vicinal._search.top_k import TopKHeap

PROBE_COUNT = 3 * GROUP_SIZE
BUILD_OVERHEAD = 1_200_000  # of building an index, however small


class Plan(NamedTuple):
    generator: CandidateGenerator
    cost: float  # per query
    precision_level: int | None = None  # of a scan; no other generator abandons a query


class Trial(NamedTuple):
    """How a plan did on the average probe query."""

    plan: Plan
    generation_cost: float  # the part of `plan.cost` that is not reranking
    visited_rows: float
    abandoned_fraction: float


@dataclass(frozen=True)
class Workload:
    """The queries to plan for."""

    probes: QueryBatch
    batch_size: int
    query_count: int  # over which the cost of building is spread
    range_size: float  # the mean number of positions that a query needs
    candidate_cost: float
    n_jobs: int | None

    @property
    def group_overhead(self) -> float:
        """The factor by which a scan is slower for less than a whole group of queries."""
        return GROUP_SIZE / min(self.batch_size, GROUP_SIZE) if self.batch_size > 1 else 2

    @property
    def min_rerank_cost(self) -> float:
        """The cost per query of reranking the candidates of precise codes."""
        heap = self.probes.heap  # with distance bounds, most queries find far fewer than k rows
        result_count = heap.k if heap.distance_bounds[0] == np.inf else 1 + heap.k / 6
        return 1.5 * result_count * self.candidate_cost

    def run_trial(self, generator: CandidateGenerator, precision_level: int | None = None) -> Trial:
        heap = TopKHeap.allocate(self.probes.heap.k, self.probes.heap.distance_bounds.copy())
        work = generator.search_batch(self.probes._replace(heap=heap))
        generation_cost = work.instructions / PROBE_COUNT
        if precision_level is not None:
            generation_cost *= self.group_overhead
        cost = generation_cost + work.candidate_count / PROBE_COUNT * self.candidate_cost
        return Trial(
            Plan(generator, cost, precision_level),
            generation_cost,
            work.visited_rows / PROBE_COUNT,
            np.count_nonzero(heap.counts < 0) / PROBE_COUNT,
        )
