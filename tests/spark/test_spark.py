"""Real Spark, with two executor processes. The tests share one file so as to share one cluster."""

import datetime
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pyspark import TaskContext
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import SQLTransformer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import SparkSession, functions
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom import evaluation
from factorloom._fm.models.base import architecture
from factorloom._fm.registry import MODELS
from factorloom._runtime.inputs import InputFile
from factorloom._simulate.city import simulate_city
from factorloom._simulate.clicks import simulate_ads, simulate_clicks
from factorloom._simulate.items import simulate_shop
from factorloom._tables import ReadOptions
from factorloom.errors import FactorloomWarning, InputError
from factorloom.spark import (
    ClickModel,
    FFMClassifier,
    FFMRegressor,
    FMClassifier,
    FMRegressor,
    _csv,
    _files,
    _pilot,
    _rounds,
    _shipping,
    _vocabulary,
    fit_tenmf,
    recommend,
)
from factorloom.spark._session import has_java
from tests.click.tables.listings import FEATURES, listings

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not has_java(), reason="Spark needs Java 17 or later"),
]

MASTER = "local-cluster[2,1,1024]"
QUICK = {"n_factors": 4, "l2": 0.002, "learning_rate": 0.1, "epochs": 3, "partitions": 2}


def _labels(encoder):
    return encoder.labels_of(np.arange(encoder.n_features)).to_list()


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        settings = {
            "spark.ui.enabled": False,
            "spark.sql.shuffle.partitions": 2,
            "spark.log.level": "OFF",
        }
        settings |= {"spark.ui.showConsoleProgress": False, "spark.task.maxFailures": 2}
        session = SparkSession.builder.master(MASTER).config(map=settings).getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def frame_of(spark, tmp_path_factory):
    def make(table):
        path = tmp_path_factory.mktemp("frame") / "rows.parquet"
        table.write_parquet(path)
        return spark.read.parquet(str(path))

    return make


@pytest.fixture(scope="module")
def ads():
    return simulate_ads(8000), simulate_ads(3000, seed=1)


@pytest.fixture(scope="module")
def fitted(frame_of, ads):
    return FFMClassifier(**QUICK).fit(frame_of(ads[0]))


def probabilities(model, frame):
    return model.transform(frame).select(vector_to_array("probability")[1]).toArrow()[0].to_numpy()


def weights_of(model):
    return model._model.members[0].table


def test_two_executors_train_and_score_as_one_machine_does(spark, fitted, frame_of, ads, tmp_path):
    train, test = ads
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # with the driver
    scores = probabilities(fitted, frame_of(test))
    assert log_loss(test["clicked"], scores) < 0.9 * log_loss(
        test["clicked"], np.full(len(test), 0.2)
    )
    fitted.to_local().save(tmp_path / "m.safetensors")
    np.testing.assert_allclose(
        fl.load(tmp_path / "m.safetensors").predict_proba(test)[:, 1], scores, atol=1e-6
    )
    assert fitted.to_local().describe()["rows"] == len(train)


@pytest.mark.parametrize(
    ("label", "settings"),
    [
        ("grade", {}),
        ("calls", {"loss": "poisson", "exposure": "nights"}),
        ("cost", {"loss": "tweedie", "exposure": "nights"}),
    ],
)
def test_every_kind_of_column_and_label_trains_on_spark(frame_of, monkeypatch, label, settings):
    train, test = (
        listings(6000, seed).select(label, *FEATURES, *(["nights"] if settings else []))
        for seed in range(2)
    )
    if not settings:  # Each shard then gets only its own rows of each class's weights.
        monkeypatch.setattr(_shipping, "max_broadcast_bytes", lambda spark: 0)
    kind = "FMRegressor" if settings else "FMClassifier"
    settings = {"label": label, "n_factors": 4, "epochs": 4, "l2": 0.002, **settings}
    model = getattr(fl.spark, kind)(partitions=2, **settings).fit(frame_of(train)).to_local()
    local = getattr(fl, kind)(threads=1, **settings).fit(train)
    names = [[field["field"] for field in one.describe()["fields"]] for one in (model, local)]
    assert names[0] == names[1] and "title.words" in names[0]
    ratio = "normalised_entropy" if label == "grade" else "normalised_deviance"
    ours, theirs = (evaluation.evaluate(one, test).to_dict()[ratio] for one in (model, local))
    assert ours < min(0.95, 1.08 * theirs)
    if label != "grade":
        assert model.predict(train).sum() == pytest.approx(train[label].sum(), rel=0.01)


def test_a_default_model_of_many_classes_scores_on_spark(frame_of):
    train, test = (listings(n_rows, n_rows).select("grade", *FEATURES) for n_rows in (5000, 300))
    local = fl.AutoClassifier(label="grade", time_budget=8, deterministic=True).fit(train)
    assert "cells" in [field["role"] for field in local.describe()["fields"]]
    model = ClickModel(local)
    scored = model.transform(frame_of(test)).select(vector_to_array("probability"), "prediction")
    rows = scored.collect()
    np.testing.assert_allclose([row[0] for row in rows], local.predict_proba(test), atol=1e-6)
    assert [model.classes[int(row[1])] for row in rows] == local.predict(test).tolist()


@pytest.mark.parametrize("solver", ["adagrad", "gibbs"])
def test_a_local_file_scores_on_spark(frame_of, ads, tmp_path, solver):
    train, test = ads
    local = fl.FMClassifier(4, label="clicked", epochs=5, solver=solver).fit(train)
    local.save(tmp_path / "m.safetensors")
    shuffled = test.select(reversed(test.columns)).rename({"ad_type": "Ad Type"}).drop("clicked")
    scores = probabilities(ClickModel(tmp_path / "m.safetensors"), frame_of(shuffled))
    np.testing.assert_allclose(scores, local.predict_proba(test)[:, 1], atol=1e-6)


@pytest.mark.parametrize("name", [name for name in MODELS[1:] if architecture(name).on_spark])
def test_each_model_learns_on_spark(frame_of, ads, name):
    train, test = ads
    estimator = getattr(fl.spark, f"{architecture(name).estimator}Classifier")
    model = estimator(model=name, **QUICK).fit(frame_of(train))
    assert model.to_local().describe()["model"] == name
    assert log_loss(test["clicked"], probabilities(model, frame_of(test))) < 0.97 * log_loss(
        test["clicked"], np.full(len(test), 0.2)
    )


def test_a_task_that_fails_once_changes_nothing(fitted, frame_of, ads, monkeypatch, tmp_path):
    train_shard = _rounds._train_shard

    def failing_once(*given):
        yield from train_shard(*given)
        task = TaskContext.get()
        if task.partitionId() == 1 and not task.attemptNumber():
            (tmp_path / f"stage {task.stageId()}").touch()
            raise OSError("the machine was lost")

    monkeypatch.setattr(_rounds, "_train_shard", failing_once)
    again = FFMClassifier(**QUICK).fit(frame_of(ads[0]))
    assert len(list(tmp_path.iterdir())) >= QUICK["epochs"] - 1
    np.testing.assert_array_equal(weights_of(again), weights_of(fitted))


def test_merging_by_key_equals_merging_on_the_driver(fitted, frame_of, ads, monkeypatch):
    monkeypatch.setattr(_rounds, "DIRECT_BYTES", 0)
    np.testing.assert_array_equal(
        weights_of(FFMClassifier(**QUICK).fit(frame_of(ads[0]))), weights_of(fitted)
    )


def test_large_weights_reach_no_task_whole_and_train_the_same(frame_of, monkeypatch, tmp_path):
    table = simulate_ads(6000).with_columns(
        visitor=(pl.int_range(pl.len()) // 2).cast(pl.String) + "v"
    )
    machine, frame = (
        FFMClassifier(**QUICK | {"partitions": 4, "epochs": 2, "min_count": 1}),
        frame_of(table),
    )
    monkeypatch.setattr(_rounds, "_WARM_ROWS", 1000)
    whole, train_shard = weights_of(machine.fit(frame)), _rounds._train_shard

    def noting(task, subset, plan, n_shards, n_parts):
        (tmp_path / f"{n_shards} {len(task.heads[0].table)}").touch()
        return train_shard(task, subset, plan, n_shards, n_parts)

    monkeypatch.setattr(_shipping, "max_broadcast_bytes", lambda _: 0)
    monkeypatch.setattr(_shipping, "PACKET_BYTES", 2**18)
    monkeypatch.setattr(_rounds, "_train_shard", noting)
    np.testing.assert_array_equal(weights_of(machine.fit(frame)), whole)
    held = [int(path.name.split()[1]) for path in tmp_path.glob("4 *")]
    assert 0 < max(held) < 0.5 * len(whole)


def test_empty_skewed_and_sorted_partitions(fitted, frame_of, ads):
    train, test = ads
    skewed = frame_of(train.sort("clicked")).repartition(5, "clicked")
    losses = [
        log_loss(test["clicked"], model.to_local().predict_proba(test))
        for model in (fitted, FFMClassifier(**QUICK).fit(skewed))
    ]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


def test_more_partitions_than_rows(spark):
    rows = [
        ("USA", "Link", "North", 1),
        ("China", "Picture", "East", 1),
        ("China", "Link", "East", 0),
    ]
    frame = spark.createDataFrame(
        rows, "Country string, Ad_type string, Ad_location string, is_clicked int"
    )
    scores = probabilities(FFMClassifier(partitions=4, epochs=3).fit(frame), frame)
    assert min(scores[:2]) > scores[2]


def test_the_vocabulary_is_the_local_one_though_roles_come_from_a_sample(frame_of, monkeypatch):
    monkeypatch.setattr(_pilot, "SAMPLE_ROWS", 1500)
    random = np.random.default_rng(0)
    table = simulate_clicks(5000, counts=2, categories=3, vocabulary=3000).with_columns(
        tags=pl.Series(random.choice(["a|b", "b", "", "c|a|d"], 5000)),
        # Over a longer span, the periods of these dates would be cut from the sample.
        when=pl.Series(random.integers(0, 2**20, 5000) * 10**6).cast(pl.Datetime),
        price=random.normal(size=5000),
        shown=random.integers(0, 3, 5000),
        row_id=pl.int_range(5000),
    )
    options = {"label": "clicked", "weight": "shown", "min_count": 2, "epochs": 1, "l2": 0.0}
    ours = FMClassifier(**options).fit(frame_of(table).repartition(3))._model.encoder
    theirs = fl.FMClassifier(**options).fit(table)._model.encoder
    assert ours.field_names == theirs.field_names
    assert "row_id" not in ours.columns
    assert _labels(ours) == _labels(theirs)
    shares = ([field.rare_share for field in encoder.fields] for encoder in (ours, theirs))
    np.testing.assert_allclose(*shares, atol=2e-4)


def test_lists_vectors_and_spellings_are_read_as_locally(frame_of, monkeypatch):
    monkeypatch.setattr(_pilot, "SAMPLE_ROWS", 600)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(2000, 3))
    table = pl.DataFrame(
        {
            "clicked": (vectors[:, 0] > 0).astype(int),
            "vector": pl.Series(vectors.tolist()),
            "tags": random.choice(["red, green", "green", "blue, red, green"], 2000),
            "genres": random.choice(["['a', 'b']", "['b']", "[]"], 2000),
            "member": random.random(2000) < 0.5,
            "site": [*random.choice(["News", "Shop"], 1999), "TRUE"],
            "day": ["2024-03-31"] * 1999 + ["2024/04/01"],
        }
    )
    options = {"label": "clicked", "n_factors": 0, "epochs": 3, "l2": 0.0, "learning_rate": 0.2}
    options["min_count"] = 1  # A rare value leaves no spelling behind, and "TRUE" occurs once.
    model = FMClassifier(**options).fit(frame_of(table).repartition(2))
    ours, theirs = model._model.encoder, fl.FMClassifier(**options).fit(table)._model.encoder
    assert [(each["field"], each["role"]) for each in ours.describe()] == [
        (each["field"], each["role"]) for each in theirs.describe()
    ]
    assert (ours.sums_items, ours.spellings) == (True, theirs.spellings)
    respelled = table.with_columns(
        pl.col("member").cast(pl.Int8), pl.col("site").str.to_uppercase()
    )
    scores = probabilities(model, frame_of(respelled))
    np.testing.assert_allclose(scores, model.to_local().predict_proba(table)[:, 1], atol=1e-6)
    assert np.mean((scores > 0.5) == table["clicked"].to_numpy()) > 0.9


def test_bins_of_very_many_numbers_come_from_a_sample(frame_of, monkeypatch):
    monkeypatch.setattr(_vocabulary, "MAX_RARE_NUMBERS", 2000)
    x = np.random.default_rng(0).random(20_000)
    frame = frame_of(pl.DataFrame({"x": x, "y": 100 + 10 * x}))
    model = FFMRegressor(label="y", **QUICK).fit(frame)
    np.testing.assert_allclose(
        model._model.encoder.fields[0].edges, np.arange(1, 16) / 16, atol=0.04
    )
    assert np.std(model.transform(frame).toArrow()["prediction"].to_numpy() - 10 * x) < 0.6


def test_pipeline_cross_validation_save_and_load(frame_of, ads, tmp_path):
    train, test = map(frame_of, ads)
    machine = FMClassifier(label="clicked", l2=0.002, learning_rate=0.1, epochs=2, ignore=["late"])
    pipeline = Pipeline(
        stages=[SQLTransformer(statement="SELECT *, hour > 20 AS late FROM __THIS__"), machine]
    )
    pipeline.save(str(tmp_path / "unfitted"))
    assert Pipeline.load(str(tmp_path / "unfitted")).getStages()[1].getOrDefault("ignore") == [
        "late"
    ]
    grid = ParamGridBuilder().addGrid(machine.n_factors, [0, 8]).build()
    evaluator = BinaryClassificationEvaluator(labelCol="clicked")
    chosen = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2
    ).fit(train)
    assert 0.6 < chosen.avgMetrics[0] < chosen.avgMetrics[1]
    chosen.bestModel.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    np.testing.assert_array_equal(
        probabilities(loaded, test), probabilities(chosen.bestModel, test)
    )
    assert fl.load(next((tmp_path / "fitted").rglob("model.safetensors"))).n_factors == 8


def test_columns_go_by_spark_mls_names(frame_of, ads):
    frame = frame_of(
        ads[0][:2000].rename({"clicked": "outcome"}).with_columns(shown=pl.col("hour") + 1.0)
    )
    machine = FMClassifier(
        labelCol="outcome", probabilityCol="chance", rawPredictionCol="", **QUICK
    )
    model = machine.setWeightCol("shown").setPredictionCol("guess").fit(frame)
    assert model.transform(frame).columns == [*frame.columns, "chance", "guess"]
    assert {"label": "outcome", "weight": "shown"}.items() <= model.to_local().describe().items()
    with pytest.raises(InputError, match="label and labelCol name different columns"):
        machine.setParams(label="hour").fit(frame)


def test_early_stopping_keeps_the_best_round(frame_of, ads):
    train, test = ads[0][:3000], ads[1]
    both = pl.concat([train.with_columns(late=False), test.with_columns(late=True)])
    model = (
        FFMClassifier(l2=0.0, learning_rate=0.1, partitions=2, valid="late")
        .fit(frame_of(both))
        .to_local()
    )
    losses = [epoch["valid_loss"] for epoch in model.history_]
    assert min(losses) < losses[-1]
    assert log_loss(test["clicked"], model.predict_proba(test)) == pytest.approx(
        min(losses), abs=1e-5
    )


def test_bad_input_is_named(frame_of, ads, fitted):
    frame = frame_of(ads[0])
    third = frame.withColumn(
        "clicked", functions.when(functions.col("hour") == 3, 0.5).otherwise(frame.clicked)
    )
    for estimator, data, message in [
        (FFMClassifier(), third, "third class"),
        (FFMClassifier(label="nope"), frame, "no column 'nope'"),
        (FFMClassifier(), frame.limit(0), "no rows"),
        (
            FFMClassifier(),
            VectorAssembler(inputCols=["hour"], outputCol="v").transform(frame),
            "column 'v' is of type",
        ),
        (FFMClassifier(model="fm"), frame, "takes model='ffm'"),
        (FFMClassifier(partitions=0), frame, "`partitions` takes"),
    ]:
        with pytest.raises(InputError, match=message):
            estimator.fit(data)
    with pytest.raises(InputError, match="no column 'site'"):
        fitted.transform(frame.drop("site"))
    with pytest.raises(InputError, match=r"no parameter 'featuresCol'.*label"):
        FFMClassifier(featuresCol="features")


def test_column_order_and_tiny_weights_do_not_change_a_fit(fitted, frame_of, ads):
    table = ads[0].select(reversed(ads[0].columns)).with_columns(shown=1e-50)
    again = FFMClassifier(label="clicked", weight="shown", **QUICK).fit(frame_of(table))
    np.testing.assert_allclose(weights_of(again), weights_of(fitted), atol=1e-5)


def test_a_stray_label_is_cut_and_no_model_is_worse_than_the_constant(frame_of):
    random = np.random.default_rng(0)
    table = pl.DataFrame({f"c{at}": random.integers(0, 100, 200).astype(str) for at in range(8)})
    ratings = random.integers(1, 6, 200).astype(float)
    frame = frame_of(table.with_columns(rating=np.r_[99_999, ratings[1:]]))
    with pytest.warns(FactorloomWarning) as caught:
        model = (
            FMRegressor(label="rating", learning_rate=5.0, l2=0.0, epochs=1, min_count=1)
            .fit(frame)
            .to_local()
        )
    said = " ".join(str(warning.message) for warning in caught)
    assert "1 label(s) in column 'rating'" in said
    assert "was shrunk" in said
    ratings[0] = 5
    # The constant is the mean of the rows that were not held out, so it is a little off.
    assert np.mean((model.predict(table) - ratings) ** 2) <= ratings.var() * 1.01


def test_an_id_is_not_guessed_to_be_the_label(frame_of):
    with pytest.raises(InputError, match="no column is named like a label"):
        FMRegressor().fit(frame_of(pl.DataFrame({"user_id": [1, 2, 3], "stars": [5, 3, 4]})))


def quick_fit_flags(model_file):
    settings = ("--epochs", 1, "--l2", 0, "--learning-rate", 0.1)
    return ("--spark", MASTER, *settings, "-o", model_file, "--json")


def test_the_first_column_of_a_file_with_no_header_is_the_label(spark, cli, ads, tmp_path):
    ads[0][:500].write_csv(tmp_path / "bare.csv", include_header=False)
    flags = quick_fit_flags(tmp_path / "m")
    fitted = cli("click", "fit", tmp_path / "bare.csv", "--no-header", *flags).json
    assert (fitted["label"], fitted["rows"]) == ("1", 500)


def test_values_in_folder_names_keep_their_zeros(spark, tmp_path):
    for code in ("00123", "00456"):
        (tmp_path / f"zip={code}").mkdir()
        pl.DataFrame({"clicked": [1]}).write_parquet(tmp_path / f"zip={code}" / "part.parquet")
    frame = _files.open_source(spark, InputFile(tmp_path), ReadOptions(), []).frame
    assert sorted(row.zip for row in frame.collect()) == ["00123", "00456"]


@pytest.fixture
def in_tokyo(spark):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    yield
    spark.conf.unset("spark.sql.session.timeZone")


def zoned_times(count, zone):
    start = datetime.datetime(2026, 10, 1, tzinfo=datetime.UTC).timestamp()
    seconds = pl.Series(np.random.default_rng(0).integers(start, start + 90 * 86_400, count))
    return (seconds * 10**6).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)


def test_a_zoned_timestamp_gives_the_local_fits_hours(spark, frame_of, in_tokyo, tmp_path):
    times = zoned_times(3000, "America/Vancouver")
    table = pl.DataFrame({"clicked": times.dt.hour() >= 18, "at": times.clone().scatter(0, None)})
    local, frame = fl.FMClassifier(label="clicked", epochs=3).fit(table), frame_of(table)
    np.testing.assert_allclose(
        probabilities(ClickModel(local), frame.cache()), local.predict_proba(table)[:, 1], 1e-5
    )
    ours = FMClassifier(label="clicked", **QUICK).fit(frame).to_local()
    assert ours.score(table.drop("clicked"), table["clicked"]) > 0.95

    path = str(tmp_path / "by spark")
    frame.write.parquet(path)  # Spark records no zone, so both read UTC.
    expected = local.predict_proba(pl.read_parquet(f"{path}/*.parquet"))[:, 1]
    np.testing.assert_allclose(
        probabilities(ClickModel(local), spark.read.parquet(path)), expected, 1e-5
    )

    spark.conf.set(
        "spark.sql.session.timeZone", "America/Vancouver"
    )  # For a column that no file holds.
    made = frame.withColumn("at", functions.timestamp_micros(functions.unix_micros("at")))
    np.testing.assert_allclose(
        probabilities(ClickModel(local), made), local.predict_proba(table)[:, 1], 1e-5
    )


@pytest.mark.parametrize(
    ("zone", "located"), [("America/Vancouver", True), ("America/St_Johns", False)]
)
def test_zoned_queries_give_the_local_hours(frame_of, in_tokyo, zone, located):
    visits = simulate_city(1000, 40, 100).checkins
    model = fl.Recommender("popular").fit(
        fl.read_checkins(visits if located else visits.drop("lat", "lon"))
    )
    queries = pl.DataFrame(
        {"user": [f"u{number}" for number in range(40)], "time": zoned_times(40, zone)}
    )
    ours = pl.DataFrame(recommend(model, frame_of(queries), k=1).toArrow())
    assert ours["hour"].to_list() == model.recommend_batch(queries, k=1)["hour"].to_list()


@pytest.mark.parametrize(
    ("name", "spell"), [("a.parquet", Path.as_uri), ("a.csv", "file://{}".format)]
)
def test_paths_with_spaces_and_file_urls(spark, cli, ads, tmp_path, name, spell):
    folder = tmp_path / "my data 100% é"
    folder.mkdir()
    getattr(ads[1], f"write_{name[2:]}")(folder / name)
    flags = quick_fit_flags(tmp_path / "m")
    assert cli("click", "fit", spell(folder / name), *flags).json["rows"] == len(ads[1])


def test_a_model_is_saved_through_folders_with_spaces(fitted, tmp_path, monkeypatch):
    scratch = tmp_path / "my temp"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    for path in (f"{tmp_path}/a model", f"file://{tmp_path}/b model"):
        fitted.save(path)
        np.testing.assert_array_equal(weights_of(ClickModel.load(path)), weights_of(fitted))


def test_the_command_reads_csv_as_it_is_read_locally(spark, cli, ads, tmp_path):
    train = ads[0].with_columns(pl.col("site").replace("news1.example", 'say "a; b"'))
    folder = tmp_path / "parts [1]"
    folder.mkdir()
    for number, part in enumerate(train.iter_slices(4000)):
        part.write_csv(
            folder / f"{number}.csv", separator=";", decimal_comma=True, include_bom=True
        )
    flags = (
        "--spark",
        MASTER,
        "--epochs",
        1,
        "--l2",
        0,
        "--learning-rate",
        0.1,
        "-o",
        tmp_path / "m",
    )
    assert cli("click", "fit", folder, *flags, "--json").json["rows"] == len(train)
    local = fl.FFMClassifier(label="clicked", epochs=1, l2=0.0).fit(train)
    assert _labels(fl.load(tmp_path / "m")._model.encoder) == _labels(local._model.encoder)
    (folder / "2.csv").write_text((folder / "1.csv").read_text() + "1;too;short\n")
    assert "2.csv, line 4002: 3 cell(s)" in cli("click", "fit", folder, *flags, status=2).err


def rows_on_spark(spark, path, **options):
    return pl.DataFrame(
        _files.open_source(spark, InputFile(path), ReadOptions(**options), []).frame.toArrow()
    ).rows()


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("_a.csv", 'clicked, site, ad\n1, "x", "p"\n0,"two\nlines","say ""q"""\n', "utf-8"),
        (
            "10:30.csv",
            'Report\r\n\r\nclicked;site;ad\r\n1;x;p\r\n;;\r\n0;"two\nlines";"say ""q"""\r\n',
            "utf-16",
        ),
    ],
)
def test_csv_cells_are_the_local_ones(spark, tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert rows_on_spark(spark, tmp_path / name, encoding=encoding) == [
        ("1", "x", "p"),
        ("0", "two\nlines", 'say "q"'),
    ]


def test_tasks_that_share_a_file_read_each_row_once(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(_csv, "_BYTES_PER_TASK", 1000)
    monkeypatch.setattr(_csv, "count_cores", lambda _: 2)
    pl.select(row=pl.int_range(1_000_000, 1_250_000), note=pl.lit("x")).write_csv(
        tmp_path / "rows.csv"
    )
    frame = _files.open_source(spark, InputFile(tmp_path / "rows.csv"), ReadOptions(), []).frame
    read = pl.DataFrame(frame.select("row", functions.spark_partition_id().alias("task")).toArrow())
    assert (len(read), read["row"].n_unique(), read["task"].n_unique()) == (250_000, 250_000, 2)


def test_csv_parts_are_matched_by_name(spark, tmp_path):
    (tmp_path / "_SUCCESS").write_text("{}")
    (tmp_path / "_a.csv").write_text("clicked;site;price\n1;x;2\n")
    (tmp_path / "b.csv").write_text("Price;clicked;site\n1,5;0;y\n")
    assert rows_on_spark(spark, tmp_path) == [("1", "x", "2"), ("0", "y", "1,5")]
    assert _files.open_source(spark, InputFile(tmp_path), ReadOptions(), []).header.decimal == ","
    for text, message in [
        ("clicked;site\n1;x\n", "c.csv has no column 'price'"),
        ("clicked;site;price;ad\n1;x;2;p\n", "a.csv has no column 'ad'"),
        ("clicked,site,price\n1,x,2.5\n", "c.csv has decimal points"),
    ]:
        (tmp_path / "c.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            rows_on_spark(spark, tmp_path)


def test_no_parquet_part_is_passed_over(spark, tmp_path):
    (tmp_path / "later").mkdir()
    pl.DataFrame({"clicked": [1], "site": ["x"]}).write_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"site": ["y"], "clicked": [0]}).write_parquet(tmp_path / "later" / "b.parquet")
    assert sorted(rows_on_spark(spark, tmp_path)) == [(0, "y"), (1, "x")]
    pl.DataFrame({"clicked": [1]}).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(InputError, match=r"c\.parquet.*'site'"):
        rows_on_spark(spark, tmp_path)
    for name in ("_a.parquet", "10:30.parquet"):
        pl.DataFrame({"clicked": [1]}).write_parquet(tmp_path / name)
        with pytest.raises(InputError, match="Spark skips a file whose name"):
            rows_on_spark(spark, tmp_path / name)


def test_a_url_with_one_slash_goes_to_spark(spark, cli, tmp_path):
    """This Spark has no such file system, and says so."""
    refusal = cli(
        "click", "fit", "dbfs:/data/x.parquet", "--spark", MASTER, "-o", tmp_path / "m", status=2
    ).err
    assert 'No FileSystem for scheme "dbfs"' in refusal


def zip_codes(rows):
    codes = np.random.default_rng(0).choice(["007", "07", "7", "012", "12"], rows)
    return pl.DataFrame({"clicked": np.isin(codes, ["007", "012"]).astype(int), "zip": codes})


def test_validation_data_of_other_types_leaves_the_training_values_alone(frame_of):
    train = zip_codes(600).with_columns(row_id=pl.int_range(600), other=pl.lit("a"))
    valid = train[:200].select(
        pl.col("clicked") == 1, pl.col("zip").cast(pl.Int64), Other=pl.lit("b")
    )
    with pytest.warns(
        FactorloomWarning,
        match="validation data: 100% of the values in column 'other' were not seen",
    ):
        ours = FFMClassifier(label="clicked", **QUICK).fit(frame_of(train), valid=frame_of(valid))
    local = fl.FFMClassifier(label="clicked", epochs=1, l2=0.0).fit(train)
    assert _labels(ours._model.encoder) == _labels(local._model.encoder)
    assert "007" in " ".join(_labels(ours._model.encoder))


@pytest.mark.parametrize(
    ("negative", "positive"), [(1, 0), ("1", "0"), (True, False), ("yes", "no")]
)
def test_vectors_are_in_label_order_whichever_class_is_positive(frame_of, negative, positive):
    table = zip_codes(200)
    labels = np.where(table["clicked"], negative, positive)
    local = fl.FMClassifier(2, positive=positive, epochs=10, l2=0.0, learning_rate=0.2).fit(
        table.select("zip"), labels
    )
    scored = ClickModel(local).transform(frame_of(table))
    rows = scored.collect()
    np.testing.assert_allclose(
        [row.probability for row in rows], local.predict_proba(table), atol=1e-6
    )
    assert [row.prediction for row in rows] == table["clicked"].to_list()
    assert [row.rawPrediction[1] > 0 for row in rows] == (table["clicked"] == 1).to_list()


def test_the_evaluator_agrees_with_a_fit_whose_positive_class_is_zero(frame_of, ads):
    model = FFMClassifier(positive="0", **QUICK).fit(frame_of(ads[0]))
    assert model.classes == [0, 1]
    assert (
        BinaryClassificationEvaluator(labelCol="clicked").evaluate(
            model.transform(frame_of(ads[1]))
        )
        > 0.7
    )


def test_transform_replaces_no_column(frame_of):
    table = zip_codes(100)
    model, frame = (
        ClickModel(fl.FMClassifier(2, label="clicked", epochs=1).fit(table)),
        frame_of(table),
    )
    for name in ("prediction", "Prediction", "RAWPREDICTION"):
        with pytest.raises(InputError, match=f"already has a column '{name}'"):
            model.transform(frame.withColumn(name, functions.lit(1)))
    with pytest.raises(InputError, match="need different names"):
        model.setProbabilityCol("Prediction").transform(frame)


def test_repeated_names_after_a_join_do_not_shift_the_columns(frame_of):
    table = zip_codes(100)
    local, frame = fl.FMClassifier(2, label="clicked", epochs=3).fit(table), frame_of(table)
    joined = frame.select("clicked", "clicked", "zip")
    np.testing.assert_allclose(
        probabilities(ClickModel(local), joined), local.predict_proba(table)[:, 1], atol=1e-6
    )
    with pytest.raises(InputError, match="more than one column is named 'zip'"):
        ClickModel(local).transform(frame.select("zip", "zip"))


@pytest.mark.parametrize(("name", "partitions"), [("adult", 4), ("visits_nyc", 2)])
def test_real_data_loses_little(spark, cli, real_data, tmp_path, name, partitions):
    folder, losses = real_data / "click" / name, []
    for flags in (("--model", "ffm"), ("--spark", MASTER, "--partitions", partitions)):
        cli(
            "click",
            "fit",
            folder / "train.csv.gz",
            "--valid",
            folder / "valid.csv.gz",
            "-o",
            tmp_path / "m",
            *flags,
        )
        losses.append(
            cli("click", "evaluate", tmp_path / "m", folder / "test.csv.gz", "--json").json[
                "log_loss"
            ]
        )
    assert losses[1] <= 1.02 * losses[0]


@pytest.fixture(scope="module")
def checkins():
    city = simulate_city(5000, 120, 200)
    return fl.Checkins.from_frame(city.checkins, friends=city.friends)


@pytest.mark.parametrize(("name", "solver"), [("tenmf", "als"), ("tenmf-paper", "admm")])
def test_tenmf_reaches_the_local_objective(spark, checkins, name, solver):
    settings = {"n_factors": 6, "epochs": 3, "l2": 0.05, "solver": solver} | (
        {"choose": False} if name == "tenmf" else {}
    )
    jobs = spark.sparkContext._jsc.sc().dagScheduler().numTotalJobs
    before, spread = jobs(), fit_tenmf(fl.TenMF(name, **settings), checkins, spark)
    assert jobs() - before == 3 * 3
    ours, theirs = (
        model.describe()["decompositions"][0]["loss"]
        for model in (spread, fl.TenMF(name, **settings).fit(checkins))
    )
    assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("name", ["ranker", "popular"])
def test_batch_recommendation_equals_the_local_one(frame_of, checkins, name):
    model = fl.Recommender(name).fit(checkins)
    queries = pl.DataFrame(
        {"user": [f"u{number}" for number in range(100, 130)], "hour": np.arange(30) % 24}
    )
    ours = pl.DataFrame(recommend(model, frame_of(queries).repartition(40), k=5).toArrow())
    theirs = model.recommend_batch(queries, k=5)
    assert ours["fallback"].any()
    assert ours.sort("user", "rank").drop("score").equals(theirs.sort("user", "rank").drop("score"))


def test_the_positions_of_queries_count_as_locally(frame_of, checkins):
    model = fl.Recommender("ranker").fit(checkins)
    where = simulate_city(5000, 120, 200).checkins.select("lat", "lon")[:30]
    queries = where.with_columns(user=pl.format("u{}", pl.int_range(100, 130)), hour=12)
    ours = pl.DataFrame(recommend(model, frame_of(queries).repartition(2), k=5).toArrow()).sort(
        "user", "rank"
    )
    theirs, unplaced = (
        model.recommend_batch(table, k=5).sort("user", "rank")
        for table in (queries, queries.drop("lat", "lon"))
    )
    assert ours["place"].to_list() == theirs["place"].to_list() != unplaced["place"].to_list()


def test_item_lists_equal_the_local_ones(frame_of):
    events = simulate_shop(3000, 100, 200).events
    model = fl.ItemRecommender(context=["device"], n_factors=4, epochs=2).fit(events)
    queries = (
        events.select("user", "device")
        .unique("user")
        .vstack(pl.DataFrame({"user": "new", "device": "phone"}))
    )
    ours = pl.DataFrame(recommend(model, frame_of(queries).repartition(3), k=5).toArrow())
    theirs = model.recommend_batch(queries, k=5)
    assert ours.sort("user", "rank").drop("score").equals(theirs.sort("user", "rank").drop("score"))
    assert not recommend(model, frame_of(queries.clear())).count()


def test_rules_give_the_local_lists(frame_of):
    shop = simulate_shop(3000, 100, 200)
    model = fl.ItemRecommender(model="ease", tune=False).fit(shop.events, shop.items)
    queries = shop.events.select("user").unique()
    rules = {"where": ["price<20"], "max_per": {"kind": 1}, "boost": {"price<9": 2}, "skip": 1}
    ours = pl.DataFrame(recommend(model, frame_of(queries).repartition(2), 3, **rules).toArrow())
    ours, theirs, plain = (
        lists.sort("user", "rank")["item"].to_list()
        for lists in (
            ours,
            model.recommend_batch(queries, 3, **rules),
            model.recommend_batch(queries, 3),
        )
    )
    assert ours == theirs != plain


def test_a_list_column_is_a_context(frame_of):
    events = simulate_shop(3000, 100, 200).events.with_columns(
        pl.concat_list("device", pl.lit("web")).alias("seen.on")
    )
    model = fl.ItemRecommender(context=["seen.on"], n_factors=4, epochs=2).fit(events)
    queries = events.select("user", "seen.on").unique("user")
    ours = pl.DataFrame(recommend(model, frame_of(queries), k=5).toArrow()).sort("user", "rank")
    theirs = model.recommend_batch(queries, k=5).sort("user", "rank")
    assert ours.drop("score").equals(theirs.drop("score"))
    np.testing.assert_allclose(ours["score"], theirs["score"], rtol=1e-4, atol=1e-5)


def run_command(*arguments, **environment):
    command = [sys.executable, "-m", "factorloom", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_command_starts_its_own_spark(tmp_path):
    simulate_city(2000, 60, 100).checkins.write_csv(tmp_path / "checkins.csv")
    arguments = (
        "poi",
        "fit",
        tmp_path / "checkins.csv",
        "--model",
        "tenmf-paper",
        "--epochs",
        1,
        "-o",
        tmp_path / "m",
    )
    without_java = run_command(*arguments, "--spark", "local[2]", JAVA_HOME=str(tmp_path))
    assert (without_java.returncode, "install Java 17" in without_java.stderr) == (2, True)
    assert not Path(tmp_path / "m").exists()
    done = run_command(*arguments, "--spark", "local[2]")
    assert done.returncode == 0, done.stderr
    assert len(fl.load(tmp_path / "m").recommend("u1", hour=12)) == 10
