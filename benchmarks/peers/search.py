"""The exact search libraries, timed in the peer interpreter."""

import platform
import warnings
from functools import partial

import faiss
import numpy as np
import sklearn.neighbors
from pykdtree.kdtree import KDTree
from scipy import sparse
from scipy.spatial import cKDTree
from search_timing import create_estimator_fitter, time_best, time_once
from threadpoolctl import threadpool_info

HAS_INTELEX = platform.machine() in ("x86_64", "AMD64")
if HAS_INTELEX:
    import sklearnex.neighbors

POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
FAISS_METRICS = {None: faiss.METRIC_INNER_PRODUCT, 1: faiss.METRIC_L1, 2: faiss.METRIC_L2}
MAX_TREE_WIDTH = 32


def fit_faiss(case, p, rows):
    """`p` is None for cosine distance."""
    metric = faiss.METRIC_Linf if p == np.inf else FAISS_METRICS.get(p, faiss.METRIC_Lp)
    index = faiss.IndexFlat(rows.shape[1], metric)
    index.metric_arg = case.p

    def prepare_rows(matrix):
        if p is None:
            matrix = matrix.copy()
            faiss.normalize_L2(matrix)
        return matrix

    index.add(prepare_rows(rows))
    if case.radius is None:
        return lambda queries: index.search(prepare_rows(queries), case.k)
    return lambda queries: index.range_search(queries, case.radius**2)


def fit_scipy(case, p, rows):
    tree = cKDTree(rows, balanced_tree=False, compact_nodes=False)
    if case.radius is None:
        return partial(tree.query, k=case.k, p=p, workers=-1)
    return partial(tree.query_ball_point, r=case.radius, p=p, workers=-1, return_sorted=False)


def fit_pykdtree(case, rows):
    return partial(KDTree(rows).query, k=case.k)


def list_peers(case):
    """Map each peer setting that supports `case` to its fit function and the data that suit it."""
    data, peers = case.data, {}
    is_narrow = not sparse.issparse(data) and data.shape[1] <= MAX_TREE_WIDTH
    p = case.p if case.metric == "minkowski" else POWERS.get(case.metric)
    algorithms = ["brute"]
    if is_narrow and case.p >= 1 and case.metric not in ("cosine", "correlation"):
        algorithms.append("kd_tree" if p else "ball_tree")
    for algorithm in algorithms:
        fit = create_estimator_fitter(sklearn.neighbors.NearestNeighbors, case, algorithm=algorithm)
        peers[f"scikit-learn {algorithm}"] = fit, data
    if sparse.issparse(data) or not (p or case.metric == "cosine"):
        return peers
    float32_data = data.astype(np.float32)
    peers["FAISS"] = partial(fit_faiss, case, p), float32_data
    if HAS_INTELEX and case.radius is None and case.p >= 1:
        estimator_class = sklearnex.neighbors.NearestNeighbors
        for algorithm in ["brute", "kd_tree"] if is_narrow and p == 2 else ["brute"]:
            fit = create_estimator_fitter(estimator_class, case, algorithm=algorithm)
            peers[f"intelex {algorithm}"] = fit, float32_data
    if is_narrow and p and p >= 1:
        peers["SciPy"] = partial(fit_scipy, case, p), data
    if is_narrow and p == 2 and case.radius is None:
        peers["pykdtree"] = partial(fit_pykdtree, case), float32_data
    return peers


def time_fastest_peer(case):
    """Return the fastest peer's name and time. A trial on a few queries rules out the slow ones."""
    warnings.simplefilter("ignore")
    peers, fraction = list_peers(case), min(1, max(0.02, 256 / case.query_count))
    trials = {name: time_once(*peer, case.query_count, fraction) for name, peer in peers.items()}
    times = {}
    for name in sorted(trials, key=trials.get):
        if not times or trials[name] < 3 * min(times.values()) + 0.2:
            times[name] = time_best(*peers[name], case.query_count)
    return min(times.items(), key=lambda item: item[1])


def get_blas_architectures():
    return {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
