"""Check-ins that are filtered and split for any tool, as tables in their own ids and local time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.preparation import local_times
from factorloom._poi.data.splits import split_kind
from factorloom._poi.data.visits import Visits
from factorloom._runtime.files import PathLike, check_output
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing, warn
from factorloom._runtime.run import Run
from factorloom._tables import write_csv
from factorloom.errors import InputError
from factorloom.evaluation._places.holdouts import OuterHoldOut, cut_hold_outs, filter_checkins
from factorloom.evaluation._results import PUBLIC_MODULE, Result
from factorloom.evaluation._scores import Figures

_OPTIONAL_FILES = ("friends.csv", "places.csv")
_NANOSECONDS_A_MINUTE = 60 * 10**9


class Split(Result):
    """Check-ins in two parts. Its table has the counts after each filter.

    Attributes:
        train: The check-ins to fit on, with their friends and places.
        test: A `user`, `hour` and `place` for each held-out place that is new to a known user.
        queries: The distinct `user` and `hour` of `test`, as `recommend_batch` takes them.
    """

    __module__ = PUBLIC_MODULE

    train: Checkins
    test: pl.DataFrame
    queries: pl.DataFrame

    def __init__(self, figures: Figures, held_out: OuterHoldOut) -> None:
        super().__init__(figures)
        self.train = Checkins(held_out.train)
        users = held_out.train.user_ids.gather(held_out.queries.user)
        self.queries = pl.DataFrame({"user": users, "hour": held_out.queries.hour})
        true_places = held_out.test.place_ids.gather(held_out.true_place)
        self.test = self.queries[held_out.true_query].with_columns(place=true_places)

    def _table_rows(self) -> list[Figures]:
        return self._figures["preparation"]

    def write(
        self, folder: PathLike, *, exact: bool = False, protect: Sequence[PathLike] = ()
    ) -> list[Figures]:
        """Write the parts as CSV files, and list them with their numbers of rows.

        With `exact`, text that a spreadsheet would run is not escaped. If a file in `protect` would
        be replaced, nothing is written.
        """
        folder = Path(folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {folder}: {error.strerror}") from error

        tables = self._tables_by_file()
        for name in tables:
            check_output(folder / name, *protect)
        for name, table in tables.items():
            write_csv([table], folder / name, exact=exact)
        for name in _OPTIONAL_FILES:
            if name not in tables and (folder / name).exists():
                warn(
                    f"{folder / name} was there before, and is no part of this split; "
                    "remove it if it is an earlier run's"
                )
        return [{"file": str(folder / name), "rows": len(table)} for name, table in tables.items()]

    def _tables_by_file(self) -> dict[str, pl.DataFrame]:
        train = self.train._visits
        place_columns = PlaceCatalog(train).item_columns(np.arange(train.n_places))
        tables = {
            "train.csv": _checkin_table(train, place_columns),
            "test.csv": self.test,
            "queries.csv": self.queries,
        }
        if len(train.friends):
            users = train.user_ids.gather(train.friends[:, 0])
            friends = train.user_ids.gather(train.friends[:, 1])
            tables["friends.csv"] = pl.DataFrame({"user": users, "friend": friends})
        if train.place_public is not None:
            place_columns["public"] = pl.Series(train.place_public)
        if place_columns:
            tables["places.csv"] = pl.DataFrame({"place": train.place_ids} | place_columns)
        return tables


@fork_safe
def prepare(
    checkins: Any,
    *,
    split: str | None = None,
    random_state: int = 0,
    verbose: bool = False,
    **filters: Any,
) -> Split:
    """Filter check-ins, and hold a fifth of them out.

    Args:
        checkins: `Checkins`, or a table or file that `read_checkins` takes with no options.
        split: `future` holds out the latest check-ins, and is the default if they have dates.
            `random` holds out some places of each user.
        random_state: The seed.
        verbose: Show notices and progress on standard error.
        **filters: `since` and `until` are the first and last local days to keep. Then
            `min_place_checkins` and `min_user_places` apply, which are 10 by default.
    """
    seed = Run(random_state).random_state
    with showing(verbose):
        visits, steps = filter_checkins(checkins, filters, paper_minimums=True)
        split_name = split_kind(visits, split)
        (held_out,) = cut_hold_outs(visits, split_name, seed=seed)
    return Split({"split": split_name, "seed": seed, "preparation": steps}, held_out)


def _checkin_table(visits: Visits, place_columns: dict[str, pl.Series]) -> pl.DataFrame:
    columns = {
        "user": visits.user_ids.gather(visits.user),
        "place": visits.place_ids.gather(visits.place),
        **_time_columns(visits),
    }
    for name in ("lat", "lon"):
        if name in place_columns:
            columns[name] = place_columns[name].gather(visits.place)
    return pl.DataFrame(columns)


def _time_columns(visits: Visits) -> dict[str, pl.Series]:
    """The local date and time, or without dates as much of the time as is known."""
    hours = pl.Series(visits.hour)
    if visits.time is not None:
        times = pl.Series(local_times(visits).astype("datetime64[ms]"))
        return {"time": times.dt.to_string("%Y-%m-%d %H:%M:%S"), "hour": hours}
    columns = {"hour": hours}
    if (visits.minute % 60).any():
        nanoseconds = pl.Series(visits.minute.astype(np.int64) * _NANOSECONDS_A_MINUTE)
        columns["time"] = nanoseconds.cast(pl.Time).dt.to_string("%H:%M")
    if visits.weekday is not None:
        columns["weekday"] = pl.Series(visits.weekday)
    return columns
