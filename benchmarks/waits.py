"""Whole commands on real data, whose time a user waits for."""

import sys
from pathlib import Path

import polars as pl

from benchmarks.folders import REAL_DATA
from benchmarks.processes import Missing, factorloom, run, scratch
from benchmarks.real_clicks import click_set
from benchmarks.turns import Figures

FEW_ROWS = 20
_REPEATS = 5
_CITY = REAL_DATA / "checkins" / "gowalla_nyc" / "snap"


def _present(path: Path) -> Path:
    if not path.exists():
        raise Missing(f"there is no {path}")
    return path


def predict_few_rows() -> Figures:
    adult = click_set("adult")
    with scratch() as folder:
        model = folder / "model.safetensors"
        rows = folder / "rows.csv"
        factorloom("click fit", _present(adult.path("train")), "-o", model, model="ffm", epochs=1)
        pl.read_csv(adult.path("test"), n_rows=FEW_ROWS).write_csv(rows)
        return {"wait": [factorloom("click predict", model, rows).seconds for _ in range(_REPEATS)]}


def import_dependencies() -> Figures:
    command = [sys.executable, "-c", "import numpy, polars, numba"]
    return {"wait": [run(command).seconds for _ in range(_REPEATS)]}


def fit_places(environment: dict[str, str] | None = None) -> Figures:
    checkins = _present(_CITY / "totalCheckins.txt.gz")
    with scratch() as folder:
        flags = ["--friends", _CITY / "edges.txt.gz", "-o", folder / "model.safetensors"]
        return {"wait": [factorloom("poi fit", checkins, *flags, environment=environment).seconds]}
