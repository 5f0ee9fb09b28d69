"""The simulated click workload of the speed benchmarks, written once and kept."""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from benchmarks.features import Features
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
    """Criteo-shaped rows with 39 fields. A million rows have about 740,000 distinct features."""
    folder = WORKLOADS / f"clicks_{rows}"
    summary = folder / "summary.json"  # Written last, so that an interrupted run is made again.
    if not summary.exists():
        folder.mkdir(parents=True, exist_ok=True)
        summary.write_text(json.dumps(_write(folder, rows)))
    return ClickWorkload(folder, **json.loads(summary.read_text()))


def _write(folder: Path, rows: int) -> dict[str, int]:
    sizes = {
        "train": rows,
        "held_out": rows // 10,
        "valid": rows // 10,
    }  # Settings are chosen on `valid`.
    parts = {
        part: simulate_clicks(size, seed=seed) for seed, (part, size) in enumerate(sizes.items())
    }
    train = parts["train"].drop(LABEL)
    features = Features(
        train, numeric=[name for name, kind in train.schema.items() if kind.is_numeric()]
    )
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
