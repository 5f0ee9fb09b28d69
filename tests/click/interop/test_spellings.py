"""However cells are spelled in training, the graph, `rank` and `explain` agree with `predict`."""

import datetime

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom.errors import InputError
from tests.click.interop.graphs import run

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")

ROWS = 300
WORDS = [
    *(
        "Oslo",
        "oslo",
        "OSLO",
        " Lima ",
        "LIMA",
        "Lima\t",
        "new york",
        "new\u00a0york",
        "\ufeffRome",
        "Rome\u3000",
    ),
    *(
        "São",
        "Sa\u0303o",
        "SÃO",
        "sÃo",
        "Île-de-france",
        "îLE-DE-FRANCE",
        "İz",
        "straße",
        "STRASSE",
        "東京",
        "\u212am",
    ),
    *(
        "km",
        "True",
        "TRUE",
        "false",
        "yes",
        "NA",
        "null",
        "",
        " ",
        "\t",
        "007",
        "7",
        "7.0",
        "７",
        "-0.0",
        "1e+05",
    ),
    *("100000", "1.5e+00", "0.00001", "1e-05", "1,5", "1.5", "2,0", "2,50"),
]
DATES = [
    *("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S123", "%Y%m%dT%H%M%SZ"),
    *(
        "%Y%m%d_%H%M%S-0500",
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y.%m.%d %H:%M:%S,5",
        "%Y-%m-%d %H:%M:%S UTC",
    ),
    *(
        "%Y-%m-%dT%H:%M:%S.%f+05:30",
        " %Y-%m-%d_%H:%M GMT-3 ",
        "%d/%m/%Y %H:%M",
        "%d.%m.%y",
        "%m-%d-%Y",
    ),
    *(
        "{month}/{day}/%y %I:%M %p",
        "%Y-{month}-{day} {hour}:%M",
        "%m/%d/%Y %I:%M:%S%p",
        "{epoch}",
        "{epoch}.5",
    ),
    *("{epoch}123", "{epoch}123456789"),
]
REFUSED_DATES = ["%d %b %Y %H:%M", "%a %b %d %H:%M:%S +0000 %Y", "%Y-%m-%d, %H:%M", "%Y年%m月%d日"]
SETTINGS = {"label": "y", "epochs": 3, "early_stop": False, "learning_rate": 0.3}


def words(random, count):
    """A few are common, and the others so rare that they are pooled."""
    chosen = random.choice(WORDS, 25, replace=False)
    shares = 1 / np.arange(1, 26) ** 2
    return random.choice(chosen, count, p=shares / shares.sum()).tolist()


def dates(random, layout):
    cells = []
    for epoch in random.integers(8e8, 1.85e9, ROWS).tolist():
        time = datetime.datetime.fromtimestamp(epoch, datetime.UTC)
        cells.append(
            time.strftime(
                layout.format(epoch=epoch, month=time.month, day=time.day, hour=time.hour)
            )
        )
    cells[5:8] = "", "NA", "null"
    return cells


def written(folder, random, columns, separator=","):
    """The path of a file with these columns, and its cells as text."""
    table = pl.DataFrame({"y": random.integers(0, 2, ROWS), **columns})
    table.write_csv(folder / "rows.csv", separator=separator)
    return folder / "rows.csv", table.drop("y")


@pytest.mark.parametrize("seed", range(12))
def test_categories_and_lists(tmp_path, seed):
    random = np.random.default_rng(seed)
    separator = ["|", "/", "::"][seed % 3]
    columns = {
        "word": words(random, ROWS),
        "grade": random.choice(["1,5", "2,5", "3,0"], ROWS),
        "flag": random.choice(["True", "false", "1"], ROWS, p=[0.5, 0.497, 0.003]),
        "tags": [
            separator.join(row[: random.integers(4)])
            for row in np.reshape(words(random, 3 * ROWS), (-1, 3))
        ],
    }
    path, cells = written(tmp_path, random, columns, ",;"[seed % 2])
    roles = {"categorical": ["word", "grade"], "multi": {"tags": separator}}
    model = fl.FMClassifier(2 * (seed % 4 > 0), min_count=3, **roles, **SETTINGS).fit(path)
    model.save(tmp_path / "model")
    expected = model.predict_proba(path)[:, 1]
    np.testing.assert_allclose(
        run(fl.load(tmp_path / "model").to_onnx(), cells), expected, atol=1e-5
    )

    scores = (
        model.explain(path, top=0).group_by("row").agg(pl.col("contribution").sum()).sort("row")
    )
    np.testing.assert_allclose(scores["contribution"], model.decision_function(path), atol=1e-4)

    context = cells.select("word", "flag").row(0, named=True)
    candidates = cells.select("grade", "tags")
    expected = model.predict_proba([context | row for row in candidates.to_dicts()])[:, 1]
    np.testing.assert_allclose(
        model.rank(context, candidates, ROWS).sort("candidate")["prediction"], expected, 1e-4
    )


def test_unseen_letter_cases_and_booleans():
    table = pl.DataFrame(
        {
            "y": [0, 1, 1, 0],
            "city": ["McLean", "São", "US", "us"],
            "new": [True, False, True, False],
        }
    )
    model = fl.FMClassifier(2, min_count=1, **SETTINGS).fit(table)
    rows = pl.DataFrame(
        {"city": ["mcLEAN", "SÃO", "Us", "US", "Sao"], "new": ["1", "0.0", "YES", "False", "2"]}
    )
    np.testing.assert_allclose(
        run(model.to_onnx(), rows), model.predict_proba(rows)[:, 1], atol=1e-5
    )


def test_a_float_category_in_any_notation():
    table = pl.DataFrame({"y": [0, 1, 0] * 5, "rate": [0.1, 0.00001, 1e-7] * 5})
    model = fl.FMClassifier(0, categorical=["rate"], **SETTINGS).fit(table)
    for cells in (table, pl.DataFrame({"rate": ["0.1", "1e-05", "0.0000001"] * 5})):
        np.testing.assert_allclose(
            run(model.to_onnx(), cells), model.predict_proba(table)[:, 1], atol=1e-5
        )


@pytest.mark.parametrize("layout", DATES)
def test_dates(tmp_path, layout):
    random = np.random.default_rng(0)
    path, cells = written(tmp_path, random, {"time": dates(random, layout)})
    model = fl.FMClassifier(0, dates=["time"], **SETTINGS).fit(path)
    np.testing.assert_allclose(
        run(model.to_onnx(), cells), model.predict_proba(path)[:, 1], atol=1e-5
    )


@pytest.mark.parametrize("layout", REFUSED_DATES)
def test_one_date_that_the_graph_cannot_read_refuses_the_export(tmp_path, layout):
    random = np.random.default_rng(0)
    cells = [*dates(random, "%Y-%m-%d %H:%M")[1:], dates(random, layout)[0]]
    path, _ = written(tmp_path, random, {"time": cells})
    with pytest.raises(InputError, match="column 'time': it has dates such as"):
        fl.FMClassifier(0, dates=["time"], **SETTINGS).fit(path).to_onnx()
