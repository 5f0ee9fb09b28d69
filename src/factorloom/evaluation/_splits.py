"""Check-ins, filtered and split for any tool."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from factorloom._poi.data.checkins import Checkins
from factorloom._poi.data.splits import split_kind
from factorloom._runtime.files import PathLike
from factorloom._runtime.forks import fork_safe
from factorloom._runtime.messages import showing
from factorloom._runtime.run import Run
from factorloom.evaluation._places.holdouts import OuterHoldOut, filtered, hold_outs
from factorloom.evaluation._places.split_files import query_tables, training_tables, write_tables
from factorloom.evaluation._results import Result


class Split(Result):
    """Check-ins in two parts. Its table has the counts after each filter.

    Attributes:
        train: The check-ins to fit on, with their friends and places.
        test: A `user`, `hour` and `place` for each held-out place that is new to a known user.
        queries: The distinct `user` and `hour` of `test`, as `recommend_batch` takes them.
    """

    train: Checkins
    test: pl.DataFrame
    queries: pl.DataFrame

    def __init__(self, figures: dict[str, Any], held_out: OuterHoldOut) -> None:
        super().__init__(figures)
        self.train, (self.test, self.queries) = Checkins(held_out.train), query_tables(held_out)

    def _records(self) -> list[dict[str, Any]]:
        return self._figures["preparation"]

    @fork_safe
    def write(
        self, folder: PathLike, *, exact: bool = False, protect: Sequence[PathLike] = ()
    ) -> list[dict[str, Any]]:
        """Write the parts as CSV files, and list them with their sizes.

        With `exact`, text that a spreadsheet would run is not escaped. Nothing is written over a file in `protect`.
        """
        train, others = training_tables(self.train._visits)
        tables = {"train.csv": train, "test.csv": self.test, "queries.csv": self.queries} | others
        return write_tables(tables, Path(folder), protect, exact=exact)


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
        split: `future` holds out the latest, and is the default given dates. `random` holds out places of each user.
        random_state: The seed.
        verbose: Show notices and progress on standard error.
        **filters: `since` and `until`, the first and last local days to keep; then `min_place_checkins` and
            `min_user_places`, which are 10 by default.
    """
    Run(random_state)
    with showing(verbose):
        visits, steps = filtered(checkins, filters)
        (held_out,) = hold_outs(visits, kind := split_kind(visits, split), seed=random_state)
    return Split({"split": kind, "seed": random_state, "preparation": steps}, held_out)
