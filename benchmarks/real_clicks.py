"""The five real click sets, and their encoding for the peers."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.features import Features
from benchmarks.folders import REAL_DATA
from benchmarks.losses import loss_of
from benchmarks.peers import Predictions, Task

PARTS = ("train", "valid", "test")


@dataclass(frozen=True)
class ClickSet:
    """The peers are told each column's role. Factorloom is told only `flags`."""

    name: str
    credit: str
    numeric: tuple[str, ...] = ()
    min_count: int = 2
    separators: dict[str, str] = field(default_factory=dict)
    hour_stamps: tuple[str, ...] = ()  # Columns written as YYMMDDHH. The peers get the hour.
    regression: bool = False
    flags: tuple[str, ...] = ()

    def path(self, part: str) -> Path:
        return REAL_DATA / "click" / self.name / f"{part}.csv.gz"

    @property
    def fit_arguments(self) -> list[object]:
        """The training and validation data, as `click fit` takes them."""
        return [self.path("train"), "--valid", self.path("valid"), *self.flags]

    def read(self, part: str) -> tuple[pl.DataFrame, pl.Series]:
        """Return the features and the labels, which are the file's first column."""
        table = pl.read_csv(self.path(part), infer_schema=False).with_columns(
            pl.col(list(self.numeric)).cast(pl.Float64), pl.col(list(self.hour_stamps)).str.tail(2)
        )
        return table[:, 1:], table.to_series().cast(pl.Float64 if self.regression else pl.Int8)

    def losses(self, predictions: Predictions) -> tuple[float, float]:
        """Return the loss of a peer's predictions on valid, and on test."""
        for_valid, for_test = predictions
        valid_loss = loss_of(self.read("valid")[1], for_valid, regression=self.regression)
        test_loss = loss_of(self.read("test")[1], for_test, regression=self.regression)
        return valid_loss, test_loss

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
        # The dense form has a code for each category, and an indicator for each item of a list.
        codes = [pl.col(name) - features.starts[name] for name in categorical]
        indicators = []
        for name in self.separators:
            for index in features.indices(train)[name].explode().unique().sort():
                indicators.append(pl.col(name).list.contains(index).alias(f"{name}={index}"))
        for part, (table, labels) in parts.items():
            features.write_text(table, labels, folder / f"{part}.ffm", fields=True)
            features.write_text(table, labels, folder / f"{part}.svm", fields=False)
            numbers = [table[name] for name in self.numeric]
            dense = features.indices(table).select(*codes, *indicators, *numbers)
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


def click_set(name: str) -> ClickSet:
    return next(clicks for clicks in CLICK_SETS if clicks.name == name)


def present_click_sets() -> list[ClickSet]:
    return [clicks for clicks in CLICK_SETS if clicks.path("train").exists()]
