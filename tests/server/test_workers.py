"""Several workers behind one port, and the hourly update that the manual describes."""

import re
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import polars as pl
import psutil
import pytest

import factorloom as fl
from factorloom._simulate.clicks import simulate_ads

pytestmark = pytest.mark.slow
ROW = simulate_ads(1, seed=5).row(0, named=True)
TOKEN = {"authorization": "Bearer sesame"}


def predict(server, row=ROW, headers=TOKEN):
    """Each on a new connection, which any worker may take."""
    return server.client.post(
        "/models/ads/predict", json={"rows": [row]}, headers=headers | {"connection": "close"}
    )


def test_workers_share_weights_and_metrics_and_survive_a_swap_and_a_death(serve, tmp_path, until):
    rows = simulate_ads(20_000).with_columns(visitor=pl.int_range(pl.len()).cast(pl.String))
    settings = {
        "label": "clicked",
        "categorical": ["visitor"],
        "min_count": 1,
        "epochs": 1,
        "early_stop": False,
    }
    path = tmp_path / "ads.safetensors"
    model = fl.FFMClassifier(128, learning_rate=0.02, **settings).fit(rows)
    model.save(path, optimiser=False)
    server, row = serve(path, "--workers", 2, token="sesame"), ROW | {"visitor": "nobody"}
    assert {predict(server, row, {}).status_code for _ in range(10)} == {401}
    old = {predict(server, row).json()["version"] for _ in range(40)}
    until(lambda: server.metric('factorloom_prediction_count{model="ads"}') == 40)
    until(
        lambda: (
            server.metric(
                'factorloom_request_seconds_count{model="ads",route="predict",status="200"}'
            )
            == 40
        )
    )
    assert server.metric("process_cpu_seconds_total") is None
    until(lambda: server.metric('factorloom_unseen_share{field="visitor",model="ads"}') == 1)
    assert server.metric('factorloom_unseen_share{field="country",model="ads"}') == 0

    for start in range(0, 20_000, 1000):
        server.client.post(
            "/models/ads/predict",
            json={"rows": rows[start : start + 1000].drop("time", strict=False).to_dicts()},
            headers=TOKEN | {"connection": "close"},
        )
    maps = server.mapped_copies()
    assert len(maps) == 2 and sum(each.rss for each in maps) > 0.9 * path.stat().st_size
    assert sum(each.anonymous for each in maps) < 0.01 * path.stat().st_size

    answers, stop = [], threading.Event()

    def load():
        while not stop.is_set():
            try:
                answers.append(predict(server, row).json()["version"])
            except httpx.TransportError:
                answers.append("lost")

    thread = threading.Thread(target=load)
    thread.start()
    try:
        fl.FFMClassifier(2, **settings).fit(rows[:500]).save(path)
        until(lambda: "Took up the new ads" in server.log.read_text())
        assert "lost" not in answers
        dead = server.workers()[0]
        dead.kill()
        until(lambda: len(server.workers()) == 2 and dead not in server.workers())
    finally:
        stop.set()
        thread.join()
    assert answers.count("lost") <= 1 and len(set(answers) - {"lost"}) == 2
    next(worker for worker in sorted(server.workers(), key=psutil.Process.create_time)).kill()
    assert {predict(server, row).json()["version"] for _ in range(5)}.isdisjoint(old)
    assert server.metric('factorloom_reloads_total{model="ads",outcome="loaded"}') == 1
    family = psutil.Process(server.process.pid).children()
    server.process.kill()
    until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))


def test_the_manuals_hourly_update_swaps_a_good_hour_in_and_keeps_a_bad_one_out(
    serve, tmp_path, until
):
    manual = (Path(__file__).parents[2] / "docs" / "fresh.md").read_text()
    script = re.search(r"```sh\n(#!/bin/sh\n.*?)```", manual, re.DOTALL)[1]
    fl.FFMClassifier(4, label="clicked").fit(simulate_ads(3000)).save(tmp_path / "ads.safetensors")
    simulate_ads(4000, seed=1).write_csv(tmp_path / "valid.csv")
    server, hour = serve(tmp_path / "ads.safetensors"), simulate_ads(10_000, seed=2)
    first = predict(server).json()["version"]

    def update(rows):
        rows.write_csv(tmp_path / "hour.csv")
        command = [
            "sh",
            "-c",
            script.replace("factorloom ", f"{sys.executable} -m factorloom "),
            "update",
            "hour.csv",
            "valid.csv",
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert update(hour.with_columns(clicked=0)).returncode == 3
    assert predict(server).json()["version"] == first and "Took up" not in server.log.read_text()
    done = update(hour)
    assert done.returncode == 0, done.stderr
    until(lambda: predict(server).json()["version"] != first)
    assert predict(server).json()["predictions"] == [
        fl.load(tmp_path / "ads.safetensors").predict_row(ROW)
    ]
    assert fl.load(tmp_path / "previous.safetensors").describe()["rows"] == 3000
