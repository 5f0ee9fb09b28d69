"""Find the time zone of each place at a fit, and with it the local time of each check-in."""

from dataclasses import replace

import numpy as np
import polars as pl

from factorloom._poi.data.reading.event_times import EventTimes
from factorloom._poi.data.reading.local_time import fixed_zone, zones_at
from factorloom._poi.data.visits import Visits
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables.text import convert_rows


def with_local_times(
    visits: Visits, event_times: EventTimes, timezone: str, table_name: str
) -> Visits:
    """Return the check-ins with their local minutes and weekdays, and their places' zones."""
    place_zones = None
    checkin_zones = None
    if timezone == "auto":
        place_zones = _zones_by_position(visits)
        if place_zones.has_nulls() and event_times.zoned.any():
            place_zones = _fill_zones(place_zones, visits, event_times, table_name)
        checkin_zones = place_zones.gather(visits.place)
    minute, weekday = event_times.minute_and_weekday(event_times.wall(timezone, checkin_zones))
    return replace(
        visits,
        minute=minute.astype(np.int16),
        weekday=None if weekday is None else weekday.astype(np.int8),
        time=event_times.instants().astype(np.int64) if event_times.dated else None,
        place_zones=place_zones,
        timezone=timezone,
        monday=event_times.monday,
    )


def _zones_by_position(visits: Visits) -> pl.Series:
    if visits.coordinates is None and visits.listed_coordinates is None:
        return _no_zones(visits.n_places)
    return zones_at(visits.place_coordinates)


def _fill_zones(
    place_zones: pl.Series, visits: Visits, event_times: EventTimes, table_name: str
) -> pl.Series:
    """Find a zone for each place with no position, so that a query in UTC can be made local.

    Each check-in votes for the zone that was written with it, or else for its user's commonest
    zone, or else for the commonest of all.
    """
    offsets = pl.Series(event_times.times.offset).fill_nan(None)
    written_zones = convert_rows(_no_zones(len(visits)), offsets, offsets != 0, fixed_zone)
    if event_times.zones is not None:
        written_zones = event_times.zones.fill_null(written_zones)

    checkins = pl.DataFrame(
        {"place": visits.place, "user": visits.user, "zone": place_zones.gather(visits.place)}
    )
    commonest = pl.col("zone").drop_nulls().mode().min()
    vote = pl.coalesce("zone", pl.lit(written_zones), commonest.over("user"), commonest)
    checkins = checkins.with_columns(zone=vote)
    if checkins["zone"].null_count() == checkins.height:
        warn(
            Message(
                "{name} has UTC times but no coordinates, so its hours stay in UTC; "
                "pass `timezone`, or `places`",
                name=table_name,
            )
        )
    return checkins.group_by("place").agg(commonest).sort("place")["zone"]


def _no_zones(size: int) -> pl.Series:
    return pl.repeat(None, size, dtype=pl.String, eager=True).alias("")
