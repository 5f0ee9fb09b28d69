"""A model remembers how its columns were written, but neither its rare values nor real dates."""

import json

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom.errors import InputError
from tests.click.interop.graphs import run

QUICK = {"label": "y", "n_factors": 2, "epochs": 3, "early_stop": False, "learning_rate": 0.3}
ROWS = 200
# Each cell occurs once. Beside it is a part that must not be found in any file.
RARE_CELLS = {
    "alice@example.com\u00a0": "alice",
    "\tbob@example.com\t": "bob@",
    "carol\u00a0van\u00a0dyke": "carol",
    "Zoë Müller": "Müller",
    "zoë müller": "müller",
    "7.7319e+04": "7319",
    "８６７５３０９": "８６７５",
}


def table_with(**first_cells):
    """Return a table whose columns start with these cells. The other cells predict the label."""
    columns = {"y": [0, 1] * (ROWS // 2)}
    for name, cells in first_cells.items():
        usual = ["new york", "100000"] * (ROWS // 2)
        columns[name] = [*cells, *usual[len(cells) :]]
    return pl.DataFrame(columns)


def assert_graph_matches(model, table):
    expected = model.predict_proba(table)[:, 1]
    np.testing.assert_allclose(run(model.to_onnx(), table), expected, atol=1e-5)


def test_rare_cells_are_in_neither_the_model_file_nor_the_graph(model_file):
    table = table_with(name=list(RARE_CELLS), tags=["new york|\u00a0hiv-positive"])
    roles = {"categorical": ["name"], "multi": {"tags": "|"}}
    fl.FMClassifier(**QUICK, **roles, min_count=10).fit(table).save(model_file)
    model = fl.load(model_file)

    for saved in (model_file.read_bytes(), model.to_onnx().SerializeToString()):
        assert b"new york" in saved
        for secret in [*RARE_CELLS.values(), "hiv-positive"]:
            assert secret.encode() not in saved
            # A model file's header is JSON inside JSON, which escapes letters beyond ASCII.
            escaped = json.dumps(secret).strip('"').replace("\\", "")
            assert escaped.encode() not in saved.replace(b"\\", b"")
    assert_graph_matches(model, table)


def test_the_graph_does_not_take_an_oddly_written_known_value_for_a_rare_one():
    table = table_with(name=list(RARE_CELLS))
    model = fl.FMClassifier(**QUICK, categorical=["name"], min_count=10).fit(table)
    odd = ["new\u00a0york", "\tNew York\t", "new\tyork", "1e+05", "1.5e+00", "１０００００"]
    assert_graph_matches(model, pl.DataFrame({"name": odd}))


@pytest.mark.parametrize("cell", ["dave\tsmith\t", "1.25e+19"])
def test_a_rare_cell_that_the_graph_cannot_read_refuses_the_export(cell):
    table = table_with(name=[cell])
    model = fl.FMClassifier(**QUICK, categorical=["name"], min_count=10).fit(table)
    with pytest.raises(InputError, match="column 'name': it has rare cells") as refusal:
        model.to_onnx()
    assert cell[:4] not in str(refusal.value)


def test_an_evicted_value_takes_its_spellings_with_it(model_file):
    model = fl.FMClassifier(**QUICK, categorical=["name"], min_count=1, max_features=3)
    model.fit(table_with(name=["alice\t"])).save(model_file)
    assert b"alice" in model_file.read_bytes()
    model.partial_fit(table_with(name=["paris"] * 100)).save(model_file)
    assert b"alice" not in model_file.read_bytes()


@pytest.mark.parametrize(
    "dates",
    [
        ["1931-07-04", "1985-12-23"],
        ["24.07.1931 06:45", "23.12.1985 19:30"],
        ["19310704", "19851223"],
        ["1711913437", "1712003437"],
    ],
)
def test_no_real_date_is_saved(dates, model_file):
    table = pl.DataFrame({"y": [0, 1] * 10, "born": dates * 10})
    fl.FMClassifier(**QUICK, dates=["born"]).fit(table).save(model_file)
    for date in dates:
        assert date.encode() not in model_file.read_bytes()
    assert_graph_matches(fl.load(model_file), table)


def test_a_reloaded_model_exports_its_decimal_commas_and_dates(write, model_file):
    rows = "1;1,5;2024/03/31 19:30;0,25\n0;2,0;2024/04/01 07:30;0,5\n" * 10
    path = write("a.csv", f"y;size;at;bid\n{rows}")
    fl.FMClassifier(**QUICK, categorical=["size"]).fit(path).save(model_file)
    model = fl.load(model_file)
    cells = pl.DataFrame(
        {"size": ["1,5", "2,0"], "at": ["2024/03/31 19:30", "2024/04/01 07:30"], "bid": [0.25, 0.5]}
    )
    expected = model.predict_proba(path)[:2, 1]
    np.testing.assert_allclose(run(model.to_onnx(), cells), expected, atol=1e-5)


def test_a_rare_item_that_holds_the_separator_refuses_the_export():
    table = pl.DataFrame({"y": [1, 0] * 10, "tags": [["a|b", "c"], *[["c"]] * 19]})
    with pytest.raises(InputError, match=r"an item holds '\|'"):
        fl.FMClassifier(**QUICK, min_count=2).fit(table).to_onnx()
