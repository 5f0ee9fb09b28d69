"""The hold-outs that place models are tested on: cut from the check-ins, or read from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins, read_checkins
from factorloom._poi.data.preparation import PAPER_MINIMUM, Filters, FilterStep, prepare
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.splits import HeldOut, split
from factorloom._poi.data.visits import Visits
from factorloom._recommend.ids import UNKNOWN
from factorloom.errors import InputError
from factorloom.evaluation._bootstrap import Bootstrap
from factorloom.evaluation._options import TestSet
from factorloom.evaluation._scores import Scores, list_scores

FILTER_NAMES = {field.name for field in fields(Filters)}

_NO_QUERY = "no held-out check-in is by a known user at a place new to them"
_HOURLY = Slots(24)


@dataclass(frozen=True, eq=False)
class OuterHoldOut(HeldOut):
    """A hold-out for a final test. Its training part lacks even the ids that occur only later.

    A place that only the test rows have gets a code after those of the training part.
    """

    test: Visits  # The test rows of known users.

    @classmethod
    def from_rows(cls, train: Visits, rows: pl.DataFrame) -> Self:
        """Make hourly queries from a table of `user` and `place` ids, `minute` and `weekday`."""
        catalog = PlaceCatalog(train)
        user = catalog.user_codes(rows["user"].to_list())
        is_known = user != UNKNOWN
        rows = rows.filter(is_known)

        # The catalogue also has codes for listed places with no check-in. Those count as new too.
        place = catalog.item_codes(rows["place"].to_list())
        is_new = (place == UNKNOWN) | (place >= train.n_places)
        new_ids, new_code = np.unique(rows["place"].filter(is_new).to_numpy(), return_inverse=True)
        place[is_new] = train.n_places + new_code

        test = Visits(
            user_ids=train.user_ids,
            place_ids=pl.concat([train.place_ids, pl.Series(new_ids.tolist(), dtype=pl.String)]),
            user=user[is_known],
            place=place,
            minute=rows["minute"].to_numpy(),
            weekday=None if rows["weekday"].has_nulls() else rows["weekday"].to_numpy(),
        )
        return cls.by_slot(train, test, _HOURLY)

    @classmethod
    def by_slot(cls, train: Visits, test: Visits, slots: Slots) -> Self:
        """Make one query for each user and slot of the day."""
        held_out = HeldOut.of(replace(train, place_ids=test.place_ids), test, slots)
        return cls(
            train=train,
            queries=held_out.queries,
            slot=held_out.slot,
            true_query=held_out.true_query,
            true_place=held_out.true_place,
            test=test,
        )

    def score(self, lists: np.ndarray) -> Scores:
        """Score a list of places for each query."""
        n_visited_places = len(np.unique(self.train.counts.indices))
        return list_scores(lists, self.hits(lists), self.n_true, n_visited_places)


def bootstrap_over(held_outs: Sequence[HeldOut], seed: int = 0) -> Bootstrap:
    """The bootstrap over the queries of these cuts, end to end. It matches users by their ids."""
    users = pl.concat([cut.train.user_ids.gather(cut.queries.user) for cut in held_outs])
    slots = np.concatenate([cut.slot for cut in held_outs])
    cuts = np.repeat(np.arange(len(held_outs)), [len(cut) for cut in held_outs])
    return Bootstrap(users, seed, slots=slots, cuts=cuts)


def read_visits(checkins: Any) -> Visits:
    """The coded check-ins of `Checkins`, a table or a file."""
    if not isinstance(checkins, Checkins):
        checkins = read_checkins(checkins)
    return checkins._visits


def filter_checkins(
    checkins: Any, filters: Mapping[str, Any], *, paper_minimums: bool
) -> tuple[Visits, list[FilterStep]]:
    """Return the check-ins that pass the filters, and the counts after each filter.

    With `paper_minimums`, a minimum that is not given is the TenMF paper's. Otherwise it is 0.
    """
    unknown = filters.keys() - FILTER_NAMES
    if unknown:
        raise InputError(f"there is no argument or filter called {min(unknown)}")
    minimum = PAPER_MINIMUM if paper_minimums else 0
    defaults = Filters(min_place_checkins=minimum, min_user_places=minimum)
    given = {name: value for name, value in filters.items() if value is not None}
    checked = replace(defaults, **given)
    return prepare(read_visits(checkins), checked)


def cut_hold_outs(
    visits: Visits, split_name: str, cuts: int = 1, seed: int = 0
) -> list[OuterHoldOut]:
    """Make one hold-out, or rolling cuts in time with the oldest first.

    Each rolling cut is the future split of the next one's training data.
    """
    if cuts > 1 and split_name != "future":
        raise InputError("rolling cuts are made in time, so they need dates and the future split")
    held_outs: list[OuterHoldOut] = []
    for n_made in range(cuts):
        train, test = split(visits, split_name, seed)
        visits = train.compact()
        held_out = OuterHoldOut.from_rows(visits, _rows_by_id(test))
        if not len(held_out) and n_made:
            raise InputError(
                f"these check-ins allow only {n_made} cut(s): before that, {_NO_QUERY}"
            )
        if not len(held_out):
            raise InputError(f"there is nothing to test on: {_NO_QUERY}")
        held_outs.insert(0, held_out)
    return held_outs


def read_hold_out(
    catalog: PlaceCatalog, train: Visits, test: TestSet
) -> tuple[OuterHoldOut, dict[str, int]]:
    """Make queries from test rows with `user`, `place`, and `hour` or `time`.

    `train` is all the check-ins that the model knows, and `catalog` reads rows as the model does.
    Return the hold-out, and the counts of the rows that were read, skipped and bound to be missed.
    """
    if isinstance(test.source, Checkins):
        rows = _rows_by_id(test.source._visits)
    else:
        rows = catalog.read(test.source, ("user", "place", "time"), test.reading, test.columns)
    held_out = OuterHoldOut.from_rows(train, rows)
    known = held_out.test
    if not len(held_out):
        hint = (
            "were they part of the training data?" if len(known) else "none of its users is known"
        )
        raise InputError(f"{test.name}: {_NO_QUERY}; {hint}")

    visit_counts = replace(train, place_ids=known.place_ids).counts
    row_counts = {
        "rows": len(rows),
        "skipped_unknown_users": len(rows) - len(known),
        "skipped_revisits": int(np.count_nonzero(visit_counts[known.user, known.place])),
        "missed_unknown_places": int(np.count_nonzero(~np.isin(known.place, train.place))),
    }
    return held_out, row_counts


def visits_with_updates(catalog: PlaceCatalog) -> Visits:
    """A model's training check-ins and those of any later updates, in the model's codes."""
    visits = catalog.visits
    live = catalog.live
    if not len(live.later) and catalog.n_items == visits.n_places:
        return visits
    return Visits(
        user_ids=live.users.at(np.arange(len(live.users))),
        place_ids=catalog.ids_of(np.arange(catalog.n_items)),
        user=np.concatenate([visits.user, live.later["user"]]),
        place=np.concatenate([visits.place, live.later["place"]]),
        minute=np.concatenate([visits.minute, live.later["minute"]]),
    )


def _rows_by_id(visits: Visits) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "user": visits.user_ids.gather(visits.user),
            "place": visits.place_ids.gather(visits.place),
            "minute": visits.minute,
            "weekday": visits.weekday,
        }
    )
