"""The scans of one subset, by precision level, and the choice among them.

Level 0 is the PCA projection. The quantization schemes follow from level 1, fastest first. A query
that exceeds its candidate budget on one level moves on to the next.
"""

import math
from functools import cached_property

import numpy as np

from vicinal._search.dense.generator import RowSubset
from vicinal._search.dense.pca import PCABasis, ProjectedEmbedding
from vicinal._search.dense.probing import BUILD_OVERHEAD, Plan, Trial, Workload
from vicinal._search.dense.rerank import Reranker
from vicinal._search.dense.scan import QuantizedScan, ScanSearch
from vicinal._search.dense.schemes import create_short_dot_scheme, list_schemes
from vicinal._search.dense.statistics import SampleStatistics
from vicinal._utils.parallel import single_blas_thread

PROJECTED_LEVEL = 0
_MIN_BALANCED_WIDTH = 96
_MAX_ABANDONED_FRACTION = 0.4
_TYPICAL_ABANDONED_FRACTION = 0.02


class PrecisionLevels:
    """Builds each scan on first use."""

    def __init__(self, subset: RowSubset, statistics: SampleStatistics, reranker: Reranker) -> None:
        self._subset, self._statistics, self._reranker = subset, statistics, reranker
        self._schemes = dict(enumerate(list_schemes(statistics.p, statistics.width), 1))
        self._last_level = len(self._schemes)
        self._scans: dict[int, QuantizedScan] = {}
        self.row_order: np.ndarray | None = None  # shared by all indexes of the subset

    def estimate_scan_cost(self, workload: Workload, level: int, row_count: float) -> float:
        """Return the cost per query of scoring `row_count` rows on `level`."""
        return workload.group_overhead * row_count * self._schemes[level].row_cost

    def estimate_build_cost(self, workload: Workload, level: int) -> float:
        """Return the cost per query of building the scan of `level`."""
        if level in self._scans:
            return 0
        row_cost = 12 * self._statistics.width + (400 if self.row_order is None else 120)
        return (BUILD_OVERHEAD + self._subset.size * row_cost) / workload.query_count

    def choose_first_level(self, workload: Workload, min_level: int) -> int:
        """Return the level to try first.

        Uneven data sends some queries to the next level anyway. If building that costs more than
        this level saves, it may as well serve all queries.
        """
        level = max(min_level, 1)
        if level + 1 >= self._last_level:
            return level
        coarse_cost, precise_cost = (
            self.estimate_scan_cost(workload, i, workload.range_size) for i in (level, level + 1)
        )
        overhead = workload.min_rerank_cost / 2  # coarse codes give more candidates
        if not self._statistics.has_concentrated_distances:
            overhead += self.estimate_build_cost(workload, level + 1)
        return level + 1 if (precise_cost - coarse_cost) / 2 < overhead else level

    def try_scans(self, workload: Workload, level: int) -> Trial:
        """Return the trial of the first level, from `level` on, that the next would not beat."""
        while True:
            trial = self._try_scan(workload, level)
            if level == self._last_level:
                return trial
            if trial.abandoned_fraction < _MAX_ABANDONED_FRACTION:
                slowdown = self._schemes[level + 1].row_cost / self._schemes[level].row_cost
                next_cost = trial.generation_cost * slowdown + workload.min_rerank_cost
                if trial.plan.cost < next_cost + self.estimate_build_cost(workload, level + 1):
                    return trial
            level += 1

    def _try_scan(self, workload: Workload, level: int) -> Trial:
        if level not in self._scans:
            self._scans[level] = self._build_scan(level, workload.n_jobs)
            self.row_order = self._scans[level].order
        budget = self._compute_budget(workload, level)
        return workload.run_trial(ScanSearch(self._scans[level], self._reranker, budget), level)

    def _build_scan(self, level: int, n_jobs: int | None) -> QuantizedScan:
        statistics = self._statistics
        has_wide_byte_codes = (
            level == 1 and statistics.p == 2 and statistics.width > _MIN_BALANCED_WIDTH
        )
        if has_wide_byte_codes and (embedding := statistics.balance_embedding()):
            statistics = SampleStatistics(self._subset, self._reranker.metric, embedding)
        scheme = list_schemes(statistics.p, statistics.width)[level - 1]
        return QuantizedScan(self._subset, statistics, scheme, n_jobs, self.row_order)

    def _compute_budget(self, workload: Workload, level: int) -> int:
        """Abandon a query once its excess candidates have cost as much as the next level would."""
        k, size = workload.probes.heap.k, self._subset.size
        if level == self._last_level:
            return size  # cannot be exceeded
        abandoned_count = 1 + _TYPICAL_ABANDONED_FRACTION * workload.query_count
        build_cost = self.estimate_build_cost(workload, level + 1) * workload.query_count
        next_cost = self.estimate_scan_cost(workload, level + 1, workload.range_size)
        excess_count = (next_cost + build_cost / abandoned_count) / workload.candidate_cost
        return int(64 + 3 * k * math.log(math.e + size / k) + excess_count)

    def try_projection(self, workload: Workload) -> Plan | None:
        """Return a scan along the principal axes, if the job is large and that beats level 1."""
        plain_cost = self.estimate_scan_cost(workload, 1, workload.range_size)
        if PROJECTED_LEVEL not in self._scans and not self._build_projection(workload, plain_cost):
            return None
        search = ScanSearch(self._scans[PROJECTED_LEVEL], self._reranker, self._subset.size // 3)
        plan = workload.run_trial(search, PROJECTED_LEVEL).plan
        return plan if plan.cost < plain_cost else None

    @cached_property
    def _pca_basis(self) -> PCABasis:
        return PCABasis(self._subset, self._statistics)

    def _build_projection(self, workload: Workload, plain_cost: float) -> bool:
        """Build the projected scan and return True, unless it is unlikely to repay that."""
        build_cost = PCABasis.estimate_cost(self._subset.size, self._statistics.width)
        if self._statistics.p != 2 or workload.query_count * plain_cost < 4 * build_cost:
            return False
        with single_blas_thread:
            if self._statistics.effective_dimension > self._statistics.width / 6:
                return False
            basis = self._pca_basis
            schemes = [create_short_dot_scheme(width) for width in basis.widths.tolist()]
            # Reranking in stages costs about 5 times the candidates of the final bound.
            candidate_counts = 5 * workload.probes.heap.k * basis.false_positive_counts
            costs = candidate_counts * workload.candidate_cost
            costs += [workload.range_size * scheme.row_cost for scheme in schemes]
            if costs.min() > 0.6 * plain_cost:
                return False
            scheme = schemes[costs.argmin()]
            embedding = ProjectedEmbedding(basis.quantizer, basis.axes[: scheme.width])
        statistics = SampleStatistics(self._subset, self._reranker.metric, embedding)
        self._scans[PROJECTED_LEVEL] = QuantizedScan(
            self._subset, statistics, scheme, workload.n_jobs
        )
        return True
