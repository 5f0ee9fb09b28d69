"""Our side of the item benchmarks. Each public function is called in a process of its own."""

from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import polars as pl

import factorloom as fl
from benchmarks.peers.item_task import ItemTask, K
from benchmarks.stopwatch import seconds_for
from factorloom._simulate.items import simulate_shop

# Settings in order of how long a fit takes. The last is the default.
SETTINGS_BY_COST: list[dict[str, Any]] = [
    {"tune": False, "model": "ease", "neighbours": 10},
    {"tune": False, "model": "ease", "neighbours": 30},
    {"tune": False, "model": "ease", "neighbours": 100},
    {"tune": False, "epochs": 3},
    {"tune": False, "epochs": 10},
    {},
]


def default_fit(folder: str, threads: int) -> dict[str, Any]:
    """Fit and save the default model. Return its settings, its time and its test figures."""
    model = fl.ItemRecommender(threads=threads).fit(*_tables(folder, "test"))
    model.save(Path(folder, "model"))
    settings = model.describe()["settings"]
    return {"settings": settings, **model.fit_info_, **_measure(model, folder, "test")}


def quickest_to_reach(folder: str, recall: float, threads: int) -> dict[str, Any] | None:
    """Return the cheapest settings that reach a recall on the validation part, if any do."""
    for settings in SETTINGS_BY_COST:
        model = fl.ItemRecommender(**settings, threads=threads).fit(*_tables(folder, "valid"))
        if _measure(model, folder, "valid")["recall"] >= recall:
            return settings
    return None


def timed_fit(folder: str, settings: dict[str, Any], threads: int) -> dict[str, float]:
    """Time a fit from data frames, which includes encoding the ids and the features."""
    tables = _tables(folder, "test")
    model = fl.ItemRecommender(**settings, threads=threads)
    seconds = median(seconds_for(lambda: model.fit(*tables), repeats=1))
    return {"seconds": seconds, **_measure(model, folder, "test")}


def top_for_everyone(folder: str, threads: int) -> dict[str, list[float]]:
    """Time the lists of all users, as far as a table with their own ids."""
    model = fl.load(Path(folder, "model")).set_params(threads=threads)
    return {"top": seconds_for(model.recommend_batch)}


def write_shop(folder: str, events: int, users: int, items: int) -> None:
    shop = simulate_shop(events + 1000, users, items)
    tables = shop._asdict() | {"events": shop.events[:events], "later": shop.events[events:]}
    for name, table in tables.items():
        table.write_csv(Path(folder, f"{name}.csv"))


def _tables(folder: str, part: str) -> list[pl.DataFrame]:
    return [pl.read_parquet(Path(folder, f"{name}.parquet")) for name in (f"{part}_train", "items")]


def _measure(model: fl.ItemRecommender, folder: str, part: str) -> dict[str, float]:
    task = ItemTask.load(folder, part)
    lists = model.recommend_batch(task.users, K, allow=np.flatnonzero(task.allowed))
    return task.measure_lists(lists["item"].cast(pl.Int64).to_numpy().reshape(-1, K))
