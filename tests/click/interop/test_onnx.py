import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

import factorloom as fl
from factorloom._click.registry import MODELS
from factorloom.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")


def run(graph, table):
    """What onnxruntime gives for a table of raw cells."""
    session = onnxruntime.InferenceSession(graph if isinstance(graph, str) else graph.SerializeToString())
    feed = {
        each.name: table[each.name].cast(pl.Float64).to_numpy()
        if each.type == "tensor(double)"
        else table[each.name].cast(pl.String).fill_null("").to_numpy()
        for each in session.get_inputs()
    }
    return session.run(["prediction"], feed)[0]


def awkward(rows, seed):
    random = np.random.default_rng(seed)
    tags, days = ["a", "b", "c d", "é", f"new{seed}"], random.integers(0, 40_000, rows)
    table = pl.DataFrame(
        {
            "city": random.choice(["Oslo", " Lima ", "Sa\u0303o", "São", "True", "12", "12.0", f"x{seed}", ""], rows),
            "tags": [", ".join(random.choice(tags, random.integers(0, 4))) for _ in range(rows)],
            "price": np.where(random.random(rows) < 0.3, 9.99, random.gamma(2, 9, rows)),
            "count": random.zipf(1.5, rows) % 1000,
            "stars": random.integers(0, 3 + 3 * seed, rows),
            "time": [
                f"{np.datetime64('1960') + np.timedelta64(day, 'D')}{'T '[day % 2]}{day % 24:02}:30:00" for day in days
            ],
            "hour": [f"14{1 + day % 12:02}{1 + day % 28:02}{day % 24:02}" for day in days],
        }
    )
    table = table.with_columns(pl.when(pl.Series(random.random(rows) > 0.1)).then(name) for name in table.columns)
    return table.with_columns(
        y=pl.Series(random.random(rows)) < 0.3 + 0.4 * pl.col("tags").str.contains("a").fill_null(False)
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


def test_samples_ratings_offsets_and_small_models_match():
    ratings = TRAIN.with_columns(y=pl.col("y") * 4 + 1, base=pl.col("stars").fill_null(0) / 4)
    test = TEST.with_columns(base=pl.col("stars").fill_null(0) / 4)
    for model in (
        fl.FMRegressor(4, **FIT).fit(ratings),
        fl.FFMRegressor(4, offset="base", **FIT).fit(ratings).shrink(8),
    ):
        np.testing.assert_allclose(run(model.to_onnx(), test), model.predict(test), atol=1e-5)
    sampled = fl.FMClassifier(2, label="y", ignore=["tags"], solver="gibbs", epochs=10).fit(TRAIN)
    np.testing.assert_allclose(run(sampled.to_onnx(), TEST), sampled.predict_proba(TEST)[:, 1], atol=1e-5)


def test_a_cell_that_the_graph_cannot_read_gives_nan_for_its_row_alone():
    model, rows = fl.FMClassifier(2, **FIT).fit(TRAIN), TEST.head(4)
    for name, row, cell in (("time", 0, "March 3, 2024"), ("city", 1, "Oslo\t"), ("price", 2, np.inf)):
        rows[row, name] = cell
    assert np.isnan(run(model.to_onnx(), rows)).tolist() == [True, True, True, False]


def test_what_cannot_be_expressed_is_refused_by_name(write):
    with pytest.raises(InputError, match="is hashed"):
        fl.FMClassifier(2, hash_buckets=8, **FIT).fit(TRAIN).to_onnx()
    with pytest.raises(InputError, match="no columns"):
        fl.FMClassifier(2).fit(write("rows.svm", "1 1:1\n0 2:1\n")).to_onnx()
    with pytest.raises(InputError, match=r"'day'.*ISO"):
        fl.FMClassifier(2).fit({"day": ["13/01/2024", "14/01/2024"]}, [0, 1]).to_onnx()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["criteo_10k", "avazu_30k", "adult", "visits_nyc", "movielens_small"])
def test_the_default_model_of_real_data_matches_the_command(cli, real_data, tmp_path, name):
    folder, flags = real_data / "click" / name, ["--task", "regression"] * (name == "movielens_small")
    cli("click", "fit", folder / "valid.csv.gz", "--time-budget", 2, "-o", tmp_path / "model", *flags)
    cli("click", "onnx", tmp_path / "model", "-o", tmp_path / "model.onnx")
    expected = cli("click", "predict", tmp_path / "model", folder / "test.csv.gz").out.split()[1:]
    found = run(str(tmp_path / "model.onnx"), pl.read_csv(folder / "test.csv.gz", infer_schema=False))
    np.testing.assert_allclose(found, np.array(expected, float), atol=1e-5)
