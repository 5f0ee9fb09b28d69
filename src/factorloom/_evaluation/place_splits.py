"""The hold-outs that models are compared on: cut from the check-ins, or read from a test file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._poi.checkins import Visits
from factorloom._poi.directory import UNKNOWN, Directory
from factorloom._poi.splits import HeldOut, split
from factorloom._tables import ReadOptions
from factorloom.errors import InputError

_NO_QUERY = "no held-out check-in is by a known user at a place new to them"


def hold_outs(visits: Visits, kind: str, cuts: int = 1, seed: int = 0) -> list[HeldOut]:
    """One split; or rolling cuts in time, oldest first, each being the future split of the next one's training data."""
    if cuts > 1 and kind != "future":
        raise InputError("rolling cuts are made in time, so they need dates and the future split")
    found: list[HeldOut] = []
    for done in range(cuts):
        visits, test = split(visits, kind, seed)
        found.insert(0, HeldOut.of(visits, test))
        if not len(found[0]):
            raise InputError(
                f"these check-ins allow only {done} cut(s): before that, {_NO_QUERY}"
                if done
                else f"there is nothing to test on: {_NO_QUERY}"
            )
    return found


def read_hold_out(
    train: Visits, source: Any, columns: Mapping[str, str] | None = None, options: ReadOptions | None = None
) -> tuple[HeldOut, dict[str, int]]:
    """The queries of a test file with `user`, `place`, and `hour` or `time`; and how many rows were of each sort."""
    directory = Directory(train)
    rows = directory.read(source, ("user", "place", "time"), None, columns, options)
    read, rows = len(rows), rows.drop_nulls(["user", "place", "minute"])
    user = directory.user_codes(rows["user"])
    rows, user = rows.filter(known := user != UNKNOWN), user[known]
    place = directory.place_codes(rows["place"])
    # Places that training never saw get codes past the model's own, so each counts as one miss.
    unseen, code = np.unique(rows["place"].filter(new := place == UNKNOWN).to_numpy(), return_inverse=True)
    place[new] = train.n_places + code
    wider = replace(train, place_ids=pl.concat([train.place_ids, pl.Series(unseen.tolist(), dtype=pl.String)]))
    test = Visits(wider.user_ids, wider.place_ids, user, place, rows["minute"].to_numpy())
    if not len(held_out := HeldOut.of(wider, test)):
        raise InputError(f"{source}: {_NO_QUERY}; {len(user):,} of its {read:,} rows are by known users")
    sorts = {
        "rows": read,
        "skipped_incomplete": read - len(known),
        "skipped_unknown_users": int(np.count_nonzero(~known)),
        "skipped_revisits": int(np.count_nonzero(wider.counts[user, place])),
        "missed_unknown_places": int(np.count_nonzero(new)),
    }
    return replace(held_out, train=train), sorts
