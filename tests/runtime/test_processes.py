"""Real processes under signals, limits, forks and threads."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._simulate.city import simulate_city
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import InputError

COMMAND = [sys.executable, "-m", "factorloom"]
ENDLESS = ["--epochs", "100000", "--no-early-stop"]
ROWS, CITY = simulate_ads(2000), simulate_city(1500, 50, 100)


@pytest.fixture
def folder(tmp_path):
    simulate_ads(5000).write_csv(tmp_path / "rows.csv")
    (tmp_path / "model").write_bytes(b"yesterday")
    return tmp_path


def run(folder, *arguments, limit=None, **environment):
    def restrict():
        if limit:
            resource.setrlimit(limit[0], (limit[1], limit[1]))

    options = {
        "cwd": folder,
        "capture_output": True,
        "text": True,
        "env": os.environ | environment,
        "timeout": 600,
    }
    return subprocess.run([*COMMAND, *map(str, arguments)], preexec_fn=restrict, **options)


def untouched(folder):
    return (folder / "model").read_bytes() == b"yesterday" and not list(folder.glob(".model*"))


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_an_interrupted_fit_leaves_the_old_model_and_a_checkpoint(cli, folder, sent, status):
    fit = [*COMMAND, "click", "fit", "rows.csv", "-o", "model", "--checkpoint", "latest", *ENDLESS]
    options = {"cwd": folder, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        fit, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as process:
        while not (folder / "latest").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(sent)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == status
    assert untouched(folder)
    cli("click", "fit", folder / "rows.csv", "--resume", folder / "latest", "-o", folder / "model")
    assert (
        cli("click", "evaluate", folder / "model", folder / "rows.csv", "--json").json["auc"] > 0.7
    )


def test_a_full_disk_leaves_the_old_model_and_output(cli, folder):
    cli("click", "fit", folder / "rows.csv", "-o", folder / "good")
    for arguments in (("fit", "rows.csv"), ("predict", "good", "rows.csv")):
        done = run(folder, "click", *arguments, "-o", "model", limit=(resource.RLIMIT_FSIZE, 4096))
        assert (done.returncode, "nothing was replaced" in done.stderr) == (2, True), done.stderr
        assert untouched(folder)


@pytest.mark.parametrize("job", ["click", "poi"])
def test_a_model_too_large_for_memory_is_refused_with_its_size(folder, job):
    if job == "click":
        (folder / "data").write_text(
            "".join(f"{row % 2} {row % 1000}:{row}:1\n" for row in range(5000))
        )
    else:
        (folder / "data").write_text(
            "user,place,hour\n" + "".join(f"u{row},p{row},9\n" for row in range(400_000))
        )
    flags = ("--model", "tenmf-paper") if job == "poi" else ()
    done = run(
        folder,
        job,
        "fit",
        "data",
        *flags,
        "--factors",
        1000,
        "-o",
        "model",
        limit=(resource.RLIMIT_DATA, 3 * 10**9),
    )
    assert (done.returncode, "GB of memory, of 3.0 GB" in done.stderr) == (2, True), done.stderr
    assert untouched(folder)


def test_help_does_not_import_numba(folder):
    imports = run(folder, "click", "fit", "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert " typer" in imports
    assert "numba" not in imports


def test_output_to_a_cp1252_pipe_escapes_what_it_lacks(folder):
    ROWS.with_columns(pl.col("country") + "東").rename({"country": "país国"}).write_csv(
        folder / "広告.csv"
    )
    CITY.checkins.with_columns(pl.col("place") + "東").write_csv(folder / "city.csv")

    def output(line, status=0, encoding="cp1252"):
        environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
        done = subprocess.run(
            [*COMMAND, *line.split()], cwd=folder, env=environment, capture_output=True, timeout=600
        )
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).decode(encoding)

    assert "Usage" in output("poi fit --help")
    assert r"\u7121.csv" in output("check 無.csv", status=2)
    assert r"país\u56fd" in output("check 広告.csv")
    assert r"\u578b" in output("click fit 広告.csv --label clicked --model linear -o 型")
    assert "東" in output("click predict 型 広告.csv --keep país国 --quiet", encoding="utf-8")
    assert r"\u578b" in output("poi fit city.csv --model popular -o 型")


def test_a_second_run_compiles_nothing(folder):
    fit = "click", "fit", "rows.csv", "-o", "model"
    log = [run(folder, *fit, NUMBA_DEBUG_CACHE="1").stdout for _ in range(2)][1]
    assert "data loaded" in log
    assert "data saved" not in log


def test_it_works_where_no_cache_can_be_written(folder):
    """A file stands where each cache folder would be, which stops even root."""
    package = shutil.copytree(
        Path(fl.__file__).parent, folder / "install/factorloom", ignore=lambda *_: ["__pycache__"]
    )
    for each in [path.parent for path in package.rglob("__init__.py")]:
        (each / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(folder / "rows.csv"))
    fit = "click", "fit", "rows.csv", "--model", "linear", "-o", "model"
    done = run(folder, *fit, PYTHONPATH=str(package.parent), NUMBA_DEBUG_CACHE="1", **nowhere)
    assert (done.returncode, "[cache]" in done.stdout) == (0, False), done.stderr
    assert len(fl.load(folder / "model").predict(folder / "rows.csv")) == 5000


def both_jobs():
    clicks = (
        fl.FFMClassifier(label="clicked", epochs=2, threads=1).fit(ROWS).predict_proba(ROWS)[:, 1]
    )
    places = (
        fl.TenMF("tenmf-paper", n_factors=4)
        .fit(fl.read_checkins(CITY.checkins))
        .recommend("u1", hour=12)
    )
    return np.concatenate([clicks, places["score"].to_list()])


def test_threads_may_fit_and_predict_at_once():
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: both_jobs(), range(4)):
            np.testing.assert_allclose(result, both_jobs(), rtol=1e-4)


def in_a_forked_child(model, rows, folder):
    """Every public call that handles a table."""
    with pytest.raises(InputError, match=r"features|country"):
        model.predict([{"site": "a"}])
    model.save(folder / "clicks")
    clicks = fl.load(folder / "clicks")
    assert clicks.partial_fit(rows, rows["clicked"].to_numpy()) is clicks
    assert clicks.predict_row(rows.row(0, named=True)) != model.predict_row(rows.row(0, named=True))
    assert len(clicks.explain(rows[:1])) and len(clicks.embeddings()) and clicks.describe()
    fl.Recommender().fit(fl.Checkins.from_frame(CITY.checkins)).save(folder / "places")
    places = fl.load(folder / "places")
    assert (
        len(places.recommend_batch({"user": ["u1"], "hour": [9]}))
        == len(places.similar_places(places.places()["place"][0]))
        == 10
    )
    assert len(places.visited_places("u1")) and places.describe()
    return both_jobs()


def test_a_forked_child_fits_and_predicts(tmp_path):
    before, rows = both_jobs(), pl.concat([ROWS] * 50, rechunk=False)
    model = fl.FFMClassifier(epochs=1).fit(ROWS.drop("clicked"), ROWS["clicked"])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        after = pool.apply_async(in_a_forked_child, (model, rows, tmp_path)).get(120)
    np.testing.assert_allclose(after, before, rtol=1e-4)
