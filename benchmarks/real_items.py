"""The real item sets, their warm and cold splits, and a validation part of the same kind for each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix, save_npz

from benchmarks.folders import REAL_DATA
from benchmarks.results import Options

CREDIT = "Data: MovieLens, Harper and Konstan 2015; CiteULike, Wang, Chen and Li 2013."
ABSENT = f"There are no item sets in {REAL_DATA}. Set FACTORLOOM_DATA to their folder."
_SHARE = 0.2


@dataclass(frozen=True)
class ItemSplit:
    name: str
    kind: str

    def __str__(self) -> str:
        return f"{self.name}/{self.kind}"

    def path(self, part: str) -> Path:
        return REAL_DATA / "items" / self.name / self.kind / f"{part}.csv.gz"

    def write(self, folder: Path) -> None:
        """What `ItemTask.load` reads, and the same as tables, with codes for ids."""
        items = pl.read_csv(REAL_DATA / "items" / self.name / "items.csv.gz")
        train, test = (pl.read_csv(self.path(part)) for part in ("train", "test"))
        ids, users = items["item"], pl.concat([train["user"], test["user"]]).unique().sort()
        codes = [
            pl.col(each.name).replace_strict(each, np.arange(len(each))) for each in (users, ids)
        ]
        train, test, items = (
            train.with_columns(codes),
            test.with_columns(codes),
            items.with_columns(codes[1]),
        )
        items.write_parquet(folder / "items.parquet")
        cells = items.select("item", pl.exclude("item").cast(pl.String)).unpivot(index="item")
        cells = cells.with_columns(pl.col("value").str.split("|")).explode("value").drop_nulls()
        feature = (cells["variable"] + "=" + cells["value"]).rank("dense") - 1
        save_npz(
            folder / "features.npz", _ones(cells["item"], feature, (len(ids), feature.n_unique()))
        )
        for part, (kept, held) in {"valid": self._cut(train), "test": (train, test)}.items():
            kept.write_parquet(folder / f"{part}_train.parquet")
            for name, rows in (("train", kept), ("truth", held)):
                save_npz(
                    folder / f"{part}_{name}.npz",
                    _ones(rows["user"], rows["item"], (len(users), len(ids))),
                )
            new = np.isin(np.arange(len(ids)), held["item"])
            np.save(folder / f"{part}_allowed.npy", new | (self.kind == "warm"))

    def _cut(self, train: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A fifth of the items; or a fifth of each user's events, the latest where there are times."""
        if self.kind == "cold":
            held = pl.col("item").is_in(
                train["item"].unique().sort().sample(fraction=_SHARE, seed=1).implode()
            )
        else:
            order = pl.col("time") if "time" in train else pl.int_range(pl.len()).shuffle(1)
            held = (order.rank("ordinal") > (pl.len() * (1 - _SHARE)).ceil()).over("user")
        return train.filter(~held), train.filter(held)


def _ones(rows: pl.Series, columns: pl.Series, shape: tuple[int, int]) -> csr_matrix:
    return csr_matrix(
        (np.ones(len(rows), np.float32), (rows.to_numpy(), columns.to_numpy())), shape
    ).sign()


def chosen_item_splits(options: Options) -> list[ItemSplit]:
    """Those that are present, and that `--only` names by their beginning or their kind."""
    splits = [
        ItemSplit(name, kind)
        for name in ("movielens_small", "citeulike_a")
        for kind in ("warm", "cold")
    ]
    splits = [
        each
        for each in splits
        if each.path("train").exists() and options.wants(str(each), each.kind)
    ]
    return splits[: 1 if options.quick else None]
