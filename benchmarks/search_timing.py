"""A search benchmark's case, and how it is timed. The peer interpreter imports this file too."""

import time
from dataclasses import dataclass, field


@dataclass
class Case:
    data: object  # the last `query_count` rows are the queries
    query_count: int
    k: int = 10
    metric: str = "euclidean"
    p: float = 2
    params: dict = field(default_factory=dict)
    radius: float | None = None


def create_estimator_fitter(estimator_class, case, **options):
    """Return `fit(rows)`, which returns the function that answers queries."""

    def fit_estimator(rows):
        model = estimator_class(
            n_neighbors=case.k,
            metric=case.metric,
            p=case.p,
            metric_params=case.params or None,
            n_jobs=-1,
            **options,
        ).fit(rows)
        if case.radius is None:
            return model.kneighbors
        return lambda queries: model.radius_neighbors(queries, case.radius)

    return fit_estimator


def time_once(fit, data, query_count, query_fraction=1.0):
    """Return the time to fit, plus the time for a fraction of the queries scaled up to all."""
    rows, queries = data[:-query_count], data[-query_count:][: int(query_count * query_fraction)]
    start = time.perf_counter()
    answer_queries = fit(rows)
    fitted = time.perf_counter()
    answer_queries(queries)
    return fitted - start + (time.perf_counter() - fitted) / query_fraction


def time_best(fit, data, query_count):
    time.sleep(0.2)  # the previous library's threads may still be spinning
    times = [time_once(fit, data, query_count)]
    while (sum(times) < 0.4 and len(times) < 100) or (len(times) < 2 and times[0] < 2):
        times.append(time_once(fit, data, query_count))
    return min(times)
