import random
import string
from datetime import date, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vicinal._preprocessing.near_duplicates import find_duplicate_pairs
from vicinal._preprocessing.typos import compute_deletion_keys, count_edits

ROLES = {"id": "id", "name": "text"}


def make_customers(row_count=500):
    rng = random.Random(0)
    first_names, last_names = (
        ["".join(rng.choices(string.ascii_lowercase, k=6)).title() for _ in range(count)]
        for count in (30, 400)
    )
    return pl.DataFrame(
        {
            "id": index,
            "name": f"{rng.choice(first_names)} {rng.choice(last_names)}",
            "city": rng.choice(["Berlin", "Madrid", "Zürich"]),
            "account": rng.randrange(10**7, 10**8),
            "balance": rng.randrange(10**5) / 100,
            "opened": date(2020, 1, 1) + timedelta(rng.randrange(1000)),
        }
        for index in range(row_count)
    )


def append_copy(table, **changes):
    """Append row 7 with `changes`, which are values or functions of the old value."""
    row = table.row(7, named=True)
    row |= {name: new(row[name]) if callable(new) else new for name, new in changes.items()}
    return table.vstack(pl.DataFrame([row], table.schema))


def swap_characters(value):
    text = str(value)
    index = next(i for i in range(1, len(text)) if text[i] != text[i + 1])
    return type(value)(text[:index] + text[index + 1] + text[index] + text[index + 2 :])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"id": 9999},
        {"name": str.upper, "city": " {} ".format},
        {"id": 9999, "name": swap_characters},
        {"id": 9999, "name": lambda name: name[1:-1]},
        {"id": 9999, "name": lambda name: "x" + name, "account": swap_characters},
        {"city": swap_characters, "balance": None},
        {"id": 9999, "balance": 123456.0},
    ],
)
def test_planted_duplicate_is_the_only_pair(changes):
    pairs = find_duplicate_pairs(append_copy(make_customers(), **changes), ROLES)
    assert pairs.drop("distance").rows() == [(7, 500, list(changes))]
    assert (pairs["distance"].item() > 0) == bool(changes)


@pytest.mark.parametrize("column", ["name", "account"])
@pytest.mark.parametrize("other_columns", [[], ["city"]])
def test_typo_is_found_in_the_only_identifying_column(column, other_columns):
    table = make_customers().unique("name", maintain_order=True).select(column, *other_columns)
    pairs = find_duplicate_pairs(append_copy(table, **{column: swap_characters}), {column: "id"})
    assert pairs.drop("distance").rows() == [(7, len(table), [column])]


def test_rows_that_agree_by_chance_are_not_near_duplicates():
    rng = random.Random(0)
    answers = {f"q{index}": rng.choices(range(5), k=1000) for index in range(4)}
    table = pl.DataFrame(answers).sort(pl.all()).with_row_index("id")
    table = table.with_columns(name=pl.format("Customer {}", "id"))
    assert find_duplicate_pairs(table, ROLES).is_empty()


def test_genotypes_are_not_variants_of_one_value():
    table = pl.DataFrame({"genotype": ["AA", "Aa", "aa"] * 20})
    assert find_duplicate_pairs(table, {})["distance"].to_list() == [0] * 57


def test_large_groups_give_one_pair_for_each_copy():
    table = make_customers(300)
    copies = table[[0] * 5000]
    renumbered = table[[1] * 50].with_columns(id=pl.int_range(1000, 1050))
    pairs = find_duplicate_pairs(pl.concat([table, copies, renumbered]), ROLES)
    assert pairs["other_row"].head(5000).to_list() == list(range(300, 5300))
    assert pairs["other_row"].is_unique().all()
    assert len(pairs) == 5050


@pytest.mark.parametrize(
    ("columns", "pair_count"),
    [
        ({"a": []}, 0),
        ({"a": [1]}, 0),
        ({"id": [1, 2, 2]}, 1),
        ({"a": [None, None]}, 1),
        ({"a": [[1.0, 2.0], [1.0, 2.0], [2.0, 1.0]], "b": [True, True, True]}, 1),
    ],
)
def test_degenerate_tables(columns, pair_count):
    pairs = find_duplicate_pairs(pl.DataFrame(columns), ROLES)
    assert (pairs.width, len(pairs)) == (4, pair_count)


def compute_edit_distance(first, second):
    """The optimal string alignment distance, by its recurrence."""
    table = {(i, j): max(i, j) for i in range(len(first) + 1) for j in range(len(second) + 1)}
    for i, j in list(table):
        if i and j:
            substitution = table[i - 1, j - 1] + (first[i - 1] != second[j - 1])
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, substitution)
            if i > 1 and j > 1 and first[i - 2 : i] == second[j - 2 : j][::-1]:
                table[i, j] = min(table[i, j], table[i - 2, j - 2] + 1)
    return table[len(first), len(second)]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text("abé", max_size=4), st.text("abé", max_size=4))
def test_count_edits_and_deletion_keys_agree_with_the_reference(first, second):
    distance = compute_edit_distance(first, second)
    assert count_edits(first, second, 2) == min(distance, 3)
    if distance == 1:
        assert compute_deletion_keys(pl.Series([first, second]))["key"].is_duplicated().any()
