import datetime
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factorloom._runtime.messages import showing
from factorloom._tables import (
    date_order_of,
    number_of,
    open_table,
    text_of,
    time_of,
    to_text,
    to_times,
    try_numbers,
    try_times,
    write_csv,
)
from factorloom.errors import InputError

pieces = st.sampled_from([*"0012.,-+eE$ () \t'−１\u00a0\u0301a", "000", "nan", "inf", "True", "e+"])
cells = st.lists(st.none() | st.lists(pieces, max_size=6).map("".join), max_size=30)


@pytest.mark.parametrize(
    "value", [12, 12.0, np.float32(12), np.uint8(12), " 12", "12.00", "1.2e+01", "１２", b"12"]
)
def test_twelve_however_it_is_stored(value):
    assert text_of(value) == to_text(pl.Series([value]))[0] == "12"


@pytest.mark.parametrize(
    "text", ["0007", "NA", "null", "12e45678", "1e5", "a b", "a:b", "a\tb", "1.10", "9" * 20]
)
def test_ids_stay_as_written(text):
    assert to_text(pl.Series([text, " x"])).to_list() == [text, "x"]


def test_missing_values_booleans_and_accents():
    assert [text_of(value) for value in (None, math.nan, "", " ")] == [None] * 4
    assert {text_of(value) for value in (True, np.True_, "True", "TRUE")} == {"true"}
    assert text_of("e\u0301") == "é"
    assert to_text(pl.Series(["12,0", "1,5", "a,b"]), ",").to_list() == ["12", "1.5", "a,b"]


@settings(max_examples=200)
@given(cells, st.sampled_from(".,"))
def test_columns_and_single_texts_agree(texts, decimal):
    series = pl.Series(texts, dtype=pl.String)
    assert to_text(series).to_list() == [text_of(text) for text in texts]
    assert try_numbers(series, decimal).to_list() == [number_of(text, decimal) for text in texts]


@given(st.lists(st.floats(width=32)), st.sampled_from([np.float32, np.float64]))
def test_columns_and_single_floats_agree(numbers, dtype):
    array = np.array(numbers, dtype)
    assert to_text(pl.Series(array)).to_list() == [text_of(number) for number in array]


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        *(
            (text, ".", -1234.5)
            for text in ("-1234.5", " -1.2345E3 ", "−1,234.5", "-$1,234.5", "(1 234.5)", "1'234.5-")
        ),
        *((text, ",", 1234.5) for text in ("1234,5", "1.234,5 €", "1\u202f234,5")),
        *(
            (text, ".", None)
            for text in ("1,5", "nan", "inf", "12e45678", "1_000", "5 kg", "$$", "")
        ),
        ("40.7393", ",", None),
    ],
)
def test_numbers(text, decimal, number):
    assert try_numbers(pl.Series([text]), decimal)[0] == number


EVENING = datetime.datetime(2024, 3, 31, 19, 30)
WALL = EVENING.replace(tzinfo=datetime.UTC).timestamp()
NO_ZONE = [
    *(
        "2024-03-31 19:30:00",
        "2024-03-31T19:30",
        "2024/3/31 19:30:00.250",
        "31/03/2024 19:30",
        "3/31/24 7:30 PM",
    ),
    *(
        "31.03.2024, 19:30",
        "31-Mar-24 19:30",
        "Sunday, March 31st, 2024 at 7:30 p.m.",
        "2024年3月31日 19:30",
    ),
    *("20240331193000", 202403311930, EVENING),
]
IN_UTC = [
    "2024-03-31T19:30:00Z",
    "2024-03-31 19:30:00+00:00",
    "2024-03-31 19:30 UTC",
    "Sun Mar 31 19:30:00 +0000 2024",
]
IN_UTC += [
    "20240331T1930Z",
    WALL,
    int(WALL) * 1000,
    f"{WALL:.0f}000000",
    EVENING.replace(tzinfo=datetime.UTC),
]


@pytest.mark.parametrize(
    ("value", "offset"),
    [
        *((value, math.nan) for value in NO_ZONE),
        *((value, 0) for value in IN_UTC),
        ("2024-03-31T19:30:00+05:30", 19_800),
        ("2024-03-31 19:30:00 -0400", -14_400),
        ("Sun, 31 Mar 2024 19:30:00 GMT-4", -14_400),
    ],
)
def test_spellings_of_a_time(value, offset):
    np.testing.assert_equal(np.ravel(try_times(pl.Series([value]))), [WALL, offset])
    np.testing.assert_equal(time_of(value), (WALL, offset))


@pytest.mark.parametrize(
    "text",
    [
        "19",
        "19:30",
        "2024-02-30 10:00",
        "2024-03-31 25:00",
        "2024-03-31 19:30 CST",
        "2024-03-31 19:30+99",
        "",
    ],
)
def test_what_is_not_a_time(text):
    assert np.isnan(try_times(pl.Series([text])).wall[0])
    with pytest.raises(InputError, match="is not a date and time"):
        time_of(text)


def test_very_long_or_broken_text_is_only_text():
    assert number_of("1" * 500_000 + "x") is None
    with pytest.raises(InputError):
        time_of("a" + " " * 500_000 + ":")
    assert text_of("\ud800") == "\\ud800"


def test_day_or_month_first():
    def first(*texts, order=None):
        wall = try_times(pl.Series([f"{text} 10:00" for text in texts]), order).wall[0]
        return f"{datetime.datetime.fromtimestamp(wall, datetime.UTC):%Y %b %d}"

    with pytest.raises(InputError, match="day or the month come first in '03/04/2024'"):
        first("03/04/2024", "05/06/2024")
    with pytest.raises(InputError, match="use one order"):
        first("13/04/2024", "04/13/2024")
    assert first("03/04/2024", "13/04/2024") == first("03/04/2024", order="dmy") == "2024 Apr 03"
    assert first("03/04/2024", "04/13/2024") == first("03/04/24", order="mdy") == "2024 Mar 04"
    assert first("24/03/04", order="ymd") == "2024 Mar 04"


def test_a_remembered_order_counts_only_where_the_cells_leave_doubt():
    batch = open_table(
        {"doubt": ["01/02/1970"], "clear": ["01/13/1970"], "iso": ["1970-01-02"]}
    ).read()
    assert [to_times(batch, column, "dmy").wall[0] / 86_400 for column in batch.cells.columns] == [
        31,
        12,
        1,
    ]
    assert (date_order_of(batch, "clear"), date_order_of(batch, "iso")) == ("mdy", None)


def test_formulas_are_escaped_and_numbers_are_not(tmp_path, capfd):
    frame = pl.DataFrame(
        {"=id": ["=1+1", "@a", "-1+2", "-1.5e3", "0007", None], "n": [-1, 2, 3, 4, 5, 6]}
    )
    with showing():
        write_csv([frame[:2], frame[2:]], tmp_path / "out.csv")
    assert (
        tmp_path / "out.csv"
    ).read_text() == "'=id,n\n'=1+1,-1\n'@a,2\n'-1+2,3\n-1.5e3,4\n0007,5\n,6\n"
    assert "4 cell(s)" in capfd.readouterr().err
    write_csv([frame[:1]], None, exact=True)
    assert capfd.readouterr().out == "=id,n\n=1+1,-1\n"


def test_a_failure_while_writing_keeps_the_old_file(saved):
    def frames():
        yield pl.DataFrame({"a": [1]})
        raise InputError("bad row")

    path = saved("old")
    with pytest.raises(InputError):
        write_csv(frames(), path)
    assert path.read_text() == "old"
