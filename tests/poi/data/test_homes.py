"""Which labels make a place a home, which no stranger is shown."""

import polars as pl
import pytest

import factorloom as fl

ROWS = pl.DataFrame({"user": list("abcab"), "place": list("xxxyy"), "hour": [9] * 5})


def is_listed(rows, places=None):
    model = fl.Recommender("popular").fit(fl.read_checkins(rows, places=places))
    return "x" in model.recommend("stranger")["place"]


@pytest.mark.parametrize(
    ("label", "is_home"),
    [
        ({"category": "Casa (privado)"}, True),
        ({"category": "Townhouse"}, True),
        ({"category": "Dorm"}, True),
        ({"category": "Places > Home"}, True),
        ({"category": "Garden / Home (private)"}, True),
        ({"category": "Other", "name": "Home"}, True),
        ({"category": "Other", "name": "Moe's"}, False),
        ({"category": "Home / Garden"}, False),
        ({"category": "Home, Garden & DIY"}, False),
        ({"category": "Shopping > Home"}, False),
        ({"category": "Music > House"}, False),
    ],
)
def test_labels(label, is_home):
    assert is_listed(ROWS, [{"place": "x", **label}]) != is_home


@pytest.mark.parametrize("row", range(3))
def test_any_row_that_calls_a_place_a_home_makes_it_private(row):
    categories = pl.Series("category", ["Building"] * 5).scatter(row, "Home (private)")
    rows = ROWS.with_columns(categories)
    assert is_listed(ROWS.with_columns(category=pl.lit("Building")))
    assert not is_listed(rows)
    assert not is_listed(rows, [{"place": "x", "category": "Building"}])
    assert not is_listed(ROWS, rows.select("place", "category"))
