"""The recommender against Surprise and implicit, and at scale.

    python benchmarks/ratings.py ratings.csv [--cases ratings lists updates] [--tune]
    python benchmarks/ratings.py --generate 20000000

The first three columns of the file are the user, the item and the rating. With --tune, implicit
gets 24 settings per model family and is scored by the best of them on the test rows, which favors
it. Vicinal runs with its defaults. Compilation is not timed.
"""

import argparse
import copy
import resource
import sys
import warnings
from functools import partial

import numpy as np
import polars as pl
from measurement import measure_best_time, print_header, print_row, time_call
from peer_interpreter import call_peer
from scipy.sparse import csr_array

import vicinal

LIST_LENGTH = 10
CASES = ["ratings", "lists", "updates"]


def compare_rating_predictions(train, test):
    predicted, timing = min(
        (time_call(lambda: vicinal.Recommender().fit(train).predict(test)) for _ in range(2)),
        key=lambda run: run[1].wall,
    )
    columns = [column.to_numpy() for column in (*train, test["user"], test["item"])]
    results = {
        "Vicinal": (predicted, *timing),
        "Surprise item KNNBaseline, pearson_baseline": call_peer(
            "peers.ratings:predict_with_surprise", *columns
        ),
    }
    print_header("predicted ratings", "RMSE", "MAE", "fit and predict, s", "CPU s", "time ÷ ours")
    for name, (predicted, wall, cpu) in results.items():
        errors = test["rating"].to_numpy() - predicted
        scores = f"{np.sqrt(np.mean(errors**2)):.4f}", f"{np.abs(errors).mean():.4f}"
        print_row(name, *scores, f"{wall:.2f}", f"{cpu:.2f}", f"{wall / timing.wall:.1f}")


def compute_ndcg(lists, relevant):
    discounts = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
    relevant_counts = np.diff(relevant.indptr)
    users = np.flatnonzero(relevant_counts)
    gains = relevant[users[:, None], lists[users]].toarray() @ discounts
    ideal_gains = np.cumsum(discounts)[np.minimum(relevant_counts[users], LIST_LENGTH) - 1]
    return np.mean(gains / ideal_gains)


def compare_lists(train, test, shape, tune):
    def build_indicator(frame):
        return csr_array((np.ones(len(frame)), (frame["user"], frame["item"])), shape)

    high_rating = train["rating"].quantile(0.6)
    ground_truths = [test, test.filter(pl.col("rating") >= high_rating)]
    ground_truths = list(map(build_indicator, ground_truths))

    def score_lists(lists):
        return np.array([compute_ndcg(np.asarray(lists), truth) for truth in ground_truths])

    def score_vicinal(**parameters):
        model = vicinal.Recommender(**parameters).fit(train)
        lists = [model.recommend(user, LIST_LENGTH)["item"] for user in range(shape[0])]
        return score_lists(lists)

    def score_implicit(family, min_ratings):
        arguments = family, *(c.to_numpy() for c in train), shape, min_ratings, LIST_LENGTH
        all_lists = call_peer("peers.ratings:recommend_with_implicit", *arguments)
        return np.max([score_lists(lists) for lists in all_lists], axis=0)

    results = {"Vicinal": score_vicinal(), "Vicinal, rating=None": score_vicinal(rating=None)}
    results["implicit ALS, defaults"] = score_implicit("default ALS", [-np.inf])
    for family in ("item k-NN", "ALS") if tune else ():
        min_ratings = [-np.inf, train["rating"].quantile(0.25)]
        results[f"implicit {family}, best of 24"] = score_implicit(family, min_ratings)
    is_rated = build_indicator(train).toarray() > 0
    popularity = np.where(is_rated, -1, is_rated.sum(axis=0))
    results["most popular"] = score_lists(np.argsort(-popularity, axis=1)[:, :LIST_LENGTH])
    print_header(
        f"nDCG at {LIST_LENGTH}",
        *("any held-out item", "÷ ours"),
        *(f"held-out items rated {high_rating:g} or more", "÷ ours"),
    )
    for name, scores in results.items():
        pairs = zip(scores, scores / results["Vicinal"], strict=True)
        print_row(name, *(f"{score:.4f} | {ratio:.2f}" for score, ratio in pairs))


def measure_updates(seed):
    ratings = generate_ratings(400_100, seed)
    old, new = ratings[:400_000], ratings[400_000:]
    model = vicinal.Recommender().fit(old)
    model.predict(new)
    user = new["user"][0]
    print_header("100 ratings added to 400,000", "update, ms", "refit, ms", "update ÷ refit")
    for name, query in {
        "and one list": lambda model: model.recommend(user),
        "and one predicted rating": lambda model: model.predict(new[:1]),
    }.items():
        update = measure_best_time(lambda q=query: q(copy.copy(model).add_rows(new))).wall
        refit = measure_best_time(lambda q=query: q(vicinal.Recommender().fit(ratings))).wall
        print_row(name, f"{update * 1e3:.0f}", f"{refit * 1e3:.0f}", f"{update / refit:.3f}")


def generate_ratings(count, seed):
    """Return distinct ratings by count/100 users of count/400 items. Each user likes 4 genres."""
    rng = np.random.default_rng(seed)
    user_count, item_count, genre_count = count // 100, count // 400, 50
    activity = rng.lognormal(0, 1, user_count)
    popularity = 1 / (np.arange(item_count // genre_count) + 0.5)  # Zipf's law within each genre
    liked_genres = rng.integers(genre_count, size=(user_count, 4))
    pairs = pl.Series(dtype=pl.Int64)
    while len(pairs) < count:
        size = count // 10
        users = rng.choice(user_count, size, p=activity / activity.sum())
        genres = liked_genres[users, rng.integers(4, size=size)]
        genres = np.where(rng.random(size) < 0.4, rng.integers(genre_count, size=size), genres)
        ranks = rng.choice(len(popularity), size, p=popularity / popularity.sum())
        pairs = pairs.append(pl.Series(users * item_count + ranks * genre_count + genres))
        pairs = pairs.sort().unique(maintain_order=True)
    users, items = np.divmod(rng.permutation(pairs.to_numpy())[:count], item_count)
    ratings = rng.normal(3.2, 0.7, count)
    ratings += rng.normal(0, 0.4, user_count)[users]
    ratings += rng.normal(0, 0.4, item_count)[items]
    is_liked = liked_genres.astype(np.int8)[users] == items[:, None] % genre_count
    ratings += 0.6 * is_liked.any(axis=1)
    items = rng.permutation(item_count)[items]
    return pl.DataFrame({"user": users, "item": items, "rating": ratings.round().clip(1, 5)})


def format_peak_gigabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{peak / (1e9 if sys.platform == 'darwin' else 1e9 / 1024):.2f}"


def measure_scale(count, seed):
    ratings = generate_ratings(count, seed)
    memory_heading = f"peak GB so far ({format_peak_gigabytes()} to generate)"
    model, (wall, cpu) = time_call(lambda: vicinal.Recommender().fit(ratings))
    size = f"{count:,} ratings, {len(model.users_):,} users, {len(model.items_):,} items"
    print_header(size, "wall clock", "CPU", memory_heading)
    print_row("fit", f"{wall:.1f} s", f"{cpu:.1f} s", format_peak_gigabytes())
    users, items = (
        ids.sample(1000, with_replacement=True, seed=seed) for ids in (model.users_, model.items_)
    )
    for name, query, arguments in [
        ("one list for a user", model.recommend, users),
        (
            "one list from four liked items",
            lambda liked: model.recommend(liked=liked),
            items.reshape((-1, 4)).to_list(),
        ),
        ("one list of similar items", model.similar, items),
    ]:
        wall, cpu = np.median([time_call(partial(query, a))[1] for a in arguments], axis=0)
        print_row(name, f"{wall * 1e3:.2f} ms", f"{cpu * 1e3:.2f} ms", "")
    for name, pair_count in {"the first predicted rating": 1, "10,000 more": 10_000}.items():
        _, (wall, cpu) = time_call(partial(model.predict, ratings.sample(pair_count, seed=seed)))
        print_row(name, f"{wall:.1f} s", f"{cpu:.1f} s", format_peak_gigabytes())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ratings", nargs="?", help="a table of users, items and ratings")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--tune", action="store_true", help="search implicit's hyperparameters")
    parser.add_argument("--generate", type=int, metavar="N", help="time N generated ratings")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not (options.ratings or options.generate):
        parser.error("give a ratings file or --generate")
    warnings.simplefilter("ignore")
    warm_up = {"user": [1, 1], "item": [1, 2], "rating": [4, 5]}
    vicinal.Recommender().fit(warm_up).predict(warm_up)

    if options.generate:
        measure_scale(options.generate, options.seed)
    if not options.ratings:
        return
    users, items, ratings, *_ = vicinal.read_table(options.ratings)
    users, items = (ids.rank("dense").cast(pl.Int64) - 1 for ids in (users, items))
    table = pl.DataFrame({"user": users, "item": items, "rating": ratings})
    is_test = np.random.default_rng(options.seed).random(len(table)) < 0.2
    train, test = table.filter(~is_test), table.filter(is_test)
    if "ratings" in options.cases:
        compare_rating_predictions(train, test)
    if "lists" in options.cases:
        compare_lists(train, test, (users.max() + 1, items.max() + 1), options.tune)
    if "updates" in options.cases:
        measure_updates(options.seed)


if __name__ == "__main__":
    main()
