import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from factorloom._tables import ReadOptions, open_table, to_numbers, to_text, to_times, workbook
from factorloom.errors import FactorloomWarning, InputError

COLUMNS = {"id": ["0007", None, "NA"], "n": [12, 3, None]}


def texts(source, **hints):
    return {
        series.name: to_text(series).to_list()
        for series in open_table(source, **hints).read().cells
    }


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).astype("category"),
        lambda columns: pd.DataFrame(columns, index=[5, 5, 1]).convert_dtypes(),
        lambda columns: pl.DataFrame(columns).to_dicts(),
    ],
)
def test_every_kind_of_frame_gives_the_same_text(make):
    assert texts(make(COLUMNS)) == {"id": ["0007", None, "NA"], "n": ["12", "3", None]}


def test_mixed_types_and_odd_names():
    frame = pd.DataFrame(
        {0: [1, "a", 2.0, True, pd.NA], ("x", 1): [2**70, 1, None, np.nan, pd.NaT]}
    )
    assert texts(frame) == {
        "0": ["1", "a", "2", "true", None],
        "('x', 1)": [str(2**70), "1", None, None, None],
    }


def test_arrays_and_lists_of_rows():
    assert texts(np.array([[1.0, 2.5], [np.nan, 4]])) == {"x0": ["1", None], "x1": ["2.5", "4"]}
    assert texts(np.array([[1.5]], np.float16)) == {"x0": ["1.5"]}
    assert texts(pd.DataFrame({"bin": pd.cut([1], [0, 5])})) == {"bin": ["(0, 5]"]}
    assert texts([[1, "a"], [2, None]]) == {"x0": ["1", "2"], "x1": ["a", None]}
    assert texts([{"a": ["p", "q"]}, {"b": 1}]) == {"a": ["p|q", None], "b": [None, "1"]}


@pytest.mark.parametrize(
    "source", [np.zeros(3), None, {"a": 1}, {"a": [1], "b": [1, 2]}, [[1], [1, 2]]]
)
def test_what_is_not_a_table_is_refused(source):
    with pytest.raises(InputError):
        open_table(source)


def test_parquet_file_and_folder(tmp_path):
    for day in (1, 2):
        (tmp_path / f"day={day}").mkdir()
        pl.DataFrame(COLUMNS).write_parquet(tmp_path / f"day={day}" / "part [0].parquet")
    (tmp_path / "_SUCCESS").touch()
    assert texts(tmp_path / "day=1" / "part [0].parquet") == texts(COLUMNS)
    assert texts(tmp_path)["day"] == list("111222")
    with pytest.raises(InputError, match="row 1: '0007x'"):
        pl.DataFrame({"a": ["0007x"]}).write_parquet(tmp_path / "bad.parquet")
        to_numbers(open_table(tmp_path / "bad.parquet").read(), "a")


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_a_truncated_file_is_refused(tmp_path, kind):
    path = tmp_path / f"cut.{kind}"
    getattr(pl.DataFrame(COLUMNS), "write_parquet" if kind == "parquet" else "write_excel")(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=rf"cut\.{kind} is not"):
        open_table(path).read()


def test_a_workbook_with_a_cover_sheet_a_title_and_typed_cells(tmp_path):
    with xlsxwriter.Workbook(
        tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}
    ) as book:
        book.add_worksheet().write("A1", "Cover")
        sheet = book.add_worksheet()
        sheet.write("B2", "Title")
        sheet.write_row("B4", ["ID", "small", "when"])
        sheet.write_row("B5", ["0007", 1.5e-12, datetime.datetime(1970, 1, 2, 3)])
        sheet.write_row("B7", [12345678901, 0.1, "soon"])
    batch = open_table(tmp_path / "book.xlsx", needs=["id"]).read()
    assert batch.cells["ID"].to_list() == ["0007", "12345678901"]
    assert to_numbers(batch, "small").tolist() == [1.5e-12, 0.1]
    assert to_times(batch.filter(np.array([True, False])), "when").wall.tolist() == [27 * 3600]
    with pytest.raises(InputError, match="row 7: 'soon'"):
        to_times(batch, "when")


def test_workbook_limits(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="spans 17,179,869,184 cells"):
        open_table(tmp_path / "far.xlsx")
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than"):
        open_table(tmp_path / "far.xlsx")


@pytest.mark.parametrize("in_the_parts_too", [False, True])
def test_a_partition_keeps_its_text(tmp_path, in_the_parts_too):
    frame = pl.DataFrame({"zip": ["00123", "123", "1e3", "a/b", None], "n": range(5)})
    if in_the_parts_too:
        frame.write_parquet(tmp_path, partition_by="zip")
    else:
        pq.write_to_dataset(frame.to_arrow(), tmp_path, ["zip"])
    assert open_table(tmp_path).read(["zip", "n"]).cells.sort("n").equals(frame)


@pytest.mark.parametrize("fault", ["cut", "empty", "other columns"])
def test_the_faulty_part_is_named(tmp_path, fault):
    for name in "abc":
        pl.DataFrame(COLUMNS).write_parquet(tmp_path / f"{name}.parquet")
    part = tmp_path / "b.parquet"
    part.write_bytes(part.read_bytes()[: -40 if fault == "cut" else 0])
    if fault == "other columns":
        pl.DataFrame({"x": [1]}).write_parquet(part)
    with pytest.raises(InputError, match=r"b\.parquet is not readable"):
        open_table(tmp_path).read()
    if fault != "other columns":
        with pytest.raises(InputError, match=r"b\.parquet"):
            open_table(tmp_path / "*").read()


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_a_flipped_bit_in_a_page_with_a_checksum_never_changes_the_values(tmp_path, compression):
    rng, path = np.random.default_rng(0), tmp_path / "data.parquet"
    frame = pl.DataFrame(
        {"x": rng.random(2000), "n": rng.integers(0, 50, 2000), "tags": [["a", "b"]] * 2000}
    )
    pq.write_table(frame.to_arrow(), path, compression=compression, write_page_checksum=True)
    whole = path.read_bytes()
    assert open_table(path).read().cells.equals(frame)
    for at in rng.integers(100, 16_000, 25):  # Within the first column's dictionary.
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with pytest.raises(InputError, match="checksum"):
            open_table(path).read()


@pytest.fixture
def book(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name in ("May", "June", "1"):
            sheet = book.add_worksheet(name)
            sheet.write_row("B3", ["month", "rate"])
            sheet.write_row("B4", [name, 0.5])
            sheet.write("B5", name)
            sheet.write_formula("C5", "=1/0", None, "#DIV/0!" if name == "June" else 2)
    return tmp_path / "book.xlsx"


@pytest.mark.parametrize(
    ("sheet", "month"), [(None, "May"), ("june", "June"), (2, "June"), ("1", "1")]
)
def test_a_sheet_is_chosen_by_name_or_number(book, sheet, month):
    assert open_table(book, ReadOptions(sheet=sheet)).read(["month"]).cells.rows() == [(month,)] * 2


def test_a_wrong_sheet_lists_the_others(cli, book):
    assert (
        "its sheets are 'May', 'June', '1'" in cli("check", book, "--sheet", "July", status=2).err
    )


def test_error_cells_are_counted(book):
    with pytest.warns(
        FactorloomWarning, match=r"1 cell\(s\) hold an error .* row 5, column 'rate'"
    ):
        assert open_table(book, ReadOptions(sheet="June")).read().cells["rate"].to_list() == [
            "0.5",
            None,
        ]


def test_formulas_with_no_saved_value_are_warned_of(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["a", "b"])
        sheet.write("A2", 1)
        sheet.write_formula("B2", "=A2*2", None, "")
    with pytest.warns(FactorloomWarning, match="formulas with no saved value"):
        assert open_table(tmp_path / "book.xlsx").read().cells.rows() == [("1", None)]
