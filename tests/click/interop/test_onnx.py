import json
import locale
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from onnx.reference import ReferenceEvaluator

import factorloom as fl
from factorloom._fm.registry import MODELS
from factorloom.errors import FactorloomWarning, InputError
from tests.click.interop.graphs import feed_of, run

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")


def awkward(rows, seed):
    random = np.random.default_rng(seed)
    tags, days = ["a", "b", "c d", "é", f"new{seed}"], random.integers(0, 40_000, rows)
    table = pl.DataFrame(
        {
            "city": random.choice(
                ["Oslo", " Lima ", "Sa\u0303o", "São", "True", "12", "12.0", f"x{seed}", ""], rows
            ),
            "tags": [", ".join(random.choice(tags, random.integers(0, 4))) for _ in range(rows)],
            "price": np.where(random.random(rows) < 0.3, 9.99, random.gamma(2, 9, rows)),
            "count": random.zipf(1.5, rows) % 1000,
            "stars": random.integers(0, 3 + 3 * seed, rows),
            "time": [
                f"{np.datetime64('1960-01-01') + day}{'T '[day % 2]}{day % 24:02}:30:00"
                for day in days
            ],
            "hour": [f"14{1 + day % 12:02}{1 + day % 28:02}{day % 24:02}" for day in days],
        }
    )
    table = table.with_columns(
        pl.when(pl.Series(random.random(rows) > 0.1)).then(name) for name in table.columns
    )
    return table.with_columns(
        y=pl.Series(random.random(rows))
        < 0.3 + 0.4 * pl.col("tags").str.contains("a").fill_null(False)
    )


TRAIN, TEST = awkward(1500, 0), awkward(400, 1)
FIT = {"label": "y", "multi": {"tags": ","}, "epochs": 3, "early_stop": False, "learning_rate": 0.2}


@pytest.mark.parametrize("name", MODELS)
def test_every_model_matches_on_awkward_cells(name):
    model = fl.AutoClassifier(4, model=name, order=4, **FIT).fit(TRAIN)
    onnx.checker.check_model(graph := model.to_onnx(), full_check=True)
    np.testing.assert_allclose(run(graph, TEST), model.predict_proba(TEST)[:, 1], atol=1e-5)
    empty = TEST.clear(1)
    np.testing.assert_allclose(run(graph, empty), model.predict_proba(empty)[:, 1], atol=1e-5)
    assert run(graph, TEST.head(0)).shape == (0,)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_matches_on_lists_of_any_length_and_on_none(name):
    random = np.random.default_rng(0)
    lengths = [0, 1, 15, 16, 17, 143, 144, 145, 1167, 1168, 1169, 1300]
    tags = ["|".join(random.choice(list("abcdef"), length)) for length in lengths]
    table = pl.DataFrame(
        {"y": [0, 1] * 6, "ad": list("xyz") * 4, "site": list("ppq") * 4, "tags": tags}
    )
    for rows in (table, table.drop("tags")):
        model = fl.AutoClassifier(
            2, model=name, order=3, label="y", epochs=1, learning_rate=0.01
        ).fit(rows)
        np.testing.assert_allclose(
            run(model.to_onnx(), rows), model.predict_proba(rows)[:, 1], atol=1e-5
        )


# ru_maxrss would start from the peak of the process that forked this one.
PEAK_OF_A_RUN = """
import re, sys, numpy, onnxruntime
def peak(): return 1000 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
session = onnxruntime.InferenceSession(sys.argv[1])
tags = numpy.array(["|".join("ab" * 2000)] + ["a|b"] * 999, object)
before = peak()
session.run(None, {"tags": tags})
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("name", ["fm", "poly2"])
def test_one_long_list_does_not_widen_the_other_rows(tmp_path, name):
    model = fl.FMClassifier(16, model=name, epochs=1).fit(
        {"tags": ["a|b", "a", "b", "a|b"]}, [0, 1, 0, 1]
    )
    onnx.save(model.to_onnx(), tmp_path / "model.onnx")
    growth = subprocess.check_output([sys.executable, "-c", PEAK_OF_A_RUN, tmp_path / "model.onnx"])
    assert int(growth) < 50e6  # Padded, the strings alone would take 128 MB.


def test_the_reference_runtime_gives_the_same():
    model = fl.FFMClassifier(2, **FIT).fit(TRAIN)
    rows = TEST.head(30).with_columns(pl.col("city").str.strip_chars_end())
    graph = model.to_onnx()
    own_locale = locale.setlocale(locale.LC_ALL)
    try:
        found = ReferenceEvaluator(graph).run(None, feed_of(graph, rows))[0]
    finally:  # Its StringNormalizer changes the locale of the process.
        locale.setlocale(locale.LC_ALL, own_locale)
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1], atol=1e-5)


def test_the_metadata_says_how_to_call_the_graph():
    graph = fl.FMClassifier(2, positive=False, **FIT).fit(TRAIN).to_onnx()
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    assert metadata["positive_class"].lower() == "false"
    assert json.loads(metadata["separators"]) == {"tags": ","}
    assert json.loads(metadata["dates"])["time"]["clock"].startswith("as written")


def test_vectors_are_inputs_of_two_axes():
    vectors = np.random.default_rng(0).normal(size=(200, 4))
    model = fl.FMClassifier(2, epochs=2).fit(pl.DataFrame({"photo": vectors}), vectors[:, 1] > 0)
    expected = model.predict_proba(pl.DataFrame({"photo": [*vectors[:8].tolist(), None]}))[:, 1]
    given = np.vstack([vectors[:8], [np.nan] * 4, [1, np.nan, 1, 1]])
    found = onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(
        None, {"photo": given}
    )[0]
    np.testing.assert_allclose(found, [*expected, np.nan], atol=1e-5)


def test_an_old_model_warns_that_its_dates_were_not_checked():
    model = fl.FMClassifier(2, **FIT).fit(TRAIN)
    model._model.encoder.spellings.clear()
    with pytest.warns(FactorloomWarning, match="does not record how the dates in column"):
        model.to_onnx()


def test_samples_ratings_offsets_and_small_models_match():
    ratings = TRAIN.with_columns(y=pl.col("y") * 4 + 1, base=pl.col("stars").fill_null(0) / 4)
    test = TEST.with_columns(base=pl.col("stars").fill_null(0) / 4)
    for model in (
        fl.FMRegressor(4, **FIT).fit(ratings),
        fl.FFMRegressor(4, offset="base", **FIT).fit(ratings).shrink(8),
    ):
        np.testing.assert_allclose(run(model.to_onnx(), test), model.predict(test), atol=1e-5)
    sampled = fl.FMClassifier(2, label="y", ignore=["tags"], solver="gibbs", epochs=10).fit(TRAIN)
    np.testing.assert_allclose(
        run(sampled.to_onnx(), TEST), sampled.predict_proba(TEST)[:, 1], atol=1e-5
    )


def test_a_cell_that_the_graph_cannot_read_gives_nan_for_its_row_alone():
    model, rows = fl.FMClassifier(2, **FIT).fit(TRAIN), TEST.head(4)
    for name, row, cell in (
        ("time", 0, "March 3, 2024"),
        ("city", 1, "Oslo\t"),
        ("price", 2, np.inf),
    ):
        rows[row, name] = cell
    assert np.isnan(run(model.to_onnx(), rows)).tolist() == [True, True, True, False]


def test_what_cannot_be_expressed_is_refused_by_name(write):
    with pytest.raises(InputError, match="is hashed"):
        fl.FMClassifier(2, hash_buckets=8, **FIT).fit(TRAIN).to_onnx()
    with pytest.raises(InputError, match="no columns"):
        fl.FMClassifier(2).fit(write("rows.svm", "1 1:1\n0 2:1\n")).to_onnx()
    for cells, cause in (
        (["3 March 2024", "4 March 2024"], "dates such as '1 March 2001'"),
        ([["a|b", "c"], ["c"]], "an item holds '|'"),
        (["['a', 'b']", "['a']"], "in brackets"),
    ):
        with pytest.raises(InputError) as refusal:
            fl.FMClassifier(2).fit(pl.DataFrame({"cell": cells}), [0, 1]).to_onnx()
        assert "column 'cell'" in str(refusal.value)
        assert cause in str(refusal.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["criteo_10k", "avazu_30k", "adult", "visits_nyc", "movielens_small"]
)
def test_the_default_model_of_real_data_matches_the_command(cli, real_data, tmp_path, name):
    folder, flags = (
        real_data / "click" / name,
        ["--task", "regression"] * (name == "movielens_small"),
    )
    cli(
        "click",
        "fit",
        folder / "valid.csv.gz",
        "--time-budget",
        2,
        "-o",
        tmp_path / "model",
        *flags,
    )
    cli("click", "onnx", tmp_path / "model", "-o", tmp_path / "model.onnx")
    expected = cli("click", "predict", tmp_path / "model", folder / "test.csv.gz").out.split()[1:]
    found = run(
        onnx.load(tmp_path / "model.onnx"), pl.read_csv(folder / "test.csv.gz", infer_schema=False)
    )
    np.testing.assert_allclose(found, np.array(expected, float), atol=1e-5)
