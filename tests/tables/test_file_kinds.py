import contextlib
import csv
import gzip
import io
import json
import pickle
import sqlite3
import tarfile

import numpy as np
import polars as pl
import pytest

from factorloom._tables import ReadOptions, open_table, write_rows
from factorloom.errors import FactorloomWarning, InputError

ROWS = pl.DataFrame({"user": ["007", "a,b", "c"], "score": [0.5, 1.5, None]})


def write_sqlite(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("create table events (user, item)")


def write_tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("events.csv"), io.BytesIO())


def write_npz(path):
    with path.open("wb") as file:
        np.savez(file, np.eye(2))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (write_sqlite, "a SQLite database"),
        (write_tar, "a tar archive"),
        (write_npz, "an archive of NumPy arrays"),
        (ROWS.write_avro, "an Avro file"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "a Python pickle"),
    ],
)
def test_a_binary_file_is_named_for_what_it_is(tmp_path, write, kind, encoding):
    write(tmp_path / "data")
    with pytest.raises(InputError, match=f"data is {kind}"):
        open_table(tmp_path / "data", ReadOptions(encoding))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("p.parquet", pl.read_parquet),
        ("p.Feather", pl.read_ipc),
        ("p.json", pl.read_json),
        ("p.jsonl", pl.read_ndjson),
        ("p.tsv", lambda path: pl.read_csv(path, separator="\t")),
        ("p.csv.gz", lambda path: pl.read_csv(gzip.decompress(path.read_bytes()))),
        ("p.jsonl.gz", lambda path: pl.read_ndjson(gzip.decompress(path.read_bytes()))),
        ("p.out", pl.read_csv),
    ],
)
def test_rows_are_written_in_the_format_that_the_name_says(tmp_path, name, read):
    write_rows([ROWS[:0], ROWS[:2], ROWS[2:]], tmp_path / name)
    assert read(tmp_path / name).equals(ROWS)


def test_a_format_that_is_not_written_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"not written as \.xlsx"):
        write_rows([ROWS], tmp_path / "p.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_double_colons_separate_cells(saved, encoding):
    path = saved(
        '1::Misérables, Les (1995)::Drama|War\n2::"Cats": Live::\n'.encode(encoding), "movies.dat"
    )
    rows = open_table(path, ReadOptions(header=False)).read().cells.rows()
    assert rows == [("1", "Misérables, Les (1995)", "Drama|War"), ("2", '"Cats": Live', None)]


def test_a_named_encoding_overrules_latin_1(saved):
    path = saved("1::Łódź::Drama\n".encode("cp1250"), "movies.dat")
    assert open_table(path, ReadOptions("cp1250", header=False)).read().cells["2"][0] == "Łódź"


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize(("name", "separator"), [("u.item", "|"), ("movies.dat", "::")])
def test_movielens_films_are_read_with_an_accent_far_down(saved, name, separator, encoding):
    titles = [f"Film {number} (1995)" for number in range(60_000)] + ["Misérables (1995)"]
    lines = [separator.join([str(number), title, "0\n"]) for number, title in enumerate(titles)]
    path = saved("".join(lines).encode(encoding), name)
    assert open_table(path, ReadOptions(header=False)).read().cells["2"].to_list() == titles


def test_any_other_file_in_latin_1_is_refused_by_line_with_the_flag_that_reads_it(cli, saved):
    path = saved("1,Cats,Drama\n2,Misérables,War\n".encode("latin-1"), "movies.csv")
    refusal = cli("check", path, "--no-header", status=2).err
    assert "movies.csv, line 2: not UTF-8 text" in refusal
    assert "--encoding cp1252, latin-1" in refusal


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        (["id", "address"], ("1", "12 Main St\nAustin, TX")),
        (["id", "address", "y"], ("77", "12 High St,\nSpringfield,", "1")),
        (["address", "y"], ("12 High St,\nSpringfield", "1")),
        (["id", "meta"], ("1", json.dumps({"a": 1, "b": 2, "c": 3, "d": 4}, indent=2))),
        (["id", "meta"], ("1", '{"a":1,"b":2}\n{"a":3,"b":4}\n{"a":5,"b":6}\n{"a":7,"b":8}')),
    ],
)
def test_a_quoted_cell_may_hold_line_breaks(saved, recwarn, header, row, line_end):
    row = tuple(cell.replace("\n", line_end) for cell in row)
    text = io.StringIO()
    csv.writer(text, lineterminator=line_end).writerows([header, row])
    assert open_table(saved(text.getvalue())).read().cells.rows() == [row]
    assert not recwarn


def test_a_cell_of_two_lines_in_a_single_column_is_read_with_a_warning(saved):
    table = open_table(saved('note\nfirst\n"two\nlines"\nlast\n'))
    with pytest.warns(FactorloomWarning, match="quotes join"):
        assert table.read().cells["note"].to_list() == ["first", "two\nlines", "last"]


@pytest.mark.parametrize("last_cell", ["x", ""])
def test_stray_quotes_are_refused_even_if_rows_end_in_an_empty_cell(saved, last_cell):
    sites = ["a", '"best', "b", "c", '12"', "d"]
    lines = [f"{number},{site},{last_cell}\n" for number, site in enumerate(sites)]
    with pytest.raises(InputError, match="line 3: quotes join lines 3 to 6"):
        open_table(saved("id,site,note\n" + "".join(lines))).read()


def test_naming_the_format_vouches_for_quotes_that_join_lines(saved):
    table = open_table(saved('id,note\n1,"a\n2,b"\n'), ReadOptions(format="csv"))
    with pytest.warns(FactorloomWarning, match="quotes join"):
        assert table.read().cells.rows() == [("1", "a\n2,b")]


def test_the_refusal_of_a_cell_names_flags_and_leaves_the_cell_as_it_is(cli, saved):
    path = saved("label,x\n" + "".join(f"c{row},1\n" for row in range(100)) + "`decimal`,3\n")
    refusal = cli("check", path, "--task", "classification", "--label", "label", status=2).err
    assert "'`decimal`' in column 'label' is past the limit of 100 classes" in refusal
    assert "--task regression" in refusal
