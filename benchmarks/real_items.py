"""The real item sets, each with a warm and a cold split, and a validation part for each split."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix, save_npz

from benchmarks.folders import REAL_DATA
from benchmarks.results import Options

CREDIT = "Data: MovieLens, Harper and Konstan 2015; CiteULike, Wang, Chen and Li 2013."
ABSENT = f"There are no item sets in {REAL_DATA}. Set FACTORLOOM_DATA to their folder."
_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class ItemSplit:
    name: str
    kind: str  # warm, or cold if the test items have no training events

    def __str__(self) -> str:
        return f"{self.name}/{self.kind}"

    def path(self, part: str) -> Path:
        return REAL_DATA / "items" / self.name / self.kind / f"{part}.csv.gz"

    def write(self, folder: Path) -> None:
        """Write the matrices that `ItemTask.load` reads, and the same data as tables."""
        items = pl.read_csv(REAL_DATA / "items" / self.name / "items.csv.gz")
        train = pl.read_csv(self.path("train"))
        test = pl.read_csv(self.path("test"))
        user_ids = pl.concat([train["user"], test["user"]]).unique().sort()
        shape = (len(user_ids), len(items))
        user_code = pl.col("user").replace_strict(user_ids, np.arange(len(user_ids)))
        item_code = pl.col("item").replace_strict(items["item"], np.arange(len(items)))
        train = train.with_columns(user_code, item_code)
        test = test.with_columns(user_code, item_code)
        items = items.with_columns(item_code)

        items.write_parquet(folder / "items.parquet")
        save_npz(folder / "features.npz", _feature_matrix(items))
        parts = {"valid": self._validation_split(train), "test": (train, test)}
        for part, (known, held_out) in parts.items():
            known.write_parquet(folder / f"{part}_train.parquet")
            for name, rows in (("train", known), ("truth", held_out)):
                save_npz(folder / f"{part}_{name}.npz", _ones(rows["user"], rows["item"], shape))
            allowed = np.ones(len(items), bool)
            if self.kind == "cold":
                allowed = np.isin(np.arange(len(items)), held_out["item"])
            np.save(folder / f"{part}_allowed.npy", allowed)

    def _validation_split(self, train: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Hold out some items, or some of each user's events: the latest, if there are times."""
        if self.kind == "cold":
            cold_items = train["item"].unique().sort().sample(fraction=_VALIDATION_SHARE, seed=1)
            is_held_out = pl.col("item").is_in(cold_items.implode())
        else:
            order = pl.col("time") if "time" in train else pl.int_range(pl.len()).shuffle(1)
            n_kept = (pl.len() * (1 - _VALIDATION_SHARE)).ceil()
            is_held_out = (order.rank("ordinal") > n_kept).over("user")
        return train.filter(~is_held_out), train.filter(is_held_out)


def chosen_item_splits(options: Options) -> list[ItemSplit]:
    """Return the splits that are present, and that `--only` names by their set or their kind."""
    splits = []
    for name, kind in product(("movielens_small", "citeulike_a"), ("warm", "cold")):
        split = ItemSplit(name, kind)
        if split.path("train").exists() and options.wants(str(split), kind):
            splits.append(split)
    return splits[:1] if options.quick else splits


def _feature_matrix(items: pl.DataFrame) -> csr_matrix:
    """Return items × features, with a feature for each value of each column."""
    cells = items.select("item", pl.exclude("item").cast(pl.String)).unpivot(index="item")
    cells = cells.with_columns(pl.col("value").str.split("|")).explode("value").drop_nulls()
    feature = (cells["variable"] + "=" + cells["value"]).rank("dense") - 1
    return _ones(cells["item"], feature, (len(items), feature.n_unique()))


def _ones(rows: pl.Series, columns: pl.Series, shape: tuple[int, int]) -> csr_matrix:
    cells = (rows.to_numpy(), columns.to_numpy())
    return csr_matrix((np.ones(len(rows), np.float32), cells), shape).sign()
