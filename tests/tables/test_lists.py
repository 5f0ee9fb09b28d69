import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import factorloom as fl
from factorloom._tables import open_table, to_text
from factorloom._tables.lists import (
    list_separator,
    possible_separator,
    split_cell,
    split_cells,
    to_vectors,
    vector_length,
)
from factorloom.errors import FactorloomWarning, InputError

WORDS = ["red", "sky blue", "café", "it's", "green"]
TAGS = [[WORDS[(row + step) % 5] for step in range(1 + row % 3)] for row in range(30)]
VECTORS = np.random.default_rng(0).normal(size=(30, 16)).round(4)


@pytest.mark.parametrize(
    "spell", ["|".join, ", ".join, ",".join, "; ".join, repr, json.dumps, list]
)
def test_each_spelling_of_a_list_gives_its_items(spell):
    cells = pl.Series("colour", [spell(tags) for tags in TAGS])
    separator = list_separator(cells)
    assert vector_length(cells) is None
    assert [to_text(items).to_list() for items in split_cells(cells, separator)] == TAGS
    assert [
        [item.strip() for item in split_cell(cell, separator)] for cell in cells.to_list()
    ] == TAGS


def test_recbole_marks_its_lists_in_the_header():
    assert list_separator(pl.Series("class:token_seq", ["a b", "b"])) == " "


@pytest.mark.parametrize(
    "cells",
    [
        [f"{whole},{tenth}" for whole in range(5) for tenth in range(5)],
        [f"{thousands},234.5" for thousands in range(1, 20)],
        [f"May {day}, {year}" for day in range(1, 9) for year in (2019, 2020)],
        [f"Town{number}, {'TX' if number % 2 else 'NY'}" for number in range(30)],
        [
            f"It was a fine day for number {number}, and we all went out to see it"
            for number in range(30)
        ],
    ],
)
def test_other_cells_with_commas_are_neither_lists_nor_vectors(cells):
    column = pl.Series("x", cells)
    assert (list_separator(column), possible_separator(column), vector_length(column)) == (
        None,
        None,
        None,
    )


def test_lists_whose_items_never_recur_are_only_possible():
    cells = pl.Series(
        "x", [", ".join(f"w{row}x{at}" for at in range(1 + row % 4)) for row in range(20)]
    )
    assert (list_separator(cells), possible_separator(cells)) == (None, ",")


@pytest.mark.parametrize("spell", [str, np.ndarray.tolist, lambda row: json.dumps(row.tolist())])
def test_each_spelling_of_a_vector_gives_its_numbers(spell):
    batch = open_table(pl.DataFrame({"v": [*map(spell, VECTORS), None]})).read()
    assert vector_length(batch.cells["v"]) == 16
    np.testing.assert_allclose(to_vectors(batch, "v", 16), np.r_[VECTORS, np.full((1, 16), np.nan)])


def test_a_vector_of_another_length_is_refused_by_row():
    with pytest.raises(InputError, match=r"row 1: '0\.5' in column 'v' is not a vector of 2"):
        to_vectors(open_table({"v": ["0.1 0.2", "0.5"]}).read(), "v", 2)


def test_the_refusal_of_a_vector_names_the_flags_that_read_it_otherwise(cli, tmp_path):
    positions = [f"{lat}, {lon}" for lat, lon in VECTORS[:, :2]] + ["unknown"]
    path = tmp_path / "rows.csv"
    pl.DataFrame({"position": positions, "label": np.arange(31) % 2}).write_csv(path)
    refusal = cli("click", "fit", path, "-o", tmp_path / "model", status=2).err
    assert "line 32: 'unknown' in column 'position' is not a vector" in refusal
    assert "--categorical or --multi" in refusal


@pytest.mark.parametrize("last_edge", [200, np.inf])
def test_the_bins_of_pandas_cut_are_categories(tmp_path, last_edge):
    ages = np.arange(400) % 100 + 1
    bands = pd.cut(ages, [0, 20.5, 50.5, 95.5, last_edge])
    pd.DataFrame({"band": bands, "label": ages > 50}).to_csv(tmp_path / "rows.csv", index=False)
    model = fl.FMClassifier(threads=1).fit(tmp_path / "rows.csv")
    rows = pl.DataFrame({"band": ["(0.0, 20.5]", "(50.5, 95.5]", "other"]})
    young, old, unseen = model.predict_proba(rows)[:, 1]
    assert young < unseen < old


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        ([f"({number}.5, {number + 1}.5]" for number in range(100)], None),
        (["7.5|8", "8|8.5", "9|9.5", "7|7.5"] * 20 + ["7|8|9"], "|"),
        (["1.2;1.3", "2.0;2.1", "3.4;3.5"] * 20, None),
        (["159.168 8252", "160.2 8080"] * 20, None),
    ],
)
def test_intervals_and_a_few_recurring_numbers_are_not_vectors(cells, separator):
    column = pl.Series("x", cells)
    assert vector_length(column) is None
    assert list_separator(column) == separator


def test_a_few_long_vectors_that_recur_are_still_vectors():
    assert vector_length(pl.Series("x", [str(vector) for vector in VECTORS[:2]] * 50)) == 16


@pytest.mark.parametrize(
    "cells",
    [
        ["Smith, John", "Smith, Mary", "Jones, John", "Jones, Mary"],
        ["Paris, France", "Lyon, France", "Paris, Texas", "Austin, Texas"],
        ["nyc, new york, usa", "albany, new york, usa", "albany, georgia, usa"],
        ["Yes, often", "Yes, rarely", "No, rarely", "No, often"],
    ],
)
@pytest.mark.parametrize("name", ["x", "specialist"])
def test_cells_with_a_fixed_number_of_parts_are_only_possible_lists(cells, name):
    column = pl.Series(name, cells * 10)
    assert (list_separator(column), possible_separator(column)) == (None, ",")


@pytest.mark.parametrize("name", ["tags", "Genres", "colour_list", "colourList"])
def test_a_column_named_as_a_list_is_split_even_if_its_length_is_fixed(name):
    assert list_separator(pl.Series(name, ["a, b", "b, c", "c, a"])) == ","


def test_the_order_of_a_route_is_learned():
    rows = pl.DataFrame({"route": ["JFK, LAX", "LAX, JFK"] * 100})
    labels = np.array([0, 1] * 100)
    with pytest.warns(FactorloomWarning, match="one category.*`multi="):
        model = fl.FMClassifier(threads=1).fit(rows, labels)
    assert (model.predict(rows) == labels).all()


def test_an_item_of_a_python_list_may_hold_a_bar():
    cells = open_table({"tags": [["a|b", "c"], None]}).read().cells["tags"]
    assert split_cells(cells, list_separator(cells)).to_list() == [["a|b", "c"], None]
