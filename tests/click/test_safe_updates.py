"""Later rows need the first fit's columns, and none is lost or learned twice. All simulated."""

import stat
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom.errors import ConflictError, FactorloomWarning, InputError

QUICK = {"n_factors": 2, "l2": 0.002, "learning_rate": 0.1, "threads": 1, "label": "y"}


def log(rows, seed=0):
    random = np.random.default_rng(seed)
    sites = random.integers(0, 8, rows)
    labels = (random.random(rows) < 0.1 + sites / 10).astype(int)
    return pl.DataFrame(
        {"site": [f"s{site}" for site in sites], "device": ["a", "b"] * (rows // 2), "y": labels}
    )


def rows_in(path):
    return fl.load(path).describe()["rows"]


@pytest.mark.parametrize(
    ("first", "size", "epochs"),
    [(200, 20, None), (4000, 20, None), (4000, 1200, None), (200, 20, 1)],
)
def test_threads_that_train_and_predict_lose_no_rows(first, size, epochs):
    model = fl.FMClassifier(**QUICK).fit(log(first)).set_params(epochs=epochs)
    together = threading.Barrier(3)

    def work(thread):
        for turn in range(6):
            batch = log(size, 10 * thread + turn)
            together.wait(60)
            model.partial_fit(batch)
            model.predict_row(batch.row(0, named=True))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert model.describe()["rows"] == first + 18 * size


@pytest.mark.parametrize("side", ["weight", "impressions"])
def test_later_rows_need_the_column_that_weighed_the_first(side, cli, tmp_path, model_file):
    plain = log(300)
    weighted = plain.with_columns(shown=1000)
    plain.write_csv(tmp_path / "plain.csv")
    model = fl.FMClassifier(**QUICK, **{side: "shown"}).fit(weighted)
    model.save(model_file)
    for route in (
        lambda: model.partial_fit(plain),
        lambda: model.fit(plain, resume=True),
        lambda: model.fit(weighted, valid=plain, resume=True),
        lambda: model.fit(weighted, valid=plain),
    ):
        with pytest.raises(InputError, match="no column 'shown'"):
            route()
    resumed = cli(
        "click", "fit", tmp_path / "plain.csv", "--resume", model_file, "-o", model_file, status=2
    )
    assert "no column 'shown'" in resumed.err and rows_in(model_file) == 300
    assert "no column 'shown'" in cli("click", "evaluate", model_file, tmp_path / "plain.csv").err


def test_a_weight_column_that_joins_later_is_needed_from_then_on(cli, tmp_path, model_file):
    log(100, 1).with_columns(w=2).write_csv(tmp_path / "weighted.csv")
    log(100, 2).write_csv(tmp_path / "plain.csv")
    fl.FMClassifier(**QUICK).fit(log(300)).save(model_file)
    resume = "--resume", model_file, "-o", model_file
    cli("click", "fit", tmp_path / "weighted.csv", "--weight", "w", *resume)
    assert "no column 'w'" in cli("click", "fit", tmp_path / "plain.csv", *resume, status=2).err


def test_a_column_that_was_learned_cannot_be_ignored_later():
    model = fl.FMClassifier(**QUICK).fit(log(300)).set_params(ignore=["site"])
    with pytest.raises(InputError, match="learns from column 'site'"):
        model.partial_fit(log(100))


def test_rows_that_count_for_little_or_nothing_are_named():
    model = fl.FMClassifier(**QUICK).fit(log(300), sample_weight=np.full(300, 1000))
    with pytest.warns(FactorloomWarning, match="sample_weight whose mean is 1000"):
        model.partial_fit(log(100))
    for route in (model.partial_fit, model.fit):
        with pytest.warns(FactorloomWarning, match="dropped 50 rows"):
            route(log(100), sample_weight=[0, 1000] * 50)


@pytest.mark.parametrize("flags", [(), ("--epochs", 2)])
def test_a_file_given_twice_is_learned_once(flags, cli, tmp_path, model_file):
    def resume(name, output=model_file):
        return cli(
            "click", "fit", tmp_path / name, "--resume", model_file, "-o", output, "--json", *flags
        )

    for name, seed in (("first.csv", 0), ("monday.csv", 1), ("tuesday.csv", 2)):
        log(300, seed).write_csv(tmp_path / name)
    log(300, 1)[:, ::-1].write_parquet(tmp_path / "monday.parquet")
    fl.FMClassifier(**QUICK).fit(tmp_path / "first.csv", checkpoint=model_file)
    assert [resume(name).json["rows"] for name in ("first.csv", "monday.csv", "tuesday.csv")] == [
        600,
        900,
        1200,
    ]
    fl.load(model_file).partial_fit(log(100, 3)).save(model_file)
    for name in ("monday.csv", "monday.parquet"):
        assert "already taken" in resume(name, tmp_path / f"after {name}").err
        assert (tmp_path / f"after {name}").read_bytes() == model_file.read_bytes()


@pytest.mark.parametrize("epochs", [None, 2])
@pytest.mark.parametrize("first", ["command", "python"])
def test_the_command_and_python_skip_the_same_files(first, epochs, cli, tmp_path, model_file):
    path = tmp_path / "monday.csv"
    log(100, 1).write_csv(path)
    fl.FMClassifier(**QUICK).fit(log(300)).save(model_file)
    command = ["click", "fit", path, "--resume", model_file, "-o", model_file]
    if first == "command":
        cli(*command)
    else:
        fl.load(model_file).fit(path, resume=True).save(model_file)
    assert rows_in(model_file) == 400

    flags = ["--epochs", epochs] if epochs else []
    assert "already taken" in cli(*command, *flags).err
    assert rows_in(model_file) == 400
    model = fl.load(model_file).set_params(epochs=epochs)
    with pytest.warns(FactorloomWarning, match="already taken"):
        model.fit(path, resume=True)
    assert model.describe()["rows"] == 400


@pytest.mark.parametrize("epochs", [None, 2])
def test_a_models_own_checkpoints_are_no_conflict(epochs, model_file):
    fl.FMClassifier(**QUICK).fit(log(300)).save(model_file)
    model = fl.load(model_file).set_params(epochs=epochs)
    for day in (1, 2):
        model.fit(log(300, day), resume=True, checkpoint=model_file)
        assert rows_in(model_file) == 300 + 300 * day
        model.save(model_file)

    fl.load(model_file).partial_fit(log(100, 3)).save(model_file)
    with pytest.raises(ConflictError):
        model.fit(log(300, 4), resume=True, checkpoint=model_file)
    assert rows_in(model_file) == 1000


def test_sparse_text_given_twice_is_learned_once(write):
    model = fl.FMClassifier(2).fit(write("first.svm", "1 1:1\n0 2:1\n"))
    model.fit(write("a.svm", "1 1:1\n0 3:1\n"), resume=True).fit(
        write("b.svm", "1 1:1\n0 3:2\n"), resume=True
    )
    with pytest.warns(FactorloomWarning, match="already taken"):
        model.fit(write("c.svm", "1 1:1\n0 3:1\n"), resume=True)
    assert model.describe()["rows"] == 6


def test_partial_fit_on_the_same_rows_makes_epochs(tmp_path):
    log(100).write_csv(tmp_path / "rows.csv")
    for rows in (log(100), tmp_path / "rows.csv"):
        model = fl.FMClassifier(**QUICK)
        with warnings.catch_warnings(action="error"):
            for _ in range(3):
                model.partial_fit(rows)
        assert model.describe()["rows"] == 300


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_checkpoint_takes_the_mode_of_the_model_that_it_goes_on_from(cli, tmp_path, model_file):
    fl.FMClassifier(**QUICK).fit(log(300)).save(model_file)
    model_file.chmod(0o600)
    log(100, 1).write_csv(tmp_path / "new.csv")
    outputs = [tmp_path / name for name in ("next", "by command", "in Python")]
    cli(
        "click",
        "fit",
        tmp_path / "new.csv",
        "--resume",
        model_file,
        "-o",
        outputs[0],
        "--checkpoint",
        outputs[1],
    )
    fl.load(model_file).fit(log(100, 1), resume=True, checkpoint=outputs[2])
    assert [stat.S_IMODE(path.stat().st_mode) for path in outputs] == [0o600] * 3
