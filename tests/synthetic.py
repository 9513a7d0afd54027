"""Seeded synthetic tables with a known structure."""

import numpy as np
import polars as pl

PLAIN_KNN = {"metric": "euclidean", "scale": "none", "weights": "uniform"}


def make_houses(row_count, seed=0):
    """Return prices that rise with area and depend on the district, with proportional noise."""
    rng = np.random.default_rng(seed)
    area = rng.lognormal(7.2, 0.35, row_count).round()
    district = rng.choice(["docks", "hill", "park", "centre"], row_count)
    premium = np.select([district == "hill", district == "docks"], [1.5, 0.7], 1.0)
    table = pl.DataFrame(
        {
            "house_id": rng.permutation(row_count) + 10_000 * (seed + 1),
            "area": area,
            "district": district,
            "age": pl.Series(rng.integers(0, 80, row_count)).set(pl.Series(area % 11 == 0), None),
            "noise": rng.normal(size=row_count),
        }
    )
    prices = 150 * area * premium * rng.lognormal(0, 0.08, row_count)
    return table, pl.Series("price", prices.round())


def make_loans(row_count, seed=0, noise_columns=4):
    """Return loans of which about a fifth default, depending on debt, income and job."""
    rng = np.random.default_rng(seed)
    income, debt = rng.normal(50, 10, row_count), rng.normal(20, 8, row_count)
    job = rng.choice(["fixed", "temporary", "none"], row_count, p=[0.7, 0.2, 0.1])
    risk = (debt - 0.6 * income) / 3 + 2 * (job == "none") + rng.logistic(size=row_count)
    noise = {f"noise_{j}": rng.normal(size=row_count) for j in range(noise_columns)}
    table = pl.DataFrame({"income": income, "debt": debt, "job": job} | noise)
    return table, pl.Series("status", np.where(risk > 0, "bad", "good"))


def make_sales(row_count, seed=0):
    """Return `make_houses` with a column for every other role."""
    table, prices = make_houses(row_count, seed)
    rng = np.random.default_rng(seed)
    words = ["sunny", "quiet", "garden", "near", "shops", "view", "roof"]
    table = table.with_columns(
        lat=rng.uniform(50, 51, row_count),
        lon=rng.uniform(4, 5, row_count),
        sold=np.datetime64("2020-01-01") + rng.integers(900, size=row_count),
        remarks=pl.Series([" ".join(rng.choice(words, 4)) for _ in range(row_count)]),
        size=rng.choice(["S", "M", "L"], row_count),
        owner=pl.lit("a secret"),
    )
    return table, prices
