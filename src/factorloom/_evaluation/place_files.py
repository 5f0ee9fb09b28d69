"""A split as plain tables, in the users' own ids and in local time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from factorloom._evaluation.place_splits import SealedHoldOut
from factorloom._poi.data.checkins import Visits
from factorloom._poi.data.lookup import Lookup
from factorloom._poi.data.preparation import local_times
from factorloom._runtime.files import check_output
from factorloom._runtime.messages import notice
from factorloom._tables import write_csv
from factorloom.errors import InputError

_OPTIONAL_FILES = ("friends.csv", "places.csv")


def split_tables(held_out: SealedHoldOut) -> dict[str, pl.DataFrame]:
    """The tables by file name. Friends and places are those of the training part, where it has any."""
    train = held_out.train
    queries = pl.DataFrame({"user": train.user_ids.gather(held_out.queries.user), "hour": held_out.queries.hour})
    test = queries[held_out.true_query].with_columns(place=held_out.test.place_ids.gather(held_out.true_place))
    details = Lookup(train).details(np.arange(train.n_places))
    rows = {"user": train.user_ids.gather(train.user), "place": train.place_ids.gather(train.place), **_when(train)}
    rows |= {name: details[name].gather(train.place) for name in ("lat", "lon") if name in details}
    tables = {"train.csv": pl.DataFrame(rows), "test.csv": test, "queries.csv": queries}
    if len(train.friends):
        first, second = (train.user_ids.gather(side) for side in train.friends.T)
        tables["friends.csv"] = pl.DataFrame({"user": first, "friend": second})
    return tables | ({"places.csv": pl.DataFrame({"place": train.place_ids} | details)} if details else {})


def _when(visits: Visits) -> dict[str, Any]:
    if visits.time is not None:
        times = pl.Series(local_times(visits).astype("datetime64[ms]"))
        return {"time": times.dt.to_string("%Y-%m-%d %H:%M:%S"), "hour": visits.hour}
    columns: dict[str, Any] = {"hour": visits.hour}
    if (visits.minute % 60).any():
        columns["time"] = pl.Series(visits.minute.astype(np.int64) * 60 * 10**9).cast(pl.Time).dt.to_string("%H:%M")
    return columns | ({} if visits.weekday is None else {"weekday": visits.weekday})


def write_tables(
    tables: dict[str, pl.DataFrame], folder: Path, inputs: Sequence[Path | None], *, exact: bool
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
            notice(
                f"{folder / name} was there before, and is no part of this split; remove it if it is an earlier run's"
            )
    return [{"file": str(folder / name), "rows": len(table)} for name, table in tables.items()]
