"""The compiled look-ups against plain Python and NumPy."""

import pickle
import zlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from factorloom._fm.encoding import vocabulary
from factorloom._fm.encoding.fields import FIRST, MISSING, OTHER, CategoryField, NumberField
from factorloom._fm.encoding.vocabulary import Vocabulary
from factorloom._tables import open_table, text_of

KNOWN = ["a", "B7", "007", "12", "100000", "true", "é", "a b", "1,5", "1.50"]
SPELLINGS = [
    *KNOWN,
    "",
    " a",
    "12.0",
    "1e+05",
    "True",
    "FALSE",
    "e\u0301",
    "１２",
    "a\u00a0b",
    "Tree",
    None,
]
CELLS = st.lists(
    st.sampled_from(SPELLINGS) | st.text("aT01.+e \té", max_size=6), min_size=1, max_size=30
)


def encoded(field, cells, dtype):
    column = pl.Series([cells[0], *cells], dtype=dtype)[1:]  # A slice starts inside its buffers.
    return field.encode(open_table({"x": column}).read(), "x").tolist()


@given(CELLS, st.sampled_from([0, 7]))
def test_texts_are_found_however_they_are_spelled(cells, buckets):
    def feature(text):
        if text is None or buckets:
            return MISSING if text is None else FIRST + zlib.crc32(text.encode()) % buckets
        return FIRST + KNOWN.index(text) if text in KNOWN else OTHER

    field = CategoryField("x", Vocabulary([] if buckets else KNOWN), buckets=buckets)
    expected = [feature(text_of(cell)) for cell in cells]
    assert encoded(field, cells, pl.String) == expected
    assert list(map(field.encode_one, cells)) == expected


def test_a_large_vocabulary_is_searched_in_its_arrays():
    values = [f"v{number}é" for number in range(vocabulary._MAX_DICT_SIZE + 1)]
    field = pickle.loads(pickle.dumps(CategoryField("x", Vocabulary(values))))
    cells = [*values[::7], "v", "\ud800"]
    expected = [*range(FIRST, FIRST + len(values), 7), OTHER, OTHER]
    assert list(map(field.encode_one, cells)) == expected
    assert encoded(field, cells[:-1], pl.String) == expected[:-1]
    assert list(field.values) == values


@pytest.mark.parametrize("few", [2, 100])
@pytest.mark.parametrize(("is_decimal", "binned"), [(True, True), (False, True), (True, False)])
def test_numbers_fall_where_numpy_puts_them(is_decimal, binned, few, monkeypatch):
    monkeypatch.setattr("factorloom._fm.encoding.fields.numbers._MAX_DICT_SIZE", few)
    random = np.random.default_rng(0)
    for size in range(1, 9):
        edges = np.sort(random.normal(size=size - 1))
        frequent = np.r_[0, random.normal(size=size)]
        numbers = np.r_[edges, frequent, frequent.astype(np.float32), random.normal(size=50)]
        nearest = np.abs(numbers[:, None] - frequent).argmin(axis=1)
        near = np.abs(frequent[nearest] - numbers) <= is_decimal * 2.0**-23 * np.abs(
            frequent[nearest]
        )
        expected = np.where(
            near | (not binned), FIRST + size + nearest, FIRST + np.searchsorted(edges, numbers)
        )
        field = NumberField("x", edges, frequent, is_decimal, binned=binned)
        cells = [*numbers.tolist(), None]
        assert (
            encoded(field, cells, pl.Float64)
            == list(map(field.encode_one, cells))
            == [*expected, MISSING]
        )
