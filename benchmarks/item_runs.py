"""Our side of the item benchmarks, each function called in a process of its own."""

from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

import factorloom as fl
from benchmarks.peers.item_task import ItemTask
from benchmarks.stopwatch import seconds_for
from factorloom._simulate.items import simulate_shop

_PLAIN: dict[str, Any] = {"tune": False}
# Ever longer fits, the last being the default.
LADDER = [
    *(_PLAIN | {"model": "ease", "neighbours": count} for count in (10, 30, 100)),
    *(_PLAIN | {"epochs": epochs} for epochs in (3, 10)),
    {},
]


def default_fit(folder: str, threads: int) -> dict[str, Any]:
    model = _fit(folder, "test", {"threads": threads})
    model.save(Path(folder, "model"))
    return {
        "settings": model.describe()["settings"],
        **model.fit_info_,
        **_measure(model, folder, "test"),
    }


def quickest_to_reach(folder: str, recall: float, threads: int) -> dict[str, Any] | None:
    """The first of the ladder to reach a recall on valid."""
    fits = ((rung, _fit(folder, "valid", rung | {"threads": threads})) for rung in LADDER)
    return next(
        (rung for rung, model in fits if _measure(model, folder, "valid")["recall"] >= recall), None
    )


def timed_fit(folder: str, settings: dict[str, Any], threads: int) -> dict[str, float]:
    """From data frames, so that coding the ids and features counts. The first fit loads the kernels."""
    tables, model = _tables(folder, "test"), fl.ItemRecommender(**settings, threads=threads)
    return {
        "seconds": median(seconds_for(lambda: model.fit(*tables), 1)),
        **_measure(model, folder, "test"),
    }


def top_for_everyone(folder: str, threads: int) -> dict[str, list[float]]:
    """To a table in the users' own ids."""
    return {
        "top": seconds_for(
            fl.load(Path(folder, "model")).set_params(threads=threads).recommend_batch
        )
    }


def write_shop(folder: str, events: int, users: int, items: int) -> None:
    shop = simulate_shop(events + 1000, users, items)
    for name, table in (
        shop._asdict() | {"events": shop.events[:events], "later": shop.events[events:]}
    ).items():
        table.write_csv(Path(folder, f"{name}.csv"))


def _tables(folder: str, part: str) -> list[pl.DataFrame]:
    return [pl.read_parquet(Path(folder, f"{name}.parquet")) for name in (f"{part}_train", "items")]


def _fit(folder: str, part: str, settings: dict[str, Any]) -> fl.ItemRecommender:
    return fl.ItemRecommender(**settings).fit(*_tables(folder, part))


def _measure(model: fl.ItemRecommender, folder: str, part: str) -> dict[str, float]:
    task = ItemTask.load(folder, part)
    lists = model.recommend_batch(task.users, allow=np.flatnonzero(task.allowed))
    return task.measure_lists(lists["item"].cast(pl.Int64).to_numpy().reshape(-1, 10))
