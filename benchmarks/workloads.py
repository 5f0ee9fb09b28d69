"""The simulated click workload of the speed benchmarks, written once and kept."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.features import Features, numeric_columns
from benchmarks.folders import WORKLOADS
from factorloom._simulate.clicks import simulate_clicks

LABEL = "clicked"


@dataclass(frozen=True)
class ClickWorkload:
    """Training and held-out rows, each as `csv`, `ffm` (libffm text) and `svm` (libsvm text)."""

    folder: Path
    rows: int
    held_out_rows: int
    fields: int
    features: int

    def train(self, form: str) -> Path:
        return self.folder / f"train.{form}"

    def held_out(self, form: str) -> Path:
        return self.folder / f"held_out.{form}"

    def held_out_labels(self) -> pl.Series:
        return pl.read_csv(self.held_out("csv"), columns=[LABEL]).to_series()


def click_workload(rows: int) -> ClickWorkload:
    """Return Criteo-shaped rows of 39 fields. A million rows have about 740,000 features."""
    folder = WORKLOADS / f"clicks_{rows}"
    summary = folder / "summary.json"  # Written last, so that an interrupted run is made again.
    if not summary.exists():
        folder.mkdir(parents=True, exist_ok=True)
        summary.write_text(json.dumps(_write(folder, rows)))
    return ClickWorkload(folder, **json.loads(summary.read_text()))


def _write(folder: Path, rows: int) -> dict[str, int]:
    parts = {
        "train": simulate_clicks(rows, seed=0),
        "held_out": simulate_clicks(rows // 10, seed=1),
        "valid": simulate_clicks(rows // 10, seed=2),  # for choosing settings
    }
    train = parts["train"].drop(LABEL)
    features = Features(train, numeric=numeric_columns(train))
    for part, table in parts.items():
        table.write_csv(folder / f"{part}.csv")
        features.write_text(table, table[LABEL], folder / f"{part}.ffm", fields=True)
        features.write_text(table, table[LABEL], folder / f"{part}.svm", fields=False)
    return {
        "rows": rows,
        "held_out_rows": rows // 10,
        "fields": train.width,
        "features": len(features.fields),
    }
