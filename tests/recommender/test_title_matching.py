import polars as pl
import pytest

from vicinal import Recommender
from vicinal.exceptions import VicinalWarning

pytestmark = pytest.mark.filterwarnings("error")

TITLES = [
    "Terminator, The (1984)",
    "Terminator 2: Judgment Day (1991)",
    "Heat (1995)",
    "Heat, The (2013)",
    "Sabrina (1954)",
    "Sabrina (1995)",
    "Léon (a.k.a. The Professional) (1994)",
    "Godfather: Part II, The (1974)",
    "Spider-Man (2002)",
    "Blade Runner (1982)",
    "Blade Runner 2049 (2017)",
    "Wallace & Gromit",
    "3 (2010)",
    "七人の侍 (1954)",
    "Toy Story 3 (2010)",
    "Ocean's Eleven (2001)",
    "(500) Days of Summer (2009)",
    "Nobody Saw It (2020)",
]


@pytest.fixture(scope="module")
def model():
    ratings = {"user": [1] * 17, "film_id": range(17), "rating": [5] * 17}
    return (
        Recommender()
        .fit(ratings)
        .set_titles({"id": range(18), "name": TITLES, "genre": TITLES[::-1]})
    )


@pytest.mark.parametrize(
    ("typed", "item"),
    [
        ("The Terminator", 0),
        (" terminator ", 0),
        ("TERMINATOR, THE", 0),
        ("the terminator (1984)", 0),
        ("heat", 2),
        ("the heat", 3),
        ("Sabrina 1995", 5),
        ("leon", 6),
        ("the professional", 6),
        ("godfather 2", 7),
        ("spiderman", 8),
        ("blade runner", 9),
        ("blade runner 2049", 10),
        ("wallace and gromit", 11),
        ("七人の侍", 13),
        ("oceans 11", 15),
        ("500 days of summer", 16),
        ("14", 14),
        (3, 3),
    ],
)
def test_titles_match_despite_case_punctuation_and_articles(model, typed, item):
    assert model.find(typed) == item


@pytest.mark.parametrize(
    ("typed", "item"), [("terminator II", 1), ("judgment day", 1), ("Termnator", 0), ("3", 12)]
)
def test_an_inexact_match_warns(model, typed, item):
    with pytest.warns(VicinalWarning, match="Matched|as a title"):
        assert model.find(typed) == item


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("sabrina", r"1954\)' \(ID 4\) or 'Sabrina \(1995\)' \(ID 5\)"),
        ("blade", "could be"),
        ("Toy Story 5", "Did you mean 'Toy Story 3"),
        ("Heat (1972)", "No item has the title"),
        ("?!", "No item has the title"),
        ("x(" * 100_000, "No item has the title"),
        ("2049", "No rated item has the ID"),
    ],
    ids=lambda text: text[:12],
)
def test_no_unique_match_raises(model, typed, message):
    with pytest.raises(ValueError, match=message):
        model.find(typed)


def test_an_unrated_title_does_not_match_another(model):
    with pytest.warns(VicinalWarning) as record:
        model.recommend(liked="nobody saw it")
    assert "No user has rated" in str(record[0].message)


def test_lists_show_titles_or_else_ids():
    model = Recommender().fit({"user": [1, 1], "item": [1, 2], "rating": [5, 5]})
    with pytest.warns(VicinalWarning, match="1 item"):
        model.set_titles({"item": ["1"], "name": ["One"]})
    result = model.recommend(liked="one").drop("score")
    assert result.to_dicts() == [
        {"item": 2, "title": "2", "because": [1], "because_titles": ["One"]}
    ]
    with pytest.raises(ValueError, match="None of the rated items"):
        model.set_titles({"item": [8], "title": ["Eight"]})


def test_ids_used_as_titles_allow_no_typos():
    ratings = pl.DataFrame({"item": [TITLES[0], "sku-abcdefgh"]}).with_columns(user=1, rating=5)
    model = Recommender().fit(ratings)
    assert model.find("the terminator") == TITLES[0]
    with pytest.raises(ValueError, match="Did you mean"):
        model.find("sku-abcdefgx")


def test_ids_are_result_by_what_they_hold_and_a_number_is_no_spelt_title():
    titles = {"id": [1, 2, 3], "film_ref": [7, 1, 9], "title": ["One, The", "Heat", "X-Men (2000)"]}
    model = Recommender(rating=None).fit({"user": [1, 1, 1], "item": [1, 7, 9]}).set_titles(titles)
    assert [model.find(typed) for typed in ("1", "the one", "xmen")] == [1, 7, 9]
