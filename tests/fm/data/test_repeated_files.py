"""A resumed model knows a file that it has learned, in whatever order its rows come."""

import pytest

import factorloom as fl
from factorloom.errors import FactorloomWarning

CSV = ["1,news,phone", "0,shop,laptop", "0,news,laptop", "0,news,laptop"]
LIBSVM = ["1 1:1 2:0.5", "0 3:1", "0 1:1 4:2", "1"]
LIBFFM = ["1 0:1:1 1:2:1", "0 0:3:1 1:4:1", "0 1:2:1", "1 0:3:1 1:2:1"]


@pytest.fixture
def file_of(write):
    def write_lines(name, lines):
        header = ["label,site,device"] if name.endswith(".csv") else []
        return write(name, "\n".join([*header, *lines, ""]))

    return write_lines


@pytest.mark.parametrize(("suffix", "lines"), [("csv", CSV), ("svm", LIBSVM), ("ffm", LIBFFM)])
def test_reordered_rows_are_the_same_batch(file_of, suffix, lines):
    model = fl.FMClassifier(2).fit(file_of(f"first.{suffix}", lines[:2]))
    model.fit(file_of(f"monday.{suffix}", lines), resume=True)
    with pytest.warns(FactorloomWarning, match="already taken"):
        model.fit(file_of(f"retry.{suffix}", lines[::-1]), resume=True)
    assert model.describe()["rows"] == 6


@pytest.mark.parametrize(
    ("suffix", "lines", "other_lines"),
    [
        ("csv", CSV, ["0,news,phone", "1,shop,laptop", *CSV[2:]]),  # The labels change rows.
        ("csv", CSV, CSV[:2]),  # Two equal rows do not cancel out.
        ("svm", LIBSVM, ["0 1:1 2:0.5", "1 3:1", *LIBSVM[2:]]),
        ("svm", LIBSVM, ["1 1:1", "0 2:0.5 3:1", *LIBSVM[2:]]),  # A token changes rows.
    ],
)
def test_the_same_cells_in_other_rows_are_a_new_batch(file_of, suffix, lines, other_lines):
    model = fl.FMClassifier(2).fit(file_of(f"first.{suffix}", lines[:2]))
    model.fit(file_of(f"monday.{suffix}", lines), resume=True)
    model.fit(file_of(f"tuesday.{suffix}", other_lines), resume=True)
    assert model.describe()["rows"] == 6 + len(other_lines)
