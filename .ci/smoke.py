"""A smoke test that touches every dependency, through the command, the library and the server.

Run it in an empty folder.
"""

import contextlib
import io
import json
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import cross_val_score

import factorloom as fl
from factorloom._cli.main import main
from factorloom._simulate.city import simulate_city
from factorloom._simulate.clicks import simulate_ads


def command(line: str, status: int = 0) -> None:
    try:
        main(line.split())
    except SystemExit as ending:
        assert (ending.code or 0) == status, f"factorloom {line}: status {ending.code}"


def commands() -> None:
    for line in ("--version", "--help", "click fit --help", "poi fit --help", "poi compare --help"):
        command(line)
    mistakes = {
        "click fit": "Missing argument",
        "click fit x -o y --epochs many": "--epochs",
        "poi fit absent -o y": "absent",
    }
    for line, cause in mistakes.items():
        with contextlib.redirect_stderr(io.StringIO()) as said:
            command(line, status=2)
        assert cause in said.getvalue(), said.getvalue()
    with contextlib.redirect_stderr(io.StringIO()) as said:
        command("click", status=2)
    assert "Error" not in said.getvalue(), said.getvalue()


def clicks() -> None:
    rows = simulate_ads(4000)
    rows.write_csv("rows.csv")
    rows.write_parquet("rows.parquet")
    rows.write_ndjson("rows.jsonl")
    with xlsxwriter.Workbook("rows.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([rows.columns, *rows.rows()]):
            sheet.write_row(number, 0, row)
    command("check rows.csv")
    command("click fit rows.csv --label clicked --model fm --tune --trials 2 -o ads.safetensors")
    command("click evaluate ads.safetensors rows.csv --report clicks.html")
    command("click explain ads.safetensors")
    command("click export ads.safetensors rows.csv -o rows.txt")
    model = fl.load("ads.safetensors")
    expected = model.predict_proba(rows)[:, 1]
    for kind in ("csv", "parquet", "jsonl", "xlsx"):
        command(f"click predict ads.safetensors rows.{kind} -o predictions.csv")
        np.testing.assert_allclose(
            pl.read_csv("predictions.csv")["prediction"], expected, atol=1e-6
        )
    features, labels = rows.drop("clicked"), rows["clicked"]
    assert cross_val_score(fl.FMClassifier(), features, labels, cv=2, scoring="roc_auc").min() > 0.6
    calibrated = CalibratedClassifierCV(fl.FMClassifier(), cv=2).fit(features, labels)
    assert calibrated.score(features, labels) > 0.6
    numbers = np.random.default_rng(0).normal(size=(500, 3))
    assert fl.FMRegressor().fit(numbers, numbers[:, 0]).score(numbers, numbers[:, 0]) > 0.5


def places() -> None:
    city = simulate_city(3000, 60, 120)
    for name, table in city._asdict().items():
        table.write_csv(f"{name}.csv")
    command("poi fit checkins.csv --friends friends.csv --places places.csv -o places.safetensors")
    command("poi recommend places.safetensors --user u7 --hour 19 -k 5 --explain -o top.csv")
    command("poi compare checkins.csv --models user-time,popular --report places.html")
    top = pl.read_csv("top.csv")["place"]
    visited = city.checkins.filter(user="u7")["place"].to_list()
    assert len(top) == 5
    assert not top.is_in(visited).any()
    zoned = city.checkins.drop("place").with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    popular = fl.Recommender("popular").fit(fl.read_checkins(zoned, h3_resolution=8))
    assert len(popular.recommend("u7", 19, k=3)) == 3


def server() -> None:
    arguments = "serve ads.safetensors places.safetensors --port 0"
    serve = [sys.executable, "-m", "factorloom", *arguments.split()]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            query = json.dumps({"user": "u7", "hour": 19, "k": 5}).encode()
            request = urllib.request.Request(
                f"{address}/models/places/recommend", query, {"Content-Type": "application/json"}
            )
            best_place = pl.read_csv("top.csv")["place"][0]
            assert f'"{best_place}"' in fetch(request, timeout=60).read().decode()
            assert "/models" in json.load(fetch(f"{address}/openapi.json", timeout=60))["paths"]
            assert b"factorloom" in fetch(f"{address}/metrics", timeout=60).read()
        finally:
            process.terminate()


if __name__ == "__main__":
    assert not any(Path().iterdir()), "run this in an empty folder"
    commands()
    clicks()
    places()
    server()
