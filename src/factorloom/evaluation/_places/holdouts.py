"""The hold-outs that models are compared on: cut from the check-ins, or read from a test file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from factorloom._poi.catalog import PlaceCatalog
from factorloom._poi.data.checkins import Checkins, read_checkins
from factorloom._poi.data.preparation import PAPER_MINIMUM, Filters, prepare
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.splits import HeldOut, split
from factorloom._poi.data.visits import Visits
from factorloom._recommend.query.catalog import UNKNOWN
from factorloom._tables import ReadOptions
from factorloom.errors import InputError

_NO_QUERY = "no held-out check-in is by a known user at a place new to them"
_HOURLY = Slots(24)


@dataclass(frozen=True, eq=False)
class OuterHoldOut(HeldOut):
    """A hold-out whose training part does not even list the users and places that occur only in the test rows.

    Such a place has a code past the training part's own, in `true_place` and in `test`.
    """

    test: Visits  # The test rows of known users.

    @classmethod
    def between(cls, train: Visits, rows: pl.DataFrame) -> Self:
        """From test rows in the users' own ids: `user`, `place`, `minute` and `weekday`."""
        catalog = PlaceCatalog(train)
        user = catalog.user_codes(rows["user"].to_list())
        rows, user = rows.filter(known := user != UNKNOWN), user[known]
        place = catalog.item_codes(rows["place"].to_list())
        new = (place == UNKNOWN) | (
            place >= train.n_places
        )  # The catalog also has listed places with no check-in.
        unseen, code = np.unique(rows["place"].filter(new).to_numpy(), return_inverse=True)
        place[new] = train.n_places + code
        place_ids = pl.concat([train.place_ids, pl.Series(unseen.tolist(), dtype=pl.String)])
        weekday = None if rows["weekday"].has_nulls() else rows["weekday"].to_numpy()
        return cls.by_slot(
            train,
            Visits(train.user_ids, place_ids, user, place, rows["minute"].to_numpy(), weekday),
        )

    @classmethod
    def by_slot(cls, train: Visits, test: Visits, slots: Slots = _HOURLY) -> Self:
        """With one query for each user and slot."""
        asked = HeldOut.of(replace(train, place_ids=test.place_ids), test, slots)
        return cls(train, asked.queries, asked.slot, asked.true_query, asked.true_place, test)


def visits_of(checkins: Any) -> Visits:
    return (checkins if isinstance(checkins, Checkins) else read_checkins(checkins))._visits


def filtered(
    checkins: Any, given: Mapping[str, Any], by_default: bool = True
) -> tuple[Visits, list[dict[str, Any]]]:
    """The check-ins that pass, and the counts after each filter. The paper's minimums apply `by_default`."""
    usual: dict[str, Any] = dict.fromkeys(
        ("min_place_checkins", "min_user_places"), PAPER_MINIMUM * by_default
    )
    values = usual | {name: value for name, value in given.items() if value is not None}
    if unknown := given.keys() - {field.name for field in fields(Filters)}:
        raise InputError(f"there is no argument or filter called {min(unknown)}")
    filters = Filters(**values)
    return prepare(visits_of(checkins), filters)


def hold_outs(visits: Visits, kind: str, cuts: int = 1, seed: int = 0) -> list[OuterHoldOut]:
    """One split; or rolling cuts in time, oldest first, each being the future split of the next one's training data."""
    if cuts > 1 and kind != "future":
        raise InputError("rolling cuts are made in time, so they need dates and the future split")
    found: list[OuterHoldOut] = []
    for done in range(cuts):
        train, test = split(visits, kind, seed)
        found.insert(0, OuterHoldOut.between(visits := train.compact(), _rows(test)))
        if not len(found[0]):
            raise InputError(
                f"these check-ins allow only {done} cut(s): before that, {_NO_QUERY}"
                if done
                else f"there is nothing to test on: {_NO_QUERY}"
            )
    return found


def read_hold_out(
    train: Visits | PlaceCatalog,
    source: Any,
    columns: Mapping[str, str] | None = None,
    options: ReadOptions | None = None,
) -> tuple[OuterHoldOut, dict[str, int]]:
    """The queries of a test file with `user`, `place`, and `hour` or `time`; and how many rows were of each sort.

    `train` is the check-ins to fit on, or the catalog of a fitted model.
    """
    catalog, train = (
        (PlaceCatalog(train), train)
        if isinstance(train, Visits)
        else (train, _as_they_stand(train))
    )
    if isinstance(source, Checkins):
        rows = _rows(source._visits)
    else:
        rows = catalog.read(source, ("user", "place", "time"), options, columns)
    held_out = OuterHoldOut.between(train, rows)
    if not len(held_out):
        why = (
            "were they part of the training data?"
            if len(held_out.test)
            else "none of its users is known"
        )
        raise InputError(
            f"{source if isinstance(source, str | os.PathLike) else 'the test rows'}: {_NO_QUERY}; {why}"
        )
    test = held_out.test
    sorts = {
        "rows": len(rows),
        "skipped_unknown_users": len(rows) - len(test),
        "skipped_revisits": int(
            np.count_nonzero(replace(train, place_ids=test.place_ids).counts[test.user, test.place])
        ),
        "missed_unknown_places": int(np.count_nonzero(~np.isin(test.place, train.place))),
    }
    return held_out, sorts


def _as_they_stand(catalog: PlaceCatalog) -> Visits:
    """A model's check-ins with any that came later, in its codes. Only who was where is then kept."""
    visits, live = catalog.visits, catalog.live
    if not len(live.later) and catalog.n_items == visits.n_places:
        return visits
    user, place, minute = (
        np.r_[getattr(visits, name), live.later[name]] for name in ("user", "place", "minute")
    )
    return Visits(
        live.users.at(np.arange(len(live.users))),
        catalog.ids_of(np.arange(catalog.n_items)),
        user,
        place,
        minute,
    )


def _rows(visits: Visits) -> pl.DataFrame:
    ids = {
        "user": visits.user_ids.gather(visits.user),
        "place": visits.place_ids.gather(visits.place),
    }
    return pl.DataFrame(ids | {"minute": visits.minute, "weekday": visits.weekday})
