import contextlib
import gzip
import io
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
        (ROWS.write_ipc, "an Arrow or Feather file"),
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


def test_an_address_of_two_lines_is_one_cell(saved):
    table = open_table(saved('id,address\n1,"12 Main St\nAustin, TX"\n'))
    assert table.read().cells.rows() == [("1", "12 Main St\nAustin, TX")]


def test_naming_the_format_vouches_for_quotes_that_join_lines(saved):
    table = open_table(saved('id,note\n1,"a\n2,b"\n'), ReadOptions(format="csv"))
    with pytest.warns(FactorloomWarning, match="quotes join"):
        assert table.read().cells.rows() == [("1", "a\n2,b")]
