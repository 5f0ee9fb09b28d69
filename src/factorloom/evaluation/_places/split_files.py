"""A split as plain tables, in the users' own ids and in local time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.preparation import local_times
from factorloom._poi.data.visits import Visits
from factorloom._runtime.files import PathLike, check_output
from factorloom._runtime.messages import warn
from factorloom._tables import write_csv
from factorloom.errors import InputError
from factorloom.evaluation._places.holdouts import OuterHoldOut

_OPTIONAL_FILES = ("friends.csv", "places.csv")


def query_tables(held_out: OuterHoldOut) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The right answers, and the queries."""
    users = held_out.train.user_ids.gather(held_out.queries.user)
    queries = pl.DataFrame({"user": users, "hour": held_out.queries.hour})
    return queries[held_out.true_query].with_columns(
        place=held_out.test.place_ids.gather(held_out.true_place)
    ), queries


def training_tables(train: Visits) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """The check-ins; and by file name their friends and places, where they have any."""
    details = PlaceCatalog(train).item_columns(np.arange(train.n_places))
    rows = {
        "user": train.user_ids.gather(train.user),
        "place": train.place_ids.gather(train.place),
        **_when(train),
    }
    rows |= {name: details[name].gather(train.place) for name in ("lat", "lon") if name in details}
    tables = {}
    if len(train.friends):
        first, second = (train.user_ids.gather(side) for side in train.friends.T)
        tables["friends.csv"] = pl.DataFrame({"user": first, "friend": second})
    details |= {} if train.place_public is None else {"public": pl.Series(train.place_public)}
    if details:
        tables["places.csv"] = pl.DataFrame({"place": train.place_ids} | details)
    return pl.DataFrame(rows), tables


def _when(visits: Visits) -> dict[str, Any]:
    if visits.time is not None:
        times = pl.Series(local_times(visits).astype("datetime64[ms]"))
        return {"time": times.dt.to_string("%Y-%m-%d %H:%M:%S"), "hour": visits.hour}
    columns: dict[str, Any] = {"hour": visits.hour}
    if (visits.minute % 60).any():
        columns["time"] = (
            pl.Series(visits.minute.astype(np.int64) * 60 * 10**9)
            .cast(pl.Time)
            .dt.to_string("%H:%M")
        )
    return columns | ({} if visits.weekday is None else {"weekday": visits.weekday})


def write_tables(
    tables: dict[str, pl.DataFrame], folder: Path, inputs: Sequence[PathLike], *, exact: bool
) -> list[dict[str, Any]]:
    """Write each table into the folder, unless one would replace an input; and list them."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error
    for name in tables:
        check_output(folder / name, *inputs)
    for name, table in tables.items():
        write_csv([table], folder / name, exact=exact)
    for name in _OPTIONAL_FILES:
        if name not in tables and (folder / name).exists():
            warn(
                f"{folder / name} was there before, and is no part of this split; remove it if it is an earlier run's"
            )
    return [{"file": str(folder / name), "rows": len(table)} for name, table in tables.items()]
