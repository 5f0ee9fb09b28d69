"""The five real click sets, and their encoding for the peers."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.features import Features
from benchmarks.folders import REAL_DATA
from benchmarks.peers import Task

PARTS = ("train", "valid", "test")


@dataclass(frozen=True)
class ClickSet:
    """The peers are told each column's role. Factorloom is told only `flags`."""

    name: str
    credit: str
    numeric: tuple[str, ...] = ()
    min_count: int = 2
    separators: dict[str, str] = field(default_factory=dict)
    hour_stamps: tuple[
        str, ...
    ] = ()  # Columns written as YYMMDDHH, of which the peers get the hour.
    regression: bool = False
    flags: tuple[str, ...] = ()

    def path(self, part: str) -> Path:
        return REAL_DATA / "click" / self.name / f"{part}.csv.gz"

    def read(self, part: str) -> tuple[pl.DataFrame, pl.Series]:
        """The features and the label, which comes first."""
        table = pl.read_csv(self.path(part), infer_schema=False).with_columns(
            *(pl.col(name).cast(pl.Float64) for name in self.numeric),
            *(pl.col(name).str.tail(2) for name in self.hour_stamps),
        )
        return table[:, 1:], table.to_series().cast(pl.Float64 if self.regression else pl.Int8)

    def encode(self, folder: Path) -> Task:
        """Write every part in the forms that the peers read."""
        parts = {part: self.read(part) for part in PARTS}
        train = parts["train"][0]
        features = Features(
            train, numeric=self.numeric, min_count=self.min_count, separators=self.separators
        )
        categorical = [
            name for name in train.columns if name not in (*self.numeric, *self.separators)
        ]
        known = features.indices(train)
        flags = [
            pl.col(name).list.contains(index).alias(f"{name}={index}")
            for name in self.separators
            for index in known[name].explode().unique().sort()
        ]
        for part, (table, labels) in parts.items():
            features.write_text(table, labels, folder / f"{part}.ffm", fields=True)
            features.write_text(table, labels, folder / f"{part}.svm", fields=False)
            codes = [pl.col(name) - features.starts[name] for name in categorical]
            dense = features.indices(table).select(
                *codes, *flags, *(table[name] for name in self.numeric)
            )
            np.save(folder / f"{part}.npy", dense.cast(pl.Float64).to_numpy())
        columns = list(range(len(categorical)))
        return Task(
            folder=str(folder),
            features=len(features.fields),
            regression=self.regression,
            categorical=columns,
        )


CLICK_SETS = (
    ClickSet(
        "criteo_10k",
        "Criteo Labs 2014",
        tuple(f"I{number}" for number in range(1, 14)),
        min_count=5,
    ),
    ClickSet("avazu_30k", "Avazu 2014", min_count=5, hour_stamps=("hour",)),
    ClickSet(
        "adult",
        "Becker and Kohavi 1996",
        ("age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"),
    ),
    ClickSet("visits_nyc", "Yang, Zhang, Zheng and Yu 2015, with sampled negatives"),
    ClickSet(
        "movielens_small",
        "Harper and Konstan 2015",
        ("year",),
        separators={"genres": "|"},
        regression=True,
        flags=("--task", "regression", "--categorical", "user,movie", "--multi", "genres=|"),
    ),
)
