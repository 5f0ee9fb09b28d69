import json

import numpy as np
import polars as pl
import pytest

from factorloom._tables import open_table, to_text
from factorloom._tables.lists import (
    list_separator,
    possible_separator,
    split_cell,
    split_cells,
    to_vectors,
    vector_length,
)
from factorloom.errors import InputError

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


def test_an_item_of_a_python_list_may_hold_a_bar():
    cells = open_table({"tags": [["a|b", "c"], None]}).read().cells["tags"]
    assert split_cells(cells, list_separator(cells)).to_list() == [["a|b", "c"], None]
