"""Import and export.

`peer_models` holds what `benchmarks.suites.imports.write_peer_models` wrote: models that libffm and
xLearn trained on 200 simulated rows, and their own predictions.
"""

import gzip
import io
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

import factorloom as fl
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import InputError

FOLDER = Path(__file__).with_name("peer_models")
MODELS = sorted([*FOLDER.glob("*.bin"), *FOLDER.glob("*.txt")])


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_an_imported_model_predicts_as_its_own_tool(cli, tmp_path, path):
    flags = ("--no-normalise",) if "plain" in path.name else ()
    cli("click", "import", path, "-o", tmp_path / "model", *flags)
    outcome = cli(
        "click",
        "predict",
        tmp_path / "model",
        FOLDER / ("test.ffm" if "-ffm" in path.name else "test.svm"),
    )
    ours = pl.read_csv(io.StringIO(outcome.out))["prediction"]
    np.testing.assert_allclose(ours, np.loadtxt(path.with_suffix(".scores")), atol=1e-5)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.name)
def test_a_truncated_model_is_refused(cli, tmp_path, path):
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-4])
    assert (
        "truncated"
        in cli("click", "import", tmp_path / "cut", "-o", tmp_path / "model", status=2).err
    )


def test_a_linear_model_that_the_first_release_imported_is_corrected():
    ours = fl.load(FOLDER / "xlearn-linear-0.1.0.safetensors").predict_proba(FOLDER / "test.svm")[
        :, 1
    ]
    np.testing.assert_allclose(ours, np.loadtxt(FOLDER / "xlearn-linear.scores"), atol=1e-5)


@given(st.sampled_from(MODELS), st.integers(0, 80), st.binary(min_size=1, max_size=4))
def test_an_altered_model_is_refused_or_scores(tmp_path_factory, path, at, junk):
    content, altered = path.read_bytes(), tmp_path_factory.mktemp("altered") / "model"
    altered.write_bytes(content[:at] + junk + content[at + len(junk) :])
    try:
        fl.import_model(altered).save(altered)
    except InputError as error:
        assert str(altered) in str(error)
    else:
        assert fl.load(altered).predict_proba(FOLDER / "test.ffm").shape == (20, 2)


@pytest.mark.parametrize("form", ["libffm", "libsvm"])
def test_exported_text_has_the_rows_and_their_signal(cli, tmp_path, form):
    table, rows, text, model = (
        simulate_ads(3000),
        *(tmp_path / name for name in ("rows.csv", "text", "model")),
    )
    table.write_csv(rows)
    cli("click", "fit", rows, "--model", "ffm", "-o", model)
    cli("click", "export", model, rows, "--to", form, "-o", text)
    lines = [line.split() for line in text.read_text().splitlines()]
    assert [int(line[0]) for line in lines] == table["clicked"].to_list()
    assert {(len(line), line[1].count(":")) for line in lines} == {
        (table.width, 2 if form == "libffm" else 1)
    }
    fields = fl.load(model).embeddings().sort("feature")["field"].unique(maintain_order=True)
    at = 1 + fields.to_list().index("country")
    assert (
        len({(line[at], country) for line, country in zip(lines, table["country"], strict=True)})
        == table["country"].n_unique()
    )
    cli("click", "fit", text, "-o", model)
    assert cli("click", "evaluate", model, text, "--json").json["auc"] > 0.7


def exported(cli, folder, table, *flags):
    """Read the libsvm text with scikit-learn, which refuses an index of 0 or out of order."""
    rows, text, model = (folder / name for name in ("rows.csv", "text", "model"))
    table.write_csv(rows)
    cli("click", "fit", rows, "--model", "linear", "--epochs", 1, "-o", model, *flags)
    cli("click", "export", model, rows, "--to", "libsvm", "-o", text)
    matrix, labels = load_svmlight_file(text, zero_based=False)
    values = dict(fl.load(model).embeddings().select("feature", "value").iter_rows())
    rows = np.split([values[feature] for feature in matrix.indices], matrix.indptr[1:-1])
    return [(*row, label) for row, label in zip(rows, labels, strict=True)]


def test_exported_text_is_compressed_as_its_name_says(tmp_path):
    model = fl.FMRegressor(0, label="y").fit(COUNTS)
    model.export(COUNTS, tmp_path / "rows.ffm")
    model.export(COUNTS, tmp_path / "rows.ffm.gz")
    assert (
        gzip.decompress((tmp_path / "rows.ffm.gz").read_bytes())
        == (tmp_path / "rows.ffm").read_bytes()
    )


def test_libsvm_indices_rise_from_one(cli, tmp_path):
    table = pl.DataFrame({"y": ["no", "yes"], "ad": [None, "red"], "tags": ["q|p", "p"]})
    (_, *first), second = exported(cli, tmp_path, table)
    assert (first, second) == (["p", "q", 0], ("red", "p", 1))


COUNTS = pl.DataFrame(
    {"y": [9, 0, 0, 1], "ad": list("abcd"), "shown": [10, 2, 0, 49], "w": [1, 3, 1, 2]}
)


@pytest.mark.parametrize(
    ("table", "flags", "lines"),
    [
        (
            COUNTS.drop("w"),
            "--impressions shown",
            {("a", 1): 9, ("a", 0): 1, ("b", 0): 2, ("d", 1): 1, ("d", 0): 48},
        ),
        (COUNTS[1:], "--impressions shown --weight w", {("b", 0): 6, ("d", 1): 2, ("d", 0): 96}),
        (COUNTS[1:].drop("w"), "--weight shown", {("b", 0): 2, ("d", 1): 49}),
        (COUNTS[:2].drop("shown"), "--weight w --task regression", {("a", 9): 1, ("b", 0): 3}),
        (
            COUNTS[:1].drop("w").with_columns(shown=100_009),
            "--impressions shown",
            {("a", 1): 9, ("a", 0): 100_000},
        ),
    ],
)
def test_a_row_is_exported_once_for_each_impression_or_unit_of_weight(
    cli, tmp_path, table, flags, lines
):
    assert Counter(exported(cli, tmp_path, table, *flags.split())) == lines


def test_weights_and_counts_that_lines_cannot_stand_for_are_named(cli, tmp_path):
    rows, text, model = (tmp_path / name for name in ("rows.csv", "text", "model"))
    COUNTS.with_columns(w=0.5).write_csv(rows)
    cli("click", "fit", rows, "--impressions", "shown", "--weight", "w", "-o", model)
    assert (
        "'w' times 'shown' takes whole"
        in cli("click", "export", model, rows, "-o", text, status=2).err
    )
    COUNTS.with_columns(w=10**9).write_csv(rows)
    assert "past the limit" in cli("click", "export", model, rows, "-o", text, status=2).err
    assert not text.exists()
    for shown, message in ((10.5, "whole numbers"), (10**12, "past the limit")):
        COUNTS.drop("w").with_columns(shown=shown).write_csv(rows)
        assert message in cli("click", "export", model, rows, "-o", text, status=2).err
