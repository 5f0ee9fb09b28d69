"""A later table of places: it adds some, and gives others a new name, category or position."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from factorloom._poi.data.reading.local_time import zones_at
from factorloom._poi.data.visits import PLACE_FACTS, Visits
from factorloom._poi.live.places import LivePlaces, PlaceRow
from factorloom._poi.live.state import LiveState


class PlaceChanges(NamedTuple):
    added: list[PlaceRow]
    changed: dict[int, PlaceRow]  # By code. Each differs from what is stored.


def compare_places(places: LivePlaces, facts: pl.DataFrame) -> PlaceChanges:
    """`facts` has some of the columns of PLACE_FACTS. An empty cell leaves its fact as it is."""
    changes = PlaceChanges([], {})
    for cells in facts.fill_nan(None).iter_rows(named=True):
        given = {name: value for name, value in cells.items() if value is not None}
        code = places.ids.codes.get(cells["place"])
        if code is None:
            blank = PlaceRow(cells["place"], None, None, math.nan, math.nan, public=False)
            changes.added.append(blank._replace(**given))
            continue
        stored = places.row(code)
        if any(getattr(stored, name) != value for name, value in given.items()):
            changes.changed[code] = stored._replace(**given)
    return changes


def with_changed_places(live: LiveState, changed: dict[int, PlaceRow]) -> LiveState:
    """Return the state that these facts would have given from the start. A home stays a home."""
    places = live.places
    rows = [changed.get(code) or places.row(code) for code in range(len(places))]
    renewed = LiveState(with_place_facts(live.visits, rows[: places.n_fitted]))
    renewed.places.add(rows[places.n_fitted :])
    renewed.places.is_home[:] |= places.is_home
    if len(live.later):
        renewed.add(live.later, [str(user) for user in live.users.added])
    return renewed


def with_place_facts(visits: Visits, rows: list[PlaceRow]) -> Visits:
    """Return the check-ins with these facts for their places, in order. More places may follow."""
    facts = pl.DataFrame(rows, PLACE_FACTS, orient="row")
    coordinates = facts.select("lat", "lon").fill_null(np.nan).to_numpy(order="c", writable=True)
    zones = visits.place_zones
    if zones is not None:
        zones = zones_at(coordinates).fill_null(zones.extend_constant(None, len(rows) - len(zones)))
    return replace(
        visits,
        place_ids=facts["place"],
        place_names=facts["name"] if facts["name"].count() else None,
        place_categories=facts["category"] if facts["category"].count() else None,
        place_zones=zones,
        listed_coordinates=coordinates,
        place_public=facts["public"].to_numpy(),
        unvisited=None,
    )
