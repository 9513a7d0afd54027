"""Fit plus query, warm and on all cores, against the fastest exact peer in the same run.

    python benchmarks/search.py [--tables DIR] [--fashion DIR] [--embeddings FILE] [WORD ...]

Each word selects the cases of a group (narrow, wide, awkward, tables, small, embeddings, metric,
other) or those whose name contains it; "all" takes several minutes. The default is "tables small"
with --tables, and otherwise "narrow". `peers/sentence_embeddings.py` writes the embeddings file.
"""

import argparse
import gzip
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl
from peer_interpreter import call_peer
from scipy import sparse
from search_timing import Case, create_estimator_fitter, time_best, time_once

import vicinal

TABLE_GROUPS = {  # "tables" have 8,000 to 50,000 rows, and "small" ones 1,000 to 5,000
    "letter": "wide tables",
    "california_housing": "wide tables",
    "bike_hourly": "wide tables",
    "diamonds": "narrow tables",
    "adult": "narrow tables",
    "power_plant": "tables",
    "lending_club": "tables",
    "satellite": "wide",
    "spambase": "wide small",
    **dict.fromkeys(["german_credit", "concrete", "ames", "wage", "abalone"], "small"),
    **dict.fromkeys(["hypothyroid", "credit_scoring", "bank_marketing"], "small"),
}


def make_noise(rng, n_rows, n_features):
    return rng.normal(size=(n_rows, n_features))


def make_clusters(rng, n_rows, n_features):
    """Return 50 clusters in at most 24 latent dimensions, with a little noise in all."""
    rank = min(n_features, 24)
    centers = 2 * make_noise(rng, 50, rank)
    latent = centers[rng.integers(50, size=n_rows)] + make_noise(rng, n_rows, rank)
    data = latent @ make_noise(rng, rank, n_features) / rank**0.5
    return data + 0.1 * make_noise(rng, n_rows, n_features)


def make_embeddings(rng, n_rows, n_features, is_rotated):
    """Return unit rows whose variance along principal axis j decays as j ** -0.6."""
    data = rng.standard_normal((n_rows, n_features), np.float32)
    data /= np.arange(1, n_features + 1, dtype=np.float32) ** 0.3
    if is_rotated:
        data = data @ np.linalg.qr(make_noise(rng, n_features, n_features))[0].astype(np.float32)
    return data / np.linalg.norm(data, axis=1, keepdims=True)


def make_sentinel_case(rng):
    data = make_clusters(rng, 105_000, 32)
    data[rng.random(data.shape) < 1e-4] = -9999
    return Case(data, 5_000)


def make_far_query_case(rng):
    data = make_clusters(rng, 105_000, 32)
    data[-5_000:] = data[-5_000:] * 3 + 20
    return Case(data, 5_000)


def make_word_count_case(rng, metric):
    columns = (20_000 ** rng.random((22_000, 60))).astype(int) - 1
    data = sparse.csr_matrix((rng.random(columns.size), columns.ravel(), np.arange(22_001) * 60))
    data.sum_duplicates()
    return Case(data, 2_000, metric=metric)


def load_table_case(rng, path):
    """Use the numeric columns, standardized, with a quarter of the rows as queries."""
    frame = pl.read_csv(path, infer_schema_length=None)
    data = frame.select(pl.selectors.numeric()).drop_nulls().to_numpy(order="c").astype(float)
    data = data[:, data.std(axis=0) > 0]
    return Case(rng.permutation((data - data.mean(axis=0)) / data.std(axis=0)), len(data) // 4)


def load_fashion_case(directory):
    paths = (directory / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    pixels = b"".join(gzip.decompress(path.read_bytes())[16:] for path in paths)
    return Case(np.frombuffer(pixels, np.uint8).reshape(-1, 784)[:64_000].astype(np.float32), 4_000)


def load_embedding_case(path, metric):
    data = np.load(path)
    return Case(data, len(data) // 5, metric=metric)


def iter_cases(options, rng):
    """Yield each case's groups, its name, and the function that creates it."""
    noise, clusters = partial(make_noise, rng), partial(make_clusters, rng)
    embeddings = partial(make_embeddings, rng)
    synthetic_cases = {
        "narrow": {
            "uniform 2": lambda: Case(rng.random((700_000, 2)), 100_000),
            "normal 3": lambda: Case(noise(1_200_000, 3), 200_000),
            "clusters 5": lambda: Case(clusters(350_000, 5), 50_000),
            "normal 7": lambda: Case(noise(220_000, 7), 20_000),
        },
        "wide": {
            "clusters 8": lambda: Case(clusters(220_000, 8), 20_000),
            "normal 16": lambda: Case(noise(110_000, 16), 10_000),
            "clusters 32": lambda: Case(clusters(110_000, 32), 10_000),
            "normal 64": lambda: Case(noise(105_000, 64), 5_000),
            "clusters 384": lambda: Case(clusters(104_000, 384).astype(np.float32), 4_000),
            "normal 1,000": lambda: Case(noise(32_000, 1000).astype(np.float32), 2_000),
        },
        "embeddings": {
            "decaying 384": lambda: Case(embeddings(64_000, 384, is_rotated=True), 4_000),
            "decaying 768": lambda: Case(embeddings(42_000, 768, is_rotated=True), 2_000),
            "decaying 384, by column": lambda: Case(embeddings(64_000, 384, False), 4_000),
        },
        "awkward": {
            "k = 500": lambda: Case(clusters(103_000, 32), 3_000, k=500),
            "k = 200, 3 columns": lambda: Case(noise(210_000, 3), 10_000, k=200),
            "sorted rows": lambda: Case(
                noise(105_000, 32).cumsum(0) / 50 + noise(105_000, 32), 5_000
            ),
            "log-normal": lambda: Case(np.exp(1.5 * noise(105_000, 32)), 5_000),
            "Cauchy": lambda: Case(rng.standard_cauchy((105_000, 32)), 5_000),
            "sentinels": partial(make_sentinel_case, rng),
            "far queries": partial(make_far_query_case, rng),
            "duplicates": lambda: Case(noise(300, 12)[rng.integers(300, size=110_000)], 10_000),
            "radius, 3 columns": lambda: Case(rng.random((220_000, 3)), 20_000, radius=0.04),
            "radius, 32 columns": lambda: Case(noise(105_000, 32), 5_000, radius=4.8),
        },
        "metric": {
            **{
                metric: lambda metric=metric: Case(clusters(52_000, 32), 2_000, metric=metric)
                for metric in ("manhattan", "chebyshev", "cosine", "correlation")
            },
            "minkowski 0.5": lambda: Case(clusters(20_500, 16), 500, metric="minkowski", p=0.5),
            "minkowski 3": lambda: Case(clusters(20_500, 16), 500, metric="minkowski", p=3),
            "seuclidean": lambda: Case(
                clusters(21_000, 16), 1_000, metric="seuclidean", params={"V": 1 + rng.random(16)}
            ),
            "mahalanobis": lambda: Case(
                clusters(21_000, 16), 1_000, metric="mahalanobis", params={"VI": np.eye(16) + 0.2}
            ),
            "hamming": lambda: Case(
                rng.integers(4, size=(52_000, 32)) * 1.0, 2_000, metric="hamming"
            ),
            "haversine": lambda: Case(rng.random((110_000, 2)), 10_000, metric="haversine"),
        },
        "other": {
            **{
                f"sparse {metric}": partial(make_word_count_case, rng, metric)
                for metric in ("euclidean", "cosine", "manhattan")
            },
            "canberra": lambda: Case(noise(11_000, 40), 1_000, metric="canberra"),
            "nan_euclidean": lambda: Case(noise(11_000, 40), 1_000, metric="nan_euclidean"),
            "150 rows": lambda: Case(noise(150, 4), 40, k=5),
        },
    }
    for group, cases in synthetic_cases.items():
        for name, make_case in cases.items():
            yield [group], name, make_case
    if options.fashion:
        yield ["wide"], "Fashion-MNIST", partial(load_fashion_case, options.fashion)
    for metric in ("euclidean", "cosine") if options.embeddings else ():
        make_case = partial(load_embedding_case, options.embeddings, metric)
        yield ["embeddings"], f"all-MiniLM-L6-v2, {metric}", make_case
    for name, groups in TABLE_GROUPS.items() if options.tables else ():
        yield groups.split(), name, partial(load_table_case, rng, options.tables / f"{name}.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--tables", type=Path, help="directory of letter.csv and the other tables")
    parser.add_argument("--fashion", type=Path, help="directory of Fashion-MNIST's .gz files")
    parser.add_argument("--embeddings", type=Path, help=".npy file of sentence embeddings")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    words = options.words or (["tables", "small"] if options.tables else ["narrow"])
    warnings.simplefilter("ignore")
    print("The peers' BLAS kernels:", call_peer("peers.search:get_blas_architectures"))
    print("\n| groups | case | rows × columns, queries | Vicinal, ms | fastest peer | ms | ratio |")
    print("|---|---|---|--:|---|--:|--:|")
    ratios = defaultdict(list)
    for groups, name, make_case in iter_cases(options, np.random.default_rng(options.seed)):
        if not any(word in ("all", *groups) or word in name for word in words):
            continue
        case = make_case()
        fit = create_estimator_fitter(vicinal.NearestNeighbors, case)
        time_once(fit, case.data, case.query_count)  # compiles
        own_time = time_best(fit, case.data, case.query_count)
        peer_name, peer_time = call_peer("peers.search:time_fastest_peer", case)
        for group in groups:
            ratios[group].append(peer_time / own_time)
        n_rows, n_features = case.data.shape
        print(
            f"| {', '.join(groups)} | {name} "
            f"| {n_rows - case.query_count:,} × {n_features}, {case.query_count:,} "
            f"| {own_time * 1e3:.4g} | {peer_name} | {peer_time * 1e3:.4g} "
            f"| {peer_time / own_time:.1f}× |",
            flush=True,
        )
    print("\n| group | cases | geometric mean | lowest |\n|---|--:|--:|--:|")
    for group, values in ratios.items():
        print(f"| {group} | {len(values)} | {geometric_mean(values):.1f}× | {min(values):.1f}× |")


if __name__ == "__main__":
    main()
